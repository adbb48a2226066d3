//! Queries remotes, branches and commits.

use std::{path::Path, time::Duration};

use super::{Git, GitError, command::Discovery};

impl Git {
    /// `root` is the canonical top level of a working tree. No process is started.
    pub fn open_root(root: &Path, timeout: Duration) -> Self {
        Self {
            root: root.to_owned(),
            discovery: Discovery::Directory,
            timeout,
        }
    }

    pub fn list_remote_urls(&self) -> Result<Vec<String>, GitError> {
        let text = self.query_text(&["config", "--get-regexp", r"^remote\..*\.url$"])?;
        let entries = text.iter().flat_map(|text| text.lines());
        Ok(entries
            .filter_map(|line| Some(line.split_once(' ')?.1.to_owned()))
            .collect())
    }

    /// Returns the branch that each remote's `HEAD` names.
    pub fn list_default_branches(&self) -> Result<Vec<String>, GitError> {
        let format = "--format=%(symref:lstrip=3)";
        let text = self.query_text(&["for-each-ref", format, "refs/remotes/*/HEAD"])?;
        let names = text.iter().flat_map(|text| text.split_whitespace());
        Ok(names.map(str::to_owned).collect())
    }

    /// Returns the name, without a remote, of the branch that `revision` refers to.
    pub fn find_branch_name(&self, revision: &str) -> Result<Option<String>, GitError> {
        let reference = self.query_text(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--symbolic-full-name",
            "--end-of-options",
            revision,
        ])?;
        let branch = reference.as_deref().and_then(|reference| {
            let tracked = || Some(reference.strip_prefix("refs/remotes/")?.split_once('/')?.1);
            reference.strip_prefix("refs/heads/").or_else(tracked)
        });
        Ok(branch.map(str::to_owned))
    }

    pub fn is_ancestor_of_head(&self, revision: &str) -> Result<bool, GitError> {
        let Some((commit, head)) = self
            .resolve_commit(revision)?
            .zip(self.resolve_commit("HEAD")?)
        else {
            return Ok(false);
        };
        Ok(self
            .query_text(&["merge-base", "--is-ancestor", &commit, &head])?
            .is_some())
    }
}
