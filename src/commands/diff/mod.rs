//! `polexc diff`: compares the ledger, the settings and the workloads with the merge base.

mod base;
mod checkout;
mod emergency;
mod entries;
mod evaluation;
mod export;
pub mod format;
mod hidden_inputs;
mod limits;
mod pairing;
mod random_fields;
mod report;
mod revision;
mod run;
mod settings;
mod workloads;

use chrono::NaiveDate;

use self::revision::Revision;
pub use self::{
    report::{Action, ChangeRow, DiffReport, Exception, format_location},
    run::compare_with_base,
};
use super::history::ledger_history::LedgerHistory;

/// The state of the base's ledger.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Baseline {
    Valid,
    Absent,
    /// It does not parse, and the history has no valid line to compare with.
    Invalid,
}

/// Both sides of a change, and the ledger's history up to the base.
struct Comparison<'a> {
    base: &'a Revision,
    head: &'a Revision,
    baseline: Baseline,
    history: &'a LedgerHistory,
    date: NaiveDate,
}

impl Comparison<'_> {
    /// A cluster that only the base lists and one that only the head lists are taken for a rename.
    fn is_same_cluster(&self, old_name: &str, new_name: &str) -> bool {
        let [old, new] = [self.base, self.head].map(|it| &it.config.settings.clusters);
        old_name == new_name
            || (old.contains_key(old_name)
                && !new.contains_key(old_name)
                && new.contains_key(new_name)
                && !old.contains_key(new_name))
    }
}
