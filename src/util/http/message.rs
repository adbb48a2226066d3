//! Requests and buffered responses. Neither implements `Debug`, because they hold credentials.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderMap, Method, StatusCode};
use url::Url;

use super::{HttpError, TlsOptions, format_authority, redact_url};

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    /// Sent only to the origin of `url`, also after a redirect.
    pub authorization: Option<String>,
    /// Applies only to the origin of `url`.
    pub tls: TlsOptions,
    /// A request with a body does not follow redirects.
    pub body: Option<String>,
    pub max_response_bytes: u64,
}

impl Request {
    /// Creates a GET request. User info in `url` becomes basic authentication.
    pub fn new(url: Url, max_response_bytes: u64) -> Self {
        let decode_text = |text| percent_decode_str(text).decode_utf8_lossy();
        let authorization = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let password = url.password().unwrap_or_default();
            format_basic_authorization(&decode_text(url.username()), &decode_text(password))
        });
        Self {
            method: Method::GET,
            url,
            headers: Vec::new(),
            authorization,
            tls: TlsOptions::default(),
            body: None,
            max_response_bytes,
        }
    }
}

pub struct Response {
    /// The URL after redirects.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Empty unless the status is 2xx.
    pub body: Vec<u8>,
}

impl Response {
    pub fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Whether the status is one that the client retries.
    pub fn is_transient_failure(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 429 | 500 | 502..=504)
    }

    /// Converts any status but 2xx to an error.
    pub fn require_success(self) -> Result<Self, HttpError> {
        let (host, status) = (format_authority(&self.url).to_owned(), self.status);
        match status.as_u16() {
            200..300 => Ok(self),
            401 | 403 => Err(HttpError::Denied { host, status }),
            _ if self.is_transient_failure() => Err(HttpError::Unavailable { host, status }),
            _ => Err(HttpError::Status {
                url: redact_url(self.url.as_str()),
                status,
            }),
        }
    }
}

pub fn format_basic_authorization(username: &str, password: &str) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{username}:{password}"))
    )
}

/// Parses `text`, relative to `base` if there is one, and requires the scheme `http` or `https`.
pub fn parse_http_url(text: &str, base: Option<&Url>) -> Result<Url, HttpError> {
    let reason = match Url::options().base_url(base).parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(url),
        Ok(_) => "the scheme must be http or https".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(HttpError::InvalidUrl {
        url: redact_url(text),
        reason,
    })
}
