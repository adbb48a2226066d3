//! Limits open connections, and thus buffer memory, without rejecting new clients.
//!
//! At the limit, the connection with the oldest last response is closed. Stalled clients therefore evict each other,
//! and the apiserver can always connect.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::task::{AbortHandle, Id, JoinSet};

/// A connection stalled mid-review holds about 190 kB. By default an apiserver runs at most 200 concurrent writes, and
/// most of them do not reach polexc.
const MAX_CONNECTIONS: usize = 256;
/// The time for a new connection's first review. Until it elapses, further clients wait in the accept queue.
const EVICTION_GRACE_PERIOD: Duration = Duration::from_millis(250);

/// The open connections of one listener.
#[derive(Default)]
pub struct Connections {
    tasks: JoinSet<()>,
    open_connections: HashMap<Id, (AbortHandle, Arc<ConnectionActivity>)>,
}

/// The time at which a connection was accepted or last received a response.
pub struct ConnectionActivity {
    accepted_at: Instant,
    last_response_millis: AtomicU64,
}

impl ConnectionActivity {
    pub fn record_response(&self) {
        self.last_response_millis
            .store(self.accepted_at.elapsed().as_millis() as u64, Relaxed);
    }

    fn get_last_activity(&self) -> Instant {
        self.accepted_at + Duration::from_millis(self.last_response_millis.load(Relaxed))
    }
}

impl Connections {
    /// Waits for capacity, then spawns `serve` for a new connection.
    pub async fn spawn_connection<F>(&mut self, serve: impl FnOnce(Arc<ConnectionActivity>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.wait_for_capacity().await;
        let activity = Arc::new(ConnectionActivity {
            accepted_at: Instant::now(),
            last_response_millis: AtomicU64::new(0),
        });
        let task = self.tasks.spawn(serve(activity.clone()));
        self.open_connections.insert(task.id(), (task, activity));
    }

    async fn wait_for_capacity(&mut self) {
        loop {
            while let Some(join_result) = self.tasks.try_join_next_with_id() {
                self.open_connections
                    .remove(&join_result.map_or_else(|error| error.id(), |(id, ())| id));
            }
            if self.open_connections.len() < MAX_CONNECTIONS {
                return;
            }
            let oldest = self
                .open_connections
                .values()
                .min_by_key(|(_, activity)| activity.get_last_activity());
            match oldest.filter(|(_, activity)| {
                activity.get_last_activity().elapsed() > EVICTION_GRACE_PERIOD
            }) {
                Some((task, _)) => {
                    task.abort();
                    let id = task.id();
                    self.open_connections.remove(&id);
                }
                None => tokio::time::sleep(EVICTION_GRACE_PERIOD / 25).await,
            }
        }
    }
}
