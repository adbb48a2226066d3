//! The custom kinds that are evaluated like a Deployment.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{
    id::WorkloadKind,
    kind::is_custom_group,
    names::{is_dns_label, is_object_name},
};
use crate::util::text::quote_text;

/// The chart has the same list; a test checks that they are equal.
const DEFAULT_KINDS: [[&str; 3]; 7] = [
    ["argoproj.io", "Rollout", "rollouts"],
    ["argoproj.io", "Experiment", "experiments"],
    ["keda.sh", "ScaledJob", "scaledjobs"],
    ["jobset.x-k8s.io", "JobSet", "jobsets"],
    ["apps.kruise.io", "CloneSet", "clonesets"],
    ["apps.kruise.io", "StatefulSet", "statefulsets"],
    ["apps.kruise.io", "DaemonSet", "daemonsets"],
];

/// One item of `customKinds`: a custom kind whose objects are evaluated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JudgedKind {
    pub group: String,
    pub kind: String,
    /// The plural name in API paths.
    pub resource: String,
}

/// Why the definition of a custom kind is invalid.
#[derive(Debug, thiserror::Error)]
pub enum JudgedKindError {
    #[error("{} is not GROUP/KIND/RESOURCE", quote_text(.0))]
    InvalidFormat(String),
    #[error("{} is not a custom kind, such as {{group: databases.example, kind: Redis, resource: redises}}", quote_text(&.0.to_string()))]
    InvalidNames(JudgedKind),
}

impl JudgedKind {
    pub fn validate_names(&self) -> Result<(), JudgedKindError> {
        let is_valid_kind =
            !self.kind.is_empty() && self.kind.chars().all(|c| c.is_ascii_alphanumeric());
        if is_valid_kind
            && is_custom_group(&self.group)
            && is_object_name(&self.group)
            && is_dns_label(&self.resource)
        {
            return Ok(());
        }
        Err(JudgedKindError::InvalidNames(self.clone()))
    }

    pub fn to_workload_kind(&self, version: &str) -> WorkloadKind {
        WorkloadKind::new_custom(&format!("{}/{version}", self.group), &self.kind)
    }

    /// Formats `RESOURCE.GROUP`, such as `rollouts.argoproj.io`.
    pub fn format_resource(&self) -> String {
        format!("{}.{}", self.resource, self.group)
    }
}

/// `GROUP/KIND/RESOURCE`, the form of `--custom-kind`.
impl fmt::Display for JudgedKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}/{}", self.group, self.kind, self.resource)
    }
}

impl FromStr for JudgedKind {
    type Err = JudgedKindError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts: Vec<_> = text.split('/').collect();
        let parts: [&str; 3] = parts
            .try_into()
            .map_err(|_| JudgedKindError::InvalidFormat(text.to_owned()))?;
        let kind = Self::from(parts);
        kind.validate_names().map(|()| kind)
    }
}

impl From<[&str; 3]> for JudgedKind {
    fn from(parts: [&str; 3]) -> Self {
        let [group, kind, resource] = parts.map(str::to_owned);
        Self {
            group,
            kind,
            resource,
        }
    }
}

/// `DEFAULT_KINDS`, followed by the kinds that the settings add.
#[derive(Debug, Clone, PartialEq)]
pub struct JudgedKinds(Vec<JudgedKind>);

impl Default for JudgedKinds {
    fn default() -> Self {
        Self(DEFAULT_KINDS.map(JudgedKind::from).into())
    }
}

impl JudgedKinds {
    pub fn add_kinds(&mut self, kinds: impl IntoIterator<Item = JudgedKind>) {
        for kind in kinds {
            if !self.contains(&kind.group, &kind.kind) {
                self.0.push(kind);
            }
        }
    }

    pub fn contains(&self, group: &str, kind: &str) -> bool {
        self.iter()
            .any(|judged| judged.group == group && judged.kind == kind)
    }

    pub fn is_judged(&self, kind: &WorkloadKind) -> bool {
        kind.is_built_in() || self.contains(kind.group(), kind.name())
    }

    /// The kinds that are not in `DEFAULT_KINDS`.
    pub fn iter_added(&self) -> impl Iterator<Item = &JudgedKind> {
        self.0.iter().skip(DEFAULT_KINDS.len())
    }

    pub fn iter(&self) -> impl Iterator<Item = &JudgedKind> {
        self.0.iter()
    }
}
