//! Compares what two revisions of a repository could not render.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::WalkBuilder;

use super::{
    Repository, Target, Unit,
    discover::DEPLOYER_GROUPS,
    fingerprint::list_files,
    paths::{canonicalize_path, read_text},
    repository::ReadError,
    spec::Renderer,
};
use crate::{
    cache::compute_sha256,
    util::{diagnostic::Diagnostic, pattern::NamePattern},
};

/// Identifies a unit across revisions: its deployer's ID or else its file, and its cluster.
type UnitId = (String, Option<String>);

impl Repository {
    /// Maps a path of this revision to the working tree.
    pub fn to_working_tree_path(&self, path: &Path) -> PathBuf {
        let export = self.export.as_ref();
        export.map_or_else(|| path.to_owned(), |it| it.to_working_tree_path(path))
    }

    /// Removes and returns the errors that `base` has with the same inputs.
    /// Keeps those for which `is_touched` is true.
    pub fn take_unchanged_errors(
        &mut self,
        base: &Self,
        mut is_touched: impl FnMut(&ReadError) -> bool,
    ) -> Vec<Diagnostic> {
        if self.errors.is_empty() {
            return Vec::new();
        }
        let base_hashes: HashSet<_> = base.errors.iter().map(|it| base.hash_inputs(it)).collect();
        let (unchanged, changed) =
            std::mem::take(&mut self.errors)
                .into_iter()
                .partition(|error| {
                    base_hashes.contains(&self.hash_inputs(error)) && !is_touched(error)
                });
        self.errors = unchanged;
        let diagnostics = self.list_errors();
        self.errors = changed;
        diagnostics
    }

    /// Returns the errors of the units that `other` renders.
    pub fn list_errors_absent_from(&self, other: &Self) -> Vec<Diagnostic> {
        if self.errors.is_empty() {
            return Vec::new();
        }
        let mut rendered_ids: HashSet<_> =
            other.units.iter().map(|it| other.get_unit_id(it)).collect();
        rendered_ids = &rendered_ids - &other.list_failed_ids();
        let mut result = self.clone();
        result.errors.retain(|error| {
            error
                .get_unit()
                .is_some_and(|it| rendered_ids.contains(&self.get_unit_id(it)))
        });
        result.list_errors()
    }

    /// Returns a copy without the units that fail in only one of the two revisions, and without what those deploy.
    pub fn remove_incomparable_units(&self, other: &Self) -> Self {
        let failed_ids = &self.list_failed_ids() ^ &other.list_failed_ids();
        let mut result = self.clone();
        result.units.retain(|unit| {
            failed_ids.is_empty()
                || unit
                    .iter_ancestry()
                    .all(|it| !failed_ids.contains(&self.get_unit_id(it)))
        });
        result
    }

    /// Describes the files and deployers that lead to `unit`, in the same way for every revision.
    pub fn describe_source(&self, unit: &Unit) -> String {
        let describe_unit = |unit: &Unit| {
            let deployer = unit
                .deployer
                .as_ref()
                .map(|it| it.format_id(&self.default_namespace));
            format!(
                "{:?} {deployer:?}\n",
                self.to_working_tree_path(&unit.get_file())
            )
        };
        unit.iter_ancestry().map(describe_unit).collect()
    }

    /// Returns the files that renders read besides manifests: values, generator inputs and the content of charts.
    /// Omits the renders of a root for which `is_included` is false.
    pub fn list_supporting_files(&self, is_included: impl Fn(&Path) -> bool) -> BTreeSet<PathBuf> {
        let (mut files, mut charts) = (BTreeSet::new(), BTreeSet::new());
        let renders = self
            .units
            .iter()
            .filter(|it| !it.rendered.usage.files.is_empty());
        for unit in renders.filter(|unit| is_included(&unit.root_file)) {
            files.extend(unit.rendered.usage.files.iter().cloned());
            charts.extend(unit.iter_chart_directories());
        }
        for directory in charts {
            let mut walk = WalkBuilder::new(directory);
            walk.standard_filters(false)
                .filter_entry(|entry| entry.file_name() != ".git");
            files.extend(walk.build().flatten().map(ignore::DirEntry::into_path));
        }
        files
    }

