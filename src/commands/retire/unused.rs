//! Finds the entries that `--unused` retires, and rejects input that could misclassify them.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use chrono::NaiveDate;

use super::{
    manifests::{compute_manifest_usage, read_cluster_manifests},
    team::read_team_snapshot,
};
use crate::{
    commands::{
        Reporter,
        config::ResolvedConfig,
        inputs::{
            ClusterSnapshot, ReportInput,
            clusters::{ClusterConnection, read_snapshots, run_on_each_cluster},
            ensure_all_kinds_listed,
        },
    },
    config::SETTINGS_FILE,
    ledger::entry::LedgerEntry,
    policy::Policy,
    report::{ReportQuery, usage::Totals, validate_team},
    util::text::quote_text,
    violations::UsageStatus,
};

/// These exist in every cluster, so they do not identify one.
const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// Identifies an entry independently of its line number.
pub fn get_entry_key(entry: &LedgerEntry) -> (String, NaiveDate) {
    (
        format!("{}:{}", entry.file, entry.format_id()),
        entry.expires,
    )
}

/// Returns the keys of the entries that are safe to retire. Fails if the input may lack workloads
/// that they cover.
pub fn find_unused_entries(
    config: &ResolvedConfig,
    policy: &Policy,
    team: Option<&str>,
    reporter: &dyn Reporter,
) -> Result<HashSet<(String, NaiveDate)>> {
    ensure!(
        !config.is_from_manifests(),
        "--unused needs a cluster: manifests lack injected sidecars and generated Pods"
    );
    validate_team(policy, team)?;
    let repository = read_cluster_manifests(config, reporter)?;
    let query = ReportQuery::from_date(config.date);
    let (clusters, unread_entries) = match team {
        Some(team) => read_team_clusters(config, policy, team, reporter)?,
        None => (
            read_whole_clusters(config, policy, &query, reporter)?,
            HashSet::new(),
        ),
    };
    ensure_all_kinds_listed(&clusters)?;
    let input = ReportInput::from_snapshots(config, policy, clusters, query);
    reporter.report_notes(&input.index.notes);
    if input.index.has_unread_clusters {
        reporter.report_note(&format!(
            "a line with no cluster may be needed in another, so it stays; list every cluster in {SETTINGS_FILE}"
        ));
    }
    let namespace_exists = |entry: &LedgerEntry| {
        let mut clusters = input
            .clusters
            .iter()
            .filter(|cluster| cluster.policy.is_for_this_cluster(entry));
        clusters.any(|cluster| {
            cluster
                .snapshot
                .namespaces
                .contains_key(&entry.namespace_selector.namespace.stem)
        })
    };
    let manifest_usage =
        repository.map(|repository| compute_manifest_usage(config, policy, &repository, &input));
    let totals = Totals::new(policy, &input.index, &input.query);
    let mut unused_keys = HashSet::new();
    for entry in policy.entries() {
        if team.is_some() && policy.find_entry_team(entry) != team {
            continue;
        }
        let in_manifests = manifest_usage.as_ref().map(|usage| usage[entry.index]);
        let skip_reason = match totals.usage[entry.index].status {
            _ if unread_entries.contains(&entry.index) => {
                "you may not list every namespace that it applies to"
            }
            UsageStatus::Used => continue,
            _ if in_manifests.is_some_and(|usage| usage.workloads > 0) => {
                "a workload in the manifests needs it"
            }
            UsageStatus::Orphan if !namespace_exists(entry) => "its namespace is missing",
            UsageStatus::Orphan if entry.workload.kind.is_none() => {
                "it specifies no kind, and may cover a Pod or a Job between runs"
            }
            // If the workload is deployed, the cluster has resolved what the manifests leave unknown.
            UsageStatus::Orphan
                if in_manifests.is_some_and(|usage| usage.status == UsageStatus::Used) =>
            {
                "it may be for something that the manifests leave unjudged"
            }
            _ => {
                unused_keys.insert(get_entry_key(entry));
                continue;
            }
        };
        reporter.report_note(&format!(
            "{} stays, because {skip_reason}; retire it by name if it is not needed",
            entry.format_id()
        ));
    }
    Ok(unused_keys)
}

fn read_whole_clusters(
    config: &ResolvedConfig,
    policy: &Policy,
    query: &ReportQuery,
    reporter: &dyn Reporter,
) -> Result<Vec<ClusterSnapshot>> {
    let clusters = read_snapshots(config, policy, query, reporter, |connection| {
        ensure_floating_tags_match(config, connection)
    })?;
    clusters
        .iter()
        .try_for_each(ensure_cluster_matches_ledger)?;
    Ok(clusters)
}

/// Also returns the index of each entry that may apply to a namespace that was not read.
fn read_team_clusters(
    config: &ResolvedConfig,
    policy: &Policy,
    team: &str,
    reporter: &dyn Reporter,
) -> Result<(Vec<ClusterSnapshot>, HashSet<usize>)> {
    let _progress = reporter.start_progress("listing the team's namespaces");
    let mut snapshots = run_on_each_cluster(config, policy, reporter, async |connection| {
        ensure_floating_tags_match(config, &connection)?;
        read_team_snapshot(connection, team).await
    })?;
    // No access in any cluster indicates the wrong credentials or context.
    if snapshots.iter().all(|snapshot| snapshot.denial.is_some())
        && let Some(denial) = snapshots.pop().and_then(|snapshot| snapshot.denial)
    {
        bail!(denial);
    }
    let mut clusters = Vec::new();
    let mut unread_entries = HashSet::new();
    for snapshot in snapshots {
        if snapshot.has_all_namespaces {
            ensure_cluster_matches_ledger(&snapshot.cluster)?;
        }
        clusters.push(snapshot.cluster);
        unread_entries.extend(snapshot.unread_entries);
    }
    Ok((clusters, unread_entries))
}

/// Fails if a tag that floats for the install would count as pinned here.
fn ensure_floating_tags_match(
    config: &ResolvedConfig,
    connection: &ClusterConnection,
) -> Result<()> {
    let Some(install) = &connection.install else {
        ensure!(
            config.get_floating_tags().is_some(),
            "--unused must know the install's floating tags; set them with --floating-tag, or in {SETTINGS_FILE}, where `floatingTags: []` means only latest"
        );
        return Ok(());
    };
    let tags = &connection.policy.config.floating_tags;
    match install
        .floating_tags
        .iter()
        .find(|tag| !tags.is_floating(&format!("image:{tag}")))
    {
        Some(tag) => bail!(
            "the cluster's polexc also refuses the tag {}, so pass it as --floating-tag",
            quote_text(tag)
        ),
        None => Ok(()),
    }
}

fn ensure_cluster_matches_ledger(cluster: &ClusterSnapshot) -> Result<()> {
    let entries = cluster.policy.iter_cluster_entries();
    let namespaces = entries.filter_map(|entry| entry.namespace_selector.namespace.as_exact());
    let distinctive_namespaces: Vec<_> = namespaces
        .filter(|name| !SYSTEM_NAMESPACES.contains(name))
        .collect();
    // A cluster that the settings list belongs to the ledger, even if it has no entry.
    ensure!(
        cluster.name.is_some()
            || distinctive_namespaces.is_empty()
            || distinctive_namespaces
                .iter()
                .any(|name| cluster.snapshot.namespaces.contains_key(*name)),
        "the cluster has none of the ledger's namespaces; check --context, or retire the lines by name"
    );
    Ok(())
}
