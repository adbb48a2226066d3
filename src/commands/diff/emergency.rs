//! An `EMERGENCY` line expires within days, and passes the limit and the maximum age so that a hotfix can merge.

use chrono::NaiveDate;

use super::{Action, Comparison, entries::EntryChange};
use crate::{
    commands::history::ledger_history::{AGE_RETENTION_DAYS, compute_emergency_expiry},
    ledger::entry::LedgerEntry,
};

/// The least number of days between two emergencies of one workload.
const EMERGENCY_INTERVAL_DAYS: i64 = 30;

impl Comparison<'_> {
    pub(super) fn classify_emergency(&self, change: &mut EntryChange) {
        if !matches!(
            change.action,
            Action::Added | Action::Widened | Action::Renewed
        ) {
            return;
        }
        let entry = change.entry;
        let is_short =
            entry.is_live_on(self.date) && entry.expires <= compute_emergency_expiry(self.date);
        if is_short && self.permits_emergency(entry) {
            change.action = Action::Emergency;
        } else if let Some(last) = self.history.find_last_emergency(entry) {
            // Shortening or removing the line in between makes no difference.
            change.extends_emergency = match &change.replaced[..] {
                [] => (self.date - last.expires).num_days() <= AGE_RETENTION_DAYS,
                replaced => replaced.iter().all(|old| old.expires <= last.expires),
            };
        }
    }

    /// Returns the end of a failure message for `entry`: how it would pass in an emergency, or why it does not.
    pub(super) fn describe_emergency(&self, entry: &LedgerEntry) -> String {
        match self
            .history
            .find_last_emergency(entry)
            .filter(|it| self.is_recent(it.date))
        {
            Some(last) => format!(
                "; it had an EMERGENCY line on {}, and gets only one in {EMERGENCY_INTERVAL_DAYS} days",
                last.date
            ),
            None => format!(
                "; for a hotfix or a revert, let the line expire by {}, which makes it an EMERGENCY line",
                compute_emergency_expiry(self.date)
            ),
        }
    }

    /// A recent gap in the history could hide an emergency.
    fn permits_emergency(&self, entry: &LedgerEntry) -> bool {
        let last_date = self.history.find_last_emergency(entry).map(|it| it.date);
        let gap_date = self.history.gap.as_ref().map(|gap| gap.date);
        !last_date
            .into_iter()
            .chain(gap_date)
            .any(|date| self.is_recent(date))
    }

    fn is_recent(&self, date: NaiveDate) -> bool {
        (self.date - date).num_days() < EMERGENCY_INTERVAL_DAYS
    }
}
