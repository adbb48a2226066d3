//! Sets the annotation that thaws a workload or a namespace.

use kube::{api::Patch, core::Request};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    Cluster, ClusterError,
    client::{NAMESPACES, build_collection_request, build_patch_params},
};
use crate::{
    policy::thaw::Thaw,
    workload::{id::Workload, metadata::THAWED_ANNOTATION},
};

impl Cluster {
    pub async fn thaw_workload(
        &self,
        namespace: &str,
        resource: &str,
        workload: &Workload,
        thaw: &Thaw,
    ) -> Result<(), ClusterError> {
        let objects =
            build_collection_request(workload.kind.api_version(), resource, Some(namespace));
        self.set_thaw_annotation(objects, &workload.name, thaw)
            .await
    }

    pub async fn thaw_namespace(&self, name: &str, thaw: &Thaw) -> Result<(), ClusterError> {
        self.set_thaw_annotation(Request::new(NAMESPACES), name, thaw)
            .await
    }

    async fn set_thaw_annotation(
        &self,
        objects: Request,
        name: &str,
        thaw: &Thaw,
    ) -> Result<(), ClusterError> {
        let patch = json!({"metadata": {"annotations": {THAWED_ANNOTATION: thaw.to_string()}}});
        let params = build_patch_params();
        self.send_request::<IgnoredAny>(objects.patch(name, &params, &Patch::Merge(patch)))
            .await
            .map(drop)
    }
}
