//! Resolves each source to a tree of files, once for each run.

mod artifact;
mod checkout;
mod source_ignore;
mod tree;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use tempfile::TempDir;

pub use self::tree::{MAX_INPUT_BYTES, Storage, Tree, TreeFile};
use self::{checkout::Checkout, source_ignore::SourceIgnore};
use super::{RepositoryRequest, error::RenderError, paths::canonicalize_path, spec::Source};
use crate::{
    fetch::{GitRevision, Mirror, SourceRef},
    git::ignored::find_git_root,
    util::once_map::OnceMap,
};

pub struct SourceResolver<'a> {
    request: &'a RepositoryRequest,
    /// The user's directories that a local file may reference.
    local_roots: Vec<PathBuf>,
    trees: OnceMap<Source, Result<Arc<Tree>, RenderError>>,
    checkouts: OnceMap<PathBuf, Result<Arc<Checkout>, RenderError>>,
    /// Keeps exported revisions and generated artifacts until the run ends.
    temporary_directories: Mutex<Vec<TempDir>>,
}

impl<'a> SourceResolver<'a> {
    pub fn new(request: &'a RepositoryRequest) -> Self {
        Self {
            request,
            local_roots: request.list_readable_roots(),
            trees: OnceMap::default(),
            checkouts: OnceMap::default(),
            temporary_directories: Mutex::default(),
        }
    }

    pub fn is_readable(&self, canonical_path: &Path) -> bool {
        self.local_roots
            .iter()
            .any(|root| canonical_path.starts_with(root))
    }

    pub fn resolve_source(&self, source: &Source) -> Result<Arc<Tree>, RenderError> {
        self.trees
            .get_or_compute(source.clone(), || self.build_tree(source))
    }

    /// Returns the working tree that stands for `source`, if that is known without a request.
    pub fn find_working_tree<'s>(&self, source: &'s Source) -> Option<&'s Path> {
        match source {
            Source::Local(root) => Some(root),
            Source::Filtered { source, .. } => self.find_working_tree(source),
            Source::Git {
                url,
                revision,
                working_tree,
                is_bootstrap,
            } => {
                let checkout = self.open_checkout(working_tree).ok()?;
                let is_own = *is_bootstrap || self.is_own_url(url, working_tree, &checkout);
                (is_own && checkout.is_current_revision(revision)).then_some(working_tree)
            }
            Source::Fetched(_) | Source::Artifact { .. } => None,
        }
    }

    fn build_tree(&self, source: &Source) -> Result<Arc<Tree>, RenderError> {
        let tree = match source {
            Source::Local(root) => {
                let mut tree = Tree::new(source, root.clone(), Storage::Local, self.request);
                let local_roots = self.local_roots.iter().cloned();
                tree.readable_roots
                    .extend(local_roots.map(|root| (root, Storage::Local)));
                tree
            }
            Source::Git {
                url,
                revision,
                working_tree,
                is_bootstrap,
            } => {
                return self.resolve_git(source, url, revision, working_tree, *is_bootstrap);
            }
            Source::Fetched(reference) => return Ok(self.fetch_tree(reference)?.0),
            Source::Filtered {
                source: unfiltered,
                ignore,
            } => {
                let mut tree = Tree::clone(&*self.resolve_source(unfiltered)?);
                tree.source = source.clone();
                tree.ignore = Some(Arc::new(SourceIgnore::read_tree(&tree, ignore)?));
                tree
            }
            Source::Artifact {
                sources,
                operations,
            } => self.build_artifact(source, sources, operations)?,
        };
        Ok(Arc::new(tree))
    }

    /// Returns the tree with its commit or digest.
    fn fetch_tree(
        &self,
        reference: &SourceRef,
    ) -> Result<(Arc<Tree>, Option<String>), RenderError> {
        let resolved = self
            .request
            .fetcher
            .resolve_source(reference)
            .map_err(RenderError::Fetch)?;
        let mut root = canonicalize_path(&resolved.path);
        if resolved.digest.is_none() {
            root = self.request.map_to_export(&root);
        }
        if resolved.digest.is_none() && root.is_dir() && self.is_readable(&root) {
            let tree = self.resolve_source(&Source::Local(root))?;
            return Ok((tree, None));
        }
        let storage = match resolved.digest {
            Some(_) => Storage::Immutable,
            None => Storage::External,
        };
        // A directory mirror can be part of a checkout, whose other files its charts reference.
        let checkout_root = find_git_root(&root)
            .filter(|_| storage == Storage::External)
            .map(Path::to_owned);
        let mut tree = Tree::new(
            &Source::Fetched(reference.clone()),
            root,
            storage,
            self.request,
        );
        tree.readable_roots
            .extend(checkout_root.map(|root| (root, storage)));
        Ok((Arc::new(tree), resolved.digest.clone()))
    }

    fn resolve_git(
        &self,
        source: &Source,
        url: &str,
        revision: &GitRevision,
        working_tree: &Path,
        is_bootstrap: bool,
    ) -> Result<Arc<Tree>, RenderError> {
        let checkout = self.open_checkout(working_tree)?;
        let is_current = checkout.is_current_revision(revision);
        let resolve_working_tree = || self.resolve_source(&Source::Local(working_tree.to_owned()));
        if is_bootstrap || self.is_own_url(url, working_tree, &checkout) {
            if is_current {
                return resolve_working_tree();
            }
            if let Some(tree) = self.export_revision(source, &checkout, revision)? {
                return Ok(Arc::new(tree));
            }
        }
        let (tree, commit) = self.fetch_tree(&SourceRef::Git {
            url: url.to_owned(),
            revision: revision.clone(),
        })?;
        match commit {
            // The working tree is a fork, or a clone through another URL.
            Some(commit) if is_current && checkout.has_commit(&commit)? => resolve_working_tree(),
            _ => Ok(tree),
        }
    }

    fn export_revision(
        &self,
        source: &Source,
        checkout: &Checkout,
        revision: &GitRevision,
    ) -> Result<Option<Tree>, RenderError> {
        let Some((git, commit)) = checkout.find_commit(revision)? else {
            return Ok(None);
        };
        let root = self.create_temporary_directory()?;
        git.export_commit(&commit, &root)?;
        Ok(Some(Tree::new(
            source,
            root,
            Storage::External,
            self.request,
        )))
    }

    fn is_own_url(&self, url: &str, working_tree: &Path, checkout: &Checkout) -> bool {
        let is_mirrored = match self.request.fetcher.find_mirror(url) {
            Some(Mirror::Directory(path)) => {
                self.request.map_to_export(&canonicalize_path(&path)) == working_tree
            }
            _ => false,
        };
        is_mirrored || checkout.has_remote(url)
    }

    fn open_checkout(&self, working_tree: &Path) -> Result<Arc<Checkout>, RenderError> {
        let open = || Ok(Arc::new(Checkout::open(working_tree, self.request)?));
        self.checkouts.get_or_compute(working_tree.to_owned(), open)
    }

    fn create_temporary_directory(&self) -> Result<PathBuf, RenderError> {
        let directory = self.request.cache.create_staging_directory()?;
        let path = directory.path().to_owned();
        let directories = self.temporary_directories.lock();
        directories
            .unwrap_or_else(PoisonError::into_inner)
            .push(directory);
        Ok(path)
    }
}
