//! Builds and runs `git` commands.

use std::{
    process::{Command, ExitStatus},
    time::Duration,
};

use super::GitError;
use crate::util::{
    process::{Process, ProcessOutput},
    text::truncate_text,
};

pub const MAX_STDOUT_BYTES: usize = 1 << 30;

/// A hook inherits some of these. They override discovery from the working directory.
const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_PREFIX",
];

/// `check-ignore` and `--literal-pathspecs` reject these.
const PATHSPEC_VARIABLES: [&str; 4] = [
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
];

/// How git selects the repository.
#[derive(Clone, Copy, PartialEq)]
pub enum Discovery {
    /// From the command's working directory only.
    Directory,
    /// From `GIT_DIR` and the related variables, if they are set.
    Environment,
}

pub fn build_command(discovery: Discovery) -> Command {
    let mut command = Command::new("git");
    // A background process group that reads the terminal is stopped until the timeout.
    command.env("GIT_TERMINAL_PROMPT", "0");
    command.args(["-c", "core.fsmonitor=false"]);
    for name in PATHSPEC_VARIABLES {
        command.env_remove(name);
    }
    if discovery == Discovery::Directory {
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
    }
    command
}

/// Returns stdout. Any non-zero exit status is an error.
pub fn run_command(command: &mut Command, timeout: Duration) -> Result<Vec<u8>, GitError> {
    check_status(Process::spawn(command, None, timeout)?.collect_output(MAX_STDOUT_BYTES)?)
}

/// For a command whose exit status 1 means "no match", which is returned as `None`.
pub fn run_query(command: &mut Command, timeout: Duration) -> Result<Option<Vec<u8>>, GitError> {
    let output = Process::spawn(command, None, timeout)?.collect_output(MAX_STDOUT_BYTES)?;
    match output.status.code() {
        Some(1) => Ok(None),
        _ => check_status(output).map(Some),
    }
}

pub fn check_status(output: ProcessOutput) -> Result<Vec<u8>, GitError> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let message = format_failure(output.status, &output.stderr);
    Err(GitError::Failed(message))
}

fn format_failure(status: ExitStatus, stderr: &[u8]) -> String {
    let stderr = String::from_utf8_lossy(stderr);
    let words = stderr.trim().trim_prefix("fatal: ").split_whitespace();
    match Vec::from_iter(words).join(" ") {
        message if message.is_empty() => status.to_string(),
        message => truncate_text(&message, 1000).into_owned(),
    }
}
