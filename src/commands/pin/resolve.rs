//! Resolves each floating image to a build, from its Pods and its registry.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use super::lookup::{Lookup, LookupError, LookupResults};
use crate::{
    image::ImageReference,
    registry::Build,
    report::scan::ViolationRow,
    util::text::{escape_control_characters, format_list},
    violations::{
        ViolationIndex,
        running_images::{DigestPodCount, DigestResolution, PinCandidate},
    },
};

const PER_PLATFORM_NOTE: &str = "CRI-O may report the digest of one platform only";
const MOVED_NOTE: &str = "the tag has moved: the next restart would have changed the build";

/// One floating image of one workload.
#[derive(Clone, Copy)]
pub struct FloatingRow<'a> {
    pub workload: ViolationRow<'a>,
    pub candidate: &'a PinCandidate,
    /// The only running digest, or the one that `--digest` selects.
    pub running_digest: Option<&'a str>,
}

pub struct PinRow<'a> {
    pub floating: FloatingRow<'a>,
    resolution: Resolution<'a>,
}

enum Resolution<'a> {
    Pinned(Build),
    Mixed(&'a [DigestPodCount]),
    /// With the cause.
    Unknown(String),
}

impl<'a> FloatingRow<'a> {
    /// A digest in `selected_digests` resolves each mixed workload that runs it.
    pub fn list_rows(index: &'a ViolationIndex, selected_digests: &[String]) -> Vec<Self> {
        let workloads = index
            .namespaces
            .iter()
            .flat_map(|it| ViolationRow::iter_rows(it));
        let rows = workloads.flat_map(|workload| {
            workload
                .violation
                .pin_candidates
                .iter()
                .map(move |candidate| {
                    let digests =
                        BTreeSet::from_iter(candidate.running_images.iter().map(|it| &*it.digest));
                    let is_selected = |digest: &&str| {
                        digests.len() == 1 || selected_digests.iter().any(|it| it == digest)
                    };
                    Self {
                        workload,
                        candidate,
                        running_digest: digests.iter().copied().find(is_selected),
                    }
                })
        });
        rows.collect()
    }

    pub fn has_pods(&self) -> bool {
        !self.candidate.running_images.is_empty()
    }

    /// Returns several only for different digests that can be platforms of one index.
    pub fn list_lookups(&self) -> Vec<Lookup<'a>> {
        let PinCandidate {
            image,
            running_images,
            ..
        } = self.candidate;
        let is_per_platform = running_images.iter().any(|it| it.is_per_platform);
        let digests = match self.running_digest {
            _ if !self.candidate.is_in_template
                || running_images.iter().any(|it| !it.is_pullable) =>
            {
                Vec::new()
            }
            None if is_per_platform => running_images.iter().map(|it| Some(&*it.digest)).collect(),
            None if self.has_pods() => Vec::new(),
            digest => vec![digest],
        };
        Vec::from_iter(digests.into_iter().map(|digest| Lookup {
            image,
            digest,
            is_per_platform,
        }))
    }

    pub fn resolve_row(self, results: &LookupResults<'a>) -> PinRow<'a> {
        let lookups = self.list_lookups();
        let resolution = match &Vec::from_iter(lookups.iter().map(|it| &results[it]))[..] {
            [Ok(build), others @ ..]
                if others
                    .iter()
                    .all(|it| it.as_ref().is_ok_and(|it| it.digest == build.digest)) =>
            {
                Resolution::Pinned(build.clone())
            }
            [Err(error)] => self.resolve_without_registry(&lookups[0], error),
            _ => self.describe_unresolved(),
        };
        PinRow {
            floating: self,
            resolution,
        }
    }

    /// A digest is trusted only if the runtime reports it for the repository that the Pod pulled from.
    fn resolve_without_registry(&self, lookup: &Lookup, error: &LookupError) -> Resolution<'a> {
        let mut running_images = self.candidate.running_images.iter();
        let trusted =
            running_images.find(|it| Some(&*it.digest) == lookup.digest && it.is_own_repository);
        match (error, trusted, self.describe_unresolved()) {
            (LookupError::Offline | LookupError::Registry(_), Some(running_image), _) => {
                Resolution::Pinned(Build {
                    digest: running_image.digest.to_string(),
                    tag: ImageReference::parse(lookup.image)
                        .get_effective_tag()
                        .to_owned(),
                    has_moved: false,
                    is_per_platform: lookup.is_per_platform,
                    search_error: None,
                })
            }
            (LookupError::Offline, _, resolution @ Resolution::Mixed(_)) => resolution,
            (.., Resolution::Unknown(cause)) => {
                Resolution::Unknown(format!("{cause}, and {error}"))
            }
            _ => Resolution::Unknown(error.to_string()),
        }
    }

    fn describe_unresolved(&self) -> Resolution<'a> {
        match &self.candidate.resolution {
            DigestResolution::Unknown(cause) => Resolution::Unknown(cause.to_string()),
            DigestResolution::Mixed(builds) => Resolution::Mixed(builds),
            DigestResolution::Single { digest, .. } => {
                Resolution::Unknown(format!("it runs {digest}"))
            }
        }
    }
}

