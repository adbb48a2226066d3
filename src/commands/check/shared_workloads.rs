//! Finds the workloads that float with no line in several clusters. A line for each cluster would multiply their debt.

use std::{borrow::Cow, collections::HashMap};

use crate::{
    commands::inputs::manifests::build_cluster_policy,
    gitops::Repository,
    policy::Policy,
    workload::{id::Workload, object::WorkloadObject},
};

/// The clusters of each such workload, by namespace and ID.
#[derive(Default)]
pub struct SharedWorkloads(HashMap<(String, Workload), Vec<Option<String>>>);

impl SharedWorkloads {
    pub fn new(policy: &Policy, repository: &Repository) -> Self {
        let mut workloads = HashMap::<_, Vec<_>>::new();
        let has_several_clusters = repository.list_clusters().len() > 1;
        for unit in repository.units.iter().filter(|_| has_several_clusters) {
            let policy = build_cluster_policy(policy, unit.get_cluster());
            for object in repository.iter_workloads(unit) {
                let has_entry = || {
                    policy
                        .iter_workload_entries(&object.namespace, &object.id)
                        .next()
                        .is_some()
                };
                if object.images.iter().any(|image| policy.is_floating(image)) && !has_entry() {
                    let clusters = workloads.entry((object.namespace, object.id)).or_default();
                    clusters.push(unit.get_cluster().map(str::to_owned));
                }
            }
        }
        workloads.retain(|_, clusters| clusters.iter().any(|it| *it != clusters[0]));
        Self(workloads)
    }

    /// Returns the policy that drafts a line for `object`: one without a cluster if `object` is shared.
    pub fn select_draft_policy<'a>(
        &self,
        policy: &'a Policy,
        object: &WorkloadObject,
    ) -> Cow<'a, Policy> {
        match self
            .0
            .contains_key(&(object.namespace.clone(), object.id.clone()))
        {
            true => Cow::Owned(build_cluster_policy(policy, None)),
            false => Cow::Borrowed(policy),
        }
    }
}
