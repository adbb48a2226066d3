//! `polexc lint`.

use anyhow::Result;
use clap::Args;

use super::{
    Outcome,
    args::{
        DateArgs, FormatArgs, InputArgs, PolicyArgs, PositionalLedger, PositionalScope,
        resolve_config,
    },
    output::{self, StderrReporter},
};
use crate::{
    commands::lint::{LintOptions, lint_policy_files},
    report::format::{Format, format_json},
    util::text::format_count,
};

/// Validate the ledger, the scope and the settings
#[derive(Args)]
#[command(
    after_help = "Examples:\n  polexc lint --scope scope.txt\n  polexc lint --cluster --max-days 180"
)]
pub struct LintCommand {
    /// The maximum number of days until a line expires [default: maxAgeDays, or 365]
    #[arg(long, value_name = "DAYS")]
    max_days: Option<u32>,
    /// Also find unused and orphan lines, missing namespaces, enforced ones outside the scope, and outdated mode labels; --from implies it
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    output: FormatArgs<Format>,
    #[command(flatten)]
    date: DateArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    positional_ledger: PositionalLedger,
    #[command(flatten)]
    positional_scope: PositionalScope,
}

impl LintCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[
            &self.date,
            &self.policy,
            &self.input,
            &self.positional_ledger,
            &self.positional_scope,
        ])?;
        let options = LintOptions {
            max_days: self.max_days,
            check_cluster: self.cluster,
        };
        let diagnostics = lint_policy_files(&config, &options, &StderrReporter)?;
        output::print_raw(&match self.output.format {
            Format::Text => diagnostics
                .iter()
                .map(|diagnostic| format!("{diagnostic}\n"))
                .collect(),
            Format::Json => format_json(&serde_json::json!({"problems": diagnostics})),
        })?;
        Ok(Outcome::report_failures(
            (!diagnostics.is_empty()).then(|| format_count(diagnostics.len(), "problem")),
        ))
    }
}
