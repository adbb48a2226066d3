//! The scope: the namespaces whose labels are reconciled and whose violations are counted, and their configured modes.

use std::collections::{HashMap, hash_map::Entry};

use super::{
    entry::{InvalidClusterName, parse_cluster},
    header::{Columns, LeadingRow, find_end_of_titles},
};
use crate::{
    util::{
        diagnostic::{Diagnostic, Diagnostics},
        pattern::{NamePattern, PatternMap},
        source_file::decode_text,
        text::quote_text,
    },
    workload::{
        names::is_dns_label,
        namespace::{MODES, Mode, parse_namespaces_or_all},
    },
};

const COLUMNS: Columns = Columns(&["namespace", "mode"]);

/// The managed namespaces. Defaults to `*` without a scope file.
#[derive(Debug, Clone, PartialEq)]
pub struct Scope {
    entries: Vec<ScopeEntry>,
    /// Of the entries without a cluster.
    indexes: PatternMap<usize>,
    indexes_by_cluster: HashMap<String, PatternMap<usize>>,
    /// The line numbers of titles that would be entries with a cluster and a mode below the header.
    pub ambiguous_titles: Vec<usize>,
}

/// One line of the scope.
#[derive(Debug, Clone, PartialEq)]
pub struct ScopeEntry {
    /// `None` matches every cluster.
    pub cluster: Option<String>,
    pub namespaces: NamePattern,
    pub mode: Option<Mode>,
}

impl ScopeEntry {
    pub fn is_in_cluster(&self, cluster: Option<&str>) -> bool {
        self.cluster.is_none() || self.cluster.as_deref() == cluster
    }

    /// `[CLUSTER/]NAMESPACE`.
    pub fn format_selector(&self) -> String {
        match &self.cluster {
            Some(cluster) => format!("{cluster}/{}", self.namespaces),
            None => self.namespaces.to_string(),
        }
    }
}

/// Why a line of the scope file is invalid.
#[derive(Debug, thiserror::Error)]
enum ScopeError {
    #[error("{0} is listed twice, with different modes")]
    ConflictingModes(String),
    #[error("expected one namespace and at most a mode, found {0} words")]
    WordCount(usize),
    #[error("{} is not a mode; use {MODES}", quote_text(.0))]
    InvalidMode(String),
    #[error("{0}")]
    InvalidNamespace(String),
    #[error(transparent)]
    InvalidCluster(#[from] InvalidClusterName),
}

impl Default for Scope {
    fn default() -> Self {
        Self::parse("", b"*").expect("* is a scope")
    }
}

impl Scope {
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Diagnostics> {
        let text = decode_text(file, bytes)?.replace("\r\n", "\n");
        let lines = || (1..).zip(text.split(['\n', '\r']));
        let header_line_number = find_end_of_titles(
            lines().map(|(line_number, line)| (line_number, classify_row(line))),
        );
        let mut scope = Self {
            entries: Vec::new(),
            indexes: PatternMap::default(),
            indexes_by_cluster: HashMap::new(),
            ambiguous_titles: Vec::new(),
        };
        let mut diagnostics = Diagnostics::default();
        for (line_number, line) in lines() {
            let words = split_words(line);
            let is_header = classify_row(line) == LeadingRow::Header && scope.entries.is_empty();
            if words.is_empty() || is_header || line_number == header_line_number {
                continue;
            }
            let is_title = line_number < header_line_number;
            let result = parse_entry(&words).and_then(|entry| {
                // A title such as `Staging/Prod` has the syntax of an entry with a cluster.
                if is_title && entry.cluster.is_some() {
                    scope
                        .ambiguous_titles
                        .extend(entry.mode.map(|_| line_number));
                    return Ok(());
                }
                scope.add_entry(entry)
            });
            if let Err(error) = result
                && !is_title
            {
                diagnostics.add(file, line_number, error.to_string())?;
            }
        }
        if scope.entries.is_empty() && diagnostics.0.is_empty() {
            let message = "the scope is empty; list a namespace, or give no scope";
            return Err(Diagnostic::new(file, None, message).into());
        }
        diagnostics.into_result(scope)
    }

    fn add_entry(&mut self, entry: ScopeEntry) -> Result<(), ScopeError> {
        let indexes = match &entry.cluster {
            Some(cluster) => self.indexes_by_cluster.entry(cluster.clone()).or_default(),
            None => &mut self.indexes,
        };
        match indexes.entry(&entry.namespaces) {
            Entry::Vacant(slot) => {
                slot.insert(self.entries.len());
                self.entries.push(entry);
            }
            Entry::Occupied(slot) if self.entries[*slot.get()] == entry => {}
            Entry::Occupied(_) => {
                return Err(ScopeError::ConflictingModes(entry.format_selector()));
            }
        }
        Ok(())
    }

    pub fn entries(&self) -> &[ScopeEntry] {
        &self.entries
    }

