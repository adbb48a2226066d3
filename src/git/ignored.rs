//! Queries git's ignore rules. Outside a repository nothing is ignored, and git is not run.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    GitError,
    command::{Discovery, build_command, run_command},
    decode_path, split_nul_fields,
};

/// The tracked files under the canonical `directory` that match an ignore pattern.
pub fn list_tracked_ignored_files(
    directory: &Path,
    timeout: Duration,
) -> Result<Vec<PathBuf>, GitError> {
    let Some(root) = find_git_root(directory) else {
        return Ok(Vec::new());
    };
    let mut command = build_command(Discovery::Directory);
    command
        .current_dir(root)
        .args(["--literal-pathspecs", "ls-files", "-z", "--cached"])
        .args(["--ignored", "--exclude-standard", "--"])
        .arg(directory);
    let listing = run_command(&mut command, timeout)?;
    let files = split_nul_fields(&listing).map(|name| root.join(decode_path(name)));
    Ok(files.filter(|file| file.is_file()).collect())
}

/// The untracked files and directories that git ignores in the working tree at `root`.
pub fn list_ignored_paths(root: &Path, timeout: Duration) -> Result<Vec<PathBuf>, GitError> {
    let mut command = build_command(Discovery::Directory);
    command
        .current_dir(root)
        .args(["ls-files", "-z", "--others", "--directory"])
        .args(["--ignored", "--exclude-standard"]);
    let listing = run_command(&mut command, timeout)?;
    Ok(split_nul_fields(&listing)
        .map(|name| root.join(decode_path(name)))
        .collect())
}

pub fn find_git_root(path: &Path) -> Option<&Path> {
    path.ancestors()
        .find(|directory| directory.join(".git").exists())
}
