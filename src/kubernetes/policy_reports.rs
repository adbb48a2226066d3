//! Reads and writes polexc's own policy reports, in whichever of the two APIs the cluster has.

use std::collections::HashMap;

use kube::{
    api::{DeleteParams, ListParams, Patch, PatchParams},
    core::{ObjectList, PartialObjectMeta, Request},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Cluster, ClusterError, FIELD_MANAGER, client::build_collection_request};

const REPORT_NAME: &str = "polexc";
/// A hash of the report's content, so that a restart or a new leader does not rewrite unchanged reports.
const DIGEST_ANNOTATION: &str = "polexc.io/digest";

/// One of the supported policy report APIs.
#[derive(Debug, PartialEq)]
pub struct ReportApi {
    api_version: &'static str,
    kind: &'static str,
    plural: &'static str,
}

/// In order of preference.
pub static REPORT_APIS: [ReportApi; 2] = [
    ReportApi {
        api_version: "openreports.io/v1alpha1",
        kind: "Report",
        plural: "reports",
    },
    ReportApi {
        api_version: "wgpolicyk8s.io/v1alpha2",
        kind: "PolicyReport",
        plural: "policyreports",
    },
];

impl ReportApi {
    fn build_request(&self, namespace: Option<&str>) -> Request {
        build_collection_request(self.api_version, self.plural, namespace)
    }

    /// Each stored report's digest by namespace, or `None` if the CRD is not installed.
    pub async fn list_digests(
        &self,
        cluster: &Cluster,
    ) -> Result<Option<HashMap<String, String>>, ClusterError> {
        let params = ListParams::default().fields(&format!("metadata.name={REPORT_NAME}"));
        let list: ObjectList<PartialObjectMeta> = match cluster
            .send_request(self.build_request(None).list_metadata(&params))
            .await
        {
            Err(error) if error.has_code(404) => return Ok(None),
            result => result?,
        };
        let to_entry = |report: PartialObjectMeta| {
            let digest = report
                .metadata
                .annotations
                .and_then(|mut annotations| annotations.remove(DIGEST_ANNOTATION));
            Some((report.metadata.namespace?, digest.unwrap_or_default()))
        };
        Ok(Some(list.items.into_iter().filter_map(to_entry).collect()))
    }

    pub async fn write_report(
        &self,
        cluster: &Cluster,
        namespace: &str,
        mut report: Value,
        digest: &str,
    ) -> Result<(), ClusterError> {
        report["apiVersion"] = self.api_version.into();
        report["kind"] = self.kind.into();
        report["metadata"] = json!({
            "name": REPORT_NAME,
            "labels": {"app.kubernetes.io/managed-by": FIELD_MANAGER},
            "annotations": {DIGEST_ANNOTATION: digest},
        });
        let params = PatchParams::apply(FIELD_MANAGER)
            .force()
            .validation_strict();
        let request =
            self.build_request(Some(namespace))
                .patch(REPORT_NAME, &params, &Patch::Apply(report));
        cluster.send_request::<IgnoredAny>(request).await.map(drop)
    }

    pub async fn delete_report(
        &self,
        cluster: &Cluster,
        namespace: &str,
    ) -> Result<(), ClusterError> {
        match cluster
            .send_request::<IgnoredAny>(
                self.build_request(Some(namespace))
                    .delete(REPORT_NAME, &DeleteParams::default()),
            )
            .await
        {
            Err(error) if !error.has_code(404) => Err(error),
            _ => Ok(()),
        }
    }
}
