//! Detects working-tree files whose content git does not record.

use std::path::{Path, PathBuf};

use super::{Git, GitError, decode_path, split_nul_fields};

impl Git {
    /// Returns the first of `paths` that is untracked and matches an ignore pattern.
    pub fn find_ignored_file(&self, paths: &[PathBuf]) -> Result<Option<PathBuf>, GitError> {
        if paths.is_empty() {
            return Ok(None);
        }
        let mut command = self.prepare_command(&["ls-files", "-z", "--others", "--ignored"]);
        let listing = self.run_command(command.args(["--exclude-standard", "--"]).args(paths))?;
        Ok(split_nul_fields(&listing).next().map(decode_path))
    }

    /// Returns the `filter` attribute of `path`, such as `lfs` or `git-crypt`.
    pub fn find_content_filter(&self, path: &Path) -> Result<Option<String>, GitError> {
        let mut command = self.prepare_command(&["check-attr", "-z", "filter", "--"]);
        let listing = self.run_command(command.arg(path))?;
        let value = split_nul_fields(&listing).nth(2);
        let name = value.map(|value| String::from_utf8_lossy(value).into_owned());
        Ok(name.filter(|name| !["unspecified", "unset", "set"].contains(&name.as_str())))
    }
}
