//! Loads the input of a report: the manifests of `--from`, or else every selected cluster.

pub mod clusters;
pub mod manifests;
pub mod reload;

use anyhow::{Result, bail};

use super::{Reporter, config::ResolvedConfig};
use crate::{
    policy::Policy, report::ReportQuery, violations::ViolationIndex, workload::snapshot::Snapshot,
};

/// The objects of one cluster, and the policy that applies to it.
pub struct ClusterSnapshot {
    /// `None` unless the settings list clusters.
    pub name: Option<String>,
    pub policy: Policy,
    pub snapshot: Snapshot,
}

/// The snapshots of all selected clusters, with one merged index.
pub struct ReportInput {
    pub policy: Policy,
    pub index: ViolationIndex,
    pub query: ReportQuery,
    pub clusters: Vec<ClusterSnapshot>,
}

impl ReportInput {
    /// Fails if a judged kind cannot be listed, because its violations would be missing.
    pub fn load(
        config: &ResolvedConfig,
        policy: &Policy,
        query: ReportQuery,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let input = Self::load_listable_kinds(config, policy, query, reporter)?;
        ensure_all_kinds_listed(&input.clusters)?;
        Ok(input)
    }

    /// Skips the judged kinds that cannot be listed.
    pub fn load_listable_kinds(
        config: &ResolvedConfig,
        policy: &Policy,
        query: ReportQuery,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let clusters = if config.is_from_manifests() {
            manifests::build_snapshots(
                config,
                policy,
                &manifests::read_manifests(config, reporter)?,
            )
        } else {
            clusters::read_snapshots(config, policy, &query, reporter, |_| Ok(()))?
        };
        Ok(Self::from_snapshots(config, policy, clusters, query))
    }

    pub fn from_snapshots(
        config: &ResolvedConfig,
        policy: &Policy,
        clusters: Vec<ClusterSnapshot>,
        mut query: ReportQuery,
    ) -> Self {
        let mut index = ViolationIndex::default();
        for ClusterSnapshot {
            name,
            policy,
            snapshot,
        } in &clusters
        {
            let mut cluster_index =
                ViolationIndex::new(policy, &snapshot.namespaces, &snapshot.inventory);
            cluster_index.notes.clone_from(&snapshot.notes);
            index.merge_cluster(name.as_deref(), cluster_index);
        }
        let named_count = clusters
            .iter()
            .filter(|cluster| cluster.name.is_some())
            .count();
        if named_count > 0 {
            index.has_unread_clusters = named_count < config.settings.clusters.len();
        }
        query.spans_clusters = clusters.len() > 1;
        let policy = match &clusters[..] {
            [cluster] => cluster.policy.clone(),
            _ => policy.clone(),
        };
        Self {
            policy,
            index,
            query,
            clusters,
        }
    }
}

pub fn ensure_all_kinds_listed(clusters: &[ClusterSnapshot]) -> Result<()> {
    if let Some(cluster) = clusters
        .iter()
        .find(|cluster| !cluster.snapshot.unread_kinds.is_empty())
    {
        let prefix = cluster
            .name
            .as_ref()
            .map(|name| format!("cluster {name}: "));
        bail!(
            "{}{}",
            prefix.unwrap_or_default(),
            cluster.snapshot.unread_kinds.join("\n")
        );
    }
    Ok(())
}
