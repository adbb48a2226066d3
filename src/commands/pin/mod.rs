//! `polexc pin`: resolves floating images to digests and version tags, and writes those to a repository.

pub mod image;
mod input;
mod lookup;
mod resolve;
mod write;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};

pub use self::write::{format_unified_diff, write_edits};
use self::{
    resolve::{FloatingRow, PinRow},
    write::WriteTarget,
};
use super::{Reporter, config::ResolvedConfig, target::Target};
use crate::{
    gitops::edit::EditPlan,
    policy::ExemptionSource,
    report::{
        ReportQuery,
        format::{Format, format_json},
    },
    util::{
        diagnostic::Diagnostics,
        text::{escape_control_characters, format_count},
    },
};

pub struct PinOptions {
    /// Empty selects every workload that `query` matches.
    pub targets: Vec<Target>,
    pub query: ReportQuery,
    /// The digests to select for workloads that run mixed builds.
    pub digests: Vec<String>,
    pub keeps_tag: bool,
    pub repository_path: Option<PathBuf>,
    pub format: Format,
}

#[derive(Default)]
pub struct PinOutput {
    /// The formatted rows.
    pub text: String,
    /// Verified, and not yet written.
    pub plan: EditPlan,
    pub failures: Vec<String>,
    /// What could not be rendered, unless every named workload was pinned regardless.
    pub render_errors: Option<Diagnostics>,
}

pub fn pin_workloads(
    config: &ResolvedConfig,
    options: &PinOptions,
    reporter: &dyn Reporter,
) -> Result<PinOutput> {
    let mut policy = config.load_policy_or(ExemptionSource::default())?;
    if !options.targets.is_empty() {
        // `check` also refuses a workload outside the scope, and offers this command for it.
        policy.scope = Arc::default();
    }
    let repository_path = options.repository_path.as_ref();
    let mut repository = repository_path
        .map(|path| WriteTarget::read_path(config, path))
        .transpose()?;
    let running = input::load_workloads(config, &policy, options, repository.as_ref(), reporter)?;
    let all_rows = FloatingRow::list_rows(&running.index, &options.digests);
    let mut selected_rows = options.select_rows(&all_rows, &options.targets);
    // A named workload that the cluster lacks can be new in the repository.
    let absent_targets = options.list_unmatched_targets(&selected_rows);
    let declared = repository
        .as_ref()
        .filter(|_| !absent_targets.is_empty())
        .map(|it| {
            input::index_declared_workloads(config, &policy, &it.editor.repository, &running)
        });
    if let Some(declared) = &declared {
        selected_rows.extend(options.select_rows(
            &FloatingRow::list_rows(&declared.index, &[]),
            &absent_targets,
        ));
    }
    let unmatched_targets = options.list_unmatched_targets(&selected_rows);
    let mut failures = Vec::new();
    for target in &unmatched_targets {
        match input::describe_unmatched_target(&running, target, &options.query) {
            Some(cause) => reporter.report_note(&cause),
            None => failures.push(format!(
                "workload {target} not found; polexc scan --details lists the names"
            )),
        }
    }
    for digest in &options.digests {
        ensure!(
            selected_rows
                .iter()
                .any(|row| row.running_digest == Some(digest)),
            "no Pod of these workloads runs {}",
            escape_control_characters(digest)
        );
    }
    if selected_rows.is_empty() && options.targets.is_empty() {
        reporter.report_note("no floating image found");
    }

    let lookups = selected_rows.iter().flat_map(FloatingRow::list_lookups);
    let results = lookup::resolve_lookups(config, lookups.collect(), options.keeps_tag, reporter);
    let rows = Vec::from_iter(
        selected_rows
            .into_iter()
            .map(|row| row.resolve_row(&results)),
    );
    let mut output = PinOutput {
        text: format_rows(&rows, options.format),
        failures,
        ..PinOutput::default()
    };
    let unresolved_count = rows
        .iter()
        .filter(|row| row.format_pinned_image().is_none())
        .count();
    if unresolved_count > 0 {
        output.failures.push(format!(
            "no digest was chosen for {}",
            format_count(unresolved_count, "image")
        ));
    }
    if let Some(repository) = &mut repository {
        let (plan, skipped) = repository.plan_edits(&rows, &all_rows)?;
        output.plan = plan;
        output
            .failures
            .extend(skipped.iter().map(|reason| format!("cannot edit {reason}")));
        let is_done =
            !options.targets.is_empty() && unmatched_targets.is_empty() && skipped.is_empty();
        match repository.editor.repository.ensure_complete() {
            Err(errors) if is_done => reporter.report_warning(&format!(
                "{} elsewhere in the repository; polexc check lists them",
                format_count(errors.0.len(), "error")
            )),
            result => output.render_errors = result.err(),
        }
    }
    Ok(output)
}

impl PinOptions {
    fn select_rows<'a>(
        &self,
        rows: &[FloatingRow<'a>],
        targets: &[Target],
    ) -> Vec<FloatingRow<'a>> {
        let is_selected = |row: &FloatingRow| {
            self.query.matches_namespace_name(row.workload.namespace)
                && self.query.matches_team(row.workload.team)
                && (targets.is_empty() || targets.iter().any(|target| matches_row(target, row)))
        };
        rows.iter().copied().filter(is_selected).collect()
    }

    fn list_unmatched_targets(&self, rows: &[FloatingRow]) -> Vec<Target> {
        let targets = self.targets.iter();
        Vec::from_iter(
            targets
                .filter(|target| !rows.iter().any(|row| matches_row(target, row)))
                .cloned(),
        )
    }
}

fn matches_row(target: &Target, row: &FloatingRow) -> bool {
    target.matches_workload(
        row.workload.cluster,
        row.workload.namespace,
        row.workload.workload,
    )
}

fn format_rows(rows: &[PinRow], format: Format) -> String {
    match format {
        Format::Text => rows.iter().map(|row| format!("{row}\n")).collect(),
        Format::Json => {
            let pins = Vec::from_iter(rows.iter().map(PinRow::to_json));
            format_json(&serde_json::json!({"pins": pins}))
        }
    }
}
