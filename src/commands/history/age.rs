//! The age of an entry, and its inheritance from the entries that it succeeds.

use std::sync::Arc;

use chrono::NaiveDate;
use serde::Serialize;

use super::change::{Grant, LedgerChange};
use crate::ledger::{comparison::has_same_target, entry::LedgerEntry};

/// The age of an exception.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Age {
    pub first_day: NaiveDate,
    /// The day of each renewal.
    pub renewed_on: Vec<NaiveDate>,
    /// Whether a gap in the history may hide an earlier first day.
    pub may_be_older: bool,
    /// The ID of the entry for another workload that this entry replaced.
    #[serde(skip)]
    pub inherited_from: Option<String>,
    #[serde(skip)]
    pub addition: Arc<Grant>,
    #[serde(skip)]
    pub renewals: Vec<Arc<Grant>>,
}

impl Age {
    /// Returns the age of `entry`, which `change` adds. `predecessors` is empty for a new exception.
    pub(super) fn inherit(
        entry: &LedgerEntry,
        mut predecessors: Vec<(&LedgerEntry, &Age)>,
        change: &LedgerChange,
    ) -> Self {
        let authored_date = change.get_authored_date(entry);
        let ages = predecessors.iter().map(|(_, age)| *age);
        let oldest = ages.min_by_key(|age| age.first_day);
        let first_day = oldest.map_or(authored_date, |age| age.first_day.min(authored_date));
        let addition = match oldest {
            Some(age) => age.addition.clone(),
            None => change.build_grant(entry, first_day).into(),
        };

        // Inherit renewals only from predecessors with the same target, if there are any.
        let is_same_target = |(old, _): &(&LedgerEntry, &Age)| has_same_target(old, entry);
        if predecessors.iter().any(is_same_target) {
            predecessors.retain(is_same_target);
        }
        let ages = predecessors.iter().map(|(_, age)| *age);
        let most_renewed = ages.max_by_key(|age| (age.renewed_on.len(), &age.renewed_on));
        let mut renewals = most_renewed.map_or_default(|age| age.renewals.clone());
        let last_expiry = predecessors.iter().map(|(old, _)| old.expires).max();
        if last_expiry.is_some_and(|expiry| entry.expires > expiry) {
            renewals.push(change.build_grant(entry, change.author_date).into());
        }
        Self {
            first_day,
            renewed_on: renewals.iter().map(|grant| grant.date).collect(),
            may_be_older: false,
            inherited_from: None,
            addition,
            renewals,
        }
    }
}
