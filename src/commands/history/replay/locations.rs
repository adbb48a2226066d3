//! Finds the paths that the ledger has had, so that its history survives a move, a copy and a symlink.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use super::{ReplayQuery, predecessors::PredecessorSearch, symlinks::SymlinkTable};
use crate::{
    config::{
        Settings,
        sources::{LEDGER_DIRECTORY, LEDGER_FILE, RETIRED_DIRECTORY, RETIRED_FILE, is_ledger_file},
    },
    git::{
        Git, GitError,
        log::{TreeChange, TreeEntry},
        timeline::{Timeline, TimelineQuery},
    },
    ledger::Ledger,
    util::source_file::SourceFile,
};

/// The current and previous paths of the ledger, each with the index of the first commit that no longer uses it. A path
/// counts from the first commit, so the history of a file includes the time before it was selected.
#[derive(Default)]
pub(super) struct LedgerLocations(HashMap<PathBuf, usize>);

/// The end index of a path that is still in use.
pub(super) const NEVER_ABANDONED: usize = usize::MAX;

impl LedgerLocations {
    pub fn insert_path(&mut self, path: PathBuf, end_index: usize) {
        let current = self.0.entry(path).or_default();
        *current = end_index.max(*current);
    }

    pub fn contains_file(&self, file: &Path, commit_index: usize) -> bool {
        let is_active = |path: &Path| self.0.get(path).is_some_and(|end| commit_index < *end);
        is_active(file) || file.parent().is_some_and(is_active) && has_ledger_name(file)
    }

    pub fn is_any_abandoned_at(&self, commit_index: usize) -> bool {
        self.0.values().any(|end_index| *end_index == commit_index)
    }
}

/// Reads the log again only if it reveals a path that was not queried.
pub(super) fn follow_ledger(
    git: &Git,
    query: &ReplayQuery,
) -> Result<(LedgerLocations, Timeline), GitError> {
    let mut paths = BTreeSet::from_iter(query.ledger_paths.iter().cloned());
    paths.extend(
        query
            .settings_path
            .iter()
            .flat_map(|it| list_default_paths(it)),
    );
    paths.extend(query.settings_path.clone());
    let mut search = PredecessorSearch::default();
    loop {
        let timeline_query = TimelineQuery {
            tip: query.tip,
            paths: &paths,
            nested_roots: &query.nested_roots,
            today: query.today,
        };
        let timeline = Timeline::read(git, &timeline_query)?;
        let path_count = paths.len();
        let mut locations = list_locations(&git.root, &timeline, query, &mut paths)?;
        if paths.len() == path_count {
            paths.extend(search.extend_locations(&mut locations, &timeline, query)?);
        }
        if paths.len() == path_count {
            return Ok((locations, timeline));
        }
    }
}

/// What selects the ledger's files, from the commit at `commit_index` on.
struct Selection<'a> {
    commit_index: usize,
    symlinks: SymlinkTable<'a>,
    /// The mount index and the blob ID.
    settings_blob: Option<(usize, &'a str)>,
}

/// Adds every path that it resolves to `visited`.
fn list_locations(
    root: &Path,
    timeline: &Timeline,
    query: &ReplayQuery,
    visited: &mut BTreeSet<PathBuf>,
) -> Result<LedgerLocations, GitError> {
    let settings_path = query.settings_path.as_deref();
    let selections = list_selections(root, timeline, settings_path, visited)?;
    let mut blobs = timeline.open_blobs(selections.iter().filter_map(|it| it.settings_blob))?;
    let default_paths = settings_path.map_or_default(list_default_paths);
    let mut configured_paths = default_paths.clone();
    let mut locations = LedgerLocations::default();
    for (index, selection) in selections.iter().enumerate() {
        let symlinks = &selection.symlinks;
        let blob = selection
            .settings_blob
            .map(|(mount_index, _)| blobs.read_blob(mount_index));
        let source = SourceFile {
            name: String::new(),
            bytes: blob.transpose()?.unwrap_or_default(),
        };
        // Invalid settings keep the previous paths.
        if let Ok(settings) = Settings::parse(&source) {
            configured_paths = match settings_path.zip(settings.ledger_path) {
                Some((file, path)) => Vec::from_iter(symlinks.join_sibling(file, &path)),
                None => default_paths.clone(),
            };
        }
        let next = selections.get(index + 1);
        let end_index = next.map_or(NEVER_ABANDONED, |next| next.commit_index);
        for path in configured_paths.iter().chain(&query.ledger_paths) {
            let Some(path) = symlinks.resolve_path(path, visited) else {
                continue;
            };
            let links = symlinks
                .iter_links_in(&path)
                .filter(|it| has_ledger_name(it));
            for target in links.filter_map(|link| symlinks.resolve_path(link, visited)) {
                locations.insert_path(target, end_index);
            }
            locations.insert_path(path, end_index);
        }
    }
    Ok(locations)
}

