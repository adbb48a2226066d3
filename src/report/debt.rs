//! The gate: exceptions plus unmanaged violations, compared with a limit.

use std::collections::{BTreeMap, BTreeSet};

use chrono::NaiveDate;
use serde::Serialize;
use strum::Display;
use utoipa::ToSchema;

use super::{
    QueryError, ReportQuery,
    expiry::{EntryRow, Expiry},
    scan::{Scan, ViolationRow},
    usage::Totals,
};
use crate::{
    ledger::entry::ExpiryState,
    policy::Policy,
    violations::{UsageStatus, ViolationIndex},
};

/// The result of a gate.
#[derive(Debug, Clone, Copy, PartialEq, Display, Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Gate {
    Ok,
    Fail,
}

impl Gate {
    pub fn from_passed(is_passed: bool) -> Self {
        if is_passed { Self::Ok } else { Self::Fail }
    }
}

/// The debt on a date.
#[derive(Debug, Serialize, ToSchema)]
pub struct Debt<'a> {
    pub date: NaiveDate,
    pub limit: Option<usize>,
    /// Counts each line once per long-lived violation that it exempts, and at least once.
    pub exceptions: usize,
    /// The number of expired lines. `due` also counts lines.
    pub expired: usize,
    pub due: usize,
    pub unmanaged: usize,
    pub debt: usize,
    pub gate: Gate,
    /// Why the gate failed.
    pub failures: Vec<String>,
    pub teams: Vec<TeamRow<'a>>,
    /// Present only in an unfiltered report on named clusters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterRow<'a>>,
    pub lines: Vec<EntryRow<'a>>,
    #[serde(flatten)]
    pub scan: Scan<'a>,
}

/// One team's share of the debt.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct TeamRow<'a> {
    pub team: &'a str,
    pub exceptions: usize,
    pub expired: usize,
    pub due: usize,
    pub unmanaged: usize,
    pub debt: usize,
    pub limit: Option<usize>,
}

impl TeamRow<'_> {
    pub fn is_over_limit(&self) -> bool {
        self.limit.is_some_and(|limit| self.debt > limit)
    }
}

/// One cluster's debt, as its own server counts it. What clusters share counts in each of them.
#[derive(Debug, Serialize, ToSchema)]
pub struct ClusterRow<'a> {
    pub cluster: &'a str,
    pub debt: usize,
    pub limit: Option<usize>,
}

impl<'a> ClusterRow<'a> {
    fn new(policy: &Policy, cluster: &'a str, debt: usize) -> Self {
        Self {
            cluster,
            debt,
            limit: policy.cluster_limits.get(cluster).copied(),
        }
    }

    pub fn is_over_limit(&self) -> bool {
        self.limit.is_some_and(|limit| self.debt > limit)
    }
}

impl<'a> Debt<'a> {
    /// Ignores `query.owner`: unmanaged violations have no owner, so debt per owner is undefined.
    pub fn new(
        policy: &'a Policy,
        index: &'a ViolationIndex,
        query: &ReportQuery,
    ) -> Result<Self, QueryError> {
        let mut scan = Scan::new(policy, index, query)?;
        let totals = Totals::new(policy, index, query);
        let mut expiry = Expiry::new(
            policy,
            &totals.usage,
            &ReportQuery {
                owner: None,
                ..query.clone()
            },
        );
        scan.notes.append(&mut expiry.notes);
        let teams = build_team_rows(policy, query, &expiry.lines, &totals);
        let limit = query.limit.or(match &query.team {
            Some(team) => policy.teams.get(team).and_then(|team| team.limit),
            None if query.spans_clusters => policy.limit,
            None => policy.get_cluster_limit(),
        });
        let exceptions = expiry.lines.iter().map(get_entry_debt).sum();
        let unmanaged = totals.unmanaged.values().sum();
        let debt = exceptions + unmanaged;
        let clusters = build_cluster_rows(policy, index, query, debt);
        scan.notes.extend(describe_ignored_limits(policy, query));
        if limit.is_none()
            && teams.iter().all(|team| team.limit.is_none())
            && clusters.iter().all(|cluster| cluster.limit.is_none())
        {
            scan.notes
                .push("no limit is set, so only an expired line fails the gate".to_owned());
        }
        let mut failures = Vec::from_iter(expiry.describe_failure());
        if let Some(limit) = limit.filter(|limit| debt > *limit) {
            failures.push(format!("the debt of {debt} is over the limit of {limit}"));
        }
        for team in teams
            .iter()
            .filter(|team| team.is_over_limit() && !query.is_filtered())
        {
            let limit = team.limit.unwrap_or_default();
            failures.push(format!(
                "the team {} has a debt of {}, over its limit of {limit}",
                team.team, team.debt
            ));
        }
        // In a report on one cluster, `limit` already accounts for that cluster's limit.
        for cluster in clusters
            .iter()
            .filter(|cluster| cluster.is_over_limit() && query.spans_clusters)
        {
            let limit = cluster.limit.unwrap_or_default();
            failures.push(format!(
                "the cluster {} has a debt of {}, over its limit of {limit}",
                cluster.cluster, cluster.debt
            ));
        }
        Ok(Self {
            date: query.date,
            limit,
            exceptions,
            expired: expiry.expired,
            due: expiry.due,
            unmanaged,
            debt,
            gate: Gate::from_passed(failures.is_empty()),
            failures,
            teams,
            clusters,
            lines: expiry.lines,
            scan,
        })
    }

