//! The level-triggered loop that reconciles namespace labels with the ledger.

pub mod rate_limiter;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::NaiveDate;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::mpsc;

use self::rate_limiter::NamespaceRateLimiter;
use super::app::App;
use crate::{
    kubernetes::{Cluster, ClusterError, events::NamespaceEvent, labels::CONCURRENT_WRITES},
    policy::{
        Policy,
        label_plan::{LabelChange, LabelPlan},
    },
    workload::namespace::Namespace,
};

/// The maximum delay in detecting a date change, a won election or a due retry. Without one, a poll does no planning.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Sufficient for the first sync of a full ConfigMap. When the queue is full, a change is only logged.
const MAX_QUEUED_EVENTS: usize = 20_000;

pub async fn run_label_sync(app: &App, cluster: &Cluster) -> ! {
    let (event_sender, mut event_receiver) = mpsc::channel(MAX_QUEUED_EVENTS);
    // Events are recorded sequentially and separately, so that they do not delay the label patches.
    let record_events = async {
        while let Some(event) = event_receiver.recv().await {
            if app.is_leader()
                && let Err(error) = cluster.record_event(event).await
            {
                tracing::warn!(%error, "could not record an Event");
            }
        }
        std::future::pending().await
    };
    let controller = LabelController {
        app,
        cluster,
        event_sender,
    };
    tokio::select! {
        never = controller.run_sync_loop() => never,
        never = record_events => never,
    }
}

struct LabelController<'a> {
    app: &'a App,
    cluster: &'a Cluster,
    event_sender: mpsc::Sender<NamespaceEvent>,
}

impl LabelController<'_> {
    async fn run_sync_loop(&self) -> ! {
        let mut last_date = self.app.options.clock.today();
        let mut rate_limiter = NamespaceRateLimiter::default();
        loop {
            let Some(policy) = self.app.get_policy() else {
                tokio::time::sleep(POLL_INTERVAL).await;
                continue;
            };
            let date = self.app.options.clock.today();
            if last_date < date && self.app.is_leader() {
                self.emit_unlabelled_expiries(&policy, last_date, date);
            }
            last_date = date;
            self.reconcile_labels(&policy, date, &mut rate_limiter)
                .await;
        }
    }

    fn is_current(&self, policy: &Arc<Policy>, date: NaiveDate) -> bool {
        self.app
            .get_policy()
            .is_some_and(|current| Arc::ptr_eq(&current, policy))
            && self.app.options.clock.today() == date
    }

    /// Reconciles labels until `policy` or `date` changes. Patches run concurrently, so a blocked write does not delay
    /// other namespaces.
    async fn reconcile_labels(
        &self,
        policy: &Arc<Policy>,
        date: NaiveDate,
        rate_limiter: &mut NamespaceRateLimiter,
    ) {
        let plan = LabelPlan::new(policy, date);
        rate_limiter.set_policy(&plan);
        let mut policy_changed = self.app.policy_changed.subscribe();
        let mut namespaces_changed = self.app.store.namespaces_changed.subscribe();
        let mut queue = Vec::new();
        let mut writes = FuturesUnordered::new();
        let mut is_converged = false;
        let write = async |namespace: Arc<Namespace>| {
            (self.cluster.sync_labels(&plan, &namespace).await, namespace)
        };
        while self.is_current(policy, date) {
            if !self.app.may_write_labels() {
                // Dropping the writes cancels their retries before another replica can acquire the Lease.
                writes.clear();
                queue.clear();
                *rate_limiter = NamespaceRateLimiter::default();
                is_converged = false;
                self.app.counters.set_contested_count(0);
            } else if is_converged {
                self.app.counters.record_sync();
            } else if queue.is_empty() {
                queue = self.list_drifted_namespaces(&plan, rate_limiter);
                is_converged = queue.is_empty();
                let now = Instant::now();
                queue.retain(|namespace| rate_limiter.is_write_allowed(namespace, now));
            }
            while writes.len() < CONCURRENT_WRITES
                && let Some(namespace) = queue.pop()
            {
                rate_limiter.record_attempt(&namespace, &plan, Instant::now());
                writes.push(write(namespace));
            }
            tokio::select! {
                Some((result, namespace)) = writes.next() => self.record_write_result(&namespace, result, rate_limiter),
                _ = policy_changed.changed() => {}
                _ = namespaces_changed.changed() => is_converged = false,
                () = tokio::time::sleep(POLL_INTERVAL) => {}
            }
        }
        // Writes that complete within `POLL_INTERVAL` still get their Events. The others are conflict-checked and
        // replanned.
        while let Ok(Some((result, namespace))) =
            tokio::time::timeout(POLL_INTERVAL, writes.next()).await
        {
            self.record_write_result(&namespace, result, rate_limiter);
        }
    }

    /// The namespaces whose labels differ from `plan`.
    fn list_drifted_namespaces(
        &self,
        plan: &LabelPlan,
        rate_limiter: &mut NamespaceRateLimiter,
    ) -> Vec<Arc<Namespace>> {
        rate_limiter.prune_idle(Instant::now());
        let namespaces = self.app.store.copy_namespaces().into_values();
        let drifted = namespaces.filter(|namespace| !plan.list_changes(namespace).is_empty());
        let drifted: Vec<_> = drifted.collect();
        let contested = drifted
            .iter()
            .filter(|namespace| rate_limiter.is_contested(namespace));
        self.app.counters.set_contested_count(contested.count());
        drifted
    }

    fn record_write_result(
        &self,
        namespace: &Namespace,
        result: Result<Vec<LabelChange>, ClusterError>,
        rate_limiter: &mut NamespaceRateLimiter,
    ) {
        match result {
            Err(error) => {
                let retry_in = rate_limiter.record_failure(namespace, Instant::now());
                tracing::warn!(namespace = namespace.name, %error, ?retry_in, "could not write the labels");
            }
            Ok(changes) if changes.is_empty() => {}
            Ok(changes) => match rate_limiter.record_repair(namespace, Instant::now()) {
                None => changes.iter().for_each(|change| {
                    self.emit_event(NamespaceEvent::from_label_change(namespace, change))
                }),
                Some(backoff) => {
                    let message = format!(
                        "another controller keeps reverting the labels; backing off for {backoff:?}"
                    );
                    self.emit_event(NamespaceEvent::new_warning(
                        namespace,
                        "LabelsContested",
                        &message,
                    ));
                }
            },
        }
    }

    /// A prefix entry, or one whose label another entry keeps, expires without a patch, so its Event is emitted here.
    fn emit_unlabelled_expiries(&self, policy: &Policy, previous_date: NaiveDate, date: NaiveDate) {
        let plan = LabelPlan::new(policy, date);
        for namespace in self.app.store.copy_namespaces().values() {
            let labelled = plan.map_labels_to_entries(&namespace.name);
            let expired = policy
                .iter_namespace_entries(&namespace.name)
                .filter(|entry| entry.is_live_on(previous_date) && !entry.is_live_on(date));
            for entry in expired.filter(|entry| {
                !labelled
                    .values()
                    .any(|labelled_entry| labelled_entry.index == entry.index)
            }) {
                self.emit_event(NamespaceEvent::from_label_change(
                    namespace,
                    &LabelChange::Expire(entry),
                ));
            }
        }
    }

    fn emit_event(&self, event: NamespaceEvent) {
        event.write_log();
        _ = self.event_sender.try_send(event);
    }
}
