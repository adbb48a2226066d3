//! The history of selected paths as one sequence of commits, including those of submodules.

mod dates;
mod gap;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::{Path, PathBuf},
};

use chrono::NaiveDate;

use self::dates::correct_dates;
pub use self::gap::HistoryGap;
use super::{
    Git, GitError,
    blobs::BlobReader,
    log::{Commit, TreeEntry},
};

/// The parameters of `Timeline::read`. Paths are relative to the root of the superproject.
pub struct TimelineQuery<'a> {
    pub tip: &'a str,
    pub paths: &'a BTreeSet<PathBuf>,
    /// Repositories inside the working tree. One that is no submodule at `tip` is read up to its own `HEAD`.
    pub nested_roots: &'a BTreeSet<PathBuf>,
    pub today: NaiveDate,
}

/// The superproject, or one line of history of a submodule.
pub struct Mount {
    pub git: Git,
    /// Relative to the root of the superproject.
    pub path: PathBuf,
}

/// A first-parent commit of one mount. Its paths are relative to the root of the superproject, and its dates are not in
/// the future.
pub struct TimelineCommit {
    pub mount_index: usize,
    pub commit: Commit,
    pub merged: Vec<Commit>,
    /// The indexes of the mounts whose files this commit removes.
    pub unmounted: Vec<usize>,
}

#[derive(Default)]
pub struct Timeline {
    pub mounts: Vec<Mount>,
    /// By ascending commit date.
    pub commits: Vec<TimelineCommit>,
    pub gaps: Vec<HistoryGap>,
}

/// The commit that a submodule refers to, from the commit at `indexes.start` until the one at `indexes.end`.
struct SubmoduleVersion {
    id: String,
    indexes: Range<usize>,
}

impl Timeline {
    pub fn read(git: &Git, query: &TimelineQuery) -> Result<Self, GitError> {
        let mut timeline = Self::default();
        timeline.commits = timeline.read_mount(git.clone(), Path::new(""), query.tip, query)?;
        Ok(timeline)
    }

    fn read_mount(
        &mut self,
        git: Git,
        mount_path: &Path,
        tip: &str,
        query: &TimelineQuery,
    ) -> Result<Vec<TimelineCommit>, GitError> {
        let paths = query.paths.iter();
        let paths = Vec::from_iter(paths.filter_map(|path| path.strip_prefix(mount_path).ok()));
        let mut commits = Vec::new();
        for mut mainline in git.list_first_parent_commits(tip, &paths)? {
            let group = mainline.merged.iter_mut().chain([&mut mainline.commit]);
            for change in group.flat_map(|commit| &mut commit.changes) {
                change.path = mount_path.join(&change.path);
            }
            commits.push(TimelineCommit {
                mount_index: self.mounts.len(),
                commit: mainline.commit,
                merged: mainline.merged,
                unmounted: Vec::new(),
            });
        }
        self.correct_commit_dates(&mut commits, query.today);
        if let Some(TimelineCommit { commit, .. }) = commits.first()
            && git.list_shallow_commits()?.contains(&commit.summary.id)
        {
            let gap = HistoryGap::from_shallow_clone(mount_path, commit.commit_date);
            self.gaps.push(gap);
        }
        self.mounts.push(Mount {
            git,
            path: mount_path.to_owned(),
        });
        self.insert_submodule_commits(commits, mount_path, query)
    }

    fn correct_commit_dates(&mut self, commits: &mut [TimelineCommit], today: NaiveDate) {
        let select_date =
            |TimelineCommit { commit, .. }: &TimelineCommit| match commit.commit_date > today {
                true => commit.author_date,
                false => commit.commit_date,
            };
        let dates = Vec::from_iter(commits.iter().map(select_date));
        let dates = correct_dates(&dates, today).unwrap_or_else(|| {
            let gap = commits.last().map(|tip| &tip.commit);
            self.gaps
                .extend(gap.map(|commit| HistoryGap::from_future_commit(commit, today)));
            vec![today; commits.len()]
        });
        for (commit, date) in commits.iter_mut().zip(dates) {
            commit.set_date(date);
        }
    }

    /// Inserts the commits of each submodule by date, and before the commit that refers to them.
    fn insert_submodule_commits(
        &mut self,
        mut commits: Vec<TimelineCommit>,
        mount_path: &Path,
        query: &TimelineQuery,
    ) -> Result<Vec<TimelineCommit>, GitError> {
        let dates = Vec::from_iter(commits.iter().map(|it| it.commit.commit_date));
        let get_date = |index: usize| dates.get(index).copied().unwrap_or(query.today);
        let mut indexed_commits = Vec::new();
        for (path, versions) in self.list_submodules(&commits, mount_path, query)? {
            // An older version is read only if it predates the history of the newer one, as after a squash.
            let mut oldest_date = NaiveDate::MAX;
            for SubmoduleVersion { id, indexes } in versions.into_iter().rev() {
                if oldest_date <= get_date(indexes.start) {
                    continue;
                }
                let Some(git) = self.find_repository(&path, &id, get_date(indexes.end))? else {
                    break;
                };
                let (first_mount_index, gap_count) = (self.mounts.len(), self.gaps.len());
                for mut commit in self.read_mount(git, &path, &id, query)? {
                    let date = commit.commit.commit_date.min(get_date(indexes.start));
                    commit.set_date(date);
                    oldest_date = oldest_date.min(date);
                    let index = dates.partition_point(|other| *other < date);
                    indexed_commits.push((index, commit));
                }
                if let Some(commit) = commits.get_mut(indexes.end) {
                    commit
                        .unmounted
                        .extend(first_mount_index..self.mounts.len());
                }
                if self.gaps.len() > gap_count {
                    break;
                }
            }
        }
        indexed_commits.extend(commits.into_iter().enumerate());
        indexed_commits.sort_by_key(|(index, it)| (*index, it.commit.commit_date));
        Ok(indexed_commits.into_iter().map(|(_, it)| it).collect())
    }

