//! Gives the documents of a file their types.
use std::collections::HashMap;

use serde::Deserialize;

use super::{
    HookPolicy, Manifest, OtherObject, ReadOptions, Resource, ResourceKind, SerializedObject,
};
use crate::{
    image::ImageReference,
    util::text::{quote_text, truncate_text},
    workload::{
        custom_object::CustomObject,
        id::WorkloadKind,
        kind::{BuiltInKind, get_api_group, is_custom_group},
        namespace::Namespace,
        object::{BuiltInObject, WorkloadObject},
        pod_spec::ContainerImage,
        search::{ImageMatch, find_images},
    },
    yaml::{Node, parser::StreamPart},
};

pub const TEST_HOOK_EVENTS: [&str; 2] = ["test", "test-success"];
/// Argo CD has no phase for these Helm hook events.
const ARGO_CD_SKIPPED_EVENTS: [&str; 5] = [
    "test",
    "test-success",
    "test-failure",
    "pre-rollback",
    "post-rollback",
];

/// A manifest, or the line and message of its error.
pub type ManifestResult = Result<Manifest, (usize, String)>;

/// Turns the parts of one YAML stream into manifests.
pub struct DocumentReader<'k, 'a> {
    options: ReadOptions<'k>,
    /// In a `DeploymentList` and its like, the items have no kind of their own.
    kindless_items: Vec<Node<'a>>,
}

impl<'k, 'a> DocumentReader<'k, 'a> {
    pub fn new(options: ReadOptions<'k>) -> Self {
        Self {
            options,
            kindless_items: Vec::new(),
        }
    }

    pub fn add_part(&mut self, part: StreamPart<'a>, emit: &mut impl FnMut(ManifestResult)) {
        match part {
            StreamPart::Item(item) if item["kind"].is_null() && item["spec"].is_map() => {
                self.kindless_items.push(item)
            }
            StreamPart::Item(item) => {
                Self::new(self.options).add_part(StreamPart::Document(item), emit)
            }
            StreamPart::Document(document) => {
                // Only a merge key or a list within a list leaves items here.
                for item in document.items().iter().chain(document["items"].items()) {
                    self.add_part(StreamPart::Item(item.clone()), emit);
                }
                let api_version = document["apiVersion"].text();
                let kind = document["kind"].text();
                for item in std::mem::take(&mut self.kindless_items) {
                    if let Some(kind) = kind.strip_suffix("List") {
                        self.emit_object(api_version, kind, &item, emit);
                    }
                }
                self.emit_object(api_version, kind, &document, emit);
            }
        }
    }

    fn emit_object(
        &self,
        api_version: &str,
        kind: &str,
        node: &Node,
        emit: &mut impl FnMut(ManifestResult),
    ) {
        let Some(result) = self.parse_object(api_version, kind, node) else {
            return;
        };
        let is_test_hook = matches!(&result, Ok(Manifest::Other(other)) if other.is_test_hook);
        if self.options.trial.is_some() && !is_test_hook {
            let [namespace, name] = ["namespace", "name"].map(|key| node["metadata"][key].text());
            emit(Ok(Manifest::Serialized(SerializedObject {
                id: format!("{namespace}/{}/{name}", kind.to_lowercase()),
                json: node.to_json().to_string().into(),
                is_workload: matches!(result, Ok(Manifest::Workload(..))),
                resource_kind: ResourceKind::from_group_and_name(get_api_group(api_version), kind),
            })));
        }
        emit(result);
    }

