//! The write routine of every command: lock, check for concurrent changes, replace atomically.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, Metadata, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use rustix::process::{Resource, getrlimit, setrlimit};

use super::{cleanup::defer_termination, path::resolve_path, write_boundary::WriteBoundary};

/// Why a file was not replaced.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("cannot write {}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("cannot lock the directory {}", directory.display())]
    Lock {
        directory: PathBuf,
        source: io::Error,
    },
    #[error("{} was modified after it was read, and was not overwritten; run the command again", path.display())]
    Modified { path: PathBuf },
    #[error("cannot write {}: it is not a regular file", path.display())]
    NotRegularFile { path: PathBuf },
    #[error("cannot write {}: another file to write also resolves to {}", path.display(), target.display())]
    DuplicateTarget { path: PathBuf, target: PathBuf },
    #[error(
        "cannot write {}: it resolves to {}, which is outside the working tree {}; to write there, pass the real path to {flag}",
        path.display(), target.display(), root.display()
    )]
    OutsideBoundary {
        path: PathBuf,
        target: PathBuf,
        root: PathBuf,
        flag: &'static str,
    },
}

impl WriteError {
    pub(super) fn with_path(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io {
            path: path.to_owned(),
            source,
        }
    }
}

/// The new content of one file.
pub struct FileChange {
    path: PathBuf,
    expected: Option<Vec<u8>>,
    content: Vec<u8>,
    mode: Option<u32>,
}

impl FileChange {
    /// Applies only if the file still contains `expected`, and keeps its mode. A missing file
    /// counts as empty.
    pub fn edit_file(
        path: &Path,
        expected: impl Into<Vec<u8>>,
        content: impl Into<Vec<u8>>,
    ) -> Self {
        Self {
            path: path.to_owned(),
            expected: Some(expected.into()),
            content: content.into(),
            mode: None,
        }
    }

    /// Applies whatever the file contains, and sets `mode`.
    pub fn overwrite_file(path: &Path, content: impl Into<Vec<u8>>, mode: u32) -> Self {
        Self {
            path: path.to_owned(),
            expected: None,
            content: content.into(),
            mode: Some(mode),
        }
    }
}

/// Holds an exclusive `flock` on some directories until it is dropped. Files cannot hold the lock,
/// because each write replaces their inode.
pub struct FileWriter {
    boundary: Option<WriteBoundary>,
    directories: BTreeSet<PathBuf>,
    _locks: Vec<File>,
}

impl FileWriter {
    /// Locks the nearest existing directory of each of `paths`, after resolving symlinks. Blocks
    /// while another process holds one. With no `boundary`, a symlink may point anywhere.
    pub fn lock_directories(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        boundary: Option<WriteBoundary>,
    ) -> Result<Self, WriteError> {
        let mut directories = BTreeSet::new();
        for path in paths {
            let path = path.as_ref();
            let target = resolve_path(path).map_err(WriteError::with_path(path))?;
            directories.extend(
                target
                    .ancestors()
                    .find(|ancestor| ancestor.is_dir())
                    .map(Path::to_owned),
            );
        }
        raise_open_file_limit(directories.len());
        let to_error = |directory: &Path, source| WriteError::Lock {
            directory: directory.to_owned(),
            source,
        };
        // One global order prevents deadlock. The key is the inode, since a bind mount gives one
        // directory two real paths.
        let mut by_inode = BTreeMap::new();
        for directory in &directories {
            let metadata = directory
                .metadata()
                .map_err(|error| to_error(directory, error))?;
            by_inode.insert((metadata.dev(), metadata.ino()), directory);
        }
        let lock_directory = |directory: &PathBuf| {
            let result = File::open(directory).and_then(|file| file.lock().map(|()| file));
            result.map_err(|source| to_error(directory, source))
        };
        let locks = by_inode.into_values().map(lock_directory);
        Ok(Self {
            _locks: locks.collect::<Result<_, _>>()?,
            boundary,
            directories,
        })
    }

    /// Replaces the files in the order of `changes`. No file is replaced until all are validated
    /// and staged. After SIGKILL each file has either its old or its new content.
    pub fn replace_files(&self, changes: &[FileChange]) -> Result<(), WriteError> {
        let mut targets = Vec::new();
        for change in changes {
            let target = self.resolve_target(&change.path)?;
            if targets.contains(&target) {
                let path = change.path.clone();
                return Err(WriteError::DuplicateTarget { path, target });
            }
            targets.push(target);
        }
        defer_termination(|| {
            let pending = changes.iter().zip(targets);
            let staged_files = pending
                .map(|(change, target)| StagedFile::new(change, target))
                .collect::<Result<Vec<_>, _>>()?;
            staged_files.iter().try_for_each(StagedFile::check_target)?;
            staged_files.iter().try_for_each(StagedFile::replace_target)
        })
    }

