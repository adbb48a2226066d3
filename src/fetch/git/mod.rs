//! Resolves a git revision to a commit, and extracts the commit's tree without submodules.

mod command;
mod references;
mod remote;

use std::{fs, path::Path, sync::Arc};

pub(super) use self::references::References;
use self::{command::create_command, references::Target, remote::Remote};
use super::{
    FetchError, Fetcher, GitRevision, SourceRef,
    archive::{Layout, extract_tar},
    redact_url,
    resolution::{Record, Resolution},
};
use crate::{cache::CacheError, util::process::Process};

/// Overrides the repository's attributes, so that `git archive` writes every blob unchanged.
const ARCHIVE_ATTRIBUTES: &str =
    "* -export-ignore -export-subst -filter -ident -text -eol -working-tree-encoding\n";
const FETCH_ARGUMENTS: [&str; 4] = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];

impl Fetcher {
    pub(super) fn fetch_git_tree(
        &self,
        source: &SourceRef,
        url: &str,
        revision: &GitRevision,
    ) -> Result<Resolution, FetchError> {
        let remote = Remote::parse_url(url)?;
        let target = self.resolve_revision(&remote, revision)?;
        if is_full_commit_id(&target.commit) {
            return self.ensure_content(
                create_record(&target.commit, target.version.clone()),
                |directory| {
                    let repository = self.cache.create_staging_directory()?;
                    self.fetch_commit(&remote, repository.path(), &target)?;
                    self.extract_commit(&remote, repository.path(), &target.commit, directory)
                },
            );
        }
        // Expanding an abbreviated ID needs the whole history, so the last expansion is reused.
        if let Some(resolution) = self
            .read_resolution(source)
            .filter(|it| it.record.digest.starts_with(&target.commit))
        {
            return Ok(resolution);
        }
        let repository = self.cache.create_staging_directory()?;
        let commit = self.fetch_commit(&remote, repository.path(), &target)?;
        self.ensure_content(create_record(&commit, target.version), |directory| {
            self.extract_commit(&remote, repository.path(), &commit, directory)
        })
    }

    fn resolve_revision(
        &self,
        remote: &Remote,
        revision: &GitRevision,
    ) -> Result<Target, FetchError> {
        let find_target = |prefix: &str, name: &str| {
            let is_branch_or_tag = ["refs/heads/", "refs/tags/"]
                .iter()
                .any(|it| prefix == *it || name.starts_with(it));
            Ok::<_, FetchError>(
                self.list_references(remote, !is_branch_or_tag)?
                    .find_target(prefix, name),
            )
        };
        let (target, item) = match revision {
            GitRevision::DefaultBranch => (find_target("", "HEAD")?, "default branch".into()),
            GitRevision::Branch(name) => (
                find_target("refs/heads/", name)?,
                format!("branch {name:?}"),
            ),
            GitRevision::Tag(name) => (find_target("refs/tags/", name)?, format!("tag {name:?}")),
            GitRevision::Reference(name) => (find_target("", name)?, format!("reference {name:?}")),
            GitRevision::Commit(id) => (parse_commit_id(id), format!("commit {id:?}")),
            GitRevision::SemVer(range) => {
                let parsed_range = range.parse()?;
                (
                    self.list_references(remote, false)?
                        .select_tag(&parsed_range),
                    format!("tag that matches {range:?}"),
                )
            }
            GitRevision::Name(name) => {
                let target = match name.as_str() {
                    "" | "HEAD" => find_target("", "HEAD")?,
                    _ if name.starts_with("refs/") => find_target("", name)?,
                    _ if is_full_commit_id(name) => parse_commit_id(name),
                    _ => self.resolve_short_name(remote, name)?,
                };
                (target, format!("branch, tag or commit {name:?}"))
            }
        };
        target.ok_or_else(|| FetchError::NotFound {
            location: redact_url(&remote.url),
            item,
        })
    }

    fn resolve_short_name(
        &self,
        remote: &Remote,
        name: &str,
    ) -> Result<Option<Target>, FetchError> {
        let references = self.list_references(remote, false)?;
        Ok(["refs/heads/", "refs/tags/", "refs/"]
            .iter()
            .find_map(|prefix| references.find_target(prefix, name))
            .or_else(|| parse_commit_id(name))
            .or_else(|| references.select_tag(&name.parse().ok()?)))
    }

