//! Flags that select the content and the format of a report.

use std::str::FromStr;

use chrono::NaiveDate;
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use strum::VariantNames;

use super::OverrideArgs;
use crate::{
    commands::config::{ConfigOverrides, ResolvedConfig},
    ledger::date::parse_date,
    report::{ReportQuery, parse_limit},
    util::pattern::NamePattern,
    workload::namespace::parse_namespaces,
};

/// A format enum whose names are derived by strum.
pub trait OutputFormat:
    FromStr<Err = strum::ParseError> + VariantNames + Clone + Send + Sync + 'static
{
}

impl<F: FromStr<Err = strum::ParseError> + VariantNames + Clone + Send + Sync + 'static>
    OutputFormat for F
{
}

/// `--format`, restricted to the variants of `F`.
#[derive(Args)]
pub struct FormatArgs<F: OutputFormat> {
    /// The output format
    #[arg(
        long,
        env = "POLEXC_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    #[arg(value_parser = PossibleValuesParser::new(F::VARIANTS).try_map(|name| name.parse::<F>()))]
    pub format: F,
}

/// `--namespace` and `--team`.
#[derive(Args)]
pub struct FilterArgs {
    /// Only this namespace; it may end in *, and be repeated
    #[arg(long, short, value_name = "NAME", value_delimiter = ',', value_parser = parse_namespaces)]
    namespace: Vec<NamePattern>,
    /// Only this team's namespaces and lines
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
}

impl FilterArgs {
    pub fn build_query(&self, config: &ResolvedConfig) -> ReportQuery {
        ReportQuery {
            namespaces: self.namespace.clone(),
            team: self.team.as_ref().map(|team| team.to_lowercase()),
            ..config.build_query()
        }
    }
}

/// `--date`.
#[derive(Args)]
pub struct DateArgs {
    /// The evaluation date [default: today, UTC]
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = parse_date)]
    date: Option<NaiveDate>,
}

impl OverrideArgs for DateArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.date = self.date;
    }
}

/// `--limit`.
#[derive(Args)]
pub struct LimitArgs {
    /// The maximum debt [default: none]
    #[arg(long, env = "POLEXC_LIMIT", value_name = "N", value_parser = parse_limit)]
    #[arg(allow_negative_numbers = true)]
    limit: Option<usize>,
}

impl OverrideArgs for LimitArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.limit = self.limit;
    }
}
