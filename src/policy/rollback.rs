//! Admits a return to one of a workload's own earlier revisions, until its current one has rolled out.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    workload::{
        inventory::{Inventory, InventoryItem},
        kind::BuiltInKind,
        object::{Uid, WorkloadObject, WorkloadRef},
        update::{Update, equality::is_same_pod_spec},
    },
    yaml::Node,
};

/// A ReplicaSet, ControllerRevision or Job that a workload controls.
pub struct Revision {
    pub pod_spec: Value,
    /// Always false for kinds other than Job.
    pub has_succeeded: bool,
}

/// An API version and a plural resource name.
pub type Resource = (&'static str, &'static str);

const REPLICA_SETS: Resource = ("apps/v1", "replicasets");
const CONTROLLER_REVISIONS: Resource = ("apps/v1", "controllerrevisions");
const JOBS: Resource = ("batch/v1", "jobs");

/// Where the revisions of a workload are stored.
#[derive(Debug, PartialEq)]
pub struct RevisionQuery {
    pub resources: &'static [Resource],
    pub label_selector: Option<String>,
    pub owner_uids: Vec<Uid>,
}

impl RevisionQuery {
    /// `None` if no revision could make `update` a rollback.
    pub fn new(object: &WorkloadObject, update: &Update, inventory: &Inventory) -> Option<Self> {
        let resources: &[_] = match object.id.kind.as_built_in() {
            Some(BuiltInKind::DEPLOYMENT) => &[REPLICA_SETS],
            Some(BuiltInKind::STATEFUL_SET | BuiltInKind::DAEMON_SET) => &[CONTROLLER_REVISIONS],
            Some(BuiltInKind::CRON_JOB) => &[JOBS],
            Some(_) => return None,
            None => &[REPLICA_SETS, CONTROLLER_REVISIONS],
        };
        if !may_roll_back(object, update, inventory) {
            return None;
        }
        let mut owner_uids = vec![object.uid];
        owner_uids.extend(list_rollouts(object, inventory).map(|(rollout, _)| rollout.record.uid));
        // Only the built-in controllers are known to label every revision as the selector says.
        let label_selector = (object.id.kind.is_built_in() && owner_uids.len() == 1).then(|| {
            let labels = update.old["spec"]["selector"]["matchLabels"].entries();
            labels
                .map(|(key, value)| format!("{key}={}", value.text()))
                .collect::<Vec<_>>()
                .join(",")
        });
        owner_uids.retain(Option::is_some);
        Some(Self {
            resources,
            label_selector,
            owner_uids,
        })
    }
}

pub fn is_rollback(
    object: &WorkloadObject,
    update: &Update,
    inventory: &Inventory,
    revisions: &[Revision],
) -> bool {
    let Some([old_spec, new_spec]) = update.get_pod_specs() else {
        return false;
    };
    let has_spec = |revision: &Revision, pod_spec| {
        Node::deserialize(&revision.pod_spec)
            .is_ok_and(|stored| is_same_pod_spec(pod_spec, &stored))
    };
    revisions
        .iter()
        .any(|revision| has_spec(revision, new_spec))
        && !revisions
            .iter()
            .any(|revision| revision.has_succeeded && has_spec(revision, old_spec))
        && may_roll_back(object, update, inventory)
}

/// Whether `update` changes the pod spec before the stored one has rolled out. For a CronJob, the caller must check its
/// Jobs.
fn may_roll_back(object: &WorkloadObject, update: &Update, inventory: &Inventory) -> bool {
    let generation = update.old["metadata"]["generation"].number().unwrap_or(0);
    let is_rolling_out = object.id.kind.is_kind(BuiltInKind::CRON_JOB)
        || update.is_rolling_out()
        || list_rollouts(object, inventory)
            .any(|(_, reference)| reference.rolled_out_generation < Some(generation));
    // The current revision is stored too, so an unchanged pod spec would always match.
    is_rolling_out
        && update
            .get_pod_specs()
            .is_some_and(|[old, new]| !is_same_pod_spec(old, new))
}

/// The Rollouts whose `workloadRef` is `object`.
pub(super) fn list_rollouts<'a>(
    object: &'a WorkloadObject,
    inventory: &'a Inventory,
) -> impl Iterator<Item = (InventoryItem<'a>, &'a WorkloadRef)> {
    let referrers = inventory.iter_referrers(&object.namespace);
    referrers.filter(|(_, reference)| reference.workload == object.id)
}
