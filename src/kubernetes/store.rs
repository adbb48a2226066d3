//! The in-memory cache of namespaces and workloads. The watches write it; admission, the sync and the reports read it.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, RwLock},
};

use chrono::NaiveDate;
use tokio::sync::watch;

use crate::{
    policy::Policy,
    violations::{NamespaceViolations, ViolationIndex},
    workload::{
        id::WorkloadKind,
        inventory::{Inventory, KindTable},
        namespace::{Namespace, Namespaces},
        object::WorkloadObject,
        snapshot::Snapshot,
    },
};

/// Bounds the dirty set when namespaces churn and no report is requested.
const MAX_DIRTY_NAMESPACES: usize = 10_000;

/// A concurrently updated snapshot with a cached violation index.
#[derive(Default)]
pub struct Store {
    namespaces: RwLock<Namespaces>,
    inventory: RwLock<Inventory>,
    /// The namespaces changed since the last index, or `None` if the index needs a full rebuild.
    dirty_namespaces: Mutex<Option<HashSet<String>>>,
    last_index: Mutex<Option<(Arc<Policy>, Arc<ViolationIndex>)>>,
    pub namespaces_changed: watch::Sender<()>,
}

impl From<Snapshot> for Store {
    fn from(snapshot: Snapshot) -> Self {
        Self {
            namespaces: snapshot.namespaces.into(),
            inventory: snapshot.inventory.into(),

            ..Self::default()
        }
    }
}

