//! `pin --write`: matches the rows with a repository's images, and writes the verified edits.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use anyhow::Result;
use similar::TextDiff;

use super::resolve::{FloatingRow, PinRow};
use crate::{
    commands::{Reporter, config::ResolvedConfig, inputs::manifests::build_request},
    gitops::{
        Target,
        edit::{EditPlan, Editor, Pin},
        paths::{canonicalize_path, find_working_tree, format_relative_path},
    },
    image::ImageReference,
    util::{
        file_writer::{FileChange, FileWriter},
        pattern::NamePattern,
        text::format_list,
        write_boundary::WriteBoundary,
    },
    workload::names::is_dns_label,
};

/// The repository that `--write` names.
pub struct WriteTarget {
    pub editor: Editor,
    /// Canonical.
    path: PathBuf,
    /// Every user of a file under this directory is rendered, so the file may be edited.
    editable_root: PathBuf,
    /// Indexes into the editor's images, by namespace and `kind/name`.
    images_by_workload: HashMap<(String, String), Vec<usize>>,
}

impl WriteTarget {
    /// Also renders every cluster of the settings, whichever is selected, because they can share files.
    pub fn read_path(config: &ResolvedConfig, path: &Path) -> Result<Self> {
        let mut request = build_request(config, &[path.to_owned()])?;
        let path = canonicalize_path(path);
        let roots = request.clusters.values().flat_map(|cluster| &cluster.roots);
        let roots = Vec::from_iter(roots.filter(|root| root.exists()).cloned());
        let editable_root = if roots.is_empty() {
            path.clone()
        } else {
            find_working_tree(&path)
        };
        request
            .paths
            .extend(roots.into_iter().filter(|root| !root.starts_with(&path)));
        request.is_complete = editable_root != path;
        request.selected_cluster = None;
        let editor = Editor::read_repository(request)?;
        let mut images_by_workload: HashMap<_, Vec<_>> = HashMap::new();
        for (index, image) in editor.images.iter().enumerate() {
            let key = (image.namespace.clone(), image.workload.to_string());
            images_by_workload.entry(key).or_default().push(index);
        }
        Ok(Self {
            editor,
            path,
            editable_root,
            images_by_workload,
        })
    }

    /// Returns every namespace that shares a file or a kustomization with one of `namespaces`.
    pub fn list_affected_namespaces(&self, namespaces: &BTreeSet<NamePattern>) -> Vec<NamePattern> {
        let mut by_source: HashMap<_, BTreeSet<_>> = HashMap::new();
        for image in &self.editor.images {
            by_source
                .entry(self.editor.get_unit(image).get_file())
                .or_default()
                .insert(&image.namespace);
        }
        let is_selected = |name: &&String| namespaces.iter().any(|selected| selected.matches(name));
        let shared = by_source
            .into_values()
            .filter(|names| names.iter().any(is_selected));
        // A name with a placeholder cannot exist in a cluster.
        shared
            .flatten()
            .filter(|name| is_dns_label(name))
            .map(|name| NamePattern::new(name))
            .collect()
    }

    /// Returns the edits for `rows`, and a message for each image that they do not pin. `all_rows`
    /// also has the workloads that were not selected.
    pub fn plan_edits(
        &mut self,
        rows: &[PinRow],
        all_rows: &[FloatingRow],
    ) -> Result<(EditPlan, BTreeSet<String>)> {
        let (mut pins, mut skipped) = (BTreeMap::new(), BTreeSet::new());
        let mut pins_by_running_digest = HashMap::new();
        for row in rows {
            let Some(reference) = row.format_pinned_image() else {
                continue;
            };
            let FloatingRow {
                workload,
                candidate,
                running_digest,
            } = row.floating;
            match self.select_images(&row.floating, &reference) {
                Ok(images) => pins.extend(images.into_iter().map(|it| {
                    (
                        it,
                        Pin {
                            reference: reference.clone(),
                            is_required: true,
                        },
                    )
                })),
                Err(reason) => {
                    _ = skipped.insert(format!(
                        "{} {}: {reason}",
                        workload.format_id(),
                        candidate.container
                    ))
                }
            }
            pins_by_running_digest
                .extend(running_digest.map(|digest| ((&candidate.image, digest), reference)));
        }
        self.add_optional_pins(&mut pins, all_rows, |row| {
            pins_by_running_digest
                .get(&(&row.candidate.image, row.running_digest?))
                .cloned()
        });
        let plan = self.editor.plan_edits(&pins, &self.editable_root)?;
        skipped.extend(plan.rejections.iter().map(|(index, rejection)| {
            let image = &self.editor.images[*index];
            format!(
                "{} {}: {rejection}",
                self.editor.format_workload(image),
                image.container.name
            )
        }));
        Ok((plan, skipped))
    }