    /// Lists branches and tags or, if `is_complete`, all references, of which a forge can have many.
    fn list_references(
        &self,
        remote: &Remote,
        is_complete: bool,
    ) -> Result<Arc<References>, FetchError> {
        self.git_references
            .get_or_compute((remote.url.clone(), is_complete), || {
                let arguments: &[_] = if is_complete {
                    &["ls-remote"]
                } else {
                    &["ls-remote", "--heads", "--tags"]
                };
                let listing = self.run_remote_git(remote, None, arguments, &[])?;
                Ok(Arc::new(References::parse_listing(&listing)))
            })
    }

    /// Creates a repository in `git_directory`, fetches `target` and returns its full commit ID.
    fn fetch_commit(
        &self,
        remote: &Remote,
        git_directory: &Path,
        target: &Target,
    ) -> Result<String, FetchError> {
        if self.options.is_offline {
            return Err(FetchError::Offline);
        }
        let run_local = |arguments: &[&str]| {
            self.run_git(
                create_command(git_directory).args(arguments),
                remote,
                self.options.timeout,
            )
        };
        let run_fetch = |options: &[&str], refspecs: &[&str]| {
            self.run_remote_git(
                remote,
                Some(git_directory),
                &[&FETCH_ARGUMENTS, options].concat(),
                refspecs,
            )
        };
        let object_format = if target.commit.len() == 64 {
            "sha256"
        } else {
            "sha1"
        };
        run_local(&[
            "init",
            "--quiet",
            "--bare",
            "--template=",
            "--object-format",
            object_format,
        ])?;
        let mut is_fetched = false;
        if is_full_commit_id(&target.commit) {
            is_fetched = match run_fetch(&["--depth=1"], &[&target.commit]) {
                // Some servers serve only advertised commits, or no shallow fetches.
                Err(FetchError::GitFailed { .. }) => false,
                result => result.map(|_| true)?,
            };
        }
        if !is_fetched {
            match &target.reference {
                Some(reference) => run_fetch(&[], &[reference])?,
                None => run_fetch(
                    &[],
                    &[
                        "+refs/heads/*:refs/remotes/heads/*",
                        "+refs/tags/*:refs/remotes/tags/*",
                    ],
                )?,
            };
        }
        match run_local(&[
            "rev-parse",
            "--verify",
            &format!("{}^{{commit}}", target.commit),
        ]) {
            Err(FetchError::GitFailed { url, .. }) => Err(FetchError::NotFound {
                location: url,
                item: format!("commit {:?}", target.commit),
            }),
            result => Ok(result?.trim().into()),
        }
    }

    fn extract_commit(
        &self,
        remote: &Remote,
        git_directory: &Path,
        commit: &str,
        output_directory: &Path,
    ) -> Result<(), FetchError> {
        fs::create_dir_all(git_directory.join("info"))
            .and_then(|()| fs::write(git_directory.join("info/attributes"), ARCHIVE_ATTRIBUTES))
            .map_err(|error| CacheError::new(git_directory, error))?;
        let mut command = create_command(git_directory);
        command.args(["archive", "--format=tar", commit]);
        let mut process = Process::spawn(&mut command, None, self.options.timeout)
            .map_err(|error| FetchError::Process(Arc::new(error)))?;
        extract_tar(&mut process, output_directory, Layout::Tree)?;
        self.check_git_result(process.collect_output(0), remote)
            .map(drop)
    }
}

fn create_record(commit: &str, version: String) -> Record {
    Record {
        key: format!("git {commit}"),
        digest: commit.into(),
        version,
    }
}

fn is_full_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && parse_commit_id(text).is_some()
}

/// Accepts a full ID, or an abbreviation of at least 7 digits.
fn parse_commit_id(text: &str) -> Option<Target> {
    let is_valid = (7..=64).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
    is_valid.then(|| Target {
        commit: text.to_ascii_lowercase(),
        reference: None,
        version: text.into(),
    })
}
