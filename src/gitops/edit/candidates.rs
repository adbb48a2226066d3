//! Proposes edits that may pin an image, the most local first.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::{
    DeployedImage, Editor, Pin,
    generator_files::list_generator_files,
    helm_values::ValueCandidates,
    overrides::{build_entry, list_deployer_overrides},
    sites::{Query, SiteIndex, normalize_words},
};
use crate::{
    gitops::{
        CHART_FILE, Target, Unit,
        json::ValueExt,
        manifests::ResourceKind,
        paths::read_text,
        render::{RenderContext, kustomize::is_kustomization},
        spec::Renderer,
        unit::ResourceRef,
    },
    image::ImageReference,
    util::once_map::OnceMap,
    yaml::{
        edit::{Edit, Segment},
        parser::parse_documents,
    },
};

/// Each candidate that fails costs one render of the image's unit.
pub const MAX_SITE_COUNT: usize = 4;

/// Edits of one file that only work together.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Candidate {
    pub file: PathBuf,
    pub edits: Vec<Edit>,
    pub digest: String,
}

/// A value in a file, which need not exist yet.
#[derive(Clone)]
pub struct FileValue {
    pub file: PathBuf,
    pub path: Vec<Segment>,
    pub value: Value,
}

/// A file, or one of its documents by index.
type Layer = (PathBuf, Option<usize>);

pub struct Proposer<'a> {
    editor: &'a Editor,
    context: RenderContext<'a>,
    pub tokens: HashSet<&'a str>,
    site_indexes: OnceMap<PathBuf, Arc<SiteIndex>>,
    /// Each with its line.
    documents: OnceMap<PathBuf, Arc<[(u32, Value)]>>,
}

/// Returns the candidates of each required pin, with the index of its image.
pub fn propose_candidates(
    editor: &Editor,
    pins: &BTreeMap<usize, Pin>,
) -> Vec<(usize, Vec<Candidate>)> {
    let proposer = Proposer::new(editor, pins);
    let required = Vec::from_iter(pins.iter().filter(|(_, pin)| pin.is_required));
    let get_image = |(index, _): &(&usize, &Pin)| &editor.images[**index];
    let groups = required
        .par_chunk_by(|left, right| get_image(left).unit_index == get_image(right).unit_index);
    let propose_for_unit = |group: &[(&usize, &Pin)]| {
        let unit = editor.get_unit(get_image(&group[0]));
        let values = matches!(unit.get_target(), Target::Chart(_))
            .then(|| proposer.context.render_merged_values(&unit.spec))
            .and_then(Result::ok)
            .map(|text| SiteIndex::from_text(&text, Path::new(""), &proposer.tokens));
        Vec::from_iter(group.iter().map(|it| {
            (
                *it.0,
                proposer.list_candidates(get_image(it), it.1, values.as_ref()),
            )
        }))
    };
    groups.flat_map_iter(propose_for_unit).collect()
}

impl FileValue {
    pub fn get_child(&self, key: &str) -> Self {
        self.build_child(key.into(), &self.value[key])
    }

    pub fn list_items(&self) -> Vec<Self> {
        let items = self.value.get_items().iter().enumerate();
        Vec::from_iter(items.map(|(index, it)| self.build_child(Segment::Index(index), it)))
    }

    pub fn build_child(&self, segment: Segment, value: &Value) -> Self {
        Self {
            file: self.file.clone(),
            path: [&self.path[..], &[segment]].concat(),
            value: value.clone(),
        }
    }

    pub fn build_candidate(&self, segment: Segment, value: Value, query: &Query) -> Candidate {
        let path = [&self.path[..], &[segment]].concat();
        Candidate {
            file: self.file.clone(),
            edits: vec![Edit { path, value }],
            digest: query.new.digest.to_owned(),
        }
    }
}

impl<'a> Proposer<'a> {
    pub fn new(editor: &'a Editor, pins: &'a BTreeMap<usize, Pin>) -> Self {
        let queries = pins
            .iter()
            .map(|(index, pin)| build_query(editor, &editor.images[*index], pin));
        Self {
            editor,
            context: RenderContext::new(&editor.request),
            tokens: queries.flat_map(|it| it.list_tokens()).collect(),
            site_indexes: OnceMap::default(),
            documents: OnceMap::default(),
        }
    }

