//! The names and the unparsed contents of the ledger, the scope and the settings.

use crate::{
    ledger::LedgerSources,
    util::source_file::{SourceFile, decode_text},
};

pub const LEDGER_FILE: &str = "exceptions.txt";
pub const LEDGER_DIRECTORY: &str = "exceptions";
pub const SCOPE_FILE: &str = "scope.txt";
pub const RETIRED_FILE: &str = "retired.txt";
pub const RETIRED_DIRECTORY: &str = "retired";

/// The unparsed policy files.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PolicySources {
    pub ledger: LedgerSources,
    pub scope: Option<SourceFile>,
    /// Only the teams and the limits are loaded from this file.
    pub settings: Option<SourceFile>,
}

/// Whether `name`, a file in the ledger directory or a ConfigMap key, is a ledger file.
pub fn is_ledger_file(name: &str) -> bool {
    name.ends_with(".txt") && !name.starts_with('.') && ![SCOPE_FILE, RETIRED_FILE].contains(&name)
}

/// Whether `source` contains only whitespace, as after a failed command whose output was redirected to it.
pub fn is_blank(source: &SourceFile) -> bool {
    decode_text(&source.name, &source.bytes).is_ok_and(|text| text.trim().is_empty())
}
