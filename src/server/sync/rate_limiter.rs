//! Rate-limits the patches of a namespace after a failure, or when another controller keeps reverting its labels.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::{
    policy::label_plan::LabelPlan,
    util::backoff::Backoff,
    workload::namespace::{Labels, Namespace},
};

const FAILURE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
/// More repairs of one namespace than this, each within `RECORD_TTL` of the last, indicate that another controller
/// reverts them.
const MAX_UNTHROTTLED_REPAIRS: u32 = 10;
const RECORD_TTL: Duration = Duration::from_secs(30);
const CONTENTION_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));

/// Keyed by UID, so that a recreated namespace starts without a backoff.
#[derive(Default)]
pub struct NamespaceRateLimiter(HashMap<String, PatchRecord>);

struct PatchRecord {
    name: String,
    /// The labels that the recorded patches were to set.
    desired_labels: Labels,
    /// The resource version being patched. While the cache has this version, the watch has not delivered the patch.
    patched_version: Option<String>,
    not_before: Instant,
    failure_backoff: Backoff,
    contention_backoff: Backoff,
    repair_count: u32,
}

impl NamespaceRateLimiter {
    /// Resets the backoff of only those namespaces whose desired labels differ under `plan`.
    pub fn set_policy(&mut self, plan: &LabelPlan) {
        self.0
            .retain(|_, record| record.desired_labels == plan.get_desired_labels(&record.name));
        // The patches of the previous plan may have been cancelled in flight.
        self.0
            .values_mut()
            .for_each(|record| record.patched_version = None);
    }

    pub fn prune_idle(&mut self, now: Instant) {
        self.0
            .retain(|_, record| now < record.not_before + RECORD_TTL);
    }

    pub fn is_write_allowed(&self, namespace: &Namespace, now: Instant) -> bool {
        self.0.get(&namespace.uid).is_none_or(|record| {
            record.not_before <= now
                && record.patched_version.as_ref() != Some(&namespace.resource_version)
        })
    }

    pub fn is_contested(&self, namespace: &Namespace) -> bool {
        self.0
            .get(&namespace.uid)
            .is_some_and(|record| record.repair_count > MAX_UNTHROTTLED_REPAIRS)
    }

    pub fn record_attempt(&mut self, namespace: &Namespace, plan: &LabelPlan, now: Instant) {
        let record = self
            .0
            .entry(namespace.uid.clone())
            .or_insert_with(|| PatchRecord {
                name: namespace.name.clone(),
                desired_labels: plan.get_desired_labels(&namespace.name),
                patched_version: None,
                not_before: now,
                failure_backoff: FAILURE_BACKOFF,
                contention_backoff: CONTENTION_BACKOFF,
                repair_count: 0,
            });
        record.patched_version = Some(namespace.resource_version.clone());
        record.not_before = now;
    }

    /// Returns the delay before the next attempt.
    pub fn record_failure(&mut self, namespace: &Namespace, now: Instant) -> Duration {
        let Some(record) = self.0.get_mut(&namespace.uid) else {
            return Duration::ZERO;
        };
        let delay = record.failure_backoff.next_delay();
        record.patched_version = None;
        record.not_before = now + delay;
        delay
    }

    /// Returns the backoff delay if the repair count exceeds `MAX_UNTHROTTLED_REPAIRS`.
    pub fn record_repair(&mut self, namespace: &Namespace, now: Instant) -> Option<Duration> {
        let record = self.0.get_mut(&namespace.uid)?;
        record.failure_backoff.reset();
        record.repair_count += 1;
        let backoff = (record.repair_count > MAX_UNTHROTTLED_REPAIRS)
            .then(|| record.contention_backoff.next_delay());
        record.not_before = now + backoff.unwrap_or_default();
        backoff
    }
}

#[cfg(test)]
mod tests {
    use chrono::NaiveDate;

    use super::*;
    use crate::policy::Policy;

    /// The namespace `shop` with a simulated clock.
    struct Fixture {
        rate_limiter: NamespaceRateLimiter,
        policy: Policy,
        shop: Namespace,
        now: Instant,
    }

    impl Fixture {
        fn new() -> Self {
            let policy = Policy::default();
            let shop = Namespace {
                name: "shop".into(),
                ..Namespace::default()
            };
            Self {
                rate_limiter: NamespaceRateLimiter::default(),
                policy,
                shop,
                now: Instant::now(),
            }
        }

        /// Patches a new version, then advances the clock by the delay that `record_result` returns.
        fn simulate_patch(
            &mut self,
            record_result: impl Fn(&mut NamespaceRateLimiter, &Namespace, Instant) -> Duration,
        ) -> Duration {
            self.shop.resource_version.push('1');
            self.rate_limiter.prune_idle(self.now);
            assert!(self.rate_limiter.is_write_allowed(&self.shop, self.now));
            self.rate_limiter.record_attempt(
                &self.shop,
                &LabelPlan::new(&self.policy, NaiveDate::MIN),
                self.now,
            );
            assert!(
                !self.rate_limiter.is_write_allowed(&self.shop, self.now),
                "one patch at a time"
            );
            let delay = record_result(&mut self.rate_limiter, &self.shop, self.now);
            let edited = Namespace {
                resource_version: "0".into(),
                ..self.shop.clone()
            };
            assert_eq!(
                self.rate_limiter
                    .is_write_allowed(&edited, self.now + delay / 2),
                delay.is_zero()
            );
            self.now += delay;
            delay
        }

        fn simulate_repair(&mut self) -> u64 {
            self.simulate_patch(|rate_limiter, shop, now| {
                rate_limiter.record_repair(shop, now).unwrap_or_default()
            })
            .as_secs()
        }
    }

    #[test]
    fn backoff_starts_after_ten_repairs_and_resets_when_idle() {
        let mut fixture = Fixture::new();
        assert_eq!([(); 10].map(|()| fixture.simulate_repair()), [0; 10]);
        assert!(!fixture.rate_limiter.is_contested(&fixture.shop));
        assert_eq!(
            [(); 11].map(|()| fixture.simulate_repair()),
            [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
        );
        assert!(fixture.rate_limiter.is_contested(&fixture.shop));
        fixture.now += RECORD_TTL;
        assert_eq!(fixture.simulate_repair(), 0);
    }

    #[test]
    fn failure_backoff_doubles_until_a_success() {
        let mut fixture = Fixture::new();
        let delays = [(); 8].map(|()| {
            fixture
                .simulate_patch(NamespaceRateLimiter::record_failure)
                .as_millis()
        });
        assert_eq!(delays, [200, 400, 800, 1600, 3200, 6400, 10_000, 10_000]);
        fixture.simulate_repair();
        assert_eq!(
            fixture.simulate_patch(NamespaceRateLimiter::record_failure),
            Duration::from_millis(200)
        );
    }
}
