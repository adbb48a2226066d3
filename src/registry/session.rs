//! Selects a registry's scheme, and sends authenticated requests to it.

use std::sync::PoisonError;

use ureq::http::{Method, StatusCode};
use url::Url;

use super::{
    MAX_DOCUMENT_BYTES, RegistryClient, RegistryError, Repository,
    auth::{Challenge, parse_challenge},
};
use crate::util::http::{HttpError, Request, Response, is_loopback_host, parse_http_url};

/// Without all four types, a registry returns 404 or the digest of a single platform.
const MANIFEST_MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json, */*";

impl RegistryClient {
    pub(super) fn build_url(
        &self,
        repository: &Repository,
        endpoint: &str,
    ) -> Result<Url, HttpError> {
        let path = format!("{}/{endpoint}", repository.name);
        parse_http_url(&path, Some(&self.get_base_url(repository)?))
    }

    /// Returns a 2xx response. A 401 renews the authorization once, which also handles expiry.
    pub(super) fn send_request(
        &self,
        repository: &Repository,
        method: Method,
        url: &Url,
        max_bytes: u64,
    ) -> Result<Response, RegistryError> {
        let base_url = self.get_base_url(repository)?;
        let mut request = Request::new(url.clone(), max_bytes);
        request.method = method;
        request
            .headers
            .push(("accept", MANIFEST_MEDIA_TYPES.into()));
        if let Some(challenge) = self.challenges.find_value(base_url.clone()) {
            request.authorization = self.get_authorization(repository, &challenge, None)?;
        }
        let mut response = self.http.send_request(&request)?;
        if let Some(challenge) = self.record_challenge(&base_url, &response) {
            let authorization =
                self.get_authorization(repository, &challenge, request.authorization.as_ref())?;
            if authorization != request.authorization {
                request.authorization = authorization;
                response = self.http.send_request(&request)?;
            }
        }
        Ok(response.require_success()?)
    }

    /// Reuses the repository's header unless it equals `rejected`. Concurrent callers share one
    /// token request.
    fn get_authorization(
        &self,
        repository: &Repository,
        challenge: &Challenge,
        rejected: Option<&String>,
    ) -> Result<Option<String>, RegistryError> {
        let cell = self
            .authorizations
            .get_or_compute(repository.clone(), Default::default);
        let mut current = cell.lock().unwrap_or_else(PoisonError::into_inner);
        if current.is_none() || current.as_ref() == rejected {
            *current =
                self.answer_challenge(challenge, &self.get_base_url(repository)?, repository)?;
        }
        Ok(current.clone())
    }

    /// Ignores a challenge from a redirect target, which must not select the token realm.
    fn record_challenge(&self, base_url: &Url, response: &Response) -> Option<Challenge> {
        if response.status != StatusCode::UNAUTHORIZED || response.url.origin() != base_url.origin()
        {
            return None;
        }
        let challenge = parse_challenge(response.get_header("www-authenticate")?)?;
        self.challenges
            .get_or_compute(base_url.clone(), || challenge.clone());
        Some(challenge)
    }

    fn get_base_url(&self, repository: &Repository) -> Result<Url, HttpError> {
        let Repository {
            host, is_insecure, ..
        } = repository;
        self.base_urls
            .get_or_compute((host.clone(), *is_insecure), || {
                let https_url = parse_http_url(&format!("https://{host}/v2/"), None)?;
                let http_url = parse_http_url(&format!("http://{host}/v2/"), None)?;
                // On loopback, trying plain HTTP first avoids loading the system's CAs.
                if https_url.host_str().is_some_and(is_loopback_host) {
                    self.select_base_url(http_url, https_url)
                } else if *is_insecure {
                    self.select_base_url(https_url, http_url)
                } else {
                    Ok(https_url)
                }
            })
    }

    fn select_base_url(&self, preferred: Url, fallback: Url) -> Result<Url, HttpError> {
        match self
            .http
            .send_request(&Request::new(preferred.clone(), MAX_DOCUMENT_BYTES))
        {
            // A TLS server answers a plain HTTP request with status 400 or closes the connection.
            Ok(response) if response.status == StatusCode::BAD_REQUEST => Ok(fallback),
            Ok(response) => {
                self.record_challenge(&preferred, &response);
                Ok(preferred)
            }
            Err(error @ (HttpError::Timeout { .. } | HttpError::Offline)) => Err(error),
            Err(_) => Ok(fallback),
        }
    }
}
