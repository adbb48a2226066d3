//! Compares a trial render with the original one.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    hash::Hash,
    path::PathBuf,
    sync::Arc,
};

use rayon::prelude::*;

use super::{
    Editor, SideEffect,
    objects::{FieldChange, iter_object_changes, list_selected_labels, pair_items},
};
use crate::{
    gitops::{
        Repository, Target, Unit, json::ValueExt, manifests::ResourceKind,
        paths::format_relative_path, placeholder::apply_defaults, render::RenderContext,
        spec::Renderer, trial::Trial,
    },
    image::ImageReference,
    util::diagnostic::Diagnostic,
    workload::{namespace::sanitize_label_value, object::WorkloadObject},
};

/// The changes of one trial.
#[derive(Default)]
pub struct Changes {
    /// The new reference of each changed image, by index into `Editor::images`.
    pub images: HashMap<usize, String>,
    pub side_effects: Vec<Observation>,
}

pub struct Observation {
    /// `None` for a unit that only the trial has.
    pub unit_index: Option<usize>,
    pub effect: SideEffect,
    /// The new value, which can identify the edit that caused it.
    pub value: String,
}

/// The index of an object in its unit, and a path in it.
type FieldId = (usize, Vec<String>);

/// Keeps what does not depend on the trial.
#[derive(Default)]
pub struct Comparer {
    /// By unit index.
    random_fields: HashMap<usize, HashSet<FieldId>>,
    selected_labels: Option<HashSet<(String, String)>>,
}

impl Comparer {
    /// Renders the repository with `files` replaced.
    pub fn run_trial(
        &mut self,
        editor: &mut Editor,
        files: HashMap<PathBuf, Arc<str>>,
    ) -> Result<Changes, Diagnostic> {
        let files = Arc::new(files);
        editor.request.trial = Some(Trial {
            files: files.clone(),
            skips_render_cache: false,
        });
        let trial = editor.request.read_repository()?;
        editor.request.trial = Some(Trial {
            files: Arc::default(),
            skips_render_cache: true,
        });
        let mut trial_units: HashMap<_, VecDeque<_>> = HashMap::new();
        for unit in &trial.units {
            trial_units
                .entry(build_unit_key(unit))
                .or_default()
                .push_back(unit);
        }
        let data_sources = list_data_sources(&editor.repository);
        let mut changes = Changes::default();
        let mut changed_releases = Vec::new();
        for (index, before) in editor.repository.units.iter().enumerate() {
            let after = trial_units
                .get_mut(&build_unit_key(before))
                .and_then(VecDeque::pop_front);
            let name = || describe_unit(editor, before);
            let effect = match after {
                None => Some(SideEffect::ChangedObjects),
                Some(after) if before.has_failed() => {
                    let is_affected = before.spec != after.spec
                        || before.list_files().iter().any(|it| files.contains_key(*it));
                    is_affected.then(|| SideEffect::Unverifiable(name()))
                }
                Some(after) if after.has_failed() || count_errors(after) > count_errors(before) => {
                    Some(SideEffect::FailedRender(name()))
                }
                Some(after) if count_contents(after) != count_contents(before) => {
                    Some(SideEffect::ChangedObjects)
                }
                Some(after) => {
                    let image_count = changes.images.len();
                    self.compare_unit(editor, index, after, &data_sources, &mut changes);
                    if changes.images.len() > image_count
                        && matches!(after.get_target(), Target::Chart(_))
                    {
                        changed_releases.push((index, &**after));
                    }
                    None
                }
            };
            changes
                .side_effects
                .extend(effect.map(|effect| Observation {
                    unit_index: Some(index),
                    effect,
                    value: String::new(),
                }));
        }
        if trial_units.into_values().any(|units| !units.is_empty()) {
            changes.side_effects.push(Observation {
                unit_index: None,
                effect: SideEffect::ChangedObjects,
                value: String::new(),
            });
        }
        changes
            .side_effects
            .extend(list_schema_violations(editor, files, changed_releases));
        Ok(changes)
    }

