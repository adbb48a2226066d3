//! Keeps a cache of a collection and tracks its lag.
//!
//! An open watch does not imply a current cache: a proxy may buffer events, a slow link may delay them by minutes, and
//! after an etcd restore no more events arrive. Each watch is therefore short, and must end in a way that shows
//! complete delivery. Otherwise the collection is listed again.

use std::time::{Duration, Instant};

use axum::http::{HeaderValue, header};
use kube::api::WatchParams;
use tokio::time::{sleep, timeout};

use super::{
    ClusterError,
    client::WatchError,
    health::WatchHealth,
    list::{Collection, ListConsistency, ResourceReader},
    wire::{ResponseStream, WatchUpdate},
};
use crate::util::{backoff::Backoff, timeouts::Timeouts};

/// The apiserver sends a bookmark about this long before it ends a watch.
const BOOKMARK_LEAD_TIME: Duration = Duration::from_secs(3);
/// A watch whose last event preceded its end by this long had no backlog.
const IDLE_THRESHOLD: Duration = Duration::from_secs(1);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_LIST_RETRY_DELAY: Duration = Duration::from_secs(5);

/// The cache of a collection. A list is accumulated separately and swapped in atomically, so readers never see a
/// partial list.
pub trait WatchHandler: ResourceReader {
    /// Applies only to the first list. A relist follows a failure, which the apiserver's cache may have caused.
    const FIRST_LIST: ListConsistency = ListConsistency::Consistent;

    fn get_resource_version(object: &Self::Object) -> Option<String>;
    fn replace_all(&self, listing: Self::Listing);
    fn on_upsert(&self, object: Self::Object);
    fn on_delete(&self, object: Self::Object);
}

/// The retry delays between list-and-watch attempts.
pub struct WatchBackoff {
    after_list: Backoff,
    after_watch: Backoff,
    has_listed: bool,
}

impl WatchBackoff {
    pub fn new(timeouts: Timeouts) -> Self {
        Self {
            after_list: Backoff::new(INITIAL_RETRY_DELAY, MAX_LIST_RETRY_DELAY),
            // If lists succeed but watches always fail, the maximum delay is the relist interval.
            after_watch: Backoff::new(INITIAL_RETRY_DELAY, timeouts.stale / 3),
            has_listed: false,
        }
    }

    pub async fn wait_before_retry(&mut self) {
        let backoff = if self.has_listed {
            &mut self.after_watch
        } else {
            &mut self.after_list
        };
        sleep(backoff.next_delay()).await;
        self.has_listed = false;
    }
}

/// The timing of one watch. Durations are relative to the start of its request.
#[derive(Default)]
struct WatchSummary {
    last_change: Option<Duration>,
    has_bookmark: bool,
    ended: Duration,
}

impl WatchSummary {
    /// Why a watch with the timeout `duration` may have missed events.
    fn find_error(&self, duration: Duration) -> Option<WatchError> {
        if self.ended + IDLE_THRESHOLD / 2 < duration {
            // The apiserver is restarting, or has dropped a watcher that could not keep up.
            return Some(WatchError::EndedEarly);
        }
        // A bookmark is delivered after all earlier events.
        let is_drained = self.has_bookmark
            || self
                .last_change
                .is_none_or(|elapsed| elapsed + IDLE_THRESHOLD < self.ended);
        (!is_drained).then_some(WatchError::Backlog)
    }
}

/// Whether `cached` is greater than `latest`, as after an etcd restore.
fn is_newer_version(cached: &str, latest: &str) -> bool {
    matches!((cached.parse::<u64>(), latest.parse::<u64>()), (Ok(cached), Ok(latest)) if cached > latest)
}

