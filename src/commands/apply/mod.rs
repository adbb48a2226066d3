//! `polexc apply`: synchronizes namespace labels with the ledger once.

mod report;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};

pub use self::report::ApplyReport;
use self::report::LabelSyncResults;
use super::{
    Reporter, block_on,
    config::ResolvedConfig,
    inputs::{
        ClusterSnapshot,
        clusters::{connect_by_name, run_on_each_cluster},
        manifests::{build_snapshots, read_manifests},
    },
};
use crate::{
    kubernetes::{Cluster, events::NamespaceEvent, labels::CONCURRENT_WRITES},
    policy::label_plan::LabelPlan,
    workload::namespace::{Namespace, Namespaces},
};

pub struct ApplyOptions {
    /// Allows revoking labels without a scope.
    pub all_namespaces: bool,
    pub dry_run: bool,
}

pub fn apply_labels(
    config: &ResolvedConfig,
    options: &ApplyOptions,
    reporter: &dyn Reporter,
) -> Result<ApplyReport> {
    ensure!(
        config.get_policy_files(true).scope.is_some() || options.all_namespaces,
        "apply revokes labels, so it needs a scope, or --all-namespaces"
    );
    let policy = config.load_policy()?;
    config.warn_if_date_is_not_today(reporter);
    let dry_run = options.dry_run || config.is_from_manifests();
    // Read every cluster before the first write, so an unreachable cluster changes nothing.
    let clusters = if config.is_from_manifests() {
        build_snapshots(config, &policy, &read_manifests(config, reporter)?)
    } else {
        run_on_each_cluster(config, &policy, reporter, async |connection| {
            Ok(ClusterSnapshot {
                snapshot: connection.cluster.list_namespaces(&[]).await?,
                name: connection.name,
                policy: connection.policy,
            })
        })?
    };
    let mut report = ApplyReport {
        date: config.date,
        dry_run,
        ..ApplyReport::default()
    };
    for ClusterSnapshot {
        name,
        policy,
        snapshot,
    } in &clusters
    {
        let plan = LabelPlan::new(policy, config.date);
        let namespaces = &snapshot.namespaces;
        let results = if dry_run {
            namespaces
                .values()
                .map(|namespace| (&**namespace, Ok(plan.list_changes(namespace))))
                .collect()
        } else {
            block_on(async {
                let cluster = connect_by_name(config, name.as_deref())?;
                let results = write_labels(&cluster, &plan, namespaces).await;
                record_events(&cluster, &results, reporter).await;
                Ok(results)
            })?
        };
        report.add_cluster_results(name.as_deref(), policy, namespaces, &results);
    }
    report
        .notes
        .extend(dry_run.then(|| "nothing was written".to_owned()));
    Ok(report)
}

async fn write_labels<'a>(
    cluster: &Cluster,
    plan: &LabelPlan<'a>,
    namespaces: &'a Namespaces,
) -> LabelSyncResults<'a> {
    let sync_namespace =
        async |namespace: &'a Namespace| (namespace, cluster.sync_labels(plan, namespace).await);
    stream::iter(namespaces.values())
        .map(|namespace| sync_namespace(namespace))
        .buffered(CONCURRENT_WRITES)
        .collect()
        .await
}

/// A failure is only a note, because the labels are correct without the Events.
async fn record_events(cluster: &Cluster, results: &LabelSyncResults<'_>, reporter: &dyn Reporter) {
    let changes = results.iter().flat_map(|(namespace, changes)| {
        changes
            .iter()
            .flatten()
            .map(move |change| (namespace, change))
    });
    let requests = stream::iter(changes).map(|(namespace, change)| {
        cluster.record_event(NamespaceEvent::from_label_change(namespace, change))
    });
    let mut errors = requests
        .buffer_unordered(CONCURRENT_WRITES)
        .filter_map(|result| std::future::ready(result.err()));
    if let Some(error) = errors.next().await {
        reporter.report_note(&format!("the changes are not recorded as Events: {error}"));
    }
}
