//! The files of one renderer run. They are hashed for the cache key and staged in a private
//! directory, so a file that was not collected is an error and never a stale cache hit.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use sha2::{Digest, Sha256};

use crate::gitops::{
    error::RenderError,
    paths::count_common_components,
    source::{MAX_INPUT_BYTES, Storage, TreeFile},
};

const MAX_FILE_COUNT: usize = 50_000;

#[derive(Clone)]
enum Content {
    Bytes(Arc<[u8]>),
    Immutable(PathBuf),
}

#[derive(Clone, Default)]
pub struct Inputs {
    /// By staged path.
    files: BTreeMap<PathBuf, Content>,
    byte_count: u64,
}

impl Inputs {
    pub fn add_bytes(&mut self, path: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>) {
        let bytes = bytes.into();
        self.byte_count += bytes.len() as u64;
        self.files.insert(path.into(), Content::Bytes(bytes.into()));
    }

    pub fn add_file(
        &mut self,
        path: impl Into<PathBuf>,
        file: &TreeFile,
    ) -> Result<(), RenderError> {
        if self.byte_count > MAX_INPUT_BYTES || self.files.len() >= MAX_FILE_COUNT {
            let message =
                format!("its inputs exceed the limit of 128 MiB or {MAX_FILE_COUNT} files");
            return Err(RenderError::InvalidSpec(message));
        }
        match file.storage {
            Storage::Immutable => {
                _ = self
                    .files
                    .insert(path.into(), Content::Immutable(file.path.clone()))
            }
            _ => self.add_bytes(path, file.read_bytes()?),
        }
        Ok(())
    }

    /// Removes the directory that all absolute paths share, so that the hash does not depend on
    /// where the repository is. Returns the new path of `directory`.
    pub fn strip_common_prefix(&mut self, directory: &Path) -> PathBuf {
        let counts = self
            .files
            .keys()
            .map(|path| count_common_components(directory, path));
        let count = counts.min().unwrap_or_default();
        let strip = |path: &Path| path.components().skip(count).collect::<PathBuf>();
        let files = std::mem::take(&mut self.files).into_iter();
        self.files = files
            .map(|(path, content)| (strip(&path), content))
            .collect();
        strip(directory)
    }

    pub fn read_file(&self, path: &Path) -> Option<Vec<u8>> {
        match self.files.get(path)? {
            Content::Bytes(bytes) => Some(bytes.to_vec()),
            Content::Immutable(file) => fs::read(file).ok(),
        }
    }

    pub fn update_hash(&self, hasher: &mut Sha256) {
        for (path, content) in &self.files {
            hash_field(hasher, path.as_os_str().as_encoded_bytes());
            let (tag, bytes) = match content {
                Content::Bytes(bytes) => (0, &**bytes),
                Content::Immutable(file) => (1, file.as_os_str().as_encoded_bytes()),
            };
            hasher.update([tag]);
            hash_field(hasher, bytes);
        }
    }

    pub fn write_files(&self, directory: &Path) -> io::Result<()> {
        let mut last_parent = Path::new("");
        for (path, content) in &self.files {
            let parent = path.parent().unwrap_or(last_parent);
            if parent != last_parent {
                fs::create_dir_all(directory.join(parent))?;
                last_parent = parent;
            }
            match content {
                Content::Bytes(bytes) => fs::write(directory.join(path), bytes)?,
                Content::Immutable(file) => _ = fs::copy(file, directory.join(path))?,
            }
        }
        Ok(())
    }
}

/// The length prefix keeps adjacent fields distinct.
pub fn hash_field(hasher: &mut Sha256, bytes: &[u8]) {
    hasher.update((bytes.len() as u64).to_le_bytes());
    hasher.update(bytes);
}
