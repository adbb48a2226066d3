//! Admits the objects that an operator creates for a stored custom resource.

use super::{config::is_service_account, evaluation::FloatingImage, request::WriteRequest};
use crate::workload::{
    ancestry::Ancestry, id::Workload, inventory::Inventory, judged_kinds::JudgedKinds,
    kind::BuiltInKind,
};

/// The ancestors of a service account's object, if a custom resource or a Pod is among them. Other
/// chains belong to the built-in controllers, whose own writes are trusted.
pub fn resolve_ancestry<'a>(write: WriteRequest<'a, '_>, inventory: &'a Inventory) -> Ancestry<'a> {
    let object = write.object;
    let owner = object
        .owner
        .as_deref()
        .filter(|_| is_service_account(write.user));
    let ancestry = inventory.resolve_owner(&object.namespace, owner);
    let is_operator_owner = |workload: &Workload| {
        !workload.kind.is_built_in() || workload.kind.is_kind(BuiltInKind::POD)
    };
    if ancestry.iter_workloads().any(is_operator_owner) {
        ancestry
    } else {
        Ancestry::default()
    }
}

/// Whether the custom resource in `ancestry` already has every image in `uncovered`.
pub fn is_operator_child(
    write: WriteRequest,
    ancestry: &Ancestry,
    uncovered: &[FloatingImage],
    inventory: &Inventory,
    kinds: &JudgedKinds,
) -> bool {
    let object = write.object;
    let Some(owner) = &object.owner else {
        return false;
    };
    let has_custom_owner = ancestry
        .iter_workloads()
        .any(|workload| !workload.kind.is_built_in());
    // Updating a workload such as a StatefulSet would roll out changes that its frozen owner could not.
    let is_replacement = object.id.kind.is_child() || write.old_object.is_none();
    if !has_custom_owner || !is_replacement || ancestry.is_incomplete(kinds) {
        return false;
    }
    let is_pod = object.id.kind.is_kind(BuiltInKind::POD);
    let is_existing_image = |floating: &FloatingImage| {
        let image = &floating.container.image;
        let mut records = ancestry
            .ancestors
            .iter()
            .filter_map(|ancestor| ancestor.record);
        // An unwatched owner has no record, so an expired entry with its exact name is accepted instead.
        let has_exact_entry = || {
            floating.iter_entries().any(|entry| {
                !entry.namespace_selector.namespace.is_prefix
                    && !entry.workload.name.is_prefix
                    && entry.workload.matches_workload(&owner.workload)
            })
        };
        records.any(|record| record.runs_image(image))
            || is_pod && !kinds.is_judged(&owner.workload.kind) && has_exact_entry()
            // An injected sidecar, or a Pod of an earlier template, is in no ancestor.
            || is_pod && inventory.has_pod_with_image(&object.namespace, owner, image)
    };
    uncovered.iter().all(is_existing_image)
}
