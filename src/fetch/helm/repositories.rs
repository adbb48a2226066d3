//! Reads credentials and TLS settings from Helm's `repositories.yaml`.

use std::{fs, path::Path};

use serde::Deserialize;
use url::Url;

use crate::{
    fetch::FetchError,
    util::http::{Request, TlsOptions, format_basic_authorization},
};

#[derive(Default, Deserialize)]
pub(in crate::fetch) struct RepositoryFile {
    repositories: Option<Vec<RepositoryEntry>>,
}

/// `pass_credentials_all` is ignored: credentials go only to the origin of `url`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepositoryEntry {
    url: String,
    username: Option<String>,
    password: Option<String>,
    ca_file: Option<String>,
    cert_file: Option<String>,
    key_file: Option<String>,
    #[serde(default, rename = "insecure_skip_tls_verify")]
    is_verification_disabled: bool,
}

impl RepositoryFile {
    /// A missing file has no entries.
    pub(super) fn read_file(path: Option<&Path>) -> Result<Self, FetchError> {
        let Some((path, Ok(content))) = path.map(|path| (path, fs::read(path))) else {
            return Ok(Self::default());
        };
        // The parser's message can quote a password, so it is dropped.
        let file: Result<Option<Self>, _> = serde_saphyr::from_slice(&content);
        file.map(Option::unwrap_or_default)
            .map_err(|_| FetchError::InvalidHelmConfig { path: path.into() })
    }

    /// Applies the entry with the longest URL that contains `repository_url`, whose path ends in `/`.
    pub(super) fn configure_request(&self, repository_url: &Url, request: &mut Request) {
        let is_match = |entry: &&RepositoryEntry| {
            Url::parse(&entry.url).is_ok_and(|url| {
                let prefix = format!("{}/", url.path().trim_end_matches('/'));
                url.origin() == repository_url.origin()
                    && repository_url.path().starts_with(&prefix)
            })
        };
        let entries = self.repositories.iter().flatten().filter(is_match);
        let Some(entry) = entries.max_by_key(|entry| entry.url.len()) else {
            return;
        };
        let get_path =
            |value: &Option<String>| value.as_ref().filter(|it| !it.is_empty()).map(Into::into);
        request.tls.ca_files.extend(get_path(&entry.ca_file));
        if request.url.origin() != repository_url.origin() {
            return;
        }
        request.tls = TlsOptions {
            client_identity: get_path(&entry.cert_file).zip(get_path(&entry.key_file)),
            is_verification_disabled: entry.is_verification_disabled,
            ..request.tls.clone()
        };
        let [username, password] =
            [&entry.username, &entry.password].map(|it| it.as_deref().unwrap_or_default());
        if !username.is_empty() || !password.is_empty() {
            request
                .authorization
                .get_or_insert_with(|| format_basic_authorization(username, password));
        }
    }
}
