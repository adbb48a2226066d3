//! Lists the stored revisions of one workload.

use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Cluster, ClusterError,
    client::build_collection_request,
    list::{Collection, ListConsistency, ResourceReader},
};
use crate::{
    policy::rollback::{Resource, Revision, RevisionQuery},
    workload::{metadata::Metadata, object::hash_uid},
};

/// A ReplicaSet or a Job has its template in `spec`, and a ControllerRevision in `data.spec`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RevisionObject {
    metadata: Metadata,
    spec: Value,
    data: Value,
    status: Value,
}

impl ResourceReader for RevisionQuery {
    type Object = RevisionObject;
    type Listing = Vec<Revision>;

    fn insert_object(&self, revisions: &mut Vec<Revision>, object: RevisionObject) {
        let owner_uid = hash_uid(
            object
                .metadata
                .find_controller()
                .and_then(|owner| owner.uid.as_deref()),
        );
        if !self.owner_uids.contains(&owner_uid) {
            return;
        }
        let spec = object.data.get("spec").unwrap_or(&object.spec);
        let mut conditions = object.status["conditions"].as_array().into_iter().flatten();
        revisions.push(Revision {
            pod_spec: spec["template"]["spec"].clone(),
            has_succeeded: conditions
                .any(|condition| condition["type"] == "Complete" && condition["status"] == "True"),
        });
    }
}

impl Cluster {
    pub async fn list_revisions(
        &self,
        namespace: &str,
        query: &RevisionQuery,
    ) -> Result<Vec<Revision>, ClusterError> {
        let list_resource = async |&(api_version, plural): &Resource| {
            let objects = Collection {
                label_selector: query.label_selector.clone(),
                ..Collection::new(
                    self,
                    build_collection_request(api_version, plural, Some(namespace)),
                )
            };
            let mut revisions = Vec::new();
            objects
                .list_objects(query, &mut revisions, ListConsistency::Consistent)
                .await?;
            Ok::<_, ClusterError>(revisions)
        };
        let lists: Vec<_> = query.resources.iter().map(list_resource).collect();
        Ok(try_join_all(lists).await?.into_iter().flatten().collect())
    }
}
