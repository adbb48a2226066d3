//! Finds what an incomplete checkout hides, which would otherwise look as if it deployed nothing.

use std::path::PathBuf;

use super::{
    RepositoryRequest,
    paths::{canonicalize_path, format_relative_path},
    walk::has_manifest_extension,
};
use crate::{
    git::{Git, ignored::find_git_root},
    util::{diagnostic::Diagnostic, error::format_error_chain},
};

pub const SUBMODULE_HINT: &str = "run git submodule update --init --recursive";
pub const SPARSE_CHECKOUT_HINT: &str = "run git sparse-checkout disable";

/// A tracked path that is not on disk.
pub struct AbsentPath {
    pub path: PathBuf,
    is_submodule: bool,
}

impl AbsentPath {
    pub fn to_diagnostic(&self) -> Diagnostic {
        let message = match self.is_submodule {
            true => format!("the submodule is not checked out; {SUBMODULE_HINT}, or exclude it"),
            false => format!("the sparse checkout hides it; {SPARSE_CHECKOUT_HINT}, or exclude it"),
        };
        Diagnostic::new(&format_relative_path(&self.path), None, message)
    }
}

/// Lists the absent submodules and manifests of the working trees that `request` reads, without the excluded ones.
pub fn list_absent_paths(request: &RepositoryRequest) -> Result<Vec<AbsentPath>, Diagnostic> {
    let paths = Vec::from_iter(
        request
            .paths
            .iter()
            .filter(|it| it.is_dir())
            .map(|it| canonicalize_path(it)),
    );
    let mut roots = Vec::from_iter(paths.iter().filter_map(|path| find_git_root(path)));
    roots.sort();
    roots.dedup();
    // This spares most runs a git process. A linked worktree has its sparse patterns elsewhere.
    roots.retain(|root| {
        root.join(".git").is_file()
            || [".gitmodules", ".git/info/sparse-checkout"]
                .iter()
                .any(|it| root.join(it).exists())
    });
    let mut absent_paths = Vec::new();
    for root in roots {
        let mut absent = Git::open_root(root, request.timeouts.git)
            .list_absent_paths()
            .map_err(|error| {
                Diagnostic::new(
                    &format_relative_path(root),
                    None,
                    format_error_chain(&error),
                )
            })?;
        // `diff` has the base's content, so it knows which of these files are deployed.
        absent
            .sparse_files
            .retain(|name| request.base_revision.is_none() && has_manifest_extension(name));
        for (names, is_submodule) in [(absent.submodules, true), (absent.sparse_files, false)] {
            absent_paths.extend(names.iter().map(|name| AbsentPath {
                path: root.join(name),
                is_submodule,
            }));
        }
    }
    // A glob such as `vendor/` or `vendor/**` matches only what a submodule contains.
    absent_paths.retain(|it| {
        let path = if it.is_submodule {
            it.path.join("*")
        } else {
            it.path.clone()
        };
        request.exclusions.find_glob(&path).is_none()
    });
    Ok(absent_paths)
}
