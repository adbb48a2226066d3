//! A compact store of all workload objects of a cluster or a set of manifests.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::{
    id::{Workload, WorkloadKind},
    kind::BuiltInKind,
    object::{LifecycleStage, Owner, Uid, WorkloadObject, WorkloadRef},
    pod_spec::{ContainerImage, ImageSlot},
};

/// The fields of one object that the scan needs.
#[derive(Debug, Clone, PartialEq)]
pub struct ObjectRecord {
    pub uid: Uid,
    pub created_at: u32,
    pub stage: LifecycleStage,
    /// The length of the name's run prefix, or 0 if the name is not generated.
    run_prefix_length: u8,
    /// Shared by the Pods of one workload.
    shared_fields: Arc<SharedFields>,
}

#[derive(Debug, Clone, PartialEq)]
struct SharedFields {
    owner: Option<Owner>,
    workload_ref: Option<Box<WorkloadRef>>,
    images: Box<[ContainerImage]>,
    thawed: Option<Box<str>>,
}

impl ObjectRecord {
    fn new(mut object: WorkloadObject) -> Self {
        // Ephemeral containers are not part of the workload, and the images of a Deployment's old ReplicaSets are never
        // queried.
        let is_history = object.stage == LifecycleStage::Finished
            && object.id.kind.is_kind(BuiltInKind::REPLICA_SET)
            && object
                .owner
                .as_ref()
                .is_some_and(|owner| owner.workload.kind.is_built_in());
        object
            .images
            .retain(|container_image| container_image.slot != ImageSlot::Ephemeral && !is_history);
        let run_prefix_length = object
            .find_run_prefix()
            .map_or(0, |prefix| prefix.len() as u8);
        let shared_fields = SharedFields {
            owner: object.owner.map(|owner| *owner),
            workload_ref: object.workload_ref,
            images: object.images.into(),
            thawed: object.thaw_annotation,
        };
        Self {
            uid: object.uid,
            created_at: object.created_at,
            stage: object.stage,
            run_prefix_length,
            shared_fields: shared_fields.into(),
        }
    }

    pub fn owner(&self) -> Option<&Owner> {
        self.shared_fields.owner.as_ref()
    }

    pub fn workload_ref(&self) -> Option<&WorkloadRef> {
        self.shared_fields.workload_ref.as_deref()
    }

    pub fn images(&self) -> &[ContainerImage] {
        &self.shared_fields.images
    }

    pub fn get_thaw_annotation(&self) -> Option<&str> {
        self.shared_fields.thawed.as_deref()
    }

    /// Merges `other`, a duplicate of the same object. The result is independent of the merge order.
    fn merge_duplicate(&mut self, other: Self) {
        match other.stage.cmp(&self.stage) {
            Ordering::Less => *self = other,
            Ordering::Greater => {}
            Ordering::Equal => {
                let mut images = [self.images(), other.images()].concat();
                images.sort_by(|left, right| left.get_key().cmp(&right.get_key()));
                images.dedup_by(|left, right| left.get_key() == right.get_key());
                let shared_fields = Arc::make_mut(&mut self.shared_fields);
                shared_fields.images = images.into();
                // An unowned duplicate is counted separately, which yields the larger debt.
                if other.owner().is_none() {
                    shared_fields.owner = None;
                }
            }
        }
    }
}

/// The objects of one kind, by namespace and name. Each namespace is copied on write, so a clone is cheap.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct KindTable(HashMap<String, Arc<BTreeMap<Box<str>, ObjectRecord>>>);

impl KindTable {
    /// Returns whether the stored record changed.
    pub fn insert(&mut self, mut object: WorkloadObject) -> bool {
        let records = self
            .0
            .entry(std::mem::take(&mut object.namespace))
            .or_default();
        let name: Box<str> = object.id.name.as_str().into();
        let mut record = ObjectRecord::new(object);
        // The Pods of one workload sort adjacently by name, so only the neighbors are checked for shared fields.
        let predecessor = records.range::<Box<str>, _>(..=&name).next_back();
        let successor = records.range::<Box<str>, _>(&name..).next();
        if let Some((_, duplicate)) = predecessor
            .into_iter()
            .chain(successor)
            .find(|(_, neighbor)| neighbor.shared_fields == record.shared_fields)
        {
            record.shared_fields = duplicate.shared_fields.clone();
        }
        let is_changed = records.get(&name) != Some(&record);
        if is_changed {
            Arc::make_mut(records).insert(name, record);
        }
        is_changed
    }

    /// Inserts an object that manifests may define several times. The images of all live duplicates are kept.
    pub fn merge_object(&mut self, object: WorkloadObject) {
        let records = self.0.get_mut(&object.namespace);
        match records.and_then(|records| Arc::make_mut(records).get_mut(object.id.name.as_str())) {
            Some(existing) => existing.merge_duplicate(ObjectRecord::new(object)),
            None => _ = self.insert(object),
        }
    }

    pub fn remove(&mut self, object: &WorkloadObject) {
        if let Some(records) = self.0.get_mut(&object.namespace) {
            Arc::make_mut(records).remove(object.id.name.as_str());
            if records.is_empty() {
                self.0.remove(&object.namespace);
            }
        }
    }
}

/// A reference to one object in the inventory.
#[derive(Clone, Copy)]
pub struct InventoryItem<'a> {
    pub kind: &'a WorkloadKind,
    pub name: &'a str,
    pub record: &'a ObjectRecord,
}

