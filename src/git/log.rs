//! The ancestors of a commit, with their changes to selected paths.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use chrono::{DateTime, NaiveDate};
use serde::Serialize;

use super::{Git, GitError, decode_path, split_nul_fields};

/// The flags also override user settings that would change the output format.
const LOG_ARGUMENTS: [&str; 16] = [
    "--no-literal-pathspecs",
    "-c",
    "log.follow=false",
    "log",
    "--format=%H %at %ct %P%n%an <%ae>%n%cn <%ce>%n%s",
    "--encoding=UTF-8",
    "--raw",
    "-z",
    "--root",
    "--no-abbrev",
    "--no-renames",
    "--no-color",
    "--no-show-signature",
    "--no-relative",
    "--ignore-submodules=none",
    "--diff-merges=first-parent",
];

/// The ID and the metadata of a commit.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct CommitSummary {
    pub id: String,
    /// `NAME <EMAIL>`, without `.mailmap`, which a later commit could change.
    pub author: String,
    pub committer: String,
    pub subject: String,
}

/// One commit, compared with its first parent.
#[derive(Debug)]
pub struct Commit {
    pub summary: Arc<CommitSummary>,
    /// In UTC. A rebase preserves it.
    pub author_date: NaiveDate,
    /// In UTC. On the first-parent chain, this is the day on which the branch received the commit.
    pub commit_date: NaiveDate,
    pub parents: Vec<String>,
    pub changes: Vec<TreeChange>,
}

/// The type and the object ID of a path in a tree.
#[derive(Debug, Clone, PartialEq)]
pub enum TreeEntry {
    File(String),
    Symlink(String),
    Submodule(String),
}

impl TreeEntry {
    fn parse(mode: &str, id: &str) -> Option<Self> {
        match mode.get(..3)? {
            "100" => Some(Self::File(id.to_owned())),
            "120" => Some(Self::Symlink(id.to_owned())),
            "160" => Some(Self::Submodule(id.to_owned())),
            _ => None,
        }
    }

    pub fn get_file_id(&self) -> Option<&str> {
        match self {
            Self::File(id) => Some(id),
            _ => None,
        }
    }
}

/// A commit's change to one path. `old` or `new` is `None` where the path does not exist.
#[derive(Debug)]
pub struct TreeChange {
    pub path: PathBuf,
    pub old: Option<TreeEntry>,
    pub new: Option<TreeEntry>,
}

impl TreeChange {
    /// Returns the blob ID if the path is a regular file after the change.
    pub fn get_new_file_id(&self) -> Option<&str> {
        self.new.as_ref()?.get_file_id()
    }
}

/// A commit on the first-parent chain, with the commits that it merged.
pub struct FirstParentCommit {
    pub commit: Commit,
    /// Descendants precede their ancestors.
    pub merged: Vec<Commit>,
}

impl Git {
    /// Oldest first. Includes the changes under `paths`, and to any symlink or submodule that is an ancestor of one.
    pub fn list_first_parent_commits(
        &self,
        tip: &str,
        paths: &[&Path],
    ) -> Result<Vec<FirstParentCommit>, GitError> {
        let mut command = self.prepare_command(&LOG_ARGUMENTS);
        command.args(["--full-history", "--sparse", tip, "--"]);
        command.args(build_pathspecs(paths));
        Ok(group_by_first_parent(
            parse_log(&self.run_command(&mut command)?),
            tip,
        ))
    }

    pub fn list_deletions(&self, commit: &str) -> Result<Vec<TreeChange>, GitError> {
        let mut command = self.prepare_command(&LOG_ARGUMENTS);
        command.args(["--no-walk", "--diff-filter=D", commit, "--"]);
        let mut commits = parse_log(&self.run_command(&mut command)?);
        Ok(commits.pop().map_or_default(|commit| commit.changes))
    }

    /// Returns the path and the blob ID of each regular file in `commit`.
    pub fn list_tree_files(&self, commit: &str) -> Result<Vec<(PathBuf, String)>, GitError> {
        let arguments = ["ls-tree", "-r", "-z", "--full-tree", commit];
        let listing = self.run_command(&mut self.prepare_command(&arguments))?;
        let files = split_nul_fields(&listing).filter_map(|row| {
            let (header, path) = row.split_at(memchr::memchr(b'\t', row)?);
            let mut words = str::from_utf8(header).ok()?.split(' ');
            let entry = TreeEntry::parse(words.next()?, words.nth(1)?)?;
            Some((decode_path(&path[1..]), entry.get_file_id()?.to_owned()))
        });
        Ok(files.collect())
    }
}

