//! The status fields of a Pod or Job that indicate completion and the running image digests.

use std::collections::HashMap;

use prost::Message;
use serde::Deserialize;

use super::list::{ListEntry, deserialize_relevant_entries};
use crate::image::normalize_repository;

/// The union of the status fields of all kinds.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: Option<String>,
    #[serde(deserialize_with = "deserialize_relevant_entries")]
    pub conditions: Vec<Condition>,
    #[serde(deserialize_with = "deserialize_relevant_entries")]
    pub container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "deserialize_relevant_entries")]
    pub init_container_statuses: Vec<ContainerStatus>,
}

impl Status {
    pub fn has_final_phase(&self) -> bool {
        matches!(self.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    pub fn has_final_condition(&self) -> bool {
        self.conditions.iter().any(Condition::is_relevant)
    }

    /// Keyed by container name, because the status may format the image reference differently from the spec.
    pub fn into_container_statuses(self) -> HashMap<String, ContainerStatus> {
        let statuses = self
            .container_statuses
            .into_iter()
            .chain(self.init_container_statuses);
        statuses
            .map(|status| (status.name.clone(), status))
            .collect()
    }
}

/// A Job condition.
#[derive(Clone, Deserialize, Message)]
#[serde(default)]
pub struct Condition {
    #[prost(string, tag = "1")]
    #[serde(rename = "type")]
    name: String,
    #[prost(string, tag = "2")]
    status: String,
}

impl ListEntry for Condition {
    fn is_relevant(&self) -> bool {
        self.status == "True" && matches!(&*self.name, "Complete" | "Failed")
    }
}

/// The runtime's status of one container.
#[derive(Clone, Deserialize, Message)]
#[serde(default)]
pub struct ContainerStatus {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "7")]
    #[serde(rename = "imageID")]
    image_id: String,
    #[prost(string, tag = "8")]
    #[serde(rename = "containerID")]
    container_id: String,
}

impl ListEntry for ContainerStatus {
    fn is_relevant(&self) -> bool {
        !self.image_id.is_empty()
    }
}

/// The image digest that a container runs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RunningImage {
    /// In the form `sha256:…`.
    pub digest: Box<str>,
    /// False for an image loaded directly onto the node, whose local ID is unknown to any registry.
    pub is_pullable: bool,
    /// Whether the runtime reports the digest for the repository of the container's image. Otherwise it can be that
    /// of a local import or of another repository, which the image's registry need not have.
    pub is_own_repository: bool,
    /// CRI-O may report a per-platform digest, so different digests can belong to the same multi-platform image.
    pub is_per_platform: bool,
}

impl RunningImage {
    /// `image` is from the spec of the same container.
    pub fn from_status(status: &ContainerStatus, image: &str) -> Option<Self> {
        let id = status.image_id.rsplit("://").next()?;
        let registry_digest = id.split_once('@').map(|(_, digest)| digest);
        let digest = registry_digest.unwrap_or(id);
        let is_valid_digest = !digest.is_empty()
            && digest
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == ':');
        is_valid_digest.then(|| Self {
            digest: digest.into(),
            is_pullable: registry_digest.is_some(),
            is_own_repository: normalize_repository(id) == normalize_repository(image),
            is_per_platform: status.container_id.starts_with("cri-o://"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_image_id(image_id: &str) -> Option<(String, bool)> {
        let status = ContainerStatus {
            image_id: image_id.into(),
            ..Default::default()
        };
        RunningImage::from_status(&status, "app")
            .map(|running_image| (running_image.digest.into(), running_image.is_pullable))
    }

    #[test]
    fn only_a_digest_with_a_repository_can_be_pulled() {
        assert_eq!(
            parse_image_id("mirror.example/app@sha256:ab"),
            Some(("sha256:ab".into(), true))
        );
        assert_eq!(
            parse_image_id("docker-pullable://app@sha256:ab"),
            Some(("sha256:ab".into(), true))
        );
        assert_eq!(
            parse_image_id("docker://sha256:ab"),
            Some(("sha256:ab".into(), false))
        );
        assert_eq!(
            (parse_image_id(""), parse_image_id("app@a\nb")),
            (None, None)
        );
    }
}
