//! Records an Event for each thaw. The webhook must have no side effects, so this task reads the stored annotations.

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::{app::App, requirements::DataRequirement};
use crate::kubernetes::{Cluster, events::NamespaceEvent};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub async fn run_thaw_recorder(app: &Arc<App>, cluster: &Cluster) -> ! {
    let mut recorded = HashSet::new();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let Some(policy) = app.get_leader_policy(DataRequirement::FirstAttempts) else {
            continue;
        };
        let now = app.options.clock.now().instant;
        recorded.retain(|(_, _, until)| *until > now);
        let index = app.build_index(policy).await;
        for row in index.iter_all_namespaces() {
            for (workload, thaw) in row.thaws.iter().filter(|(_, thaw)| thaw.is_active(now)) {
                let key = (row.name.clone(), workload.clone(), thaw.until);
                let Some(namespace) = app
                    .store
                    .get_namespace(&row.name)
                    .filter(|_| !recorded.contains(&key))
                else {
                    continue;
                };
                let event = NamespaceEvent::from_thaw(&namespace, workload.as_ref(), thaw);
                event.write_log();
                if let Err(error) = cluster.record_event(event).await
                    && !error.has_code(409)
                {
                    tracing::warn!(%error, "could not record an Event");
                }
                recorded.insert(key);
            }
        }
    }
}
