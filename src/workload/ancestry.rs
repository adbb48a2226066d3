//! Follows controller references through an inventory, by uid.

use super::{
    id::Workload,
    inventory::{Inventory, ObjectRecord},
    judged_kinds::JudgedKinds,
    kind::BuiltInKind,
    object::{LifecycleStage, Owner},
    pod_spec::ContainerImage,
};
use crate::image::ImageReference;

/// Bounds the walk, because references can form a cycle.
const MAX_ANCESTORS: usize = 8;

/// An owner of an object, or the workload that an owner references for its pod template.
pub struct Ancestor<'a> {
    pub workload: &'a Workload,
    /// `None` for a custom resource that is not in the inventory with the claimed uid.
    pub record: Option<&'a ObjectRecord>,
}

/// The ancestors of an object, nearest first.
#[derive(Default)]
pub struct Ancestry<'a> {
    pub ancestors: Vec<Ancestor<'a>>,
    /// The built-in owner that the last ancestor claims, but that is not in the inventory.
    pub missing_owner: Option<&'a Owner>,
}

/// The pod template that an object was created from.
#[derive(Clone, Copy)]
pub struct ParentTemplate<'a> {
    images: &'a [ContainerImage],
    /// True for a ReplicaSet or a Job. Other parents also own Pods of earlier templates.
    is_single_revision: bool,
}

impl Inventory {
    /// The ancestors of a stored object. A Rollout's include its `workloadRef`.
    pub fn get_ancestry<'a>(&'a self, namespace: &str, record: &'a ObjectRecord) -> Ancestry<'a> {
        let mut ancestry = Ancestry::default();
        let owner = self.add_workload_ref(namespace, record, &mut ancestry);
        self.add_owners(namespace, owner, ancestry)
    }

    /// The ancestors of an object that claims `owner` as its controller.
    pub fn resolve_owner<'a>(&'a self, namespace: &str, owner: Option<&'a Owner>) -> Ancestry<'a> {
        self.add_owners(namespace, owner, Ancestry::default())
    }

    fn add_owners<'a>(
        &'a self,
        namespace: &str,
        mut next_owner: Option<&'a Owner>,
        mut ancestry: Ancestry<'a>,
    ) -> Ancestry<'a> {
        while let Some(owner) = next_owner.filter(|_| ancestry.ancestors.len() < MAX_ANCESTORS) {
            let workload = &owner.workload;
            // An object from a manifest has no uid.
            let record = self
                .get(namespace, workload)
                .filter(|record| record.uid.is_none() || record.uid == owner.uid);
            if record.is_none() && workload.kind.is_built_in() {
                ancestry.missing_owner = Some(owner);
                break;
            }
            ancestry.ancestors.push(Ancestor { workload, record });
            next_owner =
                record.and_then(|record| self.add_workload_ref(namespace, record, &mut ancestry));
        }
        ancestry
    }

    /// Returns the next owner: that of `record`, or else that of the workload that it references.
    fn add_workload_ref<'a>(
        &'a self,
        namespace: &str,
        record: &'a ObjectRecord,
        ancestry: &mut Ancestry<'a>,
    ) -> Option<&'a Owner> {
        let Some(workload) = record.workload_ref().map(|reference| &reference.workload) else {
            return record.owner();
        };
        let referenced = self.get(namespace, workload);
        ancestry.ancestors.extend(referenced.map(|_| Ancestor {
            workload,
            record: referenced,
        }));
        record.owner().or_else(|| referenced?.owner())
    }

    /// Whether `owner` controls an unfinished Pod that has `image`.
    pub fn has_pod_with_image(&self, namespace: &str, owner: &Owner, image: &str) -> bool {
        let mut pods = self.iter_objects_of_kind(namespace, |kind| kind.is_kind(BuiltInKind::POD));
        pods.any(|pod| {
            let is_owned = || {
                self.get_ancestry(namespace, pod.record)
                    .iter_workloads()
                    .any(|workload| *workload == owner.workload)
            };
            pod.record.runs_image(image) && is_owned()
        })
    }
}

