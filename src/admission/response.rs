//! The admission response, and the effect of a namespace's mode on it.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use serde::Serialize;
use strum::{IntoStaticStr, VariantArray};

use super::envelope::API_VERSION;
use crate::{
    policy::{
        Policy, messages,
        request::WriteRequest,
        thaw::{ThawDecision, ThawDenial},
        verdict::{Allowance, Verdict},
    },
    util::text::escape_control_characters,
    workload::namespace::Mode,
};

/// The prefix of every denial and warning, by which `verify` distinguishes them from those of other webhooks.
pub const MESSAGE_PREFIX: &str = "polexc: ";

/// The outcome of a review.
#[derive(Debug, Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Decision {
    Allow,
    Deny,
    Warn,
    Audit,
}

/// The reason for a decision, as it appears in metrics and logs.
#[derive(Debug, Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    NotJudged,
    Deleting,
    Controller,
    Restore,
    MirrorPod,
    Pinned,
    Exempt,
    NoWorse,
    GoingBack,
    Healing,
    Thawed,
    Unenforced,
    Floating,
    Expired,
    Unreadable,
    BadThaw,
    NoThawRight,
    NamespaceLabels,
    Ledger,
}

/// The response to one review.
#[derive(Debug, Clone)]
pub struct AdmissionResponse {
    pub decision: Decision,
    pub reason: Reason,
    /// The violation or, for an admitted floating image, the exemption or thaw.
    pub message: String,
    pub warnings: Vec<String>,
}

impl AdmissionResponse {
    pub fn allow(reason: Reason) -> Self {
        Self {
            decision: Decision::Allow,
            reason,
            message: String::new(),
            warnings: Vec::new(),
        }
    }

    pub fn deny(reason: Reason, message: String) -> Self {
        Self {
            decision: Decision::Deny,
            message,
            ..Self::allow(reason)
        }
    }

    pub fn from_verdict(
        write: WriteRequest,
        verdict: &Verdict,
        policy: &Policy,
        date: NaiveDate,
    ) -> Self {
        let object = write.object;
        match verdict {
            Verdict::Allow(allowance) => Self::allow(match allowance {
                Allowance::Deleting => Reason::Deleting,
                Allowance::Controller => Reason::Controller,
                Allowance::Restore => Reason::Restore,
                Allowance::MirrorPod => Reason::MirrorPod,
                Allowance::Pinned => Reason::Pinned,
                Allowance::NoWorse => Reason::NoWorse,
                Allowance::Rollback => Reason::GoingBack,
                Allowance::OperatorChild => Reason::Healing,
            }),
            Verdict::Exempt(covered) => Self {
                message: messages::format_exemption(covered),
                warnings: messages::list_due_warnings(covered, date)
                    .map(|(_, warning)| warning)
                    .collect(),
                ..Self::allow(Reason::Exempt)
            },
            Verdict::Thaw(decision) => Self::from_thaw(
                decision,
                messages::format_thaw_decision(&object.id, &object.namespace, decision),
            ),
            Verdict::NamespaceThaw(thaw, covered) => Self::allow_thawed(
                messages::format_namespace_thaw(&object.namespace, thaw, covered),
            ),
            Verdict::Unreadable(message) => Self::deny(
                Reason::Unreadable,
                messages::format_read_error(object, message),
            ),
            Verdict::Violation {
                uncovered,
                is_frozen,
            } => {
                let is_expired = uncovered.iter().any(|image| !image.exemptions.is_empty());
                let reason = if is_expired {
                    Reason::Expired
                } else {
                    Reason::Floating
                };
                Self::deny(
                    reason,
                    messages::format_denial(write, uncovered, *is_frozen, policy),
                )
            }
        }
    }

    pub fn from_thaw(decision: &ThawDecision, message: String) -> Self {
        match decision {
            ThawDecision::Denied(ThawDenial::StartForbidden | ThawDenial::AddImageForbidden) => {
                Self::deny(Reason::NoThawRight, message)
            }
            ThawDecision::Denied(_) => Self::deny(Reason::BadThaw, message),
            _ => Self::allow_thawed(message),
        }
    }

    pub fn allow_thawed(message: String) -> Self {
        Self {
            warnings: vec![message.clone()],
            message,
            ..Self::allow(Reason::Thawed)
        }
    }

    /// Prepends `note`, so that the suggested ledger line stays last.
    pub fn with_note(mut self, note: &str) -> Self {
        if self.decision != Decision::Allow {
            self.message = format!("({}) {}", escape_control_characters(note), self.message);
        }
        self
    }

    /// Downgrades a denial according to `mode`.
    pub fn apply_mode(self, mode: Mode) -> Self {
        match mode {
            _ if self.decision != Decision::Deny => self,
            Mode::On => self,
            // The apiserver drops a warning that contains a newline.
            Mode::Warn => Self {
                decision: Decision::Warn,
                warnings: vec![self.message.replace('\n', " ")],
                ..self
            },
            Mode::Audit => Self {
                decision: Decision::Audit,
                ..self
            },
            Mode::Off => Self::allow(Reason::Unenforced),
        }
    }

    pub fn to_review(&self, uid: &str) -> Vec<u8> {
        let add_prefix = |text: &str| format!("{MESSAGE_PREFIX}{text}");
        let annotation = match (self.decision, self.reason) {
            (Decision::Allow, Reason::Exempt) => Some("exemption"),
            (Decision::Allow, Reason::Thawed) => Some("thaw"),
            (Decision::Warn | Decision::Audit, _) => Some("violation"),
            _ => None,
        };
        let is_denied = self.decision == Decision::Deny;
        let response = ResponseFields {
            uid,
            allowed: !is_denied,
            status: is_denied.then(|| DenialStatus {
                code: 403,
                reason: "Forbidden",
                message: add_prefix(&self.message),
            }),
            warnings: self
                .warnings
                .iter()
                .map(|warning| add_prefix(warning))
                .collect(),
            audit_annotations: annotation.map(|key| BTreeMap::from([(key, &*self.message)])),
        };
        let mut json = Vec::with_capacity(256 + self.message.len());
        serde_json::to_writer(
            &mut json,
            &ReviewBody {
                api_version: API_VERSION,
                kind: "AdmissionReview",
                response,
            },
        )
        .expect("strings and numbers serialize");
        json
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReviewBody<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: ResponseFields<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResponseFields<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<DenialStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<BTreeMap<&'static str, &'a str>>,
}

#[derive(Serialize)]
struct DenialStatus {
    code: u16,
    reason: &'static str,
    message: String,
}
