//! Validates repository names, tags and digests, all of which become part of a request path.

use std::fmt;

use sha2::{Digest, Sha256, Sha512};
use url::Url;

use super::RegistryError;
use crate::util::http::{format_authority, redact_url};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Repository {
    /// The host to contact, with its port if there is one.
    pub(super) host: String,
    pub(super) name: String,
    /// Allows plain HTTP on a host that is not loopback.
    pub(super) is_insecure: bool,
}

impl Repository {
    /// Parses `HOST/NAME`, with an optional `oci://` prefix.
    pub fn parse_url(url: &str, is_insecure: bool) -> Result<Self, RegistryError> {
        let create_error = || RegistryError::InvalidReference {
            kind: "repository",
            value: redact_url(url),
        };
        let text = url
            .strip_prefix("oci://")
            .unwrap_or(url)
            .trim_end_matches('/');
        let (host, name) = text.split_once('/').ok_or_else(create_error)?;
        let base_url = Url::parse(&format!("https://{host}")).map_err(|_| create_error())?;
        if host.contains(['@', '?', '#', '\\']) || !name.split('/').all(is_valid_component) {
            return Err(create_error());
        }
        let (host, name) = match format_authority(&base_url) {
            "docker.io" | "index.docker.io" | "registry-1.docker.io" => {
                let prefix = if name.contains('/') { "" } else { "library/" };
                ("registry-1.docker.io".into(), format!("{prefix}{name}"))
            }
            host => (host.into(), name.into()),
        };
        Ok(Self {
            host,
            name,
            is_insecure,
        })
    }

    pub fn get_host(&self) -> &str {
        &self.host
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.host, self.name)
    }
}

fn is_valid_component(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with(['.', '-'])
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

pub(super) fn validate_tag(tag: &str) -> Result<(), RegistryError> {
    if tag.len() <= 128 && is_valid_component(tag) {
        return Ok(());
    }
    Err(RegistryError::InvalidReference {
        kind: "tag",
        value: tag.into(),
    })
}

pub fn validate_digest(digest: &str) -> Result<(), RegistryError> {
    let (algorithm, hex) = digest.split_once(':').unwrap_or_default();
    let is_hex = hex
        .bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    match (algorithm, hex.len()) {
        ("sha256", 64) | ("sha512", 128) if is_hex => Ok(()),
        _ => Err(RegistryError::InvalidReference {
            kind: "digest",
            value: digest.into(),
        }),
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the downloaded content has digest {actual}, expected {expected}")]
pub struct DigestMismatch {
    expected: String,
    actual: String,
}

/// Returns `sha256:HEX`.
pub fn compute_digest(content: &[u8]) -> String {
    format_digest("sha256", &Sha256::digest(content))
}

pub fn verify_digest(content: &[u8], expected: &str) -> Result<(), DigestMismatch> {
    let actual = match expected.starts_with("sha512:") {
        true => format_digest("sha512", &Sha512::digest(content)),
        false => compute_digest(content),
    };
    if actual == expected {
        return Ok(());
    }
    Err(DigestMismatch {
        expected: expected.into(),
        actual,
    })
}

fn format_digest(algorithm: &str, hash: &[u8]) -> String {
    let hex: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{algorithm}:{hex}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn docker_hub_names_are_expanded() {
        let repository = Repository::parse_url("oci://docker.io/nginx", false).unwrap();
        assert_eq!(repository.to_string(), "registry-1.docker.io/library/nginx");
    }

    #[test]
    fn references_that_would_change_the_request_path_are_rejected() {
        for url in [
            "oci://a.example",
            "oci://a.example/../x",
            "oci://a.example/x:1",
            "oci://u:p@a.example/x",
            "file:///x",
            "/x/y",
        ] {
            assert!(Repository::parse_url(url, false).is_err(), "{url}");
        }
        assert!(validate_tag("../x").is_err() && validate_digest("sha256:../x").is_err());
    }
}
