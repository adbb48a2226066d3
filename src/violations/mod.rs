//! The inventory matched against the ledger. Expired entries also match, so an index is valid for every date.

mod namespace;
pub mod running_images;
pub mod unused_entries;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

pub use self::{
    namespace::{NamespaceViolations, Violation},
    unused_entries::UsageStatus,
};
use crate::{
    policy::Policy,
    workload::{
        inventory::Inventory,
        namespace::{Namespace, Namespaces},
    },
};

/// The violations of one or more clusters.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ViolationIndex {
    /// The namespaces in scope, in report order.
    pub namespaces: Vec<Arc<NamespaceViolations>>,
    /// Entries outside the scope still apply, so their namespaces are indexed to avoid reporting them as unused.
    out_of_scope: BTreeMap<String, Arc<NamespaceViolations>>,
    /// Whether an entry without a cluster may be used in a cluster that is not in this index.
    pub has_unread_clusters: bool,
    /// Messages about data that could not be read.
    pub notes: Vec<String>,
}

impl ViolationIndex {
    pub fn new(policy: &Policy, namespaces: &Namespaces, inventory: &Inventory) -> Self {
        let has_clusters = policy
            .entries()
            .iter()
            .any(|entry| entry.namespace_selector.cluster.is_some())
            || policy
                .scope
                .entries()
                .iter()
                .any(|entry| entry.cluster.is_some());
        let mut index = Self {
            has_unread_clusters: has_clusters || policy.config.cluster.is_some(),
            ..Self::default()
        };
        let with_cluster = policy
            .entries()
            .iter()
            .filter_map(|entry| entry.namespace_selector.namespace.as_exact());
        index.update_namespaces(
            policy,
            namespaces,
            inventory,
            with_cluster
                .chain(namespaces.keys().map(String::as_str))
                .collect(),
        );
        index
    }

    /// Rebuilds the rows of the `changed` namespaces, including added and deleted ones. `policy` must be unchanged.
    pub fn update_namespaces(
        &mut self,
        policy: &Policy,
        namespaces: &Namespaces,
        inventory: &Inventory,
        changed: HashSet<&str>,
    ) {
        let build_row = |name: &str| {
            let placeholder = Namespace::from_name(name);
            let namespace = namespaces.get(name);
            let mut row = NamespaceViolations::new(
                policy,
                namespace.map_or(&placeholder, Arc::as_ref),
                inventory,
            );
            row.is_missing = namespace.is_none();
            Arc::new(row)
        };
        // Both lists are in report order.
        let rows = std::mem::take(&mut self.namespaces).into_iter();
        let mut unchanged_rows = rows.filter(|row| !changed.contains(&*row.name)).peekable();
        for name in policy.list_scope_namespaces(namespaces) {
            let row = unchanged_rows.next_if(|row| row.name == name);
            self.namespaces.push(row.unwrap_or_else(|| build_row(name)));
        }
        for name in changed {
            let exists = namespaces.contains_key(name);
            let has_row = policy
                .find_scope_entry(name)
                .is_some_and(|entry| exists || !entry.namespaces.is_prefix);
            self.out_of_scope.remove(name);
            if !has_row
                && policy
                    .iter_namespace_entries(name)
                    .any(|entry| exists || !entry.namespace_selector.namespace.is_prefix)
            {
                self.out_of_scope.insert(name.to_owned(), build_row(name));
            }
        }
    }

    /// Appends the rows of `other`, and sets their cluster name to `cluster`.
    pub fn merge_cluster(&mut self, cluster: Option<&str>, other: Self) {
        let with_cluster = |mut row: Arc<NamespaceViolations>| {
            Arc::make_mut(&mut row).cluster = cluster.map(Arc::from);
            row
        };
        self.namespaces
            .extend(other.namespaces.into_iter().map(with_cluster));
        self.out_of_scope.extend(
            other
                .out_of_scope
                .into_iter()
                .map(|(name, row)| (format_qualified_namespace(cluster, name), with_cluster(row))),
        );
        self.has_unread_clusters |= other.has_unread_clusters;
        let prefix = cluster
            .map(|cluster| format!("{cluster}: "))
            .unwrap_or_default();
        self.notes
            .extend(other.notes.iter().map(|note| format!("{prefix}{note}")));
    }

    /// A copy that has only the rows of `cluster`.
    pub fn select_cluster(&self, cluster: &str) -> Self {
        let is_selected = |row: &NamespaceViolations| row.cluster.as_deref() == Some(cluster);
        let mut index = self.clone();
        index.namespaces.retain(|row| is_selected(row));
        index.out_of_scope.retain(|_, row| is_selected(row));
        index
    }

    /// The namespaces in scope, then those outside it that have ledger entries.
    pub fn iter_all_namespaces(&self) -> impl Iterator<Item = &NamespaceViolations> {
        self.namespaces
            .iter()
            .chain(self.out_of_scope.values())
            .map(Arc::as_ref)
    }
}

/// `cluster/namespace`, or the namespace alone.
pub fn format_qualified_namespace(
    cluster: Option<&str>,
    namespace: impl std::fmt::Display,
) -> String {
    match cluster {
        Some(cluster) => format!("{cluster}/{namespace}"),
        None => namespace.to_string(),
    }
}
