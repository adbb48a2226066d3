//! Turns the verdict on each object into findings.

use std::sync::Arc;

use chrono::{DateTime, NaiveDate, Utc};

use super::{
    CheckReport, Finding,
    rule::{Level, Rule},
    shared_workloads::SharedWorkloads,
};
use crate::{
    commands::history::ledger_history::compute_emergency_expiry,
    gitops::{Repository, Unit, manifests::OtherObject},
    image::normalize_repository,
    ledger::draft::EntryDraft,
    policy::{
        Policy,
        evaluation::FloatingImage,
        messages,
        request::{EvaluationContext, Evidence, OldObject, WriteRequest},
        verdict::Verdict,
    },
    util::{
        clock::EvaluationTime,
        text::{escape_control_characters, truncate_text},
    },
    workload::{
        namespace::{Labels, Mode},
        object::WorkloadObject,
        pod_spec::ContainerImage,
    },
};

const MAX_REMEDIATIONS: usize = 10;

/// Evaluates manifests against one policy.
pub struct Checker<'a> {
    pub policy: &'a Policy,
    pub date: NaiveDate,
    pub shared_workloads: &'a SharedWorkloads,
    /// From `ConfigOverrides::format_manifest_flags`.
    pub pin_flags: &'a str,
}

impl Checker<'_> {
    /// Checks only the namespaces of `team`, if given.
    pub fn check_unit(
        &self,
        repository: &Repository,
        unit: &Unit,
        team: Option<&str>,
    ) -> CheckReport {
        let is_selected = |namespace: &str| {
            team.is_none() || self.policy.find_team(namespace).map(AsRef::as_ref) == team
        };
        let mut report = CheckReport::default();
        for object in repository
            .iter_workloads(unit)
            .filter(|object| is_selected(&object.namespace))
        {
            self.check_write(unit, &object, None, &mut report);
        }
        for object in repository
            .iter_others(unit)
            .filter(|object| is_selected(&object.namespace))
        {
            self.check_unjudged_object(unit, &object, &mut report);
        }
        report
    }

    /// Returns `None` if `namespace` is excluded or its mode is `off`.
    fn get_enforcement_mode(&self, namespace: &str) -> Option<Mode> {
        let mode = self.policy.get_pinned_mode(namespace).unwrap_or(Mode::On);
        (mode != Mode::Off && !self.policy.config.is_excluded(namespace)).then_some(mode)
    }

    pub fn check_unjudged_object(
        &self,
        unit: &Unit,
        object: &OtherObject,
        report: &mut CheckReport,
    ) {
        let OtherObject { namespace, id, .. } = object;
        let is_covered = |image: &ContainerImage| {
            let repository = normalize_repository(&image.image);
            let mut entries = self.policy.iter_namespace_entries(namespace);
            entries.any(|entry| {
                entry.expires >= self.date && entry.workload.repositories.contains(&repository)
            })
        };
        let floating = object
            .images
            .iter()
            .filter(|image| self.policy.config.floating_tags.is_floating(&image.image));
        for image in floating
            .filter(|image| self.get_enforcement_mode(namespace).is_some() && !is_covered(image))
        {
            let location = unit.locate_image(id, Some(image), object.line);
            let explanation = match object.is_test_hook {
                true => "It is a Helm test hook, which only `helm test` creates.",
                false => "Its kind is not judged, but its Pods will be.",
            };
            let message = format!(
                "{id} in {namespace} has the floating image {}. {explanation}",
                truncate_text(&image.image, 200)
            );
            report.findings.push(Finding {
                file: location.format_file(),
                line: location.line,
                level: Level::Warning,
                rule: Rule::UnjudgedKind,
                namespace: namespace.clone(),
                workload: id.clone(),
                container: image.name.clone(),
                image: image.image.clone(),
                message: escape_control_characters(&message).into_owned(),
                also: Vec::new(),
                remediations: Arc::default(),
                unit: 0,
            });
        }
    }

    /// Evaluates `object` as an update if there is an `old_object`, and otherwise as a creation.
    pub fn check_write(
        &self,
        unit: &Unit,
        object: &WorkloadObject,
        old_object: Option<OldObject>,
        report: &mut CheckReport,
    ) {
        let namespace = &object.namespace;
        report.workloads += 1;
        let Some(mode) = self.get_enforcement_mode(namespace) else {
            return;
        };
        let finding = |rule: Rule, image: Option<&ContainerImage>, message| {
            let location = unit.locate_image(&object.id.to_string(), image, object.line);
            Finding {
                file: location.format_file(),
                line: location.line,
                also: Vec::new(),
                remediations: Arc::default(),
                unit: 0,
                level: if mode == Mode::On {
                    rule.get_level()
                } else {
                    Level::Warning
                },
                rule,
                namespace: namespace.clone(),
                workload: object.get_effective_workload().to_string(),
                container: image.map(|image| image.name.clone()).unwrap_or_default(),
                image: image.map(|image| image.image.clone()).unwrap_or_default(),
                message,
            }
        };
        // `instant` is `MAX_UTC`, so every `polexc.io/thawed` annotation is expired.
        let context = EvaluationContext {
            now: EvaluationTime {
                date: self.date,
                instant: DateTime::<Utc>::MAX_UTC,
            },
            labels: &Labels::new(),
            evidence: &Evidence::default(),
        };
        let mut findings = Vec::new();
        let write = WriteRequest {
            object,
            user: "",
            old_object,
        };
        match self.policy.evaluate_write(write, context) {
            Verdict::Allow(_) | Verdict::NamespaceThaw(..) => {}
            Verdict::Thaw(decision) => findings.push(finding(
                Rule::FloatingImage,
                None,
                messages::format_thaw_decision(&object.id, namespace, &decision),
            )),
            Verdict::Unreadable(message) => findings.push(finding(
                Rule::UnreadableSpec,
                None,
                messages::format_read_error(object, message),
            )),
            Verdict::Exempt(covered) => {
                let due = messages::list_due_warnings(&covered, self.date);
                findings.extend(due.map(|(image, warning)| {
                    finding(Rule::DueException, Some(image.container), warning)
                }));
            }
            Verdict::Violation {
                uncovered,
                is_frozen,
            } => {
                let remediations = self.list_remediations(unit, write, &uncovered, is_frozen);
                // They list every repository, so repeating them for each image would be quadratic.
                let remediations = std::iter::repeat_n(remediations, MAX_REMEDIATIONS)
                    .chain(std::iter::repeat(["Pin the image.".to_owned()].into()));
                for (image, remediations) in uncovered.iter().zip(remediations) {
                    let rule = match image.exemptions.is_empty() {
                        true => Rule::FloatingImage,
                        false => Rule::ExpiredException,
                    };
                    let causes = messages::describe_violation(object, std::slice::from_ref(image));
                    let message = [&causes[..], &remediations].concat().join(" ");
                    findings.push(Finding {
                        remediations,
                        ..finding(rule, Some(image.container), message)
                    });
                }
            }
        }
        report.refused += usize::from(findings.iter().any(|finding| finding.level == Level::Error));
        findings.sort_by_key(|finding| finding.line);
        report.findings.extend(findings);
    }

    fn list_remediations(
        &self,
        unit: &Unit,
        write: WriteRequest,
        uncovered: &[FloatingImage],
        is_frozen: bool,
    ) -> Arc<[String]> {
        let repository_path = unit.find_edit_root();
        let pin_context = messages::PinContext {
            is_frozen,
            repository_path: repository_path.as_deref(),
            flags: self.pin_flags,
        };
        let policy = &self
            .shared_workloads
            .select_draft_policy(self.policy, write.object);
        let mut statements = messages::list_remediations(
            write,
            uncovered,
            pin_context,
            policy,
            EntryDraft::format_template,
        );
        // Only an update can be a hotfix or a revert.
        let draft = write
            .old_object
            .and_then(|_| messages::draft_covering_entry(write, uncovered, policy));
        statements.extend(draft.map(|draft| {
            let line = draft.format_dated_template(compute_emergency_expiry(self.date));
            format!(
                "For a hotfix or a revert, this EMERGENCY line passes the limit and maxAgeDays: {}",
                escape_control_characters(&line)
            )
        }));
        statements.into()
    }
}
