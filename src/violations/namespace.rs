//! The violations of one namespace. Each floating object is attributed to its root owner.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use chrono::NaiveDate;

use super::{
    running_images::{MixedImage, PinCandidate, RunningImages},
    unused_entries::{UsageStatus, find_unused_entries},
};
use crate::{
    ledger::{draft::EntryDraft, entry::LedgerEntry},
    policy::{
        Policy,
        evaluation::{EvaluationInput, Exemption, FloatingImage, ImageContext},
        thaw::Thaw,
    },
    util::pattern::NamePattern,
    workload::{
        id::Workload,
        inventory::{Inventory, InventoryItem},
        kind::BuiltInKind,
        names::infer_deployment_name,
        namespace::{Mode, Namespace},
        object::LifecycleStage,
    },
};

/// The scan result of one namespace.
#[derive(Debug, Clone, PartialEq)]
pub struct NamespaceViolations {
    pub name: String,
    /// Set only in a multi-cluster report.
    pub cluster: Option<Arc<str>>,
    pub team: Option<Arc<str>>,
    /// Whether the namespace is counted together with others under a scope pattern.
    pub is_grouped: bool,
    pub is_missing: bool,
    pub mode: Mode,
    pub violations: Vec<Violation>,
    pub unmanaged_count: usize,
    pub mixed_images: Vec<MixedImage>,
    /// Includes expired thaws. The workload is `None` for a thaw of the namespace.
    pub thaws: Vec<(Option<Workload>, Thaw)>,
    /// The index and status of each entry that covers no image in this namespace.
    pub unused_entries: Vec<(usize, UsageStatus)>,
}

/// A workload with a floating image.
#[derive(Debug, Clone, PartialEq)]
pub struct Violation {
    pub workload: Workload,
    /// For a generated name, the prefix pattern that also covers the next run.
    run_pattern: Option<Box<Workload>>,
    /// Equal for workloads of the same name across clusters and across the namespaces of a group.
    pub identity_hash: u64,
    pub images: Vec<String>,
    pub uncovered: Vec<String>,
    /// False if the workload consists only of Pods and Jobs, which are transient and have generated names.
    pub is_long_lived: bool,
    /// The index of every entry that covers one of `images`.
    pub entry_indexes: Vec<usize>,
    /// The index of the earliest-expiring entry that the workload depends on.
    first_expiring_index: Option<usize>,
    /// The last date on which admission accepts a change to the workload.
    last_unfrozen_date: NaiveDate,
    pub pin_candidates: Vec<PinCandidate>,
}

impl Violation {
    pub fn is_exempt(&self) -> bool {
        self.uncovered.is_empty()
    }

    pub fn get_first_expiring_entry<'a>(&self, policy: &'a Policy) -> Option<&'a LedgerEntry> {
        policy.entries().get(self.first_expiring_index?)
    }

    /// Whether admission would deny a change on `date`. Injected images do not count, because they are not in the
    /// request.
    pub fn is_frozen(&self, date: NaiveDate) -> bool {
        self.last_unfrozen_date < date
    }

    /// The workload or prefix pattern that a new entry should name.
    pub fn get_entry_target(&self) -> &Workload {
        self.run_pattern.as_deref().unwrap_or(&self.workload)
    }

    pub fn draft_entry<'a>(
        &self,
        cluster: Option<&str>,
        namespace: &str,
        policy: &'a Policy,
    ) -> Option<EntryDraft<'a>> {
        policy.draft_entry(
            cluster,
            namespace,
            self.get_entry_target(),
            self.uncovered.iter().map(String::as_str),
        )
    }
}

/// The accumulated data of all objects under one root owner.
struct WorkloadAggregate<'a> {
    workload: Workload,
    run_pattern: Option<Box<Workload>>,
    floating: Vec<FloatingImage<'a>>,
    is_long_lived: bool,
    running_images: RunningImages<'a>,
}

/// The root owner's kind and name, and whether it was replaced by another object of that name.
type AggregateKey = (String, String, bool);

