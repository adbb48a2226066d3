//! The floating-image policy and its exceptions. This module does no I/O and reads no clock.

pub mod config;
pub mod evaluation;
mod exceptions;
pub mod label_plan;
pub mod load;
pub mod messages;
mod operator;
pub mod request;
pub mod rollback;
pub mod settings_drift;
pub mod thaw;
pub mod verdict;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use self::config::PolicyConfig;
use crate::{
    config::teams::Teams,
    ledger::{
        Ledger,
        entry::LedgerEntry,
        scope::{Scope, ScopeEntry},
    },
    util::pattern::NamePattern,
    workload::namespace::{Mode, Namespace, Namespaces},
};

#[derive(Debug, Clone)]
pub enum ExemptionSource {
    Ledger(Arc<Ledger>),
    /// Only namespace labels grant exemptions. Labels are not synced, and the scope's modes do not apply.
    Labels,
}

impl Default for ExemptionSource {
    fn default() -> Self {
        Self::Ledger(Arc::default())
    }
}

/// The complete policy of one cluster.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub exemption_source: ExemptionSource,
    pub scope: Arc<Scope>,
    pub teams: Arc<Teams>,
    /// The limit for the debt of all clusters together.
    pub limit: Option<usize>,
    /// The limit for the debt of one cluster, by cluster name.
    pub cluster_limits: Arc<BTreeMap<String, usize>>,
    pub config: PolicyConfig,
}

impl Policy {
    pub fn ledger(&self) -> Option<&Ledger> {
        match &self.exemption_source {
            ExemptionSource::Ledger(ledger) => Some(ledger),
            ExemptionSource::Labels => None,
        }
    }

    pub fn entries(&self) -> &[LedgerEntry] {
        self.ledger().map_or(&[], Ledger::entries)
    }

    pub fn with_config(&self, config: PolicyConfig) -> Self {
        Self {
            config,
            ..self.clone()
        }
    }

    /// The limit for this cluster's debt. It is part of the total debt, so both limits apply.
    pub fn get_cluster_limit(&self) -> Option<usize> {
        let cluster = self.config.cluster.as_ref();
        let cluster_limit = cluster.and_then(|name| self.cluster_limits.get(name));
        cluster_limit.copied().into_iter().chain(self.limit).min()
    }

    fn find_scope_index(&self, namespace: &str) -> Option<usize> {
        let cluster = self.config.cluster.as_deref();
        self.scope
            .find_index(cluster, namespace, self.config.is_excluded(namespace))
    }

    /// The scope entry that applies to `namespace` in this policy's cluster.
    pub fn find_scope_entry(&self, namespace: &str) -> Option<&ScopeEntry> {
        self.find_cluster_scope_entry(None, namespace)
    }

    /// The scope entry that applies to `namespace` in `cluster`, which defaults to this policy's cluster.
    pub fn find_cluster_scope_entry(
        &self,
        cluster: Option<&str>,
        namespace: &str,
    ) -> Option<&ScopeEntry> {
        let cluster = cluster.or(self.config.cluster.as_deref());
        let is_excluded = self.config.is_excluded(namespace);
        Some(&self.scope.entries()[self.scope.find_index(cluster, namespace, is_excluded)?])
    }

    pub fn is_in_scope(&self, namespace: &str) -> bool {
        self.find_scope_index(namespace).is_some()
    }

    /// The namespaces in scope, in report order. Includes exact scope entries that are not in `existing`.
    pub fn list_scope_namespaces<'a>(&'a self, existing: &'a Namespaces) -> Vec<&'a str> {
        let entries = self.scope.entries().iter();
        let exact_names = entries
            .filter(|entry| entry.is_in_cluster(self.config.cluster.as_deref()))
            .filter_map(|entry| entry.namespaces.as_exact());
        let missing: BTreeSet<_> = exact_names
            .filter(|name| !existing.contains_key(*name))
            .collect();
        let candidates = existing.keys().map(String::as_str).chain(missing);
        let mut names: Vec<_> = candidates
            .filter_map(|name| Some((self.find_scope_index(name)?, name)))
            .collect();
        names.sort_by_key(|(index, _)| *index);
        names.into_iter().map(|(_, name)| name).collect()
    }

