//! Counts the ledger's lines, additions and retirements by month.

use std::collections::{BTreeMap, HashMap};

use chrono::{Datelike, Months, NaiveDate};
use serde::{Serialize, Serializer};

use super::change::LedgerChange;
use crate::ledger::{
    comparison::{EntryTarget, get_target, has_overlap},
    entry::LedgerEntry,
    overlap_index::OverlapIndex,
};

/// `lines` is the previous month's plus `added`, minus both kinds of retirement.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MonthRow {
    /// The first day of the month.
    #[serde(serialize_with = "serialize_month")]
    pub month: NaiveDate,
    /// At the end of the month, or so far in the current one.
    pub lines: usize,
    pub added: usize,
    pub retired_live: usize,
    pub retired_expired: usize,
}

#[derive(Default)]
pub struct MonthlyCounts {
    /// While a ledger is being moved, two files may contain the same entry, which counts once.
    duplicate_counts: HashMap<EntryTarget, usize>,
    /// Only the months that changed the ledger.
    rows: BTreeMap<NaiveDate, MonthRow>,
}

impl MonthlyCounts {
    pub(super) fn record_change(&mut self, change: &LedgerChange) {
        // Additions come first, so the count of an edited or moved entry never reaches 0.
        let mut added = Vec::from_iter(&change.added);
        added.retain(|entry| {
            let count = self.duplicate_counts.entry(get_target(entry)).or_default();
            *count += 1;
            *count == 1
        });
        let mut removed = Vec::from_iter(&change.removed);
        removed.retain(|entry| {
            let target = get_target(entry);
            let count = self.duplicate_counts.remove(&target).unwrap_or_default();
            if count > 1 {
                self.duplicate_counts.insert(target, count - 1);
            }
            count == 1
        });
        let retired = list_unreplaced_entries(&removed, &added);
        let live_entries = retired
            .iter()
            .filter(|it| it.is_live_on(change.commit_date));
        let live_count = live_entries.count();

        let month = get_month_start(change.commit_date);
        let row = self.rows.entry(month).or_default();
        row.lines = self.duplicate_counts.len();
        row.added += added.len() - (removed.len() - retired.len());
        row.retired_live += live_count;
        row.retired_expired += retired.len() - live_count;
    }

    /// Returns one row for each month from the first change to `date`.
    pub fn list_rows(&self, date: NaiveDate) -> Vec<MonthRow> {
        let last_month = get_month_start(date);
        let first_month = self.rows.keys().copied().fold(last_month, Ord::min);
        let months = std::iter::successors(Some(first_month), |month| {
            month.checked_add_months(Months::new(1))
        });
        let mut lines = 0;
        let build_row = |month| {
            let row = self.rows.get(&month);
            lines = row.map_or(lines, |row| row.lines);
            let row = row.cloned().unwrap_or_default();
            MonthRow {
                month,
                lines,
                ..row
            }
        };
        months
            .take_while(|month| *month <= last_month)
            .map(build_row)
            .collect()
    }
}

/// Pairs each of `added` with at most one overlapping entry of `removed`, and returns the rest of `removed`.
fn list_unreplaced_entries<'a>(
    removed: &[&'a LedgerEntry],
    added: &[&LedgerEntry],
) -> Vec<&'a LedgerEntry> {
    let mut removed = removed.to_vec();
    // The order of `removed` is arbitrary, and the pairing must be reproducible.
    removed.sort_by_cached_key(|entry| entry.format_id());
    let mut removed_by_name = OverlapIndex::default();
    for (index, entry) in removed.iter().enumerate() {
        let (namespace, name) = entry.get_patterns();
        removed_by_name.get_bucket(namespace, name).push(index);
    }
    let mut unreplaced = Vec::from_iter(removed.into_iter().map(Some));
    for entry in added {
        let (namespace, name) = entry.get_patterns();
        let mut indexes = removed_by_name.iter_candidates(namespace, name);
        let overlaps =
            |index: &&usize| unreplaced[**index].is_some_and(|it| has_overlap(it, entry));
        if let Some(index) = indexes.find(overlaps) {
            unreplaced[*index] = None;
        }
    }
    unreplaced.into_iter().flatten().collect()
}

fn get_month_start(day: NaiveDate) -> NaiveDate {
    day.with_day(1).unwrap_or(day)
}

const MONTH_FORMAT: &str = "%Y-%m";

impl MonthRow {
    pub fn format_month(&self) -> String {
        self.month.format(MONTH_FORMAT).to_string()
    }
}

fn serialize_month<S: Serializer>(month: &NaiveDate, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&month.format(MONTH_FORMAT))
}

#[cfg(test)]
mod tests {
    use crate::commands::history::ledger_history::tests::build_history;

    #[test]
    fn counts_reconcile_and_ignore_rewritten_entries() {
        let history = build_history(&[
            (
                "2026-09-30",
                "a|web 2027-06-01, a|db 2026-11-09, a|api 2026-11-10",
            ),
            ("2026-11-10", "a|job/web@x 2027-07-01"),
            (
                "2026-12-01",
                "eu/a|job/web@x 2027-07-01, us/a|job/web@x 2027-07-01",
            ),
        ]);
        let rows = history.months.list_rows("2027-01-02".parse().unwrap());
        let counts = rows
            .iter()
            .map(|row| [row.lines, row.added, row.retired_live, row.retired_expired]);
        assert_eq!(
            Vec::from_iter(counts),
            [
                [3, 3, 0, 0],
                [3, 0, 0, 0],
                [1, 0, 1, 1],
                [2, 1, 0, 0],
                [2, 0, 0, 0]
            ]
        );
    }
}
