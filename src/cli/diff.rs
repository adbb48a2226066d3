//! `polexc diff`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{
    Outcome,
    args::{
        DateArgs, FormatArgs, LimitArgs, ManifestArgs, PolicyArgs, TimeoutArgs, resolve_config,
    },
    output::{self},
};
use crate::{
    commands::diff::{compare_with_base, format::DiffFormat},
    report::debt::Gate,
};

/// The gate for a pull request: fail only on regressions from the merge base; needs git and no
/// cluster
#[derive(Args)]
#[command(after_help = "\
Examples:
  polexc diff origin/main
  polexc diff origin/main clusters/prod --format github
  polexc diff origin/main --format markdown >> \"$GITHUB_STEP_SUMMARY\"")]
pub struct DiffCommand {
    /// The target branch or commit; the working tree is compared with the merge base of it and HEAD
    #[arg(value_name = "BASE")]
    base: String,
    /// Files, directories, kustomizations or charts [default: each cluster's from, or else .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    output: FormatArgs<DiffFormat>,
    #[command(flatten)]
    date: DateArgs,
    #[command(flatten)]
    limit: LimitArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    manifests: ManifestArgs,
    #[command(flatten)]
    timeouts: TimeoutArgs,
}

impl DiffCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[
            &self.date,
            &self.limit,
            &self.policy,
            &self.manifests,
            &self.timeouts,
        ])?;
        let format = self.output.format;
        let report = compare_with_base(&config, &self.base, &self.paths)?;
        output::print_report(&report.format_report(format), format == DiffFormat::Text)?;
        // A terminal and a CI log show both streams, so neither repeats the other.
        let (notes, failures) = match format {
            DiffFormat::Text => (&report.notes[..], report.get_limit_failures()),
            DiffFormat::Github => (&[][..], &[][..]),
            DiffFormat::Json | DiffFormat::Markdown => (&report.notes[..], &report.failures[..]),
        };
        output::print_notes(notes);
        Outcome::report_failures(failures);
        report.private_errors.into_result(())?;
        Ok(match report.gate {
            Gate::Ok => Outcome::Passed,
            Gate::Fail => Outcome::Failed,
        })
    }
}
