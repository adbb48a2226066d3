//! Reads a repository through the `git` program, without modifying its index or working tree.

mod blobs;
mod command;
pub mod ignored;
pub mod log;
mod references;
pub mod timeline;
mod tracking;

use std::{
    env,
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    process::Command,
    time::Duration,
};

use self::{
    command::{Discovery, build_command, run_command, run_query},
    ignored::find_git_root,
};
use crate::util::{process::ProcessError, text::quote_text};

/// How to fetch the full history of a shallow clone.
pub const UNSHALLOW_HINT: &str = "run git fetch --unshallow, or in CI clone with full depth (fetch-depth: 0 on GitHub, GIT_DEPTH: 0 on GitLab)";

/// Why the repository could not be read.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot read the git repository")]
    Io(#[source] io::Error),
    #[error(transparent)]
    Process(ProcessError),
    #[error("{0}; --timeout git=SECONDS allows more")]
    Timeout(ProcessError),
    #[error("git: {0}")]
    Failed(String),
    #[error("unknown git revision {}; check the name, or fetch it first", quote_text(.0))]
    UnknownRef(String),
    #[error("the repository has no commit yet")]
    NoCommit,
    #[error("{} and HEAD have no commit in common", quote_text(.0))]
    NoMergeBase(String),
    #[error("this shallow clone does not reach the merge base with {}; {UNSHALLOW_HINT}", quote_text(.0))]
    ShallowBase(String),
    #[error(
        "a shallow or outdated submodule lacks the commit {commit}; run git -C {} fetch origin {commit}",
        shell_words::quote(&path.to_string_lossy())
    )]
    MissingSubmoduleCommit { path: PathBuf, commit: String },
    #[error("{} is outside the repository, so it has no git history", .0.display())]
    OutsideRepository(PathBuf),
}

impl From<ProcessError> for GitError {
    fn from(error: ProcessError) -> Self {
        match error {
            ProcessError::Timeout { .. } => Self::Timeout(error),
            _ => Self::Process(error),
        }
    }
}

impl From<io::Error> for GitError {
    /// Unwraps the `ProcessError` of a failed read from a running process.
    fn from(error: io::Error) -> Self {
        error
            .downcast::<ProcessError>()
            .map_or_else(Self::Io, Self::from)
    }
}

/// Relative to the root of the working tree.
#[derive(Default)]
pub struct AbsentPaths {
    pub sparse_files: Vec<PathBuf>,
    pub submodules: Vec<PathBuf>,
}

/// One working tree.
#[derive(Clone)]
pub struct Git {
    /// The canonical path.
    pub root: PathBuf,
    discovery: Discovery,
    /// For each git process.
    timeout: Duration,
}

impl Git {
    /// Opens the working tree that contains the working directory.
    pub fn open(timeout: Duration) -> Result<Self, GitError> {
        // A hook inherits `GIT_DIR` without `GIT_WORK_TREE`, so git would take any working directory
        // for the root of the working tree.
        let is_discoverable = find_git_root(&env::current_dir()?).is_some();
        let discovery = if is_discoverable && env::var_os("GIT_WORK_TREE").is_none() {
            Discovery::Directory
        } else {
            Discovery::Environment
        };
        let mut command = build_command(discovery);
        let root = run_command(command.args(["rev-parse", "--show-toplevel"]), timeout)?;
        Ok(Self {
            root: decode_path(root.trim_ascii_end()).canonicalize()?,
            discovery,
            timeout,
        })
    }

    fn prepare_command(&self, arguments: &[&str]) -> Command {
        let mut command = build_command(self.discovery);
        command.current_dir(&self.root).arg("--literal-pathspecs");
        command.args(arguments);
        command
    }

    fn run_command(&self, command: &mut Command) -> Result<Vec<u8>, GitError> {
        run_command(command, self.timeout)
    }

    fn read_text(&self, arguments: &[&str]) -> Result<String, GitError> {
        Ok(decode_text(
            &self.run_command(&mut self.prepare_command(arguments))?,
        ))
    }

    /// Returns `None` if git exits with status 1.
    fn query_text(&self, arguments: &[&str]) -> Result<Option<String>, GitError> {
        let mut command = self.prepare_command(arguments);
        // In a partial clone, git would request a missing object from the remote.
        let stdout = run_query(command.env("GIT_NO_LAZY_FETCH", "1"), self.timeout)?;
        Ok(stdout.as_deref().map(decode_text))
    }

    /// Resolves `name` to an ID. Only IDs are passed to other commands, so a name cannot be interpreted as an option.
    pub fn resolve_commit(&self, name: &str) -> Result<Option<String>, GitError> {
        let verify_name = |name: &str| {
            self.query_text(&["rev-parse", "--verify", "--quiet", "--end-of-options", name])
        };
        match verify_name(name)? {
            Some(id) => verify_name(&format!("{id}^{{commit}}")),
            None => Ok(None),
        }
    }

    pub fn resolve_head(&self) -> Result<String, GitError> {
        self.resolve_commit("HEAD")?.ok_or(GitError::NoCommit)
    }

