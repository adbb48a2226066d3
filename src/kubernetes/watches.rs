//! The watches that populate a store, and their health.

use std::time::Instant;

use futures_util::{FutureExt, future::select_all};
use kube::core::Request;

use super::{
    Cluster, ClusterError,
    client::{NAMESPACES, build_collection_request, build_workload_request},
    health::WatchHealth,
    list::Collection,
    readers::{BuiltInReader, CustomReader, NamespaceReader, StoreWriter},
    store::Store,
    watch::WatchBackoff,
};
use crate::{
    util::timeouts::Timeouts,
    workload::{
        judged_kinds::{JudgedKind, JudgedKinds},
        kind::BuiltInKind,
    },
};

/// The health of each watch.
pub struct Watches {
    pub namespaces: WatchHealth,
    built_in: Vec<(BuiltInKind, WatchHealth)>,
    custom: Vec<(JudgedKind, WatchHealth)>,
}

impl Watches {
    pub fn new(kinds: &JudgedKinds, timeouts: Timeouts) -> Self {
        Self {
            namespaces: WatchHealth::new("namespaces", timeouts),
            built_in: BuiltInKind::ALL
                .iter()
                .map(|kind| (*kind, WatchHealth::new(kind.plural(), timeouts)))
                .collect(),
            custom: kinds
                .iter()
                .map(|kind| {
                    (
                        kind.clone(),
                        WatchHealth::new(&kind.format_resource(), timeouts),
                    )
                })
                .collect(),
        }
    }

    pub fn iter_health(&self) -> impl Iterator<Item = &WatchHealth> {
        let built_in = self.built_in.iter().map(|(_, health)| health);
        [&self.namespaces]
            .into_iter()
            .chain(built_in)
            .chain(self.custom.iter().map(|(_, health)| health))
    }

    pub async fn run_watches(&self, store: &Store, cluster: &Cluster) -> ! {
        let namespaces = async {
            let handler = StoreWriter {
                reader: NamespaceReader,
                store,
            };
            Collection::new(cluster, Request::new(NAMESPACES))
                .run_watch_loop(&handler, &self.namespaces)
                .await
        };
        let mut watches = vec![namespaces.boxed_local()];
        for (kind, health) in &self.built_in {
            let watch = async move {
                let handler = StoreWriter {
                    reader: BuiltInReader(*kind),
                    store,
                };
                Collection::new(cluster, build_workload_request(*kind, None))
                    .run_watch_loop(&handler, health)
                    .await
            };
            watches.push(watch.boxed_local());
        }
        for (kind, health) in &self.custom {
            watches.push(
                CustomWatch {
                    kind,
                    health,
                    store,
                    cluster,
                }
                .run_watch_loop()
                .boxed_local(),
            );
        }
        select_all(watches).await.0
    }
}

/// Watches a kind whose CRD may be absent, installed or removed at any time, or have a failing conversion webhook.
struct CustomWatch<'a> {
    kind: &'a JudgedKind,
    health: &'a WatchHealth,
    store: &'a Store,
    cluster: &'a Cluster,
}

impl CustomWatch<'_> {
    async fn run_watch_loop(self) -> ! {
        let timeouts = self.cluster.timeouts;
        let mut backoff = WatchBackoff::new(timeouts);
        loop {
            let start = Instant::now();
            let Err(error) = self.watch_if_served(&mut backoff).await else {
                self.store.remove_kind(&self.kind.to_workload_kind(""));
                self.health.mark_synced(start);
                self.health.clear_error();
                tokio::time::sleep(timeouts.resync.min(timeouts.stale / 3)).await;
                continue;
            };
            self.health.record_error(&error);
            backoff.wait_before_retry().await;
        }
    }

    /// Returns `Ok` immediately if the CRD is not installed.
    async fn watch_if_served(&self, backoff: &mut WatchBackoff) -> Result<(), ClusterError> {
        let Some(kind) = self.cluster.find_served_kind(self.kind).await? else {
            return Ok(());
        };
        let request = build_collection_request(kind.api_version(), &self.kind.resource, None);
        let handler = StoreWriter {
            reader: CustomReader(kind),
            store: self.store,
        };
        let Err(error) = Collection::new(self.cluster, request)
            .list_and_watch(&handler, self.health, backoff)
            .await;
        Err(error)
    }
}
