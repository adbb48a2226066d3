//! The effect of one commit on the ledger.

use std::{collections::HashMap, sync::Arc};

use chrono::NaiveDate;
use serde::Serialize;

use crate::{
    git::log::{Commit, CommitSummary},
    ledger::{
        comparison::{EntryTarget, get_target},
        entry::LedgerEntry,
    },
};

/// An edited entry is both removed and added.
#[derive(Default)]
pub struct LedgerChange {
    pub author_date: NaiveDate,
    pub commit_date: NaiveDate,
    /// `None` for the working tree.
    pub commit: Option<Arc<CommitSummary>>,
    pub removed: Vec<LedgerEntry>,
    pub added: Vec<LedgerEntry>,
    /// The versions of each entry on the merged branches, newest first.
    pub drafts: HashMap<EntryTarget, Vec<Draft>>,
}

/// A version of an entry on a merged branch.
pub struct Draft {
    author_date: NaiveDate,
    expires: NaiveDate,
    commit: Arc<CommitSummary>,
}

impl Draft {
    pub fn new(commit: &Commit, expires: NaiveDate) -> Self {
        Self {
            author_date: commit.author_date,
            expires,
            commit: commit.summary.clone(),
        }
    }
}

/// The addition or a renewal of an entry.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Grant {
    pub date: NaiveDate,
    pub expires: NaiveDate,
    /// `None` for the working tree.
    pub commit: Option<Arc<CommitSummary>>,
    /// The merge commit, if `commit` is on a merged branch.
    pub merge: Option<Arc<CommitSummary>>,
}

impl LedgerChange {
    pub fn from_date(date: NaiveDate) -> Self {
        Self {
            author_date: date,
            commit_date: date,
            ..Self::default()
        }
    }

    pub fn from_commit(commit: &Commit) -> Self {
        Self {
            author_date: commit.author_date,
            commit: Some(commit.summary.clone()),
            ..Self::from_date(commit.commit_date)
        }
    }

    /// Returns the earliest author date of any version of `entry` in this change.
    pub fn get_authored_date(&self, entry: &LedgerEntry) -> NaiveDate {
        let dates = self.get_drafts(entry).iter().map(|draft| draft.author_date);
        dates.fold(self.author_date, Ord::min)
    }

    /// Attributes `entry` to the first commit that has its expiry.
    pub fn build_grant(&self, entry: &LedgerEntry, date: NaiveDate) -> Grant {
        let drafts = self.get_drafts(entry).iter().rev();
        let draft = drafts
            .filter(|draft| draft.expires == entry.expires)
            .min_by_key(|draft| draft.author_date);
        let (commit, merge) = match draft {
            Some(draft) => (Some(draft.commit.clone()), self.commit.clone()),
            None => (self.commit.clone(), None),
        };
        Grant {
            date,
            expires: entry.expires,
            commit,
            merge,
        }
    }

    fn get_drafts(&self, entry: &LedgerEntry) -> &[Draft] {
        self.drafts.get(&get_target(entry)).map_or(&[], |it| it)
    }
}
