//! Positional alternatives to flags.

use std::path::PathBuf;

use chrono::NaiveDate;
use clap::Args;

use super::OverrideArgs;
use crate::{commands::config::ConfigOverrides, ledger::date::parse_date, report::parse_limit};

/// `LEDGER`, which overrides `--ledger` and its environment variable.
#[derive(Args)]
pub struct PositionalLedger {
    /// The same as --ledger
    #[arg(value_name = "LEDGER")]
    positional_ledger: Option<PathBuf>,
}

impl OverrideArgs for PositionalLedger {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.ledger_path = self
            .positional_ledger
            .clone()
            .or(overrides.ledger_path.take());
    }
}

/// `SCOPE`, which overrides `--scope` and its environment variable.
#[derive(Args)]
pub struct PositionalScope {
    /// The same as --scope
    #[arg(value_name = "SCOPE")]
    positional_scope: Option<PathBuf>,
}

impl OverrideArgs for PositionalScope {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.scope_path = self
            .positional_scope
            .clone()
            .or(overrides.scope_path.take());
    }
}

/// `DATE`, which overrides `--date`.
#[derive(Args)]
pub struct PositionalDate {
    /// The same as --date
    #[arg(value_name = "DATE", value_parser = parse_date)]
    positional_date: Option<NaiveDate>,
}

impl OverrideArgs for PositionalDate {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.date = self.positional_date.or(overrides.date);
    }
}

/// `LIMIT`, which overrides `--limit` and its environment variable.
#[derive(Args)]
pub struct PositionalLimit {
    /// The same as --limit
    #[arg(value_name = "LIMIT", value_parser = parse_limit, allow_negative_numbers = true)]
    positional_limit: Option<usize>,
}

impl OverrideArgs for PositionalLimit {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.limit = self.positional_limit.or(overrides.limit);
    }
}
