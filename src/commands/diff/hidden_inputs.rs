//! Finds the parts of a change whose effect an error may hide, although they are none of its known inputs.

use std::{
    collections::HashSet,
    path::{Component, Path},
};

use anyhow::Result;

use super::{Action, base::MergeBase, evaluation::Evaluation};
use crate::{
    commands::inputs::manifests::build_exclusions,
    config::SETTINGS_FILE,
    gitops::{CHART_FILE, Repository, walk::has_manifest_extension},
    ledger::entry::LedgerEntry,
};

impl Evaluation<'_> {
    /// Returns a changed file that no render reads, and that a deployer could read.
    pub(super) fn find_unread_change<'b>(
        &self,
        base: &'b MergeBase,
        head: &Repository,
    ) -> Result<Option<&'b Path>> {
        let export = &base.tree.export;
        let exclusions = build_exclusions(&self.rules.config)?
            .map_directories(|it| export.to_working_tree_path(it));
        let [old_inputs, new_inputs] = [self.base, head].map(Repository::list_input_paths);
        let is_read = |path: &Path| {
            old_inputs.contains(&export.to_exported_path(path)) || new_inputs.contains(path)
        };
        let is_dot_entry = |it: Component| it.as_os_str().as_encoded_bytes().starts_with(b".");
        let is_template = |file: &Path| {
            file.ancestors()
                .any(|it| it.ends_with("templates") && it.with_file_name(CHART_FILE).is_file())
        };
        Ok(base
            .tree
            .changed_files
            .iter()
            .map(|it| it.as_path())
            .find(|file| {
                (has_manifest_extension(file) || is_template(file))
                    && !file.ends_with(SETTINGS_FILE)
                    && !file
                        .trim_prefix(&export.working_tree)
                        .components()
                        .any(is_dot_entry)
                    && exclusions.find_glob(file).is_none()
                    && !file.ancestors().any(is_read)
            }))
    }

    /// Returns the live entries that the change takes away and that no rendered workload of the base matches. A workload
    /// that was not rendered may need them.
    pub(super) fn list_unmatched_removals(&self) -> Vec<&LedgerEntry> {
        let date = self.comparison.date;
        let mut removed = Vec::new();
        for change in self.changes {
            match change.action {
                Action::Retired => removed.push(change.entry),
                Action::Narrowed => removed.extend(&change.replaced),
                _ if !change.entry.is_live_on(date) => removed.extend(&change.replaced),
                _ => {}
            }
        }
        removed.retain(|entry| entry.is_live_on(date));
        let mut matched_indexes = HashSet::new();
        let ledger = self
            .comparison
            .base
            .policy
            .ledger()
            .filter(|_| !removed.is_empty());
        for (ledger, unit) in ledger
            .iter()
            .flat_map(|it| self.base.units.iter().map(move |unit| (it, unit)))
        {
            for object in self.base.iter_workloads(unit) {
                let entries = ledger.iter_workload_entries(&object.namespace, &object.id);
                matched_indexes.extend(entries.map(|entry| entry.index));
            }
        }
        removed.retain(|entry| !matched_indexes.contains(&entry.index));
        removed
    }
}
