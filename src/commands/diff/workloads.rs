//! Finds what a change makes worse or better for each workload.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;

use super::{
    Action, ChangeRow,
    evaluation::Evaluation,
    pairing::{DeployedWorkload, list_workloads, pair_workloads},
    random_fields::restore_random_fields,
    revision::Revision,
};
use crate::{
    commands::{
        check::{
            CheckReport, Checker, Finding,
            rule::{Level, Rule},
            shared_workloads::SharedWorkloads,
        },
        inputs::manifests::{build_cluster_policy, get_unit_cluster},
    },
    gitops::{Repository, Unit},
    policy::{Policy, request::OldObject},
    report::format_qualified_namespace,
    util::text::format_list,
    workload::{object::WorkloadObject, pod_spec::ContainerImage, update::Update},
    yaml::parser,
};

const MAX_LISTED_ITEMS: usize = 5;

/// A workload with a floating image in the head and none in the base.
pub(super) struct NewViolation {
    pub team: Option<String>,
    pub file: String,
    pub line: usize,
}

#[derive(Default)]
pub(super) struct WorkloadChanges {
    pub rows: Vec<ChangeRow>,
    pub new_violations: Vec<NewViolation>,
    pub unjudged_object_count: usize,
}

/// The findings of one action for one workload, in all of its clusters.
struct FindingGroup<'a> {
    action: Action,
    clusters: BTreeSet<Option<&'a str>>,
    findings: Vec<Finding>,
}

#[derive(Default)]
struct FindingGroups<'a> {
    groups: Vec<FindingGroup<'a>>,
    /// By action, namespace and workload.
    indexes: HashMap<(Action, String, String), usize>,
}

