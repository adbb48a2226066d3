//! Finds the roots under the requested paths: what is deployed unless a Flux or Argo CD object
//! turns out to own it.

mod chart_owners;
mod listed;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;

use self::chart_owners::ChartOwners;
use super::{
    RepositoryRequest,
    graph::{Root, RootOrder},
    paths::{canonicalize_path, find_working_tree, format_relative_path, read_text},
    render::{
        RenderContext,
        helm::{CHART_FILE, UNNAMED_RELEASE},
        kustomize::is_kustomization,
    },
    spec::{HelmOptions, RenderSpec, Renderer, Source},
    unit::Destination,
    walk::{find_helmfile, list_manifest_files},
};
use crate::{
    image::normalize_repository,
    util::diagnostic::Diagnostic,
    yaml::{Node, parser::parse_documents},
};

const SKAFFOLD_FILE: &str = "skaffold.yaml";
/// A kustomization whose files have one of these can own other roots, so it is rendered first.
pub const DEPLOYER_GROUPS: [&str; 3] = [
    "kustomize.toolkit.fluxcd.io/v",
    "fluxcd.controlplane.io/v",
    "argoproj.io/v",
];

#[derive(Default)]
pub struct Discovery {
    pub roots: Vec<Root>,
    /// The globs that excluded a file.
    pub exclusions: BTreeSet<String>,
    /// One for each directory entry that cannot be read and is not excluded.
    pub errors: Vec<Diagnostic>,
    /// The repositories of the images that Skaffold builds.
    pub built_repositories: HashSet<String>,
}

/// One file under a requested path.
struct Candidate {
    file: PathBuf,
    working_tree: Arc<Path>,
}

pub fn discover_roots(context: &RenderContext) -> Result<Discovery, Diagnostic> {
    let request = context.request;
    let mut discovery = Discovery::default();
    let mut candidates = Vec::new();
    // These are roots even if a kustomization uses them.
    let mut requested_files = HashSet::new();
    for path in &request.paths {
        if path == Path::new("-") {
            let spec = RenderSpec::new(Source::Local(find_working_tree(path)), "", Renderer::Stdin);
            discovery.add_root(request, spec, Path::new("stdin"), RootOrder::File);
            continue;
        }
        let metadata = path.metadata().map_err(|error| {
            Diagnostic::new(&format_relative_path(path), None, error.to_string())
        })?;
        // A pipe such as /dev/fd/63 has no canonical path.
        let path = if metadata.is_dir() || metadata.is_file() {
            canonicalize_path(path)
        } else {
            path.clone()
        };
        let files = match metadata.is_dir() {
            true => list_manifest_files(
                &path,
                Some(request.timeouts.git),
                request.cache.find_root(),
                |it| context.resolver.is_readable(it),
                |entry, cause| discovery.add_entry_error(request, entry, cause),
            )?,
            false => vec![path.clone()],
        };
        let is_cluster_root = request
            .clusters
            .iter()
            .any(|(name, it)| it.roots.contains(&path) && request.is_selected(Some(name)));
        let is_listed = request.commands.iter().any(|it| it.path.starts_with(&path));
        if files.is_empty() && is_cluster_root && !is_listed {
            discovery.errors.push(Diagnostic::new(
                &format_relative_path(&path),
                None,
                "no Kubernetes manifest found in this cluster's `from`",
            ));
        }
        let is_requested = |file: &&PathBuf| {
            **file == path || (is_kustomization(file) && file.parent() == Some(&path))
        };
        requested_files.extend(files.iter().filter(is_requested).cloned());
        let working_tree: Arc<Path> = find_working_tree(&path).into();
        for directory in path
            .ancestors()
            .take_while(|it| it.starts_with(&working_tree))
        {
            discovery.add_skaffold_config(&directory.join(SKAFFOLD_FILE));
        }
        candidates.extend(files.into_iter().map(|file| Candidate {
            file,
            working_tree: working_tree.clone(),
        }));
    }
    discovery.classify_files(context, &candidates, &requested_files);
    discovery.add_listed_roots(request);
    Ok(discovery)
}

impl Discovery {
    fn add_entry_error(&mut self, request: &RepositoryRequest, path: &Path, cause: &str) {
        match request.exclusions.find_glob(path) {
            Some(glob) => _ = self.exclusions.insert(glob.to_owned()),
            None => self
                .errors
                .push(Diagnostic::new(&format_relative_path(path), None, cause)),
        }
    }

