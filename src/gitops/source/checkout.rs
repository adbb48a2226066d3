//! Decides which URLs and revisions a working tree stands for.

use std::path::Path;

use crate::{
    fetch::{GitRevision, normalize_git_url},
    git::{Git, GitError},
    gitops::RepositoryRequest,
};

/// Assumed if no remote has a `HEAD`, as in most CI checkouts.
const CONVENTIONAL_DEFAULT_BRANCHES: [&str; 2] = ["main", "master"];

pub struct Checkout {
    /// `None` outside a git repository.
    git: Option<Git>,
    /// Normalized.
    remote_urls: Vec<String>,
    /// The default branch, the checked-out branch and the base of a `diff`.
    current_branches: Vec<String>,
}

impl Checkout {
    pub fn open(working_tree: &Path, request: &RepositoryRequest) -> Result<Self, GitError> {
        let root = match &request.export {
            Some(export) if export.root == working_tree => &export.working_tree,
            _ => working_tree,
        };
        let git = root
            .join(".git")
            .exists()
            .then(|| Git::open_root(root, request.timeouts.git));
        let mut checkout = Self {
            remote_urls: Vec::new(),
            current_branches: Vec::new(),
            git: None,
        };
        let mut default_branches = Vec::new();
        if let Some(git) = &git {
            checkout.remote_urls.extend(
                git.list_remote_urls()?
                    .iter()
                    .map(|it| normalize_git_url(it)),
            );
            default_branches = git.list_default_branches()?;
            for name in request
                .base_revision
                .iter()
                .map(String::as_str)
                .chain(["HEAD"])
            {
                checkout
                    .current_branches
                    .extend(git.find_branch_name(name)?);
            }
        }
        if default_branches.is_empty() {
            default_branches.extend(CONVENTIONAL_DEFAULT_BRANCHES.map(str::to_owned));
        }
        checkout.current_branches.extend(default_branches);
        Ok(Self { git, ..checkout })
    }

    pub fn has_remote(&self, url: &str) -> bool {
        self.remote_urls.contains(&normalize_git_url(url))
    }

    pub fn is_current_revision(&self, revision: &GitRevision) -> bool {
        match revision {
            GitRevision::DefaultBranch => true,
            GitRevision::Branch(name) | GitRevision::Name(name) | GitRevision::Reference(name) => {
                let name = name.trim_prefix("refs/heads/");
                self.current_branches.iter().any(|branch| branch == name)
            }
            GitRevision::Tag(_) | GitRevision::Commit(_) | GitRevision::SemVer(_) => false,
        }
    }

    /// Whether `commit` is in the history of `HEAD`.
    pub fn has_commit(&self, commit: &str) -> Result<bool, GitError> {
        self.git
            .as_ref()
            .map_or(Ok(false), |git| git.is_ancestor_of_head(commit))
    }

    /// Returns `None` if the clone lacks `revision`, which must then be fetched.
    pub fn find_commit(&self, revision: &GitRevision) -> Result<Option<(&Git, String)>, GitError> {
        let names = match revision {
            GitRevision::Tag(name) => vec![format!("refs/tags/{name}")],
            GitRevision::Commit(name) => vec![name.clone()],
            GitRevision::Branch(name) | GitRevision::Name(name) | GitRevision::Reference(name) => {
                let branch = name.trim_prefix("refs/heads/");
                vec![format!("refs/remotes/origin/{branch}"), name.clone()]
            }
            GitRevision::DefaultBranch | GitRevision::SemVer(_) => Vec::new(),
        };
        for (git, name) in self
            .git
            .iter()
            .flat_map(|git| names.iter().map(move |name| (git, name)))
        {
            if let Some(commit) = git.resolve_commit(name)? {
                return Ok(Some((git, commit)));
            }
        }
        Ok(None)
    }
}
