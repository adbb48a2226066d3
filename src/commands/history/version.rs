//! Tracks one ledger file across commits. Only the changed rows are parsed, unless other rows could
//! affect their meaning.

use std::collections::{HashMap, HashSet};

use super::change::LedgerChange;
use crate::{
    ledger::{
        Ledger,
        comparison::{EntryTarget, get_fields, get_target},
        entry::LedgerEntry,
        layout::ColumnLayout,
    },
    util::source_file::decode_text,
};

/// The last content of a file that could be parsed.
#[derive(Default)]
pub struct FileVersion {
    text: String,
    entries: HashMap<EntryTarget, LedgerEntry>,
    /// `None` if the rows cannot be parsed independently.
    preamble: Option<Preamble>,
    /// Whether a later content than `text` could not be parsed.
    pub is_outdated: bool,
}

/// The text before the first entry, which determines the column layout.
struct Preamble {
    length: usize,
    layout: ColumnLayout,
}

/// The difference between two versions.
struct Delta {
    removed: Vec<LedgerEntry>,
    added: Vec<LedgerEntry>,
}

impl FileVersion {
    /// Ignores content that does not parse.
    pub fn apply_content(&mut self, bytes: Vec<u8>, change: &mut LedgerChange) {
        self.is_outdated = true;
        let Some(text) = decode_non_blank(bytes) else {
            return;
        };
        let delta = self.diff_changed_rows(&text).or_else(|| {
            let ledger = parse_ledger(&text)?;
            self.preamble = Preamble::detect_layout(&text, &ledger);
            Some(self.diff_parsed_ledger(&ledger))
        });
        let Some(delta) = delta else { return };
        for entry in &delta.removed {
            self.entries.remove(&get_target(entry));
        }
        let added = delta.added.iter();
        self.entries
            .extend(added.map(|entry| (get_target(entry), entry.clone())));
        self.text = text;
        self.is_outdated = false;
        change.removed.extend(delta.removed);
        change.added.extend(delta.added);
    }

    pub fn apply_deletion(&mut self, change: &mut LedgerChange) {
        change
            .removed
            .extend(std::mem::take(self).entries.into_values());
    }

    /// Parses the whole text again, which gives the entries their line numbers.
    pub fn parse_entries(&self, file_name: &str) -> Vec<LedgerEntry> {
        let ledger = Ledger::parse(file_name, self.text.as_bytes());
        ledger.map_or_default(|ledger| ledger.entries().to_vec())
    }

    /// Returns the entries in `bytes` that this version lacks.
    pub fn list_added_entries(&self, bytes: &[u8]) -> Vec<LedgerEntry> {
        let delta = decode_non_blank(bytes.to_vec()).and_then(|text| {
            self.diff_changed_rows(&text)
                .or_else(|| Some(self.diff_parsed_ledger(&parse_ledger(&text)?)))
        });
        delta.map(|delta| delta.added).unwrap_or_default()
    }

    fn diff_parsed_ledger(&self, ledger: &Ledger) -> Delta {
        let old: HashSet<_> = self.entries.values().map(get_fields).collect();
        let new: HashSet<_> = ledger.entries().iter().map(get_fields).collect();
        let removed = self
            .entries
            .values()
            .filter(|entry| !new.contains(&get_fields(entry)));
        let added = ledger
            .entries()
            .iter()
            .filter(|entry| !old.contains(&get_fields(entry)));
        Delta {
            removed: removed.cloned().collect(),
            added: added.cloned().collect(),
        }
    }

    /// Returns `None` if `text` must be parsed completely.
    fn diff_changed_rows(&self, text: &str) -> Option<Delta> {
        let preamble = self.preamble.as_ref()?;
        let (preamble_text, old_rows) = self.text.split_at(preamble.length);
        let [removed, added] = find_differing_rows(old_rows, text.strip_prefix(preamble_text)?);
        let delta = Delta {
            removed: preamble.parse_rows(preamble_text, &removed)?,
            added: preamble.parse_rows(preamble_text, &added)?,
        };
        let removed_targets: HashSet<_> = delta.removed.iter().map(get_target).collect();
        let is_duplicate = |target: EntryTarget| {
            self.entries.contains_key(&target) && !removed_targets.contains(&target)
        };
        (!delta.added.iter().map(get_target).any(is_duplicate)).then_some(delta)
    }
}

impl Preamble {
    fn detect_layout(text: &str, ledger: &Ledger) -> Option<Self> {
        let first = &ledger.entries().first()?.span;
        let layout = ledger.files.first()?.layout;
        let has_one_layout = parse_ledger(&text[..first.end])?.files.first()?.layout == layout;
        let has_whole_rows = text.lines().all(|row| is_self_contained(row, layout));
        (has_one_layout && has_whole_rows).then_some(Self {
            length: first.start,
            layout,
        })
    }

