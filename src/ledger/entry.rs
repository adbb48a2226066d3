//! A ledger entry and its expiry state on a date.

use std::{fmt, ops::Range, str::FromStr, sync::Arc};

use chrono::NaiveDate;
use serde::Serialize;
use strum::Display;
use utoipa::ToSchema;

use super::{
    date::parse_date,
    table::{HEADER, LedgerRow, RowError},
    workload_pattern::WorkloadPattern,
};
use crate::{
    util::{
        diagnostic::Diagnostic,
        pattern::NamePattern,
        text::{escape_control_characters, quote_text},
    },
    workload::{names::is_object_name, namespace::parse_namespaces},
};

pub const DUE_DAYS: i64 = 30;
const MIN_REASON_CHARS: usize = 4;

/// Whether a ledger line is expired, due within 30 days, or neither.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
#[schema(as = State)]
pub enum ExpiryState {
    Expired,
    Due,
    Ok,
}

/// The first field of an entry: `[CLUSTER/]NAMESPACE`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NamespaceSelector {
    /// `None` matches every cluster.
    pub cluster: Option<String>,
    pub namespace: NamePattern,
}

impl NamespaceSelector {
    pub fn is_in_cluster(&self, cluster: Option<&str>) -> bool {
        self.cluster.is_none() || self.cluster.as_deref() == cluster
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.is_in_cluster(other.cluster.as_deref()) && self.namespace.includes(&other.namespace)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        (other.cluster.is_none() || self.is_in_cluster(other.cluster.as_deref()))
            && self.namespace.overlaps(&other.namespace)
    }
}

/// The text is not a valid cluster name.
#[derive(Debug, thiserror::Error)]
#[error("{} is not a cluster's name: a-z, 0-9, - and .", quote_text(.0))]
pub struct InvalidClusterName(String);

pub fn parse_cluster(text: &str) -> Result<String, InvalidClusterName> {
    let name = text.trim().to_ascii_lowercase();
    if is_object_name(&name) {
        return Ok(name);
    }
    Err(InvalidClusterName(text.to_owned()))
}

impl FromStr for NamespaceSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (cluster, namespace) = match text.split_once('/') {
            Some((cluster, namespace)) => (
                Some(parse_cluster(cluster).map_err(|error| error.to_string())?),
                namespace,
            ),
            None => (None, text),
        };
        Ok(Self {
            cluster,
            namespace: parse_namespaces(namespace)?,
        })
    }
}

impl fmt::Display for NamespaceSelector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(cluster) = &self.cluster {
            write!(f, "{cluster}/")?;
        }
        self.namespace.fmt(f)
    }
}

/// One exception in the ledger.
#[derive(Debug, Clone, PartialEq)]
pub struct LedgerEntry {
    /// The index in `Ledger::entries`.
    pub index: usize,
    pub file: Arc<str>,
    /// The 1-based line number in `file`.
    pub line_number: usize,
    /// The byte range in the file's decoded text.
    pub span: Range<usize>,
    /// The team that owns `file`, if the ledger has one file per team.
    pub team: Option<Arc<str>>,
    pub namespace_selector: NamespaceSelector,
    pub workload: WorkloadPattern,
    pub owner: String,
    pub expires: NaiveDate,
    pub ticket: String,
    pub reason: String,
}

/// Why a row is not a valid ledger entry.
#[derive(Debug, thiserror::Error)]
pub(super) enum EntryError {
    #[error(transparent)]
    Row(#[from] RowError),
    #[error("the {0} field is empty")]
    EmptyField(&'static str),
    #[error("the reason {} needs at least {MIN_REASON_CHARS} characters", quote_text(.0))]
    ShortReason(String),
    #[error("{0}")]
    InvalidNamespace(String),
    #[error("{0}")]
    InvalidWorkload(String),
    #[error("expires: {0}")]
    InvalidDate(String),
    #[error("a line for {0} needs both a kind and a repository, as in KIND/NAME@REPOSITORY")]
    BroadPattern(NamespaceSelector),
    #[error("{id} is a duplicate of line {line_number}{}; keep one of them", other_file.as_ref().map_or_default(|file| format!(" of {}", escape_control_characters(file))))]
    Duplicate {
        id: String,
        line_number: usize,
        other_file: Option<Arc<str>>,
    },
}

impl LedgerEntry {
    pub(super) fn parse(file: &Arc<str>, row: LedgerRow) -> Result<Self, EntryError> {
        let fields = row.fields?;
        if let Some((name, _)) = HEADER
            .split('|')
            .zip(&fields)
            .find(|(_, field)| field.is_empty())
        {
            return Err(EntryError::EmptyField(name));
        }
        let [namespace_selector, workload, owner, expires, ticket, reason] = fields;
        if reason.chars().count() < MIN_REASON_CHARS {
            return Err(EntryError::ShortReason(reason));
        }
        let namespace_selector: NamespaceSelector = namespace_selector
            .parse()
            .map_err(EntryError::InvalidNamespace)?;
        let workload: WorkloadPattern = workload.parse().map_err(EntryError::InvalidWorkload)?;
        if namespace_selector.namespace.is_prefix && !workload.has_kind_and_repository() {
            return Err(EntryError::BroadPattern(namespace_selector));
        }
        Ok(Self {
            index: 0,
            file: file.clone(),
            line_number: row.line_number,
            span: row.span,
            team: None,
            namespace_selector,
            workload,
            expires: parse_date(&expires).map_err(EntryError::InvalidDate)?,
            owner,
            ticket,
            reason,
        })
    }

    /// Returns the patterns of the namespace and of the workload's name.
    pub fn get_patterns(&self) -> (&NamePattern, &NamePattern) {
        (&self.namespace_selector.namespace, &self.workload.name)
    }

    pub fn count_days_left(&self, date: NaiveDate) -> i64 {
        (self.expires - date).num_days()
    }

    pub fn get_state(&self, date: NaiveDate) -> ExpiryState {
        match self.count_days_left(date) {
            ..0 => ExpiryState::Expired,
            0..=DUE_DAYS => ExpiryState::Due,
            _ => ExpiryState::Ok,
        }
    }

    pub fn is_live_on(&self, date: NaiveDate) -> bool {
        self.expires >= date
    }

    /// Formats `[CLUSTER/]NAMESPACE/WORKLOAD`.
    pub fn format_id(&self) -> String {
        format!("{}/{}", self.namespace_selector, self.workload)
    }

    /// Formats `FILE:LINE`.
    pub fn format_location(&self) -> String {
        format!(
            "{}:{}",
            escape_control_characters(&self.file),
            self.line_number
        )
    }

    /// Formats the ID with the owner and the ticket.
    pub fn format_summary(&self) -> String {
        format!(
            "{}/{} (owner {}, ticket {})",
            self.namespace_selector, self.workload, self.owner, self.ticket
        )
    }

    pub fn to_diagnostic(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&self.file, Some(self.line_number), message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selector_without_a_cluster_includes_selectors_with_one() {
        let [any_cluster, staging, prod] = ["pr-*", "Staging/pr-1", "prod/pr-*"]
            .map(|text| text.parse::<NamespaceSelector>().unwrap());
        assert_eq!(staging.to_string(), "staging/pr-1");
        assert!(any_cluster.includes(&staging) && !prod.includes(&any_cluster));
        assert!(prod.overlaps(&any_cluster) && !prod.overlaps(&staging));
        assert!(
            "*".parse::<NamespaceSelector>().is_err()
                && "a/b/c".parse::<NamespaceSelector>().is_err()
        );
    }
}
