//! `polexc init`.

use anyhow::{Result, ensure};
use clap::Args;

use super::{
    Outcome,
    args::{DateArgs, FilterArgs, InputArgs, PolicyArgs, resolve_config},
    output::{self, StderrReporter},
};
use crate::{
    commands::init::{InitOptions, draft_ledger},
    ledger::draft::UNKNOWN_TICKET,
    util::text::escape_control_characters,
};

/// Draft one narrow ledger line for each unmanaged violation
#[derive(Args)]
#[command(after_help = "\
Examples:
  polexc init --write --owner platform --ticket OPS-1
  polexc init --write --ticket OPS-1 --from .
  polexc init --namespace shop --owner team-shop --ticket SHOP-7")]
pub struct InitCommand {
    /// The owner of the new lines [default: the namespace's team, or unassigned]
    #[arg(long, value_parser = parse_field)]
    owner: Option<String>,
    /// The ticket of the new lines
    #[arg(long, default_value = UNKNOWN_TICKET, value_parser = parse_field)]
    ticket: String,
    /// Append the lines to the ledger, each to its team's file, instead of printing them
    #[arg(long)]
    write: bool,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    date: DateArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    input: InputArgs,
}

impl InitCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[&self.date, &self.policy, &self.input])?;
        let options = InitOptions {
            owner: self.owner,
            ticket: self.ticket,
            write: self.write,
            query: self.filter.build_query(&config),
        };
        let report = draft_ledger(&config, options, &StderrReporter)?;
        output::print_raw(&report.text)?;
        output::print_notes(&report.notes);
        Ok(Outcome::Passed)
    }
}

fn parse_field(text: &str) -> Result<String> {
    let is_valid =
        !text.trim().is_empty() && !text.contains('|') && escape_control_characters(text) == text;
    ensure!(is_valid, "expected one line of text without |");
    Ok(text.trim().to_owned())
}
