//! Confined access to the files of a resolved source.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use super::source_ignore::SourceIgnore;
use crate::{
    gitops::{
        RepositoryRequest,
        error::RenderError,
        paths::{format_relative_path, join_lexically},
        spec::Source,
        trial::Trial,
        walk::{EntryFilter, list_tree_files},
    },
    util::source_file::decode_text,
};

pub const MAX_INPUT_BYTES: u64 = 128 << 20;

/// Where a file is stored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Storage {
    /// The user's own file, which a finding can point at.
    Local,
    /// In the cache under its digest, so its path identifies its content.
    Immutable,
    /// Generated or exported for this run, or in a directory mirror.
    External,
}

/// A regular file that a source may read.
#[derive(Debug, Clone)]
pub struct TreeFile {
    /// Canonical.
    pub path: PathBuf,
    pub storage: Storage,
    /// What a trial has in place of the content on disk.
    replacement: Option<Arc<str>>,
}

type FileList = Result<Vec<PathBuf>, RenderError>;

#[derive(Clone)]
pub struct Tree {
    /// Resolves to this tree.
    pub source: Source,
    /// Canonical.
    pub root: PathBuf,
    pub storage: Storage,
    /// The directories that symlinks and `..` may reach. The first match gives the storage.
    pub(super) readable_roots: Vec<(PathBuf, Storage)>,
    pub(super) ignore: Option<Arc<SourceIgnore>>,
    git_timeout: Duration,
    cache_root: Option<PathBuf>,
    trial: Option<Trial>,
    files: Arc<OnceLock<FileList>>,
}

impl Tree {
    pub(super) fn new(
        source: &Source,
        root: PathBuf,
        storage: Storage,
        request: &RepositoryRequest,
    ) -> Self {
        Self {
            source: source.clone(),
            readable_roots: vec![(root.clone(), storage)],
            root,
            storage,
            ignore: None,
            git_timeout: request.timeouts.git,
            cache_root: request.cache.find_root(),
            trial: request.trial.clone(),
            files: Arc::default(),
        }
    }

    /// Returns `None` if the absolute `path` is missing, ignored or not a regular file.
    pub fn find_file(&self, path: &Path) -> Result<Option<TreeFile>, RenderError> {
        let resolved = self.resolve_path(path)?;
        Ok(resolved.filter(|file| file.path.is_file() && !self.is_ignored(path)))
    }

    pub fn open_file(&self, path: &Path) -> Result<TreeFile, RenderError> {
        self.find_file(path)?
            .ok_or_else(|| RenderError::MissingPath(self.format_path(path)))
    }

    /// Returns the canonical form of the absolute `path`, if it is a directory.
    pub fn find_directory(&self, path: &Path) -> Result<Option<PathBuf>, RenderError> {
        Ok(self
            .resolve_path(path)?
            .map(|it| it.path)
            .filter(|it| it.is_dir()))
    }

    /// `path` is relative to the root, or absolute.
    pub fn open_directory(&self, path: &Path) -> Result<PathBuf, RenderError> {
        let path = join_lexically(&self.root, path);
        self.find_directory(&path)?
            .ok_or_else(|| RenderError::MissingPath(self.format_path(&path)))
    }

    /// Lists the files under the canonical `directory`, sorted. Symlinks to directories are skipped.
    pub fn list_files(&self, directory: &Path) -> Result<Vec<&PathBuf>, RenderError> {
        let git_timeout = (self.storage == Storage::Local).then_some(self.git_timeout);
        let files = self.files.get_or_init(|| {
            Ok(list_tree_files(
                &self.root,
                git_timeout,
                self.build_entry_filter(),
            )?)
        });
        let files = files.as_ref().map_err(Clone::clone)?;
        let start = files.partition_point(|file| file.as_path() < directory);
        let descendants = files[start..]
            .iter()
            .take_while(|file| file.starts_with(directory));
        Ok(descendants.filter(|file| !self.is_ignored(file)).collect())
    }

    pub fn build_entry_filter(&self) -> EntryFilter {
        EntryFilter {
            cache_root: self.cache_root.clone(),
            skips_tool_entries: false,
        }
    }

    /// Formats `path` for a message, without the location of the cache.
    pub fn format_path(&self, path: &Path) -> String {
        match path.strip_prefix(&self.root) {
            _ if self.storage == Storage::Local => format_relative_path(path),
            Ok(relative) => format!("./{} in its source", relative.display()),
            Err(_) => "a path in its source".to_owned(),
        }
    }

    fn is_ignored(&self, path: &Path) -> bool {
        self.ignore.as_ref().is_some_and(|it| it.is_ignored(path))
    }

    fn resolve_path(&self, path: &Path) -> Result<Option<TreeFile>, RenderError> {
        let canonical = match path.canonicalize() {
            Ok(canonical) => canonical,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(RenderError::from_io(path, error));
            }
            Err(_) => return Ok(None),
        };
        let mut roots = self.readable_roots.iter();
        // `.git/config` can hold a CI job's token.
        let is_git_metadata = |root: &Path| {
            canonical
                .trim_prefix(root)
                .iter()
                .any(|name| name == ".git")
        };
        match roots.find(|(root, _)| canonical.starts_with(root)) {
            Some((root, storage)) if !is_git_metadata(root) => Ok(Some(TreeFile {
                storage: *storage,
                replacement: self
                    .trial
                    .as_ref()
                    .and_then(|it| it.find_content(&canonical)),
                path: canonical,
            })),
            _ => Err(RenderError::OutsidePath(self.format_path(path))),
        }
    }
}

impl TreeFile {
    pub fn read_bytes(&self) -> Result<Vec<u8>, RenderError> {
        if let Some(content) = &self.replacement {
            return Ok(content.as_bytes().to_vec());
        }
        let read_file = || {
            let mut file = File::open(&self.path)?;
            if file.metadata()?.len() > MAX_INPUT_BYTES {
                return Err(io::Error::other("it is larger than the limit of 128 MiB"));
            }
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).map(|_| bytes)
        };
        read_file().map_err(|error| RenderError::from_io(&self.path, error))
    }

    pub fn read_text(&self) -> Result<String, RenderError> {
        Ok(decode_text(&format_relative_path(&self.path), &self.read_bytes()?)?.into_owned())
    }

    /// Returns the first YAML document.
    pub fn read_value(&self) -> Result<serde_json::Value, RenderError> {
        crate::yaml::parse_json_value(&self.read_text()?).map_err(|error| {
            error
                .into_diagnostic(&format_relative_path(&self.path))
                .into()
        })
    }
}
