//! Compares ledger entries, ignoring their file locations.

use chrono::NaiveDate;

use super::{
    entry::{LedgerEntry, NamespaceSelector},
    workload_pattern::KindPattern,
};
use crate::util::pattern::NamePattern;

/// The workloads that an entry selects. Unique within a file.
pub type EntryTarget = (NamespaceSelector, Option<KindPattern>, NamePattern);

pub fn get_target(entry: &LedgerEntry) -> EntryTarget {
    let workload = &entry.workload;
    (
        entry.namespace_selector.clone(),
        workload.kind.clone(),
        workload.name.clone(),
    )
}

/// All six fields of `entry`, in comparable form.
pub fn get_fields(entry: &LedgerEntry) -> (&NamespaceSelector, NaiveDate, [&str; 4]) {
    let text_fields = [
        entry.workload.as_str(),
        &entry.owner,
        &entry.ticket,
        &entry.reason,
    ];
    (&entry.namespace_selector, entry.expires, text_fields)
}

pub fn has_same_target(left: &LedgerEntry, right: &LedgerEntry) -> bool {
    left.namespace_selector == right.namespace_selector
        && left.workload.has_same_target(&right.workload)
}

/// Whether at least one workload matches both entries, ignoring repositories.
pub fn has_overlap(left: &LedgerEntry, right: &LedgerEntry) -> bool {
    left.namespace_selector.overlaps(&right.namespace_selector)
        && left.workload.overlaps(&right.workload)
}

/// A namespace pattern covers only its team's namespaces, so moving it to another team's file changes its coverage.
pub fn is_team_changed(old: &LedgerEntry, new: &LedgerEntry) -> bool {
    old.namespace_selector.namespace.is_prefix && old.team.is_some() && old.team != new.team
}

/// Whether `superset` covers every image of every workload that `subset` covers.
pub fn is_superset(superset: &LedgerEntry, subset: &LedgerEntry) -> bool {
    let includes_repositories = match &subset.workload.repositories[..] {
        [] => superset.workload.repositories.is_empty(),
        repositories => repositories
            .iter()
            .all(|repository| superset.workload.matches_repository(repository)),
    };
    includes_repositories
        && superset
            .namespace_selector
            .includes(&subset.namespace_selector)
        && superset.workload.includes_target(&subset.workload)
        && !is_team_changed(superset, subset)
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::ledger::Ledger;

    /// Parses comma-separated rows of the form `NAMESPACE|WORKLOAD EXPIRES`.
    pub fn parse_entries(abbreviated_rows: &str) -> Vec<LedgerEntry> {
        let rows = abbreviated_rows
            .split(", ")
            .filter_map(|row| row.split_once(' '));
        let rows = rows.map(|(id, expires)| format!("{id}|team-a|{expires}|T-1|vendor image\n"));
        let ledger = Ledger::parse("exceptions.txt", rows.collect::<String>().as_bytes());
        ledger.unwrap().entries().to_vec()
    }

    #[test]
    fn entries_with_different_repositories_overlap_without_inclusion() {
        let entries = parse_entries(
            "a|web@x 2027-01-01, a|deployment/web@y 2027-01-01, a|job/web@x 2027-01-01",
        );
        assert!(has_overlap(&entries[0], &entries[1]) && !is_superset(&entries[0], &entries[1]));
        assert!(is_superset(&entries[0], &entries[2]) && !is_superset(&entries[2], &entries[0]));
        assert!(!has_overlap(&entries[1], &entries[2]));
    }
}
