//! A suggested ledger entry.

use std::fmt;

use super::{
    Ledger, LedgerFile,
    entry::{LedgerEntry, NamespaceSelector},
    workload_pattern::WorkloadPattern,
};
use crate::util::text::escape_control_characters;

/// Placeholders for the fields that the user must supply. `lint` rejects them.
pub const PLACEHOLDER_OWNER: &str = "OWNER";
pub const PLACEHOLDER_TICKET: &str = "TICKET";
pub const PLACEHOLDER_REASON: &str = "REASON";
pub const UNKNOWN_OWNER: &str = "unassigned";
pub const UNKNOWN_TICKET: &str = "untracked";

/// The first two fields of an entry, and its destination file.
pub struct EntryDraft<'a> {
    pub namespace_selector: NamespaceSelector,
    pub workload: WorkloadPattern,
    pub file: Option<&'a LedgerFile>,
    /// An existing entry for the same workload, which the draft must replace.
    pub replaced_entry: Option<&'a LedgerEntry>,
}

impl<'a> EntryDraft<'a> {
    /// A draft that renews `entry` with a new date.
    pub fn from_expired_entry(ledger: &'a Ledger, entry: &'a LedgerEntry) -> Self {
        let file = ledger.files.iter().find(|file| file.name == entry.file);
        Self {
            namespace_selector: entry.namespace_selector.clone(),
            workload: entry.workload.clone(),
            file,
            replaced_entry: Some(entry),
        }
    }

    pub fn format_entry(
        &self,
        owner: &str,
        expires: impl fmt::Display,
        ticket: &str,
        reason: &str,
    ) -> String {
        let layout = self.file.map(|file| file.layout).unwrap_or_default();
        layout.format_row([
            &self.namespace_selector.to_string(),
            self.workload.as_str(),
            owner,
            &expires.to_string(),
            ticket,
            reason,
        ])
    }

    /// Formats the entry with placeholders for unknown fields. The date placeholder makes an unedited copy invalid.
    pub fn format_template(&self) -> String {
        self.format_dated_template("YYYY-MM-DD")
    }

    pub fn format_dated_template(&self, expires: impl fmt::Display) -> String {
        let (owner, ticket) = match self.replaced_entry {
            Some(entry) => (&*entry.owner, &*entry.ticket),
            None => (
                self.get_team().unwrap_or(PLACEHOLDER_OWNER),
                PLACEHOLDER_TICKET,
            ),
        };
        self.format_entry(owner, expires, ticket, PLACEHOLDER_REASON)
    }

    /// Also uses placeholders for the owner and the ticket, for an unauthenticated caller.
    pub fn format_anonymous(&self) -> String {
        self.format_entry(
            PLACEHOLDER_OWNER,
            "YYYY-MM-DD",
            PLACEHOLDER_TICKET,
            PLACEHOLDER_REASON,
        )
    }

    pub fn get_team(&self) -> Option<&'a str> {
        self.file?.team.as_deref()
    }

    /// The suffix of "add this ledger line" that names the destination.
    pub fn describe_destination(&self, ledger: &Ledger) -> String {
        let file = self
            .file
            .filter(|_| ledger.is_directory)
            .map(|file| escape_control_characters(&file.name));
        match (self.replaced_entry, file) {
            (Some(entry), Some(file)) => {
                format!(" in place of line {} of {file}", entry.line_number)
            }
            (Some(entry), None) => format!(" in place of line {}", entry.line_number),
            (None, Some(file)) if self.get_team().is_some() => format!(" to {file}"),
            (None, _) => String::new(),
        }
    }
}
