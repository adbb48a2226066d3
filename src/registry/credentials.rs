//! Reads registry credentials from files in Docker's `config.json` format, and from their helpers.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use super::RegistryError;
use crate::util::{http::format_basic_authorization, process::Process};

const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";
const MAX_HELPER_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) enum Credential {
    /// The value of an `Authorization` header.
    Basic(String),
    /// An OAuth 2 refresh token.
    IdentityToken(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DockerConfig {
    auths: Option<BTreeMap<String, AuthEntry>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AuthEntry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperOutput {
    username: String,
    secret: String,
}

/// Returns the credential for `host` from the first of `config_paths` that has one.
pub(super) fn find_credential(
    config_paths: &[PathBuf],
    host: &str,
    timeout: Duration,
) -> Result<Option<Credential>, RegistryError> {
    let host = normalize_host(host);
    let mut helper_error = None;
    for path in config_paths {
        let config = read_config(path)?;
        let helper = find_host_entry(config.cred_helpers, host).or(config.creds_store);
        if let Some(helper) = helper.filter(|name| !name.is_empty()) {
            match run_helper(&helper, host, timeout) {
                Ok(None) => {}
                Err(error) => helper_error = Some(error),
                credential => return credential,
            }
        }
        if let Some(credential) = find_host_entry(config.auths, host).and_then(decode_entry) {
            return Ok(Some(credential));
        }
    }
    helper_error.map_or(Ok(None), Err)
}

fn read_config(path: &Path) -> Result<DockerConfig, RegistryError> {
    let content = fs::read(path).unwrap_or_default();
    if content.trim_ascii().is_empty() {
        return Ok(DockerConfig::default());
    }
    // The parser's message can quote a secret, so only its position is kept.
    serde_json::from_slice(&content).map_err(|error| RegistryError::InvalidConfig {
        path: path.to_owned(),
        line_number: error.line(),
    })
}

fn find_host_entry<T>(entries: Option<BTreeMap<String, T>>, host: &str) -> Option<T> {
    let entry = entries?
        .into_iter()
        .find(|(key, _)| normalize_host(key).eq_ignore_ascii_case(host));
    entry.map(|(_, value)| value)
}

/// `key` is a host or, in older files, a URL.
fn normalize_host(key: &str) -> &str {
    let host = match key.split_once("://") {
        Some((_, rest)) => rest.split('/').next().unwrap_or(rest),
        None => key.trim_end_matches('/'),
    };
    match host {
        "docker.io" | "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB_KEY,
        _ => host,
    }
}

fn decode_entry(entry: AuthEntry) -> Option<Credential> {
    if !entry.identitytoken.is_empty() {
        return Some(Credential::IdentityToken(entry.identitytoken));
    }
    let decoded = String::from_utf8(BASE64_STANDARD.decode(entry.auth.trim()).ok()?).ok()?;
    let (username, password) = decoded
        .split_once(':')
        .unwrap_or((&entry.username, &entry.password));
    (!password.is_empty())
        .then(|| Credential::Basic(format_basic_authorization(username, password)))
}

fn run_helper(
    name: &str,
    host: &str,
    timeout: Duration,
) -> Result<Option<Credential>, RegistryError> {
    let mut command = Command::new(format!("docker-credential-{name}"));
    let output = Process::spawn(command.arg("get"), Some(host.into()), timeout)
        .and_then(|mut process| process.collect_output(MAX_HELPER_OUTPUT_BYTES))
        .map_err(|error| RegistryError::CredentialHelper(Arc::new(error)))?;
    // A helper with no credential for `host` prints a message that is not JSON.
    let output = serde_json::from_slice::<HelperOutput>(&output.stdout).ok();
    Ok(output
        .filter(|it| !it.secret.is_empty())
        .map(|it| match it.username.as_str() {
            "<token>" => Credential::IdentityToken(it.secret),
            username => Credential::Basic(format_basic_authorization(username, &it.secret)),
        }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_matches_only_its_host_and_port() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let config = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "YTpi"},
            "a.example:5000": {"username": "a", "password": "b"}}}"#;
        fs::write(&file, config).unwrap();
        let has_credential = |host| {
            let credential = find_credential(&[file.path().into()], host, Duration::ZERO).unwrap();
            matches!(credential, Some(Credential::Basic(header)) if header == "Basic YTpi")
        };
        assert!(has_credential("registry-1.docker.io") && has_credential("a.example:5000"));
        assert!(!has_credential("a.example") && !has_credential("docker.io.example"));
    }
}
