//! Applies a label plan to one namespace.

use std::{borrow::Cow, collections::BTreeMap};

use kube::{api::Patch, core::Request};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    Cluster, ClusterError,
    client::{NAMESPACES, build_patch_params},
};
use crate::{
    policy::label_plan::{LabelChange, LabelPlan},
    workload::namespace::Namespace,
};

/// Enough to saturate an apiserver without exhausting the priority level that other clients share.
pub const CONCURRENT_WRITES: usize = 8;
const CONFLICT_RETRIES: usize = 5;

impl Cluster {
    /// Patches with a `resourceVersion` precondition, and replans from a fresh read on conflict. Returns the applied
    /// changes.
    pub async fn sync_labels<'a>(
        &self,
        plan: &LabelPlan<'a>,
        namespace: &Namespace,
    ) -> Result<Vec<LabelChange<'a>>, ClusterError> {
        match self.patch_with_conflict_retries(plan, namespace).await {
            Err(error) if error.has_code(404) => Ok(Vec::new()),
            result => result,
        }
    }

    async fn patch_with_conflict_retries<'a>(
        &self,
        plan: &LabelPlan<'a>,
        namespace: &Namespace,
    ) -> Result<Vec<LabelChange<'a>>, ClusterError> {
        let mut namespace = Cow::Borrowed(namespace);
        let mut conflict_count = 0;
        loop {
            let changes = plan.list_changes(&namespace);
            if changes.is_empty() {
                return Ok(changes);
            }
            // A merge patch, because server-side apply would leave another manager's label in place.
            let labels: BTreeMap<_, _> = changes.iter().map(LabelChange::to_label).collect();
            let patch = json!({"metadata": {"resourceVersion": namespace.resource_version, "labels": labels}});
            let params = build_patch_params();
            let request =
                Request::new(NAMESPACES).patch(&namespace.name, &params, &Patch::Merge(patch));
            match self.send_request::<IgnoredAny>(request).await {
                Err(error) if error.has_code(409) && conflict_count < CONFLICT_RETRIES => {
                    conflict_count += 1
                }
                result => return result.map(|_| changes),
            }
            namespace = Cow::Owned(self.get_namespace(&namespace.name).await?);
        }
    }
}