impl NamespaceViolations {
    pub fn new(policy: &Policy, namespace: &Namespace, inventory: &Inventory) -> Self {
        let name = namespace.name.as_str();
        let mut aggregates = BTreeMap::new();
        let namespace_thaw = namespace.thaw_annotation.as_deref().and_then(Thaw::parse);
        let mut thaws = Vec::from_iter(namespace_thaw.map(|thaw| (None, thaw)));
        // A Rollout and its `workloadRef` are one workload, so an entry may name either.
        let mut referrers: HashMap<_, Vec<_>> = HashMap::new();
        for (rollout, reference) in inventory.iter_referrers(name) {
            referrers
                .entry(&reference.workload)
                .or_default()
                .push(rollout.to_workload());
        }
        for item in inventory.iter_objects(name) {
            let images = item.record.images();
            let has_floating_image = images
                .iter()
                .any(|container_image| policy.is_floating(container_image));
            if has_floating_image && item.record.stage != LifecycleStage::Finished
                || images
                    .iter()
                    .any(|container_image| container_image.running_image.is_some())
            {
                aggregate_object(
                    policy,
                    namespace,
                    inventory,
                    &referrers,
                    item,
                    &mut aggregates,
                );
            }
            if has_floating_image && !item.kind.is_child() {
                thaws.extend(
                    item.record
                        .get_thaw_annotation()
                        .and_then(Thaw::parse)
                        .map(|thaw| (Some(item.to_workload()), thaw)),
                );
            }
        }
        let group = policy.find_namespace_group(None, name);
        let mut violations = Vec::new();
        let mut mixed = Vec::new();
        for aggregate in aggregates.into_values() {
            mixed.extend(
                aggregate
                    .running_images
                    .list_mixed_images(&aggregate.workload),
            );
            if !aggregate.floating.is_empty() {
                violations.push(aggregate.into_violation(group.unwrap_or(&NamePattern::new(name))));
            }
        }
        let used_indexes = violations
            .iter()
            .flat_map(|violation| violation.entry_indexes.iter().copied())
            .collect();
        Self {
            name: name.to_owned(),
            cluster: None,
            team: policy.find_team(name).cloned(),
            is_grouped: group.is_some(),
            is_missing: false,
            mode: policy.get_effective_mode(namespace),
            unmanaged_count: violations
                .iter()
                .filter(|violation| !violation.is_exempt())
                .count(),
            unused_entries: find_unused_entries(policy, name, inventory, &used_indexes),
            violations,
            mixed_images: mixed,
            thaws,
        }
    }

    /// Whether a violation may also be counted in another namespace or cluster.
    pub fn is_shared(&self) -> bool {
        self.is_grouped || self.cluster.is_some()
    }
}

