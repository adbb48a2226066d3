//! Tries the next candidate of every image in one render, until each image is pinned or has none left.
//!
//! In a trial, each candidate writes its digest with its own ID as a marker in the first digits. So
//! a changed value identifies the candidate that caused it, however many were applied. Only an
//! effect without a marker, such as a failed render, needs bisection.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    EditPlan, Editor, FileEdit, Pin, Rejection, SideEffect,
    candidates::{Candidate, propose_candidates},
    comparison::{Changes, Comparer, Observation},
    marker,
};
use crate::{
    config::files::read_for_editing,
    gitops::paths::format_relative_path,
    image::ImageReference,
    util::{diagnostic::Diagnostic, text::format_list},
    yaml::edit::apply_edits,
};

/// An index into `Search::candidates`.
type CandidateId = usize;
/// The candidate that is tried for each image.
type Batch = BTreeMap<usize, CandidateId>;

/// A side effect, and the candidates of which one caused it.
struct Conflict {
    suspects: BTreeSet<CandidateId>,
    effect: SideEffect,
}

#[derive(Default)]
struct Outcome {
    files: BTreeMap<PathBuf, FileEdit>,
    /// The candidate that changed each image, where the marker shows it.
    causes: HashMap<usize, CandidateId>,
    pinned_images: BTreeSet<usize>,
    conflicts: Vec<Conflict>,
}

struct Search<'a> {
    editor: &'a mut Editor,
    pins: &'a BTreeMap<usize, Pin>,
    comparer: Comparer,
    candidates: Vec<Candidate>,
    /// The untried candidates of each image.
    queues: BTreeMap<usize, VecDeque<CandidateId>>,
    /// Each file is read once, so that the writer detects a change during the search.
    originals: HashMap<PathBuf, Result<String, String>>,
    /// The most informative reason so far for each image, with its rank.
    rejections: HashMap<usize, (u8, Rejection)>,
}

pub fn find_edits(
    editor: &mut Editor,
    pins: &BTreeMap<usize, Pin>,
    root: &Path,
) -> Result<EditPlan, Diagnostic> {
    let proposals = propose_candidates(editor, pins);
    let mut search = Search {
        editor,
        pins,
        comparer: Comparer::default(),
        candidates: Vec::new(),
        queues: BTreeMap::new(),
        originals: HashMap::new(),
        rejections: HashMap::new(),
    };
    search.enqueue_candidates(proposals, root);
    let accepted = search.accept_candidates()?;
    search.build_plan(&accepted)
}

