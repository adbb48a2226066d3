//! Flags that control how clusters and manifests are read.

use std::path::PathBuf;

use clap::Args;

use super::OverrideArgs;
use crate::{
    commands::config::{ConfigOverrides, DEFAULT_NAMESPACE, ManifestOptions},
    util::timeouts::Timeouts,
    workload::namespace::parse_namespace,
};

const MANIFEST_HEADING: &str = "Manifest options";
const CLUSTER_HEADING: &str = "Cluster options";

/// The flags of a command that reads either clusters or manifests.
#[derive(Args)]
pub struct InputArgs {
    #[command(flatten)]
    manifests: ManifestArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    timeouts: TimeoutArgs,
}

impl OverrideArgs for InputArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        self.manifests.apply_to(overrides);
        self.connection.apply_to(overrides);
        self.timeouts.apply_to(overrides);
    }
}

/// The flags of a command that cannot read manifests instead of a cluster.
#[derive(Args)]
pub struct ClusterInputArgs {
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    timeouts: TimeoutArgs,
    // Parsed so that the command fails, instead of contacting a cluster, while `POLEXC_FROM` is set.
    #[arg(long, env = "POLEXC_FROM", hide = true)]
    from: Vec<PathBuf>,
}

impl OverrideArgs for ClusterInputArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        self.connection.apply_to(overrides);
        self.timeouts.apply_to(overrides);
        overrides.manifests.paths.clone_from(&self.from);
    }
}

/// The flags that control how manifests are read.
#[derive(Args)]
pub struct ManifestArgs {
    /// Read manifests instead of a cluster: a file, a directory, or - for standard input
    #[arg(long, env = "POLEXC_FROM", value_name = "PATH", help_heading = MANIFEST_HEADING)]
    from: Vec<PathBuf>,
    /// Skip the files that match this .gitignore pattern; may be repeated
    #[arg(long, value_name = "GLOB", help_heading = MANIFEST_HEADING)]
    exclude: Vec<String>,
    /// Fail if part of a repository could not be judged, or has a floating image in a kind that is not judged
    #[arg(long, help_heading = MANIFEST_HEADING)]
    strict: bool,
    /// The namespace of manifests that specify none
    #[arg(long, env = "POLEXC_DEFAULT_NAMESPACE", value_name = "NAME")]
    #[arg(default_value = DEFAULT_NAMESPACE, value_parser = parse_namespace, help_heading = MANIFEST_HEADING)]
    default_namespace: String,
    /// Open no connection, and use the last resolution of each remote source
    #[arg(long, env = "POLEXC_OFFLINE", value_parser = clap::builder::FalseyValueParser::new(), help_heading = MANIFEST_HEADING)]
    offline: bool,
    /// The directory for fetched sources and renders [default: polexc in the user's cache directory]
    #[arg(long, env = "POLEXC_CACHE_DIR", value_name = "DIR", help_heading = MANIFEST_HEADING)]
    cache_dir: Option<PathBuf>,
    /// Let manifests reference files under this directory, outside the repository; may be repeated
    #[arg(long, value_name = "DIR", help_heading = MANIFEST_HEADING)]
    allow_path: Vec<PathBuf>,
    /// Run the entries of manifests.commands, which are not confined
    #[arg(long, help_heading = MANIFEST_HEADING)]
    allow_commands: bool,
}

impl OverrideArgs for ManifestArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.manifests = ManifestOptions {
            paths: self.from.clone(),
            exclude_globs: self.exclude.clone(),
            is_strict: self.strict,
            default_namespace: self.default_namespace.clone(),
            is_offline: self.offline,
            cache_directory: self.cache_dir.clone(),
            allowed_paths: self.allow_path.clone(),
            allows_commands: self.allow_commands,
        };
    }
}

/// `--kubeconfig` and `--context`.
#[derive(Args)]
pub struct ConnectionArgs {
    /// The kubeconfig file, as in kubectl
    #[arg(long, value_name = "FILE", help_heading = CLUSTER_HEADING)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context, as in kubectl
    #[arg(long, value_name = "NAME", help_heading = CLUSTER_HEADING)]
    context: Option<String>,
}

impl OverrideArgs for ConnectionArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.kubeconfig.clone_from(&self.kubeconfig);
        overrides.context.clone_from(&self.context);
    }
}

/// `--timeout`.
#[derive(Args)]
pub struct TimeoutArgs {
    /// Override timeouts, as in api=30,stale=120; docs/operations.md lists them
    #[arg(long, env = "POLEXC_TIMEOUT", value_name = "NAME=SECONDS")]
    timeout: Option<Timeouts>,
}

impl OverrideArgs for TimeoutArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.timeouts = self.timeout.unwrap_or_default();
    }
}
