//! Computes the usage of each ledger entry and the unmanaged count. A workload counts once across
//! clusters and preview namespaces.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use utoipa::ToSchema;

use super::ReportQuery;
use crate::{
    ledger::entry::LedgerEntry,
    policy::Policy,
    violations::{UsageStatus, ViolationIndex},
};

/// The usage of one ledger line.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
pub struct Usage {
    pub status: UsageStatus,
    /// How many workloads the line covers.
    pub workloads: usize,
    /// The line's contribution to the debt: one per long-lived violation that it exempts, and at
    /// least one.
    pub debt: usize,
}

/// The counts that the debt is computed from.
pub struct Totals<'a> {
    /// Indexed by `LedgerEntry::index`.
    pub usage: Vec<Usage>,
    /// By team.
    pub unmanaged: HashMap<Option<&'a str>, usize>,
}

impl<'a> Totals<'a> {
    pub fn new(policy: &Policy, index: &'a ViolationIndex, query: &ReportQuery) -> Self {
        let mut usage = vec![Usage::default(); policy.entries().len()];
        let mut unused_status = vec![None; usage.len()];
        let mut unmanaged = HashMap::new();
        let mut counted = CountedViolations::default();
        let selected = index
            .iter_all_namespaces()
            .enumerate()
            .filter(|(_, namespace)| query.matches_namespace(namespace));
        for (namespace_index, namespace) in selected {
            let mut newly_unmanaged = 0;
            for violation in &namespace.violations {
                let is_new = |counted: &mut CountedViolations, kind| {
                    !namespace.is_shared() || counted.0.insert((kind, violation.identity_hash))
                };
                if !violation.is_exempt() && namespace_index < index.namespaces.len() {
                    newly_unmanaged += usize::from(is_new(&mut counted, CountKind::Unmanaged));
                }
                for entry_index in violation.entry_indexes.iter().copied() {
                    usage[entry_index].workloads +=
                        usize::from(is_new(&mut counted, CountKind::CoveredBy(entry_index)));
                    if violation.is_long_lived && violation.is_exempt() {
                        usage[entry_index].debt +=
                            usize::from(is_new(&mut counted, CountKind::ExemptBy(entry_index)));
                    }
                }
            }
            if newly_unmanaged > 0 {
                *unmanaged.entry(namespace.team.as_deref()).or_insert(0) += newly_unmanaged;
            }
            for (entry_index, status) in &namespace.unused_entries {
                unused_status[*entry_index] = Some(
                    unused_status[*entry_index]
                        .map_or(*status, |current: UsageStatus| current.min(*status)),
                );
            }
        }
        for ((entry, usage), unused_status) in
            policy.entries().iter().zip(&mut usage).zip(unused_status)
        {
            let is_partially_read = index.has_unread_clusters
                && entry.namespace_selector.cluster.is_none()
                || !query.namespaces.is_empty() && entry.namespace_selector.namespace.is_prefix;
            usage.status = unused_status
                .filter(|_| usage.workloads == 0 && !is_partially_read)
                .unwrap_or_default();
            usage.debt = usage.debt.max(1);
        }
        Self { usage, unmanaged }
    }

    /// Returns the `UNUSED` and `ORPHAN` entries.
    pub fn iter_unused_entries<'p>(
        &self,
        policy: &'p Policy,
    ) -> impl Iterator<Item = (&'p LedgerEntry, UsageStatus)> {
        let statuses = self.usage.iter().map(|usage| usage.status);
        policy
            .entries()
            .iter()
            .zip(statuses)
            .filter(|(_, status)| *status != UsageStatus::Used)
    }
}

/// Deduplicates violations that can occur in several namespaces or clusters, by identity hash.
#[derive(Default)]
struct CountedViolations(HashSet<(CountKind, u64)>);

#[derive(PartialEq, Eq, Hash)]
enum CountKind {
    Unmanaged,
    CoveredBy(usize),
    ExemptBy(usize),
}