    /// The scope pattern, such as `pr-*`, under which `namespace` is counted together with others.
    pub fn find_namespace_group(
        &self,
        cluster: Option<&str>,
        namespace: &str,
    ) -> Option<&NamePattern> {
        let pattern = &self
            .find_cluster_scope_entry(cluster, namespace)?
            .namespaces;
        (pattern.is_prefix && !pattern.matches_all()).then_some(pattern)
    }

    /// The scope's mode that overrides the label. It applies even before the sync writes the label.
    pub fn get_pinned_mode(&self, namespace: &str) -> Option<Mode> {
        let entry = self.ledger().and(self.find_scope_entry(namespace))?;
        entry.mode.filter(|_| !entry.namespaces.matches_all())
    }

    /// The scope's mode for `namespace`. A mode on `*` does not override a label that another field manager set.
    pub fn get_scope_mode(&self, namespace: &Namespace) -> Option<Mode> {
        match namespace.get_labelled_mode() {
            Some(_) if !namespace.is_mode_managed => self.get_pinned_mode(&namespace.name),
            _ => {
                self.ledger()
                    .and(self.find_scope_entry(&namespace.name))?
                    .mode
            }
        }
    }

    pub fn get_effective_mode(&self, namespace: &Namespace) -> Mode {
        self.get_scope_mode(namespace)
            .or(namespace.get_labelled_mode())
            .unwrap_or(Mode::Off)
    }

    pub fn find_team(&self, namespace: &str) -> Option<&Arc<str>> {
        self.teams
            .find_by_namespace(namespace, self.config.is_excluded(namespace))
    }

    pub fn find_pattern_team(&self, namespaces: &NamePattern) -> Option<&Arc<str>> {
        match namespaces.as_exact() {
            Some(name) => self.find_team(name),
            None => self.teams.find_by_prefix(&namespaces.stem),
        }
    }

    pub fn find_entry_team<'a>(&'a self, entry: &'a LedgerEntry) -> Option<&'a str> {
        entry
            .team
            .as_ref()
            .or_else(|| self.find_pattern_team(&entry.namespace_selector.namespace))
            .map(|team| &**team)
    }

    /// Whether the ledger or a scope file references `namespace`, in any cluster.
    pub fn references_namespace(&self, namespace: &str) -> bool {
        let is_listed = self.scope.entries().iter().any(|entry| {
            let pattern = &entry.namespaces;
            let is_applicable = !pattern.is_prefix || !self.config.is_excluded(namespace);
            is_applicable && !pattern.matches_all() && pattern.matches(namespace)
        });
        is_listed
            || self
                .ledger()
                .is_some_and(|ledger| ledger.iter_namespace_entries(namespace).next().is_some())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Each of `lines` is `NAMESPACE|WORKLOAD`, optionally followed by a space and an expiry date.
    pub fn build_policy(lines: &[&str], scope: &str) -> Policy {
        let complete_row = |entry: &&str| {
            let (target, expires) = entry.split_once(' ').unwrap_or((entry, "2999-01-01"));
            format!("{target}|team-a|{expires}|OPS-1|reason\n")
        };
        let ledger = Ledger::parse(
            "f",
            lines
                .iter()
                .map(complete_row)
                .collect::<String>()
                .as_bytes(),
        )
        .unwrap();
        let scope = Scope::parse("f", scope.as_bytes()).unwrap().into();
        Policy {
            exemption_source: ExemptionSource::Ledger(ledger.into()),
            scope,
            ..Policy::default()
        }
    }

    #[test]
    fn wildcard_mode_is_a_default_and_other_modes_are_pinned() {
        let policy = build_policy(&[], "* on\npr-* warn");
        let mode = |name: &str, label: Option<&str>| {
            let labels = label
                .map(|mode| ("polexc.io/enforce".into(), mode.into()))
                .into_iter()
                .collect();
            policy.get_effective_mode(&Namespace {
                labels,
                ..Namespace::from_name(name)
            })
        };
        assert_eq!(
            [mode("shop", None), mode("shop", Some("off"))],
            [Mode::On, Mode::Off]
        );
        assert_eq!(
            [mode("pr-1", Some("off")), mode("kube-system", None)],
            [Mode::Warn, Mode::Off]
        );
        assert!(
            policy.find_namespace_group(None, "pr-1").is_some()
                && policy.find_namespace_group(None, "shop").is_none()
        );
    }
}