impl Store {
    pub fn get_namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        self.namespaces.read().unwrap().get(name).cloned()
    }

    pub fn copy_namespaces(&self) -> Namespaces {
        self.namespaces.read().unwrap().clone()
    }

    /// The objects of `namespaces`. Later changes to the store do not affect the copy.
    pub fn copy_inventory(&self, namespaces: &HashSet<&str>) -> Inventory {
        self.inventory.read().unwrap().select_namespaces(namespaces)
    }

    /// Returns the index, updated for the dirty namespaces. It is built from copies, because a long-held read lock
    /// would block the watches, and admission would queue behind them.
    pub fn get_index(&self, policy: &Arc<Policy>) -> Arc<ViolationIndex> {
        let mut last_index = self.last_index.lock().unwrap();
        // Reset before the objects are read, so a concurrent change is at worst processed twice.
        let dirty_namespaces = self
            .dirty_namespaces
            .lock()
            .unwrap()
            .replace(HashSet::new());
        let reusable = last_index
            .take()
            .filter(|(cached_policy, _)| Arc::ptr_eq(cached_policy, policy));
        let index = match (reusable, dirty_namespaces) {
            (Some((_, index)), Some(dirty_namespaces)) if dirty_namespaces.is_empty() => index,
            (Some((_, mut index)), Some(dirty_namespaces)) => {
                let dirty_namespaces = dirty_namespaces.iter().map(String::as_str).collect();
                let inventory = self.copy_inventory(&dirty_namespaces);
                Arc::make_mut(&mut index).update_namespaces(
                    policy,
                    &self.copy_namespaces(),
                    &inventory,
                    dirty_namespaces,
                );
                index
            }
            _ => {
                let inventory = self.inventory.read().unwrap().clone();
                Arc::new(ViolationIndex::new(
                    policy,
                    &self.copy_namespaces(),
                    &inventory,
                ))
            }
        };
        *last_index = Some((policy.clone(), index.clone()));
        index
    }

    /// The number of workloads in `namespace` that enforcement would freeze, whether or not it is in scope.
    pub fn count_frozen(&self, namespace: &Namespace, policy: &Policy, date: NaiveDate) -> usize {
        let inventory = self.copy_inventory(&[&*namespace.name].into());
        let violations = NamespaceViolations::new(policy, namespace, &inventory);
        violations
            .violations
            .iter()
            .filter(|violation| violation.is_frozen(date))
            .count()
    }

    pub fn replace_snapshot(&self, snapshot: Snapshot) {
        // Prevents an index from combining the new inventory with the old namespaces.
        let _index_lock = self.last_index.lock().unwrap();
        *self.inventory.write().unwrap() = snapshot.inventory;
        self.replace_namespaces(snapshot.namespaces);
    }

    pub fn replace_namespaces(&self, namespaces: Namespaces) {
        *self.namespaces.write().unwrap() = namespaces;
        self.invalidate_index();
        self.namespaces_changed.send_replace(());
    }

    /// A `namespace` of `None` removes `name`.
    pub fn set_namespace(&self, name: String, namespace: Option<Namespace>) {
        match namespace {
            Some(namespace) => self
                .namespaces
                .write()
                .unwrap()
                .insert(name.clone(), namespace.into()),
            None => self.namespaces.write().unwrap().remove(&name),
        };
        self.mark_dirty(name);
        self.namespaces_changed.send_replace(());
    }

    pub fn replace_table(&self, kind: &WorkloadKind, table: KindTable) {
        *self.inventory.write().unwrap().get_table_mut(kind) = table;

        self.invalidate_index();
    }

    /// For a kind whose CRD is not installed.
    pub fn remove_kind(&self, kind: &WorkloadKind) {
        let was_present = self.inventory.write().unwrap().remove_kind(kind);
        if was_present {
            self.invalidate_index();
        }
    }

    pub fn insert_object(&self, object: WorkloadObject) {
        let namespace = object.namespace.clone();
        let is_changed = self
            .inventory
            .write()
            .unwrap()
            .get_table_mut(&object.id.kind)
            .insert(object);
        if is_changed {
            self.mark_dirty(namespace);
        }
    }

    pub fn remove_object(&self, object: WorkloadObject) {
        self.inventory
            .write()
            .unwrap()
            .get_table_mut(&object.id.kind)
            .remove(&object);
        self.mark_dirty(object.namespace);
    }

    fn mark_dirty(&self, namespace: String) {
        let mut dirty_namespaces = self.dirty_namespaces.lock().unwrap();
        let Some(names) = dirty_namespaces.as_mut() else {
            return;
        };
        names.insert(namespace);
        if names.len() > MAX_DIRTY_NAMESPACES {
            *dirty_namespaces = None;
        }
    }

    fn invalidate_index(&self) {
        *self.dirty_namespaces.lock().unwrap() = None;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::workload::{kind::BuiltInKind, object::BuiltInObject};

    fn build_pod(restarts: u32, digest: &str) -> WorkloadObject {
        let status = json!({"name": "app", "restartCount": restarts, "imageID": format!("app@{digest}"), "containerID": format!("containerd://{restarts}")});
        let pod = json!({
            "metadata": {"namespace": "shop", "name": "web", "resourceVersion": restarts.to_string()},
            "spec": {"containers": [{"name": "app", "image": "app"}]},
            "status": {"phase": "Running", "containerStatuses": [status]},
        });
        serde_json::from_value::<BuiltInObject>(pod)
            .unwrap()
            .into_workload(BuiltInKind::POD)
    }

    #[test]
    fn inventory_copy_is_isolated_from_later_writes() {
        let store = Store::default();
        store.insert_object(build_pod(0, "sha256:a"));
        let copy = store.copy_inventory(&["shop"].into());
        store.remove_object(build_pod(0, "sha256:a"));
        assert_eq!(copy.iter_objects("shop").count(), 1);
        assert_eq!(
            store
                .copy_inventory(&["shop"].into())
                .iter_objects("shop")
                .count(),
            0
        );
    }

    #[test]
    fn status_update_with_the_same_digest_reuses_the_index() {
        let store = Store::default();
        let policy = Arc::default();
        store.set_namespace("shop".into(), Some(Namespace::from_name("shop")));
        store.insert_object(build_pod(0, "sha256:a"));
        let first = store.get_index(&policy);
        store.insert_object(build_pod(1, "sha256:a"));
        assert!(Arc::ptr_eq(&first, &store.get_index(&policy)));
        store.insert_object(build_pod(2, "sha256:b"));
        assert_ne!(first, store.get_index(&policy));
    }
}
