//! The common representation of a workload object from a review, list, watch or manifest.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    num::NonZeroU64,
};

use serde::Deserialize;

use super::{
    id::{Workload, WorkloadKind},
    kind::{BuiltInKind, TerminationSignal},
    metadata::{Metadata, OwnerReference},
    names::find_run_prefix,
    pod_spec::{ContainerImage, ImageSlot, Spec},
    status::{RunningImage, Status},
};

/// A deserialized object of a built-in kind.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct BuiltInObject {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Option<Status>,
}

/// A hash of `metadata.uid`. UIDs are only compared, and one is stored per object, so hashing saves memory.
pub type Uid = Option<NonZeroU64>;

/// The controller in an object's `ownerReferences`.
#[derive(Debug, Clone, PartialEq)]
pub struct Owner {
    pub workload: Workload,
    pub uid: Uid,
}

/// The workload whose pod template a Rollout uses.
#[derive(Debug, Clone, PartialEq)]
pub struct WorkloadRef {
    pub workload: Workload,
    /// The generation of `workload` that the Rollout has rolled out, or `None` during a rollout.
    pub rolled_out_generation: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LifecycleStage {
    Live,
    BeingDeleted,
    /// Completed, or retained only as rollout history.
    Finished,
}

/// An object of a judged kind. All objects of a repository are in memory at once, so rarely set fields are boxed.
#[derive(Debug, Clone, PartialEq)]
pub struct WorkloadObject {
    pub namespace: String,
    /// The kind and name. A name not yet generated is `generateName` followed by `*`.
    pub id: Workload,
    pub generate_name: Option<Box<str>>,
    pub uid: Uid,
    /// The creation time in Unix seconds, or 0 if unknown.
    pub created_at: u32,
    /// The claimed controller, if its kind can create this kind.
    pub owner: Option<Box<Owner>>,
    pub workload_ref: Option<Box<WorkloadRef>>,
    pub images: Vec<ContainerImage>,
    pub stage: LifecycleStage,
    /// Whether the object has the mirror Pod annotation.
    pub is_mirror: bool,
    /// The value of the annotation `polexc.io/thawed`.
    pub thaw_annotation: Option<Box<str>>,
    /// Why the images could not be read.
    pub read_error: Option<Box<str>>,
    /// The line number in the source manifest, or 0.
    pub line: u32,
}

impl BuiltInObject {
    pub fn into_workload(mut self, kind: BuiltInKind) -> WorkloadObject {
        let mut object = WorkloadObject::new(kind.into(), self.metadata);
        let status = self.status.unwrap_or_default();
        let is_finished = match kind.termination_signal() {
            TerminationSignal::Never => false,
            TerminationSignal::Phase => status.has_final_phase(),
            TerminationSignal::Condition => status.has_final_condition(),
            TerminationSignal::NoReplicas => {
                object.owner.is_some() && self.spec.replicas == Some(0)
            }
        };
        if is_finished {
            object.stage = LifecycleStage::Finished;
        }
        let pod_spec = self.spec.take_pod_spec(kind);
        if !pod_spec.has_containers {
            object.read_error = Some("it lists no containers".into());
        }
        object.images = pod_spec.images;
        object
            .images
            .sort_by_key(|container_image| container_image.slot);
        let statuses = status.into_container_statuses();
        for container_image in object
            .images
            .iter_mut()
            .filter(|container_image| container_image.slot != ImageSlot::Volume)
        {
            container_image.running_image = statuses
                .get(&container_image.name)
                .and_then(|status| RunningImage::from_status(status, &container_image.image))
                .map(Box::new);
        }
        object
    }
}

impl WorkloadObject {
    /// Creates an object with empty `images`.
    pub fn new(kind: WorkloadKind, metadata: Metadata) -> Self {
        let owner = metadata
            .find_controller()
            .and_then(|reference| Owner::from_reference(&kind, reference));
        let thaw_annotation = metadata.get_thaw_annotation().map(Box::from);
        let is_mirror = metadata.is_mirror();
        let generate_name = metadata.generate_name.filter(|prefix| !prefix.is_empty());
        let name = metadata
            .name
            .or_else(|| generate_name.as_ref().map(|prefix| format!("{prefix}*")));
        Self {
            namespace: metadata.namespace.unwrap_or_default(),
            id: Workload::new(kind, name.unwrap_or_default()),
            generate_name: generate_name.map(Box::from),
            uid: hash_uid(metadata.uid.as_deref()),
            created_at: metadata
                .creation_timestamp
                .map_or(0, |time| time.seconds as u32),
            owner: owner.map(Box::new),
            workload_ref: None,
            images: Vec::new(),
            stage: if metadata.deletion_timestamp.is_some() {
                LifecycleStage::BeingDeleted
            } else {
                LifecycleStage::Live
            },
            is_mirror,
            thaw_annotation,
            read_error: None,
            line: 0,
        }
    }