    fn compare_unit(
        &mut self,
        editor: &Editor,
        unit_index: usize,
        after: &Unit,
        data_sources: &HashSet<(ResourceKind, &str)>,
        changes: &mut Changes,
    ) {
        let before = &editor.repository.units[unit_index];
        let mut changed_images = HashSet::new();
        let (old_workloads, new_workloads) = (
            &before.get_manifests().workloads,
            &after.get_manifests().workloads,
        );
        let mut indexes = editor.image_ranges[unit_index].clone();
        for (old, new) in pair_items(old_workloads, new_workloads, |it| (&it.namespace, &it.id)) {
            let own_indexes = Vec::from_iter(indexes.by_ref().take(old.images.len()));
            for (index, container) in own_indexes.into_iter().zip(&new.images) {
                let image = apply_defaults(container.image.trim());
                if image != editor.images[index].container.image {
                    changed_images.insert(container.image.as_str());
                    changes.images.insert(index, image.into_owned());
                }
            }
        }
        changes
            .side_effects
            .extend(list_masked_changes(unit_index, before, after));
        let (old_objects, new_objects) = (
            &before.get_manifests().objects,
            &after.get_manifests().objects,
        );
        for (index, fields) in iter_object_changes(old_objects, new_objects) {
            let serialized = &old_objects[index];
            let name = serialized.id.rsplit('/').next().unwrap_or_default();
            // These carry the edit, and their effect shows in the units that they deploy.
            let is_input = |kind: ResourceKind| {
                kind.is_deployer()
                    || kind == ResourceKind::ResourceSetInputProvider
                    || data_sources.contains(&(kind, name))
            };
            if serialized.resource_kind.is_some_and(is_input) {
                continue;
            }
            for field in fields {
                let is_image = serialized.is_workload
                    && field
                        .path
                        .last()
                        .is_some_and(|key| key == "image" || key == "reference")
                    && changed_images.contains(field.after.get_text());
                let id = serialized.id.trim_prefix("/").to_owned();
                if !is_image
                    && let Some(effect) = self.classify_change(&editor.repository, id, &field)
                    && !self
                        .get_random_fields(editor, unit_index)
                        .contains(&(index, field.path))
                {
                    changes.side_effects.push(Observation {
                        unit_index: Some(unit_index),
                        effect,
                        value: field.after.to_string(),
                    });
                }
            }
        }
    }

    /// Returns `None` for a valid annotation, and for a valid label that no selector depends on.
    fn classify_change(
        &mut self,
        repository: &Repository,
        object: String,
        field: &FieldChange,
    ) -> Option<SideEffect> {
        let path = field.path.join(".");
        let keys = Vec::from_iter(field.path.iter().map(String::as_str));
        // The claim templates of a StatefulSet are immutable.
        let is_mutable = !keys.contains(&"volumeClaimTemplates");
        match (&keys[..], field.after.as_str()) {
            ([.., "metadata", "annotations", _], Some(_)) if is_mutable => None,
            ([.., "metadata", "labels", key], Some(value))
                if is_mutable && sanitize_label_value(value) == value =>
            {
                let labels = self
                    .selected_labels
                    .get_or_insert_with(|| list_selected_labels(repository));
                let label = (key.to_string(), field.before.format_scalar());
                labels
                    .contains(&label)
                    .then_some(SideEffect::SelectedLabel { object, path })
            }
            ([.., "metadata", "labels" | "annotations", _], _) if is_mutable => {
                Some(SideEffect::InvalidField { object, path })
            }
            _ => Some(SideEffect::ChangedField { object, path }),
        }
    }

    /// Returns the fields that differ between two renders of equal inputs, such as a generated password.
    fn get_random_fields(&mut self, editor: &Editor, unit_index: usize) -> &HashSet<FieldId> {
        self.random_fields.entry(unit_index).or_insert_with(|| {
            let unit = &editor.repository.units[unit_index];
            if let Renderer::File { .. } = unit.spec.renderer {
                return HashSet::new();
            }
            let control = RenderContext::new(&editor.request).render_spec(&unit.spec, true);
            iter_object_changes(&unit.get_manifests().objects, &control.manifests.objects)
                .flat_map(|(index, fields)| fields.into_iter().map(move |it| (index, it.path)))
                .collect()
        })
    }
}