fn aggregate_object<'a>(
    policy: &'a Policy,
    namespace: &'a Namespace,
    inventory: &'a Inventory,
    referrers: &HashMap<&Workload, Vec<Workload>>,
    item: InventoryItem<'a>,
    aggregates: &mut BTreeMap<AggregateKey, WorkloadAggregate<'a>>,
) {
    let ancestry = inventory.get_ancestry(&namespace.name, item.record);
    let missing_owner = ancestry.missing_owner.map(|owner| &owner.workload);
    if item.record.stage == LifecycleStage::BeingDeleted
        && missing_owner.is_some()
        && ancestry.ancestors.is_empty()
    {
        return;
    }
    // Until garbage collection, the children of a deleted workload are attributed to its name. If a new object has that
    // name, they form a separate aggregate.
    let replaced = missing_owner.filter(|owner| inventory.get(&namespace.name, owner).is_some());
    let deleted_owners = missing_owner
        .filter(|_| replaced.is_none())
        .map(infer_deleted_owners)
        .unwrap_or_default();
    let object_id = item.to_workload();
    let names: Vec<_> = referrers
        .get(&object_id)
        .into_iter()
        .flatten()
        .chain([&object_id])
        .chain(ancestry.iter_workloads())
        .chain(&deleted_owners)
        .collect();
    let root_owner = names[names.len() - 1];
    let aggregate_owner = replaced.unwrap_or(root_owner);
    let key = (
        aggregate_owner.kind.lowercase_name().to_owned(),
        aggregate_owner.name.clone(),
        replaced.is_some(),
    );
    let aggregate = aggregates.entry(key).or_insert_with(|| WorkloadAggregate {
        workload: root_owner.clone(),
        run_pattern: None,
        floating: Vec::new(),
        is_long_lived: false,
        running_images: RunningImages::default(),
    });
    if *root_owner == object_id {
        aggregate.run_pattern = item
            .get_run_prefix()
            .map(|prefix| object_id.to_prefix_pattern(prefix).into());
    }
    let parent_template = ancestry.get_parent_template();
    let template = parent_template.filter(|_| item.kind.is_kind(BuiltInKind::POD));
    aggregate.running_images.add_pod(item.record, |container| {
        policy.get_declared_image(container, template)
    });
    if item.record.stage == LifecycleStage::Finished {
        return;
    }
    let input = EvaluationInput {
        namespace: &namespace.name,
        names: &names,
        images: item.record.images(),
        template,
        origin: if parent_template.is_some() {
            ImageContext::Pod
        } else {
            ImageContext::Template
        },
        read_error: None,
    };
    aggregate.floating.extend(
        policy
            .evaluate_images(input, &namespace.labels)
            .into_floating(),
    );
    aggregate.is_long_lived |= names
        .iter()
        .any(|workload| match workload.kind.as_built_in() {
            Some(kind) => !kind.is_transient(),
            None => policy.config.kinds.is_judged(&workload.kind),
        });
}

/// `missing_owner` and, if it is a ReplicaSet, the Deployment inferred from its name.
fn infer_deleted_owners(missing_owner: &Workload) -> Vec<Workload> {
    let deployment = infer_deployment_name(&missing_owner.name)
        .filter(|_| missing_owner.kind.is_kind(BuiltInKind::REPLICA_SET));
    [missing_owner.clone()]
        .into_iter()
        .chain(deployment.map(|name| Workload::new(BuiltInKind::DEPLOYMENT, name)))
        .collect()
}

impl WorkloadAggregate<'_> {
    fn into_violation(self, namespaces: &NamePattern) -> Violation {
        let collect_images = |predicate: fn(&&FloatingImage) -> bool| {
            let images: BTreeSet<_> = self
                .floating
                .iter()
                .filter(predicate)
                .map(|image| image.container.image.trim())
                .collect();
            images.into_iter().map(str::to_owned).collect()
        };
        let entry_indexes: BTreeSet<_> = self
            .floating
            .iter()
            .flat_map(FloatingImage::iter_entries)
            .map(|entry| entry.index)
            .collect();
        let effective_entries = self
            .floating
            .iter()
            .filter_map(|image| image.get_latest_exemption()?.as_entry());
        let template_images = self
            .floating
            .iter()
            .filter(|image| image.origin == ImageContext::Template);
        let last_unfrozen_date = template_images
            .map(|image| {
                image
                    .get_latest_exemption()
                    .map_or(NaiveDate::MIN, Exemption::get_expiry_date)
            })
            .min();
        let mut hasher = DefaultHasher::new();
        (namespaces, &self.workload).hash(&mut hasher);
        Violation {
            identity_hash: hasher.finish(),
            images: collect_images(|_| true),
            uncovered: collect_images(|image| image.exemptions.is_empty()),
            is_long_lived: self.is_long_lived,
            entry_indexes: entry_indexes.into_iter().collect(),
            first_expiring_index: effective_entries
                .min_by_key(|entry| entry.expires)
                .map(|entry| entry.index),
            last_unfrozen_date: last_unfrozen_date.unwrap_or(NaiveDate::MAX),
            pin_candidates: self
                .running_images
                .list_pin_candidates(&self.workload, &self.floating),
            workload: self.workload,
            run_pattern: self.run_pattern,
        }
    }
}
