//! Extracts pod spec images, including from an object whose kind is not yet known.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use strum::Display;

use super::{
    kind::{BuiltInKind, Field},
    list::{ListEntry, deserialize_relevant_entries},
    status::RunningImage,
};
use crate::util::text::truncate_text;

/// The type of field that contains an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Display)]
#[strum(serialize_all = "lowercase")]
pub enum ImageSlot {
    Container,
    #[strum(to_string = "init container")]
    Init,
    #[strum(to_string = "ephemeral container")]
    Ephemeral,
    Volume,
    /// Any other field of a custom resource.
    Field,
}

impl ImageSlot {
    /// The pod spec lists that contain images.
    pub const LISTS: [(Self, Field); 4] = [
        (Self::Container, Field("containers", 2)),
        (Self::Init, Field("initContainers", 20)),
        (Self::Ephemeral, Field("ephemeralContainers", 34)),
        (Self::Volume, Field("volumes", 1)),
    ];

    pub fn from_list_key(key: &str) -> Option<Self> {
        Self::LISTS
            .iter()
            .find(|(_, field)| field.0 == key)
            .map(|(slot, _)| *slot)
    }
}

/// One image of a workload.
#[derive(Debug, Clone, PartialEq)]
pub struct ContainerImage {
    pub slot: ImageSlot,
    /// The container or volume name, or the path for `ImageSlot::Field`.
    pub name: String,
    pub image: String,
    /// The line number in the source manifest, or 0.
    pub line: u32,
    /// Set only for a started container of a Pod.
    pub running_image: Option<Box<RunningImage>>,
}

impl ContainerImage {
    pub fn new(slot: ImageSlot, name: impl Into<String>, image: impl Into<String>) -> Self {
        Self {
            slot,
            name: name.into(),
            image: image.into(),
            line: 0,
            running_image: None,
        }
    }

    /// A key that is unique within the object and stable across updates.
    pub fn get_key(&self) -> (ImageSlot, &str, &str) {
        (self.slot, &self.name, self.image.trim())
    }
}

impl fmt::Display for ContainerImage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} {} uses {}",
            self.slot,
            truncate_text(&self.name, 63),
            truncate_text(self.image.trim(), 400)
        )
    }
}

/// The images of a pod spec.
#[derive(Debug, Clone, Default)]
pub struct PodSpec {
    pub images: Vec<ContainerImage>,
    pub has_containers: bool,
}

/// An object's `spec`. `kind` may follow it in the input, so the pod spec at every kind's path is retained.
#[derive(Debug, Clone, Default)]
pub struct Spec {
    pub replicas: Option<i64>,
    pod_specs: Vec<(&'static [Field], PodSpec)>,
}

impl Spec {
    pub fn take_pod_spec(&mut self, kind: BuiltInKind) -> PodSpec {
        std::mem::take(self.get_pod_spec_mut(kind.pod_spec_path()))
    }

    pub fn get_pod_spec_mut(&mut self, path: &'static [Field]) -> &mut PodSpec {
        let existing_index = self
            .pod_specs
            .iter()
            .position(|(stored_path, _)| is_same_path(stored_path, path));
        let index = existing_index.unwrap_or(self.pod_specs.len());
        if existing_index.is_none() {
            self.pod_specs.push((path, PodSpec::default()));
        }
        &mut self.pod_specs[index].1
    }
}

fn is_same_path(left: &[Field], right: &[Field]) -> bool {
    left.iter()
        .map(|field| field.0)
        .eq(right.iter().map(|field| field.0))
}

impl<'de> Deserialize<'de> for Spec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut spec = Self::default();
        SpecVisitor {
            path: BuiltInKind::POD.pod_spec_path(),
            spec: &mut spec,
        }
        .deserialize(deserializer)?;
        Ok(spec)
    }
}

/// Visits the map at `path`, and recurses into keys on the pod spec path of any kind.
struct SpecVisitor<'a> {
    path: &'static [Field],
    spec: &'a mut Spec,
}

impl SpecVisitor<'_> {
    fn find_child_path(&self, key: &str) -> Option<&'static [Field]> {
        let depth = self.path.len();
        let mut paths = BuiltInKind::ALL
            .iter()
            .filter_map(|kind| kind.pod_spec_path().get(..=depth));
        paths.find(|path| path[depth].0 == key && is_same_path(&path[..depth], self.path))
    }
}

impl<'de> DeserializeSeed<'de> for SpecVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for SpecVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(BorrowedKey(key)) = entries.next_key()? {
            if let Some(path) = self.find_child_path(&key) {
                entries.next_value_seed(SpecVisitor {
                    path,
                    spec: self.spec,
                })?;
            } else if let Some(slot) = ImageSlot::from_list_key(&key) {
                let pod_spec = self.spec.get_pod_spec_mut(self.path);
                pod_spec
                    .images
                    .retain(|container_image| container_image.slot != slot);
                read_image_list(&mut entries, slot, pod_spec)?;
            } else if key == "replicas" && self.path.len() == 1 {
                self.spec.replicas = entries.next_value()?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

fn read_image_list<'de, A: MapAccess<'de>>(
    entries: &mut A,
    slot: ImageSlot,
    pod_spec: &mut PodSpec,
) -> Result<(), A::Error> {
    let build_image = |name: Option<String>, image: Option<String>| {
        Some(ContainerImage::new(slot, name.unwrap_or_default(), image?))
    };
    if slot == ImageSlot::Volume {
        let Volumes(volumes) = entries.next_value()?;
        pod_spec.images.extend(
            volumes
                .into_iter()
                .filter_map(|volume| build_image(volume.name, volume.image?.reference)),
        );
    } else {
        let Containers(containers) = entries.next_value()?;
        pod_spec.has_containers |= slot == ImageSlot::Container && !containers.is_empty();
        pod_spec.images.extend(
            containers
                .into_iter()
                .filter_map(|container| build_image(container.name, container.image)),
        );
    }
    Ok(())
}

/// A map key that borrows from the input when possible.
#[derive(Deserialize)]
#[serde(transparent)]
struct BorrowedKey<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(transparent)]
struct Containers(#[serde(deserialize_with = "deserialize_relevant_entries")] Vec<Container>);

#[derive(Deserialize)]
#[serde(transparent)]
struct Volumes(#[serde(deserialize_with = "deserialize_relevant_entries")] Vec<Volume>);

#[derive(Deserialize)]
struct Container {
    name: Option<String>,
    image: Option<String>,
}

#[derive(Deserialize)]
struct Volume {
    name: Option<String>,
    image: Option<ImageSource>,
}

#[derive(Deserialize)]
struct ImageSource {
    reference: Option<String>,
}

impl ListEntry for Container {
    fn is_relevant(&self) -> bool {
        self.name.is_some() || self.image.is_some()
    }
}

impl ListEntry for Volume {
    fn is_relevant(&self) -> bool {
        self.image.is_some()
    }
}
