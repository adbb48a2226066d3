//! The image digests that the Pods of one workload run.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt,
};

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    image::ImageReference,
    policy::evaluation::{FloatingImage, ImageContext},
    util::text::format_count,
    workload::{
        id::Workload,
        inventory::ObjectRecord,
        kind::BuiltInKind,
        object::LifecycleStage,
        pod_spec::{ContainerImage, ImageSlot},
        status::RunningImage,
    },
};

/// For each image reference, its running images and their Pod counts.
type PodCountsByImage<'a> = BTreeMap<&'a str, Vec<(&'a RunningImage, usize)>>;

/// The image references of one Pod, each with its running image.
type PodImages<'a> = HashSet<(&'a str, &'a RunningImage)>;

/// A digest and the number of Pods that run it.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[schema(as = Share)]
pub struct DigestPodCount {
    pub digest: String,
    pub pods: usize,
}

impl fmt::Display for DigestPodCount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.digest, format_count(self.pods, "Pod"))
    }
}

/// A workload whose unfinished Pods run different digests of one image reference.
#[derive(Debug, Clone, PartialEq)]
pub struct MixedImage {
    pub workload: Workload,
    pub image: String,
    pub digest_counts: Vec<DigestPodCount>,
}

/// A floating image and the digest that it could be pinned to.
#[derive(Debug, Clone, PartialEq)]
pub struct PinCandidate {
    pub container: String,
    pub image: String,
    pub resolution: DigestResolution,
    /// False for an injected image, which no repository declares.
    pub is_in_template: bool,
    /// The distinct images that `resolution` is derived from.
    pub running_images: Vec<RunningImage>,
}

/// The digest of a floating image, as resolved from Pod statuses.
#[derive(Debug, Clone, PartialEq)]
pub enum DigestResolution {
    Single {
        digest: String,
        is_per_platform: bool,
    },
    Mixed(Vec<DigestPodCount>),
    /// Contains the reason.
    Unknown(&'static str),
}

impl PinCandidate {
    /// Appends `digest` and keeps the tag, which readers and update tools use.
    pub fn format_with_digest(&self, digest: &str) -> String {
        let reference = ImageReference::parse(&self.image);
        format!(
            "{}:{}@{digest}",
            reference.name,
            reference.get_effective_tag()
        )
    }
}

/// Accumulates the running images of one workload's Pods.
#[derive(Default)]
pub struct RunningImages<'a> {
    unfinished: PodCountsByImage<'a>,
    /// The creation time and running images of the newest started Pod.
    latest: Option<(u32, PodImages<'a>)>,
}

impl<'a> RunningImages<'a> {
    /// `get_declared_image` maps a container to the image that its template has.
    pub fn add_pod(
        &mut self,
        pod: &'a ObjectRecord,
        get_declared_image: impl Fn(&'a ContainerImage) -> &'a ContainerImage,
    ) {
        let get_running_image = |container: &'a ContainerImage| {
            let running_image = container.running_image.as_deref()?;
            Some((get_declared_image(container).image.trim(), running_image))
        };
        let builds: PodImages = pod.images().iter().filter_map(get_running_image).collect();
        if builds.is_empty() {
            return;
        }
        if pod.stage != LifecycleStage::Finished {
            increment_pod_counts(&mut self.unfinished, &builds);
        }
        if self
            .latest
            .as_ref()
            .is_none_or(|(created, _)| *created <= pod.created_at)
        {
            self.latest = Some((pod.created_at, builds));
        }
    }

    pub fn list_mixed_images(&self, workload: &Workload) -> Vec<MixedImage> {
        let to_mixed_image = |(image, builds): (&&str, &Vec<_>)| match resolve_digest(builds) {
            DigestResolution::Mixed(builds) => Some(MixedImage {
                workload: workload.clone(),
                image: image.to_string(),
                digest_counts: builds,
            }),
            DigestResolution::Single { .. } | DigestResolution::Unknown(_) => None,
        };
        self.unfinished
            .iter()
            .filter(|(_, builds)| builds.len() > 1)
            .filter_map(to_mixed_image)
            .collect()
    }

