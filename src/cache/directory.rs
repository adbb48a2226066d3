//! Cache entries that are immutable directory trees.

use std::{
    fs::{self, File},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{
    CHECKSUM_BYTES, Cache, CacheError, create_parent_directory, mark_used, read_verified_file,
};

const CONTENT_NAME: &str = "content";
/// Holds the tree's [`HashMode::Metadata`] hash, followed by its [`HashMode::Content`] hash.
const STAMP_NAME: &str = "stamp";

#[derive(Clone, Copy)]
enum HashMode {
    Metadata,
    Content,
}

impl Cache {
    /// Returns the directory for `key` if it is unmodified, and marks it as used.
    pub fn find_directory(&self, bucket: &str, key: &str) -> Option<PathBuf> {
        let entry_path = self.get_entry_path(bucket, key).ok()?;
        mark_used(&File::open(&entry_path).ok()?);
        let stamp_path = entry_path.join(STAMP_NAME);
        let stamp = read_verified_file(&stamp_path)?;
        let (metadata_hash, content_hash) = stamp.split_at_checked(CHECKSUM_BYTES)?;
        let path = entry_path.join(CONTENT_NAME);
        if hash_tree(&path, HashMode::Metadata).ok()? != metadata_hash {
            // Restoring a CI cache changes timestamps without changing content.
            let current_stamp = compute_stamp(&path).ok()?;
            if !current_stamp.ends_with(content_hash) {
                return None;
            }
            _ = self.write_verified_file(&stamp_path, &current_stamp);
        }
        Some(path)
    }

    /// Returns the directory for `key`. On a miss, one process calls `populate` with an empty
    /// directory while the others wait. An error from `populate` leaves no entry.
    pub fn ensure_directory<E: From<CacheError>>(
        &self,
        bucket: &str,
        key: &str,
        populate: impl FnOnce(&Path) -> Result<(), E>,
    ) -> Result<PathBuf, E> {
        if let Some(path) = self.find_directory(bucket, key) {
            return Ok(path);
        }
        let entry_path = self.get_entry_path(bucket, key)?;
        let wrap_error = |error| CacheError::new(&entry_path, error);
        let _lock = lock_entry(&entry_path).map_err(wrap_error)?;
        if let Some(path) = self.find_directory(bucket, key) {
            return Ok(path);
        }
        let staging = self.create_staging_directory()?;
        let staged_entry = staging.path().join("new");
        let staged_content = staged_entry.join(CONTENT_NAME);
        fs::create_dir_all(&staged_content).map_err(wrap_error)?;
        populate(&staged_content)?;
        let stamp = compute_stamp(&staged_content).map_err(wrap_error)?;
        self.write_verified_file(&staged_entry.join(STAMP_NAME), &stamp)?;
        _ = fs::rename(&entry_path, staging.path().join("corrupt"));
        fs::rename(&staged_entry, &entry_path).map_err(wrap_error)?;
        Ok(entry_path.join(CONTENT_NAME))
    }
}

/// The kernel releases the lock when the file is closed or the process is killed.
fn lock_entry(entry_path: &Path) -> io::Result<File> {
    create_parent_directory(entry_path)?;
    let file = File::create(entry_path.with_extension("lock"))?;
    file.lock()?;
    Ok(file)
}

fn compute_stamp(directory: &Path) -> io::Result<Vec<u8>> {
    let metadata_hash = hash_tree(directory, HashMode::Metadata)?;
    Ok([metadata_hash, hash_tree(directory, HashMode::Content)?].concat())
}

fn hash_tree(directory: &Path, mode: HashMode) -> io::Result<[u8; CHECKSUM_BYTES]> {
    let mut entries = fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    let mut hasher = Sha256::new();
    for entry in entries {
        hasher.update(entry.file_name().as_bytes());
        let file_type = entry.file_type()?;
        hasher.update([0, file_type.is_dir().into(), file_type.is_file().into()]);
        if file_type.is_dir() {
            hasher.update(hash_tree(&entry.path(), mode)?);
        } else if !file_type.is_file() {
            hasher.update(Sha256::digest(
                fs::read_link(entry.path())?.as_os_str().as_bytes(),
            ));
        } else if let HashMode::Content = mode {
            hasher.update(Sha256::digest(fs::read(entry.path())?));
        } else {
            let metadata = entry.metadata()?;
            hasher.update(metadata.size().to_le_bytes());
            hasher.update(metadata.mtime().to_le_bytes());
            hasher.update(metadata.mtime_nsec().to_le_bytes());
        }
    }
    Ok(hasher.finalize().into())
}
