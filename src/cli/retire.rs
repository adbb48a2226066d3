//! `polexc retire`.

use anyhow::Result;
use clap::{ArgGroup, Args};

use super::{
    Outcome,
    args::{DateArgs, InputArgs, PolicyArgs, resolve_config},
    output::{self, StderrReporter},
};
use crate::commands::{
    retire::{RetireOptions, retire_selected_entries},
    target::Target,
};

/// Move lines from the ledger file to retired.txt, or from a ledger directory to its retired/
#[derive(Args)]
// `--unused` renders each cluster's `from`, and rejects `--from`.
#[command(mut_arg("from", |argument| argument.hide(true)))]
#[command(group = ArgGroup::new("selection").required(true).multiple(true), after_help = "\
Examples:
  polexc retire shop/deployment/cart
  polexc retire --expired
  polexc retire --unused --team shop --dry-run")]
pub struct RetireCommand {
    /// Lines to retire, as expiry prints them; the @REPOSITORY part is optional
    #[arg(value_name = "NS/WORKLOAD", group = "selection")]
    targets: Vec<Target>,
    /// Retire every expired line
    #[arg(long, group = "selection")]
    expired: bool,
    /// Retire every line that is confirmed UNUSED or ORPHAN in all clusters that it applies to, and that the manifests under their from do not need
    #[arg(long, group = "selection")]
    unused: bool,
    /// Only this team's lines; --unused then reads only its namespaces
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Print the result without writing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    date: DateArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    input: InputArgs,
}

impl RetireCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[&self.date, &self.policy, &self.input])?;
        let options = RetireOptions {
            targets: self.targets,
            expired: self.expired,
            unused: self.unused,
            team: self.team,
            dry_run: self.dry_run,
        };
        let report = retire_selected_entries(&config, &options, &StderrReporter)?;
        let rows = report.entry_ids.iter().map(|id| format!("RETIRE {id}\n"));
        output::print_raw(&rows.collect::<String>())?;
        output::print_notes(&report.notes);
        Ok(Outcome::Passed)
    }
}
