//! One render, deployed to one destination.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    CHART_FILE,
    manifests::{Manifests, Resource},
    paths::{find_working_tree, format_relative_path},
    render::{Rendered, Target},
    spec::{RenderSpec, Renderer},
    unjudged::Cause,
};

pub struct Unit {
    pub(super) spec: Arc<RenderSpec>,
    pub(super) rendered: Arc<Rendered>,
    pub(super) destination: Destination,
    /// The file of the root that it was reached from.
    pub(super) root_file: Arc<Path>,
    /// The object that deploys it. A root has none.
    pub(super) deployer: Option<ResourceRef>,
    /// The ConfigMaps and Secrets that its deployer reads, in descending precedence.
    pub(super) data_sources: Vec<ResourceRef>,
    /// What is unknown about its deployer.
    pub(super) unjudged: Vec<(Cause, String)>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Destination {
    pub cluster: Option<String>,
    /// For the objects that name none.
    pub namespace: Option<String>,
}

/// A resource in a unit's manifests.
#[derive(Clone)]
pub(super) struct ResourceRef {
    pub unit: Arc<Unit>,
    pub index: usize,
}

impl Unit {
    pub fn get_cluster(&self) -> Option<&str> {
        self.destination.cluster.as_deref()
    }

    pub fn get_target(&self) -> &Target {
        &self.rendered.usage.target
    }

    /// Returns the local file that identifies the unit across revisions.
    pub fn get_file(&self) -> PathBuf {
        let inherited = || match &self.deployer {
            Some(deployer) => deployer.unit.get_file(),
            None => self.root_file.to_path_buf(),
        };
        self.get_target().find_file().unwrap_or_else(inherited)
    }

    /// Returns the local files that can set one of its images.
    pub fn list_files(&self) -> Vec<&Path> {
        let own_file =
            matches!(self.spec.renderer, Renderer::File { .. }).then_some(&self.spec.path);
        let files = own_file.into_iter().chain(&self.rendered.usage.files);
        files.map(PathBuf::as_path).collect()
    }

    /// Returns the argument for `pin --write` that covers the unit: the working directory if that
    /// contains its root, or else its working tree. `None` if its manifests come from no file.
    pub fn find_edit_root(&self) -> Option<String> {
        let is_generated = matches!(self.spec.renderer, Renderer::Stdin | Renderer::Command(_));
        if is_generated || !self.root_file.is_file() {
            return None;
        }
        Some(
            match Path::new(&format_relative_path(&self.root_file)).is_relative() {
                true => ".".to_owned(),
                false => format_relative_path(&find_working_tree(&self.root_file)),
            },
        )
    }

    /// Returns the local files that it reads, and the directories of which it may read any file.
    pub(super) fn iter_input_paths(&self) -> impl Iterator<Item = &Path> {
        let directories = self.rendered.usage.directories.iter().map(PathBuf::as_path);
        let files = self.list_files().into_iter();
        files
            .chain(directories)
            .chain(self.iter_chart_directories())
    }

    /// Includes local dependencies, and the charts of a kustomization.
    pub(super) fn iter_chart_directories(&self) -> impl Iterator<Item = &Path> {
        let own_directory = match self.get_target() {
            Target::Chart(directory) => directory.as_deref(),
            _ => None,
        };
        let files = self.rendered.usage.files.iter();
        let chart_files = files.filter(|file| file.ends_with(CHART_FILE));
        chart_files
            .filter_map(|file| file.parent())
            .chain(own_directory)
    }

    /// Returns the unit, then the one that has its deployer, and so on.
    pub(super) fn iter_ancestry(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |unit| Some(&*unit.deployer.as_ref()?.unit))
    }

    pub fn is_from_command(&self) -> bool {
        self.rendered.usage.has_run_command
    }

    pub fn has_failed(&self) -> bool {
        self.rendered.error.is_some()
    }

    pub(super) fn get_manifests(&self) -> &Manifests {
        &self.rendered.manifests
    }
}

impl ResourceRef {
    pub fn get_resource(&self) -> &Resource {
        &self.unit.get_manifests().resources[self.index]
    }

    pub fn get_namespace<'a>(&'a self, default_namespace: &'a str) -> &'a str {
        match self.get_resource().get_namespace() {
            "" => self
                .unit
                .destination
                .namespace
                .as_deref()
                .unwrap_or(default_namespace),
            namespace => namespace,
        }
    }

    /// Formats `NAMESPACE/KIND/NAME`.
    pub fn format_id(&self, default_namespace: &str) -> String {
        let resource = self.get_resource();
        resource
            .kind
            .format_id(self.get_namespace(default_namespace), resource.get_name())
    }
}
