//! `polexc thaw`: annotates a workload or a namespace with a thaw.

use anyhow::{Context, Result, bail, ensure};
use chrono::{SubsecRound, TimeDelta};

use super::{block_on, config::ResolvedConfig, inputs::clusters::connect_to_single_cluster};
use crate::{
    kubernetes::Cluster,
    ledger::workload_pattern::WorkloadPattern,
    policy::thaw::Thaw,
    util::{clock::Clock, text::escape_control_characters},
    workload::{
        id::{Workload, WorkloadKind},
        kind::BuiltInKind,
    },
};

#[derive(Clone)]
pub struct ThawTarget {
    pub namespace: String,
    /// `None` selects the namespace itself.
    pub workload: Option<WorkloadPattern>,
}

pub struct ThawReport {
    /// `NAMESPACE` or `NAMESPACE/KIND/NAME`.
    pub id: String,
    pub thaw: Thaw,
}

pub fn thaw_target(
    config: &ResolvedConfig,
    target: &ThawTarget,
    ticket: &str,
    duration: TimeDelta,
) -> Result<ThawReport> {
    ensure!(!config.is_from_manifests(), "thaw needs a cluster");
    let namespace = &target.namespace;
    let thaw = Thaw {
        until: Clock::SYSTEM.now().instant.trunc_subsecs(0) + duration,
        ticket: escape_control_characters(ticket.trim()).into_owned(),
    };
    let id = block_on(async {
        let (_, cluster) = connect_to_single_cluster(config)?;
        let Some(pattern) = &target.workload else {
            cluster.thaw_namespace(namespace, &thaw).await?;
            return Ok(namespace.clone());
        };
        let (kind, resource) = resolve_resource(config, &cluster, pattern).await?;
        let workload = Workload::new(kind, &pattern.name.stem);
        match cluster
            .thaw_workload(namespace, &resource, &workload, &thaw)
            .await
        {
            Err(error) if error.is_webhook_unavailable() => bail!(
                "the polexc webhook is unavailable, and a thaw requires it; a pinned image is admitted even now, and \
                 `polexc pin {namespace}/{workload}` says which ({error})"
            ),
            result => result?,
        }
        Ok(format!("{namespace}/{workload}"))
    })?;
    Ok(ThawReport { id, thaw })
}

/// Returns the kind that `pattern` matches, and its plural resource name.
async fn resolve_resource(
    config: &ResolvedConfig,
    cluster: &Cluster,
    pattern: &WorkloadPattern,
) -> Result<(WorkloadKind, String)> {
    if let Some(kind) = BuiltInKind::ALL
        .iter()
        .find(|kind| pattern.matches_kind(&(**kind).into()))
    {
        ensure!(
            !kind.is_child(),
            "a {} is never frozen; thaw the workload that owns it, or its namespace",
            kind.name()
        );
        return Ok(((*kind).into(), kind.plural().to_owned()));
    }
    let mut kinds = config.build_policy_config().kinds;
    kinds.add_kinds(
        cluster
            .read_installed_config()
            .await?
            .unwrap_or_default()
            .custom_kinds,
    );
    let judged_kind = kinds
        .iter()
        .find(|kind| pattern.matches_kind(&kind.to_workload_kind("")));
    let judged_kind = judged_kind.with_context(|| {
        format!("{pattern} is not of a judged kind; thaw what it owns, or pass --custom-kind")
    })?;
    let served_kind = cluster
        .find_served_kind(judged_kind)
        .await?
        .with_context(|| format!("the cluster has no {}", judged_kind.format_resource()))?;
    Ok((served_kind, judged_kind.resource.clone()))
}
