//! Compares the old and new objects of a workload update.
pub mod equality;
pub mod rollout;

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use self::equality::{is_equal, is_semantically_equal};
use super::{
    custom_object::CustomObject,
    id::WorkloadKind,
    object::BuiltInObject,
    pod_spec::{ContainerImage, ImageSlot},
    search::find_images,
};
use crate::yaml::Node;

const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Set by the Deployment controller, and removed by `kubectl replace` of an unchanged file.
const REVISION_ANNOTATION: &str = "deployment.kubernetes.io/revision";

/// The complete old and new objects of an update.
pub struct Update<'a> {
    pub kind: WorkloadKind,
    pub old: Node<'a>,
    pub new: Node<'a>,
}

impl<'a> Update<'a> {
    pub fn list_old_images(&self) -> Vec<ContainerImage> {
        let object = match self.kind.as_built_in() {
            Some(kind) => BuiltInObject::deserialize(&self.old).map(|old| old.into_workload(kind)),
            None => CustomObject::read(&self.old).map(|old| old.into_workload(self.kind.clone())),
        };
        object.map(|object| object.images).unwrap_or_default()
    }

    /// Whether the update leaves all frozen fields unchanged. For a built-in kind these are the pod template and,
    /// unless the update scales it, the labels and annotations. Operators write their own labels and annotations, so
    /// for a custom kind they are only the pod templates that contain the `frozen` images.
    pub fn preserves_frozen_fields(&self, frozen: &HashSet<(ImageSlot, &str, &str)>) -> bool {
        let Some(kind) = self.kind.as_built_in() else {
            let [old, new] =
                [&self.old, &self.new].map(|object| find_enclosing_templates(object, frozen));
            return old.len() == new.len()
                && old
                    .iter()
                    .zip(new)
                    .all(|(old, new)| is_semantically_equal(old, new));
        };
        let [old, new] = [&self.old, &self.new].map(|object| {
            kind.template_path()
                .iter()
                .fold(object, |parent, field| &parent[field.0])
        });
        is_equal(old, new) && (self.is_scaling() || self.is_metadata_unchanged(&[]))
    }

    /// Downscalers record the previous size in an annotation, in the same write.
    fn is_scaling(&self) -> bool {
        ["replicas", "suspend"]
            .iter()
            .any(|key| self.old["spec"][key].text() != self.new["spec"][key].text())
    }

    /// The old and the new pod spec. `None` unless every image of a custom resource is in one pod template.
    pub fn get_pod_specs<'n>(&'n self) -> Option<[&'n Node<'a>; 2]> {
        let find_pod_spec = |object: &'n Node<'a>| match self.kind.as_built_in() {
            Some(kind) => Some(
                kind.pod_spec_path()
                    .iter()
                    .fold(object, |parent, field| &parent[field.0]),
            ),
            None => {
                let images = find_images("spec", &object["spec"]);
                let template = images.first()?.template?;
                let mut templates = images.iter().map(|image| image.template);
                templates
                    .all(|other| other.is_some_and(|other| std::ptr::eq(other, template)))
                    .then(|| &template["spec"])
            }
        };
        Some([find_pod_spec(&self.old)?, find_pod_spec(&self.new)?])
    }

    pub fn is_rolling_out(&self) -> bool {
        rollout::is_rolling_out(&self.old, self.kind.as_built_in())
    }

    pub fn changes_only_annotation(&self, key: &str) -> bool {
        is_equal(&self.old["spec"], &self.new["spec"]) && self.is_metadata_unchanged(&[key])
    }

    fn is_metadata_unchanged(&self, ignored_keys: &[&str]) -> bool {
        let [mut old, mut new] =
            [&self.old, &self.new].map(|object| to_string_map(&object["metadata"]["annotations"]));
        if !new.contains_key(REVISION_ANNOTATION) {
            old.remove(REVISION_ANNOTATION);
        }
        for key in ignored_keys.iter().chain([&LAST_APPLIED_ANNOTATION]) {
            old.remove(key);
            new.remove(key);
        }
        old == new
            && to_string_map(&self.old["metadata"]["labels"])
                == to_string_map(&self.new["metadata"]["labels"])
    }
}

fn find_enclosing_templates<'n, 'a>(
    object: &'n Node<'a>,
    images: &HashSet<(ImageSlot, &str, &str)>,
) -> Vec<&'n Node<'a>> {
    let matches = find_images("spec", &object["spec"]);
    let selected = matches
        .iter()
        .filter(|image_match| images.contains(&image_match.get_key()));
    let mut templates: Vec<_> = selected
        .filter_map(|image_match| image_match.template)
        .collect();
    templates.dedup_by(|left, right| std::ptr::eq(*left, *right));
    templates
}

fn to_string_map<'n>(map: &'n Node) -> HashMap<&'n str, &'n str> {
    map.entries()
        .map(|(key, value)| (key, value.text()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::kind::BuiltInKind;

    pub fn parse_update<'a>(kind: WorkloadKind, old: &'a str, new: &'a str) -> Update<'a> {
        let [old, new] = [old, new].map(|text| {
            crate::yaml::parser::parse_documents(text)
                .unwrap()
                .remove(0)
        });
        Update { kind, old, new }
    }

    #[test]
    fn equivalent_template_serialization_is_not_a_change() {
        let format_rollout = |rest: &str| {
            format!(
                "spec: {{template: {{spec: {{containers: [{{name: app, image: app, {rest}}}]}}}}}}"
            )
        };
        let old = format_rollout("resources: {limits: {cpu: 0.5, memory: 1024Mi}}");
        let is_unchanged = |rest: &str| {
            let frozen = HashSet::from([(ImageSlot::Container, "app", "app")]);
            parse_update(
                WorkloadKind::new_custom("argoproj.io/v1", "Rollout"),
                &old,
                &format_rollout(rest),
            )
            .preserves_frozen_fields(&frozen)
        };
        assert!(is_unchanged(
            "resources: {limits: {memory: 1Gi, cpu: 500m}}, env: [], lifecycle: {preStop: null}"
        ));
        assert!(!is_unchanged(
            "resources: {limits: {memory: 1Gi, cpu: 600m}}"
        ));
        assert!(!is_unchanged(
            "resources: {limits: {memory: 1Gi, cpu: 500m}}, args: [a]"
        ));
    }

    #[test]
    fn zero_equals_absent_only_for_omitempty_fields() {
        let is_equivalent = |old, new| {
            let update = parse_update(BuiltInKind::POD.into(), old, new);
            is_semantically_equal(&update.old, &update.new)
        };
        assert!(is_equivalent(
            "resource: cpu",
            "{resource: cpu, divisor: '0'}"
        ));
        assert!(is_equivalent(
            "{port: 80, initialDelaySeconds: 0}",
            "port: 80"
        ));
        assert!(!is_equivalent(
            "{port: 80, initialDelaySeconds: 5}",
            "port: 80"
        ));
        assert!(!is_equivalent(
            "runAsGroup: 1",
            "{runAsGroup: 1, runAsUser: 0}"
        ));
    }
}
