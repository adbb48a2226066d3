//! Classifies entries that cover no image. An entry is removable only if any workload that needs it would have been
//! observed.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use strum::Display;
use utoipa::ToSchema;

use crate::{
    image::normalize_repository,
    ledger::{entry::LedgerEntry, workload_pattern::KindPattern},
    policy::Policy,
    workload::{
        id::WorkloadKind,
        inventory::{Inventory, InventoryItem, ObjectRecord},
        kind::BuiltInKind,
        object::LifecycleStage,
        pod_spec::ContainerImage,
    },
};

/// Whether a ledger line is needed, ordered from most to least needed.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, ToSchema,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum UsageStatus {
    /// It covers a workload, or an unobserved workload may need it.
    #[default]
    Used,
    Unused,
    Orphan,
}

impl UsageStatus {
    /// Why the entry is removable, or `None` for `Used`.
    pub fn describe_unused(self) -> Option<&'static str> {
        match self {
            Self::Used => None,
            Self::Unused => Some("its workload no longer has a floating image"),
            Self::Orphan => Some("its workload does not exist"),
        }
    }
}

/// The objects that an entry matches directly or through an unwatched owner.
#[derive(Default)]
struct MatchedObjects<'a> {
    /// For each kind, the objects of the latest run.
    latest: HashMap<&'a WorkloadKind, Vec<&'a ObjectRecord>>,
    /// Whether one of the entry's repositories was observed, or a Pod into which it would have been injected.
    is_repository_observed: bool,
    is_unresolved: bool,
}

impl<'a> MatchedObjects<'a> {
    fn add_object(&mut self, item: InventoryItem<'a>) {
        // Order Pods and Jobs by creation time. For other kinds prefer unfinished objects, because a rollback
        // reactivates an older ReplicaSet.
        let is_run = item
            .kind
            .as_built_in()
            .is_some_and(BuiltInKind::is_transient);
        let get_recency = |record: &ObjectRecord| {
            let is_live = record.stage != LifecycleStage::Finished;
            (is_live && !is_run, record.created_at, is_live)
        };
        let latest = self.latest.entry(item.kind).or_default();
        if latest
            .first()
            .is_some_and(|existing| get_recency(existing) < get_recency(item.record))
        {
            latest.clear();
        }
        if latest
            .first()
            .is_none_or(|existing| get_recency(existing) == get_recency(item.record))
        {
            latest.push(item.record);
        }
    }

    fn get_usage_status(&self, policy: &Policy, entry: &LedgerEntry) -> UsageStatus {
        let mut images = self
            .latest
            .values()
            .flatten()
            .flat_map(|record| record.images());
        let has_floating_image = images.any(|container_image| {
            policy.is_floating(container_image)
                && entry
                    .workload
                    .matches_repository(&normalize_repository(&container_image.image))
        });
        if has_floating_image || self.is_unresolved || !self.is_repository_observed {
            return UsageStatus::Used;
        }
        UsageStatus::Unused
    }
}

/// The status of each entry for `namespace` whose index is not in `used_indexes`.
pub fn find_unused_entries(
    policy: &Policy,
    namespace: &str,
    inventory: &Inventory,
    used_indexes: &HashSet<usize>,
) -> Vec<(usize, UsageStatus)> {
    let mut entries: Vec<_> = policy
        .iter_namespace_entries(namespace)
        .filter(|entry| !used_indexes.contains(&entry.index))
        .collect();
    if entries.is_empty() {
        return Vec::new();
    }
    entries.sort_by_key(|entry| entry.index);
    let matches_by_entry = match_objects(policy, namespace, inventory);
    let get_status = |entry: &LedgerEntry| match matches_by_entry
        .get(&entry.index)
        .filter(|matched| !matched.latest.is_empty())
    {
        _ if inventory.gaps.has_unknown_namespace => Some(UsageStatus::Used),
        Some(matched) => Some(matched.get_usage_status(policy, entry)),
        // The pattern's other namespaces determine the status.
        None if entry.namespace_selector.namespace.is_prefix => None,
        None if inventory.gaps.namespaces.contains(namespace)
            || !is_absence_conclusive(entry, inventory) =>
        {
            Some(UsageStatus::Used)
        }
        None => Some(UsageStatus::Orphan),
    };
    entries
        .into_iter()
        .filter_map(|entry| Some((entry.index, get_status(entry)?)))
        .collect()
}

fn match_objects<'a>(
    policy: &Policy,
    namespace: &str,
    inventory: &'a Inventory,
) -> HashMap<usize, MatchedObjects<'a>> {
    let mut matches_by_entry: HashMap<_, MatchedObjects> = HashMap::new();
    for item in inventory.iter_objects(namespace) {
        let object_id = item.to_workload();
        let ancestry = inventory.get_ancestry(namespace, item.record);
        for (depth, workload) in [&object_id]
            .into_iter()
            .chain(ancestry.iter_workloads())
            .enumerate()
        {
            // A watched owner is represented by its own template, so its children are not added.
            let has_template = || {
                inventory
                    .get(namespace, workload)
                    .is_some_and(|record| !record.images().is_empty())
            };
            let is_representative =
                depth == 0 || depth == 1 && !workload.kind.is_built_in() && !has_template();
            for entry in policy.iter_workload_entries(namespace, workload) {
                let matched = matches_by_entry.entry(entry.index).or_default();
                let has_repository = |container_image: &ContainerImage| {
                    entry
                        .workload
                        .matches_repository(&normalize_repository(&container_image.image))
                };
                matched.is_repository_observed |= item.kind.is_kind(BuiltInKind::POD)
                    || item.record.images().iter().any(has_repository);
                matched.is_unresolved |= inventory
                    .gaps
                    .workloads
                    .contains(&(namespace.to_owned(), object_id.clone()));
                if is_representative {
                    matched.add_object(item);
                }
            }
        }
    }
    matches_by_entry
}

/// Whether the target of `entry` stays in the inventory between runs, so that its absence means it does not exist.
fn is_absence_conclusive(entry: &LedgerEntry, inventory: &Inventory) -> bool {
    let is_watched = |kind: &KindPattern| match kind.as_built_in() {
        Some(kind) => !kind.is_transient(),
        None => inventory.iter_kinds().any(|watched| kind.matches(watched)),
    };
    !entry.workload.name.is_prefix && entry.workload.kind.as_ref().is_none_or(is_watched)
}
