//! `polexc.yaml`: the settings shared by the CLI and the server. The chart accepts the same keys.

pub mod config_map;
pub mod files;
pub mod sources;
pub mod teams;
pub mod validation;

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_saphyr::UserMessageFormatter;

use self::teams::Teams;
use crate::{
    util::{
        diagnostic::Diagnostic,
        pattern::NamePattern,
        source_file::{SourceFile, decode_text},
        text::{quote_text, truncate_text},
    },
    workload::judged_kinds::JudgedKind,
};

pub const SETTINGS_FILE: &str = "polexc.yaml";
pub const DEFAULT_MAX_AGE_DAYS: u32 = 365;

/// The file's content. Every key is optional, and paths are relative to the file.
#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub ledger_path: Option<PathBuf>,
    pub scope_path: Option<PathBuf>,
    pub limit: Option<usize>,
    #[serde(deserialize_with = "validation::deserialize_tags")]
    pub floating_tags: Option<Vec<String>>,
    #[serde(deserialize_with = "validation::deserialize_exclusions")]
    pub exclude_namespaces: Option<Vec<NamePattern>>,
    pub trust_users: Option<Vec<String>>,
    pub restore_users: Option<Vec<String>>,
    #[serde(deserialize_with = "validation::deserialize_kinds")]
    pub custom_kinds: Option<Vec<JudgedKind>>,
    pub help_url: Option<String>,
    pub max_age_days: Option<u32>,
    pub teams: Option<Teams>,
    #[serde(deserialize_with = "validation::deserialize_named_map")]
    pub clusters: BTreeMap<String, ClusterSettings>,
    pub manifests: Option<ManifestSettings>,
    /// A URL or a directory for each URL prefix.
    pub mirrors: Option<BTreeMap<String, String>>,
}

/// The settings of one cluster.
#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterSettings {
    /// The kubeconfig context. Defaults to the cluster name.
    pub context: Option<String>,
    pub from: Vec<PathBuf>,
    /// The cap on this cluster's debt.
    pub limit: Option<usize>,
    /// What a chart sees as `.Capabilities`.
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
}

/// The settings for reading a repository.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ManifestSettings {
    pub exclude: Vec<String>,
    pub charts: Vec<ChartSettings>,
    pub commands: Vec<CommandSettings>,
}

/// A program whose standard output stands for the files under `path`.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct CommandSettings {
    pub path: PathBuf,
    pub run: Vec<String>,
    pub cluster: Option<String>,
}

/// One release of a chart.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ChartSettings {
    pub path: PathBuf,
    pub release: Option<String>,
    pub namespace: Option<String>,
    #[serde(default)]
    pub values: Vec<PathBuf>,
    pub cluster: Option<String>,
}

impl Settings {
    pub fn parse(source: &SourceFile) -> Result<Self, Diagnostic> {
        let text = decode_text(&source.name, &source.bytes)?;
        let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
        let settings: Option<Self> =
            serde_saphyr::from_str_with_options(&text, options).map_err(|error| {
                let line = error.location().map(|location| location.line() as usize);
                let message = error.render_with_formatter(&UserMessageFormatter);
                // The parser names only the Rust type.
                let message =
                    ["invalid u64", "invalid u32"]
                        .iter()
                        .fold(message, |message, text| {
                            message.replace(
                                text,
                                "expected a whole number that is not negative or quoted",
                            )
                        });
                Diagnostic::new(&source.name, line, truncate_text(&message, 400))
            })?;
        let settings = settings.unwrap_or_default();
        let charts = settings
            .manifests
            .iter()
            .flat_map(|manifests| &manifests.charts);
        let commands = settings
            .manifests
            .iter()
            .flat_map(|manifests| &manifests.commands);
        let mut clusters = charts
            .map(|it| &it.cluster)
            .chain(commands.map(|it| &it.cluster))
            .flatten();
        if let Some(unknown) = clusters.find(|name| !settings.clusters.contains_key(*name)) {
            let message = format!(
                "a chart is for the cluster {}, which clusters does not list",
                quote_text(unknown)
            );
            return Err(Diagnostic::new(&source.name, None, message));
        }
        Ok(settings)
    }

    /// The maximum lifetime of an entry of `team`, counted from its first day.
    pub fn get_max_age_days(&self, team: Option<&str>) -> Option<u32> {
        let team = self
            .teams
            .as_ref()
            .zip(team)
            .and_then(|(teams, name)| teams.get(name));
        team.and_then(|team| team.max_age_days)
            .or(self.max_age_days)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Settings, Diagnostic> {
        Settings::parse(&SourceFile {
            name: SETTINGS_FILE.into(),
            bytes: text.into(),
        })
    }

    #[test]
    fn empty_file_parses_to_defaults() {
        for text in [
            "",
            "# nothing yet\n",
            "\u{feff}floatingTags:\r\nteams:\r\nclusters:\r\n",
        ] {
            assert!(parse(text).unwrap().floating_tags.is_none(), "{text:?}");
        }
    }

    #[test]
    fn invalid_key_or_value_reports_its_line() {
        for (second_line, message) in [
            ("limt: 3", "limt"),
            ("limit: 4", "limit"),
            ("maxAgeDays: -1", "whole number"),
            ("maxAgeDays: '90'", "whole number"),
            ("floatingTags: ['a:b']", "not an image tag"),
            ("excludeNamespaces: ['*']", "needs a prefix"),
            (
                "customKinds: [{group: apps, kind: X, resource: xs}]",
                "not a custom kind",
            ),
            (
                "teams: {a: {namespaces: [x]}, b: {namespaces: [x]}}",
                "both",
            ),
            ("teams: {a/b: {namespaces: [x]}}", "a/b"),
            ("teams: {a: {namespace: [x]}}", "namespace"),
        ] {
            let diagnostic = parse(&format!("limit: 1\n{second_line}\n")).unwrap_err();
            assert!(
                diagnostic.line == Some(2) && diagnostic.message.contains(message),
                "{second_line}: {diagnostic}"
            );
        }
    }
}
