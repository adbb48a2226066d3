//! Leader election. Leadership expires on this process's monotonic clock, so a leader partitioned from the apiserver
//! stops writing before another takes over, and clocks need not be synchronized.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};

use super::{Cluster, ClusterError, ObjectName};
use crate::util::text::format_sha256;

/// This replica's election state.
pub struct LeaderElection {
    cluster: Cluster,
    leases: Api<Lease>,
    name: String,
    identity: String,
    leadership_deadline: Mutex<Option<Instant>>,
}

/// The Lease as last read or written, and the instant at which it last changed.
#[derive(Default)]
struct ObservedLease(Option<(Lease, Instant)>);

impl ObservedLease {
    /// Ignores `None`, because the holder of a deleted Lease may still be writing.
    fn record_observation(&mut self, current: Option<Lease>, now: Instant) {
        let previous = self.0.as_ref().map(|(lease, _)| lease);
        if let Some(changed) = current.filter(|current| Some(current) != previous) {
            self.0 = Some((changed, now));
        }
    }

    fn is_held_by(&self, identity: &str) -> bool {
        self.0
            .as_ref()
            .is_some_and(|(lease, _)| get_holder(lease) == Some(identity))
    }

    /// Whether a replica other than `identity` renewed the Lease within `duration`.
    fn is_held_by_other(&self, identity: &str, duration: Duration, now: Instant) -> bool {
        let Some((lease, since)) = &self.0 else {
            return false;
        };
        get_holder(lease).is_some_and(|holder| holder != identity) && now < *since + duration
    }
}

impl LeaderElection {
    pub fn new(cluster: Cluster, lease: &ObjectName) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "polexc".into());
        let suffix = format_sha256(format!("{} {}", Timestamp::now(), std::process::id()), 8);
        Self {
            leases: Api::namespaced(cluster.client.clone(), &lease.namespace),
            name: lease.name.clone(),
            identity: format!("{host}_{suffix}"),
            leadership_deadline: Mutex::default(),
            cluster,
        }
    }

    pub fn is_leader(&self) -> bool {
        self.leadership_deadline
            .lock()
            .unwrap()
            .is_some_and(|until| Instant::now() < until)
    }

    pub async fn run_election(&self) -> ! {
        let mut observed = ObservedLease::default();
        let mut was_leading = false;
        let mut was_failing = false;
        loop {
            let result = self.acquire_or_renew(&mut observed).await;
            if let Err(error) = &result
                && !was_failing
                && !error.has_code(409)
            {
                tracing::warn!(lease = self.name, %error, "cannot read or renew the Lease");
            }
            was_failing = result.is_err();
            let is_leading = self.is_leader();
            if is_leading != was_leading {
                let message = if is_leading {
                    "leading"
                } else {
                    "no longer leading"
                };
                tracing::info!(identity = self.identity, "{message}");
            }
            was_leading = is_leading;
            tokio::time::sleep(self.get_lease_duration() / 6).await;
        }
    }

    fn get_lease_duration(&self) -> Duration {
        self.cluster.timeouts.lease
    }

    async fn call_api<T>(
        &self,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ClusterError> {
        self.cluster
            .call_with_timeout(self.get_lease_duration() / 4, call)
            .await
    }

    async fn acquire_or_renew(&self, observed: &mut ObservedLease) -> Result<(), ClusterError> {
        if !observed.is_held_by(&self.identity) {
            let current = self.call_api(self.leases.get_opt(&self.name)).await?;
            observed.record_observation(current, Instant::now());
        }
        let request_time = Instant::now();
        if observed.is_held_by_other(&self.identity, self.get_lease_duration(), request_time) {
            *self.leadership_deadline.lock().unwrap() = None;
            return Ok(());
        }
        // After a failed write `observed` stays empty, so the next attempt reads the Lease again.
        let previous = observed.0.take().map(|(lease, _)| lease);
        let renewed = self
            .write_lease(previous, Some(self.identity.clone()))
            .await?;
        // The last third is the margin between this replica's last write and another's first.
        *self.leadership_deadline.lock().unwrap() =
            Some(request_time + self.get_lease_duration() * 2 / 3);
        observed.record_observation(Some(renewed), request_time);
        Ok(())
    }

    /// The resource version in `previous` makes the write fail if another replica wrote first.
    async fn write_lease(
        &self,
        previous: Option<Lease>,
        new_holder: Option<String>,
    ) -> Result<Lease, ClusterError> {
        let metadata = ObjectMeta {
            name: Some(self.name.clone()),
            ..ObjectMeta::default()
        };
        let mut lease = previous.unwrap_or(Lease {
            metadata,
            spec: None,
        });
        let now = Some(MicroTime(Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity != new_holder {
            spec.acquire_time = now.clone();
        }
        spec.holder_identity = new_holder;
        spec.renew_time = now;
        spec.lease_duration_seconds = self.get_lease_duration().as_secs().try_into().ok();
        let params = PostParams::default();
        if lease.metadata.resource_version.is_some() {
            self.call_api(self.leases.replace(&self.name, &params, &lease))
                .await
        } else {
            self.call_api(self.leases.create(&params, &lease)).await
        }
    }

    /// Lets another replica lead immediately. Call it after `run_election` and the writers have stopped.
    pub async fn release_lease(&self) -> Result<(), ClusterError> {
        let deadline = self.leadership_deadline.lock().unwrap().take();
        if deadline.is_none() {
            return Ok(());
        }
        let lease = self.call_api(self.leases.get(&self.name)).await?;
        if get_holder(&lease) == Some(&self.identity) {
            self.write_lease(Some(lease), None).await?;
        }
        Ok(())
    }
}

fn get_holder(lease: &Lease) -> Option<&str> {
    lease
        .spec
        .as_ref()?
        .holder_identity
        .as_deref()
        .filter(|identity| !identity.is_empty())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    const DURATION: Duration = Duration::from_secs(12);

    fn build_lease(holder: &str, version: &str) -> Option<Lease> {
        let lease = serde_json::json!({"metadata": {"resourceVersion": version}, "spec": {"holderIdentity": holder}});
        serde_json::from_value(lease).unwrap()
    }

    #[test]
    fn lease_of_another_holder_expires_after_its_duration() {
        let start = Instant::now();
        let mut observed = ObservedLease::default();
        observed.record_observation(build_lease("other", "1"), start);
        observed.record_observation(build_lease("other", "1"), start + DURATION / 2);
        assert!(observed.is_held_by_other("me", DURATION, start + DURATION / 2));
        assert!(!observed.is_held_by_other("me", DURATION, start + DURATION));
        observed.record_observation(build_lease("other", "2"), start + DURATION);
        assert!(observed.is_held_by_other("me", DURATION, start + DURATION));
    }

    #[test]
    fn deleted_lease_must_expire_but_released_lease_is_free() {
        let now = Instant::now();
        let mut observed = ObservedLease::default();
        observed.record_observation(build_lease("other", "1"), now);
        observed.record_observation(None, now);
        assert!(observed.is_held_by_other("me", DURATION, now));
        assert!(!observed.is_held_by_other("other", DURATION, now) && observed.is_held_by("other"));
        observed.record_observation(build_lease("", "2"), now);
        assert!(!observed.is_held_by_other("me", DURATION, now));
    }
}
