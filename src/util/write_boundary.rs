//! Keeps a symlink or a setting in a repository from redirecting a write out of it.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use super::{
    file_writer::WriteError,
    path::{normalize_path, resolve_path},
};

/// The directory that every written file must be in, after symlinks are resolved.
pub struct WriteBoundary {
    root: PathBuf,
    /// The command-line flag that names a target, for the error message.
    flag: &'static str,
}

impl WriteBoundary {
    /// The boundary for `named_path`, which the user chose. It is the first of these that contains
    /// the lexically normalized path: a git working tree, the working directory, and the path's own
    /// directory.
    pub fn new(named_path: &Path, flag: &'static str) -> Result<Self, WriteError> {
        let root = find_root(named_path).map_err(WriteError::with_path(named_path))?;
        Ok(Self { root, flag })
    }

    /// Resolves the symlinks of `path`, which need not exist, and checks the result.
    pub(super) fn resolve_target(&self, path: &Path) -> Result<PathBuf, WriteError> {
        let target = resolve_path(path).map_err(WriteError::with_path(path))?;
        // The git directory is not part of the working tree, and its files can run commands.
        let is_inside = target.strip_prefix(&self.root).is_ok_and(|relative| {
            !relative
                .iter()
                .any(|component| component.eq_ignore_ascii_case(".git"))
        });
        if is_inside {
            return Ok(target);
        }
        Err(WriteError::OutsideBoundary {
            path: path.to_owned(),
            target,
            root: self.root.clone(),
            flag: self.flag,
        })
    }

    /// Creates the missing directories of `path`, so that every process locks the same one.
    pub fn create_parent_directory(&self, path: &Path) -> Result<(), WriteError> {
        if path.exists() {
            return Ok(());
        }
        let target = self.resolve_target(path)?;
        fs::create_dir_all(target.parent().unwrap_or(&target)).map_err(WriteError::with_path(path))
    }
}

fn find_root(named_path: &Path) -> io::Result<PathBuf> {
    let path = normalize_path(named_path)?;
    if let Some(root) = find_working_tree(&path)? {
        return Ok(root);
    }
    let working_directory = env::current_dir()?;
    if path.starts_with(&working_directory) {
        Ok(working_directory)
    } else if path.is_dir() {
        resolve_path(&path)
    } else {
        resolve_path(path.parent().unwrap_or(&path))
    }
}

/// The innermost working tree that contains `path`. One that is reached through a symlink out of
/// an enclosing working tree does not count.
fn find_working_tree(path: &Path) -> io::Result<Option<PathBuf>> {
    let candidates = path
        .ancestors()
        .filter(|ancestor| ancestor.join(".git").exists());
    let mut root: Option<PathBuf> = None;
    for candidate in Vec::from_iter(candidates).into_iter().rev() {
        let candidate = candidate.canonicalize()?;
        if root.as_ref().is_none_or(|root| candidate.starts_with(root)) {
            root = Some(candidate);
        }
    }
    Ok(root)
}
