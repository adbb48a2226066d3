//! Plans the label changes that reconcile a namespace with the ledger on a date.

use std::{collections::BTreeMap, fmt};

use chrono::NaiveDate;

use super::Policy;
use crate::{
    ledger::entry::LedgerEntry,
    workload::namespace::{
        ENFORCE_LABEL, Labels, Mode, Namespace, build_exempt_label, sanitize_label_value,
    },
};

/// One label to set or to remove.
#[derive(Debug, Clone, PartialEq)]
pub enum LabelChange<'a> {
    Grant(&'a LedgerEntry),
    Expire(&'a LedgerEntry),
    /// Removes an exempt label that has no ledger entry.
    Revoke {
        key: String,
        name: String,
    },
    Pin(Mode),
    /// Sets the mode of the scope's `*`.
    SetDefault(Mode),
}

impl LabelChange<'_> {
    /// The label key and value. A value of `None` removes the label.
    pub fn to_label(&self) -> (String, Option<String>) {
        match self {
            Self::Grant(entry) => (
                build_exempt_label(&entry.workload.name.stem),
                Some(sanitize_label_value(&entry.ticket)),
            ),
            Self::Expire(entry) => (build_exempt_label(&entry.workload.name.stem), None),
            Self::Revoke { key, .. } => (key.clone(), None),
            Self::Pin(mode) | Self::SetDefault(mode) => {
                (ENFORCE_LABEL.to_owned(), Some(mode.to_string()))
            }
        }
    }

    /// The workload name whose label this change removes.
    pub fn get_revoked_name(&self) -> Option<&str> {
        match self {
            Self::Expire(entry) => Some(&entry.workload.name.stem),
            Self::Revoke { name, .. } => Some(name),
            Self::Grant(_) | Self::Pin(_) | Self::SetDefault(_) => None,
        }
    }
}

impl fmt::Display for LabelChange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Grant(entry) => write!(
                f,
                "{} is exempt through {}: {}",
                entry.format_summary(),
                entry.expires,
                entry.reason
            ),
            Self::Expire(entry) => write!(
                f,
                "the exception {} expired on {}",
                entry.format_summary(),
                entry.expires
            ),
            Self::Revoke { key, .. } => {
                write!(f, "removed the label {key}: the ledger has no line for it")
            }
            Self::Pin(mode) => write!(f, "set {ENFORCE_LABEL}={mode}, as the scope pins it"),
            Self::SetDefault(mode) => write!(f, "set {ENFORCE_LABEL}={mode}, the scope's default"),
        }
    }
}

/// The desired labels under one policy on one date.
#[derive(Clone, Copy)]
pub struct LabelPlan<'a> {
    policy: &'a Policy,
    date: NaiveDate,
}

impl<'a> LabelPlan<'a> {
    pub fn new(policy: &'a Policy, date: NaiveDate) -> Self {
        Self { policy, date }
    }

    /// Maps each exempt label of `namespace` to its first live entry, or else its first entry. An exact namespace takes
    /// precedence over a pattern.
    pub fn map_labels_to_entries(&self, namespace: &str) -> BTreeMap<String, &'a LedgerEntry> {
        let mut entries: Vec<_> = self
            .policy
            .iter_namespace_entries(namespace)
            .filter(|entry| !entry.workload.name.is_prefix)
            .collect();
        entries.sort_by_key(|entry| {
            (
                !entry.is_live_on(self.date),
                entry.namespace_selector.namespace.is_prefix,
                entry.index,
            )
        });
        let mut labels = BTreeMap::new();
        for entry in entries {
            labels
                .entry(build_exempt_label(&entry.workload.name.stem))
                .or_insert(entry);
        }
        labels
    }

    /// The labels that a new namespace named `namespace` should have.
    pub fn get_desired_labels(&self, namespace: &str) -> Labels {
        let changes = self.list_changes(&Namespace::from_name(namespace));
        changes
            .iter()
            .map(LabelChange::to_label)
            .filter_map(|(key, value)| Some((key, value?)))
            .collect()
    }

    pub fn list_changes(&self, namespace: &Namespace) -> Vec<LabelChange<'a>> {
        let entries = self.map_labels_to_entries(&namespace.name);
        let mut changes = Vec::new();
        for (key, entry) in &entries {
            let current_value = namespace.labels.get(key);
            if entry.is_live_on(self.date)
                && current_value != Some(&sanitize_label_value(&entry.ticket))
            {
                changes.push(LabelChange::Grant(entry));
            } else if !entry.is_live_on(self.date) && current_value.is_some() {
                // Expired grants are also removed outside the scope.
                changes.push(LabelChange::Expire(entry));
            }
        }
        if self.policy.is_in_scope(&namespace.name) {
            let unmatched_labels = namespace
                .iter_exempt_labels()
                .filter(|(key, _)| !entries.contains_key(*key));
            changes.extend(unmatched_labels.map(|(key, name)| LabelChange::Revoke {
                key: key.into(),
                name: name.into(),
            }));
        }
        let is_labelled =
            |mode: &Mode| namespace.labels.get(ENFORCE_LABEL) == Some(&mode.to_string());
        changes.extend(
            self.policy
                .get_scope_mode(namespace)
                .filter(|mode| !is_labelled(mode))
                .map(|mode| match self.policy.get_pinned_mode(&namespace.name) {
                    Some(_) => LabelChange::Pin(mode),
                    None => LabelChange::SetDefault(mode),
                }),
        );
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::tests::build_policy;

    #[test]
    fn a_pattern_labels_each_namespace_that_it_matches() {
        let policy = build_policy(
            &[
                "pr-*|deploy/web@app",
                "pr-*|pod/run-*@app",
                "pr-*|job/old@app 2020-01-01",
            ],
            "pr-* on",
        );
        let plan = LabelPlan::new(&policy, "2027-01-01".parse().unwrap());
        assert_eq!(
            Vec::from_iter(plan.get_desired_labels("pr-7").into_keys()),
            ["polexc.io/enforce", "polexc.io/exempt-web"]
        );
        assert!(plan.get_desired_labels("shop").is_empty());
    }
}
