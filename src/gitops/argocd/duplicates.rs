//! Keeps only the last of an Application's objects that have the same kind, namespace and name.

use std::{collections::HashSet, sync::Arc};

use crate::gitops::{Unit, render::Rendered, spec::Renderer};

/// The sources of one Application must be consecutive in `units`, in the order of its spec.
pub fn remove_overridden_objects(units: &mut [(usize, Unit)], default_namespace: &str) {
    let get_deployer_key = |unit: &Unit| {
        let deployer = unit.deployer.as_ref()?;
        Some((Arc::as_ptr(&deployer.unit), deployer.index))
    };
    for sources in units.chunk_by_mut(|a, b| get_deployer_key(&a.1) == get_deployer_key(&b.1)) {
        let mut keys = HashSet::new();
        for (_, unit) in sources.iter_mut().rev() {
            if !matches!(unit.spec.renderer, Renderer::Application(_)) {
                break;
            }
            let destination = &unit.destination;
            let namespace = destination.namespace.as_deref();
            let ids = unit
                .get_manifests()
                .list_object_ids(namespace.unwrap_or(default_namespace));
            let mut overridden_indexes = Vec::new();
            for (index, id) in ids.into_iter().enumerate().rev() {
                if id.is_some_and(|id| !keys.insert((destination.cluster.clone(), id))) {
                    overridden_indexes.push(index);
                }
            }
            if !overridden_indexes.is_empty() {
                overridden_indexes.reverse();
                // Other deployers can share the render, so it is copied.
                let mut rendered = Rendered::clone(&unit.rendered);
                rendered.manifests.remove_objects(&overridden_indexes);
                rendered.overridden_indexes = overridden_indexes;
                unit.rendered = Arc::new(rendered);
            }
        }
    }
}
