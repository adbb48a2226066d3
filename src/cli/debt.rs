//! `polexc debt`.

use anyhow::Result;
use clap::Args;

use super::{
    Outcome,
    args::{
        DateArgs, FilterArgs, FormatArgs, InputArgs, LimitArgs, PolicyArgs, PositionalDate,
        PositionalLedger, PositionalLimit, PositionalScope, resolve_config,
    },
    output::{self, StderrReporter},
};
use crate::{
    commands::inputs::ReportInput,
    report::{
        debt::Debt,
        format::{DocumentFormat, ReportContext},
    },
    util::clock::Clock,
};

/// The gate: fail if a line is expired, or if exceptions plus unmanaged violations are over the limit
#[derive(Args)]
#[command(after_help = "\
Examples:
  polexc debt --limit 40
  polexc debt exceptions.txt scope.txt 2026-10-01 5
  polexc debt --namespace shop --limit 3 --details
  polexc debt --format html > debt.html")]
pub struct DebtCommand {
    #[command(flatten)]
    filter: FilterArgs,
    /// Add the lines, unmanaged violations, teams and notes to the text
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    output: FormatArgs<DocumentFormat>,
    #[command(flatten)]
    date: DateArgs,
    #[command(flatten)]
    limit: LimitArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    positional_ledger: PositionalLedger,
    #[command(flatten)]
    positional_scope: PositionalScope,
    #[command(flatten)]
    positional_date: PositionalDate,
    #[command(flatten)]
    positional_limit: PositionalLimit,
}

impl DebtCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[
            &self.date,
            &self.limit,
            &self.policy,
            &self.input,
            &self.positional_ledger,
            &self.positional_scope,
            &self.positional_date,
            &self.positional_limit,
        ])?;
        let input = ReportInput::load(
            &config,
            &config.load_policy()?,
            self.filter.build_query(&config),
            &StderrReporter,
        )?;
        let debt = Debt::evaluate_gate(&input.policy, &input.index, &input.query)?;
        let context = ReportContext {
            policy: &input.policy,
            query: &input.query,
            now: Clock::SYSTEM.now().instant,
            is_from_manifests: config.is_from_manifests(),
        };
        let is_text = self.output.format == DocumentFormat::Text;
        output::print_report(
            &debt.format_report(self.output.format, self.details, &context),
            is_text,
        )?;
        // The detailed text already contains the notes.
        if !(is_text && self.details) {
            output::print_notes(&debt.scan.notes);
        }
        Ok(Outcome::report_failures(&debt.failures))
    }
}
