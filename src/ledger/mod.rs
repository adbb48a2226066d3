//! The ledger: its files, its entries, and an index from workloads to matching entries.

pub mod comparison;
pub mod date;
pub mod draft;
pub mod entry;
mod header;
pub mod layout;
pub mod overlap_index;
pub mod retire;
pub mod scope;
mod table;
pub mod workload_pattern;

use std::sync::Arc;

pub use self::table::HEADER;
use self::{
    entry::{EntryError, LedgerEntry, NamespaceSelector},
    layout::ColumnLayout,
    workload_pattern::WorkloadPattern,
};
use crate::{
    util::{
        diagnostic::Diagnostics,
        pattern::PatternMap,
        source_file::{SourceFile, decode_text},
        text::format_sha256,
    },
    workload::id::Workload,
};

/// The unparsed files of a ledger.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LedgerSources {
    pub files: Vec<SourceFile>,
    pub is_directory: bool,
}

/// The metadata of one ledger file.
#[derive(Debug)]
pub struct LedgerFile {
    pub name: Arc<str>,
    /// The owning team, if the ledger has one file per team.
    pub team: Option<Arc<str>>,
    pub layout: ColumnLayout,
}

/// The parsed entries of all ledger files.
#[derive(Debug, Default)]
pub struct Ledger {
    pub files: Vec<LedgerFile>,
    pub is_directory: bool,
    /// A hash of the files' bytes, for comparing the ledgers of two replicas.
    pub hash: String,
    entries: Vec<LedgerEntry>,
    /// Entry indexes by namespace pattern, then by workload name pattern.
    index: PatternMap<PatternMap<Vec<usize>>>,
}