    /// The index in `entries` of the entry that applies to `namespace`. An entry for `cluster` takes precedence,
    /// except that `CLUSTER/*` is a default and overrides only `*`.
    pub fn find_index(
        &self,
        cluster: Option<&str>,
        namespace: &str,
        is_excluded: bool,
    ) -> Option<usize> {
        let cluster_indexes = cluster.and_then(|name| self.indexes_by_cluster.get(name));
        cluster_indexes
            .into_iter()
            .chain([&self.indexes])
            .filter_map(|indexes| indexes.find_best_match(namespace, is_excluded).copied())
            .min_by_key(|index| self.entries[*index].namespaces.matches_all())
    }
}

/// Neither field can contain a delimiter, a quote or `#`, so all table formats can be split the same way.
fn split_words(line: &str) -> Vec<&str> {
    let content = line.split('#').next().unwrap_or_default();
    let words = content.split(|c: char| c.is_whitespace() || "|,;\"\u{feff}\u{200b}".contains(c));
    words
        .filter(|word| !word.chars().all(|c| c == '-' || c == ':'))
        .collect()
}

fn classify_row(line: &str) -> LeadingRow {
    // A namespace may start with a column name, so a header requires exact names.
    let is_header = |words: &[&str]| {
        let matching_words = words
            .iter()
            .zip(COLUMNS.0)
            .filter(|(word, name)| word.eq_ignore_ascii_case(name));
        !words.is_empty() && matching_words.count() == words.len()
    };
    let commented = split_words(line.trim_start().trim_start_matches('#'));
    match &split_words(line)[..] {
        _ if is_header(&commented) => LeadingRow::Header,
        [] => LeadingRow::Ignored,
        // Prose, as opposed to a namespace with an invalid mode.
        all @ [first, ..]
            if !first.contains(['-', '*']) && (all.len() > 2 || !is_dns_label(first)) =>
        {
            LeadingRow::Ignored
        }
        _ => LeadingRow::Entry,
    }
}

fn parse_entry(words: &[&str]) -> Result<ScopeEntry, ScopeError> {
    let (name, mode) = match words {
        [name] => (name, None),
        [name, mode] => (name, Some(mode)),
        _ => return Err(ScopeError::WordCount(words.len())),
    };
    let parse_mode = |word: &&str| {
        word.to_ascii_lowercase()
            .parse()
            .map_err(|_| ScopeError::InvalidMode(word.to_string()))
    };
    let (cluster, name) = match name.split_once('/') {
        Some((cluster, name)) => (Some(parse_cluster(cluster)?), name),
        None => (None, *name),
    };
    Ok(ScopeEntry {
        cluster,
        namespaces: parse_namespaces_or_all(name).map_err(ScopeError::InvalidNamespace)?,
        mode: mode.map(parse_mode).transpose()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commented_header_ends_the_titles() {
        let expected = Scope::parse("f", b"shop on").unwrap();
        for text in [
            "Our list for 2027\n# namespace mode\nshop on",
            "# namespace\nnamespace,mode\nshop,on",
        ] {
            assert_eq!(
                Scope::parse("f", text.as_bytes()).unwrap(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn cluster_entry_takes_precedence_unless_it_is_the_default() {
        let text = "staging/* on\n* audit\nshop warn\nStaging/sh* on\nlegacy off\nprod/pay";
        let scope = Scope::parse("f", text.as_bytes()).unwrap();
        for (cluster, namespace, expected) in [
            (Some("staging"), "web", "staging/*"),
            (Some("staging"), "shop", "staging/sh*"),
            (Some("staging"), "legacy", "legacy"),
            (Some("prod"), "shop", "shop"),
            (Some("prod"), "pay", "prod/pay"),
            (None, "pay", "*"),
        ] {
            let index = scope.find_index(cluster, namespace, false).unwrap();
            assert_eq!(scope.entries()[index].format_selector(), expected);
        }
    }

    #[test]
    fn title_with_a_slash_is_not_an_entry() {
        let expected = Scope::parse("f", b"shop on").unwrap();
        for (title, ambiguous_titles) in [
            ("Staging/Prod", &[][..]),
            ("2026/2027", &[]),
            ("eu/us namespaces", &[]),
            ("on/off audit", &[1]),
        ] {
            let text = format!("{title}\nnamespace,mode\nshop,on");
            let scope = Scope::parse("f", text.as_bytes()).unwrap();
            assert_eq!(scope.entries(), expected.entries(), "{title}");
            assert_eq!(scope.ambiguous_titles, ambiguous_titles, "{title}");
        }
    }

    #[test]
    fn invalid_cluster_entry_reports_its_cause() {
        for (text, expected) in [
            ("a/b on\na/b off", "a/b is listed twice"),
            ("*/shop on", "not a cluster's name"),
            ("/shop on", "not a cluster's name"),
            ("prod/ on", "not a namespace name"),
            ("a/b/c on", "not a namespace name"),
        ] {
            let message = Scope::parse("f", text.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }

    #[test]
    fn patterns_do_not_match_excluded_namespaces() {
        let scope = Scope::parse("f", b"* warn\npr-* on\nkube-system").unwrap();
        let indexes = [
            ("pr-1", false),
            ("shop", false),
            ("pr-1", true),
            ("kube-system", true),
        ];
        assert_eq!(
            indexes.map(|(name, excluded)| scope.find_index(None, name, excluded)),
            [Some(1), Some(0), None, Some(2)]
        );
    }
}