impl Search<'_> {
    /// Images with an equal candidate share its ID.
    fn enqueue_candidates(&mut self, proposals: Vec<(usize, Vec<Candidate>)>, root: &Path) {
        let mut ids = HashMap::new();
        for (image, candidates) in proposals {
            let mut queue = VecDeque::new();
            for candidate in candidates {
                // A symlink under `root` can lead to a root file elsewhere.
                let root_file = &self.editor.get_unit(&self.editor.images[image]).root_file;
                if !candidate.file.starts_with(root) && *candidate.file != **root_file {
                    let file = format_relative_path(&candidate.file);
                    self.record_rejection(image, 1, Rejection::OutsidePath { file });
                    continue;
                }
                let id = *ids.entry(candidate).or_insert_with_key(|candidate| {
                    self.candidates.push(candidate.clone());
                    self.candidates.len() - 1
                });
                queue.extend(Some(id).filter(|id| !queue.contains(id)));
            }
            self.queues.insert(image, queue);
        }
    }

    /// Returns the candidates that pinned an image in the last trial without a conflict.
    fn accept_candidates(&mut self) -> Result<BTreeSet<CandidateId>, Diagnostic> {
        let (mut accepted, mut pinned_images) = (BTreeSet::new(), BTreeSet::new());
        let mut postponed = BTreeSet::<CandidateId>::new();
        loop {
            let pending = self
                .queues
                .iter()
                .filter(|(image, _)| !pinned_images.contains(*image));
            let mut batch: Batch = pending
                .filter_map(|(image, queue)| Some((*image, *queue.front()?)))
                .collect();
            if batch.is_empty() {
                return Ok(accepted);
            }
            if batch.values().all(|id| postponed.contains(id)) {
                postponed.clear();
            }
            batch.retain(|_, id| !postponed.contains(id));
            let outcome = self.run_trial(&accepted, &batch, true)?;
            if outcome.conflicts.is_empty() {
                batch
                    .keys()
                    .for_each(|image| self.discard_candidate(*image));
                accepted = outcome.causes.into_values().collect();
                pinned_images = outcome.pinned_images;
                postponed.clear();
                continue;
            }
            let mut rejected = HashMap::new();
            for Conflict { suspects, effect } in outcome.conflicts {
                match suspects.first() {
                    Some(id) if suspects.len() == 1 => _ = rejected.entry(*id).or_insert(effect),
                    _ => postponed.extend(suspects.iter().skip(suspects.len().div_ceil(2))),
                }
            }
            for (image, id) in batch {
                if let Some(effect) = rejected.get(&id) {
                    self.reject_candidate(
                        image,
                        id,
                        effect,
                        outcome.causes.get(&image) == Some(&id),
                    );
                }
            }
        }
    }

    /// Verifies `accepted` with the real digests. If that fails, nothing is edited.
    fn build_plan(mut self, accepted: &BTreeSet<CandidateId>) -> Result<EditPlan, Diagnostic> {
        let mut outcome = match accepted.is_empty() {
            true => Outcome::default(),
            false => self.run_trial(accepted, &Batch::new(), false)?,
        };
        let final_rejection = outcome.conflicts.pop().map(|conflict| {
            let files = outcome.files.keys().map(|it| format_relative_path(it));
            Rejection::SideEffect {
                file: format_list(files, 3),
                effect: conflict.effect,
            }
        });
        if final_rejection.is_some() {
            outcome = Outcome::default();
        }
        let mut plan = EditPlan {
            files: outcome.files,
            ..EditPlan::default()
        };
        for index in self
            .queues
            .keys()
            .filter(|it| !outcome.pinned_images.contains(it))
        {
            let rejection = final_rejection
                .clone()
                .or(self.rejections.remove(index).map(|(_, it)| it));
            plan.rejections.insert(
                *index,
                rejection.unwrap_or_else(|| {
                    let image = &self.editor.images[*index];
                    let location = self.editor.get_unit(image).locate_image(
                        &image.workload.to_string(),
                        Some(&image.container),
                        0,
                    );
                    Rejection::NoEffect {
                        file: location.format_file(),
                        line: location.line,
                    }
                }),
            );
        }
        Ok(plan)
    }

    fn run_trial(
        &mut self,
        accepted: &BTreeSet<CandidateId>,
        batch: &Batch,
        uses_markers: bool,
    ) -> Result<Outcome, Diagnostic> {
        let tried_ids = BTreeSet::from_iter(batch.values().copied());
        let mut outcome = Outcome::default();
        let mut edits_by_file: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for id in accepted.difference(&tried_ids).chain(&tried_ids) {
            let candidate = &self.candidates[*id];
            let edits = candidate.edits.iter().map(|edit| match uses_markers {
                true => marker::add_marker(edit, &candidate.digest, *id),
                false => edit.clone(),
            });
            edits_by_file
                .entry(&candidate.file)
                .or_default()
                .extend(edits);
        }
        for (file, edits) in edits_by_file {
            let read_file = || read_for_editing(file).map_err(|error| error.message);
            let result = self
                .originals
                .entry(file.clone())
                .or_insert_with(read_file)
                .clone()
                .and_then(|before| {
                    let after = apply_edits(&before, &edits).map_err(|error| error.to_string())?;
                    Ok(FileEdit { before, after })
                });
            match result {
                Ok(edit) => _ = outcome.files.insert(file.clone(), edit),
                Err(message) => {
                    let suspects = tried_ids
                        .iter()
                        .copied()
                        .filter(|id| self.candidates[*id].file == *file);
                    let suspects = Some(BTreeSet::from_iter(suspects)).filter(|it| !it.is_empty());
                    outcome.conflicts.push(Conflict {
                        suspects: suspects.unwrap_or(tried_ids.clone()),
                        effect: SideEffect::Uneditable(message),
                    });
                }
            }
        }
        if outcome.conflicts.is_empty() {
            let files = outcome
                .files
                .iter()
                .map(|(file, edit)| (file.clone(), Arc::from(&*edit.after)));
            let changes = self.comparer.run_trial(self.editor, files.collect())?;
            self.attribute_changes(changes, batch, &tried_ids, &mut outcome);
        }
        Ok(outcome)
    }

    fn attribute_changes(
        &self,
        mut changes: Changes,
        batch: &Batch,
        tried_ids: &BTreeSet<CandidateId>,
        outcome: &mut Outcome,
    ) {
        for (index, value) in BTreeMap::from_iter(changes.images) {
            let (image, cause) = (&self.editor.images[index], self.find_marker(&value));
            outcome.causes.extend(cause.map(|id| (index, id)));
            let reference = cause.map_or(value.clone(), |id| {
                marker::remove_marker(&value, &self.candidates[id].digest, id)
            });
            let workload = || self.editor.format_workload(image);
            let effect = match self.pins.get(&index) {
                Some(pin)
                    if is_expected_reference(
                        &reference,
                        &image.container.image,
                        &pin.reference,
                    ) =>
                {
                    outcome.pinned_images.insert(index);
                    continue;
                }
                _ if cause.is_some() && batch.get(&index) == cause.as_ref() => {
                    SideEffect::InvalidField {
                        object: workload(),
                        path: "the image".to_owned(),
                    }
                }
                _ => SideEffect::SharedImage(format!("{} {}", workload(), image.container.name)),
            };
            changes.side_effects.push(Observation {
                unit_index: Some(image.unit_index),
                effect,
                value,
            });
        }
        let mut files_by_unit: HashMap<_, Vec<_>> = HashMap::new();
        for (image, id) in batch {
            let files = files_by_unit
                .entry(self.editor.images[*image].unit_index)
                .or_default();
            files.push(&*self.candidates[*id].file);
        }
        // A candidate for another unit can reach this one through a file that they share.
        let list_suspects = |unit_index: usize| {
            let mut files =
                HashSet::<_>::from_iter(files_by_unit.get(&unit_index)?.iter().copied());
            files.extend(self.editor.repository.units[unit_index].list_files());
            let ids = tried_ids.iter().copied();
            Some(
                ids.filter(|id| files.contains(&*self.candidates[*id].file))
                    .collect(),
            )
        };
        for Observation {
            unit_index,
            effect,
            value,
        } in changes.side_effects
        {
            let suspects = match self.find_marker(&value).filter(|id| tried_ids.contains(id)) {
                Some(id) => BTreeSet::from([id]),
                None => unit_index
                    .and_then(list_suspects)
                    .unwrap_or_else(|| tried_ids.clone()),
            };
            outcome.conflicts.push(Conflict { suspects, effect });
        }
    }

    fn find_marker(&self, value: &str) -> Option<CandidateId> {
        marker::find_marker(value).filter(|id| *id < self.candidates.len())
    }

    /// A candidate that changed other values and not `image` explains nothing about `image`.
    fn reject_candidate(
        &mut self,
        image: usize,
        id: CandidateId,
        effect: &SideEffect,
        changed_image: bool,
    ) {
        self.discard_candidate(image);
        let rank = match effect {
            _ if changed_image => 3,
            SideEffect::SharedImage(_) | SideEffect::ChangedField { .. } => return,
            _ => 2,
        };
        let file = format_relative_path(&self.candidates[id].file);
        self.record_rejection(
            image,
            rank,
            Rejection::SideEffect {
                file,
                effect: effect.clone(),
            },
        );
    }

    fn discard_candidate(&mut self, image: usize) {
        self.queues.entry(image).or_default().pop_front();
    }

    fn record_rejection(&mut self, image: usize, rank: u8, rejection: Rejection) {
        if self
            .rejections
            .get(&image)
            .is_none_or(|(previous_rank, _)| *previous_rank < rank)
        {
            self.rejections.insert(image, (rank, rejection));
        }
    }
}

/// A chart with a separate digest key can keep the old tag, or omit the tag.
fn is_expected_reference(actual: &str, old: &str, pinned: &str) -> bool {
    let [actual, old, pinned] = [actual, old, pinned].map(ImageReference::parse);
    (actual.name, actual.digest) == (pinned.name, pinned.digest)
        && [pinned.tag, old.tag, ""].contains(&actual.tag)
}
