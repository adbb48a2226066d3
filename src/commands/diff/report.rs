//! The result of `polexc diff`.

use std::{cmp::Reverse, collections::HashSet};

use chrono::NaiveDate;
use serde::Serialize;
use strum::Display;

use super::limits::DebtChanges;
use crate::{
    commands::history::ledger_history::Age,
    gitops::unjudged::Unjudged,
    report::debt::Gate,
    util::diagnostic::{Diagnostic, Diagnostics},
};

const BASE_SETTINGS_HINT: &str =
    "The base's settings and scope apply too, so change those in a pull request of their own.";
const MAX_LISTED_ERRORS: usize = 10;

/// The first word of a row. Rows are sorted in variant order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Display, Serialize)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Action {
    Refused,
    Uncovered,
    Emergency,
    Setting,
    Widened,
    Added,
    Renewed,
    Warning,
    Narrowed,
    Edited,
    Retired,
    Pinned,
}

impl Action {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Refused | Self::Uncovered)
    }
}

/// One change to a ledger entry, a workload or a setting.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeRow {
    pub action: Action,
    /// A ledger line, a workload or a key of the settings.
    pub id: String,
    /// A file of the base if the row is a removal.
    pub file: String,
    pub line: Option<usize>,
    pub detail: String,
    /// One statement for each way to resolve the row.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remediations: Vec<String>,
    /// Whether the change allows something that the base does not.
    pub needs_review: bool,
    #[serde(flatten)]
    pub exception: Option<Exception>,
}

/// The additional fields of a row for a ledger entry.
#[derive(Debug, Clone, Serialize)]
pub struct Exception {
    pub owner: String,
    pub expires: NaiveDate,
    pub ticket: String,
    pub reason: String,
    pub team: Option<String>,
    #[serde(flatten)]
    pub age: Age,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DiffReport {
    pub date: NaiveDate,
    /// The merge base commit.
    pub base: String,
    pub rows: Vec<ChangeRow>,
    #[serde(flatten)]
    pub debts: DebtChanges,
    pub gate: Gate,
    /// Starts with one for each row that fails.
    pub failures: Vec<Diagnostic>,
    /// What the change touches or breaks, and cannot be rendered.
    pub errors: Vec<Diagnostic>,
    /// The same for standard error: grouped, and with the renderers' messages.
    #[serde(skip)]
    pub private_errors: Diagnostics,
    /// What cannot be rendered in the base either, and the change leaves alone.
    pub not_rendered: Vec<Diagnostic>,
    pub unjudged: Unjudged,
    pub notes: Vec<String>,
}

impl DiffReport {
    /// Adds what fails only in `other`, which was evaluated under the base's settings.
    pub(super) fn merge_base_report(&mut self, other: Self) {
        let failed_rows = self.rows.iter().filter(|row| row.action.is_failure());
        let failed_ids: HashSet<_> = failed_rows.map(|row| row.id.clone()).collect();
        let mut rows = other.rows;
        rows.retain(|row| row.action.is_failure() && !failed_ids.contains(&row.id));
        for row in &mut rows {
            row.remediations.insert(0, BASE_SETTINGS_HINT.to_owned());
        }
        let refused_ids: HashSet<_> = rows.iter().map(|row| &row.id).collect();
        self.rows
            .retain(|row| row.action != Action::Warning || !refused_ids.contains(&row.id));
        self.rows.extend(rows);
        self.debts.lower_limits(&other.debts);
        for (own, others) in [
            (&mut self.failures, other.failures),
            (&mut self.errors, other.errors),
            (&mut self.private_errors.0, other.private_errors.0),
        ] {
            let get_location = |it: &Diagnostic| format_location(&it.file, it.line);
            let locations: HashSet<_> = own.iter().map(get_location).collect();
            for mut diagnostic in others
                .into_iter()
                .filter(|it| !locations.contains(&get_location(it)))
            {
                diagnostic.message += "; the base's settings and scope apply too";
                own.push(diagnostic);
            }
        }
    }

    pub(super) fn finalize_rows(&mut self, setting_rows: Vec<ChangeRow>) {
        self.rows.extend(setting_rows);
        self.rows
            .sort_by_key(|row| (Reverse(row.needs_review), row.action));
        let failed_rows = self.rows.iter().filter(|row| row.action.is_failure());
        self.failures.splice(
            ..0,
            failed_rows.map(|row| row.to_diagnostic(row.list_statements().join(" "))),
        );
        self.gate = Gate::from_passed(self.failures.is_empty() && self.errors.is_empty());
        let listed_errors = self.not_rendered.iter().take(MAX_LISTED_ERRORS);
        self.notes
            .extend(listed_errors.map(|it| format!("not judged, as in the base: {it}")));
        if let Some(count @ 1..) = self.not_rendered.len().checked_sub(MAX_LISTED_ERRORS) {
            self.notes.push(format!(
                "not judged, as in the base: {count} more, which polexc check lists"
            ));
        }
    }

    /// Returns the failures that no row shows.
    pub fn get_limit_failures(&self) -> &[Diagnostic] {
        &self.failures[self
            .rows
            .iter()
            .filter(|row| row.action.is_failure())
            .count()..]
    }
}

impl ChangeRow {
    pub fn to_diagnostic(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&self.file, self.line, message)
    }

    pub fn format_location(&self) -> String {
        format_location(&self.file, self.line)
    }

    pub fn list_statements(&self) -> Vec<&str> {
        [&self.detail]
            .into_iter()
            .chain(&self.remediations)
            .map(String::as_str)
            .collect()
    }
}

pub fn format_location(file: &str, line: Option<usize>) -> String {
    line.map_or(file.to_owned(), |line| format!("{file}:{line}"))
}
