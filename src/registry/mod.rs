//! A read-only client for the OCI distribution API.

mod auth;
mod build;
mod credentials;
mod reference;
mod session;
mod version_tags;

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use serde::{Deserialize, de::DeserializeOwned};
use ureq::http::Method;
use url::Url;

pub use self::build::{Build, BuildQuery};
pub use self::reference::{
    DigestMismatch, Repository, compute_digest, validate_digest, verify_digest,
};
use self::{auth::Challenge, credentials::Credential, reference::validate_tag};
use crate::util::{
    http::{HttpClient, HttpError, Response},
    once_map::OnceMap,
    process::ProcessError,
};

/// The limit for a manifest, a token response or one page of tags.
const MAX_DOCUMENT_BYTES: u64 = 16 << 20;
const MAX_TAG_PAGE_COUNT: usize = 2000;
const MAX_TAG_COUNT: usize = 1_000_000;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RegistryError {
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error(transparent)]
    Digest(#[from] DigestMismatch),
    #[error("invalid OCI {kind} {value:?}")]
    InvalidReference { kind: &'static str, value: String },
    #[error("invalid {kind} from {repository}")]
    InvalidResponse {
        kind: &'static str,
        repository: Repository,
        source: Option<Arc<serde_json::Error>>,
    },
    #[error("invalid registry configuration at {}:{line_number}", path.display())]
    InvalidConfig { path: PathBuf, line_number: usize },
    #[error("the registry credential helper failed")]
    CredentialHelper(#[source] Arc<ProcessError>),
}

/// An image manifest, which has `layers`, or an index, which has `manifests`.
#[derive(Debug, Deserialize)]
pub struct Manifest {
    pub layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: String,
}

/// What a HEAD request tells about a manifest.
#[derive(Clone)]
struct ManifestHead {
    digest: String,
    is_index: bool,
}

#[derive(Deserialize)]
struct TagPage {
    tags: Option<Vec<String>>,
}

/// Keeps credentials, tokens and tag lists in memory for its lifetime.
pub struct RegistryClient {
    http: Arc<HttpClient>,
    config_paths: Vec<PathBuf>,
    credentials: OnceMap<String, Result<Option<Credential>, RegistryError>>,
    /// Keyed by host and `is_insecure`.
    base_urls: OnceMap<(String, bool), Result<Url, HttpError>>,
    challenges: OnceMap<Url, Challenge>,
    authorizations: OnceMap<Repository, Arc<Mutex<Option<String>>>>,
    tag_lists: OnceMap<Repository, Result<Arc<[String]>, RegistryError>>,
}

impl RegistryClient {
    /// `config_paths` are files in Docker's `config.json` format, in descending precedence.
    pub fn new(http: Arc<HttpClient>, config_paths: Vec<PathBuf>) -> Self {
        Self {
            http,
            config_paths,
            credentials: OnceMap::default(),
            base_urls: OnceMap::default(),
            challenges: OnceMap::default(),
            authorizations: OnceMap::default(),
            tag_lists: OnceMap::default(),
        }
    }

    /// Returns every tag, in the registry's order.
    pub fn list_tags(&self, repository: &Repository) -> Result<Arc<[String]>, RegistryError> {
        self.tag_lists
            .get_or_compute(repository.clone(), || self.fetch_tag_pages(repository))
    }

    /// Returns the digest of the manifest or index that `tag` points to.
    pub fn resolve_tag(&self, repository: &Repository, tag: &str) -> Result<String, RegistryError> {
        validate_tag(tag)?;
        Ok(self.read_manifest_head(repository, tag)?.digest)
    }

    /// `reference` is a tag or a digest.
    fn read_manifest_head(
        &self,
        repository: &Repository,
        reference: &str,
    ) -> Result<ManifestHead, RegistryError> {
        let is_digest = reference.contains(':');
        if is_digest {
            validate_digest(reference)?
        } else {
            validate_tag(reference)?
        }
        let url = self.build_url(repository, &format!("manifests/{reference}"))?;
        let response = self.send_request(repository, Method::HEAD, &url, MAX_DOCUMENT_BYTES)?;
        let digest = match response.get_header("docker-content-digest") {
            _ if is_digest => reference.to_owned(),
            Some(digest) => validate_digest(digest).map(|()| digest.to_owned())?,
            None => compute_digest(
                &self
                    .send_request(repository, Method::GET, &url, MAX_DOCUMENT_BYTES)?
                    .body,
            ),
        };
        let media_type = response.get_header("content-type").unwrap_or_default();
        Ok(ManifestHead {
            digest,
            is_index: media_type.contains("image.index") || media_type.contains("manifest.list"),
        })
    }

    /// Downloads a manifest or index and verifies `digest`.
    pub fn fetch_manifest(
        &self,
        repository: &Repository,
        digest: &str,
    ) -> Result<Manifest, RegistryError> {
        let content = self.fetch_verified(repository, "manifests", digest, MAX_DOCUMENT_BYTES)?;
        parse_json(&content, repository, "manifest")
    }

    /// Downloads a blob of at most `max_bytes` and verifies `digest`.
    pub fn fetch_blob(
        &self,
        repository: &Repository,
        digest: &str,
        max_bytes: u64,
    ) -> Result<Vec<u8>, RegistryError> {
        self.fetch_verified(repository, "blobs", digest, max_bytes)
    }

    fn fetch_verified(
        &self,
        repository: &Repository,
        endpoint: &str,
        digest: &str,
        max_bytes: u64,
    ) -> Result<Vec<u8>, RegistryError> {
        validate_digest(digest)?;
        let url = self.build_url(repository, &format!("{endpoint}/{digest}"))?;
        let response = self.send_request(repository, Method::GET, &url, max_bytes)?;
        verify_digest(&response.body, digest)?;
        Ok(response.body)
    }

    fn fetch_tag_pages(&self, repository: &Repository) -> Result<Arc<[String]>, RegistryError> {
        // Some registries default to 100 tags a page, and some reject more than 1000.
        let mut url = self.build_url(repository, "tags/list?n=1000")?;
        let origin = url.origin();
        let mut visited_urls = HashSet::new();
        let mut tags = Vec::new();
        while url.origin() == origin
            && visited_urls.insert(url.clone())
            && visited_urls.len() <= MAX_TAG_PAGE_COUNT
            && tags.len() <= MAX_TAG_COUNT
        {
            let response = self.send_request(repository, Method::GET, &url, MAX_DOCUMENT_BYTES)?;
            let page: TagPage = parse_json(&response.body, repository, "tag list")?;
            let page_tags = page.tags.unwrap_or_default();
            let next_url = match find_next_link(&response) {
                Some(link) => url.join(link).ok(),
                // A registry that honours `n` without sending `Link` continues from `last`.
                None if page_tags.len() == 1000 && page_tags.last() != tags.last() => {
                    url.join(&format!("?n=1000&last={}", page_tags[999])).ok()
                }
                None => return Ok(tags.into_iter().chain(page_tags).collect()),
            };
            tags.extend(page_tags);
            let Some(next_url) = next_url else { break };
            url = next_url;
        }
        Err(RegistryError::InvalidResponse {
            kind: "tag list pagination",
            repository: repository.clone(),
            source: None,
        })
    }
}

fn find_next_link(response: &Response) -> Option<&str> {
    let headers = response.headers.get_all("link").iter();
    let links = headers
        .filter_map(|header| header.to_str().ok())
        .flat_map(|header| header.split('<'));
    let mut links = links.filter_map(|link| link.split_once('>'));
    links
        .find(|(_, parameters)| parameters.contains("next"))
        .map(|(target, _)| target)
}

fn parse_json<T: DeserializeOwned>(
    content: &[u8],
    repository: &Repository,
    kind: &'static str,
) -> Result<T, RegistryError> {
    serde_json::from_slice(content).map_err(|error| RegistryError::InvalidResponse {
        kind,
        repository: repository.clone(),
        // A data error quotes the value, which can be a token.
        source: (!error.is_data()).then(|| Arc::new(error)),
    })
}