    /// Lets an edit also pin an image that is known to run the same build, and one that has no Pod
    /// and belongs to the same Helm release.
    fn add_optional_pins(
        &self,
        pins: &mut BTreeMap<usize, Pin>,
        rows: &[FloatingRow],
        find_reference: impl Fn(&FloatingRow) -> Option<String>,
    ) {
        let images = &self.editor.images;
        let get_key = |index: usize| (images[index].unit_index, &images[index].container.image);
        let is_in_release = |index: &usize| {
            matches!(
                self.editor.get_unit(&images[*index]).get_target(),
                Target::Chart(_)
            )
        };
        let release_pins: HashMap<_, _> = pins
            .iter()
            .filter(|(index, _)| is_in_release(index))
            .map(|(index, pin)| (get_key(*index), pin.reference.clone()))
            .collect();
        let mut references =
            Vec::from_iter((0..images.len()).map(|it| release_pins.get(&get_key(it)).cloned()));
        for row in rows.iter().filter(|row| row.has_pods()) {
            self.iter_images(row)
                .filter(|it| images[*it].container.image == row.candidate.image)
                .for_each(|it| references[it] = find_reference(row));
        }
        for (index, reference) in references.into_iter().enumerate() {
            if let Some(reference) = reference {
                pins.entry(index).or_insert(Pin {
                    reference,
                    is_required: false,
                });
            }
        }
    }

    /// Returns all images of the workload of `row`.
    fn iter_images(&self, row: &FloatingRow) -> impl Iterator<Item = usize> {
        let key = (
            row.workload.namespace.to_owned(),
            row.workload.workload.to_string(),
        );
        let indexes = self.images_by_workload.get(&key).into_iter().flatten();
        indexes.copied().filter(|index| {
            let cluster = self
                .editor
                .get_unit(&self.editor.images[*index])
                .get_cluster();
            cluster
                .zip(row.workload.cluster)
                .is_none_or(|(own, other)| own == other)
        })
    }

    /// Returns no image if the repository has the digest of `reference` already.
    fn select_images(
        &self,
        row: &FloatingRow,
        reference: &str,
    ) -> Result<Vec<usize>, SelectionError> {
        let get_image = |index: &usize| &self.editor.images[*index];
        let mut indexes = Vec::from_iter(self.iter_images(row));
        let is_under_path =
            |index: &usize| self.editor.is_deployed_from(get_image(index), &self.path);
        if indexes.iter().any(is_under_path) {
            indexes.retain(is_under_path);
        }
        let digest = ImageReference::parse(reference).digest;
        let is_pinned = indexes
            .iter()
            .any(|it| ImageReference::parse(&get_image(it).container.image).digest == digest);
        indexes.retain(|it| get_image(it).container.image == row.candidate.image);
        let files = BTreeSet::from_iter(
            indexes
                .iter()
                .map(|it| format_relative_path(&self.editor.get_unit(get_image(it)).get_file())),
        );
        match files.len() {
            0 if !is_pinned => Err(SelectionError::NotDeployed),
            // The running digest says nothing about another cluster's workload of the same name.
            2.. if row.has_pods() => Err(SelectionError::Ambiguous(format_list(&files, 3))),
            _ => Ok(indexes),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum SelectionError {
    #[error("no manifest here deploys it with that image")]
    NotDeployed,
    #[error(
        "{0} each deploy it; pass the one for this cluster to --write, or list the clusters in polexc.yaml"
    )]
    Ambiguous(String),
}

pub fn format_unified_diff(plan: &EditPlan) -> String {
    let diffs = plan.files.iter().map(|(file, edit)| {
        let name = format_relative_path(file);
        let diff = TextDiff::from_lines(&edit.before, &edit.after);
        diff.unified_diff()
            .header(&format!("a/{name}"), &format!("b/{name}"))
            .to_string()
    });
    diffs.collect()
}

/// Writes all files or none. `path` is the argument of `--write`.
pub fn write_edits(plan: &EditPlan, path: &Path, reporter: &dyn Reporter) -> Result<()> {
    if plan.files.is_empty() {
        return Ok(());
    }
    let boundary = WriteBoundary::new(path, "--write")?;
    let writer = FileWriter::lock_directories(plan.files.keys(), Some(boundary))?;
    let changes = plan
        .files
        .iter()
        .map(|(file, edit)| FileChange::edit_file(file, &*edit.before, &*edit.after));
    writer.replace_files(&Vec::from_iter(changes))?;
    for file in plan.files.keys() {
        reporter.report_note(&format!("edited {}", format_relative_path(file)));
    }
    Ok(())
}
