//! Implements the lookups of an admission decision with the store and the apiserver.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::authentication::v1::UserInfo;

use super::{app::App, requirements::DataRequirement};
use crate::{
    admission::decision::ClusterReader,
    kubernetes,
    policy::rollback::{Revision, RevisionQuery},
    workload::{inventory::Inventory, names::is_dns_label, namespace::Namespace, object::Owner},
};

/// Well below the webhook timeout, so that polexc responds before the failure policy applies.
pub const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// An operator creates a child milliseconds after its owner, and some do not retry a denial.
const OWNER_TIMEOUT: Duration = Duration::from_millis(500);
const OWNER_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Why a lookup for an admission decision failed.
#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("the namespace is not in the manifests")]
    NotInManifests,
    #[error("the name is not a valid namespace name")]
    InvalidNamespaceName,
    #[error("there is no cluster")]
    NoCluster,
    #[error("the apiserver did not respond within {LOOKUP_TIMEOUT:?}")]
    Timeout,
    #[error(transparent)]
    Cluster(#[from] kubernetes::ClusterError),
}

impl ClusterReader for App {
    type Error = LookupError;

    async fn read_inventory(&self, namespace: &str, owner: Option<&Owner>) -> Inventory {
        let kinds = &self.options.base_policy.config.kinds;
        let start = Instant::now();
        loop {
            let inventory = self.store.copy_inventory(&[namespace].into());
            let is_incomplete = inventory
                .resolve_owner(namespace, owner)
                .is_incomplete(kinds);
            if !is_incomplete || self.cluster.is_none() || start.elapsed() > OWNER_TIMEOUT {
                return inventory;
            }
            tokio::time::sleep(OWNER_POLL_INTERVAL).await;
        }
    }

    async fn list_revisions(
        &self,
        namespace: &str,
        query: &RevisionQuery,
    ) -> Result<Vec<Revision>, LookupError> {
        let Some(cluster) = self.cluster.as_ref().filter(|_| is_dns_label(namespace)) else {
            return Ok(Vec::new());
        };
        call_with_lookup_timeout(async {
            let _permit = self.revision_permits.acquire().await;
            cluster.list_revisions(namespace, query).await
        })
        .await
    }

    fn get_cached_namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        self.store.get_namespace(name)
    }

    fn is_cache_stale(&self) -> bool {
        self.find_unmet_requirement(DataRequirement::Namespaces)
            .is_some()
    }

    async fn read_namespace(&self, name: &str) -> Result<Namespace, LookupError> {
        match &self.cluster {
            None => self
                .store
                .get_namespace(name)
                .map(Arc::unwrap_or_clone)
                .ok_or(LookupError::NotInManifests),
            Some(_) if !is_dns_label(name) => Err(LookupError::InvalidNamespaceName),
            Some(cluster) => call_with_lookup_timeout(cluster.get_namespace(name)).await,
        }
    }

    async fn may_thaw(&self, user: UserInfo, namespace: &str) -> Result<bool, LookupError> {
        call_with_lookup_timeout(
            self.cluster
                .as_ref()
                .ok_or(LookupError::NoCluster)?
                .may_thaw(user, namespace),
        )
        .await
    }
}

async fn call_with_lookup_timeout<T>(
    call: impl Future<Output = Result<T, kubernetes::ClusterError>>,
) -> Result<T, LookupError> {
    let result = tokio::time::timeout(LOOKUP_TIMEOUT, call).await;
    Ok(result.map_err(|_| LookupError::Timeout)??)
}
