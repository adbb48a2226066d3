//! `polexc verify`.

use anyhow::Result;
use clap::Args;

use super::{
    Outcome,
    args::{ClusterInputArgs, FilterArgs, FormatArgs, PolicyArgs, resolve_config},
    output::{self, StderrReporter},
};
use crate::{commands::verify::verify_enforcement, report::format::Format};

/// Verify with server-side dry runs that every enforced namespace refuses floating images
#[derive(Args)]
#[command(after_help = "Examples:\n  polexc verify\n  polexc verify --namespace shop --details")]
pub struct VerifyCommand {
    #[command(flatten)]
    filter: FilterArgs,
    /// Also show the dry runs that passed
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    output: FormatArgs<Format>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    cluster: ClusterInputArgs,
}

impl VerifyCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[&self.policy, &self.cluster])?;
        let report =
            verify_enforcement(&config, &self.filter.build_query(&config), &StderrReporter)?;
        let format = self.output.format;
        output::print_report(
            &report.format_report(format, self.details),
            format == Format::Text,
        )?;
        report.ensure_conclusive()?;
        Ok(Outcome::report_failures(&report.failures))
    }
}
