//! Resolves a chart in a Helm repository.

mod directory;
mod index;
mod repositories;

use std::sync::Arc;

use url::Url;

use self::index::{ChartEntry, compact_index};
pub(super) use self::{index::ChartIndex, repositories::RepositoryFile};
use super::{
    FetchError, Fetcher, Mirror, ResolvedSource, SourceRef,
    archive::{Layout, extract_archive},
    download::MAX_DOWNLOAD_BYTES,
    mirror::match_mirror,
    redact_url,
    resolution::{Record, Resolution},
};
use crate::{
    registry::{Repository, compute_digest, verify_digest},
    util::http::{Request, parse_http_url},
};

const INDEX_BUCKET: &str = "helm-indexes";

/// The fields of [`SourceRef::HelmChart`].
pub(super) struct ChartQuery<'a> {
    pub repository_url: &'a str,
    pub chart: &'a str,
    pub version: &'a str,
    pub is_insecure: bool,
}

impl Fetcher {
    pub(super) fn resolve_chart(
        &self,
        source: &SourceRef,
        query: &ChartQuery,
    ) -> Result<ResolvedSource, FetchError> {
        let &ChartQuery {
            repository_url,
            chart,
            version,
            is_insecure,
        } = query;
        if chart
            .split('/')
            .any(|segment| matches!(segment, "" | "." | ".."))
        {
            return Err(FetchError::InvalidSource {
                value: chart.into(),
                reason: "not a chart name",
            });
        }
        let join_chart = |url: &str| format!("{}/{chart}", url.trim_end_matches('/'));
        let fetch_from_registry = |url: &str| {
            self.resolve_remote(source, || {
                self.fetch_oci_chart(&Repository::parse_url(url, is_insecure)?, version)
            })
        };
        // Only an OCI chart has a URL of its own that a prefix can match.
        let chart_match = match_mirror(&self.options.mirrors, &join_chart(repository_url));
        let mirror = match chart_match
            .filter(|it| it.is_exact && repository_url.starts_with("oci://"))
            .map(|it| it.mirror)
        {
            Some(Mirror::Directory(directory)) => {
                return self.find_single_chart(&directory, chart, version);
            }
            Some(Mirror::Url(url)) if url.starts_with("oci://") => {
                return fetch_from_registry(&url);
            }
            mirror => mirror.or_else(|| self.find_mirror(repository_url)),
        };
        match mirror.unwrap_or_else(|| Mirror::Url(repository_url.into())) {
            Mirror::Directory(directory) => self.find_mirrored_chart(&directory, chart, version),
            Mirror::Url(url) if url.starts_with("oci://") => fetch_from_registry(&join_chart(&url)),
            Mirror::Url(url) => {
                self.resolve_remote(source, || self.fetch_indexed_chart(&url, query))
            }
        }
    }

    fn fetch_indexed_chart(&self, url: &str, query: &ChartQuery) -> Result<Resolution, FetchError> {
        let mut base_url = parse_http_url(url, None)?;
        base_url.set_path(&format!("{}/", base_url.path().trim_end_matches('/')));
        let entry = self
            .fetch_index(&base_url)?
            .find_entry(query.chart, query.version)?;
        if entry.url.starts_with("oci://") {
            return self.fetch_oci_entry(&entry, query.is_insecure);
        }
        let download_archive = |is_revalidated| {
            let mut url = join_repository_url(&base_url, &entry.url)?;
            // A relative URL already points to the mirror, if there is one.
            match self
                .find_mirror(url.as_str())
                .filter(|_| entry.url.contains("://"))
            {
                Some(Mirror::Directory(path)) => return directory::read_file(&path),
                Some(Mirror::Url(mirror)) if !mirror.starts_with("oci://") => {
                    url = parse_http_url(&mirror, None)?
                }
                _ => {}
            }
            let request = self.build_repository_request(&base_url, url)?;
            match is_revalidated {
                true => self.fetch_bytes(request),
                false => Ok(self.http.send_request(&request)?.require_success()?.body),
            }
        };
        let Some(digest) = &entry.digest else {
            return self.store_chart(&download_archive(true)?, &entry.version);
        };
        self.ensure_content(create_chart_record(digest, &entry.version), |directory| {
            let content = download_archive(false)?;
            verify_digest(&content, digest)?;
            Ok(extract_archive(&content, directory, Layout::Chart)?)
        })
    }

    /// Fetches an index entry whose URL is `oci://HOST/REPOSITORY[:TAG]`.
    fn fetch_oci_entry(
        &self,
        entry: &ChartEntry,
        is_insecure: bool,
    ) -> Result<Resolution, FetchError> {
        let tagged = entry
            .url
            .rsplit_once(':')
            .filter(|(_, tag)| !tag.contains('/'));
        let (url, tag) = tagged.unwrap_or((&entry.url, &entry.version));
        let repository = match self.find_mirror(url) {
            Some(Mirror::Url(mirror)) if mirror.starts_with("oci://") => {
                Repository::parse_url(&mirror, is_insecure)
            }
            _ => Repository::parse_url(url, is_insecure),
        };
        self.fetch_oci_chart(&repository?, &tag.replace('_', "+"))
    }

    fn fetch_index(&self, base_url: &Url) -> Result<Arc<ChartIndex>, FetchError> {
        self.chart_indexes.get_or_compute(base_url.to_string(), || {
            let url = join_repository_url(base_url, "index.yaml")?;
            let location = redact_url(url.as_str());
            let mut request = self.build_repository_request(base_url, url)?;
            request.headers.push(("accept-encoding", "gzip".into()));
            let content = self.fetch_revalidated(INDEX_BUCKET, request, |body| {
                compact_index(&body, &location)
            })?;
            ChartIndex::parse_compact(&content, &location).map(Arc::new)
        })
    }

    fn build_repository_request(&self, base_url: &Url, url: Url) -> Result<Request, FetchError> {
        let mut request = Request::new(url, MAX_DOWNLOAD_BYTES);
        if request.url.origin() == base_url.origin() && request.authorization.is_none() {
            request.authorization = Request::new(base_url.clone(), 0).authorization;
        }
        let repositories = self.helm_repositories.get_or_init(|| {
            RepositoryFile::read_file(self.user_config.helm_repositories_path.as_deref())
        });
        repositories
            .as_ref()
            .map_err(Clone::clone)?
            .configure_request(base_url, &mut request);
        Ok(request)
    }

    fn store_chart(&self, content: &[u8], version: &str) -> Result<Resolution, FetchError> {
        self.ensure_content(
            create_chart_record(&compute_digest(content), version),
            |directory| Ok(extract_archive(content, directory, Layout::Chart)?),
        )
    }
}

fn create_chart_record(digest: &str, version: &str) -> Record {
    Record {
        key: format!("chart {digest}"),
        digest: digest.into(),
        version: version.into(),
    }
}

/// As in Helm, a relative URL inherits the repository's query, which can hold a token.
fn join_repository_url(base_url: &Url, reference: &str) -> Result<Url, FetchError> {
    let mut url = parse_http_url(reference, Some(base_url))?;
    if url.origin() == base_url.origin() && url.query().is_none() {
        url.set_query(base_url.query());
    }
    Ok(url)
}
