//! The objects in one stream of YAML or JSON: a file, a pipe or a renderer's output.

mod document;
mod input;
mod resource;
mod stream;

use std::collections::BTreeSet;

pub use self::{
    document::TEST_HOOK_EVENTS,
    input::{read_file, read_stream},
    resource::{Resource, ResourceKind},
    stream::Stream,
};
use crate::{
    gitops::trial::Trial,
    util::diagnostic::Diagnostic,
    workload::{
        judged_kinds::JudgedKinds, namespace::Namespace, object::WorkloadObject,
        pod_spec::ContainerImage,
    },
};

/// What to take from a stream.
#[derive(Clone, Copy)]
pub struct ReadOptions<'k> {
    pub kinds: &'k JudgedKinds,
    pub keeps_documents: bool,
    /// Keeps ConfigMaps and Secrets in `resources`.
    pub keeps_data: bool,
    pub hooks: HookPolicy<'k>,
    pub trial: Option<&'k Trial>,
}

/// Which Helm hooks are created.
#[derive(Clone, Copy, PartialEq)]
pub enum HookPolicy<'a> {
    /// The manifests are applied without Helm, so the annotation has no effect.
    RunAll,
    /// No deployer says whether tests run.
    WarnOnTests,
    /// A hook is dropped if it has only these events.
    Skip(&'a [&'static str]),
    /// Argo CD reads Helm's annotation in the output of every tool, unless an object has its own.
    ArgoCd,
}

/// One Kubernetes object.
#[derive(Debug)]
enum Manifest {
    /// With its document, if those are kept.
    Workload(WorkloadObject, Option<String>),
    Namespace(Namespace),
    Resource(Box<Resource>),
    /// A ConfigMap or Secret that is not kept, with its namespace.
    DroppedData(String),
    Other(Box<OtherObject>),
    /// In a trial, precedes the variant that describes the same object.
    Serialized(SerializedObject),
}

/// A whole object, as JSON with sorted keys.
#[derive(Debug, Clone, PartialEq)]
pub struct SerializedObject {
    /// `NAMESPACE/kind/name`, with an empty namespace if the object names none.
    pub id: String,
    pub json: Box<str>,
    pub is_workload: bool,
    /// `None` for a kind that is no `Resource`.
    pub resource_kind: Option<ResourceKind>,
}

/// An object that is not judged.
#[derive(Debug, Clone)]
pub struct OtherObject {
    pub namespace: String,
    /// `kind/name`.
    pub id: String,
    pub line: u32,
    /// Only complete image references.
    pub images: Vec<ContainerImage>,
    pub is_test_hook: bool,
}

/// The content of one stream. A stream that fails still has the objects before the error.
#[derive(Debug, Clone, Default)]
pub struct Manifests {
    pub object_count: usize,
    pub workloads: Vec<WorkloadObject>,
    /// If they are kept, each workload's whole document, as JSON with sorted keys.
    pub documents: Vec<String>,
    /// In a trial, every object that is deployed.
    pub objects: Vec<SerializedObject>,
    /// In a trial, the workloads of a release before its post-renderers.
    pub chart_workloads: Vec<WorkloadObject>,
    pub namespaces: Vec<Namespace>,
    pub resources: Vec<Resource>,
    pub has_dropped_data: bool,
    /// Only those with an image.
    pub others: Vec<OtherObject>,
    /// The namespaces of the objects that are not judged, which shows that they exist.
    pub other_namespaces: BTreeSet<String>,
    /// Helm's `# Source:` comments, each with its line.
    pub templates: Vec<(u32, String)>,
    pub errors: Vec<Diagnostic>,
}

