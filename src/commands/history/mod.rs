//! `polexc history`: the age of each ledger entry, and the number of entries over time.

mod age;
mod change;
mod format;
pub mod ledger_history;
mod months;
mod page;
pub mod replay;
mod run;
mod version;

use std::sync::Arc;

use chrono::NaiveDate;
use serde::Serialize;
use strum::Display;

pub use self::run::{build_history_report, read_ledger_history};
use self::{age::Age, change::Grant, ledger_history::LedgerHistory, months::MonthRow};
use crate::ledger::entry::{ExpiryState, LedgerEntry};

/// The report of `polexc history`. Entries are sorted oldest first.
#[derive(Debug, Serialize)]
pub struct HistoryReport {
    pub date: NaiveDate,
    pub lines: Vec<AgeRow>,
    pub months: Vec<MonthRow>,
    pub notes: Vec<String>,
}

/// One ledger entry and its age.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgeRow {
    pub id: String,
    pub file: Arc<str>,
    pub line: usize,
    #[serde(flatten)]
    pub age: Age,
    pub age_days: usize,
    pub renewals: usize,
    pub expires: NaiveDate,
    pub state: ExpiryState,
    pub owner: String,
    pub ticket: String,
    pub reason: String,
    /// The addition, followed by each renewal.
    pub commits: Vec<GrantRow>,
}

#[derive(Debug, Serialize)]
pub struct GrantRow {
    pub action: GrantAction,
    #[serde(flatten)]
    pub grant: Arc<Grant>,
}

#[derive(Debug, Clone, Copy, Display, Serialize)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum GrantAction {
    Added,
    Renewed,
}

impl HistoryReport {
    /// `entries` is the ledger on `date`, and `history` ends with it.
    fn new(history: &LedgerHistory, entries: &[LedgerEntry], date: NaiveDate) -> Self {
        let build_row = |entry: &LedgerEntry| {
            let age = history.get_age(entry, date);
            AgeRow {
                id: entry.format_id(),
                file: entry.file.clone(),
                line: entry.line_number,
                age_days: (date - age.first_day).num_days().max(0) as usize,
                renewals: age.renewed_on.len(),
                commits: list_grant_rows(&age),
                age,
                expires: entry.expires,
                state: entry.get_state(date),
                owner: entry.owner.clone(),
                ticket: entry.ticket.clone(),
                reason: entry.reason.clone(),
            }
        };
        let mut lines: Vec<_> = entries.iter().map(build_row).collect();
        lines.sort_by_key(|row| row.age.first_day);
        let mut months = history.months.list_rows(date);
        // Two teams can each have a line with the same namespace pattern and workload.
        if let Some(month) = months.last_mut() {
            month.lines = lines.len();
        }
        let notes = history.gap.iter().map(|gap| {
            format!(
                "{}, so an age with a + may be higher; {}",
                gap.cause, gap.remediation
            )
        });
        Self {
            date,
            lines,
            months,
            notes: notes.collect(),
        }
    }
}

fn list_grant_rows(age: &Age) -> Vec<GrantRow> {
    let renewals = age
        .renewals
        .iter()
        .map(|grant| (GrantAction::Renewed, grant));
    let grants = [(GrantAction::Added, &age.addition)]
        .into_iter()
        .chain(renewals);
    grants
        .map(|(action, grant)| GrantRow {
            action,
            grant: grant.clone(),
        })
        .collect()
}
