//! HTTP failures. A failure of a whole host names no path, so equal causes have equal messages.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use ureq::http::StatusCode;

#[derive(Clone, Debug, thiserror::Error)]
pub enum HttpError {
    #[error("network access is disabled")]
    Offline,
    #[error("invalid URL {url}: {reason}")]
    InvalidUrl { url: String, reason: String },
    #[error("{host} is or resolves to a link-local address, which is not allowed")]
    LinkLocal { host: String },
    #[error("cannot connect to {host}")]
    Unreachable {
        host: String,
        source: Arc<ureq::Error>,
    },
    #[error("TLS handshake with {host} failed")]
    Tls {
        host: String,
        source: Arc<ureq::Error>,
    },
    #[error("cannot load the TLS file {}", path.display())]
    TlsFile {
        path: PathBuf,
        source: Arc<io::Error>,
    },
    #[error("request to {host} did not finish within {} s", timeout.as_secs_f64())]
    Timeout { host: String, timeout: Duration },
    #[error("request to {host} failed")]
    Transfer {
        host: String,
        source: Arc<ureq::Error>,
    },
    #[error("{host} denied access with HTTP {status}")]
    Denied { host: String, status: StatusCode },
    #[error("{host} is unavailable: HTTP {status}")]
    Unavailable { host: String, status: StatusCode },
    #[error("{url} returned HTTP {status}")]
    Status { url: String, status: StatusCode },
    #[error("{url} exceeds the download limit of {} MiB", max_bytes >> 20)]
    TooLarge { url: String, max_bytes: u64 },
}

impl HttpError {
    pub fn is_not_found(&self) -> bool {
        matches!(
            self,
            Self::Status {
                status: StatusCode::NOT_FOUND,
                ..
            }
        )
    }

    /// Whether further requests to the same origin would fail in the same way.
    pub(super) fn is_host_failure(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Timeout { .. })
    }

    pub(super) fn is_retryable(&self) -> bool {
        match self {
            Self::Transfer { source, .. } => matches!(**source, ureq::Error::Io(_)),
            _ => matches!(self, Self::Unreachable { .. }),
        }
    }
}