impl PinRow<'_> {
    pub fn format_pinned_image(&self) -> Option<String> {
        let name = ImageReference::parse(&self.floating.candidate.image).name;
        self.find_build()
            .map(|it| format!("{name}:{}@{}", it.tag, it.digest))
    }

    pub fn to_json(&self) -> impl Serialize {
        let FloatingRow {
            workload,
            candidate,
            ..
        } = self.floating;
        serde_json::json!({
            "state": self.get_state().to_lowercase(),
            "cluster": workload.cluster,
            "namespace": workload.namespace,
            "workload": workload.workload.to_string(),
            "container": candidate.container,
            "image": candidate.image,
            "pinned": self.format_pinned_image(),
            "source": self.find_build().map(|_| if self.floating.has_pods() { "pod" } else { "registry" }),
            "moved": self.find_build().is_some_and(|it| it.has_moved),
            "builds": self.get_mixed_builds(),
            "cause": self.find_cause(),
        })
    }

    fn find_build(&self) -> Option<&Build> {
        match &self.resolution {
            Resolution::Pinned(build) => Some(build),
            _ => None,
        }
    }

    fn get_state(&self) -> &'static str {
        match self.resolution {
            Resolution::Pinned(_) => "PIN",
            Resolution::Mixed(_) => "MIXED",
            Resolution::Unknown(_) => "UNKNOWN",
        }
    }

    fn find_cause(&self) -> Option<&str> {
        match &self.resolution {
            Resolution::Unknown(cause) => Some(cause),
            Resolution::Pinned(build) => build.is_per_platform.then_some(PER_PLATFORM_NOTE),
            Resolution::Mixed(_) => None,
        }
    }

    fn get_mixed_builds(&self) -> &[DigestPodCount] {
        match self.resolution {
            Resolution::Mixed(builds) => builds,
            _ => &[],
        }
    }
}

impl fmt::Display for PinRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let FloatingRow {
            workload,
            candidate,
            ..
        } = self.floating;
        let image = self
            .format_pinned_image()
            .unwrap_or_else(|| candidate.image.clone());
        let mut row = format!(
            "{} {} {} {image}",
            self.get_state(),
            workload.format_id(),
            candidate.container
        );
        if !self.get_mixed_builds().is_empty() {
            row += &format!(" {}", format_list(self.get_mixed_builds(), usize::MAX));
        }
        let build_note = self
            .find_build()
            .and_then(|build| match self.floating.has_pods() {
                true => build.has_moved.then_some(MOVED_NOTE),
                false => Some("registry"),
            });
        row.extend(
            self.find_cause()
                .into_iter()
                .chain(build_note)
                .map(|it| format!(" ({it})")),
        );
        f.write_str(&escape_control_characters(&row))
    }
}
