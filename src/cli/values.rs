//! `polexc values`.

use anyhow::Result;
use clap::Args;

use super::{
    Outcome,
    args::{LimitArgs, PolicyArgs, resolve_config},
    output::{self, StderrReporter},
};
use crate::commands::values::build_chart_values;

/// Validate the settings, the scope and the ledger, and print them as values for the chart
#[derive(Args)]
#[command(after_help = "\
Examples:
  polexc values --cluster-name prod | helm upgrade polexc charts/polexc -n polexc -f install.yaml -f -")]
pub struct ValuesCommand {
    #[command(flatten)]
    limit: LimitArgs,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl ValuesCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[&self.limit, &self.policy])?;
        let values = build_chart_values(&config, &StderrReporter)?;
        output::print_raw(&format!("{values:#}\n"))?;
        Ok(Outcome::Passed)
    }
}
