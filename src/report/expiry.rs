//! The state of each ledger line on a date.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use serde::Serialize;
use utoipa::ToSchema;

use super::{ReportQuery, usage::Usage};
use crate::{
    ledger::entry::{ExpiryState, LedgerEntry},
    policy::Policy,
    util::{
        pattern::NamePattern,
        text::{format_count, format_list, quote_text},
    },
};

const MAX_LISTED_ENTRIES: usize = 10;

/// The ledger on a date.
#[derive(Debug, Serialize, ToSchema)]
pub struct Expiry<'a> {
    pub date: NaiveDate,
    pub expired: usize,
    pub due: usize,
    pub lines: Vec<EntryRow<'a>>,
    pub notes: Vec<String>,
}

/// One ledger line.
#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = LineRow)]
pub struct EntryRow<'a> {
    pub state: ExpiryState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<&'a str>,
    #[schema(value_type = String)]
    pub namespace: &'a NamePattern,
    pub workload: &'a str,
    pub expires: NaiveDate,
    /// Negative once expired.
    pub days_left: i64,
    pub owner: &'a str,
    pub ticket: &'a str,
    pub reason: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<&'a str>,
    /// Present only if the ledger is a directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<&'a str>,
    /// The line number in the ledger file.
    pub line: usize,
    /// Present only in the debt report, which reads the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

impl EntryRow<'_> {
    /// `[cluster/]namespace/workload`.
    pub fn format_id(&self) -> String {
        super::format_qualified_namespace(
            self.cluster,
            format_args!("{}/{}", self.namespace, self.workload),
        )
    }
}

impl<'a> Expiry<'a> {
    /// `usage` is indexed by `LedgerEntry::index`, or empty.
    pub fn new(policy: &'a Policy, usage: &[Usage], query: &ReportQuery) -> Self {
        let is_directory = policy.ledger().is_some_and(|ledger| ledger.is_directory);
        let has_teams = !policy.teams.is_empty();
        let build_row = |entry: &'a LedgerEntry| EntryRow {
            state: entry.get_state(query.date),
            cluster: entry.namespace_selector.cluster.as_deref(),
            namespace: &entry.namespace_selector.namespace,
            workload: entry.workload.as_str(),
            expires: entry.expires,
            days_left: entry.count_days_left(query.date),
            owner: &entry.owner,
            ticket: &entry.ticket,
            reason: &entry.reason,
            team: has_teams.then(|| policy.find_entry_team(entry)).flatten(),
            file: is_directory.then_some(&entry.file),
            line: entry.line_number,
            usage: usage.get(entry.index).copied(),
        };
        let is_selected = |entry: &&LedgerEntry| {
            query.matches_entry(policy, entry) && query.matches_owner(&entry.owner)
        };
        let lines: Vec<_> = policy
            .entries()
            .iter()
            .filter(is_selected)
            .map(build_row)
            .collect();
        let count_state = |state| lines.iter().filter(|row| row.state == state).count();
        let notes = [
            describe_unknown_owner(policy, query),
            describe_ignored_clusters(policy, query),
        ]
        .into_iter()
        .flatten()
        .collect();
        Self {
            date: query.date,
            expired: count_state(ExpiryState::Expired),
            due: count_state(ExpiryState::Due),
            lines,
            notes,
        }
    }

    pub fn describe_failure(&self) -> Option<String> {
        let expired = self
            .lines
            .iter()
            .filter(|row| row.state == ExpiryState::Expired);
        let listed = expired
            .take(MAX_LISTED_ENTRIES)
            .map(|row| format!("{} (owner {})", row.format_id(), row.owner));
        // `format_list` only counts the items past its limit, so they need no text.
        let descriptions = listed
            .chain(std::iter::repeat(String::new()))
            .take(self.expired);

        (self.expired > 0).then(|| {
            format!(
                "{} expired: {}",
                format_count(self.expired, "line"),
                format_list(descriptions, MAX_LISTED_ENTRIES)
            )
        })
    }
}

/// An unknown owner is not an error, because an owner who has retired every entry must pass.
pub fn describe_unknown_owner(policy: &Policy, query: &ReportQuery) -> Option<String> {
    let owner_filter = query.owner.as_ref()?;
    if policy
        .entries()
        .iter()
        .any(|entry| query.matches_owner(&entry.owner))
    {
        return None;
    }
    let owners: BTreeMap<_, _> = policy
        .entries()
        .iter()
        .map(|entry| (entry.owner.to_lowercase(), &entry.owner))
        .collect();
    let known = if owners.is_empty() {
        "the ledger has no lines".into()
    } else {
        format!("the owners are {}", format_list(owners.values(), 50))
    };
    Some(format!(
        "no ledger line has the owner {}; {known}",
        quote_text(owner_filter)
    ))
}

pub fn describe_ignored_clusters(policy: &Policy, query: &ReportQuery) -> Option<String> {
    let ignored = policy
        .entries()
        .iter()
        .filter(|entry| !query.matches_cluster(policy, entry))
        .count();
    let scope_entries = policy.scope.entries().iter();
    let ignored_in_scope = scope_entries
        .filter(|entry| entry.cluster.is_some() && !query.spans_clusters)
        .count();
    let counts: Vec<_> = [(ignored, "line"), (ignored_in_scope, "scope line")]
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| format_count(count, noun))
        .collect();
    (!counts.is_empty() && policy.config.cluster.is_none()).then(|| {
        let lines = counts.join(" and ");
        format!("ignored {lines} for a named cluster: this one has no name (clusterName, or --cluster-name)")
    })
}