    fn parse_rows(&self, preamble_text: &str, rows: &[&str]) -> Option<Vec<LedgerEntry>> {
        let is_entry = |row: &&str| !row.trim().is_empty() && !row.starts_with('#');
        let entries: Vec<_> = rows.iter().copied().filter(is_entry).collect();
        if !rows.iter().all(|row| is_self_contained(row, self.layout)) {
            return None;
        }
        if entries.is_empty() {
            return Some(Vec::new());
        }
        let ledger = parse_ledger(&format!("{preamble_text}{}", entries.join("\n")))?;
        let has_same_layout = ledger.files.first()?.layout == self.layout;
        (has_same_layout && ledger.entries().len() == entries.len())
            .then(|| ledger.entries().to_vec())
    }
}

fn is_self_contained(row: &str, layout: ColumnLayout) -> bool {
    let opens_quote = layout.has_quoting() && row.matches('"').count() % 2 == 1;
    !opens_quote && !row.contains('\r')
}

/// Also returns `None` for a blank file, which is a truncated ledger and not an empty one.
fn decode_non_blank(bytes: Vec<u8>) -> Option<String> {
    let text = match String::from_utf8(bytes) {
        Ok(text) if !text.starts_with('\u{feff}') => text,
        Ok(text) => decode_text("", text.as_bytes()).ok()?.into_owned(),
        Err(error) => decode_text("", error.as_bytes()).ok()?.into_owned(),
    };
    (!text.trim().is_empty()).then_some(text)
}

fn parse_ledger(text: &str) -> Option<Ledger> {
    Ledger::parse("", text.as_bytes()).ok()
}

/// Returns the rows that only `old` has, and those that only `new` has.
fn find_differing_rows<'a>(old: &'a str, new: &'a str) -> [Vec<&'a str>; 2] {
    const BLOCK_BYTES: usize = 256;
    let length_of_equal = |(left, right): (&[u8], &[u8])| (left == right).then_some(left.len());
    let blocks = old
        .as_bytes()
        .chunks(BLOCK_BYTES)
        .zip(new.as_bytes().chunks(BLOCK_BYTES));
    let common_length: usize = blocks.map_while(length_of_equal).sum();
    let start =
        memchr::memrchr(b'\n', &old.as_bytes()[..common_length]).map_or(0, |index| index + 1);
    let old = &old[start..];
    let new = &new[start..];

    let blocks = old
        .as_bytes()
        .rchunks(BLOCK_BYTES)
        .zip(new.as_bytes().rchunks(BLOCK_BYTES));
    let common_length: usize = blocks.map_while(length_of_equal).sum();
    let tail = &old.as_bytes()[old.len() - common_length..];
    let end = memchr::memchr(b'\n', tail).map_or(0, |index| common_length - index - 1);

    let mut count_differences: HashMap<&str, isize> = HashMap::new();
    for (text, weight) in [(old, -1), (new, 1)] {
        for row in text[..text.len() - end].lines() {
            *count_differences.entry(row).or_default() += weight;
        }
    }
    [-1, 1].map(|sign| {
        let rows = count_differences
            .iter()
            .filter(|(_, count)| count.signum() == sign);
        rows.flat_map(|(row, count)| std::iter::repeat_n(*row, count.unsigned_abs()))
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    #[ignore = "slow"]
    fn incremental_parsing_matches_full_parsing() {
        let format_terms = |entry: &LedgerEntry| format!("{:?}", get_fields(entry));
        let mut random = fastrand::Rng::with_seed(1);
        let mut version = FileVersion::default();
        let mut rows = vec!["# namespace|workload|owner|expires|ticket|reason".to_owned()];
        for _ in 0..1500 {
            let name = random.u8(..90);
            let day = random.u8(10..28);
            let entry = format!("shop|web-{name}|zoë|2027-01-{day}|T-1|vendor image");
            let mut next = rows.clone();
            let index = random.usize(..next.len());
            match random.u8(..12) {
                0 => next.insert(index, "not a line".into()),
                1 => next.insert(index, "# a comment".into()),
                2 => next.swap(index, random.usize(..rows.len())),
                3..=5 if next.len() > 1 => _ = next.remove(index),
                6..=7 => next[index] = entry,
                _ => next.insert(index, entry),
            }
            let text = next.join("\n");
            version.apply_content(text.clone().into(), &mut LedgerChange::default());
            if parse_ledger(&text).is_some() {
                rows = next;
            }
            let ledger = parse_ledger(&rows.join("\n")).unwrap();
            let expected: BTreeSet<_> = ledger.entries().iter().map(format_terms).collect();
            assert_eq!(
                expected,
                version.entries.values().map(format_terms).collect()
            );
        }
    }
}
