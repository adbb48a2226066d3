//! `polexc check`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::{
    Outcome,
    args::{DateArgs, FormatArgs, ManifestArgs, PolicyArgs, TimeoutArgs, resolve_config},
    output::{self, StderrReporter},
};
use crate::commands::check::{CheckFormat, check_manifests, evaluate_result};

/// Evaluate manifests as admission would on creation, and report files and lines; needs no cluster
#[derive(Args)]
#[command(after_help = "\
Examples:
  polexc check .
  polexc check . --exclude 'third_party/**' --strict
  helm template shop charts/shop | polexc check - --default-namespace shop
  kustomize build overlays/prod | polexc check - --format sarif > polexc.sarif")]
pub struct CheckCommand {
    /// Files, directories, kustomizations, charts, or - for standard input [default: each cluster's
    /// from]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only the workloads in this team's namespaces
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    #[command(flatten)]
    output: FormatArgs<CheckFormat>,
    #[command(flatten)]
    date: DateArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    manifests: ManifestArgs,
    #[command(flatten)]
    timeouts: TimeoutArgs,
}

impl CheckCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[&self.date, &self.policy, &self.manifests, &self.timeouts])?;
        let format = self.output.format;
        let report = check_manifests(&config, &self.paths, self.team.as_deref())?;
        output::print_report(&report.format_report(format), format == CheckFormat::Text)?;
        output::print_notes(report.unjudged.format_summary());
        if let Some(errors) = report.private_errors {
            bail!(errors);
        }
        Ok(Outcome::report_failures(evaluate_result(
            &config,
            &report,
            &StderrReporter,
        )))
    }
}
