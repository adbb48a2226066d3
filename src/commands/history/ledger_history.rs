//! Tracks the ledger's entries across changes, and finds the entries that a new one inherits its age from.

use std::collections::{HashMap, HashSet};

use chrono::NaiveDate;

pub use super::age::Age;
use super::{change::LedgerChange, months::MonthlyCounts};
use crate::{
    git::timeline::HistoryGap,
    ledger::{
        comparison::{get_fields, has_overlap, has_same_target, is_superset},
        entry::LedgerEntry,
        overlap_index::OverlapIndex,
    },
    util::pattern::NamePattern,
};

/// The number of days for which a new entry inherits the age of a removed one.
pub const AGE_RETENTION_DAYS: i64 = 90;
/// An entry that is added or renewed to expire within this number of days is an emergency.
pub const EMERGENCY_DAYS: i64 = 3;
/// No repository starts with this character.
const TICKET_KEY_PREFIX: char = '#';

/// Returns the latest expiry of an emergency that is written on `date`.
pub fn compute_emergency_expiry(date: NaiveDate) -> NaiveDate {
    date + chrono::TimeDelta::days(EMERGENCY_DAYS)
}

/// A committed addition or renewal of an entry for at most `EMERGENCY_DAYS`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Emergency {
    /// The commit date.
    pub date: NaiveDate,
    pub expires: NaiveDate,
}

/// A current or removed entry.
#[derive(Clone)]
struct TrackedEntry {
    entry: LedgerEntry,
    age: Age,
    removed_on: Option<NaiveDate>,
    /// Includes those of its earlier versions, and of the entry that it replaced.
    last_emergency: Option<Emergency>,
}

/// An entry that was removed without an overlapping successor.
struct RetiredEntry {
    tracked: TrackedEntry,
    change_index: usize,
}

/// The state of the ledger after the changes recorded so far.
#[derive(Default)]
pub struct LedgerHistory {
    /// By namespace and workload name.
    entries: OverlapIndex<TrackedEntry>,
    /// By namespace and `list_replacement_keys`.
    retired_entries: OverlapIndex<RetiredEntry>,
    change_count: usize,
    committed_entries: Vec<LedgerEntry>,
    pub(super) months: MonthlyCounts,
    /// The latest gap, if the history is incomplete.
    pub gap: Option<HistoryGap>,
}

impl LedgerHistory {
    pub(super) fn record_change(&mut self, change: LedgerChange) {
        if change.added.is_empty() && change.removed.is_empty() {
            return;
        }
        self.months.record_change(&change);
        // Each step reads the state before it mutates it, so the order of the entries is irrelevant.
        let added = change.added.iter();
        let (successors, unrelated): (Vec<_>, Vec<_>) = added
            .map(|entry| self.track_entry(entry, &change))
            .partition(|(_, has_predecessor)| *has_predecessor);
        for entry in &change.removed {
            self.remove_entry(entry, change.author_date);
        }
        for (tracked, _) in successors {
            self.add_entry(tracked);
        }
        for entry in &change.removed {
            self.record_retirement(entry);
        }
        let mut unrelated = Vec::from_iter(unrelated.into_iter().map(|(tracked, _)| tracked));
        self.inherit_from_retired_entries(&mut unrelated, &change);
        for tracked in unrelated {
            self.add_entry(tracked);
        }
        self.change_count += 1;
    }

    /// Records the difference between the last commit and `entries` as a change on `today`.
    pub(super) fn record_working_tree(&mut self, entries: &[LedgerEntry], today: NaiveDate) {
        let current = self
            .entries
            .iter_values()
            .filter(|it| it.removed_on.is_none());
        self.committed_entries = current.map(|tracked| tracked.entry.clone()).collect();
        self.record_change(LedgerChange {
            removed: subtract_entries(&self.committed_entries, entries),
            added: subtract_entries(entries, &self.committed_entries),
            ..LedgerChange::from_date(today)
        });
    }

    /// Returns the entries of the last valid committed ledger, in arbitrary order.
    pub fn iter_entries(&self) -> impl Iterator<Item = &LedgerEntry> {
        self.committed_entries.iter()
    }

