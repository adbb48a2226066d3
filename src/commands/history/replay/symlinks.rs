//! Resolves paths through the symlinks of a past commit.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use crate::util::path::{MAX_SYMLINK_COUNT, join_lexically};

/// The symlinks of one commit. Paths are relative to `root`.
#[derive(Clone)]
pub(super) struct SymlinkTable<'a> {
    root: &'a Path,
    /// The mount index and the target, by the path of the symlink.
    links: BTreeMap<PathBuf, (usize, PathBuf)>,
}

impl<'a> SymlinkTable<'a> {
    pub fn new(root: &'a Path) -> Self {
        let links = BTreeMap::new();
        Self { root, links }
    }

    pub fn insert_link(&mut self, mount_index: usize, path: &Path, target: PathBuf) {
        self.links.insert(path.to_owned(), (mount_index, target));
    }

    pub fn remove_links(&mut self, is_removed: impl Fn(usize, &Path) -> bool) {
        self.links
            .retain(|path, (mount_index, _)| !is_removed(*mount_index, path));
    }

    pub fn iter_links_in(&self, directory: &Path) -> impl Iterator<Item = &Path> {
        let paths = self.links.keys().map(PathBuf::as_path);
        paths.filter(move |path| path.parent() == Some(directory))
    }

    /// Resolves `target` from the directory of `file`. Returns `None` if the result is outside the repository.
    pub fn join_sibling(&self, file: &Path, target: &Path) -> Option<PathBuf> {
        let path = join_lexically(&self.root.join(file.parent()?), target);
        path.strip_prefix(self.root).ok().map(Path::to_owned)
    }

    /// Returns `None` for a cycle, or for a target outside the repository. Adds each intermediate path to `visited`.
    pub fn resolve_path(&self, path: &Path, visited: &mut BTreeSet<PathBuf>) -> Option<PathBuf> {
        let mut path = path.to_owned();
        for _ in 0..MAX_SYMLINK_COUNT {
            visited.insert(path.clone());
            let links = path
                .ancestors()
                .filter_map(|it| self.links.get_key_value(it));
            let Some((link, (_, target))) = links.last() else {
                return Some(path);
            };
            path = self.join_sibling(link, &target.join(path.strip_prefix(link).ok()?))?;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolves_chains_and_rejects_cycles_and_external_targets() {
        let mut table = SymlinkTable::new(Path::new("/repository"));
        for (path, target) in [
            ("ops", "platform/ops"),
            ("platform/ops/shop.txt", "../../teams/shop.txt"),
            ("cycle", "cycle"),
            ("external", "../other"),
        ] {
            table.insert_link(0, Path::new(path), target.into());
        }
        let resolve = |path| table.resolve_path(Path::new(path), &mut BTreeSet::new());
        assert_eq!(resolve("ops/shop.txt"), Some("teams/shop.txt".into()));
        assert_eq!([resolve("cycle"), resolve("external/a.txt")], [None, None]);
    }
}