/// A post-renderer can hide that an edit gave an image the digest of another, which would show once it is removed.
fn list_masked_changes(unit_index: usize, before: &Unit, after: &Unit) -> Vec<Observation> {
    let [old, new] = [before, after].map(Unit::get_manifests);
    let list_digests = |workloads: &[WorkloadObject]| {
        let images = workloads
            .iter()
            .flat_map(|it| it.images.iter().map(move |image| (it, image)));
        HashMap::<_, _>::from_iter(images.map(|(workload, image)| {
            (
                format!("{} {}", workload.id, image.name),
                ImageReference::parse(&image.image).digest.to_owned(),
            )
        }))
    };
    if new.chart_workloads.is_empty() {
        return Vec::new();
    }
    // The edit may add the release's first post-renderer.
    let old_workloads = Some(&old.chart_workloads)
        .filter(|it| !it.is_empty())
        .unwrap_or(&old.workloads);
    let (old_digests, final_digests) = (list_digests(old_workloads), list_digests(&new.workloads));
    let masked = list_digests(&new.chart_workloads)
        .into_iter()
        .filter(|(name, digest)| {
            old_digests.get(name) != Some(digest)
                && final_digests.get(name).is_some_and(|it| it != digest)
        });
    let observations = masked.map(|(name, value)| Observation {
        unit_index: Some(unit_index),
        effect: SideEffect::SharedImage(name),
        value,
    });
    observations.collect()
}

/// A render skips the chart's schema, and a deployer does not. `releases` has each changed one with its unit index.
fn list_schema_violations(
    editor: &mut Editor,
    files: Arc<HashMap<PathBuf, Arc<str>>>,
    releases: Vec<(usize, &Unit)>,
) -> Vec<Observation> {
    editor.request.trial = Some(Trial {
        files,
        skips_render_cache: false,
    });
    let context = RenderContext::new(&editor.request);
    let is_invalid =
        |(_, unit): &(usize, &Unit)| context.validate_merged_values(&unit.spec) == Some(false);
    let invalid_releases: Vec<_> = releases.into_par_iter().filter(is_invalid).collect();
    drop(context);
    editor.request.trial = Some(Trial::default());
    let context = RenderContext::new(&editor.request);
    let observations = invalid_releases.into_iter().filter_map(|(index, _)| {
        let before = &editor.repository.units[index];
        // A required value can be one that only the cluster has.
        context
            .validate_merged_values(&before.spec)?
            .then(|| Observation {
                unit_index: Some(index),
                effect: SideEffect::InvalidValues(describe_unit(editor, before)),
                value: String::new(),
            })
    });
    observations.collect()
}

/// Identifies a unit across renders, in which its spec can differ.
fn build_unit_key(unit: &Unit) -> impl Hash + Eq {
    let deployers = unit
        .iter_ancestry()
        .filter_map(|it| Some(it.deployer.as_ref()?.format_id("")));
    (
        unit.get_cluster(),
        &*unit.root_file,
        Vec::from_iter(deployers),
    )
}

fn describe_unit(editor: &Editor, unit: &Unit) -> String {
    match &unit.deployer {
        Some(deployer) => deployer.format_id(&editor.request.default_namespace),
        None => format_relative_path(&unit.get_file()),
    }
}

fn count_errors(unit: &Unit) -> usize {
    unit.get_manifests().errors.len()
}

/// Returns the number of objects and of images.
fn count_contents(unit: &Unit) -> (usize, usize) {
    let manifests = unit.get_manifests();
    (
        manifests.objects.len(),
        manifests.workloads.iter().map(|it| it.images.len()).sum(),
    )
}

fn list_data_sources(repository: &Repository) -> HashSet<(ResourceKind, &str)> {
    let references = repository.units.iter().flat_map(|unit| &unit.data_sources);
    references
        .map(|it| (it.get_resource().kind, it.get_resource().get_name()))
        .collect()
}
