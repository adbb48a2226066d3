//! Merges flags and environment variables with `polexc.yaml`, and loads the policy.

use std::path::{Path, PathBuf};

use chrono::NaiveDate;

use crate::{
    config::{
        SETTINGS_FILE, Settings,
        files::{PolicyFiles, is_ledger_directory, read_source},
        sources::{LEDGER_DIRECTORY, LEDGER_FILE},
    },
    git::ignored::find_git_root,
    gitops::paths::canonicalize_path,
    image::FloatingTags,
    policy::{ExemptionSource, Policy, config::PolicyConfig},
    report::ReportQuery,
    util::{
        clock::Clock,
        diagnostic::{Diagnostic, Diagnostics},
        file_writer::WriteError,
        pattern::NamePattern,
        text::{escape_control_characters, format_list},
        timeouts::Timeouts,
        write_boundary::WriteBoundary,
    },
    workload::judged_kinds::JudgedKind,
};

pub const DEFAULT_NAMESPACE: &str = "default";

/// Values from flags and environment variables. Each overrides the same key of `polexc.yaml`.
#[derive(Clone, Default)]
pub struct ConfigOverrides {
    pub settings_path: Option<PathBuf>,
    pub ledger_path: Option<PathBuf>,
    pub scope_path: Option<PathBuf>,
    pub excluded_namespaces: Vec<NamePattern>,
    pub floating_tags: Vec<String>,
    pub custom_kinds: Vec<JudgedKind>,
    pub cluster_name: Option<String>,
    pub limit: Option<usize>,
    pub date: Option<NaiveDate>,
    pub manifests: ManifestOptions,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub timeouts: Timeouts,
}

impl ConfigOverrides {
    /// Formats the flags that determine which images of a repository float, each after a space.
    pub fn format_manifest_flags(&self) -> String {
        let options = &self.manifests;
        let format_path = |path: &PathBuf| path.display().to_string();
        let namespace = Some(&options.default_namespace).filter(|it| *it != DEFAULT_NAMESPACE);
        let flags = [
            (
                "config",
                Vec::from_iter(self.settings_path.iter().map(format_path)),
            ),
            ("cluster-name", Vec::from_iter(self.cluster_name.clone())),
            ("floating-tag", self.floating_tags.clone()),
            (
                "exclude-namespace",
                Vec::from_iter(self.excluded_namespaces.iter().map(ToString::to_string)),
            ),
            (
                "custom-kind",
                Vec::from_iter(self.custom_kinds.iter().map(ToString::to_string)),
            ),
            ("default-namespace", Vec::from_iter(namespace.cloned())),
            ("exclude", options.exclude_globs.clone()),
            (
                "allow-path",
                Vec::from_iter(options.allowed_paths.iter().map(format_path)),
            ),
        ];
        let mut text = String::new();
        for (name, values) in flags {
            text.extend(
                values
                    .iter()
                    .map(|it| format!(" --{name}={}", shell_words::quote(it))),
            );
        }
        text.extend(options.allows_commands.then_some(" --allow-commands"));
        escape_control_characters(&text).into_owned()
    }
}

/// Controls how manifests are read.
#[derive(Clone)]
pub struct ManifestOptions {
    /// If not empty, these are read instead of a cluster.
    pub paths: Vec<PathBuf>,
    pub exclude_globs: Vec<String>,
    pub is_strict: bool,
    pub default_namespace: String,
    pub is_offline: bool,
    pub cache_directory: Option<PathBuf>,
    pub allowed_paths: Vec<PathBuf>,
    pub allows_commands: bool,
}

impl Default for ManifestOptions {
    fn default() -> Self {
        Self {
            paths: Vec::new(),
            exclude_globs: Vec::new(),
            is_strict: false,
            default_namespace: DEFAULT_NAMESPACE.to_owned(),
            is_offline: false,
            cache_directory: None,
            allowed_paths: Vec::new(),
            allows_commands: false,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    InvalidSettings(#[from] Diagnostic),
    #[error(
        "there is no cluster {name}; the clusters are {}",
        format_list(known_names, 20)
    )]
    UnknownCluster {
        name: String,
        known_names: Vec<String>,
    },
}

/// The configuration of one command invocation.
#[derive(Clone, Default)]
pub struct ResolvedConfig {
    pub(super) overrides: ConfigOverrides,
    pub(super) settings: Settings,
    pub(super) settings_path: Option<PathBuf>,
    /// Empty, except for the exported merge base that `diff` reads.
    pub(super) working_directory: PathBuf,
    pub(super) date: NaiveDate,
}

impl ResolvedConfig {
    pub fn resolve(overrides: ConfigOverrides) -> Result<Self, ConfigError> {
        Self::resolve_in_directory(PathBuf::new(), overrides)
    }

