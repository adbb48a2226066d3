//! Describes history that git cannot read, and how to obtain it.

use std::path::Path;

use chrono::NaiveDate;

use crate::{
    git::{UNSHALLOW_HINT, log::Commit},
    util::text::escape_control_characters,
};

/// The history before `date` is incomplete.
#[derive(Debug, Clone)]
pub struct HistoryGap {
    pub date: NaiveDate,
    pub cause: String,
    pub remediation: String,
}

/// Paths are relative to the root of the superproject.
impl HistoryGap {
    /// `submodule` is empty for the superproject.
    pub(super) fn from_shallow_clone(submodule: &Path, date: NaiveDate) -> Self {
        if submodule.as_os_str().is_empty() {
            return Self {
                date,
                cause: format!("this shallow clone starts on {date}"),
                remediation: UNSHALLOW_HINT.to_owned(),
            };
        }
        let path = quote_path(submodule);
        Self {
            date,
            cause: format!("the shallow submodule {path} starts on {date}"),
            remediation: format!("run git -C {path} fetch --unshallow"),
        }
    }

    /// `is_shallow` is `None` if the submodule is not checked out.
    pub(super) fn from_missing_commit(
        submodule: &Path,
        id: &str,
        is_shallow: Option<bool>,
        date: NaiveDate,
    ) -> Self {
        let path = quote_path(submodule);
        let remediation = match is_shallow {
            Some(true) => format!("run git -C {path} fetch --unshallow origin {id}"),
            Some(false) => format!("run git -C {path} fetch origin {id}"),
            None => format!("run git fetch URL {id}, with the URL of that submodule"),
        };
        Self {
            date,
            cause: format!("commit {id} of the submodule {path} is not in this clone"),
            remediation,
        }
    }

    pub(super) fn from_future_commit(commit: &Commit, today: NaiveDate) -> Self {
        Self {
            date: today,
            cause: format!(
                "commit {} and all its ancestors are dated after {today}",
                commit.summary.id
            ),
            remediation: "correct the clock or the dates of those commits".to_owned(),
        }
    }

    pub fn from_content_filter(file: &Path, filter: &str, today: NaiveDate) -> Self {
        Self {
            date: today,
            cause: format!(
                "git stores {} through the filter {}",
                quote_path(file),
                escape_control_characters(filter)
            ),
            remediation: "exempt it in .gitattributes and commit it as plain text".to_owned(),
        }
    }
}

fn quote_path(path: &Path) -> String {
    shell_words::quote(&escape_control_characters(&path.to_string_lossy())).into_owned()
}
