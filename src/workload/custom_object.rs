//! Deserializes an object of a judged custom kind.

use serde::{Deserialize, Deserializer};

use super::{
    id::{Workload, WorkloadKind},
    metadata::Metadata,
    object::{LifecycleStage, WorkloadObject, WorkloadRef},
    pod_spec::ContainerImage,
    search::{ImageMatch, find_images},
    update::rollout::is_rolling_out,
};
use crate::yaml::Node;

/// The fields of a custom resource that polexc uses.
#[derive(Debug, Default)]
pub struct CustomObject {
    pub metadata: Metadata,
    images: Vec<ContainerImage>,
    workload_ref: Option<WorkloadRef>,
    has_terminal_state: bool,
    has_terminal_phase: bool,
}

impl CustomObject {
    pub fn read(object: &Node) -> Result<Self, serde::de::value::Error> {
        let matches = find_images("spec", &object["spec"]);
        let status = &object["status"];
        let is_terminal_condition = |condition: &Node| {
            matches!(condition["type"].text(), "Completed" | "Failed")
                && condition["status"].text() == "True"
        };
        Ok(Self {
            metadata: Option::deserialize(&object["metadata"])?.unwrap_or_default(),
            images: matches
                .iter()
                .filter(|image_match| image_match.is_full_reference())
                .map(ImageMatch::to_container_image)
                .collect(),
            workload_ref: read_workload_ref(object),
            has_terminal_state: !status["terminalState"].text().is_empty()
                || status["conditions"]
                    .items()
                    .iter()
                    .any(is_terminal_condition),
            has_terminal_phase: matches!(
                status["phase"].text(),
                "Successful" | "Failed" | "Error" | "Inconclusive"
            ),
        })
    }

    pub fn into_workload(self, kind: WorkloadKind) -> WorkloadObject {
        // For other kinds, such a status may describe a failure that the operator recovers from.
        let is_finished = match (kind.group(), kind.name()) {
            ("jobset.x-k8s.io", "JobSet") => self.has_terminal_state,
            ("argoproj.io", "Experiment") => self.has_terminal_phase,
            _ => false,
        };
        let object = WorkloadObject::new(kind, self.metadata);
        WorkloadObject {
            images: self.images,
            workload_ref: self.workload_ref.map(Box::new),
            stage: if is_finished {
                LifecycleStage::Finished
            } else {
                object.stage
            },
            ..object
        }
    }
}

fn read_workload_ref(object: &Node) -> Option<WorkloadRef> {
    let reference = &object["spec"]["workloadRef"];
    let kind =
        WorkloadKind::from_api_version(reference["apiVersion"].text(), reference["kind"].text())?;
    let observed_generation = object["status"]["workloadObservedGeneration"].number();
    Some(WorkloadRef {
        workload: Workload::new(kind.as_built_in()?, reference["name"].text()),
        rolled_out_generation: (!is_rolling_out(object, None))
            .then(|| observed_generation.unwrap_or(i64::MAX)),
    })
}

impl<'de> Deserialize<'de> for CustomObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(&Node::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn get_stage(api_version: &str, kind: &str, status: Value) -> LifecycleStage {
        let object = CustomObject::deserialize(json!({ "status": status })).unwrap();
        object
            .into_workload(WorkloadKind::new_custom(api_version, kind))
            .stage
    }

    #[test]
    fn only_a_job_set_or_an_experiment_finishes() {
        let failed =
            json!({"phase": "Failed", "conditions": [{"type": "Failed", "status": "True"}]});
        for (api_version, kind, status, expected) in [
            (
                "jobset.x-k8s.io/v1",
                "JobSet",
                json!({"terminalState": "Completed"}),
                LifecycleStage::Finished,
            ),
            (
                "jobset.x-k8s.io/v1",
                "JobSet",
                failed.clone(),
                LifecycleStage::Finished,
            ),
            (
                "jobset.x-k8s.io/v1",
                "JobSet",
                json!({"restarts": 1}),
                LifecycleStage::Live,
            ),
            (
                "argoproj.io/v1",
                "Experiment",
                failed.clone(),
                LifecycleStage::Finished,
            ),
            (
                "argoproj.io/v1",
                "Experiment",
                json!({"phase": "Running"}),
                LifecycleStage::Live,
            ),
            ("argoproj.io/v1", "Rollout", failed, LifecycleStage::Live),
        ] {
            assert_eq!(get_stage(api_version, kind, status), expected, "{kind}");
        }
    }
}
