//! `polexc lint`: validates the ledger, the scope and the settings.

mod rules;
mod scope;

use anyhow::Result;

pub use self::rules::check_config_map_size;
use self::{rules::Linter, scope::describe_mode_overrides};
use super::{Reporter, config::ResolvedConfig, inputs::ReportInput};
use crate::{
    config::DEFAULT_MAX_AGE_DAYS,
    ledger::entry::LedgerEntry,
    report::ReportQuery,
    util::{diagnostic::Diagnostic, text::format_count},
};

pub struct LintOptions {
    /// Overrides `maxAgeDays`.
    pub max_days: Option<u32>,
    /// Whether to run the rules that need a cluster. `--from` implies it.
    pub check_cluster: bool,
}

/// Returns parse errors as diagnostics. An unreadable file or cluster is an error.
pub fn lint_policy_files(
    config: &ResolvedConfig,
    options: &LintOptions,
    reporter: &dyn Reporter,
) -> Result<Vec<Diagnostic>> {
    let sources = config.get_policy_files(true).read_sources()?;
    let policy = match config.build_base_policy().load_sources(&sources) {
        Ok(policy) => policy,
        Err(diagnostics) => return Ok(diagnostics.0),
    };
    let cluster_names: Vec<_> = config
        .settings
        .clusters
        .keys()
        .map(String::as_str)
        .collect();
    let linter = Linter {
        policy: &policy,
        sources: &sources,
        clusters: &cluster_names,
    };
    let get_max_days = |entry: &LedgerEntry| {
        let configured = config
            .settings
            .get_max_age_days(policy.find_entry_team(entry));
        options
            .max_days
            .or(configured)
            .unwrap_or(DEFAULT_MAX_AGE_DAYS)
    };
    let mut diagnostics = linter.check_files(config.date, get_max_days);
    if options.check_cluster || config.is_from_manifests() {
        let input = ReportInput::load(
            config,
            &policy,
            ReportQuery::from_date(config.date),
            reporter,
        )?;
        diagnostics.extend(linter.find_unused_entries(&input.index));
        diagnostics.extend(linter.find_missing_namespaces(&input.clusters));
        for cluster in &input.clusters {
            diagnostics.extend(linter.find_uncounted_namespaces(cluster));
            // Manifests lack the labels that the sync writes.
            if !config.is_from_manifests() {
                diagnostics.extend(linter.find_outdated_modes(cluster));
                reporter.report_notes(describe_mode_overrides(cluster).as_slice());
            }
        }
        reporter.report_notes(&input.index.notes);
    }
    if diagnostics.is_empty() {
        reporter.report_note(&format!(
            "{}, no problems",
            format_count(policy.entries().len(), "line")
        ));
    }
    Ok(diagnostics)
}
