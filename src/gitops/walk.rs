//! Lists the files in a directory tree.

use std::{
    collections::HashSet,
    ffi::OsStr,
    path::{Path, PathBuf},
    time::Duration,
};

use ignore::{
    WalkBuilder,
    gitignore::{Gitignore, GitignoreBuilder},
};

use super::paths::{canonicalize_path, format_relative_path};
use crate::{
    git::ignored::list_tracked_ignored_files,
    util::{diagnostic::Diagnostic, error::format_error_chain},
};

/// Other hidden directories are read, because manifests are kept in `.k8s` and `.deploy`.
const TOOL_DIRECTORIES: [&str; 5] = [
    ".git",
    ".vscode",
    ".devcontainer",
    ".terraform",
    "node_modules",
];

/// Patterns of excluded files, in `.gitignore` syntax.
#[derive(Default)]
pub struct Exclusions(Vec<(PathBuf, Gitignore)>);

impl Exclusions {
    /// `globs` are relative to `directory`.
    pub fn add_globs(&mut self, directory: &Path, globs: &[String]) -> Result<(), ignore::Error> {
        let mut builder = GitignoreBuilder::new(".");
        for glob in globs {
            builder.add_line(None, glob.trim_start_matches("./"))?;
        }
        let globs = Some(builder.build()?).filter(|it| !it.is_empty());
        self.0
            .extend(globs.map(|it| (canonicalize_path(directory), it)));
        Ok(())
    }

    /// Makes the globs apply to another copy of the repository.
    pub fn map_directories(self, map_path: impl Fn(&Path) -> PathBuf) -> Self {
        let groups = self.0.into_iter();
        Self(
            groups
                .map(|(directory, globs)| (map_path(&directory), globs))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the glob that excludes `file`.
    pub fn find_glob(&self, file: &Path) -> Option<&str> {
        self.0.iter().find_map(|(directory, globs)| {
            let relative = file.trim_prefix(directory);
            let found = globs.matched_path_or_any_parents(relative.trim_prefix("/"), false);
            Some(found.inner().filter(|_| found.is_ignore())?.original())
        })
    }
}

/// Selects the entries of a walk. `.git` and the cache are never included.
pub struct EntryFilter {
    pub cache_root: Option<PathBuf>,
    /// A deployer applies the manifests in those too, so only discovery skips them.
    pub skips_tool_entries: bool,
}

impl EntryFilter {
    pub fn is_included(&self, entry: &ignore::DirEntry) -> bool {
        let is_skipped = entry.file_name() == ".git"
            || (self.skips_tool_entries && is_tool_entry(entry.file_name()));
        !is_skipped && Some(entry.path()) != self.cache_root.as_deref()
    }
}

/// Lists all that is not a directory, sorted, without following symlinks. With `git_timeout`, omits
/// the untracked files that git ignores.
pub fn list_tree_files(
    directory: &Path,
    git_timeout: Option<Duration>,
    filter: EntryFilter,
) -> Result<Vec<PathBuf>, Diagnostic> {
    let build_error = |message| Diagnostic::new(&format_relative_path(directory), None, message);
    let mut files = match git_timeout {
        Some(timeout) => list_tracked_ignored_files(directory, timeout).map_err(|error| {
            build_error(format!(
                "cannot list the tracked files: {}",
                format_error_chain(&error)
            ))
        })?,
        None => Vec::new(),
    };
    let mut walk = WalkBuilder::new(directory);
    walk.standard_filters(git_timeout.is_some())
        .hidden(false)
        .ignore(false);
    for entry in walk
        .filter_entry(move |entry| filter.is_included(entry))
        .build()
    {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => {}
            Ok(entry) => files.push(entry.into_path()),
            Err(error) if error.is_io() => return Err(build_error(error.to_string())),
            // An invalid ignore pattern hides no file.
            Err(_) => {}
        }
    }
    files.sort();
    files.dedup();
    Ok(files)
}

/// Lists the canonical paths of the YAML and JSON files under the canonical `directory`. Each symlink
/// to a directory that passes `is_readable` is followed once, so the time is bounded.
/// `report_entry` receives each entry that cannot be read, with the cause.
pub fn list_manifest_files(
    directory: &Path,
    git_timeout: Option<Duration>,
    cache_root: Option<PathBuf>,
    is_readable: impl Fn(&Path) -> bool,
    mut report_entry: impl FnMut(&Path, &str),
) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut visited = HashSet::from([directory.to_owned()]);
    let mut pending = vec![directory.to_owned()];
    let mut files = Vec::new();
    while let Some(current) = pending.pop() {
        for path in list_tree_files(
            &current,
            git_timeout,
            EntryFilter {
                cache_root: cache_root.clone(),
                skips_tool_entries: true,
            },
        )? {
            let is_manifest = has_manifest_extension(&path)
                || path.ends_with("Kustomization")
                || find_helmfile(&path).is_some();
            let is_symlink = path.is_symlink();
            let target = if is_symlink {
                canonicalize_path(&path)
            } else {
                path.clone()
            };
            let is_directory = is_symlink && target.is_dir();
            if is_symlink && (is_manifest || is_directory) && !is_readable(&target) {
                report_entry(
                    &path,
                    "the symlink leads outside the repository; --allow-path permits a directory",
                );
            } else if is_directory {
                pending.extend(visited.insert(target.clone()).then_some(target));
            } else if is_manifest && target.is_file() {
                files.push(target);
            } else if is_manifest {
                report_entry(&path, "it is not a regular file, or a symlink to one");
            }
        }
    }
    files.sort();
    files.dedup();
    Ok(files)
}

pub fn is_tool_entry(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    TOOL_DIRECTORIES.contains(&&*name) || name.starts_with("._") || name.starts_with("..")
}

/// If `file` is a helmfile, returns the argument for `helmfile --file`.
pub fn find_helmfile(file: &Path) -> Option<&Path> {
    let name = file.file_name()?.to_str()?;
    let stem = name
        .trim_suffix(".gotmpl")
        .strip_suffix(".yaml")
        .or(name.strip_suffix(".yml"))?;
    let directory = file.parent().filter(|it| it.ends_with("helmfile.d"));
    directory.or((stem.split('.').next() == Some("helmfile")).then_some(file))
}

pub fn has_manifest_extension(path: &Path) -> bool {
    let is_known = |extension: &OsStr| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|it| extension.eq_ignore_ascii_case(it))
    };
    path.extension().is_some_and(is_known)
}