    /// `release_values` has the sites of the unit's merged Helm values, if it is a release.
    pub fn list_candidates(
        &self,
        image: &DeployedImage,
        pin: &Pin,
        release_values: Option<&SiteIndex>,
    ) -> Vec<Candidate> {
        let (unit, query) = (
            self.editor.get_unit(image),
            &build_query(self.editor, image, pin),
        );
        let files = unit
            .list_files()
            .into_iter()
            .map(|it| (it.to_owned(), None));
        if let Renderer::File { .. } = unit.spec.renderer {
            return self.list_site_candidates(
                &Vec::from_iter(files),
                query,
                Some(image.container.line),
            );
        }
        let (own_files, shared_files): (Vec<_>, Vec<_>) =
            files.partition(|(file, _)| match unit.get_target() {
                Target::Kustomization(own_file) => file == own_file,
                Target::Chart(_) => !is_chart_file(file),
                Target::Other => false,
            });
        let overrides = [self.list_deployer_layers(unit), own_files].concat();
        let specs = self.list_deployer_specs(unit);
        let value_candidates =
            release_values.map(|it| self.list_value_candidates(unit, &specs, it, query));
        let ValueCandidates {
            replacements: mut candidates,
            additions,
        } = value_candidates.unwrap_or_default();
        candidates.extend(self.list_site_candidates(&overrides, query, None));
        let kustomization = match unit.get_target() {
            Target::Kustomization(file) => self.read_document(file, 0),
            _ => None,
        };
        let entries = kustomization.map(|it| it.get_child("images"));
        candidates.extend(entries.iter().map(|it| build_entry(it, query)));
        candidates.extend(additions);
        candidates.extend(self.list_site_candidates(&shared_files, query, None));
        // A name with a tag selects one of several tags of a repository.
        let tagged_entry = json!({"name": image.container.image, "newTag": query.format_version()});
        let entries = entries.filter(|_| !query.old.tag.is_empty());
        candidates
            .extend(entries.map(|it| it.build_candidate(Segment::Append, tagged_entry, query)));
        candidates.extend(
            specs
                .iter()
                .flat_map(|spec| list_deployer_overrides(unit, spec, query)),
        );
        candidates
    }

    /// Returns an empty document for a file that has none.
    pub fn read_document(&self, file: &Path, index: usize) -> Option<FileValue> {
        let value = self
            .read_documents(file)
            .get(index)
            .map(|(_, it)| it.clone())
            .unwrap_or_default();
        value["sops"].is_null().then(|| FileValue {
            file: file.to_owned(),
            path: vec![Segment::Index(index)],
            value,
        })
    }

    fn read_documents(&self, file: &Path) -> Arc<[(u32, Value)]> {
        self.documents.get_or_compute(file.to_owned(), || {
            let text = read_text(file);
            let documents = parse_documents(&text).unwrap_or_default();
            documents.iter().map(|it| (it.line, it.to_json())).collect()
        })
    }

    fn list_site_candidates(
        &self,
        layers: &[Layer],
        query: &Query,
        line: Option<u32>,
    ) -> Vec<Candidate> {
        let read_index = |(file, _): &Layer| {
            let build_index =
                || Arc::new(SiteIndex::from_text(&read_text(file), file, &self.tokens));
            self.site_indexes.get_or_compute(file.clone(), build_index)
        };
        let indexes = Vec::from_iter(layers.iter().map(read_index));
        let mut matches = Vec::new();
        for ((file, document), index) in layers.iter().zip(&indexes) {
            let own_matches = index.iter_matches(query, |site| {
                line.is_none_or(|it| it == site.line)
                    && document.is_none_or(|it| site.path[0] == Segment::Index(it))
            });
            matches.extend(own_matches.map(|(site, role)| (file, site, role)));
        }
        query.rank_matches(&mut matches);
        let candidates = matches.into_iter().filter_map(|(file, site, role)| {
            let edit = Edit {
                path: site.path.clone(),
                value: query.rewrite_site(site, role)?.into(),
            };
            Some(Candidate {
                file: file.clone(),
                edits: vec![edit],
                digest: query.new.digest.to_owned(),
            })
        });
        candidates.take(MAX_SITE_COUNT).collect()
    }

