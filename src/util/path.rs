//! Resolves paths that need not exist.

use std::{
    fs, io,
    path::{self, Component, Path, PathBuf},
};

use rustix::io::Errno;

/// The limit of Linux for one path lookup.
pub const MAX_SYMLINK_COUNT: usize = 40;

/// Makes `path` absolute and removes `.` and `..` lexically, without following symlinks.
pub fn normalize_path(path: &Path) -> io::Result<PathBuf> {
    Ok(join_lexically(Path::new(""), make_absolute(path)?))
}

/// Appends `path` to `base`, and removes `.` and `..` without following symlinks.
pub fn join_lexically(base: &Path, path: impl AsRef<Path>) -> PathBuf {
    let mut joined = base.to_owned();
    for component in path.as_ref().components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = joined.pop(),
            other => joined.push(other),
        }
    }
    joined
}

/// Like [`fs::canonicalize`], but keeps missing components and follows dangling symlinks.
pub fn resolve_path(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    push_resolved(&mut resolved, &make_absolute(path)?, &mut 0)?;
    Ok(resolved)
}

/// [`path::absolute`] rejects the empty path, which is the parent of a bare file name.
fn make_absolute(path: &Path) -> io::Result<PathBuf> {
    path::absolute(Path::new(".").join(path))
}

fn push_resolved(resolved: &mut PathBuf, path: &Path, symlink_count: &mut usize) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            other => {
                resolved.push(other);
                if resolved.is_symlink() {
                    *symlink_count += 1;
                    if *symlink_count > MAX_SYMLINK_COUNT {
                        return Err(Errno::LOOP.into());
                    }
                    let target = fs::read_link(&resolved)?;
                    resolved.pop();
                    push_resolved(resolved, &target, symlink_count)?;
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::util::temp_dir::TempDir;

    #[test]
    fn resolve_path_follows_a_dangling_symlink() {
        let directory = TempDir::new("polexc-test-").unwrap();
        let root = directory.path();
        symlink("missing/nested", root.join("link")).unwrap();
        let path = root.join("link/../file");
        assert_eq!(resolve_path(&path).unwrap(), root.join("missing/file"));
        assert_eq!(normalize_path(&path).unwrap(), root.join("file"));
    }

    #[test]
    fn resolve_path_rejects_a_symlink_cycle() {
        let directory = TempDir::new("polexc-test-").unwrap();
        symlink("link", directory.path().join("link")).unwrap();
        assert!(resolve_path(&directory.path().join("link")).is_err());
    }
}