/// Returns the initial selection, and one for each commit that changes a symlink or the settings.
fn list_selections<'a>(
    root: &'a Path,
    timeline: &'a Timeline,
    settings_path: Option<&Path>,
    visited: &mut BTreeSet<PathBuf>,
) -> Result<Vec<Selection<'a>>, GitError> {
    let mut blobs = timeline.open_blobs(timeline.commits.iter().flat_map(|it| {
        let ids = it.commit.changes.iter().filter_map(get_new_symlink_id);
        ids.map(|id| (it.mount_index, id))
    }))?;
    let mut symlinks = SymlinkTable::new(root);
    let mut files: HashMap<&Path, (usize, &str)> = HashMap::new();
    let mut settings_file = settings_path.map(Path::to_owned);
    let mut selections = vec![Selection {
        commit_index: 0,
        symlinks: symlinks.clone(),
        settings_blob: None,
    }];
    for (commit_index, current) in timeline.commits.iter().enumerate() {
        let mount_index = current.mount_index;
        let mut is_changed = !current.unmounted.is_empty();
        if is_changed {
            symlinks.remove_links(|index, _| current.unmounted.contains(&index));
            files.retain(|_, (index, _)| !current.unmounted.contains(index));
        }
        for change in &current.commit.changes {
            let path = change.path.as_path();
            if let Some(TreeEntry::Symlink(_)) = change.old {
                symlinks.remove_links(|index, link| (index, link) == (mount_index, path));
                is_changed = true;
            }
            if get_new_symlink_id(change).is_some() {
                let target = OsString::from_vec(blobs.read_blob(mount_index)?);
                symlinks.insert_link(mount_index, path, target.into());
                is_changed = true;
            }
            if let Some(id) = change.get_new_file_id() {
                files.insert(path, (mount_index, id));
            } else if files
                .get(path)
                .is_some_and(|(index, _)| *index == mount_index)
            {
                files.remove(path);
            }
            is_changed |= settings_file.as_deref() == Some(path);
        }
        if is_changed {
            settings_file = settings_path.and_then(|path| symlinks.resolve_path(path, visited));
            selections.push(Selection {
                commit_index,
                symlinks: symlinks.clone(),
                settings_blob: settings_file
                    .as_deref()
                    .and_then(|it| files.get(it).copied()),
            });
        }
    }
    Ok(selections)
}

fn get_new_symlink_id(change: &TreeChange) -> Option<&str> {
    match &change.new {
        Some(TreeEntry::Symlink(id)) => Some(id),
        _ => None,
    }
}

fn has_ledger_name(file: &Path) -> bool {
    is_ledger_file(&file.file_name().unwrap_or_default().to_string_lossy())
}

fn list_default_paths(settings: &Path) -> Vec<PathBuf> {
    let names = [LEDGER_FILE, LEDGER_DIRECTORY];
    names.map(|name| settings.with_file_name(name)).into()
}

/// Whether `bytes` is a ledger with entries.
pub fn has_active_entries(path: &Path, bytes: &[u8]) -> bool {
    !is_retired_file(path) && Ledger::parse("", bytes).is_ok_and(|it| !it.entries().is_empty())
}

/// A file of retired entries has the format of a ledger, so only its path identifies it.
pub(super) fn is_retired_file(path: &Path) -> bool {
    path.ends_with(RETIRED_FILE)
        || path
            .parent()
            .is_some_and(|it| it.ends_with(RETIRED_DIRECTORY))
}
