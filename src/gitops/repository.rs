//! The result of reading a repository: its workloads, and what could not be judged.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::{
    RepositoryRequest, Unit,
    absent_paths::AbsentPath,
    discover::Discovery,
    error::{RenderError, RenderFailure, group_failures},
    manifests::{OtherObject, ResourceKind},
    origin::Location,
    paths::canonicalize_path,
    placeholder::{apply_defaults, has_placeholder, is_unresolved},
    render::helm::UNNAMED_RELEASE,
    request::Export,
    spec::Renderer,
    unit::ResourceRef,
    unjudged::{Cause, Unjudged},
};
use crate::{
    image::{FloatingTags, is_valid_reference},
    util::{
        diagnostic::{Diagnostic, Diagnostics},
        text::quote_text,
    },
    workload::{
        inventory::CoverageGaps,
        namespace::{Namespace, Namespaces},
        object::WorkloadObject,
        pod_spec::{ContainerImage, ImageSlot},
        snapshot::Snapshot,
    },
};

/// A sparse checkout can hide thousands of files, and one command mends them all.
const MAX_ABSENT_PATH_ERRORS: usize = 10;

/// Something that could not be read or rendered.
#[derive(Clone)]
pub enum ReadError {
    /// A directory entry has no unit.
    File(Option<Arc<Unit>>, Diagnostic),
    Render(Arc<Unit>, RenderFailure),
}

#[derive(Clone, Default)]
pub struct Repository {
    pub units: Vec<Arc<Unit>>,
    pub unjudged: Unjudged,
    /// The number of Kubernetes objects of any kind.
    pub object_count: usize,
    /// The number of workloads that were given the default namespace.
    pub defaulted_count: usize,
    pub invalid_images: Vec<Diagnostic>,
    pub(super) errors: Vec<ReadError>,
    pub(super) export: Option<Export>,
    gaps: CoverageGaps,
    built_repositories: HashSet<String>,
    floating_tags: FloatingTags,
    pub(super) default_namespace: String,
}

impl Repository {
    pub(super) fn new(
        request: &RepositoryRequest,
        discovery: Discovery,
        mut units: Vec<Arc<Unit>>,
    ) -> Self {
        let mut repository = Self {
            floating_tags: request.floating_tags.clone(),
            default_namespace: request.default_namespace.clone(),
            built_repositories: discovery.built_repositories,
            errors: Vec::from_iter(
                discovery
                    .errors
                    .into_iter()
                    .map(|it| ReadError::File(None, it)),
            ),
            export: request.export.clone(),
            ..Self::default()
        };
        for glob in discovery.exclusions {
            repository.unjudged.add(Cause::Excluded, glob);
            repository.add_gap(None);
        }
        // A failed Application of another cluster can hide one that deploys to the selected cluster.
        let hides_applications = |unit: &Unit| {
            unit.has_failed()
                && matches!(
                    unit.spec.renderer,
                    Renderer::Application(_) | Renderer::ApplicationSet(_)
                )
        };
        // A destination that the settings do not list can be the selected cluster under another name.
        let mut unlisted_names = HashSet::new();
        for unit in units
            .iter()
            .filter(|unit| !request.is_selected(unit.get_cluster()))
        {
            let name = unit.get_cluster().unwrap_or_default();
            if !request.clusters.contains_key(name) && unlisted_names.insert(name) {
                let message = format!(
                    "its destination {} may be the cluster of --cluster-name; list it in clusters, and add its cluster Secret if it is a URL",
                    quote_text(name)
                );
                repository.add_failure(unit, RenderError::InvalidSpec(message));
            }
        }
        units.retain(|unit| request.is_selected(unit.get_cluster()) || hides_applications(unit));
        units.iter().for_each(|unit| repository.add_unit(unit));
        let mut seen = HashSet::new();
        repository
            .invalid_images
            .retain(|error| seen.insert(error.to_string()));
        Self {
            units,
            ..repository
        }
    }

    /// Returns one diagnostic for each error. They contain no renderer's message, so they can be published.
    pub fn list_errors(&self) -> Vec<Diagnostic> {
        let (file_errors, failures) = self.list_distinct_errors();
        let failures = failures.iter().map(RenderFailure::to_diagnostic);
        file_errors.into_iter().chain(failures).collect()
    }

    /// Fails if anything could not be read or rendered. The error is for standard error only.
    pub fn ensure_complete(&self) -> Result<(), Diagnostics> {
        let (file_errors, failures) = self.list_distinct_errors();
        Diagnostics([file_errors, group_failures(&failures).0].concat()).into_result(())
    }