impl Ledger {
    /// Parses a single-file ledger.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Diagnostics> {
        let files = vec![SourceFile {
            name: file.to_owned(),
            bytes: bytes.to_vec(),
        }];
        Self::parse_all(
            &LedgerSources {
                files,
                is_directory: false,
            },
            false,
        )
    }

    /// If `has_teams`, each file of a directory belongs to the team named by its file stem.
    pub fn parse_all(sources: &LedgerSources, has_teams: bool) -> Result<Self, Diagnostics> {
        let mut ledger = Self {
            is_directory: sources.is_directory,
            hash: hash_sources(sources),
            ..Self::default()
        };
        let mut diagnostics = Diagnostics::default();
        for source in &sources.files {
            let team = source
                .file_name()
                .strip_suffix(".txt")
                .filter(|_| has_teams && sources.is_directory);
            match decode_text(&source.name, &source.bytes) {
                Ok(text) => ledger.add_file(
                    source.name.as_str().into(),
                    team.map(Arc::from),
                    &text,
                    &mut diagnostics,
                )?,
                Err(diagnostic) => diagnostics.0.push(diagnostic),
            }
        }
        diagnostics.into_result(ledger)
    }

    fn add_file(
        &mut self,
        name: Arc<str>,
        team: Option<Arc<str>>,
        text: &str,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Diagnostics> {
        let layout = table::read_rows(text, ColumnLayout::default(), |row| {
            let line_number = row.line_number;
            let entry = LedgerEntry::parse(&name, row).map(|entry| LedgerEntry {
                team: team.clone(),
                ..entry
            });
            entry
                .and_then(|entry| self.insert_entry(entry))
                .or_else(|error| diagnostics.add(&name, line_number, error.to_string()))
        })?;
        self.files.push(LedgerFile { name, team, layout });
        Ok(())
    }

    fn insert_entry(&mut self, entry: LedgerEntry) -> Result<(), EntryError> {
        let duplicate = self
            .iter_entries_with_target(&entry.namespace_selector, &entry.workload)
            .find(|duplicate| duplicate.team == entry.team);
        if let Some(duplicate) = duplicate {
            return Err(EntryError::Duplicate {
                id: entry.format_id(),
                line_number: duplicate.line_number,
                other_file: (duplicate.file != entry.file).then(|| duplicate.file.clone()),
            });
        }
        self.push_entry(entry);
        Ok(())
    }

    /// Builds a ledger without files. It does not reject duplicates.
    pub fn from_entries(entries: impl IntoIterator<Item = LedgerEntry>) -> Self {
        let mut ledger = Self::default();
        entries
            .into_iter()
            .for_each(|entry| ledger.push_entry(entry));
        ledger
    }

    fn push_entry(&mut self, mut entry: LedgerEntry) {
        entry.index = self.entries.len();
        let name_index = self
            .index
            .entry(&entry.namespace_selector.namespace)
            .or_default();
        name_index
            .entry(&entry.workload.name)
            .or_default()
            .push(entry.index);
        self.entries.push(entry);
    }

    pub fn entries(&self) -> &[LedgerEntry] {
        &self.entries
    }

    /// The entries of any cluster whose namespace pattern matches `namespace`, in unspecified order.
    pub fn iter_namespace_entries<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = &'a LedgerEntry> {
        let indexes = self
            .index
            .find_matches(namespace)
            .flat_map(PatternMap::values)
            .flatten();
        indexes.map(|index| &self.entries[*index])
    }

    /// The entries that match `namespace` and `workload`, regardless of cluster, expiry and repositories.
    pub fn iter_workload_entries<'a>(
        &'a self,
        namespace: &str,
        workload: &Workload,
    ) -> impl Iterator<Item = &'a LedgerEntry> {
        let indexes = self
            .index
            .find_matches(namespace)
            .flat_map(|name_index| name_index.find_matches(&workload.name))
            .flatten();
        indexes
            .map(|index| &self.entries[*index])
            .filter(|entry| entry.workload.matches_kind(&workload.kind))
    }

    /// The entries that a new entry with `selector` and `workload` would duplicate.
    pub fn iter_entries_with_target<'a>(
        &'a self,
        selector: &NamespaceSelector,
        workload: &WorkloadPattern,
    ) -> impl Iterator<Item = &'a LedgerEntry> {
        let indexes = self
            .index
            .get(&selector.namespace)
            .and_then(|name_index| name_index.get(&workload.name));
        let entries = indexes
            .into_iter()
            .flatten()
            .map(|index| &self.entries[*index]);
        entries.filter(move |entry| {
            entry.namespace_selector == *selector && entry.workload.has_same_target(workload)
        })
    }
}

fn hash_sources(sources: &LedgerSources) -> String {
    match &sources.files[..] {
        [file] if !sources.is_directory => format_sha256(&file.bytes, 12),
        files => {
            let listing = files
                .iter()
                .map(|file| format!("{} {}\n", file.file_name(), format_sha256(&file.bytes, 64)));
            format_sha256(listing.collect::<String>(), 12)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_directory(files: [(&str, &str); 2]) -> Result<Ledger, Diagnostics> {
        let files = files
            .map(|(name, text)| SourceFile {
                name: name.into(),
                bytes: text.into(),
            })
            .into();
        Ledger::parse_all(
            &LedgerSources {
                files,
                is_directory: true,
            },
            false,
        )
    }

    #[test]
    fn duplicate_across_files_reports_both_locations() {
        let entry = "shop|web|o|2027-01-01|T|reason";
        let diagnostics = parse_directory([("a.txt", entry), ("b.txt", entry)]).unwrap_err();
        assert_eq!(
            diagnostics.to_string(),
            "b.txt:1: shop/web is a duplicate of line 1 of a.txt; keep one of them"
        );
        assert!(parse_directory([("a.txt", entry), ("b.txt", &format!("prod/{entry}"))]).is_ok());
    }

    #[test]
    fn layout_follows_the_last_header() {
        let text = format!("A title\n# {HEADER}\nworkload|namespace|ticket|expires|owner|reason\n");
        assert_eq!(
            Ledger::parse("f", text.as_bytes()).unwrap().files[0]
                .layout
                .order,
            [1, 0, 4, 3, 2, 5]
        );
    }
}
