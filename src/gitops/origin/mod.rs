//! Finds the line in the repository that sets a rendered image, or declares a deployer.

mod file_index;
mod scalars;
mod selection;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

pub(super) use self::file_index::{Declaration, FileIndex};
use self::{file_index::Document, scalars::Scalar};
use super::{
    Target, Unit,
    paths::{format_relative_path, read_text},
    render::kustomize::is_kustomization,
    spec::Renderer,
    unit::ResourceRef,
};
use crate::workload::pod_spec::ContainerImage;

/// A line of a file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Location {
    pub path: PathBuf,
    pub line: usize,
}

impl Location {
    fn new(path: &Path, line: u32) -> Self {
        Self {
            path: path.to_owned(),
            line: line as usize,
        }
    }

    pub fn format_file(&self) -> String {
        format_relative_path(&self.path)
    }
}

impl Unit {
    /// Returns where `image` is set for the object `id` (`kind/name`). Without a match, returns the
    /// unit's own location. `line` is the object's line in the unit's manifests.
    pub fn locate_image(&self, id: &str, image: Option<&ContainerImage>, line: u32) -> Location {
        let line = image.map_or(line, |image| image.line);
        let template = self.get_manifests().find_template(line);
        let chart_directory = match (&self.spec.renderer, template, self.get_target()) {
            (Renderer::File { .. }, ..) | (Renderer::Stdin, None, _) => {
                return Location::new(&self.root_file, line);
            }
            (Renderer::Stdin, Some(template), _) => match find_piped_chart(template) {
                None => return Location::new(template.as_ref(), 1),
                directory => directory,
            },
            (.., Target::Chart(directory)) => directory.clone(),
            _ => None,
        };
        let template = chart_directory
            .as_ref()
            .zip(template)
            .and_then(|(directory, template)| Some(directory.join(template.split_once('/')?.1)));
        let origin = image.and_then(|image| {
            let find_in_template = |text: &str| find_template_line(template.as_ref()?, text);
            let piped_values = chart_directory
                .as_ref()
                .filter(|_| self.spec.renderer == Renderer::Stdin)
                .map(|it| it.join("values.yaml"));
            find_in_template(&image.image)
                .or_else(|| {
                    selection::select_origin(&self.list_layers(id, piped_values), id, image)
                })
                .or_else(|| find_in_template("image:").filter(|_| self.deployer.is_none()))
        });
        origin.unwrap_or_else(|| self.locate_definition())
    }

    /// Returns the declaration of the unit's deployer, or else its root file.
    pub(super) fn locate_definition(&self) -> Location {
        let root = || Location::new(&self.root_file, 1);
        self.deployer
            .as_ref()
            .map_or_else(root, ResourceRef::locate_declaration)
    }

    fn get_file_index(&self) -> &FileIndex {
        self.rendered
            .file_index
            .get_or_init(|| FileIndex::new(self.list_files()).into())
    }

