//! `polexc expiry`.

use anyhow::Result;
use clap::Args;

use super::{
    Outcome,
    args::{
        ClusterNameArgs, DateArgs, ExclusionArgs, FilterArgs, FormatArgs, PolicyFileArgs,
        PositionalDate, PositionalLedger, resolve_config,
    },
    output::{self},
};
use crate::report::{
    ReportQuery,
    expiry::Expiry,
    format::{Format, format_json, text::format_expiry},
};

/// Show each line as EXPIRED, DUE or OK, and fail if one is expired; needs no cluster
#[derive(Args)]
#[command(
    after_help = "Examples:\n  polexc expiry\n  polexc expiry exceptions.txt 2027-03-01 --owner team-pay"
)]
pub struct ExpiryCommand {
    /// Only this owner's lines
    #[arg(long)]
    owner: Option<String>,
    #[command(flatten)]
    filter: FilterArgs,
    /// Add each line's reason to the text
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    output: FormatArgs<Format>,
    #[command(flatten)]
    date: DateArgs,
    #[command(flatten)]
    files: PolicyFileArgs,
    #[command(flatten)]
    cluster_name: ClusterNameArgs,
    #[command(flatten)]
    exclusions: ExclusionArgs,
    #[command(flatten)]
    positional_ledger: PositionalLedger,
    #[command(flatten)]
    positional_date: PositionalDate,
}

impl ExpiryCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[
            &self.date,
            &self.files,
            &self.cluster_name,
            &self.exclusions,
            &self.positional_ledger,
            &self.positional_date,
        ])?;
        let policy = config.load_policy()?;
        let query = ReportQuery {
            owner: self.owner,
            spans_clusters: config.overrides().cluster_name.is_none(),
            ..self.filter.build_query(&config)
        };
        // Without a scope or a cluster, a typo is indistinguishable from a namespace without entries.
        let scope_matches_all = policy
            .scope
            .entries()
            .iter()
            .any(|entry| entry.namespaces.matches_all());
        query.validate_filters(&policy, |pattern| {
            scope_matches_all || policy.references_namespace(&pattern.stem)
        })?;
        let expiry = Expiry::new(&policy, &[], &query);
        match self.output.format {
            Format::Text => output::print_text(&format_expiry(
                &expiry,
                self.details,
                output::detect_table_layout(),
            ))?,
            Format::Json => output::print_raw(&format_json(&expiry))?,
        }
        output::print_notes(&expiry.notes);
        if expiry.lines.is_empty() && expiry.notes.is_empty() && !policy.entries().is_empty() {
            output::print_note("no ledger line matches");
        }
        Ok(Outcome::report_failures(expiry.describe_failure()))
    }
}