fn build_pathspecs(paths: &[&Path]) -> BTreeSet<OsString> {
    let mut pathspecs = BTreeSet::new();
    for path in paths {
        // git rejects an empty pathspec, which is the relative path of the root.
        let mut literal = OsString::from(":(literal)");
        literal.push(Path::new(".").join(path));
        pathspecs.insert(literal);
        let ancestors = path.ancestors().skip(1);
        pathspecs.extend(ancestors.filter_map(build_exact_pathspec));
    }
    pathspecs
}

/// Matches `path` but nothing below it. git skips the directory prefix match for a glob with an escape in it.
fn build_exact_pathspec(path: &Path) -> Option<OsString> {
    let (last_byte, bytes) = path.as_os_str().as_bytes().split_last()?;
    let mut pathspec = b":(glob)".to_vec();
    for byte in bytes {
        if br"*?[\".contains(byte) {
            pathspec.push(b'\\');
        }
        pathspec.push(*byte);
    }
    pathspec.extend([b'\\', *last_byte]);
    Some(OsString::from_vec(pathspec))
}

fn parse_log(log: &[u8]) -> Vec<Commit> {
    let mut commits: Vec<Commit> = Vec::new();
    let mut fields = split_nul_fields(log);
    while let Some(field) = fields.next() {
        let field = String::from_utf8_lossy(field);
        let Some(change) = field.trim_start().strip_prefix(':') else {
            commits.extend(parse_commit(field.trim_start()));
            continue;
        };
        let path = decode_path(fields.next().unwrap_or_default());
        if let [old_mode, new_mode, old, new, _] = Vec::from_iter(change.split(' '))[..]
            && let Some(commit) = commits.last_mut()
        {
            commit.changes.push(TreeChange {
                path,
                old: TreeEntry::parse(old_mode, old),
                new: TreeEntry::parse(new_mode, new),
            });
        }
    }
    commits
}

fn parse_commit(text: &str) -> Option<Commit> {
    let mut lines = text.splitn(4, '\n');
    let words = Vec::from_iter(lines.next()?.split(' '));
    let [id, author_seconds, commit_seconds, parents @ ..] = &words[..] else {
        return None;
    };
    // A timestamp outside the range of `DateTime` is treated as a future date.
    let parse_date = |seconds: &str| {
        let instant = DateTime::from_timestamp(seconds.parse().unwrap_or(i64::MAX), 0);
        instant.map_or(NaiveDate::MAX, |instant| instant.date_naive())
    };
    let mut read_line = || lines.next().unwrap_or_default().to_owned();
    let parents = parents.iter().filter(|id| !id.is_empty());
    Some(Commit {
        summary: Arc::new(CommitSummary {
            id: (*id).to_owned(),
            author: read_line(),
            committer: read_line(),
            subject: read_line(),
        }),
        author_date: parse_date(author_seconds),
        commit_date: parse_date(commit_seconds),
        parents: parents.map(|id| (*id).to_owned()).collect(),
        changes: Vec::new(),
    })
}

fn group_by_first_parent(commits: Vec<Commit>, tip: &str) -> Vec<FirstParentCommit> {
    let mut remaining: HashMap<_, _> = commits
        .into_iter()
        .map(|commit| (commit.summary.id.clone(), commit))
        .collect();
    let mut chain = Vec::new();
    let mut next = remaining.remove(tip);
    while let Some(commit) = next {
        next = commit.parents.first().and_then(|id| remaining.remove(id));
        chain.push(commit);
    }
    let with_merged = |commit: Commit| {
        let mut merged = Vec::new();
        let mut pending_ids = commit.parents.clone();
        while let Some(id) = pending_ids.pop() {
            if let Some(ancestor) = remaining.remove(&id) {
                pending_ids.extend(ancestor.parents.iter().cloned());
                merged.push(ancestor);
            }
        }
        FirstParentCommit { commit, merged }
    };
    chain.into_iter().rev().map(with_merged).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branch_commits_are_grouped_under_their_merge_commit() {
        let log =
            b"m 172800 172800 a b\nA <a>\nC <c>\n:merge\0\n:100644 120000 x y T\0my ledger.txt\0\
            b 86400 172800 a\nA <a>\nC <c>\n\0\
            a 0 0 \nA <a>\nC <c>\nroot\0\n:000000 100644 0 x A\0my ledger.txt\0";
        let [root, merge] = &group_by_first_parent(parse_log(log), "m")[..] else {
            panic!("two commits are on the chain");
        };
        assert!(root.merged.is_empty() && root.commit.changes[0].old.is_none());
        let change = &merge.commit.changes[0];
        assert_eq!(change.path, PathBuf::from("my ledger.txt"));
        assert_eq!(change.new, Some(TreeEntry::Symlink("y".into())));
        assert_eq!(merge.commit.summary.subject, ":merge");
        assert_eq!(merge.merged[0].author_date.to_string(), "1970-01-02");
    }
}