    /// Returns the scalars of each input that can set an image of `id`, in descending precedence.
    fn list_layers(&self, id: &str, extra_file: Option<PathBuf>) -> Vec<(PathBuf, Vec<Scalar>)> {
        let (kind, name) = id.split_once('/').unwrap_or_default();
        let kind = kind.split('.').next().unwrap_or(kind);
        let read_resource = |resource: &ResourceRef| {
            let declarations = resource.list_declarations().into_iter();
            Vec::from_iter(declarations.map(|it| {
                resource
                    .unit
                    .get_file_index()
                    .read_layer(&it.path, |document| {
                        it.line
                            .is_none_or(|line| line == document.line)
                            .then_some(usize::MAX)
                    })
            }))
        };
        let mut layers = Vec::from_iter(
            self.deployer
                .iter()
                .chain(&self.data_sources)
                .flat_map(read_resource),
        );
        let score_document = |document: &Document| match &*document.name {
            _ if document.api_version.is_none()
                || ["Kustomization", "Component"].contains(&&*document.kind) =>
            {
                Some(usize::MAX)
            }
            own_name if document.kind.eq_ignore_ascii_case(kind) => score_name(own_name, name),
            _ => (document.api_version.as_deref() == Some("builtin")).then_some(usize::MAX),
        };
        // The index spares parsing the files that have only other objects.
        let is_relevant = |it: &&Declaration| {
            it.name.is_empty()
                || it.kind.ends_with("Transformer")
                || it.kind.ends_with("Generator")
                || (it.kind.eq_ignore_ascii_case(kind) && score_name(&it.name, name).is_some())
        };
        let relevant_files: HashSet<_> = self
            .get_file_index()
            .declarations
            .iter()
            .filter(is_relevant)
            .map(|it| &*it.path)
            .collect();
        let files = self
            .list_files()
            .into_iter()
            .filter(|file| is_kustomization(file) || relevant_files.contains(file));
        let files = files.chain(extra_file.as_deref());
        layers.extend(files.map(|file| self.get_file_index().read_layer(file, score_document)));
        // An outer deployer can patch or generate the inner one.
        let ancestors =
            std::iter::successors(self.deployer.as_ref(), |it| it.unit.deployer.as_ref());
        layers.extend(ancestors.skip(1).take(1).flat_map(read_resource));
        layers
    }
}

impl ResourceRef {
    pub fn locate_declaration(&self) -> Location {
        // The last one is the object itself, and the others patch it.
        match self.list_declarations().pop() {
            Some(declaration) => Location::new(&declaration.path, declaration.line.unwrap_or(1)),
            None if self.unit.spec.renderer == Renderer::Stdin => {
                Location::new(&self.unit.root_file, self.get_resource().line)
            }
            None => self
                .find_template()
                .map_or_else(|| self.unit.locate_definition(), |it| Location::new(&it, 1)),
        }
    }

    /// Returns the local chart template that rendered it.
    fn find_template(&self) -> Option<PathBuf> {
        let Target::Chart(Some(directory)) = self.unit.get_target() else {
            return None;
        };
        let name = self
            .unit
            .get_manifests()
            .find_template(self.get_resource().line)?;
        Some(directory.join(name.split_once('/')?.1)).filter(|it| it.is_file())
    }

    /// Returns the documents that can be this resource or a patch of it, in descending precedence.
    pub(super) fn list_declarations(&self) -> Vec<Declaration> {
        let resource = self.get_resource();
        let declarations = self
            .unit
            .get_file_index()
            .list_candidates(resource.kind.into(), resource.get_name());
        let score = |it: &Declaration| {
            let has_other_namespace =
                !it.namespace.is_empty() && it.namespace != resource.get_namespace();
            Some((
                score_name(&it.name, resource.get_name())?,
                !has_other_namespace,
            ))
        };
        let best_score = declarations.iter().copied().filter_map(score).max();
        declarations
            .into_iter()
            .filter(|it| best_score.is_some() && score(it) == best_score)
            .cloned()
            .collect()
    }
}

/// An overlay can add a prefix or suffix to `declared`, and a variable can replace it.
fn score_name(declared: &str, rendered: &str) -> Option<usize> {
    rendered
        .contains(declared)
        .then_some(declared.len())
        .or(declared.contains('$').then_some(0))
}

/// Helm's comment starts with the chart's name, and does not say where the chart is.
fn find_piped_chart(template: &str) -> Option<PathBuf> {
    let (chart, relative) = template.split_once('/')?;
    let directories = [
        chart.into(),
        Path::new("charts").join(chart),
        PathBuf::new(),
    ];
    directories
        .into_iter()
        .find(|directory| directory.join(relative).is_file())
}

/// A template is not YAML, so `word` is searched for in the lines that have an `image` key.
fn find_template_line(template: &Path, word: &str) -> Option<Location> {
    let has_word = |line: &str| {
        let mut words = line.split([' ', '"', '\'', ',', '{', '}']);
        !line.trim_start().starts_with('#') && line.contains("image:") && words.any(|it| it == word)
    };
    let index = read_text(template).lines().position(has_word)?;
    Some(Location::new(template, index as u32 + 1))
}