    /// A render that is deployed twice has its errors once.
    fn list_distinct_errors(&self) -> (Vec<Diagnostic>, Vec<RenderFailure>) {
        let (mut file_errors, mut failures, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for error in &self.errors {
            match error {
                ReadError::File(_, it) if seen.insert(it.to_string()) => {
                    file_errors.push(it.clone())
                }
                ReadError::Render(_, it) if seen.insert(it.to_diagnostic().to_string()) => {
                    failures.push(it.clone())
                }
                _ => {}
            }
        }
        (file_errors, failures)
    }

    pub fn is_empty(&self) -> bool {
        self.object_count == 0 && self.errors.is_empty() && self.unjudged.count() == 0
    }

    fn add_unit(&mut self, unit: &Arc<Unit>) {
        let manifests = unit.get_manifests();
        self.object_count += manifests.object_count;
        let (output_errors, file_errors): (Vec<_>, Vec<_>) =
            manifests.errors.iter().partition(|it| it.file.is_empty());
        let to_error = |it: &Diagnostic| ReadError::File(Some(unit.clone()), it.clone());
        self.errors.extend(file_errors.into_iter().map(to_error));
        let output_errors = output_errors
            .into_iter()
            .map(|it| RenderError::InvalidSpec(format!("invalid output: {}", it.message)));
        for error in output_errors.chain(unit.rendered.error.clone()) {
            self.add_failure(unit, error);
        }
        for (cause, name) in unit.unjudged.iter().chain(&unit.rendered.usage.unjudged) {
            self.unjudged.add(*cause, name);
            if *cause == Cause::Excluded || unit.destination.namespace.is_some() {
                self.add_gap(unit.destination.namespace.clone());
            }
        }
        for object in &manifests.workloads {
            self.check_workload(unit, object);
        }
        for other in self.iter_others(unit).collect::<Vec<_>>() {
            if other
                .images
                .iter()
                .any(|it| self.floating_tags.is_floating(&it.image))
            {
                self.add_gap(Some(other.namespace));
            }
        }
    }

    /// Records an error for each of `absent_paths` that is under a requested path, or that a unit would read.
    pub(super) fn add_absent_paths(
        &mut self,
        requested_paths: &[PathBuf],
        absent_paths: &[AbsentPath],
    ) {
        if absent_paths.is_empty() {
            return;
        }
        let find_absent = |directory: &Path| {
            absent_paths
                .iter()
                .find(|it| it.path.starts_with(directory))
        };
        for unit in self.units.clone() {
            if let Some(absent) = unit
                .rendered
                .usage
                .scanned_directory
                .as_deref()
                .and_then(find_absent)
            {
                self.add_failure(&unit, absent.to_diagnostic().into());
            }
        }
        let directories = Vec::from_iter(requested_paths.iter().map(|it| canonicalize_path(it)));
        let requested = absent_paths
            .iter()
            .filter(|absent| directories.iter().any(|it| absent.path.starts_with(it)));
        let diagnostics = requested
            .take(MAX_ABSENT_PATH_ERRORS)
            .map(AbsentPath::to_diagnostic);
        self.errors
            .extend(diagnostics.map(|it| ReadError::File(None, it)));
    }

    fn add_failure(&mut self, unit: &Arc<Unit>, error: RenderError) {
        let (location, deployer) = (unit.locate_definition(), unit.deployer.as_ref());
        let failure = RenderFailure {
            file: location.format_file(),
            line: deployer.is_some().then_some(location.line),
            deployer: deployer.map(|it| it.format_id(&self.default_namespace)),
            error,
        };
        self.errors.push(ReadError::Render(unit.clone(), failure));
    }

    /// Records an invalid image as an error. Records a coverage gap if the namespace or an image of
    /// `object` is uncertain, so that matching ledger entries are not reported as unused.
    fn check_workload(&mut self, unit: &Unit, object: &WorkloadObject) {
        let namespace = self.resolve_namespace(unit, &object.namespace);
        let is_defaulted = object.namespace.is_empty() && unit.destination.namespace.is_none();
        self.defaulted_count += usize::from(is_defaulted);
        let mut may_float = false;
        for container in &object.images {
            let image = apply_defaults(&container.image);
            let is_unresolved = self.is_unresolved(&image);
            if is_unresolved {
                self.unjudged.add(
                    Cause::UnresolvedImage,
                    format!("{} in {namespace}/{}", container.image, object.id),
                );
            } else if container.slot != ImageSlot::Field
                && !has_placeholder(&image)
                && !image.trim().is_empty()
                && !is_valid_reference(image.trim())
            {
                let location =
                    unit.locate_image(&object.id.to_string(), Some(container), object.line);
                let message = format!(
                    "{} has the image {}, which is not a valid reference",
                    quote_text(&object.id.to_string()),
                    quote_text(&image)
                );
                self.invalid_images.push(Diagnostic::new(
                    &location.format_file(),
                    Some(location.line),
                    message,
                ));
            }
            if is_unresolved || image != container.image || !unit.unjudged.is_empty() {
                self.gaps
                    .workloads
                    .insert((namespace.clone(), object.get_effective_workload().clone()));
            }
            may_float |= is_unresolved || self.floating_tags.is_floating(&image);
        }
        let is_unnamed_release =
            matches!(&unit.spec.renderer, Renderer::Helm(it) if it.release == UNNAMED_RELEASE);
        let is_namespace_unknown = is_unnamed_release
            || has_placeholder(&namespace)
            || (is_defaulted && namespace == "default");
        if may_float && (is_namespace_unknown || has_placeholder(&object.id.name)) {
            self.add_gap((!is_namespace_unknown).then_some(namespace));
        }
    }

    /// Without a namespace, the gap can be in any.
    fn add_gap(&mut self, namespace: Option<String>) {
        self.gaps.has_unknown_namespace |= namespace.is_none();
        self.gaps.namespaces.extend(namespace);
    }

    fn is_unresolved(&self, image: &str) -> bool {
        is_unresolved(image, &self.built_repositories, &self.floating_tags)
    }

    fn resolve_namespace(&self, unit: &Unit, namespace: &str) -> String {
        match namespace {
            "" => unit
                .destination
                .namespace
                .as_ref()
                .unwrap_or(&self.default_namespace)
                .clone(),
            _ => apply_defaults(namespace).into_owned(),
        }
    }

    /// Fills in the namespace and the defaults of variables, and drops the unresolved images.
    fn resolve_object(
        &self,
        unit: &Unit,
        namespace: &mut String,
        images: &mut Vec<ContainerImage>,
    ) {
        *namespace = self.resolve_namespace(unit, namespace);
        images.retain_mut(|container| {
            container.image = apply_defaults(&container.image).into_owned();
            !self.is_unresolved(&container.image)
        });
    }

    /// Returns the workloads as they would reach the cluster.
    pub fn iter_workloads<'a>(&'a self, unit: &'a Unit) -> impl Iterator<Item = WorkloadObject> {
        unit.get_manifests()
            .workloads
            .iter()
            .cloned()
            .map(|mut object| {
                self.resolve_object(unit, &mut object.namespace, &mut object.images);
                object
            })
    }