    /// An uncommitted entry is treated as written on `today`.
    pub fn get_age(&self, entry: &LedgerEntry, today: NaiveDate) -> Age {
        let mut age = match self.find_version(entry) {
            Some(tracked) => tracked.age.clone(),
            None => {
                self.track_entry(entry, &LedgerChange::from_date(today))
                    .0
                    .age
            }
        };
        age.first_day = age.first_day.min(today);
        let is_near = |gap: &HistoryGap| is_within_retention(gap.date, age.first_day);
        age.may_be_older = self.gap.as_ref().is_some_and(is_near);
        age
    }

    /// Returns the latest committed emergency of any entry, current or removed, that overlaps `entry` or that `entry`
    /// replaces. The working tree's own change is never one.
    pub fn find_last_emergency(&self, entry: &LedgerEntry) -> Option<Emergency> {
        self.iter_overlapping(entry)
            .filter_map(|it| it.last_emergency)
            .max()
    }

    fn iter_overlapping<'a>(
        &'a self,
        entry: &'a LedgerEntry,
    ) -> impl Iterator<Item = &'a TrackedEntry> {
        let (namespace, name) = entry.get_patterns();
        let candidates = self.entries.iter_candidates(namespace, name);
        candidates.filter(|tracked| has_overlap(&tracked.entry, entry))
    }

    /// Prefers a current version to a removed one.
    fn find_version<'a>(&'a self, entry: &'a LedgerEntry) -> Option<&'a TrackedEntry> {
        self.iter_overlapping(entry)
            .filter(|tracked| get_fields(&tracked.entry) == get_fields(entry))
            .min_by_key(|tracked| tracked.removed_on.is_some())
    }

    fn has_current_overlap(&self, entry: &LedgerEntry) -> bool {
        self.iter_overlapping(entry)
            .any(|it| it.removed_on.is_none())
    }

    /// Inherits from the overlapping entries, and also returns whether there are any.
    fn track_entry(&self, entry: &LedgerEntry, change: &LedgerChange) -> (TrackedEntry, bool) {
        let authored_date = change.get_authored_date(entry);
        let overlapping = self.iter_overlapping(entry);
        let predecessors = Vec::from_iter(overlapping.filter(|it| it.is_recent(authored_date)));
        let is_already_covered = predecessors.iter().any(|old| {
            old.removed_on.is_none()
                && old.entry.expires >= entry.expires
                && is_superset(&old.entry, entry)
        });
        // An entry that had expired before it was written allowed nothing.
        let is_emergency = change.commit.is_some()
            && !is_already_covered
            && entry.is_live_on(change.author_date)
            && entry.expires <= compute_emergency_expiry(change.commit_date);
        let ages = predecessors.iter().map(|old| (&old.entry, &old.age));
        let tracked = TrackedEntry {
            entry: entry.clone(),
            age: Age::inherit(entry, ages.collect(), change),
            removed_on: None,
            last_emergency: is_emergency.then_some(Emergency {
                date: change.commit_date,
                expires: entry.expires,
            }),
        };
        (tracked, !predecessors.is_empty())
    }

    /// Passes the age of a retired entry to a new one for the same namespace and repository, as after a rename.
    fn inherit_from_retired_entries(&self, added: &mut [TrackedEntry], change: &LedgerChange) {
        // Many entries of one change can share a namespace and a repository.
        let mut results = HashMap::new();
        for tracked in added {
            let entry = &tracked.entry;
            let date = change.get_authored_date(entry);
            let mut candidates = Vec::new();
            for key in list_replacement_keys(entry) {
                let selector = entry.namespace_selector.clone();
                let query = (selector, key.clone(), has_repositories(entry), date);
                let (oldest, last_emergency) = *results.entry(query).or_insert_with(|| {
                    let replaced = self.list_replaced_entries(entry, &key, date).into_iter();
                    let emergencies = replaced.clone().filter_map(|it| it.last_emergency);
                    (find_oldest_entry(replaced), emergencies.max())
                });
                candidates.extend(oldest);
                tracked.last_emergency = tracked.last_emergency.max(last_emergency);
            }
            if let Some(old) = find_oldest_entry(candidates) {
                tracked.age = Age {
                    inherited_from: Some(old.entry.format_id()),
                    ..Age::inherit(entry, vec![(&old.entry, &old.age)], change)
                };
            }
        }
    }

    fn list_replaced_entries(
        &self,
        entry: &LedgerEntry,
        key: &NamePattern,
        date: NaiveDate,
    ) -> Vec<&TrackedEntry> {
        let selector = &entry.namespace_selector;
        let is_replaced = |RetiredEntry {
                               tracked,
                               change_index,
                           }: &&RetiredEntry| {
            let old = &tracked.entry;
            // A ticket is weaker evidence than a repository, so it counts only within one change.
            let is_related = match key.stem.starts_with(TICKET_KEY_PREFIX) {
                true => {
                    *change_index == self.change_count
                        && !(has_repositories(old) && has_repositories(entry))
                }
                false => tracked.is_recent(date),
            };
            // One change can rename a cluster.
            let is_moved = *change_index == self.change_count
                && old
                    .namespace_selector
                    .namespace
                    .overlaps(&selector.namespace);
            is_related
                && (is_moved || old.namespace_selector.overlaps(selector))
                && !self.has_current_overlap(old)
        };
        let candidates = self
            .retired_entries
            .iter_candidates(&selector.namespace, key);
        candidates
            .filter(is_replaced)
            .map(|it| &it.tracked)
            .collect()
    }

    fn remove_entry(&mut self, entry: &LedgerEntry, date: NaiveDate) {
        let (namespace, name) = entry.get_patterns();
        let mut versions = self.entries.get_bucket(namespace, name).iter_mut();
        let version = versions.find(|tracked| {
            tracked.removed_on.is_none() && get_fields(&tracked.entry) == get_fields(entry)
        });
        if let Some(tracked) = version {
            tracked.removed_on = Some(date);
        }
    }

    fn record_retirement(&mut self, entry: &LedgerEntry) {
        if !self.has_current_overlap(entry)
            && let Some(tracked) = self.find_version(entry).cloned()
        {
            for key in list_replacement_keys(entry) {
                let namespace = &entry.namespace_selector.namespace;
                self.retired_entries
                    .get_bucket(namespace, &key)
                    .push(RetiredEntry {
                        tracked: tracked.clone(),
                        change_index: self.change_count,
                    });
            }
        }
    }

    /// Drops the removed versions of `tracked`, whose age it has inherited.
    fn add_entry(&mut self, mut tracked: TrackedEntry) {
        let (namespace, name) = tracked.entry.get_patterns();
        let versions = self.entries.get_bucket(namespace, name);
        let is_superseded = |old: &mut TrackedEntry| {
            old.removed_on.is_some() && has_same_target(&old.entry, &tracked.entry)
        };
        for old in versions.extract_if(.., is_superseded) {
            tracked.last_emergency = tracked.last_emergency.max(old.last_emergency);
        }
        versions.push(tracked);
    }
}