    /// `None` for YAML that is no Kubernetes object.
    fn parse_object(&self, api_version: &str, kind: &str, node: &Node) -> Option<ManifestResult> {
        let line = node["kind"].line.max(node.line) as usize;
        let invalid = |error: serde::de::value::Error| {
            (
                line,
                format!(
                    "not a valid {kind}: {}",
                    truncate_text(&error.to_string(), 200)
                ),
            )
        };
        let with_document = |object| {
            let as_json = || {
                serde_json::Value::deserialize(node)
                    .unwrap_or_default()
                    .to_string()
            };
            Manifest::Workload(object, self.options.keeps_documents.then(as_json))
        };
        let hook_events = node["metadata"]["annotations"]["helm.sh/hook"].text();
        let has_only =
            |events: &[&str]| hook_events.split(',').all(|it| events.contains(&it.trim()));
        match self.options.hooks {
            HookPolicy::Skip(events) if has_only(events) => return None,
            HookPolicy::ArgoCd => {
                match node["metadata"]["annotations"]["argocd.argoproj.io/hook"]
                    .text()
                    .trim()
                {
                    "Skip" => return None,
                    "" if has_only(&ARGO_CD_SKIPPED_EVENTS) => return None,
                    _ => {}
                }
            }
            HookPolicy::WarnOnTests if has_only(&TEST_HOOK_EVENTS) => {
                return Some(Ok(parse_other(kind, node, true)));
            }
            _ => {}
        }
        let group = get_api_group(api_version);
        if let Some(kind) = BuiltInKind::from_group_and_name(group, kind) {
            // Without either, this is a Helm values file that happens to choose a kind.
            let is_object = !api_version.is_empty() || node["spec"].is_map();
            return is_object.then(|| {
                parse_built_in(kind, node)
                    .map(with_document)
                    .map_err(invalid)
            });
        }
        // kubectl prints an empty list even when it was refused. That is no cluster without debt.
        let is_list = kind.ends_with("List") && node["metadata"]["name"].is_null();
        if api_version.is_empty() || kind.is_empty() || is_list {
            return None;
        }
        if !is_custom_group(group) && BuiltInKind::from_alias(&kind.trim().to_lowercase()).is_some()
        {
            return Some(Err((
                line,
                format!("Kubernetes does not spell a kind as {}", quote_text(kind)),
            )));
        }
        if self.options.kinds.contains(group, kind) {
            let workload = |object: CustomObject| {
                object.into_workload(WorkloadKind::new_custom(api_version, kind))
            };
            return Some(
                CustomObject::read(node)
                    .map(workload)
                    .map(with_document)
                    .map_err(invalid),
            );
        }
        if (api_version, kind) == ("v1", "Namespace") && node["metadata"]["name"].is_string() {
            let namespace = Namespace::deserialize(&node["metadata"]);
            return Some(namespace.map(Manifest::Namespace).map_err(invalid));
        }
        Some(Ok(match ResourceKind::from_group_and_name(group, kind) {
            Some(kind) if kind.is_data() && !self.options.keeps_data => {
                Manifest::DroppedData(node["metadata"]["namespace"].text().to_owned())
            }
            Some(kind) => Manifest::Resource(Box::new(Resource {
                kind,
                line: node.line,
                object: node.to_json(),
            })),
            None => parse_other(kind, node, false),
        }))
    }
}

fn parse_other(kind: &str, node: &Node, is_test_hook: bool) -> Manifest {
    Manifest::Other(Box::new(OtherObject {
        namespace: node["metadata"]["namespace"].text().to_owned(),
        id: format!(
            "{}/{}",
            kind.to_lowercase(),
            node["metadata"]["name"].text()
        ),
        line: node.line,
        images: find_images("", node)
            .iter()
            .filter_map(to_complete_image)
            .collect(),
        is_test_hook,
    }))
}

fn parse_built_in(
    kind: BuiltInKind,
    node: &Node,
) -> Result<WorkloadObject, serde::de::value::Error> {
    let mut object = BuiltInObject::deserialize(node)?.into_workload(kind);
    let pod_spec = kind
        .pod_spec_path()
        .iter()
        .fold(node, |above, field| &above[field.0]);
    let found = find_images("spec", pod_spec);
    let lines: HashMap<_, _> = found
        .iter()
        .map(|found| (found.get_key(), found.image.line))
        .collect();
    for image in &mut object.images {
        image.line = lines.get(&image.get_key()).copied().unwrap_or(node.line);
    }
    // A repository holds every object at once, and most have one image where a list has room for four.
    object.images.shrink_to_fit();
    object.line = node.line;

    Ok(object)
}

/// Outside a container, a name with no tag may be completed by a chart or an operator.
fn to_complete_image(found: &ImageMatch) -> Option<ContainerImage> {
    let mut image = found.to_container_image();
    if let Some(tag) = found.tag {
        image.image = format!("{}:{}", image.image, tag.text());
        image.line = tag.line;
    }
    let has_tag = !ImageReference::parse(&image.image).tag.is_empty();
    (has_tag || (found.is_in_container && found.is_full_reference())).then_some(image)
}
