//! Resolves git, OCI, Helm and HTTP sources to immutable paths in the cache.

mod archive;
mod download;
mod error;
mod git;
mod helm;
mod location;
mod mirror;
mod oci;
mod resolution;
mod source;
mod user_config;
mod version_range;

use std::{
    net::IpAddr,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

pub use self::{
    archive::ArchiveError,
    error::FetchError,
    location::normalize_git_url,
    mirror::Mirror,
    oci::ANY_TAR_MEDIA_TYPE,
    source::{GitRevision, OciReference, ResolvedSource, SourceRef},
    user_config::UserConfig,
    version_range::{
        InvalidVersionRange, VersionRange, parse_tag_version, parse_version, select_version,
    },
};
use self::{
    git::References,
    helm::{ChartIndex, ChartQuery, RepositoryFile},
    resolution::{FILE_NAME, Resolution},
};
pub use crate::util::http::redact_url;
use crate::{
    cache::Cache,
    registry::{RegistryClient, Repository},
    util::{http::HttpClient, once_map::OnceMap},
};

#[derive(Clone, Debug)]
pub struct FetchOptions {
    /// URL prefixes with their mirrors, in any order.
    pub mirrors: Vec<(String, Mirror)>,
    /// Uses the last resolution of each source, and opens no connection.
    pub is_offline: bool,
    /// Bounds each HTTP request or git command, including its redirects and retries.
    pub timeout: Duration,
}

/// Holds the state of one run: each source, index, tag list and reference list is fetched once.
pub struct Fetcher {
    cache: Arc<Cache>,
    options: FetchOptions,
    user_config: UserConfig,
    http: Arc<HttpClient>,
    registry: RegistryClient,
    sources: OnceMap<SourceRef, Result<Arc<ResolvedSource>, Arc<FetchError>>>,
    helm_repositories: OnceLock<Result<RepositoryFile, FetchError>>,
    chart_indexes: OnceMap<String, Result<Arc<ChartIndex>, FetchError>>,
    /// Keyed by URL, and by whether the list has more than branches and tags.
    git_references: OnceMap<(String, bool), Result<Arc<References>, FetchError>>,
    git_addresses: OnceMap<String, Result<Vec<IpAddr>, FetchError>>,
    /// Keyed by authority and HTTP port, because SSH can be blocked where HTTPS is not.
    failed_git_hosts: OnceMap<(String, Option<u16>), FetchError>,
}

impl Fetcher {
    /// Reads no file and opens no connection.
    pub fn new(cache: Arc<Cache>, options: FetchOptions) -> Self {
        Self::with_user_config(cache, options, UserConfig::read_environment())
    }

    /// Like [`Self::new`], with explicit paths for the Docker and Helm configuration.
    pub fn with_user_config(
        cache: Arc<Cache>,
        options: FetchOptions,
        user_config: UserConfig,
    ) -> Self {
        let http = Arc::new(HttpClient::new(
            options.timeout,
            options.is_offline,
            user_config.ca_file.clone(),
        ));
        Self {
            registry: RegistryClient::new(
                Arc::clone(&http),
                user_config.registry_config_paths.clone(),
            ),
            cache,
            options,
            user_config,
            http,
            sources: OnceMap::default(),
            helm_repositories: OnceLock::new(),
            chart_indexes: OnceMap::default(),
            git_references: OnceMap::default(),
            git_addresses: OnceMap::default(),
            failed_git_hosts: OnceMap::default(),
        }
    }

    /// Blocks until `source` is available. Equal sources share one result, also across threads.
    pub fn resolve_source(
        &self,
        source: &SourceRef,
    ) -> Result<Arc<ResolvedSource>, Arc<FetchError>> {
        self.sources.get_or_compute(source.clone(), || {
            self.dispatch_source(source).map(Arc::new).map_err(Arc::new)
        })
    }

    /// Returns the mirror with the longest prefix of `url`, with the rest of `url` appended.
    pub fn find_mirror(&self, url: &str) -> Option<Mirror> {
        mirror::match_mirror(&self.options.mirrors, url).map(|it| it.mirror)
    }

    pub fn get_registry(&self) -> &RegistryClient {
        &self.registry
    }

    fn dispatch_source(&self, source: &SourceRef) -> Result<ResolvedSource, FetchError> {
        match source {
            SourceRef::HelmChart {
                repository_url,
                chart,
                version,
                is_insecure,
            } => {
                let query = ChartQuery {
                    repository_url,
                    chart,
                    version: version.trim(),
                    is_insecure: *is_insecure,
                };
                self.resolve_chart(source, &query)
            }
            SourceRef::Git { url, revision } => self.resolve_mirrored(url, |url| {
                self.resolve_remote(source, || self.fetch_git_tree(source, url, revision))
            }),
            SourceRef::OciArtifact {
                url,
                reference,
                layer_media_type,
                is_insecure,
            } => self.resolve_mirrored(url, |url| {
                let repository = Repository::parse_url(url, *is_insecure)?;
                self.resolve_remote(source, || {
                    self.fetch_artifact(&repository, reference, layer_media_type.as_deref())
                })
            }),
            SourceRef::HttpFile { url } => self.resolve_mirrored(url, |url| {
                let mut resolved = self.resolve_remote(source, || self.fetch_file(url))?;
                resolved.path.push(FILE_NAME);
                Ok(resolved)
            }),
        }
    }

    /// Returns the directory mirror of `url`, or calls `resolve_url` with the URL to contact.
    fn resolve_mirrored(
        &self,
        url: &str,
        resolve_url: impl FnOnce(&str) -> Result<ResolvedSource, FetchError>,
    ) -> Result<ResolvedSource, FetchError> {
        match self.find_mirror(url) {
            Some(Mirror::Directory(path)) => open_mirror_path(path),
            Some(Mirror::Url(mirror_url)) => resolve_url(&mirror_url),
            None => resolve_url(url),
        }
    }

    /// Offline, a source with no recorded resolution still goes to `fetch`, which finds a commit
    /// or digest in the cache and fails on any request.
    fn resolve_remote(
        &self,
        source: &SourceRef,
        fetch: impl FnOnce() -> Result<Resolution, FetchError>,
    ) -> Result<ResolvedSource, FetchError> {
        if self.options.is_offline {
            return Ok(self
                .read_resolution(source)
                .map_or_else(fetch, Ok)?
                .into_source());
        }
        let resolution = fetch()?;
        self.write_resolution(source, &resolution.record)?;
        Ok(resolution.into_source())
    }
}

/// The `.git` suffix of a URL is optional, so it need not be in the directory's name.
fn open_mirror_path(mut path: PathBuf) -> Result<ResolvedSource, FetchError> {
    if path.extension().is_some_and(|it| it == "git") && !path.exists() {
        path.set_extension("");
    }
    match path.metadata() {
        Ok(_) => Ok(ResolvedSource {
            path,
            digest: None,
            version: String::new(),
        }),
        Err(error) => Err(FetchError::MirrorRead {
            path,
            source: Arc::new(error),
        }),
    }
}
