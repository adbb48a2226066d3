//! Reads the manifests of `polexc check`, and decides whether it passes.

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::{
    CheckReport, Checker, rule::Rule, shared_workloads::SharedWorkloads,
    validation::list_validation_errors,
};
use crate::{
    commands::{
        Reporter,
        config::ResolvedConfig,
        inputs::manifests::{build_cluster_policy, build_no_manifests_error, read_repository},
    },
    gitops::Unit,
    policy::ExemptionSource,
    report::validate_team,
    util::{diagnostic::Diagnostics, text::format_count},
};

/// Checks `paths` and the paths of `--from`. `team` does not filter errors, because what cannot be rendered may
/// deploy to any namespace.
pub fn check_manifests(
    config: &ResolvedConfig,
    paths: &[PathBuf],
    team: Option<&str>,
) -> Result<CheckReport> {
    let paths = &[paths, &config.manifests().paths].concat();
    let policy = &config.load_policy_or(ExemptionSource::default())?;
    validate_team(policy, team)?;
    let repository = read_repository(config, paths)?;
    // A pre-commit hook may pass any YAML file. An empty file, or a directory or pipe without
    // manifests, indicates that an earlier pipeline step failed.
    let is_non_empty_file = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|file| file.is_file() && file.len() > 0)
    };
    if repository.is_empty() && (paths.is_empty() || !paths.iter().all(is_non_empty_file)) {
        bail!(build_no_manifests_error(paths));
    }
    let default_cluster = config.overrides.cluster_name.as_deref();
    let policies: HashMap<_, _> = repository
        .list_clusters()
        .into_iter()
        .map(|cluster| {
            (
                cluster,
                build_cluster_policy(policy, cluster.or(default_cluster)),
            )
        })
        .collect();
    let shared_workloads = SharedWorkloads::new(policy, &repository);
    let pin_flags = config.overrides.format_manifest_flags();
    let check_unit = |unit: &Unit| {
        let checker = Checker {
            policy: &policies[&unit.get_cluster()],
            date: config.date,
            shared_workloads: &shared_workloads,
            pin_flags: &pin_flags,
        };
        checker.check_unit(&repository, unit, team)
    };
    let mut report = CheckReport::merge_reports(
        repository
            .units
            .par_iter()
            .map(|unit| check_unit(unit))
            .collect(),
    );
    let validation_errors = list_validation_errors(config, &repository)?;
    report.errors = [validation_errors.clone(), repository.list_errors()].concat();
    let render_errors = repository.ensure_complete().err().unwrap_or_default();
    report.private_errors = Diagnostics([validation_errors, render_errors.0].concat())
        .into_result(())
        .err();
    report.unjudged = repository.unjudged.clone();
    Ok(report)
}

/// Returns the failure message, if any. Reports the workload counts as a note if none is refused.
pub fn evaluate_result(
    config: &ResolvedConfig,
    report: &CheckReport,
    reporter: &dyn Reporter,
) -> Option<String> {
    let workloads = format_count(report.workloads, "workload");
    let unjudged_count = report.unjudged.count();
    let suffix = if unjudged_count == 0 {
        String::new()
    } else {
        format!("; {unjudged_count} not judged")
    };
    if report.refused > 0 {
        if !config.has_ledger() {
            reporter.report_note(
                "there is no ledger here, so no exception counts; name one with --ledger",
            );
        }
        return Some(format!(
            "{} of {workloads} would be refused{suffix}",
            report.refused
        ));
    }
    reporter.report_note(&format!("{workloads} checked, none refused{suffix}"));
    let has_unjudged = unjudged_count > 0
        || report
            .findings
            .iter()
            .any(|finding| finding.rule == Rule::UnjudgedKind);
    (config.manifests().is_strict && has_unjudged)
        .then(|| "--strict allows nothing that is not judged".to_owned())
}