    /// Returns the documents that declare or patch `resource`, in descending precedence.
    fn list_declaration_layers(&self, resource: &ResourceRef) -> Vec<Layer> {
        let declarations = resource.list_declarations().into_iter();
        Vec::from_iter(declarations.map(|declaration| {
            let find_index = |line| {
                self.read_documents(&declaration.path)
                    .iter()
                    .position(|(it, _)| *it == line)
            };
            let index = declaration.line.and_then(find_index);
            (declaration.path, index)
        }))
    }

    /// Returns the unit's deployers, what they read, and the files that patch or generate them.
    fn list_deployer_layers(&self, unit: &Unit) -> Vec<Layer> {
        let mut layers = Vec::new();
        for unit in unit.iter_ancestry() {
            for resource in unit.deployer.iter().chain(&unit.data_sources) {
                let is_chart = matches!(resource.unit.get_target(), Target::Chart(_));
                let files = resource.unit.list_files().into_iter();
                layers.extend(
                    files
                        .filter(|it| is_chart || is_kustomization(it))
                        .map(|it| (it.to_owned(), None)),
                );
                layers.extend(self.list_declaration_layers(resource));
                let generator_files = list_generator_files(&self.context, &resource.unit.spec);
                layers.extend(generator_files.into_iter().map(|it| (it, None)));
            }
        }
        let mut seen = HashSet::new();
        layers.retain(|layer| seen.insert(layer.clone()));
        layers
    }

    /// Returns each `spec` of the unit's deployer, or of the template that generates it.
    fn list_deployer_specs(&self, unit: &Unit) -> Vec<FileValue> {
        let Some(deployer) = &unit.deployer else {
            return Vec::new();
        };
        let kind = <&str>::from(deployer.get_resource().kind);
        let is_generator = |it: &&ResourceRef| {
            matches!(
                it.get_resource().kind,
                ResourceKind::ApplicationSet | ResourceKind::ResourceSet
            )
        };
        let resources = [deployer]
            .into_iter()
            .chain(deployer.unit.deployer.iter().filter(is_generator));
        let layers = resources.flat_map(|it| self.list_declaration_layers(it));
        // `flux bootstrap` overwrites this file.
        let documents = layers
            .filter(|(file, _)| !file.ends_with("gotk-sync.yaml"))
            .filter_map(|(file, index)| self.read_document(&file, index?));
        let objects = documents.flat_map(|document| match document.value["kind"].get_text() {
            "ApplicationSet" => vec![document.get_child("spec").get_child("template")],
            "ResourceSet" => {
                let mut resources = document
                    .get_child("spec")
                    .get_child("resources")
                    .list_items();
                resources.retain(|it| it.value["kind"] == kind);
                resources
            }
            _ => vec![document],
        });
        objects.map(|it| it.get_child("spec")).collect()
    }
}

fn build_query<'a>(editor: &Editor, image: &'a DeployedImage, pin: &'a Pin) -> Query<'a> {
    let deployers = editor
        .get_unit(image)
        .iter_ancestry()
        .filter_map(|it| it.deployer.as_ref());
    let mut names = vec![editor.format_workload(image), image.container.name.clone()];
    names.extend(
        deployers
            .take(1)
            .map(|it| it.get_resource().get_name().to_owned()),
    );
    Query {
        old: ImageReference::parse(&image.container.image),
        new: ImageReference::parse(&pin.reference),
        identity: normalize_words(&names.join(" ")),
    }
}

/// Whether `file` is the metadata or the default values of a chart, which all of its releases share.
pub fn is_chart_file(file: &Path) -> bool {
    file.ends_with(CHART_FILE)
        || (file.ends_with("values.yaml") && file.with_file_name(CHART_FILE).is_file())
}

/// Returns the sources of an Application's `spec` that deploy something.
pub fn list_argo_sources(spec: &FileValue) -> Vec<FileValue> {
    let mut sources = spec.get_child("sources").list_items();
    sources.extend([
        spec.get_child("source"),
        spec.get_child("sourceHydrator").get_child("drySource"),
    ]);
    sources.retain(|it| it.value["chart"].is_string() || it.value["path"].is_string());
    sources
}