impl Manifests {
    fn add_manifest(&mut self, manifest: Manifest) {
        self.object_count += usize::from(!matches!(manifest, Manifest::Serialized(_)));
        match manifest {
            Manifest::Serialized(object) => self.objects.push(object),
            Manifest::Workload(object, document) => {
                self.workloads.push(object);
                self.documents.extend(document);
            }
            Manifest::Namespace(namespace) => self.namespaces.push(namespace),
            Manifest::Resource(resource) => {
                self.other_namespaces
                    .insert(resource.get_namespace().to_owned());
                self.resources.push(*resource);
            }
            Manifest::DroppedData(namespace) => {
                self.other_namespaces.insert(namespace);
                self.has_dropped_data = true;
            }
            Manifest::Other(other) => {
                self.other_namespaces.insert(other.namespace.clone());
                self.others
                    .extend(Some(*other).filter(|it| !it.images.is_empty()));
            }
        }
    }

    pub fn append_manifests(&mut self, other: Self) {
        self.object_count += other.object_count;
        self.workloads.extend(other.workloads);
        self.documents.extend(other.documents);
        self.objects.extend(other.objects);
        self.namespaces.extend(other.namespaces);
        self.resources.extend(other.resources);
        self.others.extend(other.others);
        self.other_namespaces.extend(other.other_namespaces);
        self.errors.extend(other.errors);
    }

    /// Adds the workloads and images that another render of the same release has and this one lacks.
    pub fn merge_workloads(&mut self, other: Self) {
        self.objects.extend(other.objects);
        let mut documents = other.documents.into_iter();
        for workload in other.workloads {
            let document = documents.next();
            let is_same = |it: &&mut WorkloadObject| {
                (&it.namespace, &it.id) == (&workload.namespace, &workload.id)
            };
            match self.workloads.iter_mut().find(is_same) {
                Some(existing) => {
                    let mut images = workload.images;
                    images.retain(|new| {
                        existing
                            .images
                            .iter()
                            .all(|old| old.get_key() != new.get_key())
                    });
                    existing.images.extend(images);
                }
                None => self.add_manifest(Manifest::Workload(workload, document)),
            }
        }
        self.errors.extend(other.errors);
    }

    /// Returns `NAMESPACE/KIND/NAME` for each of `workloads`, `resources` and `namespaces`, in that
    /// order. An object whose name is generated has no ID.
    pub fn list_object_ids(&self, default_namespace: &str) -> Vec<Option<String>> {
        let resolve_namespace = |namespace| match namespace {
            "" => default_namespace,
            _ => namespace,
        };
        let workloads = self.workloads.iter().map(|it| {
            let id = format!("{}/{}", resolve_namespace(&it.namespace), it.id);
            (!it.id.name.ends_with('*')).then_some(id)
        });
        let resources = self.resources.iter().map(|it| {
            let namespace = resolve_namespace(it.get_namespace());
            (!it.get_name().is_empty()).then(|| it.kind.format_id(namespace, it.get_name()))
        });
        let namespaces = self.namespaces.iter();
        let namespaces = namespaces.map(|it| Some(format!("/namespace/{}", it.name)));
        workloads.chain(resources).chain(namespaces).collect()
    }

    /// `indexes` are ascending indexes into the result of `list_object_ids`.
    pub fn remove_objects(&mut self, indexes: &[usize]) {
        let create_filter = || {
            let mut flags = (0..).map(|index| indexes.binary_search(&index).is_err());
            move || flags.next() == Some(true)
        };
        let mut keeps_next = create_filter();
        self.documents.retain(|_| keeps_next());
        let mut keeps_next = create_filter();
        self.workloads.retain(|_| keeps_next());
        self.resources.retain(|_| keeps_next());
        self.namespaces.retain(|_| keeps_next());
        self.object_count -= indexes.len();
    }

    /// Returns the chart template that wrote `line`.
    pub fn find_template(&self, line: u32) -> Option<&str> {
        let count = self.templates.partition_point(|(start, _)| *start <= line);
        Some(&self.templates[..count].last()?.1)
    }
}

/// Splits a renderer's output, in which each separator is on a line of its own.
pub fn split_documents(text: &str) -> impl Iterator<Item = &str> {
    text.split("\n---\n")
}
