//! Tracks how far each cache lags behind the cluster.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::util::timeouts::Timeouts;

/// The sync state of one watched resource.
pub struct WatchHealth {
    pub resource: String,
    stale_timeout: Duration,
    state: Mutex<WatchState>,
}

#[derive(Default)]
struct WatchState {
    /// The cache contains every change made before this instant.
    synced_at: Option<Instant>,
    last_error: Option<String>,
}

impl WatchHealth {
    pub fn new(resource: &str, timeouts: Timeouts) -> Self {
        Self {
            resource: resource.to_owned(),
            stale_timeout: timeouts.stale,
            state: Mutex::default(),
        }
    }

    pub(super) fn mark_synced(&self, instant: Instant) {
        self.state.lock().unwrap().synced_at = Some(instant);
    }

    pub(super) fn clear_error(&self) {
        let error = self.state.lock().unwrap().last_error.take();
        if error.is_some() {
            tracing::info!(resource = self.resource, "the watch recovered");
        }
    }

    pub(super) fn record_error(&self, error: &super::ClusterError) {
        // 410 Gone only means that the resource version is too old to resume from.
        if error.has_code(410) {
            return;
        }
        let cause = error.to_string();
        let mut state = self.state.lock().unwrap();
        if state.last_error.as_ref() != Some(&cause) {
            tracing::warn!(
                resource = self.resource,
                cause,
                "the watch failed; listing again"
            );
        }
        state.last_error = Some(cause);
    }

    /// `None` before the first full list.
    pub fn get_lag(&self) -> Option<Duration> {
        self.state
            .lock()
            .unwrap()
            .synced_at
            .map(|instant| instant.elapsed())
    }

    /// Whether the first list has neither completed nor failed.
    pub fn is_starting(&self) -> bool {
        let state = self.state.lock().unwrap();
        state.synced_at.is_none() && state.last_error.is_none()
    }

    /// Why the cache is stale, or `None` if it is current.
    pub fn describe_staleness(&self) -> Option<String> {
        let summary = match self.get_lag() {
            None => format!("the first list of {} is not complete", self.resource),
            Some(lag) if lag > self.stale_timeout => {
                format!(
                    "the cache of {} is stale, by {} s",
                    self.resource,
                    lag.as_secs()
                )
            }
            Some(_) => return None,
        };
        match &self.state.lock().unwrap().last_error {
            Some(cause) => Some(format!("{summary}: {cause}")),
            None => Some(summary),
        }
    }
}