    pub(super) fn resolve_in_directory(
        working_directory: PathBuf,
        overrides: ConfigOverrides,
    ) -> Result<Self, ConfigError> {
        let find_default_path =
            || find_settings_file(&working_directory, overrides.ledger_path.is_some());
        let settings_path = overrides.settings_path.clone().or_else(find_default_path);
        let settings = match &settings_path {
            Some(path) => Settings::parse(&read_source(path)?)?,
            None => Settings::default(),
        };
        if let Some(name) = &overrides.cluster_name
            && !settings.clusters.is_empty()
            && !settings.clusters.contains_key(name)
        {
            return Err(ConfigError::UnknownCluster {
                name: name.clone(),
                known_names: settings.clusters.keys().cloned().collect(),
            });
        }
        Ok(Self {
            date: overrides.date.unwrap_or_else(|| Clock::SYSTEM.today()),
            overrides,
            settings,
            settings_path,
            working_directory,
        })
    }

    pub fn overrides(&self) -> &ConfigOverrides {
        &self.overrides
    }

    pub fn manifests(&self) -> &ManifestOptions {
        &self.overrides.manifests
    }

    /// Whether `--from` replaces the cluster.
    pub fn is_from_manifests(&self) -> bool {
        !self.manifests().paths.is_empty()
    }

    /// Returns the directory that paths in the settings are relative to.
    pub fn get_settings_directory(&self) -> &Path {
        self.settings_path
            .as_deref()
            .and_then(Path::parent)
            .unwrap_or(&self.working_directory)
    }

    pub fn get_ledger_path(&self) -> PathBuf {
        self.overrides
            .ledger_path
            .clone()
            .unwrap_or_else(|| self.get_default_ledger_path())
    }

    /// Returns the ledger path that applies without `--ledger`.
    pub fn get_default_ledger_path(&self) -> PathBuf {
        if let Some(path) = &self.settings.ledger_path {
            return self.get_settings_directory().join(path);
        }
        let [file, directory] =
            [LEDGER_FILE, LEDGER_DIRECTORY].map(|name| self.get_settings_directory().join(name));
        // An unrelated directory may have the same name.
        let is_ledger = self.settings.teams.is_some() || is_ledger_directory(&directory);
        if is_ledger && file.symlink_metadata().is_err() {
            directory
        } else {
            file
        }
    }

    pub fn has_ledger(&self) -> bool {
        self.overrides.ledger_path.is_some()
            || self.settings.ledger_path.is_some()
            || self.get_ledger_path().symlink_metadata().is_ok()
    }

    /// Returns the boundary for writes by `init` and `retire`. Only flags and environment variables
    /// are trusted to name a path. A ledger path in the settings is repository content, like a
    /// symlink, so it is confined to the boundary of the settings file.
    pub fn find_ledger_boundary(&self) -> Result<WriteBoundary, WriteError> {
        let trusted_path = self
            .overrides
            .ledger_path
            .clone()
            .or_else(|| self.settings_path.clone());
        WriteBoundary::new(
            &trusted_path.unwrap_or_else(|| self.get_ledger_path()),
            "--ledger",
        )
    }

    pub fn get_policy_files(&self, include_ledger: bool) -> PolicyFiles {
        let get_configured_scope = || {
            Some(
                self.get_settings_directory()
                    .join(self.settings.scope_path.as_ref()?),
            )
        };
        PolicyFiles {
            ledger: include_ledger.then(|| self.get_ledger_path()),
            scope: self
                .overrides
                .scope_path
                .clone()
                .or_else(get_configured_scope),
            settings: self.settings_path.clone(),
        }
    }

