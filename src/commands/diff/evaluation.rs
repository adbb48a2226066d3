//! Runs the gate under one side's settings and scope. They apply to both sides, so changing them changes no debt.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use super::{
    ChangeRow, Comparison, DiffReport, base::MergeBase, entries::EntryChange, revision::Revision,
};
use crate::{
    commands::check::validation::list_validation_errors,
    gitops::{
        Repository,
        paths::{canonicalize_path, format_relative_path},
    },
    report::debt::Gate,
    util::diagnostic::{Diagnostic, Diagnostics},
};

pub struct Evaluation<'a> {
    pub comparison: &'a Comparison<'a>,
    /// The side whose settings and scope apply.
    pub rules: &'a Revision,
    pub changes: &'a [EntryChange<'a>],
    pub setting_rows: &'a [ChangeRow],
    /// The base's manifests under `rules`.
    pub base: &'a Repository,
    pub read_head_again: &'a dyn Fn() -> Result<Repository>,
}

impl Evaluation<'_> {
    /// `head` is the working tree's manifests under `rules`.
    pub fn build_report(&self, mut head: Repository, base: &MergeBase) -> Result<DiffReport> {
        let comparison = self.comparison;
        let workloads = self.compare_workloads(&head)?;
        let (mut rows, mut failures) = (workloads.rows, Vec::new());
        for change in self.changes {
            let row = change.build_row(comparison);
            failures.extend(self.check_max_age(change.entry, &row)?);
            rows.push(row);
        }
        let debts = self.compute_debt_changes(&head)?;
        let check_limit = |debt| self.check_debt_limit(debt, &rows, &workloads.new_violations);
        // One line or workload can exceed several limits at once.
        let mut locations = HashSet::new();
        let limit_failures = debts.iter_changes().filter_map(check_limit);
        failures.extend(limit_failures.filter(|it| locations.insert((it.file.clone(), it.line))));
        failures.extend(self.check_unjudged_count(&head, workloads.unjudged_object_count));

        let mut notes = Vec::from_iter(head.unjudged.format_summary());
        if head.is_empty() {
            notes.push("no manifest was found, so no workload was judged".to_owned());
        }
        let validation_errors = self.list_new_validation_errors(&head)?;
        let not_rendered = self.take_unchanged_errors(&mut head, base, &mut notes)?;
        let render_errors = head.ensure_complete().err().unwrap_or_default();
        Ok(DiffReport {
            date: comparison.date,
            base: String::new(),
            rows,
            debts,
            gate: Gate::Ok,
            failures,
            errors: [validation_errors.clone(), head.list_errors()].concat(),
            private_errors: Diagnostics([validation_errors, render_errors.0].concat()),
            not_rendered,
            unjudged: head.unjudged,
            notes,
        })
    }

    /// An error stays if it may hide the effect of a changed file or of a removed line. `notes` then says which.
    fn take_unchanged_errors(
        &self,
        head: &mut Repository,
        base: &MergeBase,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Diagnostic>> {
        let base_errors = self.base.list_errors_absent_from(head);
        notes.extend(base_errors.first().map(|error| {
            let error = base.tree.format_first_error(&error.clone().into());
            format!(
                "part of the base cannot be rendered, so its workloads are judged as new: {error}"
            )
        }));
        if head.ensure_complete().is_ok() {
            return Ok(Vec::new());
        }
        let (unread_file, removals) = (
            self.find_unread_change(base, head)?,
            self.list_unmatched_removals(),
        );
        let mut causes = BTreeSet::new();
        let unchanged = head.take_unchanged_errors(self.base, |error| {
            let file = unread_file
                .filter(|_| error.can_hide_deployer())
                .map(format_relative_path);
            let entry = removals
                .iter()
                .find(|it| error.can_hide_workload(&it.namespace_selector.namespace));
            let cause = file
                .map(|it| format!("may deploy {it}, which this change edits"))
                .or(entry.map(|it| {
                    format!(
                        "may need the line {}, which this change takes away",
                        it.format_id()
                    )
                }));
            cause.map(|cause| causes.insert(cause)).is_some()
        });
        notes.extend(
            causes
                .iter()
                .map(|it| format!("what cannot be rendered {it}")),
        );
        Ok(unchanged)
    }

    fn list_new_validation_errors(&self, head: &Repository) -> Result<Vec<Diagnostic>> {
        // A base whose ledger cannot be read has no errors to excuse those of the head.
        let old_errors =
            list_validation_errors(&self.comparison.base.config, self.base).unwrap_or_default();
        let get_key = |it: &Diagnostic| {
            let path = self
                .base
                .to_working_tree_path(&canonicalize_path(it.file.as_ref()));
            (path, it.message.clone())
        };
        let old_keys: HashSet<_> = old_errors.iter().map(get_key).collect();
        let mut errors = list_validation_errors(&self.comparison.head.config, head)?;
        errors.retain(|it| !old_keys.contains(&get_key(it)));
        Ok(errors)
    }

    /// `new_object_count` counts the new floating images in kinds that are not judged.
    fn check_unjudged_count(
        &self,
        head: &Repository,
        new_object_count: usize,
    ) -> Option<Diagnostic> {
        let (before, after) = (
            self.base.unjudged.count(),
            head.unjudged.count() + new_object_count,
        );
        let message = format!(
            "the number of resources that are not judged rises from {before} to {after}, which --strict forbids"
        );
        let is_strict = self.comparison.head.config.manifests().is_strict;
        (is_strict && after > before).then(|| Diagnostic::new(".", None, message))
    }
}
