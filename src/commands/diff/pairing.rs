//! Pairs each workload of the head with its counterpart in the base.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use crate::{
    gitops::{Repository, Unit, origin::Location},
    workload::{id::Workload, object::WorkloadObject, pod_spec::ContainerImage},
};

/// One workload as a side of the comparison deploys it.
pub struct DeployedWorkload<'a> {
    pub unit: &'a Unit,
    /// The files and deployers that lead to the unit, which are the same on both sides unless the change moves it.
    source: Rc<str>,
    pub object: WorkloadObject,
    /// As JSON with sorted keys, so that equal objects are equal text.
    pub document: String,
}

impl DeployedWorkload<'_> {
    fn get_key(&self) -> (&str, &Workload) {
        (&self.object.namespace, &self.object.id)
    }

    pub fn locate_image(&self, image: &ContainerImage) -> Location {
        self.unit
            .locate_image(&self.object.id.to_string(), Some(image), self.object.line)
    }
}

pub fn list_workloads(repository: &Repository) -> Vec<DeployedWorkload<'_>> {
    let mut workloads = Vec::new();
    for unit in &repository.units {
        let source = Rc::<str>::from(repository.describe_source(unit));
        let objects = repository
            .iter_workloads(unit)
            .zip(repository.iter_documents(unit));
        workloads.extend(objects.map(|(object, document)| DeployedWorkload {
            unit,
            source: source.clone(),
            object,
            document,
        }));
    }
    workloads
}

/// Returns the counterpart of each workload of `head`.
///
/// One name can be deployed several times, to clusters that the settings do not name. So a workload of the base is the
/// counterpart of only one in each cluster, and of one from another source only if it has moved.
pub fn pair_workloads<'s, 'a>(
    base: &'s [DeployedWorkload<'a>],
    head: &[DeployedWorkload],
    is_same_cluster: impl Fn(&str, &str) -> bool,
) -> Vec<Option<&'s DeployedWorkload<'a>>> {
    let head_sources: HashSet<_> = head
        .iter()
        .map(|new| (new.get_key(), &new.source))
        .collect();
    // A workload that has moved is under no source.
    let mut old_indexes = HashMap::<_, Vec<_>>::new();
    for (index, old) in base.iter().enumerate() {
        let source = Some(&old.source).filter(|it| head_sources.contains(&(old.get_key(), it)));
        old_indexes
            .entry((old.get_key(), source))
            .or_default()
            .push(index);
    }
    let (mut counterparts, mut paired) = (vec![None; head.len()], HashSet::new());
    for (has_moved, is_equal) in [(false, true), (false, false), (true, true), (true, false)] {
        for (new, counterpart) in head
            .iter()
            .zip(&mut counterparts)
            .filter(|(_, it)| it.is_none())
        {
            let (source, cluster) = ((!has_moved).then_some(&new.source), new.unit.get_cluster());
            let mut indexes = old_indexes
                .get(&(new.get_key(), source))
                .into_iter()
                .flatten();
            let index = indexes.find(|index| {
                let old = &base[**index];
                let clusters = old.unit.get_cluster().zip(cluster);
                clusters.is_none_or(|(old, new)| is_same_cluster(old, new))
                    && (!is_equal || old.document == new.document)
                    && paired.insert((**index, cluster))
            });
            *counterpart = index.map(|index| &base[*index]);
        }
    }
    counterparts
}