    /// Returns the policy that the ledger and the scope are loaded into.
    pub fn build_base_policy(&self) -> Policy {
        Policy {
            limit: self.overrides.limit,
            config: self.build_policy_config(),
            ..Policy::default()
        }
    }

    /// Fails if the ledger does not exist.
    pub fn load_policy(&self) -> Result<Policy, Diagnostics> {
        self.build_base_policy()
            .load_sources(&self.get_policy_files(true).read_sources()?)
    }

    pub fn load_policy_without_ledger(
        &self,
        exemption_source: ExemptionSource,
    ) -> Result<Policy, Diagnostics> {
        let base_policy = Policy {
            exemption_source,
            ..self.build_base_policy()
        };
        base_policy.load_sources(&self.get_policy_files(false).read_sources()?)
    }

    /// Takes exemptions from `fallback` if there is no ledger.
    pub fn load_policy_or(&self, fallback: ExemptionSource) -> Result<Policy, Diagnostics> {
        if self.has_ledger() {
            self.load_policy()
        } else {
            self.load_policy_without_ledger(fallback)
        }
    }

    pub fn get_floating_tags(&self) -> Option<Vec<String>> {
        override_list(&self.overrides.floating_tags, &self.settings.floating_tags)
    }

    pub fn get_excluded_namespaces(&self) -> Option<Vec<NamePattern>> {
        override_list(
            &self.overrides.excluded_namespaces,
            &self.settings.exclude_namespaces,
        )
    }

    pub fn get_custom_kinds(&self) -> Option<Vec<JudgedKind>> {
        override_list(&self.overrides.custom_kinds, &self.settings.custom_kinds)
    }

    pub fn build_policy_config(&self) -> PolicyConfig {
        let mut defaults = PolicyConfig::default();
        defaults
            .kinds
            .add_kinds(self.get_custom_kinds().unwrap_or_default());
        PolicyConfig {
            floating_tags: FloatingTags(self.get_floating_tags().unwrap_or_default()),
            excluded_namespaces: self
                .get_excluded_namespaces()
                .unwrap_or(defaults.excluded_namespaces),
            trusted_users: self.settings.trust_users.clone().unwrap_or_default(),
            restore_users: self
                .settings
                .restore_users
                .clone()
                .unwrap_or(defaults.restore_users),
            cluster: self.overrides.cluster_name.clone(),
            help_url: self.settings.help_url.clone().filter(|url| !url.is_empty()),
            kinds: defaults.kinds,
        }
    }

    /// Returns the unfiltered query for the configured date and limit.
    pub fn build_query(&self) -> ReportQuery {
        ReportQuery {
            limit: self.overrides.limit,
            ..ReportQuery::from_date(self.date)
        }
    }

    /// For commands that write, where an unintended `--date` has a lasting effect.
    pub(super) fn warn_if_date_is_not_today(&self, reporter: &dyn super::Reporter) {
        let today = Clock::SYSTEM.today();
        if let Some(date) = self.overrides.date.filter(|date| *date != today) {
            reporter.report_warning(&format!(
                "acting as of {date}, which is not today ({today})"
            ));
        }
    }
}

/// Searches `directory`, and then its parents up to the git top level. A ledger ends the search, because the settings
/// further up belong to another one.
fn find_settings_file(directory: &Path, has_ledger_flag: bool) -> Option<PathBuf> {
    let absolute = canonicalize_path(directory);
    let depth =
        find_git_root(&absolute).map_or(0, |root| absolute.trim_prefix(root).iter().count());
    let mut directory = directory.to_owned();
    for _ in 0..=depth {
        let has_file = |name| directory.join(name).symlink_metadata().is_ok();
        if has_file(SETTINGS_FILE) {
            return Some(directory.join(SETTINGS_FILE));
        }
        if has_ledger_flag
            || has_file(LEDGER_FILE)
            || is_ledger_directory(&directory.join(LEDGER_DIRECTORY))
        {
            break;
        }
        directory.push("..");
    }
    None
}

fn override_list<T: Clone>(flag_values: &[T], setting: &Option<Vec<T>>) -> Option<Vec<T>> {
    if flag_values.is_empty() {
        setting.clone()
    } else {
        Some(flag_values.to_vec())
    }
}
