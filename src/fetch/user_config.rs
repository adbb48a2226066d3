//! Locates the user's Docker and Helm configuration.

use std::{env, path::PathBuf};

/// The default value names no files.
#[derive(Clone, Debug, Default)]
pub struct UserConfig {
    /// Files in Docker's `config.json` format, in descending precedence.
    pub registry_config_paths: Vec<PathBuf>,
    /// Helm's `repositories.yaml`.
    pub helm_repositories_path: Option<PathBuf>,
    /// Trusted for HTTP and OCI sources, in addition to the system's CAs and `SSL_CERT_FILE`.
    pub ca_file: Option<PathBuf>,
}

impl UserConfig {
    /// Uses the variables and defaults of Docker and Helm. Reads no file.
    pub fn read_environment() -> Self {
        let get_path = |name| {
            env::var_os(name)
                .filter(|it| !it.is_empty())
                .map(PathBuf::from)
        };
        let join_home = |path| env::home_dir().map(|home| home.join(path));
        let config_name = if cfg!(target_os = "macos") {
            "Library/Preferences"
        } else {
            ".config"
        };
        let config_home = get_path("XDG_CONFIG_HOME").or_else(|| join_home(config_name));
        let helm_home = get_path("HELM_CONFIG_HOME").or(config_home.map(|it| it.join("helm")));
        let join_helm_home = |path| helm_home.as_ref().map(|home| home.join(path));
        let docker_home = get_path("DOCKER_CONFIG").or_else(|| join_home(".docker"));
        let registry_config_paths = [
            get_path("HELM_REGISTRY_CONFIG").or_else(|| join_helm_home("registry/config.json")),
            docker_home.map(|it| it.join("config.json")),
        ];
        Self {
            registry_config_paths: registry_config_paths.into_iter().flatten().collect(),
            helm_repositories_path: get_path("HELM_REPOSITORY_CONFIG")
                .or_else(|| join_helm_home("repositories.yaml")),
            ca_file: None,
        }
    }
}
