//! Flags that select the policy files and override keys of `polexc.yaml`.

use std::path::PathBuf;

use clap::Args;

use super::OverrideArgs;
use crate::{
    commands::config::ConfigOverrides,
    image::parse_tag,
    ledger::entry::parse_cluster,
    util::pattern::NamePattern,
    workload::{judged_kinds::JudgedKind, namespace::parse_namespaces},
};

const POLICY_HEADING: &str = "Policy options";

/// The flags of a command that evaluates workloads.
#[derive(Args)]
pub struct PolicyArgs {
    #[command(flatten)]
    files: PolicyFileArgs,
    #[command(flatten)]
    cluster_name: ClusterNameArgs,
    #[command(flatten)]
    exclusions: ExclusionArgs,
    #[command(flatten)]
    floating_tags: FloatingTagArgs,
    #[command(flatten)]
    custom_kinds: CustomKindArgs,
}

impl OverrideArgs for PolicyArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        self.files.apply_to(overrides);
        self.cluster_name.apply_to(overrides);
        self.exclusions.apply_to(overrides);
        self.floating_tags.apply_to(overrides);
        self.custom_kinds.apply_to(overrides);
    }
}

/// `--config`, `--ledger` and `--scope`.
#[derive(Args)]
pub struct PolicyFileArgs {
    #[command(flatten)]
    settings: SettingsArgs,
    /// The ledger of exceptions: a file or a directory [default: exceptions.txt, or else exceptions/]
    #[arg(long, env = "POLEXC_LEDGER", value_name = "PATH", help_heading = POLICY_HEADING)]
    ledger: Option<PathBuf>,
    /// The file that lists the namespaces in scope [default: all but the excluded namespaces]
    #[arg(long, env = "POLEXC_SCOPE", value_name = "FILE", help_heading = POLICY_HEADING)]
    scope: Option<PathBuf>,
}

impl OverrideArgs for PolicyFileArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        self.settings.apply_to(overrides);
        overrides.ledger_path.clone_from(&self.ledger);
        overrides.scope_path.clone_from(&self.scope);
    }
}

/// `--config`.
#[derive(Args)]
pub struct SettingsArgs {
    /// The settings file [default: polexc.yaml, if it exists]
    #[arg(long, env = "POLEXC_CONFIG", value_name = "FILE", help_heading = POLICY_HEADING)]
    config: Option<PathBuf>,
}

impl OverrideArgs for SettingsArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.settings_path.clone_from(&self.config);
    }
}

/// `--cluster-name`.
#[derive(Args)]
pub struct ClusterNameArgs {
    /// The cluster's name in the ledger and in polexc.yaml [default: all that polexc.yaml lists]
    #[arg(long, env = "POLEXC_CLUSTER_NAME", value_name = "NAME")]
    #[arg(value_parser = parse_cluster, help_heading = POLICY_HEADING)]
    cluster_name: Option<String>,
}

impl OverrideArgs for ClusterNameArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.cluster_name.clone_from(&self.cluster_name);
    }
}

/// `--exclude-namespace`.
#[derive(Args)]
pub struct ExclusionArgs {
    /// A namespace that is never judged; it may end in * [default: the install's, or kube-system]
    #[arg(long, env = "POLEXC_EXCLUDE_NAMESPACE", value_name = "NAME")]
    #[arg(value_delimiter = ',', value_parser = parse_namespaces, help_heading = POLICY_HEADING)]
    exclude_namespace: Vec<NamePattern>,
}

impl OverrideArgs for ExclusionArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides
            .excluded_namespaces
            .clone_from(&self.exclude_namespace);
    }
}

/// `--floating-tag`.
#[derive(Args)]
pub struct FloatingTagArgs {
    /// A floating tag in addition to latest, such as main or *-dev [default: the install's]
    #[arg(long, env = "POLEXC_FLOATING_TAG", value_name = "TAG")]
    #[arg(value_delimiter = ',', value_parser = parse_tag, help_heading = POLICY_HEADING)]
    floating_tag: Vec<String>,
}

impl OverrideArgs for FloatingTagArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.floating_tags.clone_from(&self.floating_tag);
    }
}

/// `--custom-kind`.
#[derive(Args)]
pub struct CustomKindArgs {
    /// A custom kind to judge in addition to the default kinds
    #[arg(long, env = "POLEXC_CUSTOM_KIND", value_name = "GROUP/KIND/RESOURCE")]
    #[arg(value_delimiter = ',', help_heading = POLICY_HEADING)]
    custom_kind: Vec<JudgedKind>,
}

impl OverrideArgs for CustomKindArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides) {
        overrides.custom_kinds.clone_from(&self.custom_kind);
    }
}
