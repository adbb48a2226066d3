//! `polexc scan`.

use anyhow::Result;
use clap::Args;

use super::{
    Outcome,
    args::{FilterArgs, FormatArgs, InputArgs, PolicyArgs, PositionalScope, resolve_config},
    output::{self, StderrReporter},
};
use crate::{
    commands::inputs::ReportInput,
    policy::ExemptionSource,
    report::{
        expiry::describe_ignored_clusters,
        format::{Format, format_json, text::format_scan},
        scan::Scan,
    },
};

/// Count violations in each namespace: all, exempt and unmanaged
#[derive(Args)]
#[command(
    after_help = "Examples:\n  polexc scan --details\n  polexc scan scope.txt --from manifests/"
)]
pub struct ScanCommand {
    /// Take exemptions from namespace labels, even if there is a ledger
    #[arg(long)]
    labels_only: bool,
    #[command(flatten)]
    filter: FilterArgs,
    /// Add each violation, and each workload that runs mixed builds, to the text
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    output: FormatArgs<Format>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    positional_scope: PositionalScope,
}

impl ScanCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[&self.policy, &self.input, &self.positional_scope])?;
        let policy = if self.labels_only {
            config.load_policy_without_ledger(ExemptionSource::Labels)?
        } else {
            config.load_policy_or(ExemptionSource::Labels)?
        };
        let input = ReportInput::load(
            &config,
            &policy,
            self.filter.build_query(&config),
            &StderrReporter,
        )?;
        let scan = Scan::new(&input.policy, &input.index, &input.query)?;
        match self.output.format {
            Format::Text => output::print_text(&format_scan(
                &scan,
                self.details,
                output::detect_table_layout(),
            ))?,
            Format::Json => output::print_raw(&format_json(&scan))?,
        }
        output::print_notes(&scan.notes);
        output::print_notes(describe_ignored_clusters(&input.policy, &input.query));
        Ok(Outcome::Passed)
    }
}
