//! Temporary directories that only their owner can read.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::cleanup::lock_registry;

/// A directory with mode 700, removed on drop and by the handler in [`super::cleanup`].
pub struct TempDir {
    path: PathBuf,
}

impl TempDir {
    /// Creates the directory in `TMPDIR`, with a name that starts with `prefix`.
    pub fn new(prefix: &str) -> io::Result<Self> {
        let mut registry = lock_registry();
        let path = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(std::env::temp_dir().canonicalize()?)?
            .keep();
        registry.directories.push(path.clone());
        Ok(Self { path })
    }

    /// The canonical path.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TempDir {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.path);
        let mut registry = lock_registry();
        registry.directories.retain(|path| *path != self.path);
    }
}
