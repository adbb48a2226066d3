//! The rules that `check` reports findings for.

use serde::Serialize;
use strum::{Display, VariantArray};

/// Whether a finding fails the check.
#[derive(Debug, Clone, Copy, PartialEq, Display, Serialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Error,
    Warning,
}

/// The identifier of a finding's rule.
#[derive(Debug, Clone, Copy, PartialEq, Display, Serialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    FloatingImage,
    ExpiredException,
    DueException,
    UnreadableSpec,
    UnjudgedKind,
}

impl Rule {
    pub fn get_level(self) -> Level {
        if matches!(self, Self::DueException | Self::UnjudgedKind) {
            Level::Warning
        } else {
            Level::Error
        }
    }

    pub fn get_summary(self) -> &'static str {
        match self {
            Self::FloatingImage => "An image has no fixed tag or digest, and no exception",
            Self::ExpiredException => "A floating image's exception has expired",
            Self::DueException => "A floating image's exception expires within 30 days",
            Self::UnreadableSpec => "A workload has no pod spec that can be read",
            Self::UnjudgedKind => "An object of a kind that is not judged has a floating image",
        }
    }

    pub fn get_description(self) -> &'static str {
        match self {
            Self::FloatingImage => {
                "Each new Pod may pull another build, so the cluster refuses this workload. Pin the image to a version tag or a digest, or add a line to the ledger."
            }
            Self::ExpiredException => {
                "The cluster refuses changes to this workload. Pin the image, or renew its line in the ledger."
            }
            Self::DueException => {
                "After that day, the cluster refuses changes to this workload. Pin the image before then."
            }
            Self::UnjudgedKind => {
                "The cluster admits this object, and then refuses the Pods that are made from it. Pin the image, or add a line for those Pods to the ledger."
            }
            Self::UnreadableSpec => {
                "The cluster refuses what it cannot judge. If this is a patch, check the kustomization that uses it."
            }
        }
    }
}