impl TrackedEntry {
    fn is_recent(&self, date: NaiveDate) -> bool {
        self.removed_on
            .is_none_or(|removed_on| is_within_retention(removed_on, date))
    }
}

fn is_within_retention(start: NaiveDate, date: NaiveDate) -> bool {
    (date - start).num_days() <= AGE_RETENTION_DAYS
}

fn has_repositories(entry: &LedgerEntry) -> bool {
    !entry.workload.repositories.is_empty()
}

/// Returns the repositories and the ticket. The ticket identifies the replacement of an entry without repositories.
fn list_replacement_keys(entry: &LedgerEntry) -> Vec<NamePattern> {
    let ticket = format!("{TICKET_KEY_PREFIX}{}", entry.ticket);
    let stems = entry.workload.repositories.iter().cloned().chain([ticket]);
    stems
        .map(|stem| NamePattern {
            stem,
            is_prefix: false,
        })
        .collect()
}

fn find_oldest_entry<'a>(
    entries: impl IntoIterator<Item = &'a TrackedEntry>,
) -> Option<&'a TrackedEntry> {
    entries
        .into_iter()
        .min_by_key(|it| (it.age.first_day, it.entry.format_id()))
}

fn subtract_entries(entries: &[LedgerEntry], excluded: &[LedgerEntry]) -> Vec<LedgerEntry> {
    let excluded: HashSet<_> = excluded.iter().map(get_fields).collect();
    let remaining = entries
        .iter()
        .filter(|it| !excluded.contains(&get_fields(it)));
    remaining.cloned().collect()
}

#[cfg(test)]
pub(super) mod tests;
