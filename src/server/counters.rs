//! The metrics that accumulate between scrapes. All others are computed from the server state at scrape time.

use std::{
    sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use chrono::Utc;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use strum::VariantArray;

use crate::admission::response::{AdmissionResponse, Decision, Reason};

/// The review counts and the sync state.
pub struct Counters {
    reviews: [[AtomicU64; Reason::VARIANTS.len()]; Decision::VARIANTS.len()],
    pub review_seconds: Histogram,
    last_sync: AtomicI64,
    contested_count: AtomicUsize,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            reviews: Default::default(),
            review_seconds: Histogram::new(exponential_buckets(0.000_025, 4.0, 10)),
            last_sync: AtomicI64::new(0),
            contested_count: AtomicUsize::new(0),
        }
    }
}

impl Counters {
    pub fn record_review(&self, response: &AdmissionResponse, duration: Duration) {
        self.reviews[response.decision as usize][response.reason as usize].fetch_add(1, Relaxed);
        self.review_seconds.observe(duration.as_secs_f64());
    }

    pub fn get_review_count(&self, decision: Decision, reason: Reason) -> u64 {
        self.reviews[decision as usize][reason as usize].load(Relaxed)
    }

    pub fn record_sync(&self) {
        self.last_sync.store(Utc::now().timestamp(), Relaxed);
    }

    pub fn get_last_sync(&self) -> i64 {
        self.last_sync.load(Relaxed)
    }

    pub fn set_contested_count(&self, namespace_count: usize) {
        self.contested_count.store(namespace_count, Relaxed);
    }

    pub fn get_contested_count(&self) -> usize {
        self.contested_count.load(Relaxed)
    }
}
