//! Finds the floating images of an object and the exemptions of each. Shared by the webhook, `check` and the scan.

use chrono::NaiveDate;

use super::{ExemptionSource, Policy};
use crate::{
    image::normalize_repository,
    ledger::entry::LedgerEntry,
    workload::{
        ancestry::ParentTemplate,
        id::Workload,
        namespace::{Labels, build_exempt_label},
        object::WorkloadObject,
        pod_spec::ContainerImage,
    },
};

/// The type of object that declares an image.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ImageContext {
    /// An object that a user applies and admission evaluates.
    Template,
    /// A Pod or another object that a controller created from a template. The image may have been injected.
    Pod,
}

/// The fields of an object that evaluation needs.
#[derive(Clone, Copy)]
pub struct EvaluationInput<'a, 'n> {
    pub namespace: &'n str,
    /// The object's own ID, and the IDs of the owners whose entries also apply to it.
    pub names: &'n [&'n Workload],
    pub images: &'a [ContainerImage],
    pub origin: ImageContext,
    /// Only for a Pod.
    pub template: Option<ParentTemplate<'a>>,
    pub read_error: Option<&'a str>,
}

impl<'a: 'n, 'n> EvaluationInput<'a, 'n> {
    /// The input for an object in a write request.
    pub fn from_object(object: &'a WorkloadObject, names: &'n [&'n Workload]) -> Self {
        Self {
            namespace: &object.namespace,
            names,
            images: &object.images,
            origin: ImageContext::Template,
            template: None,
            read_error: object.read_error.as_deref(),
        }
    }
}

/// The result of evaluating an object's images.
#[derive(Debug)]
pub enum Evaluation<'a> {
    /// Contains the read error.
    Unreadable(&'a str),
    Pinned,
    Floating(Vec<FloatingImage<'a>>),
}

impl<'a> Evaluation<'a> {
    pub fn into_floating(self) -> Vec<FloatingImage<'a>> {
        match self {
            Self::Floating(images) => images,
            Self::Unreadable(_) | Self::Pinned => Vec::new(),
        }
    }
}

/// A floating image with all its exemptions, including expired ones.
#[derive(Debug, Clone)]
pub struct FloatingImage<'a> {
    pub container: &'a ContainerImage,
    pub origin: ImageContext,
    pub exemptions: Vec<Exemption<'a>>,
}

impl<'a> FloatingImage<'a> {
    /// The exemption that expires last, which determines when the image is denied again.
    pub fn get_latest_exemption(&self) -> Option<Exemption<'a>> {
        self.exemptions
            .iter()
            .copied()
            .max_by_key(|exemption| exemption.get_expiry_date())
    }

    pub fn iter_entries(&self) -> impl Iterator<Item = &'a LedgerEntry> {
        self.exemptions
            .iter()
            .filter_map(|exemption| exemption.as_entry())
    }

    pub fn is_exempt_on(&self, date: NaiveDate) -> bool {
        self.get_latest_exemption()
            .is_some_and(|exemption| exemption.get_expiry_date() >= date)
    }
}

/// A ledger entry or, in labels-only mode, a namespace label that covers a floating image.
#[derive(Debug, Clone, Copy)]
pub enum Exemption<'a> {
    Entry(&'a LedgerEntry),
    Label { key: &'a str },
}

impl<'a> Exemption<'a> {
    pub fn as_entry(self) -> Option<&'a LedgerEntry> {
        match self {
            Self::Entry(entry) => Some(entry),
            Self::Label { .. } => None,
        }
    }

    /// Returns `NaiveDate::MAX` for a label, which never expires.
    pub fn get_expiry_date(self) -> NaiveDate {
        self.as_entry()
            .map_or(NaiveDate::MAX, |entry| entry.expires)
    }
}

impl Policy {
    /// `labels` are the labels of `input.namespace`.
    pub fn evaluate_images<'a>(
        &'a self,
        input: EvaluationInput<'a, '_>,
        labels: &'a Labels,
    ) -> Evaluation<'a> {
        if let Some(message) = input.read_error {
            return Evaluation::Unreadable(message);
        }
        let floating = input
            .images
            .iter()
            .filter(|container_image| self.is_floating(container_image));
        let floating = floating
            .map(|container_image| self.get_declared_image(container_image, input.template));
        let to_floating_image = |container_image: &'a ContainerImage| FloatingImage {
            container: container_image,
            origin: input.origin,
            exemptions: self.find_exemptions(input, &container_image.image, labels),
        };
        let floating: Vec<_> = floating.map(to_floating_image).collect();
        if floating.is_empty() {
            Evaluation::Pinned
        } else {
            Evaluation::Floating(floating)
        }
    }

    /// The floating image that `template` declares for the container, or else the container's own.
    pub fn get_declared_image<'a>(
        &self,
        container: &'a ContainerImage,
        template: Option<ParentTemplate<'a>>,
    ) -> &'a ContainerImage {
        let declared = template.and_then(|template| template.find_container(container));
        declared
            .filter(|declared| self.is_floating(declared))
            .unwrap_or(container)
    }

    pub fn is_floating(&self, container_image: &ContainerImage) -> bool {
        self.config
            .floating_tags
            .is_floating(&container_image.image)
    }

    fn find_exemptions<'a>(
        &'a self,
        input: EvaluationInput,
        image: &str,
        labels: &'a Labels,
    ) -> Vec<Exemption<'a>> {
        let names = input.names.iter();
        match self.exemption_source {
            ExemptionSource::Ledger(_) => {
                let repository = normalize_repository(image);
                let entries = names
                    .flat_map(|workload| self.iter_workload_entries(input.namespace, workload));
                entries
                    .filter(|entry| entry.workload.matches_repository(&repository))
                    .map(Exemption::Entry)
                    .collect()
            }
            ExemptionSource::Labels => {
                let matching_labels = names.filter_map(|workload| {
                    labels.get_key_value(&build_exempt_label(&workload.name))
                });
                matching_labels
                    .map(|(key, _)| Exemption::Label { key })
                    .collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::{
        policy::tests::build_policy,
        workload::{kind::BuiltInKind, pod_spec::ImageSlot},
    };

    #[test]
    fn each_floating_image_gets_its_latest_exemption() {
        let policy = build_policy(&["shop|web 2020-01-01", "shop|pod/web@a 2030-01-01"], "*");
        let images =
            ["a", "b", "c:1"].map(|image| ContainerImage::new(ImageSlot::Container, image, image));
        let names = [&Workload::new(BuiltInKind::POD, "web")];
        let input = EvaluationInput {
            namespace: "shop",
            names: &names,
            images: &images,
            origin: ImageContext::Pod,
            template: None,
            read_error: None,
        };
        let labels = Labels::new();
        let floating = policy.evaluate_images(input, &labels).into_floating();
        let expiry_dates: Vec<_> = floating
            .iter()
            .map(|image| {
                image
                    .get_latest_exemption()
                    .unwrap()
                    .get_expiry_date()
                    .to_string()
            })
            .collect();
        assert_eq!(expiry_dates, ["2030-01-01", "2020-01-01"]);
        let unreadable = EvaluationInput {
            read_error: Some("why"),
            ..input
        };
        assert_matches!(
            policy.evaluate_images(unreadable, &labels),
            Evaluation::Unreadable("why")
        );
    }
}
