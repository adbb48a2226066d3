//! Detects changes to a repository's files without reading them.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use ignore::WalkBuilder;

use super::{
    Repository,
    paths::canonicalize_path,
    walk::{has_manifest_extension, is_tool_entry},
};

impl Repository {
    /// The files and directories that were rendered. They can lie outside the requested paths.
    pub fn list_input_paths(&self) -> BTreeSet<PathBuf> {
        let paths = self.units.iter().flat_map(|unit| unit.iter_input_paths());
        paths.map(PathBuf::from).collect()
    }
}

/// Hashes the path, size and change time of each manifest under `roots`, and of each file under `input_paths`.
pub fn compute_fingerprint(roots: &[PathBuf], input_paths: &BTreeSet<PathBuf>) -> u64 {
    let mut files = BTreeSet::new();
    for root in roots {
        files.extend(
            list_files(root)
                .filter(|file| file == root || has_manifest_extension(file))
                .map(|file| canonicalize_path(&file)),
        );
    }
    files.extend(input_paths.iter().flat_map(|path| list_files(path)));
    let mut hasher = DefaultHasher::new();
    for file in files {
        let metadata = file.metadata().ok();
        let version = metadata.map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        (file, version).hash(&mut hasher);
    }
    hasher.finish()
}

/// Lists `path` if it is a file, or else the files under it that git does not ignore.
pub(super) fn list_files(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut walk = WalkBuilder::new(path);
    walk.follow_links(true).hidden(false).ignore(false);
    // Following each symlink once keeps a diamond of symlinks linear.
    let symlinks = Mutex::new(BTreeSet::new());
    let is_first_visit = move |entry: &ignore::DirEntry| {
        let mut visited = symlinks.lock().unwrap_or_else(PoisonError::into_inner);
        !entry.path_is_symlink() || visited.insert(canonicalize_path(entry.path()))
    };
    let entries = path.is_dir().then(|| {
        walk.filter_entry(move |entry| !is_tool_entry(entry.file_name()) && is_first_visit(entry))
            .build()
    });
    let descendants = entries
        .into_iter()
        .flatten()
        .flatten()
        .map(ignore::DirEntry::into_path);
    descendants
        .chain([path.to_owned()])
        .filter(|path| !path.is_dir())
}