    fn resolve_target(&self, path: &Path) -> Result<PathBuf, WriteError> {
        let target = match &self.boundary {
            Some(boundary) => boundary.resolve_target(path)?,
            None => resolve_path(path).map_err(WriteError::with_path(path))?,
        };
        let path = path.to_owned();
        if target.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(WriteError::NotRegularFile { path });
        }
        // A symlink was added or changed after the directories were locked.
        if !target
            .ancestors()
            .any(|ancestor| self.directories.contains(ancestor))
        {
            return Err(WriteError::Modified { path });
        }
        Ok(target)
    }
}

/// Each lock needs a file descriptor, and the soft limit can be as low as 256. If this fails,
/// opening a directory reports the limit.
fn raise_open_file_limit(additional_count: usize) {
    let mut limit = getrlimit(Resource::Nofile);
    let maximum = limit.maximum.unwrap_or(u64::MAX);
    let raise_limit = |current: u64| current.saturating_add(additional_count as u64).min(maximum);
    limit.current = limit.current.map(raise_limit);
    _ = setrlimit(Resource::Nofile, limit);
}

/// The new content in a sibling of the target. Its name is fixed, so the next run replaces a file
/// that a killed run left.
struct StagedFile<'a> {
    change: &'a FileChange,
    target: PathBuf,
    temporary_path: PathBuf,
}

impl<'a> StagedFile<'a> {
    fn new(change: &'a FileChange, target: PathBuf) -> Result<Self, WriteError> {
        let name = target.file_name().unwrap_or_default().to_string_lossy();
        let staged = Self {
            change,
            temporary_path: target.with_file_name(format!(".{name}.polexc")),
            target,
        };
        let result = staged.write_content();
        result.map_err(WriteError::with_path(&change.path))?;
        Ok(staged)
    }

    fn get_directory(&self) -> &Path {
        self.target.parent().unwrap_or(&self.target)
    }

    fn write_content(&self) -> io::Result<()> {
        fs::create_dir_all(self.get_directory())?;
        let original = self.target.metadata().ok();
        let mode = self.change.mode.or(original.as_ref().map(Metadata::mode));
        _ = fs::remove_file(&self.temporary_path);
        // Nobody else can open the file before it has its final owner and mode.
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(if mode.is_some() { 0o600 } else { 0o666 })
            .open(&self.temporary_path)?;
        file.write_all(&self.change.content)?;
        if let Some(original) = &original {
            copy_owner(original, &file);
        }
        if let Some(mode) = mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        file.sync_all()
    }

    /// An editor takes no lock, so only a comparison detects its write.
    fn check_target(&self) -> Result<(), WriteError> {
        let Some(expected) = &self.change.expected else {
            return Ok(());
        };
        let path = &self.change.path;
        let current = match fs::read(&self.target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            result => result.map_err(WriteError::with_path(path))?,
        };
        if current != *expected {
            return Err(WriteError::Modified { path: path.clone() });
        }
        Ok(())
    }

    fn replace_target(&self) -> Result<(), WriteError> {
        // The `fsync` for the previous file takes long enough for an editor to save this one.
        self.check_target()?;
        fs::rename(&self.temporary_path, &self.target)
            // Makes this rename durable before the next one.
            .and_then(|()| File::open(self.get_directory())?.sync_all())
            .map_err(WriteError::with_path(&self.change.path))
    }
}

impl Drop for StagedFile<'_> {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.temporary_path);
    }
}

/// Only root can set another user as owner, and some file systems have no owners. Neither case
/// fails the write, or a checkout that a group shares could not be edited.
fn copy_owner(original: &Metadata, file: &File) {
    if fchown(file, Some(original.uid()), Some(original.gid())).is_err() {
        _ = fchown(file, None, Some(original.gid()));
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::util::temp_dir::TempDir;

    #[test]
    fn one_modified_file_prevents_every_replacement() {
        let directory = TempDir::new("polexc-test-").unwrap();
        let paths = ["a", "b"].map(|name| directory.path().join(name));
        fs::write(&paths[0], "old").unwrap();
        fs::write(&paths[1], "saved").unwrap();
        let writer = FileWriter::lock_directories(&paths, None).unwrap();
        let changes = paths
            .each_ref()
            .map(|path| FileChange::edit_file(path, "old", "new"));
        let result = writer.replace_files(&changes);
        assert_matches!(result, Err(WriteError::Modified { path }) if path == paths[1]);
        let contents = paths.map(|path| fs::read_to_string(path).unwrap());
        assert_eq!(contents, ["old", "saved"]);
        assert_eq!(directory.path().read_dir().unwrap().count(), 2);
    }
}