impl Evaluation<'_> {
    pub(super) fn compare_workloads(&self, head: &Repository) -> Result<WorkloadChanges> {
        let comparison = self.comparison;
        let (base_policies, head_policies) = (
            self.build_cluster_policies(comparison.base, self.base),
            self.build_cluster_policies(comparison.head, head),
        );
        let shared_workloads =
            &SharedWorkloads::new(&comparison.head.build_policy(self.rules), head);
        let pin_flags = &comparison.head.config.overrides.format_manifest_flags();
        let build_checker = |policy| Checker {
            policy,
            date: comparison.date,
            shared_workloads,
            pin_flags,
        };
        let get_base_checker =
            |unit: &Unit| build_checker(&base_policies[&unit.get_cluster().map(str::to_owned)]);
        let get_head_checker =
            |unit: &Unit| build_checker(&head_policies[&unit.get_cluster().map(str::to_owned)]);
        // A change to the teams changes what a namespace pattern covers.
        let may_change_coverage = !self.changes.is_empty() || !self.setting_rows.is_empty();

        let (mut changes, mut groups) = (WorkloadChanges::default(), FindingGroups::default());
        let (old_workloads, mut new_workloads) = (list_workloads(self.base), list_workloads(head));
        let is_same_cluster = |old: &str, new: &str| comparison.is_same_cluster(old, new);
        let counterparts = pair_workloads(&old_workloads, &new_workloads, is_same_cluster);
        self.discard_random_changes(&counterparts, &mut new_workloads)?;
        for (old, new) in counterparts.into_iter().zip(&new_workloads) {
            let mut findings = Vec::new();
            if old.is_none_or(|old| old.document != new.document) {
                findings = check_write(&get_head_checker(new.unit), old, new);
                self.compare_floating_images(old, new, &mut changes);
            }
            let mut error_action = Action::Refused;
            if let Some(old) = old.filter(|_| findings.is_empty() && may_change_coverage) {
                error_action = Action::Uncovered;
                findings = check_write(&get_head_checker(new.unit), None, new);
                if !findings.is_empty() {
                    let old_findings = check_write(&get_base_checker(old.unit), None, old);
                    let old_keys: HashSet<_> = old_findings.iter().map(get_finding_key).collect();
                    findings.retain(|finding| !old_keys.contains(&get_finding_key(finding)));
                }
            }
            findings.retain(|it| {
                it.rule != Rule::DueException || !self.has_emergency_line(&new.object)
            });
            groups.add_findings(error_action, new.unit, findings);
        }
        let old_findings = self
            .base
            .units
            .iter()
            .flat_map(|unit| check_other_objects(&get_base_checker(unit), self.base, unit));
        let old_keys: HashSet<_> = old_findings.map(|it| get_finding_key(&it)).collect();
        for unit in &head.units {
            let mut findings = check_other_objects(&get_head_checker(unit), head, unit);
            findings.retain(|finding| !old_keys.contains(&get_finding_key(finding)));
            changes.unjudged_object_count += findings.len();
            groups.add_findings(Action::Warning, unit, findings);
        }
        changes
            .rows
            .extend(groups.groups.iter().map(FindingGroup::build_row));
        Ok(changes)
    }

    /// An `EMERGENCY` line is due from the start, and its own row says when it expires.
    fn has_emergency_line(&self, object: &WorkloadObject) -> bool {
        self.changes.iter().any(|change| {
            change.action == Action::Emergency
                && change
                    .entry
                    .namespace_selector
                    .namespace
                    .matches(&object.namespace)
                && change.entry.workload.matches_workload(&object.id)
        })
    }

    /// Runs the commands again only if the output for a floating workload differs between the two sides.
    fn discard_random_changes(
        &self,
        counterparts: &[Option<&DeployedWorkload>],
        workloads: &mut [DeployedWorkload],
    ) -> Result<()> {
        let is_suspect = |old: &Option<&DeployedWorkload>, new: &DeployedWorkload| {
            new.unit.is_from_command()
                && old.is_some_and(|old| old.document != new.document)
                && !self.list_floating_images(new).is_empty()
        };
        if !counterparts
            .iter()
            .zip(&*workloads)
            .any(|(old, new)| is_suspect(old, new))
        {
            return Ok(());
        }
        let repository = (self.read_head_again)()?;
        let repeated_workloads = list_workloads(&repository);
        let repetitions = pair_workloads(&repeated_workloads, workloads, |old, new| old == new);
        for ((old, new), repeated) in counterparts.iter().zip(workloads).zip(repetitions) {
            if let Some((old, repeated)) = old.zip(repeated).filter(|_| is_suspect(old, new))
                && let Some(document) =
                    restore_random_fields(&old.document, &new.document, &repeated.document)
            {
                new.document = document;
            }
        }
        Ok(())
    }

    /// Returns the policy for each result of `Unit::get_cluster`.
    fn build_cluster_policies(
        &self,
        revision: &Revision,
        repository: &Repository,
    ) -> HashMap<Option<String>, Policy> {
        let (policy, mut policies) = (revision.build_policy(self.rules), HashMap::new());
        for unit in &repository.units {
            policies
                .entry(unit.get_cluster().map(str::to_owned))
                .or_insert_with(|| {
                    build_cluster_policy(&policy, get_unit_cluster(&revision.config, unit))
                });
        }
        policies
    }

    fn compare_floating_images(
        &self,
        old: Option<&DeployedWorkload>,
        new: &DeployedWorkload,
        changes: &mut WorkloadChanges,
    ) {
        let old_images = old
            .map(|old| self.list_floating_images(old))
            .unwrap_or_default();
        match (&old_images[..], &self.list_floating_images(new)[..]) {
            ([], [first, ..]) => {
                let location = new.locate_image(first);
                let team = self.rules.policy.find_team(&new.object.namespace);
                changes.new_violations.push(NewViolation {
                    team: team.map(|team| team.to_string()),
                    file: location.format_file(),
                    line: location.line,
                });
            }
            ([_, ..], []) => changes.rows.extend(build_pinned_row(&old_images, new)),
            _ => {}
        }
    }

    fn list_floating_images<'d>(&self, deployed: &'d DeployedWorkload) -> Vec<&'d ContainerImage> {
        let policy = &self.rules.policy;
        let is_judged = !policy.config.is_excluded(&deployed.object.namespace);
        let images = deployed.object.images.iter();
        images
            .filter(|image| is_judged && policy.is_floating(image))
            .collect()
    }
}

/// Evaluates `new` as an update of `old`, or else as a creation.
fn check_write(
    checker: &Checker,
    old: Option<&DeployedWorkload>,
    new: &DeployedWorkload,
) -> Vec<Finding> {
    let parse_update = || {
        Some(Update {
            kind: new.object.id.kind.clone(),
            old: parser::parse_documents(&old?.document).ok()?.pop()?,
            new: parser::parse_documents(&new.document).ok()?.pop()?,
        })
    };
    let old_object = old.map(|_| OldObject {
        is_being_deleted: false,
        thaw_annotation: None,
        parse_update: &parse_update,
    });
    let mut report = CheckReport::default();
    checker.check_write(new.unit, &new.object, old_object, &mut report);
    for finding in report
        .findings
        .iter_mut()
        .filter(|it| it.level == Level::Error)
    {
        let mut old_images = old.iter().flat_map(|old| &old.object.images);
        if old_images.any(|image| image.image == finding.image) {
            finding
                .message
                .insert_str(0, "This changes a frozen workload: ");
        }
    }
    report.findings
}