    /// Returns the objects that have images and are not judged.
    pub fn iter_others<'a>(&'a self, unit: &'a Unit) -> impl Iterator<Item = OtherObject> {
        unit.get_manifests()
            .others
            .iter()
            .cloned()
            .map(|mut object| {
                self.resolve_object(unit, &mut object.namespace, &mut object.images);
                object
            })
    }

    /// Returns the whole document of each of `iter_workloads`, if the request keeps them.
    pub fn iter_documents<'a>(&'a self, unit: &'a Unit) -> impl Iterator<Item = String> {
        let manifests = unit.get_manifests();
        manifests
            .workloads
            .iter()
            .zip(&manifests.documents)
            .map(|(object, document)| {
                let mut document = document.clone();
                for container in &object.images {
                    let mut image = apply_defaults(&container.image).into_owned();
                    if self.is_unresolved(&image) {
                        // It does not float, so removing it must not count as pinning an image.
                        image += &format!("@sha256:{:064}", 0);
                    }
                    if image != container.image {
                        let [old, new] =
                            [&container.image, &image].map(|it| Value::from(&**it).to_string());
                        document = document.replace(&old, &new);
                    }
                }
                document
            })
    }

    /// Returns each ConfigMap that was kept, with a function that locates it.
    pub fn iter_config_maps(&self) -> impl Iterator<Item = (&Value, impl Fn() -> Location)> {
        self.units.iter().flat_map(|unit| {
            let resources = unit.get_manifests().resources.iter().enumerate();
            resources
                .filter(|(_, it)| it.kind == ResourceKind::ConfigMap)
                .map(move |(index, resource)| {
                    (&resource.object, move || {
                        ResourceRef {
                            unit: unit.clone(),
                            index,
                        }
                        .locate_declaration()
                    })
                })
        })
    }

    /// Returns the clusters that something is deployed to. `None` is for what belongs to none.
    pub fn list_clusters(&self) -> BTreeSet<Option<&str>> {
        self.units.iter().map(|unit| unit.get_cluster()).collect()
    }

    /// Returns the cluster that the selected units describe.
    pub fn build_snapshot(&self, is_selected: impl Fn(&Unit) -> bool) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.inventory.gaps = self.gaps.clone();
        for unit in self.units.iter().filter(|unit| is_selected(unit)) {
            let manifests = unit.get_manifests();
            for namespace in &manifests.namespaces {
                ensure_namespace(&mut snapshot.namespaces, &namespace.name)
                    .labels
                    .extend(namespace.labels.clone());
            }
            // An object without a namespace can be cluster-scoped.
            let has_namespace =
                |name: &&String| !name.is_empty() || unit.destination.namespace.is_some();
            for name in manifests.other_namespaces.iter().filter(has_namespace) {
                ensure_namespace(
                    &mut snapshot.namespaces,
                    &self.resolve_namespace(unit, name),
                );
            }
            for object in self.iter_workloads(unit) {
                ensure_namespace(&mut snapshot.namespaces, &object.namespace);
                snapshot
                    .inventory
                    .get_table_mut(&object.id.kind)
                    .merge_object(object);
            }
        }
        snapshot
    }
}

fn ensure_namespace<'a>(namespaces: &'a mut Namespaces, name: &str) -> &'a mut Namespace {
    let create = || Arc::new(Namespace::from_name(name));
    Arc::make_mut(namespaces.entry(name.to_owned()).or_insert_with(create))
}
