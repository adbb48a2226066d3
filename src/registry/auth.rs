//! Answers a registry's `WWW-Authenticate` challenge.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use ureq::http::Method;
use url::{Url, form_urlencoded};

use super::{
    MAX_DOCUMENT_BYTES, RegistryClient, RegistryError, Repository,
    credentials::{Credential, find_credential},
    parse_json,
};
use crate::util::http::{
    HttpError, Request, format_authority, is_loopback_host, parse_http_url, redact_url,
};

static PARAMETER_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u:(\w+)\s*=\s*)(?:"([^"]*)"|([^, ]*))"#).expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Challenge {
    Basic,
    Bearer {
        realm: String,
        service: Option<String>,
    },
}

#[derive(Deserialize)]
struct TokenResponse {
    token: Option<String>,
    access_token: Option<String>,
}

pub(super) fn parse_challenge(header: &str) -> Option<Challenge> {
    let find_parameter = |name| {
        let captures = PARAMETER_PATTERN
            .captures_iter(header)
            .find(|it| it[1].eq_ignore_ascii_case(name))?;
        Some(captures.get(2).or(captures.get(3))?.as_str().to_owned())
    };
    match header.split(' ').next()?.to_ascii_lowercase().as_str() {
        "basic" => Some(Challenge::Basic),
        "bearer" => Some(Challenge::Bearer {
            realm: find_parameter("realm")?,
            service: find_parameter("service"),
        }),
        _ => None,
    }
}

impl RegistryClient {
    /// Returns the `Authorization` header that grants pull access to `repository` at `base_url`.
    pub(super) fn answer_challenge(
        &self,
        challenge: &Challenge,
        base_url: &Url,
        repository: &Repository,
    ) -> Result<Option<String>, RegistryError> {
        let Challenge::Bearer { realm, service } = challenge else {
            return Ok(match self.get_credential(&repository.host)? {
                Some(Credential::Basic(header)) => Some(header),
                _ => None,
            });
        };
        let realm = parse_http_url(realm, None)?;
        if realm.scheme() == "http"
            && base_url.scheme() == "https"
            && !(is_loopback_url(&realm) && is_loopback_url(base_url))
        {
            let reason = "the token realm of an https registry must use https".into();
            return Err(HttpError::InvalidUrl {
                url: redact_url(realm.as_str()),
                reason,
            }
            .into());
        }
        let credential = match is_trusted_realm(base_url, &realm) {
            true => self.get_credential(&repository.host),
            false if realm.scheme() == "https" => self.get_credential(format_authority(&realm)),
            false => Ok(None),
        };
        let scope = format!("repository:{}:pull", repository.name);
        let mut parameters = vec![("scope", scope.as_str())];
        parameters.extend(service.as_deref().map(|service| ("service", service)));
        // A broken helper must not block public repositories, so the request proceeds anonymously.
        let request =
            build_token_request(realm, &parameters, credential.clone().unwrap_or_default());
        let response = self.http.send_request(&request)?.require_success();
        let response = response.map_err(|error| credential.err().unwrap_or(error.into()))?;
        let tokens: TokenResponse = parse_json(&response.body, repository, "token response")?;
        let token = tokens
            .token
            .filter(|it| !it.is_empty())
            .or(tokens.access_token);
        Ok(token.map(|token| format!("Bearer {token}")))
    }

    fn get_credential(&self, host: &str) -> Result<Option<Credential>, RegistryError> {
        self.credentials.get_or_compute(host.to_owned(), || {
            find_credential(&self.config_paths, host, self.http.get_timeout())
        })
    }
}

fn build_token_request(
    realm: Url,
    parameters: &[(&str, &str)],
    credential: Option<Credential>,
) -> Request {
    let mut request = Request::new(realm, MAX_DOCUMENT_BYTES);
    if let Some(Credential::IdentityToken(token)) = &credential {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(parameters).extend_pairs([
            ("grant_type", "refresh_token"),
            ("client_id", "polexc"),
            ("refresh_token", token),
        ]);
        request.method = Method::POST;
        request
            .headers
            .push(("content-type", "application/x-www-form-urlencoded".into()));
        request.body = Some(form.finish());
    } else {
        request.url.query_pairs_mut().extend_pairs(parameters);
    }
    if let Some(Credential::Basic(header)) = credential {
        request.authorization = Some(header);
    }
    request
}

fn is_loopback_url(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback_host)
}

/// Whether `realm` may receive the credential of `registry`: it is on the same host or, over
/// https, within the registry's parent domain, as `auth.docker.io` is for `registry-1.docker.io`.
fn is_trusted_realm(registry: &Url, realm: &Url) -> bool {
    if registry.host() == realm.host() {
        return true;
    }
    let (Some(registry_domain), Some(realm_domain)) = (registry.domain(), realm.domain()) else {
        return false;
    };
    let parent = registry_domain.split_once('.').map(|(_, parent)| parent);
    let site = parent
        .filter(|it| it.contains('.'))
        .unwrap_or(registry_domain);
    registry.scheme() == "https"
        && realm.scheme() == "https"
        && format!(".{realm_domain}").ends_with(&format!(".{site}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn challenge_parameters_may_be_quoted_or_bare() {
        let header =
            r#"Bearer scope="repository:a:pull,push",realm="https://a.example/t?x=1", service=a"#;
        let expected = Challenge::Bearer {
            realm: "https://a.example/t?x=1".into(),
            service: Some("a".into()),
        };
        assert_eq!(parse_challenge(header), Some(expected));
        assert_eq!(parse_challenge("Basic realm=\"a\""), Some(Challenge::Basic));
        assert_eq!(parse_challenge("Bearer"), None);
    }

    #[test]
    fn a_realm_is_trusted_only_within_the_registry_domain() {
        for (registry, realm, expected) in [
            ("https://registry.a.example", "https://auth.a.example", true),
            ("https://registry.a.example", "https://a.example", true),
            (
                "https://registry.a.example",
                "https://other-a.example",
                false,
            ),
            ("https://a.example", "https://b.example", false),
            ("http://registry.a.example", "https://auth.a.example", false),
        ] {
            let is_trusted = is_trusted_realm(&registry.parse().unwrap(), &realm.parse().unwrap());
            assert_eq!(is_trusted, expected, "{registry} {realm}");
        }
    }
}
