//! The inputs of a verdict, besides the policy.

use super::{rollback::Revision, thaw::Thaw};
use crate::{
    util::clock::EvaluationTime,
    workload::{inventory::Inventory, namespace::Labels, object::WorkloadObject, update::Update},
};

/// The creation or update of an object.
#[derive(Clone, Copy)]
pub struct WriteRequest<'a, 'p> {
    pub object: &'a WorkloadObject,
    pub user: &'p str,
    pub old_object: Option<OldObject<'p>>,
}

/// The stored object that an update replaces.
#[derive(Clone, Copy)]
pub struct OldObject<'p> {
    pub is_being_deleted: bool,
    pub thaw_annotation: Option<&'p str>,
    /// Parses both objects in full, which most verdicts do not need. If it returns `None`, no rule
    /// for updates applies.
    pub parse_update: &'p dyn Fn() -> Option<Update<'p>>,
}

/// The stored objects and permissions that can admit a write which no live entry covers. The default admits nothing.
#[derive(Default)]
pub struct Evidence {
    /// The workloads of the object's namespace.
    pub inventory: Inventory,
    pub revisions: Vec<Revision>,
    pub namespace_thaw: Option<Thaw>,
    /// Whether the user has the verb `thaw` in the namespace.
    pub may_thaw: bool,
}

/// The inputs of a verdict other than the write and the policy.
#[derive(Clone, Copy)]
pub struct EvaluationContext<'a> {
    pub now: EvaluationTime,
    /// The labels of the object's namespace.
    pub labels: &'a Labels,
    pub evidence: &'a Evidence,
}
