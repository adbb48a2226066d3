//! Exports the merge base to a temporary directory, with the unversioned files that both sides share.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{
    commands::config::ResolvedConfig,
    git::{
        Git,
        ignored::{find_git_root, list_ignored_paths},
        to_relative_path,
    },
    gitops::{
        CHART_FILE, Repository,
        paths::{canonicalize_path, format_relative_path, read_text},
        request::Export,
    },
    util::{diagnostic::Diagnostics, temp_dir::TempDir},
    yaml::{Node, parser::parse_documents},
};

pub struct ExportedTree {
    _directory: TempDir,
    pub export: Export,
    /// The paths in the working tree that differ from the base.
    pub changed_files: Vec<PathBuf>,
    git_timeout: Duration,
}

impl ExportedTree {
    pub fn new(git: &Git, commit: &str, config: &ResolvedConfig) -> Result<Self> {
        let directory = TempDir::new("polexc-base-")
            .context("cannot create a temporary directory in TMPDIR")?;
        let mut root = directory.path().to_owned();
        if !config.manifests().allowed_paths.is_empty()
            || config.settings.mirrors.is_some()
            || has_outside_paths(config, &git.root)
        {
            root = link_sibling_paths(&git.root, root)
                .context("cannot link the directories around the repository")?;
        }
        git.export_commit(commit, &root)?;
        let export = Export {
            root,
            working_tree: git.root.clone(),
        };
        // git also lists a file whose timestamp alone differs from the index.
        let is_changed = |path: &PathBuf| {
            let read_file = |path: &Path| path.is_file().then(|| fs::read(path).ok()).flatten();
            read_file(path)
                .is_none_or(|content| Some(content) != read_file(&export.to_exported_path(path)))
        };
        let candidates = git.list_changed_files(commit)?.into_iter();
        Ok(Self {
            _directory: directory,
            changed_files: candidates
                .map(|it| git.root.join(it))
                .filter(is_changed)
                .collect(),
            export,
            git_timeout: config.overrides.timeouts.git,
        })
    }

    /// Fails if `path` is outside the repository.
    pub fn to_exported_path(&self, path: &Path) -> Result<PathBuf> {
        Ok(self
            .export
            .root
            .join(to_relative_path(&self.export.working_tree, path)?))
    }

    /// Maps a file name in the export to the working tree.
    pub fn to_working_tree_name(&self, name: &str) -> String {
        format_relative_path(
            &self
                .export
                .to_working_tree_path(&canonicalize_path(Path::new(name))),
        )
    }

    pub fn format_first_error(&self, errors: &Diagnostics) -> String {
        let error = errors
            .0
            .first()
            .map(ToString::to_string)
            .unwrap_or_default();
        error.replace(&*self.export.root.join("").to_string_lossy(), "")
    }

    /// Copies the git-ignored files that the renders of `head` read, such as secret values and the archives of
    /// `helm dependency build`. They are in no commit, so they are not part of the change.
    pub fn copy_ignored_files(&self, head: &Repository) -> Result<()> {
        let is_in_base = |path: &Path| {
            self.export
                .to_exported_path(path)
                .symlink_metadata()
                .is_ok()
        };
        let mut ignored_paths = HashMap::new();
        for file in head.list_supporting_files(is_in_base) {
            let Some(root) = find_git_root(&file).filter(|_| !is_in_base(&file) && file.is_file())
            else {
                continue;
            };
            if !ignored_paths.contains_key(root) {
                ignored_paths.insert(root.to_owned(), list_ignored_paths(root, self.git_timeout)?);
            }
            if ignored_paths[root]
                .iter()
                .any(|path| file.starts_with(path))
                && !self.may_be_generated(&file)
            {
                let destination = self.export.to_exported_path(&file);
                destination.parent().map(fs::create_dir_all).transpose()?;
                fs::copy(&file, destination)?;
            }
        }
        Ok(())
    }

    /// Whether the ignored `file` can be a product of the change: an object other than a ConfigMap or Secret, or a dependency of a chart whose
    /// dependencies changed.
    fn may_be_generated(&self, file: &Path) -> bool {
        let is_dependency_directory =
            |it: &&Path| it.ends_with("charts") && it.with_file_name(CHART_FILE).is_file();
        match file.ancestors().filter(is_dependency_directory).last() {
            Some(directory) => {
                let lock_file = directory.with_file_name("Chart.lock");
                let has_lock_file = self.export.to_exported_path(&lock_file).exists();
                let source = if has_lock_file {
                    lock_file
                } else {
                    directory.with_file_name(CHART_FILE)
                };
                self.changed_files.contains(&source)
            }
            None => {
                let text = read_text(file);
                let documents = parse_documents(&text).unwrap_or_default();
                let is_object = |it: &Node| !it["kind"].is_null() && !it["apiVersion"].is_null();
                documents
                    .iter()
                    .any(|it| is_object(it) && it["data"].is_null() && it["stringData"].is_null())
            }
        }
    }
}

/// Whether a cluster's `from` is outside the working tree at `root`.
fn has_outside_paths(config: &ResolvedConfig, root: &Path) -> bool {
    let mut paths = config.settings.clusters.values().flat_map(|it| &it.from);
    paths.any(|path| to_relative_path(root, &config.get_settings_directory().join(path)).is_err())
}

/// Recreates the ancestors of `root` in `directory`, with a symlink for each of their other entries, so that a
/// relative path to a sibling checkout resolves from the export too. Returns the path that stands for `root`.
fn link_sibling_paths(root: &Path, mut directory: PathBuf) -> io::Result<PathBuf> {
    let mut ancestor = PathBuf::from("/");
    for name in root.iter().skip(1) {
        // An ancestor may be traversable but not listable.
        for entry in ancestor.read_dir().into_iter().flatten().flatten() {
            if entry.file_name() != name {
                symlink(entry.path(), directory.join(entry.file_name()))?;
            }
        }
        ancestor.push(name);
        directory.push(name);
        fs::create_dir(&directory)?;
    }
    Ok(directory)
}
