//! Finds the files that a ledger file was moved or copied from. Git's rename and copy detection uses similarity, and
//! would miss a file that was split or converted to another format.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    path::{Path, PathBuf},
};

use super::{
    ReplayQuery,
    locations::{LedgerLocations, NEVER_ABANDONED, has_active_entries, is_retired_file},
};
use crate::{
    git::{
        GitError,
        log::TreeChange,
        timeline::{Mount, Timeline, TimelineCommit},
    },
    ledger::{
        Ledger,
        comparison::{EntryTarget, get_target},
    },
};

/// Limits the blobs that are read. A file with the extension of its copy is also a candidate.
const LEDGER_EXTENSIONS: [&str; 3] = ["txt", "csv", "tsv"];

/// Keeps its results while the timeline is read again with more paths.
#[derive(Default)]
pub(super) struct PredecessorSearch {
    /// The commit ID and the path of each creation that has been searched.
    searched_creations: HashSet<(String, PathBuf)>,
    /// By the ID of the commit that created the successor, or `None` if that is uncommitted.
    predecessors: HashMap<Option<String>, Vec<PathBuf>>,
}

impl PredecessorSearch {
    /// Adds each predecessor to `locations` until the commit that created its successor, and returns their paths.
    pub fn extend_locations(
        &mut self,
        locations: &mut LedgerLocations,
        timeline: &Timeline,
        query: &ReplayQuery,
    ) -> Result<Vec<PathBuf>, GitError> {
        let mut changes = timeline.commits.iter().flat_map(|it| &it.commit.changes);
        if !changes.any(|it| locations.contains_file(&it.path, timeline.commits.len())) {
            self.search_working_tree(timeline, query)?;
        }
        self.insert_locations(locations, None, NEVER_ABANDONED);
        // In reverse, because the creation of a predecessor precedes that of its successor.
        for (commit_index, current) in timeline.commits.iter().enumerate().rev() {
            let id = &current.commit.summary.id;
            let is_new_creation = |change: &&TreeChange| {
                // A new symlink or submodule can add ledger files under any path.
                let is_relevant = change.get_new_file_id().is_none()
                    || locations.contains_file(&change.path, commit_index);
                change.old.is_none()
                    && is_relevant
                    && self
                        .searched_creations
                        .insert((id.clone(), change.path.clone()))
            };
            let creations = Vec::from_iter(current.commit.changes.iter().filter(is_new_creation));
            if !creations.is_empty() {
                let is_ledger_file = |path: &Path| locations.contains_file(path, commit_index);
                let paths = search_commit(timeline, current, &creations, is_ledger_file)?;
                let known_paths = self.predecessors.entry(Some(id.clone())).or_default();
                known_paths.extend(paths);
            }
            self.insert_locations(locations, Some(id.clone()), commit_index);
        }
        Ok(self.predecessors.values().flatten().cloned().collect())
    }

    fn insert_locations(
        &self,
        locations: &mut LedgerLocations,
        id: Option<String>,
        end_index: usize,
    ) {
        for path in self.predecessors.get(&id).into_iter().flatten() {
            locations.insert_path(path.clone(), end_index);
        }
    }

    /// For a ledger whose path has no history.
    fn search_working_tree(
        &mut self,
        timeline: &Timeline,
        query: &ReplayQuery,
    ) -> Result<(), GitError> {
        if let Entry::Vacant(slot) = self.predecessors.entry(None) {
            let targets = query.working_entries.iter().map(get_target).collect();
            let copies = Vec::from_iter(query.ledger_paths.iter().map(PathBuf::as_path));
            let paths =
                find_originals(&timeline.mounts[0], query.tip, &copies, &targets, |_| false)?;
            slot.insert(paths);
        }
        Ok(())
    }
}

/// Returns the ledgers that `current` deleted, and those that it copied an entry from.
fn search_commit(
    timeline: &Timeline,
    current: &TimelineCommit,
    creations: &[&TreeChange],
    is_ledger_file: impl Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>, GitError> {
    let Some(parent) = current.commit.parents.first() else {
        return Ok(Vec::new());
    };
    let mount = &timeline.mounts[current.mount_index];
    let deletions = mount.git.list_deletions(&current.commit.summary.id)?;
    let deleted_files = deletions
        .iter()
        .filter_map(|change| Some((&change.path, change.old.as_ref()?.get_file_id()?)));
    let created_ids = creations.iter().filter_map(|it| it.get_new_file_id());
    let ids = deleted_files.clone().map(|(_, id)| id);
    let mut blobs = mount.git.open_blobs(ids.chain(created_ids.clone()))?;
    let mut paths = Vec::new();
    for (path, _) in deleted_files {
        if has_active_entries(path, &blobs.read_blob()?) {
            paths.push(mount.path.join(path));
        }
    }
    let mut targets = HashSet::new();
    for _ in created_ids {
        targets.extend(parse_targets(&blobs.read_blob()?));
    }
    let copies = Vec::from_iter(creations.iter().map(|change| change.path.as_path()));
    paths.extend(find_originals(
        mount,
        parent,
        &copies,
        &targets,
        is_ledger_file,
    )?);
    Ok(paths)
}

/// Returns the files in `commit` that have an entry for one of `targets`, which are those of `copies`.
fn find_originals(
    mount: &Mount,
    commit: &str,
    copies: &[&Path],
    targets: &HashSet<EntryTarget>,
    is_excluded: impl Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>, GitError> {
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let mut extensions: HashSet<_> = copies.iter().map(|path| path.extension()).collect();
    extensions.extend(LEDGER_EXTENSIONS.map(|extension| Some(extension.as_ref())));
    let mut files = mount.git.list_tree_files(commit)?;
    files.retain(|(path, _)| {
        extensions.contains(&path.extension())
            && !is_retired_file(path)
            && !is_excluded(&mount.path.join(path))
    });
    let mut blobs = mount
        .git
        .open_blobs(files.iter().map(|(_, id)| id.as_str()))?;
    let mut originals = Vec::new();
    for (path, _) in &files {
        if !parse_targets(&blobs.read_blob()?).is_disjoint(targets) {
            originals.push(mount.path.join(path));
        }
    }
    Ok(originals)
}

fn parse_targets(bytes: &[u8]) -> HashSet<EntryTarget> {
    Ledger::parse("", bytes).map_or_default(|it| it.entries().iter().map(get_target).collect())
}
