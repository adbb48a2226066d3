//! A per-user cache of byte strings and immutable directories.
//!
//! An entry is `ROOT/v1/BUCKET/SHA256(KEY)`. It is written under a temporary name and renamed, and
//! verified when read, so concurrent or killed runs cause at most a cache miss.

mod directory;
mod prune;

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};

/// Changes with the on-disk format. A bucket whose content changes format gets a new name instead.
const LAYOUT_VERSION: &str = "v1";
const STAGING_BUCKET: &str = "staging";
const CHECKSUM_BYTES: usize = 32;
/// The modification time records the last use, at this resolution, so most reads write nothing.
const USAGE_RESOLUTION: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot write to the cache at {}", path.display())]
pub struct CacheError {
    path: PathBuf,
    source: Arc<io::Error>,
}

impl CacheError {
    pub fn new(path: &Path, source: io::Error) -> Self {
        Self {
            path: path.to_owned(),
            source: Arc::new(source),
        }
    }
}

struct Root {
    path: PathBuf,
    /// Owns `path` if there is no writable default directory.
    _fallback: Option<crate::util::temp_dir::TempDir>,
}

pub struct Cache {
    directory: Option<PathBuf>,
    root: OnceLock<Result<Root, CacheError>>,
}

impl Cache {
    /// `None` selects `polexc` in the platform's cache directory, or a temporary directory if that
    /// is not writable. No file is accessed until the first use.
    pub fn new(directory: Option<PathBuf>) -> Self {
        Self {
            directory,
            root: OnceLock::new(),
        }
    }

    /// Returns `None` for a missing or corrupt entry, and marks any other as used.
    pub fn read_entry(&self, bucket: &str, key: &str) -> Option<Vec<u8>> {
        read_verified_file(&self.get_entry_path(bucket, key).ok()?)
    }

    /// Atomically creates or replaces an entry.
    pub fn write_entry(&self, bucket: &str, key: &str, content: &[u8]) -> Result<(), CacheError> {
        self.write_verified_file(&self.get_entry_path(bucket, key)?, content)
    }

    /// Creates an entry unless a valid one exists, and returns the stored content. Concurrent writers therefore agree
    /// on one result, even if theirs differ.
    pub fn insert_entry(
        &self,
        bucket: &str,
        key: &str,
        content: Vec<u8>,
    ) -> Result<Vec<u8>, CacheError> {
        let path = self.get_entry_path(bucket, key)?;
        if self
            .stage_verified_file(&path, &content)?
            .persist_noclobber(&path)
            .is_ok()
        {
            return Ok(content);
        }
        match read_verified_file(&path) {
            Some(stored) => Ok(stored),
            None => self.write_verified_file(&path, &content).map(|()| content),
        }
    }

    /// Creates a private directory, with a canonical path, on the cache's filesystem.
    pub fn create_staging_directory(&self) -> Result<TempDir, CacheError> {
        let parent = self.get_root()?.join(STAGING_BUCKET);
        tempfile::Builder::new()
            .prefix("polexc-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&parent)
            .map_err(|error| CacheError::new(&parent, error))
    }

    /// Returns the canonical directory of the entries without creating it. It can be inside a repository.
    pub fn find_root(&self) -> Option<PathBuf> {
        let directory = self.directory.clone().or_else(find_default_directory)?;
        crate::util::path::resolve_path(&directory.join(LAYOUT_VERSION)).ok()
    }

    /// Removes entries unused for 30 days, at most once a day, and only if this run used the cache.
    pub fn prune_unused(&self) {
        if let Some(Ok(root)) = self.root.get() {
            _ = prune::prune_if_due(&root.path, SystemTime::now());
        }
    }

    fn get_root(&self) -> Result<&Path, CacheError> {
        let root = self.root.get_or_init(|| match &self.directory {
            Some(directory) => open_root(directory),
            None => open_default_root(),
        });
        root.as_ref()
            .map(|root| root.path.as_path())
            .map_err(Clone::clone)
    }

    fn get_entry_path(&self, bucket: &str, key: &str) -> Result<PathBuf, CacheError> {
        Ok(self
            .get_root()?
            .join(bucket)
            .join(compute_sha256(key.as_bytes())))
    }

    fn write_verified_file(&self, path: &Path, content: &[u8]) -> Result<(), CacheError> {
        let result = self.stage_verified_file(path, content)?.persist(path);
        result
            .map(drop)
            .map_err(|it| CacheError::new(path, it.error))
    }

    fn stage_verified_file(
        &self,
        path: &Path,
        content: &[u8],
    ) -> Result<NamedTempFile, CacheError> {
        let staging_path = self.get_root()?.join(STAGING_BUCKET);
        let write_file = || {
            let mut file = NamedTempFile::new_in(staging_path)?;
            file.write_all(&Sha256::digest(content))?;
            file.write_all(content)?;
            create_parent_directory(path)?;
            Ok(file)
        };
        write_file().map_err(|error| CacheError::new(path, error))
    }
}

/// Returns the SHA-256 of `content` in lowercase hexadecimal.
pub fn compute_sha256(content: &[u8]) -> String {
    Sha256::digest(content)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn find_default_directory() -> Option<PathBuf> {
    let strategy = etcetera::base_strategy::choose_native_strategy().ok()?;
    Some(strategy.cache_dir().join("polexc"))
}

fn open_default_root() -> Result<Root, CacheError> {
    if let Some(Ok(root)) = find_default_directory().map(|it| open_root(&it)) {
        return Ok(root);
    }
    let fallback = crate::util::temp_dir::TempDir::new("polexc-cache-")
        .map_err(|error| CacheError::new(&std::env::temp_dir(), error))?;
    Ok(Root {
        path: open_root(fallback.path())?.path,
        _fallback: Some(fallback),
    })
}

/// `directory` may hold other files, so only the versioned subdirectory is restricted and pruned.
fn open_root(directory: &Path) -> Result<Root, CacheError> {
    let path = directory.join(LAYOUT_VERSION);
    let initialize_root = || {
        create_private_directory(&path)?;
        let metadata = fs::metadata(&path)?;
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("the directory is owned by another user"));
        }
        if metadata.mode() & 0o777 != 0o700 {
            fs::set_permissions(&path, Permissions::from_mode(0o700))?;
        }
        rustix::fs::access(&path, rustix::fs::Access::WRITE_OK)?;
        if !path.join(STAGING_BUCKET).is_dir() {
            // CI systems often require the cache to be inside the checkout.
            fs::write(path.join(".gitignore"), "*\n")?;
            create_private_directory(&path.join(STAGING_BUCKET))?;
        }
        path.canonicalize()
    };
    let path = initialize_root().map_err(|error| CacheError::new(directory, error))?;
    Ok(Root {
        path,
        _fallback: None,
    })
}

fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn create_parent_directory(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_private_directory)
}

fn read_verified_file(path: &Path) -> Option<Vec<u8>> {
    let mut file = File::open(path).ok()?;
    let mut checksum = [0; CHECKSUM_BYTES];
    let mut content = Vec::new();
    file.read_exact(&mut checksum).ok()?;
    file.read_to_end(&mut content).ok()?;
    mark_used(&file);
    (Sha256::digest(&content)[..] == checksum).then_some(content)
}

fn mark_used(file: &File) {
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > USAGE_RESOLUTION)) {
        _ = file.set_modified(SystemTime::now());
    }
}