    /// The owner that represents the object at admission. Any client can set an owner reference, so the only built-in
    /// owner accepted is the CronJob of a Job, as set by `kubectl create job --from`.
    pub fn get_effective_owner(&self) -> Option<&Workload> {
        let owner = &self.owner.as_ref()?.workload;
        (owner.kind.is_kind(BuiltInKind::CRON_JOB) || !owner.kind.is_built_in()).then_some(owner)
    }

    /// The name prefix that the next run shares, if the name is generated.
    pub fn find_run_prefix(&self) -> Option<&str> {
        let is_run = self
            .id
            .kind
            .as_built_in()
            .is_some_and(BuiltInKind::is_transient);
        let generate_name = self.generate_name.as_deref();
        find_run_prefix(&self.id.name, generate_name).filter(|_| is_run || generate_name.is_some())
    }

    /// The workload that messages name: the effective owner, or else the object itself.
    pub fn get_effective_workload(&self) -> &Workload {
        self.get_effective_owner().unwrap_or(&self.id)
    }
}

impl Owner {
    fn from_reference(child: &WorkloadKind, reference: &OwnerReference) -> Option<Self> {
        let kind = WorkloadKind::from_api_version(&reference.api_version, &reference.kind)?;
        let is_plausible_parent = match (kind.as_built_in(), child.as_built_in()) {
            // A program such as a Spark driver sets its own Pod as the controller of the objects that it creates.
            (Some(BuiltInKind::POD), Some(child)) => child.is_child(),
            (Some(parent), Some(child)) => parent.creates_kind(child),
            (Some(_), None) => false,
            (None, _) => true,
        };
        is_plausible_parent.then(|| Self {
            workload: Workload::new(kind, &reference.name),
            uid: hash_uid(reference.uid.as_deref()),
        })
    }
}

pub fn hash_uid(uid: Option<&str>) -> Uid {
    let mut hasher = DefaultHasher::new();
    uid?.hash(&mut hasher);
    Some(NonZeroU64::MIN | hasher.finish())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse_object(kind: BuiltInKind, object: Value) -> WorkloadObject {
        BuiltInObject::deserialize(object)
            .unwrap()
            .into_workload(kind)
    }

    #[test]
    fn images_come_only_from_the_pod_spec_path_of_the_kind() {
        let build_pod_spec = |image: &str| json!({"containers": [{"name": "app", "image": image}]});
        let mut spec = build_pod_spec("top");
        spec["template"] = json!({"spec": build_pod_spec("template")});
        spec["jobTemplate"] = json!({"spec": {"template": {"spec": build_pod_spec("job")}}});
        for (kind, image) in [
            (BuiltInKind::POD, "top"),
            (BuiltInKind::JOB, "template"),
            (BuiltInKind::CRON_JOB, "job"),
        ] {
            let images = parse_object(kind, json!({"spec": spec})).images;
            assert_eq!(
                images,
                [ContainerImage::new(ImageSlot::Container, "app", image)]
            );
        }
        assert!(
            parse_object(
                BuiltInKind::DEPLOYMENT,
                json!({"spec": build_pod_spec("top")})
            )
            .read_error
            .is_some()
        );
    }

    #[test]
    fn zero_replicas_is_finished_only_with_an_owner() {
        let owner = json!({"apiVersion": "apps.openshift.io/v1", "kind": "DeploymentConfig", "name": "web", "controller": true});
        let stage = |owners: Value| {
            let object = json!({"metadata": {"ownerReferences": owners}, "spec": {"replicas": 0}});
            parse_object(BuiltInKind::REPLICATION_CONTROLLER, object).stage
        };
        assert_eq!(
            [stage(json!([owner])), stage(json!([]))],
            [LifecycleStage::Finished, LifecycleStage::Live]
        );
    }
}