    fn classify_files(
        &mut self,
        context: &RenderContext,
        candidates: &[Candidate],
        requested_files: &HashSet<PathBuf>,
    ) {
        let request = context.request;
        let mut charts = ChartOwners::default();
        let kustomizations: Vec<_> = candidates
            .iter()
            .filter(|it| is_kustomization(&it.file) && charts.find_owner(&it.file).is_none())
            .collect();
        let files_by_kustomization: HashMap<_, _> = kustomizations
            .into_par_iter()
            .map(|it| {
                (
                    &it.file,
                    context.list_kustomization_files(&it.build_kustomize_spec()),
                )
            })
            .collect();
        let used_files: HashSet<_> = files_by_kustomization
            .values()
            .flat_map(|files| files.iter().skip(1))
            .collect();
        let has_deployer = |file: &&&PathBuf| {
            let text = read_text(file);
            DEPLOYER_GROUPS.iter().any(|group| text.contains(group))
        };
        let deployer_files: HashSet<_> = used_files
            .par_iter()
            .filter(has_deployer)
            .copied()
            .collect();
        let mut seen: HashSet<_> = request
            .charts
            .iter()
            .map(|it| it.directory.join(CHART_FILE))
            .collect();
        for candidate in candidates {
            let (file, source) = (&candidate.file, || {
                Source::Local(candidate.working_tree.to_path_buf())
            });
            let is_requested = requested_files.contains(file);
            if let Some(glob) = request.exclusions.find_glob(file) {
                self.exclusions.insert(glob.to_owned());
            } else if request
                .commands
                .iter()
                .any(|command| file.starts_with(&command.path))
            {
                continue;
            } else if let Some(directory) = charts.find_owner(file) {
                let file = directory.join(CHART_FILE);
                if seen.insert(file.clone())
                    && !used_files.contains(&file)
                    && !has_document(request, &file, |it| it["type"].text() == "library")
                {
                    let options = HelmOptions {
                        release: UNNAMED_RELEASE.to_owned(),
                        namespace: request.default_namespace.clone(),
                        renders_upgrade: true,
                        ..HelmOptions::default()
                    };
                    self.add_root(
                        request,
                        RenderSpec::new(source(), directory, Renderer::Helm(options.into())),
                        &file,
                        RootOrder::Other,
                    );
                }
            } else if !seen.insert(file.clone()) {
                continue;
            } else if let Some(files) = files_by_kustomization.get(file) {
                // Each member of a cycle is used by another, and none may be skipped for that.
                let is_cyclic = || {
                    files
                        .iter()
                        .skip(1)
                        .filter_map(|it| files_by_kustomization.get(it))
                        .any(|it| it.contains(file))
                };
                let list_dependents = || {
                    let dependents = files_by_kustomization
                        .iter()
                        .filter(|(it, files)| **it != file && files.contains(file));
                    Vec::from_iter(dependents.map(|(it, _)| it.as_path()))
                };
                let is_root = |document: &Node| {
                    document["kind"].text() != "Component"
                        && (!used_files.contains(file)
                            || has_overridden_floating_tag(document, list_dependents, request))
                };
                if is_requested
                    || has_document(request, file, is_root)
                    || (!used_files.contains(file) && !has_document(request, file, |_| true))
                    || is_cyclic()
                {
                    let order = match files.iter().any(|it| deployer_files.contains(it)) {
                        true => RootOrder::Deployers,
                        false => RootOrder::Other,
                    };
                    self.add_root(request, candidate.build_kustomize_spec(), file, order);
                }
            } else if let Some(path) = find_helmfile(file) {
                if path == file || seen.insert(path.to_owned()) {
                    let spec = RenderSpec::new(source(), path, Renderer::Command(Vec::new()));
                    self.add_root(request, spec, file, RootOrder::Other);
                }
            } else if is_requested || !used_files.contains(file) {
                if file.ends_with(SKAFFOLD_FILE) {
                    self.add_skaffold_config(file);
                }
                let renderer = Renderer::File {
                    is_discovered: !is_requested,
                };
                self.add_root(
                    request,
                    RenderSpec::new(source(), file, renderer),
                    file,
                    RootOrder::File,
                );
            }
        }
    }

    /// Adds one root for each cluster whose `from` contains `file`.
    fn add_root(
        &mut self,
        request: &RepositoryRequest,
        spec: RenderSpec,
        file: &Path,
        order: RootOrder,
    ) {
        for cluster in request.list_clusters(file) {
            let destination = Destination {
                cluster,
                namespace: None,
            };
            self.roots
                .push(Root::new(request, spec.clone(), file, destination, order));
        }
    }

    fn add_skaffold_config(&mut self, file: &Path) {
        let text = read_text(file);
        for config in parse_documents(&text).unwrap_or_default() {
            let profiles = config["profiles"].items().iter().chain([&config]);
            let artifacts = profiles.flat_map(|profile| profile["build"]["artifacts"].items());
            self.built_repositories
                .extend(artifacts.map(|it| normalize_repository(it["image"].text())));
        }
    }
}

impl Candidate {
    fn build_kustomize_spec(&self) -> RenderSpec {
        let directory = self.file.parent().unwrap_or(&self.file);
        RenderSpec::new(
            Source::Local(self.working_tree.to_path_buf()),
            directory,
            Renderer::Kustomize(Box::default()),
        )
    }
}

fn has_document(
    request: &RepositoryRequest,
    file: &Path,
    predicate: impl Fn(&Node) -> bool,
) -> bool {
    parse_documents(&request.read_text(file))
        .unwrap_or_default()
        .iter()
        .any(predicate)
}

/// Whether a dependent kustomization replaces a floating tag that `kustomization` sets. The overlay can
/// be deployed too, and no other render would show its tag.
fn has_overridden_floating_tag<'a>(
    kustomization: &Node,
    list_dependents: impl Fn() -> Vec<&'a Path>,
    request: &RepositoryRequest,
) -> bool {
    kustomization["images"].items().iter().any(|entry| {
        let tag = entry["newTag"].text();
        let is_floating = !tag.is_empty()
            && entry["digest"].is_null()
            && request.floating_tags.is_floating(&format!("image:{tag}"));
        let overrides_entry = |dependent: &Node| {
            let mut names = dependent["images"]
                .items()
                .iter()
                .map(|it| it["name"].text());
            names.any(|name| name == entry["name"].text() || name == entry["newName"].text())
        };
        is_floating
            && list_dependents()
                .iter()
                .any(|file| has_document(request, file, overrides_entry))
    })
}
