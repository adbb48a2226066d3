//! Moves entries from the ledger text to the text of `retired.txt`, preserving all other bytes.

use std::{collections::HashSet, sync::Arc};

use chrono::NaiveDate;

use super::{entry::LedgerEntry, layout::ColumnLayout, table};
use crate::util::source_file::detect_line_ending;

const BOM: char = '\u{feff}';

/// The updated contents of the ledger and of `retired.txt`.
pub struct RetiredTexts {
    pub ledger: String,
    pub retired: String,
}

/// `entries` must be parsed from `ledger` and in file order. An entry already in `retired` is not appended again, so an
/// interrupted run can be repeated.
pub fn retire_entries(
    ledger: &str,
    retired: &str,
    entries: &[&LedgerEntry],
    date: NaiveDate,
) -> RetiredTexts {
    // Spans are relative to the end of the byte order mark.
    let body = ledger.trim_prefix(BOM);
    let mut remaining = ledger[..ledger.len() - body.len()].to_owned();
    let mut offset = 0;
    for entry in entries {
        remaining.push_str(&body[offset..entry.span.start]);
        offset = entry.span.end;
    }
    remaining.push_str(&body[offset..]);

    let existing_rows: HashSet<_> = retired.trim_start_matches(BOM).lines().collect();
    let rows = entries
        .iter()
        .map(|entry| body[entry.span.clone()].trim_end_matches(['\r', '\n']));
    let new_rows: Vec<_> = rows
        .filter(|row| !row.lines().all(|part| existing_rows.contains(part)))
        .collect();
    let mut retired = retired.to_owned();
    if !new_rows.is_empty() {
        let newline = detect_line_ending(ledger);
        if !retired.is_empty() && !retired.ends_with('\n') {
            retired.push_str(newline);
        }
        retired.push_str(&format!(
            "# retired {date}{newline}{}{newline}",
            new_rows.join(newline)
        ));
    }
    RetiredTexts {
        ledger: remaining,
        retired,
    }
}

/// Parses the rows of `retired` that match `layout`. Duplicates are allowed.
pub fn parse_retired_entries(retired: &str, layout: ColumnLayout) -> Vec<LedgerEntry> {
    let file = Arc::from("");
    let mut entries = Vec::new();
    let Ok(_) = table::read_rows::<!>(retired.trim_start_matches(BOM), layout, |row| {
        entries.extend(LedgerEntry::parse(&file, row));
        Ok(())
    });
    entries
}
