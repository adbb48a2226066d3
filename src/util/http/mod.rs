//! A blocking HTTP client for untrusted URLs, with a timeout, a size limit and retries.

mod address;
mod agent;
mod error;
mod message;

use std::{
    io::{ErrorKind, Read},
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use ureq::{Agent, AsSendBody, http};
use url::{Origin, Position, Url};

use self::agent::{ResolveError, build_agent};
pub use self::{
    address::{format_authority, is_link_local, is_loopback_host, parse_ip_address, redact_url},
    agent::TlsOptions,
    error::HttpError,
    message::{Request, Response, format_basic_authorization, parse_http_url},
};
use super::once_map::OnceMap;

const MAX_REDIRECT_COUNT: usize = 10;
/// The delay before each retry, unless the response has `Retry-After`.
const RETRY_DELAYS: [Duration; 3] = [
    Duration::from_millis(50),
    Duration::from_millis(200),
    Duration::from_millis(800),
];

pub struct HttpClient {
    timeout: Duration,
    is_offline: bool,
    ca_file: Option<PathBuf>,
    agents: OnceMap<(Origin, TlsOptions), Result<Agent, HttpError>>,
    failed_origins: OnceMap<Origin, HttpError>,
}

impl HttpClient {
    /// `timeout` bounds one request with its redirects and retries. `ca_file` is trusted for every
    /// host, in addition to the system's CAs.
    pub fn new(timeout: Duration, is_offline: bool, ca_file: Option<PathBuf>) -> Self {
        Self {
            timeout,
            is_offline,
            ca_file,
            agents: OnceMap::default(),
            failed_origins: OnceMap::default(),
        }
    }

    pub fn get_timeout(&self) -> Duration {
        self.timeout
    }

    /// Returns the final response, whatever its status.
    pub fn send_request(&self, request: &Request) -> Result<Response, HttpError> {
        if self.is_offline {
            return Err(HttpError::Offline);
        }
        let start = Instant::now();
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECT_COUNT {
            let response = self.send_with_retries(request, &url, start)?;
            let is_redirect =
                matches!(response.status.as_u16(), 301..=303 | 307 | 308) && request.body.is_none();
            let Some(location) = response.get_header("location").filter(|_| is_redirect) else {
                return Ok(response);
            };
            url = resolve_redirect(&url, location)?;
        }
        Err(HttpError::InvalidUrl {
            url: redact_url(request.url.as_str()),
            reason: format!("more than {MAX_REDIRECT_COUNT} redirects"),
        })
    }

    fn send_with_retries(
        &self,
        request: &Request,
        url: &Url,
        start: Instant,
    ) -> Result<Response, HttpError> {
        let get_remaining_time = || self.timeout.saturating_sub(start.elapsed());
        let mut default_delays = RETRY_DELAYS.into_iter();
        loop {
            if let Some(error) = self.failed_origins.find_value(url.origin()) {
                return Err(error);
            }
            let result = self.send_once(request, url, get_remaining_time());
            let delay = default_delays
                .next()
                .and_then(|default_delay| match &result {
                    Ok(response) if response.is_transient_failure() => {
                        let header = response.get_header("retry-after");
                        let delay = header.and_then(|it| parse_retry_after(it, SystemTime::now()));
                        Some(delay.unwrap_or(default_delay))
                    }
                    Err(error) if error.is_retryable() => Some(default_delay),
                    _ => None,
                });
            match (delay, result) {
                (Some(delay), _) if delay < get_remaining_time() => thread::sleep(delay),
                (_, Err(error)) if error.is_host_failure() => {
                    return Err(self.failed_origins.get_or_compute(url.origin(), || error));
                }
                (_, result) => return result,
            }
        }
    }

    fn send_once(
        &self,
        request: &Request,
        url: &Url,
        timeout: Duration,
    ) -> Result<Response, HttpError> {
        // A proxy resolves the host itself, so the resolver's check does not cover this case.
        if url
            .host_str()
            .and_then(parse_ip_address)
            .is_some_and(is_link_local)
        {
            return Err(HttpError::LinkLocal {
                host: format_authority(url).into(),
            });
        }
        let is_same_origin = url.origin() == request.url.origin();
        let mut tls = if is_same_origin {
            request.tls.clone()
        } else {
            TlsOptions::default()
        };
        tls.ca_files.extend(self.ca_file.clone());
        let agent = self
            .agents
            .get_or_compute((url.origin(), tls.clone()), || build_agent(url, &tls))?;
        let uri = format!(
            "{}://{}",
            url.scheme(),
            &url[Position::BeforeHost..Position::AfterQuery]
        );
        let mut builder = http::Request::builder().method(&request.method).uri(uri);
        for (name, value) in &request.headers {
            builder = builder.header(*name, value);
        }
        if is_same_origin && let Some(authorization) = &request.authorization {
            builder = builder.header("authorization", authorization);
        }
        let max_bytes = request.max_response_bytes;
        let result = match &request.body {
            Some(body) => run_request(&agent, builder.body(body.as_str()), timeout, max_bytes),
            None => run_request(&agent, builder.body(()), timeout, max_bytes),
        };
        let (head, body) = result.map_err(|error| self.classify_error(url, error))?;
        Ok(Response {
            url: url.clone(),
            status: head.status,
            headers: head.headers,
            body,
        })
    }

    fn classify_error(&self, url: &Url, error: ureq::Error) -> HttpError {
        use ureq::Error;
        let host = format_authority(url).to_owned();
        let source = Arc::new(error);
        match &*source {
            Error::Timeout(_) => HttpError::Timeout {
                host,
                timeout: self.timeout,
            },
            &Error::BodyExceedsLimit(max_bytes) => HttpError::TooLarge {
                url: redact_url(url.as_str()),
                max_bytes,
            },
            Error::Other(error)
                if matches!(error.downcast_ref(), Some(ResolveError::LinkLocal)) =>
            {
                HttpError::LinkLocal { host }
            }
            Error::Other(_)
            | Error::HostNotFound
            | Error::ConnectionFailed
            | Error::ConnectProxyFailed(_) => HttpError::Unreachable { host, source },
            Error::Rustls(_) | Error::Tls(_) => HttpError::Tls { host, source },
            Error::Io(error) if error.get_ref().is_some_and(|it| it.is::<rustls::Error>()) => {
                HttpError::Tls { host, source }
            }
            Error::Io(error) => match error.kind() {
                ErrorKind::ConnectionRefused
                | ErrorKind::HostUnreachable
                | ErrorKind::NetworkUnreachable
                | ErrorKind::AddrNotAvailable
                | ErrorKind::TimedOut => HttpError::Unreachable { host, source },
                _ => HttpError::Transfer { host, source },
            },
            _ => HttpError::Transfer { host, source },
        }
    }
}

fn run_request(
    agent: &Agent,
    request: http::Result<http::Request<impl AsSendBody>>,
    timeout: Duration,
    max_bytes: u64,
) -> Result<(http::response::Parts, Vec<u8>), ureq::Error> {
    let request = agent
        .configure_request(request?)
        .timeout_global(Some(timeout));
    let (head, mut body) = agent.run(request.build())?.into_parts();
    let mut content = Vec::new();
    if !head.status.is_success() {
        // Reading a short body to its end returns the connection to the pool.
        _ = body.with_config().limit(64 << 10).read_to_vec();
    } else if body
        .content_length()
        .is_some_and(|length| length > max_bytes)
        || body
            .as_reader()
            .take(max_bytes + 1)
            .read_to_end(&mut content)? as u64
            > max_bytes
    {
        return Err(ureq::Error::BodyExceedsLimit(max_bytes));
    }
    Ok((head, content))
}

fn resolve_redirect(url: &Url, location: &str) -> Result<Url, HttpError> {
    let target = parse_http_url(location, Some(url))?;
    if url.scheme() == "https" && target.scheme() == "http" {
        return Err(HttpError::InvalidUrl {
            url: redact_url(target.as_str()),
            reason: "a redirect from https to http is not allowed".into(),
        });
    }
    Ok(target)
}

/// `value` is a number of seconds or an HTTP date.
fn parse_retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    value.parse().ok().map(Duration::from_secs).or_else(|| {
        let time = httpdate::parse_http_date(value).ok()?;
        Some(time.duration_since(now).unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let parse_seconds =
            |value| parse_retry_after(value, SystemTime::UNIX_EPOCH).map(|it| it.as_secs());
        assert_eq!(parse_seconds("3"), Some(3));
        assert_eq!(parse_seconds("Thu, 01 Jan 1970 00:01:00 GMT"), Some(60));
        assert_eq!(parse_seconds("-1"), None);
    }

    #[test]
    fn a_redirect_cannot_leave_https() {
        let url = Url::parse("https://a.example/x/y").unwrap();
        assert_eq!(resolve_redirect(&url, "z").unwrap().path(), "/x/z");
        assert!(resolve_redirect(&url, "http://a.example/").is_err());
        assert!(resolve_redirect(&url, "file:///x").is_err());
    }
}
