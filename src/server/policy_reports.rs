//! Maintains one policy report in each namespace that has a violation.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::{NaiveDate, Utc};

use super::{app::App, requirements::DataRequirement};
use crate::{
    kubernetes::{
        Cluster, ClusterError,
        policy_reports::{REPORT_APIS, ReportApi},
    },
    policy::Policy,
    report::format::policy_report,
    util::text::format_sha256,
    violations::ViolationIndex,
};

/// Batches the many changes of a rollout into one write.
const PUBLISH_INTERVAL: Duration = Duration::from_secs(1);

/// An installed API, and the digest of each report in it by namespace.
type StoredReports = (&'static ReportApi, HashMap<String, String>);

pub async fn run_report_publisher(app: &Arc<App>, cluster: &Cluster) -> ! {
    let mut stored = Vec::new();
    let mut listed_at: Option<Instant> = None;
    let mut published: Option<(Arc<Policy>, Arc<ViolationIndex>, NaiveDate)> = None;
    loop {
        tokio::time::sleep(PUBLISH_INTERVAL).await;
        let Some(policy) = app.get_leader_policy(DataRequirement::Workloads) else {
            listed_at = None;
            continue;
        };
        if listed_at.is_none_or(|instant| instant.elapsed() >= cluster.timeouts.resync) {
            listed_at = Some(Instant::now());
            published = None;
            stored = list_stored_reports(cluster).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot list the policy reports");
                Vec::new()
            });
        }
        if stored.is_empty() {
            continue;
        }
        let index = app.build_index(policy.clone()).await;
        let date = app.options.clock.today();
        if published.is_none_or(|(last_policy, last_index, last_date)| {
            !Arc::ptr_eq(&last_policy, &policy) || last_index != index || last_date != date
        }) {
            publish_reports(app, cluster, &mut stored, &policy, &index, date).await;
        }
        published = Some((policy, index, date));
    }
}

async fn list_stored_reports(cluster: &Cluster) -> Result<Vec<StoredReports>, ClusterError> {
    let mut stored = Vec::new();
    for api in &REPORT_APIS {
        stored.extend(
            api.list_digests(cluster)
                .await?
                .map(|digests| (api, digests)),
        );
    }
    Ok(stored)
}

/// Writes reports to the first API in `stored`. Reports in the other API predate its installation and are deleted.
async fn publish_reports(
    app: &App,
    cluster: &Cluster,
    stored: &mut [StoredReports],
    policy: &Policy,
    index: &ViolationIndex,
    date: NaiveDate,
) {
    let is_writable = |name: &str| {
        app.store
            .get_namespace(name)
            .is_some_and(|namespace| namespace.deletion_timestamp.is_none())
    };
    let log_failure = |namespace: &str, error: ClusterError| tracing::warn!(namespace, %error, "could not update the policy report");
    let mut desired = &index.namespaces[..];
    for (api, digests) in stored {
        let mut obsolete = std::mem::take(digests);
        for namespace in desired
            .iter()
            .filter(|row| !row.violations.is_empty() && is_writable(&row.name))
        {
            let mut report = policy_report::build_report(namespace, policy, date);
            let new_digest = format_sha256(report.to_string(), 16);
            let mut stored_digest = obsolete.remove(&namespace.name);
            if stored_digest.as_ref() != Some(&new_digest) && app.is_leader() {
                policy_report::set_timestamps(&mut report, Utc::now());
                match api
                    .write_report(cluster, &namespace.name, report, &new_digest)
                    .await
                {
                    Ok(()) => stored_digest = Some(new_digest),
                    Err(error) => log_failure(&namespace.name, error),
                }
            }
            digests
                .extend(stored_digest.map(|stored_digest| (namespace.name.clone(), stored_digest)));
            tokio::task::yield_now().await;
        }
        for namespace in obsolete.keys().take_while(|_| app.is_leader()) {
            api.delete_report(cluster, namespace)
                .await
                .unwrap_or_else(|error| log_failure(namespace, error));
        }
        desired = &[];
    }
}
