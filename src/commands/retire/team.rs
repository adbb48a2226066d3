//! Reads the namespaces of one team's entries, with no permission outside them.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use crate::{
    commands::inputs::{ClusterSnapshot, clusters::ClusterConnection},
    kubernetes::ClusterError,
    util::pattern::NamePattern,
    workload::snapshot::Snapshot,
};

/// The part of a cluster that one team's entries apply to.
pub struct TeamSnapshot {
    pub cluster: ClusterSnapshot,
    /// Whether the snapshot has every namespace, which requires a cluster-wide permission.
    pub has_all_namespaces: bool,
    /// The index of each of the team's entries that may apply to a namespace that was not read.
    pub unread_entries: HashSet<usize>,
    /// The first denied request for workloads, if no namespace was readable.
    pub denial: Option<ClusterError>,
}

pub async fn read_team_snapshot(connection: ClusterConnection, team: &str) -> Result<TeamSnapshot> {
    let ClusterConnection {
        name,
        cluster,
        policy,
        ..
    } = connection;
    let listing = match cluster.list_namespaces(&[]).await {
        Err(error) if error.has_code(403) => None,
        result => Some(result?),
    };
    let is_team_entry = |entry: &_| policy.find_entry_team(entry) == Some(team);
    let mut unread_entries = HashSet::new();
    let mut candidates = BTreeSet::new();
    match &listing {
        Some(listing) => candidates.extend(listing.namespaces.keys().map(String::as_str)),
        None => {
            for entry in policy
                .iter_cluster_entries()
                .filter(|entry| is_team_entry(entry))
            {
                match entry.namespace_selector.namespace.as_exact() {
                    Some(namespace) => candidates.insert(namespace),
                    None => unread_entries.insert(entry.index),
                };
            }
        }
    }

    let mut readable = Vec::new();
    let mut denial = None;
    for namespace in candidates {
        let entries = policy.iter_namespace_entries(namespace);
        let indexes: Vec<_> = entries
            .filter(|entry| is_team_entry(entry))
            .map(|entry| entry.index)
            .collect();
        if indexes.is_empty() {
            continue;
        }
        // A RoleBinding exists only where its namespace does, so a denial is not an error by itself.
        match cluster.probe_workload_access(namespace).await {
            Ok(()) => readable.push(NamePattern::new(namespace)),
            Err(error) if error.has_code(403) => {
                unread_entries.extend(indexes);
                denial.get_or_insert(error);
            }
            Err(error) => return Err(error.into()),
        }
    }
    let has_all_namespaces = listing.is_some();
    // An empty filter would select every namespace.
    let snapshot: Snapshot = if readable.is_empty() {
        listing.unwrap_or_default()
    } else {
        cluster
            .read_snapshot(&policy.config.kinds, &readable)
            .await?
    };
    Ok(TeamSnapshot {
        cluster: ClusterSnapshot {
            name,
            policy,
            snapshot,
        },
        has_all_namespaces,
        unread_entries,
        denial: denial.filter(|_| readable.is_empty()),
    })
}
