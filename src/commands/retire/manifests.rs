//! Finds what the manifests under each cluster's `from` need, which may not be deployed yet.

use anyhow::{Context, Result};

use crate::{
    commands::{
        Reporter,
        config::ResolvedConfig,
        inputs::{ClusterSnapshot, ReportInput, manifests::read_manifests},
    },
    gitops::Repository,
    policy::Policy,
    report::usage::{Totals, Usage},
};

/// Returns `None` if no cluster has a `from`.
pub fn read_cluster_manifests(
    config: &ResolvedConfig,
    reporter: &dyn Reporter,
) -> Result<Option<Repository>> {
    let mut clusters = config.settings.clusters.values();
    let has_manifests = clusters.any(|cluster| !cluster.from.is_empty());
    has_manifests
        .then(|| read_manifests(config, reporter))
        .transpose()
        .context("nothing was retired, because the manifests under from could not be read")
}

/// Returns the usage of each entry if the clusters of `input` ran exactly `repository`.
pub fn compute_manifest_usage(
    config: &ResolvedConfig,
    policy: &Policy,
    repository: &Repository,
    input: &ReportInput,
) -> Vec<Usage> {
    let build_snapshot = |cluster: &ClusterSnapshot| {
        // A unit with no known cluster may be deployed to any.
        let mut snapshot = repository.build_snapshot(|unit| {
            unit.get_cluster()
                .is_none_or(|name| cluster.name.as_deref() == Some(name))
        });
        // The absence of a custom resource is conclusive only if its kind has a table.
        for kind in cluster.snapshot.inventory.iter_kinds() {
            snapshot.inventory.get_table_mut(kind);
        }
        ClusterSnapshot {
            name: cluster.name.clone(),
            policy: cluster.policy.clone(),
            snapshot,
        }
    };
    let clusters = input.clusters.iter().map(build_snapshot).collect();
    let manifests = ReportInput::from_snapshots(config, policy, clusters, input.query.clone());
    Totals::new(policy, &manifests.index, &manifests.query).usage
}
