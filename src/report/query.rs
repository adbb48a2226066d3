//! The parameters of a report: date, limit and filters.

use std::{num::ParseIntError, sync::Arc};

use chrono::NaiveDate;

use super::NamespaceViolations;
use crate::{
    config::SETTINGS_FILE,
    ledger::entry::LedgerEntry,
    policy::Policy,
    util::{
        pattern::NamePattern,
        text::{format_list, quote_text},
    },
};

/// The date, limit and filters of a report.
#[derive(Debug, Clone, Default)]
pub struct ReportQuery {
    pub date: NaiveDate,
    /// Overrides the limit of the team, the cluster or the policy.
    pub limit: Option<usize>,
    /// Empty selects the whole scope.
    pub namespaces: Vec<NamePattern>,
    pub team: Option<String>,
    pub owner: Option<String>,
    /// Whether to include entries for clusters other than the policy's.
    pub spans_clusters: bool,
}

/// The query selects no namespace, so its debt would be 0 and the gate would pass.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("namespace {0} is not in the scope, so nothing is counted there")]
    UnknownNamespace(NamePattern),
    #[error("there is no team {}; {}", quote_text(.0), .1)]
    UnknownTeam(String, String),
    #[error(
        "none of the namespaces in the scope exists, so nothing was counted; check --context or --from"
    )]
    ScopeIsMissing,
}

impl ReportQuery {
    pub fn from_date(date: NaiveDate) -> Self {
        Self {
            date,
            ..Self::default()
        }
    }

    pub fn is_filtered(&self) -> bool {
        !self.namespaces.is_empty() || self.team.is_some()
    }

    /// Whether the query has no filter, no limit override, and the date `today`.
    pub fn is_default_gate(&self, today: NaiveDate) -> bool {
        !self.is_filtered() && self.limit.is_none() && self.date == today
    }

    pub fn matches_name_and_team(&self, namespace: &str, team: Option<&Arc<str>>) -> bool {
        self.matches_namespace_name(namespace) && self.matches_team(team.map(Arc::as_ref))
    }

    pub fn matches_namespace_name(&self, namespace: &str) -> bool {
        self.namespaces.is_empty()
            || self
                .namespaces
                .iter()
                .any(|pattern| pattern.matches(namespace))
    }

    pub(super) fn matches_namespace(&self, namespace: &NamespaceViolations) -> bool {
        self.matches_name_and_team(&namespace.name, namespace.team.as_ref())
    }

    pub fn matches_team(&self, team: Option<&str>) -> bool {
        self.team.is_none() || self.team.as_deref() == team
    }

    /// Ignores `self.owner`.
    pub(super) fn matches_entry(&self, policy: &Policy, entry: &LedgerEntry) -> bool {
        let is_selected = self.namespaces.is_empty()
            || self
                .namespaces
                .iter()
                .any(|pattern| pattern.overlaps(&entry.namespace_selector.namespace));
        is_selected
            && self.matches_cluster(policy, entry)
            && (self.team.is_none() || self.matches_team(policy.find_entry_team(entry)))
    }

    pub(super) fn matches_cluster(&self, policy: &Policy, entry: &LedgerEntry) -> bool {
        self.spans_clusters || policy.is_for_this_cluster(entry)
    }

    pub fn matches_owner(&self, owner: &str) -> bool {
        self.owner
            .as_ref()
            .is_none_or(|expected| expected.to_lowercase() == owner.to_lowercase())
    }

    /// Rejects an unknown namespace or team, which would have no debt and pass every gate. A
    /// pattern in the scope is valid even if it matches no namespace.
    pub fn validate_filters(
        &self,
        policy: &Policy,
        is_known: impl Fn(&NamePattern) -> bool,
    ) -> Result<(), QueryError> {
        let iter_scope_patterns = || {
            policy
                .scope
                .entries()
                .iter()
                .map(|entry| &entry.namespaces)
                .filter(|scope_pattern| !scope_pattern.matches_all())
        };
        let is_in_scope = |pattern: &NamePattern| {
            pattern.is_prefix
                && iter_scope_patterns().any(|scope_pattern| scope_pattern.overlaps(pattern))
        };
        if let Some(unknown) = self
            .namespaces
            .iter()
            .find(|pattern| !is_in_scope(pattern) && !is_known(pattern))
        {
            return Err(QueryError::UnknownNamespace(unknown.clone()));
        }
        validate_team(policy, self.team.as_deref())
    }
}

/// Rejects a `team` that the settings do not list.
pub fn validate_team(policy: &Policy, team: Option<&str>) -> Result<(), QueryError> {
    let Some(team) = team.filter(|team| policy.teams.get(team).is_none()) else {
        return Ok(());
    };
    let known = match format_list(policy.teams.iter().map(|(name, _)| name), 50) {
        names if names.is_empty() => format!("{SETTINGS_FILE} lists no teams"),
        names => format!("the teams are {names}"),
    };
    Err(QueryError::UnknownTeam(team.to_owned(), known))
}

#[derive(Debug, thiserror::Error)]
#[error("{} is not a whole number of 0 or more", quote_text(text))]
pub struct InvalidLimitError {
    text: String,
    source: ParseIntError,
}

pub fn parse_limit(text: &str) -> Result<usize, InvalidLimitError> {
    text.trim().parse().map_err(|source| InvalidLimitError {
        text: text.to_owned(),
        source,
    })
}
