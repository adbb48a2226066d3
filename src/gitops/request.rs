//! What to read of a repository, and how.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Repository,
    absent_paths::list_absent_paths,
    discover,
    graph::render_graph,
    paths::{canonicalize_path, find_working_tree},
    render::RenderContext,
    spec::Capabilities,
    trial::Trial,
    walk::Exclusions,
};
use crate::{
    cache::Cache,
    fetch::{FetchOptions, Fetcher},
    image::FloatingTags,
    util::{diagnostic::Diagnostic, timeouts::Timeouts},
    workload::judged_kinds::JudgedKinds,
};

/// Every path but those in `paths` is canonical.
pub struct RepositoryRequest {
    pub paths: Vec<PathBuf>,
    /// Whether `paths` stands for all that the settings describe, including charts and commands.
    pub is_complete: bool,
    pub default_namespace: String,
    pub floating_tags: FloatingTags,
    pub kinds: JudgedKinds,
    pub exclusions: Exclusions,
    pub charts: Vec<ListedChart>,
    pub commands: Vec<ListedCommand>,
    pub allows_commands: bool,
    /// The working directory of `commands`.
    pub settings_directory: PathBuf,
    /// Directories that manifests may reference, besides the working trees of `paths`.
    pub allowed_paths: Vec<PathBuf>,
    pub clusters: BTreeMap<String, ClusterRequest>,
    /// From `--cluster-name`. The other clusters are still rendered, because their Applications can
    /// deploy to this one.
    pub selected_cluster: Option<String>,
    pub timeouts: Timeouts,
    /// Keeps each workload's whole document, to compare it with another revision's.
    pub keeps_documents: bool,
    /// The `BASE` of `diff`, which the working tree also stands for.
    pub base_revision: Option<String>,
    pub export: Option<Export>,
    pub trial: Option<Trial>,
    pub cache: Arc<Cache>,
    pub fetcher: Arc<Fetcher>,
}

pub struct ClusterRequest {
    pub roots: Vec<PathBuf>,
    pub capabilities: Capabilities,
}

/// An entry of `manifests.charts`.
pub struct ListedChart {
    pub directory: PathBuf,
    pub release: String,
    pub namespace: String,
    pub values_files: Vec<PathBuf>,
    pub cluster: Option<String>,
}

/// An entry of `manifests.commands`.
pub struct ListedCommand {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    pub cluster: Option<String>,
}

/// A copy of another commit that is read in place of `working_tree`.
#[derive(Debug, Clone)]
pub struct Export {
    pub root: PathBuf,
    pub working_tree: PathBuf,
}

impl Export {
    /// Returns the copy of `path`, or `path` if it is outside the working tree.
    pub fn to_exported_path(&self, path: &Path) -> PathBuf {
        replace_prefix(path, &self.working_tree, &self.root)
    }

    /// The inverse of `to_exported_path`.
    pub fn to_working_tree_path(&self, path: &Path) -> PathBuf {
        replace_prefix(path, &self.root, &self.working_tree)
    }
}

fn replace_prefix(path: &Path, old_prefix: &Path, new_prefix: &Path) -> PathBuf {
    match path.strip_prefix(old_prefix) {
        Ok(rest) => new_prefix.components().chain(rest.components()).collect(),
        Err(_) => path.to_owned(),
    }
}

impl RepositoryRequest {
    /// Returns a request with default settings that opens no connection.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let cache = Arc::new(Cache::new(None));
        let timeouts = Timeouts::default();
        let options = FetchOptions {
            mirrors: Vec::new(),
            is_offline: true,
            timeout: timeouts.fetch,
        };
        Self {
            paths,
            is_complete: false,
            default_namespace: "default".to_owned(),
            floating_tags: FloatingTags::default(),
            kinds: JudgedKinds::default(),
            exclusions: Exclusions::default(),
            charts: Vec::new(),
            commands: Vec::new(),
            allows_commands: false,
            settings_directory: PathBuf::from("."),
            allowed_paths: Vec::new(),
            clusters: BTreeMap::new(),
            selected_cluster: None,
            timeouts,
            trial: None,
            keeps_documents: false,
            base_revision: None,
            export: None,
            fetcher: Arc::new(Fetcher::new(cache.clone(), options)),
            cache,
        }
    }

    pub fn read_repository(&self) -> Result<Repository, Diagnostic> {
        let context = RenderContext::new(self);
        let mut discovery = discover::discover_roots(&context)?;
        let units = render_graph(&context, std::mem::take(&mut discovery.roots));
        self.cache.prune_unused();
        let mut repository = Repository::new(self, discovery, units);
        repository.add_absent_paths(&self.paths, &list_absent_paths(self)?);
        Ok(repository)
    }

    pub(super) fn list_readable_roots(&self) -> Vec<PathBuf> {
        let paths = self.paths.iter().map(|path| canonicalize_path(path));
        let mut roots: Vec<_> = paths.map(|path| find_working_tree(&path)).collect();
        roots.extend(self.allowed_paths.iter().cloned());
        roots.dedup();
        roots
    }

    /// Returns the copy of a working tree's `path` if an export is read, or else `path`.
    pub(super) fn map_to_export(&self, path: &Path) -> PathBuf {
        let export = self.export.as_ref();
        export.map_or_else(|| path.to_owned(), |it| it.to_exported_path(path))
    }

    /// Returns each cluster whose `from` contains `path`, or one `None`.
    pub(super) fn list_clusters(&self, path: &Path) -> Vec<Option<String>> {
        let owners = self
            .clusters
            .iter()
            .filter(|(_, it)| it.roots.iter().any(|root| path.starts_with(root)));
        let names: Vec<_> = owners.map(|(name, _)| Some(name.clone())).collect();
        if names.is_empty() { vec![None] } else { names }
    }

    pub fn is_selected(&self, cluster: Option<&str>) -> bool {
        cluster
            .zip(self.selected_cluster.as_deref())
            .is_none_or(|(own, selected)| own == selected)
    }

    pub(super) fn get_capabilities(&self, cluster: Option<&str>) -> Capabilities {
        let cluster = cluster.or(self.selected_cluster.as_deref());
        let settings = cluster.and_then(|name| self.clusters.get(name));
        settings
            .map(|it| it.capabilities.clone())
            .unwrap_or_default()
    }
}
