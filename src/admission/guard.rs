//! Validates writes to the policy's inputs: namespace labels, namespace thaws and the ledger's ConfigMap.

use chrono::{DateTime, NaiveDate, Utc};

use super::response::{AdmissionResponse, Reason};
use crate::{
    config::config_map::ConfigMapFiles,
    policy::{
        Policy,
        label_plan::LabelPlan,
        messages,
        thaw::{ThawDecision, ThawRequest},
    },
    util::{
        diagnostic::Diagnostics,
        text::{escape_control_characters, format_count, quote_text},
    },
    workload::namespace::{ENFORCE_LABEL, MODES, Mode, Namespace},
};

const MAX_LISTED_DIAGNOSTICS: usize = 100;

pub fn check_namespace_labels(
    new: &Namespace,
    old: Option<&Namespace>,
    policy: &Policy,
    date: NaiveDate,
) -> AdmissionResponse {
    let deny = |message| AdmissionResponse::deny(Reason::NamespaceLabels, message);
    let get_old_label = |key: &str| old.and_then(|old| old.labels.get(key));
    let mode = new.labels.get(ENFORCE_LABEL);
    if mode != get_old_label(ENFORCE_LABEL) {
        if let Some(unknown) = mode.filter(|value| value.parse::<Mode>().is_err()) {
            return deny(format!(
                "{} is not a mode for {ENFORCE_LABEL}; use {MODES}",
                quote_text(unknown)
            ));
        }
        if let Some(pinned_mode) = policy
            .get_pinned_mode(&new.name)
            .filter(|pinned_mode| mode != Some(&pinned_mode.to_string()))
        {
            return deny(format!(
                "the scope pins {} to {ENFORCE_LABEL}={pinned_mode}; change it in git",
                new.name
            ));
        }
    }
    let mut response = AdmissionResponse::allow(Reason::NamespaceLabels);
    let added: Vec<_> = new
        .iter_exempt_labels()
        .map(|(key, _)| key)
        .filter(|key| get_old_label(key).is_none())
        .collect();
    if policy.ledger().is_some() && !added.is_empty() {
        let entries = LabelPlan::new(policy, date).map_labels_to_entries(&new.name);
        let has_live_entry =
            |key: &str| entries.get(key).is_some_and(|entry| entry.is_live_on(date));
        let format_warning = |key| {
            format!(
                "the ledger has no live line for {}, so this label grants nothing",
                escape_control_characters(key)
            )
        };
        response.warnings = added
            .into_iter()
            .filter(|key| !has_live_entry(key))
            .map(format_warning)
            .collect();
    }
    response
}

/// `None` if the write does not start, extend or shorten a thaw of the namespace.
pub fn check_namespace_thaw(
    new: &Namespace,
    old: Option<&Namespace>,
    may_thaw: bool,
    now: DateTime<Utc>,
) -> Option<AdmissionResponse> {
    let request = ThawRequest {
        old_annotation: old.and_then(|old| old.thaw_annotation.as_deref()),
        new_annotation: new.thaw_annotation.as_deref(),
        adds_floating_repository: false,
        // A Namespace is not frozen, so the same write may change anything else.
        changes_only_annotation: true,
        may_thaw,
    };
    let subject = format!("namespace {}", escape_control_characters(&new.name));
    Some(
        match request
            .evaluate_request(now)
            .filter(|_| request.old_annotation != request.new_annotation)?
        {
            ThawDecision::Starts(thaw) | ThawDecision::Continues(thaw) => {
                AdmissionResponse::allow_thawed(format!(
                    "{subject} is thawed until {} (ticket {}), and its expired lines count until then",
                    thaw.format_end(),
                    thaw.ticket
                ))
            }
            decision => AdmissionResponse::from_thaw(
                &decision,
                messages::format_thaw_decision(subject, &new.name, &decision),
            ),
        },
    )
}

pub fn turns_enforcement_on(new: &Namespace, old: Option<&Namespace>) -> bool {
    new.get_labelled_mode() == Some(Mode::On)
        && old.is_some_and(|old| old.get_labelled_mode() != Some(Mode::On))
}

/// Reviews are unauthenticated, so the warning gives `count` but no workload names.
pub fn format_frozen_warning(namespace: &str, count: usize) -> Option<String> {
    (count > 0).then(|| {
        format!(
            "{namespace} has {} with floating images and no live exception; they keep running, but changes to them \
             will be refused. This lists them: polexc scan --namespace {namespace} --details",
            format_count(count, "workload"),
        )
    })
}

/// Validates `files` by loading them into `base_policy`.
pub fn check_config_map(files: &ConfigMapFiles, base_policy: &Policy) -> AdmissionResponse {
    let Err(Diagnostics(diagnostics)) = files
        .to_sources(base_policy.ledger().is_some())
        .and_then(|sources| base_policy.load_sources(&sources))
    else {
        return AdmissionResponse::allow(Reason::Ledger);
    };
    let mut message = "the ledger or scope is invalid:".to_owned();
    message.extend(
        diagnostics
            .iter()
            .take(MAX_LISTED_DIAGNOSTICS)
            .map(|diagnostic| format!("\n{diagnostic}")),
    );
    if diagnostics.len() > MAX_LISTED_DIAGNOSTICS {
        message += &format!("\nand {} more", diagnostics.len() - MAX_LISTED_DIAGNOSTICS);
    }
    AdmissionResponse::deny(Reason::Ledger, message)
}