fn check_other_objects(checker: &Checker, repository: &Repository, unit: &Unit) -> Vec<Finding> {
    let mut report = CheckReport::default();
    for object in repository.iter_others(unit) {
        checker.check_unjudged_object(unit, &object, &mut report);
    }
    report.findings
}

/// An expired line and no line have one key, because both leave the image uncovered.
fn get_finding_key(finding: &Finding) -> ([String; 3], bool) {
    let names = [&finding.namespace, &finding.workload, &finding.image];
    (names.map(String::clone), finding.rule == Rule::DueException)
}

impl<'a> FindingGroups<'a> {
    /// `error_action` is the action of the findings that are not warnings.
    fn add_findings(&mut self, error_action: Action, unit: &'a Unit, findings: Vec<Finding>) {
        for finding in findings {
            let action = match finding.level {
                Level::Error => error_action,
                Level::Warning => Action::Warning,
            };
            let key = (action, finding.namespace.clone(), finding.workload.clone());
            let index = *self.indexes.entry(key).or_insert(self.groups.len());
            if index == self.groups.len() {
                self.groups.push(FindingGroup {
                    action,
                    clusters: BTreeSet::new(),
                    findings: Vec::new(),
                });
            }
            self.groups[index].clusters.insert(unit.get_cluster());
            self.groups[index].findings.push(finding);
        }
    }
}

impl FindingGroup<'_> {
    fn build_row(&self) -> ChangeRow {
        let first = &self.findings[0];
        let cluster = self.clusters.first().filter(|_| self.clusters.len() == 1);
        let namespace = format_qualified_namespace(cluster.copied().flatten(), &first.namespace);
        let mut statements =
            list_distinct(self.findings.iter().map(|it| it.get_cause().to_owned()));
        statements.truncate(MAX_LISTED_ITEMS);
        if self.action == Action::Uncovered {
            statements.insert(
                0,
                "This change takes away a line that is needed:".to_owned(),
            );
        }
        if cluster.is_none() {
            statements.push(format!(
                "Clusters: {}.",
                format_list(self.clusters.iter().flatten(), MAX_LISTED_ITEMS)
            ));
        }
        let locations = list_distinct(
            self.findings
                .iter()
                .map(|it| format!("{}:{}", it.file, it.line)),
        );
        if locations.len() > 1 {
            statements.push(format!(
                "See also {}.",
                format_list(&locations[1..], MAX_LISTED_ITEMS)
            ));
        }
        let remediations = self
            .findings
            .iter()
            .flat_map(|it| it.remediations.iter().cloned());
        ChangeRow {
            action: self.action,
            id: format!("{namespace}/{}", first.workload),
            file: first.file.clone(),
            line: Some(first.line),
            detail: statements.join(" "),
            remediations: list_distinct(remediations),
            needs_review: true,
            exception: None,
        }
    }
}

/// Keeps the first of equal items, in order.
fn list_distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}

/// Returns `None` if no image has a successor, as when it became a placeholder.
fn build_pinned_row(
    old_floating_images: &[&ContainerImage],
    new: &DeployedWorkload,
) -> Option<ChangeRow> {
    let find_successor = |old: &ContainerImage| {
        let mut images = new.object.images.iter();
        images.find(|image| (image.slot, &image.name) == (old.slot, &old.name))
    };
    let pins: Vec<_> = old_floating_images
        .iter()
        .filter_map(|old| Some((old, find_successor(old)?)))
        .collect();
    let location = new.locate_image(pins.first()?.1);
    let pins = pins
        .iter()
        .map(|(old, new)| format!("{} -> {}", old.image, new.image));
    let namespace = format_qualified_namespace(new.unit.get_cluster(), &new.object.namespace);
    Some(ChangeRow {
        action: Action::Pinned,
        id: format!("{namespace}/{}", new.object.get_effective_workload()),
        file: location.format_file(),
        line: Some(location.line),
        detail: format_list(pins, MAX_LISTED_ITEMS),
        remediations: Vec::new(),
        needs_review: false,
        exception: None,
    })
}
