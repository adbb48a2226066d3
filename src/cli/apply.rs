//! `polexc apply`.

use anyhow::{Result, ensure};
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
    commands::apply::{ApplyOptions, apply_labels},
    report::format::Format,
};

/// Synchronize the namespace labels with the ledger once, for clusters where no server does
#[derive(Args)]
#[command(
    after_help = "Examples:\n  polexc apply exceptions.txt scope.txt\n  polexc apply --all-namespaces --dry-run"
)]
pub struct ApplyCommand {
    /// Without a scope, revoke labels that have no live line in every namespace but the excluded
    /// ones
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Print the result without writing
    #[arg(long)]
    dry_run: bool,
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

impl ApplyCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[
            &self.date,
            &self.policy,
            &self.input,
            &self.positional_ledger,
            &self.positional_scope,
        ])?;
        let options = ApplyOptions {
            all_namespaces: self.all_namespaces,
            dry_run: self.dry_run,
        };
        let report = apply_labels(&config, &options, &StderrReporter)?;
        let format = self.output.format;
        output::print_report(&report.format_report(format), format == Format::Text)?;
        output::print_notes(&report.notes);
        ensure!(report.errors.is_empty(), report.errors.join("\n"));
        Ok(Outcome::Passed)
    }
}
