//! `polexc history`.

use anyhow::Result;
use clap::Args;

use super::{
    Outcome,
    args::{DateArgs, FormatArgs, PolicyFileArgs, TimeoutArgs, resolve_config},
    output::{self},
};
use crate::{commands::history::build_history_report, git::Git, report::format::DocumentFormat};

/// Show each line's first day, age and renewals, and the number of lines per month; needs only git
#[derive(Args)]
#[command(after_help = "\
The rows are LINE ID FIRST-DAY DAYS RENEWALS EXPIRES, oldest first, and then MONTH YYYY-MM LINES.
With a --date before today, they describe the ledger as committed at the end of that day.

Examples:
  polexc history
  polexc history --details --date 2026-12-31
  polexc history --format html > history.html")]
pub struct HistoryCommand {
    /// Add the commits that added and renewed each line, and each month's additions and retirements
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    output: FormatArgs<DocumentFormat>,
    #[command(flatten)]
    date: DateArgs,
    #[command(flatten)]
    files: PolicyFileArgs,
    #[command(flatten)]
    timeouts: TimeoutArgs,
}

impl HistoryCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[&self.date, &self.files, &self.timeouts])?;
        let git = Git::open(config.overrides().timeouts.git)?;
        let mut report = build_history_report(&config, &git)?;
        output::print_raw(&report.format_report(self.output.format, self.details))?;
        if matches!(self.output.format, DocumentFormat::Text) && !self.details {
            report.notes.extend(report.describe_lapses());
        }
        output::print_notes(&report.notes);
        Ok(Outcome::Passed)
    }
}
