//! Why a source could not be fetched, and the setting that resolves it.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use super::{ArchiveError, InvalidVersionRange};
use crate::{
    cache::CacheError,
    registry::{DigestMismatch, RegistryError},
    util::{error::format_error_chain, http::HttpError, process::ProcessError},
};

const MIRROR_HINT: &str =
    "check the network and proxy variables, or add or correct its entry in `mirrors`";
const TIMEOUT_HINT: &str = "raise `--timeout fetch=`, or add or correct its entry in `mirrors`";

/// No variant holds credentials. A failure of a whole host names no source.
#[derive(Clone, Debug, thiserror::Error)]
pub enum FetchError {
    #[error("the source is not in the cache")]
    Offline,
    #[error("invalid source {value:?}: {reason}")]
    InvalidSource { value: String, reason: &'static str },
    #[error(transparent)]
    InvalidRange(#[from] InvalidVersionRange),
    #[error("invalid tag filter")]
    InvalidFilter(#[from] regex::Error),
    #[error("{location} has no {item}")]
    NotFound { location: String, item: String },
    #[error("invalid Helm repository index {location}")]
    InvalidIndex {
        location: String,
        source: Arc<dyn std::error::Error + Send + Sync>,
    },
    #[error("invalid Helm repository configuration at {}", path.display())]
    InvalidHelmConfig { path: PathBuf },
    #[error("cannot read {} in a directory mirror", path.display())]
    MirrorRead {
        path: PathBuf,
        source: Arc<io::Error>,
    },
    #[error("git cannot connect to {host}")]
    GitUnreachable { host: String },
    #[error("{host} denied access to git")]
    GitDenied { host: String },
    #[error("git did not finish a request to {host} within {} s", timeout.as_secs_f64())]
    GitTimeout { host: String, timeout: Duration },
    #[error("git failed for {url}: {message}")]
    GitFailed { url: String, message: String },
    #[error(transparent)]
    Process(Arc<ProcessError>),
    #[error(transparent)]
    Http(HttpError),
    #[error(transparent)]
    Registry(RegistryError),
    #[error(transparent)]
    Digest(#[from] DigestMismatch),
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    #[error(transparent)]
    Cache(#[from] CacheError),
}

impl From<HttpError> for FetchError {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Offline => Self::Offline,
            error => Self::Http(error),
        }
    }
}

impl From<RegistryError> for FetchError {
    fn from(error: RegistryError) -> Self {
        match error {
            RegistryError::Http(error) => error.into(),
            RegistryError::Digest(error) => error.into(),
            error => Self::Registry(error),
        }
    }
}

impl FetchError {
    /// Formats the error chain and its remediation. Sources with one cause get equal text.
    pub fn format_cause(&self) -> String {
        let cause = format_error_chain(self).replace(char::is_control, " ");
        match self.get_remediation() {
            Some(remediation) => format!("{cause}; {remediation}"),
            None => cause,
        }
    }

    fn get_remediation(&self) -> Option<&'static str> {
        Some(match self {
            Self::Offline => "run without `--offline`, or add a directory to `mirrors`",
            Self::Cache(_) => "set `--cache-dir` to a writable directory",
            Self::MirrorRead { .. } => "correct the entry in `mirrors`",
            Self::GitDenied { .. } => {
                "configure git credentials or an SSH key and known host for it, or add or correct its entry in `mirrors`"
            }
            Self::Http(HttpError::Denied { .. }) => {
                "add credentials with `docker login`, `helm registry login` or `helm repo add`, or add or correct its entry in `mirrors`"
            }
            Self::Http(HttpError::Tls { .. }) => {
                "trust its CA with SSL_CERT_FILE, or add or correct its entry in `mirrors`"
            }
            Self::Http(HttpError::Unavailable { .. }) => {
                "retry later, or add or correct its entry in `mirrors`"
            }
            Self::GitTimeout { .. } | Self::Http(HttpError::Timeout { .. }) => TIMEOUT_HINT,
            Self::GitUnreachable { .. } => {
                "check the network, or set its entry in `mirrors`, to `.` if it is this repository"
            }
            Self::Http(HttpError::Unreachable { .. } | HttpError::Transfer { .. }) => MIRROR_HINT,
            Self::GitFailed { .. }
            | Self::Http(HttpError::Status { .. } | HttpError::TooLarge { .. })
            | Self::Archive(_) => "correct the source, or add or correct its entry in `mirrors`",
            _ => return None,
        })
    }
}