    /// Returns `list_input_paths` without the plain files that turned out to be no manifests.
    pub fn list_deployed_paths(&self) -> HashSet<PathBuf> {
        let is_deployed = |unit: &&Arc<Unit>| {
            let manifests = unit.get_manifests();
            unit.deployer.is_some()
                || *unit.get_target() != Target::Other
                || unit.has_failed()
                || manifests.object_count + manifests.errors.len() > 0
        };
        let paths = self
            .units
            .iter()
            .filter(is_deployed)
            .flat_map(|unit| unit.iter_input_paths());
        paths.map(|path| self.to_working_tree_path(path)).collect()
    }

    fn list_failed_ids(&self) -> HashSet<UnitId> {
        let units = self.errors.iter().filter_map(ReadError::get_unit);
        units.map(|unit| self.get_unit_id(unit)).collect()
    }

    fn get_unit_id(&self, unit: &Unit) -> UnitId {
        let name = match &unit.deployer {
            Some(deployer) => deployer.format_id(&self.default_namespace),
            None => self
                .to_working_tree_path(&unit.root_file)
                .display()
                .to_string(),
        };
        (name, unit.get_cluster().map(str::to_owned))
    }

    /// Equal hashes in two revisions mean that the change between them did not touch what failed.
    fn hash_inputs(&self, error: &ReadError) -> String {
        let text = match error {
            ReadError::Render(unit, _) => self.describe_unit(unit),
            ReadError::File(None, diagnostic) => self.describe_file(&get_error_path(diagnostic)),
            ReadError::File(Some(unit), diagnostic) => {
                let path = get_error_path(diagnostic);
                match unit.list_files().contains(&&*path) {
                    true => format!("{:?} {}", self.get_unit_id(unit), self.describe_file(&path)),
                    // The file is in a fetched source, which the spec identifies.
                    false => self.describe_unit(unit),
                }
            }
        };
        compute_sha256(text.as_bytes())
    }

    fn describe_unit(&self, unit: &Unit) -> String {
        let mut spec = format!("{:?}", unit.spec);
        if let Some(export) = &self.export {
            let [root, working_tree] =
                [&export.root, &export.working_tree].map(|it| format!("{it:?}"));
            spec = spec.replace(root.trim_matches('"'), working_tree.trim_matches('"'));
        }
        let objects = unit.deployer.iter().chain(&unit.data_sources);
        let objects = Vec::from_iter(objects.map(|it| it.get_resource().object.to_string()));
        let paths = BTreeSet::from_iter(unit.iter_input_paths());
        let files = BTreeSet::from_iter(paths.into_iter().flat_map(list_files));
        let files = BTreeSet::from_iter(files.iter().map(|file| self.describe_file(file)));
        format!("{:?} {spec} {objects:?} {files:?}", self.get_unit_id(unit))
    }

    fn describe_file(&self, path: &Path) -> String {
        // A file that cannot be read has no content in either revision.
        let content = path.is_file().then(|| fs::read(path).ok()).flatten();
        let digest = content.map(|bytes| compute_sha256(&bytes));
        format!("{:?} {digest:?}", self.to_working_tree_path(path))
    }
}

/// Does not follow a symlink, which can be the cause of the error.
fn get_error_path(diagnostic: &Diagnostic) -> PathBuf {
    canonicalize_path("".as_ref()).join(&diagnostic.file)
}

impl ReadError {
    pub fn can_hide_deployer(&self) -> bool {
        match self {
            Self::File(_, diagnostic) => {
                let text = read_text(&get_error_path(diagnostic));
                DEPLOYER_GROUPS.iter().any(|group| text.contains(group))
            }
            Self::Render(unit, _) => find_release_namespace(unit).is_none(),
        }
    }

    pub fn can_hide_workload(&self, namespaces: &NamePattern) -> bool {
        let namespace = self.get_unit().and_then(find_release_namespace);
        namespace.is_none_or(|it| namespaces.matches(it))
    }

    fn get_unit(&self) -> Option<&Unit> {
        match self {
            Self::File(unit, _) => unit.as_deref(),
            Self::Render(unit, _) => Some(unit),
        }
    }
}

/// Returns `None` unless `unit` is a HelmRelease whose spec is valid.
fn find_release_namespace(unit: &Unit) -> Option<&str> {
    match &unit.spec.renderer {
        Renderer::Helm(options) if unit.deployer.is_some() => Some(&options.namespace),
        _ => None,
    }
}
