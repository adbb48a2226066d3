//! Finds the edits that pin images in a repository.
//!
//! `candidates` proposes edits for each image, `search` renders them in batches, and `comparison`
//! reports what each render changed. An edit is kept only if that is nothing but the expected images.

mod candidates;
mod comparison;
mod generator_files;
mod helm_values;
mod marker;
mod objects;
mod overrides;
mod search;
mod sites;

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
};

use super::{Repository, RepositoryRequest, Unit, placeholder::apply_defaults, trial::Trial};
use crate::{
    util::diagnostic::Diagnostic,
    workload::{id::Workload, pod_spec::ContainerImage},
};

/// One image of one workload, as a unit deploys it.
pub struct DeployedImage {
    pub unit_index: usize,
    pub namespace: String,
    pub workload: Workload,
    pub container: ContainerImage,
}

/// The reference that an image may be changed to.
#[derive(Clone)]
pub struct Pin {
    /// `NAME:TAG@DIGEST`.
    pub reference: String,
    /// If `false`, no edit is sought, but one for another image may change this one too.
    pub is_required: bool,
}

/// The content of a file before and after its edits.
pub struct FileEdit {
    pub before: String,
    pub after: String,
}

#[derive(Default)]
pub struct EditPlan {
    pub files: BTreeMap<PathBuf, FileEdit>,
    /// By index into `Editor::images`, each required pin that `files` does not make.
    pub rejections: BTreeMap<usize, Rejection>,
}

/// Why an image is not edited. It names no rendered value, which can be a secret.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Rejection {
    #[error("an edit of {file} {effect}")]
    SideEffect { file: String, effect: SideEffect },
    #[error("{file} is outside the path of --write, so polexc cannot tell what else uses it")]
    OutsidePath { file: String },
    #[error("no value that polexc can edit sets it; it comes from {file}:{line}")]
    NoEffect { file: String, line: usize },
}

/// What an edit does besides pinning the expected images.
#[derive(Debug, Clone, thiserror::Error)]
pub enum SideEffect {
    #[error(
        "is shared with {0}, whose digest is unknown or differs; name that workload too, or set the image separately"
    )]
    SharedImage(String),
    #[error("would also change {path} of {object}")]
    ChangedField { object: String, path: String },
    #[error("would make {path} of {object} invalid")]
    InvalidField { object: String, path: String },
    #[error("would change {path} of {object}, which a selector matches")]
    SelectedLabel { object: String, path: String },
    #[error("would add or remove objects")]
    ChangedObjects,
    #[error("would make the render of {0} fail")]
    FailedRender(String),
    #[error("would violate the values schema of {0}")]
    InvalidValues(String),
    #[error("cannot be verified, because {0} does not render")]
    Unverifiable(String),
    #[error("is not possible: {0}")]
    Uneditable(String),
}

/// A rendered repository, and the request that renders it again with edits.
pub struct Editor {
    request: RepositoryRequest,
    pub repository: Repository,
    pub images: Vec<DeployedImage>,
    /// The range of `images` for each unit.
    image_ranges: Vec<Range<usize>>,
}

impl Editor {
    pub fn read_repository(mut request: RepositoryRequest) -> Result<Self, Diagnostic> {
        request.trial = Some(Trial::default());
        let repository = request.read_repository()?;
        let (mut images, mut image_ranges) = (Vec::new(), Vec::new());
        for (unit_index, unit) in repository.units.iter().enumerate() {
            let start = images.len();
            // `iter_workloads` omits unresolved images, and a comparison needs all of them.
            let workloads = unit.get_manifests().workloads.iter();
            for (object, resolved) in workloads.zip(repository.iter_workloads(unit)) {
                images.extend(object.images.iter().map(|container| DeployedImage {
                    unit_index,
                    namespace: resolved.namespace.clone(),
                    workload: object.id.clone(),
                    container: ContainerImage {
                        image: apply_defaults(container.image.trim()).into_owned(),
                        ..container.clone()
                    },
                }));
            }
            image_ranges.push(start..images.len());
        }
        Ok(Self {
            request,
            repository,
            images,
            image_ranges,
        })
    }

    pub fn get_unit(&self, image: &DeployedImage) -> &Unit {
        &self.repository.units[image.unit_index]
    }

    /// Whether the unit of `image` starts from the canonical `path`, or has its own file there.
    pub fn is_deployed_from(&self, image: &DeployedImage, path: &Path) -> bool {
        let unit = self.get_unit(image);
        unit.root_file.starts_with(path) || unit.get_file().starts_with(path)
    }

    /// `pins` is keyed by index into `images`. Only files under the canonical `root` are edited.
    pub fn plan_edits(
        &mut self,
        pins: &BTreeMap<usize, Pin>,
        root: &Path,
    ) -> Result<EditPlan, Diagnostic> {
        search::find_edits(self, pins, root)
    }

    /// Formats `[CLUSTER/]NAMESPACE/KIND/NAME`.
    pub fn format_workload(&self, image: &DeployedImage) -> String {
        let cluster = self
            .get_unit(image)
            .get_cluster()
            .map(|it| format!("{it}/"));
        format!(
            "{}{}/{}",
            cluster.unwrap_or_default(),
            image.namespace,
            image.workload
        )
    }
}
