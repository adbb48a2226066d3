//! `polexc pin`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{
    Outcome,
    args::{FilterArgs, FormatArgs, InputArgs, PolicyArgs, resolve_config},
    output::{self, StderrReporter},
};
use crate::{
    commands::{
        pin::{PinOptions, format_unified_diff, image::pin_images, pin_workloads, write_edits},
        target::Target,
    },
    report::format::Format,
};

/// Find the digest and the version of each floating image, and write them to a repository; never
/// writes to the cluster
#[derive(Args)]
#[command(after_help = "\
Examples:
  polexc pin
  polexc pin shop/deployment/cart --write . --dry-run
  polexc pin shop/deployment/new --from . --write .
  polexc pin --image nginx:latest")]
pub struct PinCommand {
    /// The workloads to pin [default: all]
    #[arg(value_name = "NS/WORKLOAD")]
    targets: Vec<Target>,
    /// Edit the manifests, kustomizations and Helm values under this path
    #[arg(long, value_name = "PATH")]
    write: Option<PathBuf>,
    /// Print the edits as a diff instead of writing them
    #[arg(long, requires = "write")]
    dry_run: bool,
    /// The digest to select for a workload that runs mixed builds; may be repeated
    #[arg(long, value_name = "sha256:HEX")]
    digest: Vec<String>,
    /// Print this reference pinned, without reading a cluster or a repository; may be repeated
    #[arg(long, value_name = "REFERENCE", conflicts_with_all = ["targets", "write", "digest"])]
    image: Vec<String>,
    /// Keep the floating tag in front of the digest, instead of searching for a version tag
    #[arg(long)]
    keep_tag: bool,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    output: FormatArgs<Format>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    input: InputArgs,
}

impl PinCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = resolve_config(&[&self.policy, &self.input])?;
        let options = PinOptions {
            targets: self.targets,
            query: self.filter.build_query(&config),
            digests: self.digest,
            keeps_tag: self.keep_tag,
            repository_path: self.write,
            format: self.output.format,
        };
        let result = match self.image.is_empty() {
            true => pin_workloads(&config, &options, &StderrReporter)?,
            false => pin_images(
                &config,
                &self.image,
                self.keep_tag,
                options.format,
                &StderrReporter,
            ),
        };
        output::print_raw(&result.text)?;
        match &options.repository_path {
            Some(_) if self.dry_run => output::print_raw(&format_unified_diff(&result.plan))?,
            Some(path) => write_edits(&result.plan, path, &StderrReporter)?,
            None => {}
        }
        let outcome = Outcome::report_failures(result.failures);
        result
            .render_errors
            .map_or(Ok(outcome), |errors| Err(errors.into()))
    }
}