    /// One candidate per container and image. A CronJob, or a workload with no unfinished Pod, uses its latest Pod.
    pub fn list_pin_candidates(
        &self,
        workload: &Workload,
        floating: &[FloatingImage],
    ) -> Vec<PinCandidate> {
        let mut latest_counts = PodCountsByImage::new();
        if let Some((_, builds)) = &self.latest {
            increment_pod_counts(&mut latest_counts, builds);
        }
        let uses_latest_pod =
            workload.kind.is_kind(BuiltInKind::CRON_JOB) || self.unfinished.is_empty();
        let builds = if uses_latest_pod {
            &latest_counts
        } else {
            &self.unfinished
        };
        let is_in_template = |image: &&FloatingImage| image.origin == ImageContext::Template;
        let template_images: HashSet<_> = floating
            .iter()
            .filter(is_in_template)
            .map(|image| image.container.image.trim())
            .collect();
        let candidates = floating.iter().filter(|image| {
            is_in_template(image) || !template_images.contains(image.container.image.trim())
        });
        let distinct: BTreeSet<_> = candidates.map(|image| image.container.get_key()).collect();
        let to_candidate = |(slot, container, image): (ImageSlot, &str, &str)| {
            let resolution = match builds.get(image) {
                _ if !template_images.contains(image) => DigestResolution::Unknown(
                    "no template has it: the image is injected, or remains from an earlier rollout",
                ),
                Some(builds) => resolve_digest(builds),
                None if slot == ImageSlot::Volume => {
                    DigestResolution::Unknown("a Pod does not report the digest of an image volume")
                }
                None => DigestResolution::Unknown("no Pod has started with it"),
            };
            PinCandidate {
                container: container.to_owned(),
                image: image.to_owned(),
                resolution,
                is_in_template: template_images.contains(image),
                running_images: builds
                    .get(image)
                    .into_iter()
                    .flatten()
                    .map(|(it, _)| (*it).clone())
                    .collect(),
            }
        };
        distinct.into_iter().map(to_candidate).collect()
    }
}

fn increment_pod_counts<'a>(by_image: &mut PodCountsByImage<'a>, builds: &PodImages<'a>) {
    for &(image, running_image) in builds {
        let counts = by_image.entry(image).or_default();
        match counts
            .iter_mut()
            .find(|(existing, _)| *existing == running_image)
        {
            Some((_, pods)) => *pods += 1,
            None => counts.push((running_image, 1)),
        }
    }
}

fn resolve_digest(builds: &[(&RunningImage, usize)]) -> DigestResolution {
    let is_per_platform = builds
        .iter()
        .any(|(running_image, _)| running_image.is_per_platform);
    let mut pods_by_digest = BTreeMap::new();
    for (running_image, pods) in builds {
        *pods_by_digest.entry(&*running_image.digest).or_insert(0) += pods;
    }
    let mut pod_counts: Vec<_> = pods_by_digest
        .into_iter()
        .map(|(digest, pods)| DigestPodCount {
            digest: digest.into(),
            pods,
        })
        .collect();
    pod_counts.sort_by_key(|pod_count| Reverse(pod_count.pods));
    if builds
        .iter()
        .any(|(running_image, _)| !running_image.is_pullable)
    {
        DigestResolution::Unknown("it was loaded onto the node, so no registry knows its digest")
    } else if pod_counts.len() == 1 && !builds.iter().any(|(it, _)| it.is_own_repository) {
        DigestResolution::Unknown("its imageID names another repository")
    } else if let [single] = &pod_counts[..] {
        DigestResolution::Single {
            digest: single.digest.clone(),
            is_per_platform,
        }
    } else if is_per_platform {
        DigestResolution::Unknown("its digests differ, but under CRI-O each may be one platform's")
    } else {
        DigestResolution::Mixed(pod_counts)
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn build_running_image(digest: &str, is_per_platform: bool) -> RunningImage {
        RunningImage {
            digest: digest.into(),
            is_pullable: true,
            is_own_repository: true,
            is_per_platform,
        }
    }

    #[test]
    fn different_digests_are_mixed_unless_per_platform() {
        let [a, b, crio_image] = [
            build_running_image("a", false),
            build_running_image("b", false),
            build_running_image("b", true),
        ];
        let DigestResolution::Mixed(pod_counts) = resolve_digest(&[(&a, 1), (&b, 2)]) else {
            panic!("not mixed")
        };
        assert_eq!(pod_counts[0].to_string(), "b (2 Pods)");
        assert_matches!(
            resolve_digest(&[(&a, 1), (&crio_image, 1)]),
            DigestResolution::Unknown(_)
        );
        assert_eq!(
            resolve_digest(&[(&b, 1), (&crio_image, 1)]),
            DigestResolution::Single {
                digest: "b".into(),
                is_per_platform: true
            }
        );
    }
}