impl InventoryItem<'_> {
    pub fn to_workload(&self) -> Workload {
        Workload::new(self.kind.clone(), self.name)
    }

    /// The name prefix that the next run shares, if the name is generated.
    pub fn get_run_prefix(&self) -> Option<&str> {
        self.name
            .get(..self.record.run_prefix_length.into())
            .filter(|prefix| !prefix.is_empty())
    }
}

/// What an inventory may be missing. An entry that a gap could match is not reported as unused.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CoverageGaps {
    /// An unread source could deploy to any namespace.
    pub has_unknown_namespace: bool,
    /// The namespaces in which an unread source could deploy a workload of any name.
    pub namespaces: HashSet<String>,
    /// The namespace and ID of each workload with an unresolved image.
    pub workloads: HashSet<(String, Workload)>,
}

/// One table per listed kind.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Inventory {
    tables: Vec<(WorkloadKind, KindTable)>,
    pub gaps: CoverageGaps,
}

impl Inventory {
    pub fn get_table_mut(&mut self, kind: &WorkloadKind) -> &mut KindTable {
        let existing_index = self
            .tables
            .iter()
            .position(|(table_kind, _)| table_kind == kind);
        let index = existing_index.unwrap_or(self.tables.len());
        if existing_index.is_none() {
            self.tables.push((kind.clone(), KindTable::default()));
        }
        &mut self.tables[index].1
    }

    /// Removes a kind that can no longer be listed. Returns whether it was present.
    pub fn remove_kind(&mut self, kind: &WorkloadKind) -> bool {
        let existing_index = self
            .tables
            .iter()
            .position(|(table_kind, _)| table_kind == kind);
        existing_index
            .map(|index| self.tables.remove(index))
            .is_some()
    }

    /// A copy that has only the objects of `namespaces`.
    pub fn select_namespaces(&self, namespaces: &HashSet<&str>) -> Self {
        let select_table = |(kind, table): &(WorkloadKind, KindTable)| {
            let entries = namespaces
                .iter()
                .filter_map(|name| table.0.get_key_value(*name));
            let entries = entries.map(|(name, records)| (name.clone(), records.clone()));
            (kind.clone(), KindTable(entries.collect()))
        };
        Self {
            tables: self.tables.iter().map(select_table).collect(),
            gaps: self.gaps.clone(),
        }
    }

    /// The kinds that have a table.
    pub fn iter_kinds(&self) -> impl Iterator<Item = &WorkloadKind> {
        self.tables.iter().map(|(kind, _)| kind)
    }

    pub fn iter_objects(&self, namespace: &str) -> impl Iterator<Item = InventoryItem<'_>> {
        self.iter_objects_of_kind(namespace, |_| true)
    }

    pub fn iter_objects_of_kind(
        &self,
        namespace: &str,
        has_kind: fn(&WorkloadKind) -> bool,
    ) -> impl Iterator<Item = InventoryItem<'_>> {
        self.tables
            .iter()
            .filter(move |(kind, _)| has_kind(kind))
            .flat_map(move |(kind, table)| {
                let records = table
                    .0
                    .get(namespace)
                    .into_iter()
                    .flat_map(|records| records.iter());
                records.map(move |(name, record)| InventoryItem { kind, name, record })
            })
    }

    pub fn get(&self, namespace: &str, workload: &Workload) -> Option<&ObjectRecord> {
        let (_, table) = self
            .tables
            .iter()
            .find(|(kind, _)| *kind == workload.kind)?;
        table.0.get(namespace)?.get(workload.name.as_str())
    }

    /// The custom resources that reference another workload's pod template.
    pub fn iter_referrers(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = (InventoryItem<'_>, &WorkloadRef)> {
        let custom = self.iter_objects_of_kind(namespace, |kind| !kind.is_built_in());
        custom.filter_map(|item| Some((item, item.record.workload_ref()?)))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    fn build_object(kind: BuiltInKind, name: &str, image: &str) -> WorkloadObject {
        let object = json!({"metadata": {"name": name, "namespace": "shop"}});
        let images = vec![ContainerImage::new(ImageSlot::Container, "app", image)];
        WorkloadObject {
            images,
            ..crate::workload::object::BuiltInObject::deserialize(object)
                .unwrap()
                .into_workload(kind)
        }
    }

    #[test]
    fn merge_prefers_the_live_copy_in_either_order() {
        let live = build_object(BuiltInKind::JOB, "migrate", "app");
        let finished = WorkloadObject {
            stage: LifecycleStage::Finished,
            ..build_object(BuiltInKind::JOB, "migrate", "old")
        };
        let merge_copies = |copies: [&WorkloadObject; 2]| {
            let mut table = KindTable::default();
            copies
                .into_iter()
                .for_each(|copy| table.merge_object(copy.clone()));
            table
        };
        assert_eq!(
            merge_copies([&live, &finished]),
            merge_copies([&live, &live])
        );
        assert_eq!(
            merge_copies([&finished, &live]),
            merge_copies([&live, &live])
        );
    }

    #[test]
    fn equal_pods_share_fields_and_an_equal_update_is_a_no_op() {
        let mut table = KindTable::default();
        assert!(
            table.insert(build_object(BuiltInKind::POD, "web-a", "app"))
                && table.insert(build_object(BuiltInKind::POD, "web-b", "app"))
        );
        assert!(!table.insert(build_object(BuiltInKind::POD, "web-a", "app")));
        assert_eq!(
            Arc::strong_count(&table.0["shop"]["web-b"].shared_fields),
            2
        );
    }
}
