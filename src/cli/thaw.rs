//! `polexc thaw`.

use anyhow::{Context, Error, Result, ensure};
use chrono::TimeDelta;
use clap::Args;
use k8s_openapi::jiff::SignedDuration;

use super::{
    Outcome,
    args::{ClusterInputArgs, ClusterNameArgs, CustomKindArgs, SettingsArgs, resolve_config},
    output::{self},
};
use crate::{
    commands::thaw::{ThawReport, ThawTarget, thaw_target},
    ledger::workload_pattern::WorkloadPattern,
    policy::thaw::MAX_THAW_DURATION,
    util::text::quote_text,
    workload::namespace::parse_namespace,
};

/// Temporarily allow any update to a frozen workload, or reactivate a namespace's expired lines
#[derive(Args)]
#[command(after_help = "\
Examples:
  polexc thaw shop/deployment/cart --ticket INC-42
  polexc thaw shop/rollout/web --ticket INC-42 --for 30m
  polexc thaw ci --ticket INC-42")]
pub struct ThawCommand {
    /// The workload or the namespace, as a refusal names it
    #[arg(value_name = "NS[/KIND/NAME]", value_parser = parse_target)]
    target: ThawTarget,
    /// The ticket of the incident or change
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    ticket: String,
    /// The duration of the thaw, up to 12h
    #[arg(long = "for", value_name = "DURATION", default_value = "4h", value_parser = parse_duration)]
    duration: TimeDelta,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    cluster_name: ClusterNameArgs,
    #[command(flatten)]
    custom_kinds: CustomKindArgs,
    #[command(flatten)]
    cluster: ClusterInputArgs,
}

impl ThawCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[
            &self.settings,
            &self.cluster_name,
            &self.custom_kinds,
            &self.cluster,
        ])?;
        let ThawReport { id, thaw } =
            thaw_target(&config, &self.target, &self.ticket, self.duration)?;
        output::print_raw(&format!("THAWED {id} until {}\n", thaw.format_end()))?;
        output::print_note(
            "an update that drops the annotation ends the thaw, as a rollback or a GitOps sync may",
        );
        Ok(Outcome::Passed)
    }
}

fn parse_target(text: &str) -> Result<ThawTarget> {
    let (namespace, workload) = match text.split_once('/') {
        None => (text, None),
        Some((namespace, workload)) => {
            let workload = WorkloadPattern::parse_target(workload).map_err(Error::msg)?;
            ensure!(
                workload.kind.is_some() && !workload.name.is_prefix,
                "{} is not NS or NS/KIND/NAME",
                quote_text(text)
            );
            (namespace, Some(workload))
        }
    };
    Ok(ThawTarget {
        namespace: parse_namespace(namespace).map_err(Error::msg)?,
        workload,
    })
}

fn parse_duration(text: &str) -> Result<TimeDelta> {
    const EXPECTED: &str = "expected a duration such as 30m or 4h, up to 12h";
    let seconds = text.parse::<SignedDuration>().context(EXPECTED)?.as_secs();
    ensure!(
        (1..=MAX_THAW_DURATION.num_seconds()).contains(&seconds),
        EXPECTED
    );
    Ok(TimeDelta::seconds(seconds))
}
