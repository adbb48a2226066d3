//! Replays the commits that changed the ledger.

pub mod locations;
mod predecessors;
mod symlinks;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use chrono::NaiveDate;

use self::locations::{LedgerLocations, follow_ledger};
use super::{
    change::{Draft, LedgerChange},
    ledger_history::LedgerHistory,
    version::FileVersion,
};
use crate::{
    git::{
        Git, GitError,
        log::{Commit, TreeChange},
        timeline::{HistoryGap, Timeline, TimelineBlobs, TimelineCommit},
    },
    ledger::{comparison::get_target, entry::LedgerEntry},
};

/// The parameters of `replay_ledger`. Paths are relative to the repository root.
pub struct ReplayQuery<'a> {
    pub tip: &'a str,
    /// The ledger's path before and after the resolution of symlinks.
    pub ledger_paths: BTreeSet<PathBuf>,
    /// `Some` if that file, even when absent, determines the ledger path.
    pub settings_path: Option<PathBuf>,
    pub working_entries: &'a [LedgerEntry],
    /// The repositories inside the working tree that contain a ledger file.
    pub nested_roots: BTreeSet<PathBuf>,
    pub today: NaiveDate,
    /// Commits after this day are not replayed.
    pub end_date: NaiveDate,
}

/// The state after the last replayed commit.
pub struct Replay {
    pub history: LedgerHistory,
    /// By mount index and path. A submodule and the superproject can each have a file with the same path.
    pub files: BTreeMap<(usize, PathBuf), FileVersion>,
}

pub fn replay_ledger(git: &Git, query: &ReplayQuery) -> Result<Replay, GitError> {
    let (locations, timeline) = follow_ledger(git, query)?;
    let commits = timeline.commits.iter();
    let commits = commits.take_while(|it| it.commit.commit_date <= query.end_date);
    let ids = commits.clone().enumerate().flat_map(|(commit_index, it)| {
        let group = it.merged.iter().chain([&it.commit]);
        let locations = &locations;
        let edits =
            group.flat_map(move |commit| iter_ledger_edits(commit, locations, commit_index));
        edits.filter_map(|edit| Some((it.mount_index, edit.get_new_file_id()?)))
    });
    let mut blobs = timeline.open_blobs(ids)?;
    let mut replay = Replay {
        history: LedgerHistory::default(),
        files: BTreeMap::new(),
    };
    for (commit_index, current) in commits.enumerate() {
        replay.apply_commit(current, commit_index, &locations, &mut blobs)?;
    }
    let filter_gap = replay.find_content_filter(&timeline, query.today)?;
    let gaps = timeline.gaps.into_iter().chain(filter_gap);
    replay.history.gap = gaps.max_by_key(|gap| gap.date);
    Ok(replay)
}

impl Replay {
    fn apply_commit(
        &mut self,
        current: &TimelineCommit,
        commit_index: usize,
        locations: &LedgerLocations,
        blobs: &mut TimelineBlobs,
    ) -> Result<(), GitError> {
        let mount_index = current.mount_index;
        let mut change = LedgerChange::from_commit(&current.commit);
        let empty_version = FileVersion::default();
        for commit in &current.merged {
            let edits = iter_ledger_edits(commit, locations, commit_index);
            for edit in edits.filter(|edit| edit.get_new_file_id().is_some()) {
                let version = self.files.get(&(mount_index, edit.path.clone()));
                let version = version.unwrap_or(&empty_version);
                for entry in version.list_added_entries(&blobs.read_blob(mount_index)?) {
                    let drafts = change.drafts.entry(get_target(&entry)).or_default();
                    drafts.push(Draft::new(commit, entry.expires));
                }
            }
        }
        for edit in iter_ledger_edits(&current.commit, locations, commit_index) {
            let key = (mount_index, edit.path.clone());
            let version = self.files.entry(key).or_default();
            match edit.get_new_file_id() {
                Some(_) => version.apply_content(blobs.read_blob(mount_index)?, &mut change),
                None => version.apply_deletion(&mut change),
            }
        }
        if !current.unmounted.is_empty() || locations.is_any_abandoned_at(commit_index) {
            for ((mount_index, path), version) in &mut self.files {
                if current.unmounted.contains(mount_index)
                    || !locations.contains_file(path, commit_index)
                {
                    version.apply_deletion(&mut change);
                }
            }
        }
        self.history.record_change(change);
        Ok(())
    }

    /// The blobs of an encrypted or LFS file do not parse, although the checked-out file does.
    fn find_content_filter(
        &self,
        timeline: &Timeline,
        today: NaiveDate,
    ) -> Result<Option<HistoryGap>, GitError> {
        let files = self.files.iter();
        for ((mount_index, path), _) in files.filter(|(_, version)| version.is_outdated) {
            let mount = &timeline.mounts[*mount_index];
            let relative_path = path.strip_prefix(&mount.path).unwrap_or(path);
            if let Some(filter) = mount.git.find_content_filter(relative_path)? {
                return Ok(Some(HistoryGap::from_content_filter(path, &filter, today)));
            }
        }
        Ok(None)
    }
}

fn iter_ledger_edits<'a>(
    commit: &'a Commit,
    locations: &'a LedgerLocations,
    commit_index: usize,
) -> impl Iterator<Item = &'a TreeChange> {
    let edits = commit.changes.iter();
    edits.filter(move |edit| locations.contains_file(&edit.path, commit_index))
}