    /// Like `new`, but fails if every namespace of the scope is missing from some cluster, where
    /// the gate would pass with a debt of 0.
    pub fn evaluate_gate(
        policy: &'a Policy,
        index: &'a ViolationIndex,
        query: &ReportQuery,
    ) -> Result<Self, QueryError> {
        // If there are named clusters, the unnamed group holds unassigned manifests and is not a
        // cluster.
        let has_names = index
            .namespaces
            .iter()
            .any(|namespace| namespace.cluster.is_some());
        let mut clusters = index
            .namespaces
            .chunk_by(|left, right| left.cluster == right.cluster)
            .filter(|namespaces| namespaces[0].cluster.is_some() == has_names);
        if clusters.any(|namespaces| namespaces.iter().all(|namespace| namespace.is_missing)) {
            return Err(QueryError::ScopeIsMissing);
        }
        Self::new(policy, index, query)
    }

    pub fn iter_unmanaged_rows(&self) -> impl Iterator<Item = ViolationRow<'a>> {
        self.scan.violations.iter().filter(|row| !row.exempt)
    }

    pub fn iter_unused_entries(&self) -> impl Iterator<Item = (&EntryRow<'a>, UsageStatus)> {
        let statuses = self
            .lines
            .iter()
            .filter_map(|row| Some((row, row.usage?.status)));
        statuses.filter(|(_, status)| *status != UsageStatus::Used)
    }
}

fn get_entry_debt(row: &EntryRow) -> usize {
    row.usage.map_or(1, |usage| usage.debt)
}

pub fn describe_ignored_limits(policy: &Policy, query: &ReportQuery) -> Option<String> {
    let is_unnamed = !query.spans_clusters && policy.config.cluster.is_none();
    (is_unnamed && !policy.cluster_limits.is_empty()).then(|| {
        "ignored the limits under clusters: this one has no name (clusterName, or --cluster-name)"
            .to_owned()
    })
}

fn build_cluster_rows<'a>(
    policy: &'a Policy,
    index: &'a ViolationIndex,
    query: &ReportQuery,
    total_debt: usize,
) -> Vec<ClusterRow<'a>> {
    if query.is_filtered() {
        return Vec::new();
    }
    if !query.spans_clusters {
        let cluster = policy.config.cluster.as_deref();
        return Vec::from_iter(cluster.map(|name| ClusterRow::new(policy, name, total_debt)));
    }
    let build_row = |cluster| {
        let index = index.select_cluster(cluster);
        let totals = Totals::new(policy, &index, query);
        let entries = policy.entries().iter();
        let exceptions: usize = entries
            .filter(|entry| entry.namespace_selector.is_in_cluster(Some(cluster)))
            .map(|entry| totals.usage[entry.index].debt)
            .sum();
        let unmanaged: usize = totals.unmanaged.values().sum();
        ClusterRow::new(policy, cluster, exceptions + unmanaged)
    };
    let names: BTreeSet<_> = index
        .iter_all_namespaces()
        .filter_map(|namespace| namespace.cluster.as_deref())
        .collect();
    names.into_iter().map(build_row).collect()
}

fn build_team_rows<'a>(
    policy: &'a Policy,
    query: &ReportQuery,
    entries: &[EntryRow],
    totals: &Totals,
) -> Vec<TeamRow<'a>> {
    let mut rows = BTreeMap::new();
    for (team, settings) in policy
        .teams
        .iter()
        .filter(|(team, _)| query.matches_team(Some(team)))
    {
        let unmanaged = totals.unmanaged.get(&Some(team)).copied().unwrap_or(0);
        rows.insert(
            team,
            TeamRow {
                team,
                unmanaged,
                debt: unmanaged,
                limit: settings.limit,
                ..TeamRow::default()
            },
        );
    }
    for entry in entries {
        if let Some(row) = entry.team.and_then(|team| rows.get_mut(team)) {
            row.exceptions += get_entry_debt(entry);
            row.debt += get_entry_debt(entry);
            row.expired += usize::from(entry.state == ExpiryState::Expired);
            row.due += usize::from(entry.state == ExpiryState::Due);
        }
    }
    rows.into_values().collect()
}