    /// Returns the submodules that contain a queried path. Those that are checked out come first, because they have
    /// the commits of their former paths.
    fn list_submodules(
        &self,
        commits: &[TimelineCommit],
        mount_path: &Path,
        query: &TimelineQuery,
    ) -> Result<Vec<(PathBuf, Vec<SubmoduleVersion>)>, GitError> {
        let end = commits.len();
        let mut submodules: BTreeMap<PathBuf, Vec<SubmoduleVersion>> = BTreeMap::new();
        for (index, TimelineCommit { commit, .. }) in commits.iter().enumerate() {
            for change in &commit.changes {
                if let Some(TreeEntry::Submodule(_)) = change.old
                    && let Some(version) = submodules
                        .get_mut(&change.path)
                        .and_then(|it| it.last_mut())
                {
                    version.indexes.end = index;
                }
                if let Some(TreeEntry::Submodule(id)) = &change.new {
                    let versions = submodules.entry(change.path.clone()).or_default();
                    versions.push(SubmoduleVersion {
                        id: id.clone(),
                        indexes: index..end,
                    });
                }
            }
        }
        let is_child = |path: &&PathBuf| {
            let mut ancestors = path.ancestors().skip(1);
            let parent = ancestors.find(|ancestor| query.nested_roots.contains(*ancestor));
            parent.unwrap_or(Path::new("")) == mount_path
        };
        for path in query.nested_roots.iter().filter(is_child) {
            let versions = submodules.entry(path.clone()).or_default();
            if versions.last().is_none_or(|last| last.indexes.end < end)
                && let Some(git) = self.open_checkout(path)
                && let Some(id) = git.resolve_commit("HEAD")?
            {
                let indexes = end..end;
                versions.push(SubmoduleVersion { id, indexes });
            }
        }
        let mut submodules = Vec::from_iter(submodules);
        submodules.retain(|(root, _)| query.paths.iter().any(|path| path.starts_with(root)));
        submodules.sort_by_key(|(path, _)| self.open_checkout(path).is_none());
        Ok(submodules)
    }

    fn open_checkout(&self, path: &Path) -> Option<Git> {
        let superproject = &self.mounts.first()?.git;
        let root = superproject.root.join(path);
        let is_checked_out = root.join(".git").exists();
        is_checked_out.then(|| Git::open_root(&root, superproject.timeout))
    }

    /// Returns a repository that has the commit `id` of the submodule at `path`, or records a gap until `gap_date`.
    fn find_repository(
        &mut self,
        path: &Path,
        id: &str,
        gap_date: NaiveDate,
    ) -> Result<Option<Git>, GitError> {
        let checkout = self.open_checkout(path);
        for git in checkout.iter().chain(self.mounts.iter().map(|it| &it.git)) {
            if git.resolve_commit(id)?.is_some() {
                return Ok(Some(git.clone()));
            }
        }
        let shallow_commits = checkout.map(|git| git.list_shallow_commits()).transpose()?;
        let is_shallow = shallow_commits.map(|ids| !ids.is_empty());
        let gap = HistoryGap::from_missing_commit(path, id, is_shallow, gap_date);
        self.gaps.push(gap);
        Ok(None)
    }

    /// Requests blobs by mount index and ID, with one git process for each mount that has any.
    pub fn open_blobs<'a>(
        &self,
        blobs: impl IntoIterator<Item = (usize, &'a str)>,
    ) -> Result<TimelineBlobs, GitError> {
        let mut ids_by_mount: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
        for (mount_index, id) in blobs {
            ids_by_mount.entry(mount_index).or_default().push(id);
        }
        let readers = ids_by_mount.into_iter().map(|(mount_index, ids)| {
            let reader = self.mounts[mount_index].git.open_blobs(ids.into_iter())?;
            Ok((mount_index, reader))
        });
        readers.collect::<Result<_, _>>().map(TimelineBlobs)
    }
}

impl TimelineCommit {
    fn set_date(&mut self, date: NaiveDate) {
        self.commit.commit_date = date;
        for commit in self.merged.iter_mut().chain([&mut self.commit]) {
            commit.author_date = commit.author_date.min(date);
        }
    }
}

/// Yields the requested blobs of each mount in request order.
pub struct TimelineBlobs(BTreeMap<usize, BlobReader>);

impl TimelineBlobs {
    pub fn read_blob(&mut self, mount_index: usize) -> Result<Vec<u8>, GitError> {
        let reader = self.0.get_mut(&mount_index);
        reader
            .expect("a blob of this mount was requested")
            .read_blob()
    }
}