impl ObjectRecord {
    /// Whether the object is unfinished and has `image`.
    pub fn runs_image(&self, image: &str) -> bool {
        self.stage != LifecycleStage::Finished
            && self
                .images()
                .iter()
                .any(|container_image| container_image.image == image)
    }
}

impl<'a> Ancestry<'a> {
    pub fn iter_workloads(&self) -> impl Iterator<Item = &'a Workload> {
        self.ancestors.iter().map(|ancestor| ancestor.workload)
    }

    /// Whether the chain ends at an owner of a watched kind that the inventory lacks.
    pub fn is_incomplete(&self, kinds: &JudgedKinds) -> bool {
        let is_missing = |ancestor: &Ancestor| {
            ancestor.record.is_none() && kinds.is_judged(&ancestor.workload.kind)
        };
        self.missing_owner.is_some() || self.ancestors.iter().any(is_missing)
    }

    /// `None` if the parent is unwatched, is a Pod, or has no template.
    pub fn get_parent_template(&self) -> Option<ParentTemplate<'a>> {
        let parent = self.ancestors.first()?;
        let kind = &parent.workload.kind;
        let mut record = parent.record.filter(|_| !kind.is_kind(BuiltInKind::POD))?;
        if record.workload_ref().is_some() {
            record = self.ancestors.get(1)?.record?;
        }
        (kind.is_built_in() || !record.images().is_empty()).then(|| ParentTemplate {
            images: record.images(),
            is_single_revision: kind.is_child(),
        })
    }
}

impl<'a> ParentTemplate<'a> {
    /// Matches a container only if its image also resembles the declared one.
    pub fn require_similar_image(self) -> Self {
        Self {
            is_single_revision: false,
            ..self
        }
    }

    /// The template's container that `container` of a Pod was created from. A mutating webhook may
    /// have rewritten its image.
    pub fn find_container(self, container: &ContainerImage) -> Option<&'a ContainerImage> {
        let mut declared = self.images.iter();
        let declared = declared.find(|declared| {
            (declared.slot, &declared.name) == (container.slot, &container.name)
        })?;
        let [expected, actual] =
            [declared, container].map(|container| ImageReference::parse(container.image.trim()));
        let is_rewrite = has_same_tag(&expected, &actual)
            && (self.is_single_revision || has_same_base_name(&expected, &actual));
        is_rewrite.then_some(declared)
    }
}

/// A webhook that adds a digest may drop the tag.
fn has_same_tag(declared: &ImageReference, actual: &ImageReference) -> bool {
    actual.tag.is_empty()
        || actual.tag == declared.tag
        || declared.tag.is_empty() && actual.tag == "latest"
}

/// A mirror changes the registry and may prefix the path.
fn has_same_base_name(declared: &ImageReference, actual: &ImageReference) -> bool {
    actual
        .name
        .ends_with(declared.name.rsplit('/').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::pod_spec::ImageSlot;

    #[test]
    fn rewritten_image_matches_by_tag_and_base_name() {
        let images = [ContainerImage::new(
            ImageSlot::Container,
            "app",
            "registry.example/shop/cart",
        )];
        for (name, image, expected) in [
            (
                "app",
                "mirror.example/cache/registry.example/shop/cart:latest",
                [true, true],
            ),
            ("app", "mirror.example/shop-cart@sha256:ab", [true, true]),
            ("app", "mirror.example/8f3a5c7e:latest", [true, false]),
            ("app", "registry.example/shop/cart:main", [false, false]),
            ("injected", "registry.example/shop/cart", [false, false]),
        ] {
            let container = ContainerImage::new(ImageSlot::Container, name, image);
            let is_matched = |is_single_revision| {
                ParentTemplate {
                    images: &images,
                    is_single_revision,
                }
                .find_container(&container)
                .is_some()
            };
            assert_eq!([true, false].map(is_matched), expected, "{image}");
        }
    }
}