    pub fn find_merge_base(&self, name: &str) -> Result<String, GitError> {
        let head = self.resolve_head()?;
        let base = self.resolve_commit(name)?;
        let base = base.ok_or_else(|| GitError::UnknownRef(name.to_owned()))?;
        match self.query_text(&["merge-base", &base, &head])? {
            Some(commit) => Ok(commit),
            None if self.list_shallow_commits()?.is_empty() => {
                Err(GitError::NoMergeBase(name.to_owned()))
            }
            None => Err(GitError::ShallowBase(name.to_owned())),
        }
    }

    /// The commits whose parents a shallow clone lacks.
    pub fn list_shallow_commits(&self) -> Result<Vec<String>, GitError> {
        let file = self.read_text(&["rev-parse", "--git-path", "shallow"])?;
        match fs::read_to_string(self.root.join(file)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            listing => Ok(listing?.lines().map(str::to_owned).collect()),
        }
    }

    /// The tracked and untracked files that may differ from `commit`. Unlike `git diff`, these commands never refresh
    /// the index.
    pub fn list_changed_files(&self, commit: &str) -> Result<Vec<PathBuf>, GitError> {
        let tracked = ["diff-index", "--name-only", "-z", commit, "--"];
        let untracked = ["ls-files", "--others", "--exclude-standard", "-z"];
        let mut names = self.run_command(&mut self.prepare_command(&tracked))?;
        names.extend(self.run_command(&mut self.prepare_command(&untracked))?);
        Ok(split_nul_fields(&names).map(decode_path).collect())
    }

    /// The tracked paths that are not on disk: what a sparse checkout omits, and uninitialized submodules.
    pub fn list_absent_paths(&self) -> Result<AbsentPaths, GitError> {
        let arguments = ["ls-files", "-t", "--stage", "-z"];
        let entries = self.run_command(&mut self.prepare_command(&arguments))?;
        let mut absent = AbsentPaths::default();
        for entry in split_nul_fields(&entries) {
            if let Some((_, name)) = entry.get(2..).and_then(parse_submodule) {
                let is_initialized = self.root.join(&name).join(".git").exists();
                absent.submodules.extend((!is_initialized).then_some(name));
            } else if let (b'S', Some(tab)) = (entry[0], memchr::memchr(b'\t', entry)) {
                let name = decode_path(&entry[tab + 1..]);
                let is_present = self.root.join(&name).symlink_metadata().is_ok();
                absent.sparse_files.extend((!is_present).then_some(name));
            }
        }
        Ok(absent)
    }

    /// Checks out `commit` into the empty `directory` through a separate index. `directory` becomes a repository with
    /// that index, so it tracks and ignores the same files as `commit`.
    pub fn export_commit(&self, commit: &str, directory: &Path) -> Result<(), GitError> {
        let object_format = self.read_text(&["rev-parse", "--show-object-format"])?;
        let mut init = build_command(Discovery::Directory);
        init.args(["init", "--template=", "--object-format", &object_format]);
        self.run_command(init.arg(directory))?;
        let build_index_command = |arguments: &[&str]| {
            let mut command = self.prepare_command(&[]);
            for setting in [
                "core.sparseCheckout=false",
                "core.splitIndex=false",
                "core.hooksPath=/dev/null",
            ] {
                command.args(["-c", setting]);
            }
            command.env("GIT_INDEX_FILE", directory.join(".git/index"));
            command.args(arguments);
            command
        };
        self.run_command(&mut build_index_command(&["read-tree", commit]))?;
        self.run_command(
            build_index_command(&["checkout-index", "--all", "--prefix"]).arg(directory.join("")),
        )?;
        let entries = self.run_command(&mut build_index_command(&["ls-files", "--stage", "-z"]))?;
        for (commit, name) in split_nul_fields(&entries).filter_map(parse_submodule) {
            let root = self.root.join(&name);
            // An uninitialized submodule is empty in both the export and the working tree.
            if root.join(".git").exists() {
                let submodule = Self::open_root(&root, self.timeout);
                if submodule.resolve_commit(&commit)?.is_none() {
                    return Err(GitError::MissingSubmoduleCommit { path: root, commit });
                }
                submodule.export_commit(&commit, &directory.join(name))?;
            }
        }
        Ok(())
    }
}

/// Makes `path`, which need not exist, relative to `root`.
pub fn to_relative_path(root: &Path, path: &Path) -> Result<PathBuf, GitError> {
    let mut resolved = env::current_dir()?;
    for component in path.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    let relative_path = resolved.strip_prefix(root).map(Path::to_owned);
    relative_path.map_err(|_| GitError::OutsideRepository(path.to_owned()))
}

fn decode_text(stdout: &[u8]) -> String {
    String::from_utf8_lossy(stdout).trim_end().to_owned()
}

/// Splits the output of a git command run with `-z`.
fn split_nul_fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    let fields = output.split(|byte| *byte == 0);
    fields.filter(|field| !field.is_empty())
}

/// The commit and path of the index `entry`, if it is a submodule.
fn parse_submodule(entry: &[u8]) -> Option<(String, PathBuf)> {
    let rest = entry.strip_prefix(b"160000 ")?;
    let commit = memchr::memchr(b' ', rest)?;
    let name = memchr::memchr(b'\t', rest)?;
    Some((
        String::from_utf8_lossy(&rest[..commit]).into_owned(),
        decode_path(&rest[name + 1..]),
    ))
}

fn decode_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