impl Collection<'_> {
    pub async fn run_watch_loop<M: WatchHandler>(&self, handler: &M, health: &WatchHealth) -> ! {
        let mut backoff = WatchBackoff::new(self.cluster.timeouts);
        loop {
            let Err(error) = self.list_and_watch(handler, health, &mut backoff).await;
            health.record_error(&error);
            backoff.wait_before_retry().await;
        }
    }

    /// Lists the collection, then watches it until an error occurs.
    pub async fn list_and_watch<M: WatchHandler>(
        &self,
        handler: &M,
        health: &WatchHealth,
        backoff: &mut WatchBackoff,
    ) -> Result<!, ClusterError> {
        let start = Instant::now();
        let consistency = if health.get_lag().is_none() {
            M::FIRST_LIST
        } else {
            ListConsistency::Consistent
        };
        let mut listing = M::Listing::default();
        let mut version = self
            .list_objects(handler, &mut listing, consistency)
            .await?;
        handler.replace_all(listing);
        health.mark_synced(start);
        backoff.has_listed = true;
        backoff.after_list.reset();
        loop {
            self.watch_once(handler, health, &mut version).await?;
            backoff.after_watch.reset();
        }
    }

    /// Runs one watch for a third of the `stale` timeout, so that two watches and a list fit within it.
    async fn watch_once<M: WatchHandler>(
        &self,
        handler: &M,
        health: &WatchHealth,
        version: &mut String,
    ) -> Result<(), ClusterError> {
        let duration =
            Duration::from_secs((self.cluster.timeouts.stale.as_secs() / 3).clamp(1, 290));
        let start = Instant::now();
        let summary = timeout(
            duration + duration / 4,
            self.receive_events(handler, duration, version),
        )
        .await;
        let summary = summary.map_err(|_| WatchError::Timeout)??;
        if let Some(error) = summary.find_error(duration) {
            return Err(error.into());
        }
        if is_newer_version(version, &self.get_latest_version().await?) {
            return Err(WatchError::VersionRegressed.into());
        }
        health.mark_synced(start + duration.saturating_sub(BOOKMARK_LEAD_TIME));
        health.clear_error();
        Ok(())
    }

    async fn receive_events<M: WatchHandler>(
        &self,
        handler: &M,
        duration: Duration,
        version: &mut String,
    ) -> Result<WatchSummary, ClusterError> {
        let start = Instant::now();
        let params = WatchParams {
            timeout: Some(duration.as_secs() as u32),
            field_selector: self.field_selector.clone(),
            ..WatchParams::default()
        };
        let request = self.request.watch(&params, version).map(|mut request| {
            // Compression would delay events until a block is full.
            let identity = HeaderValue::from_static("identity");
            request
                .headers_mut()
                .insert(header::ACCEPT_ENCODING, identity);
            request
        });
        let mut stream =
            ResponseStream::open(self.cluster, request, handler.get_protobuf_decoder()).await?;
        let mut summary = WatchSummary::default();
        while let Some(event) = stream.next_event().await? {
            match event {
                WatchUpdate::Bookmark(_) => summary.has_bookmark = true,
                _ => summary.last_change = Some(start.elapsed()),
            }
            if let Some(new_version) = apply_event(handler, event) {
                *version = new_version;
            }
        }
        summary.ended = start.elapsed();
        Ok(summary)
    }
}

/// Returns the resource version of the cache after `event`.
fn apply_event<M: WatchHandler>(handler: &M, event: WatchUpdate<M::Object>) -> Option<String> {
    let (object, handle_object): (_, fn(&M, M::Object)) = match event {
        WatchUpdate::Upserted(object) => (object, M::on_upsert),
        WatchUpdate::Deleted(object) => (object, M::on_delete),
        WatchUpdate::Bookmark(version) => return Some(version),
    };
    let version = M::get_resource_version(&object);
    handle_object(handler, object);
    version
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn is_complete(last_change: Option<u64>, has_bookmark: bool, ended: u64) -> bool {
        let last_change = last_change.map(Duration::from_secs);
        let summary = WatchSummary {
            last_change,
            has_bookmark,
            ended: Duration::from_secs(ended),
        };
        summary.find_error(Duration::from_secs(20)).is_none()
    }

    #[test]
    fn watch_is_complete_if_it_ran_to_its_timeout_without_a_backlog() {
        assert!(is_complete(None, false, 20) && is_complete(Some(5), false, 20));
        assert!(is_complete(Some(20), true, 20));
        assert!(!is_complete(Some(20), false, 20));
        assert!(!is_complete(None, true, 12));
    }

    #[test]
    fn versions_are_compared_as_numbers() {
        assert!(
            is_newer_version("100", "99")
                && !is_newer_version("99", "100")
                && !is_newer_version("x", "1")
        );
    }
}
