//! The timeouts that a test or a slow network may need to override.

use std::{str::FromStr, time::Duration};

use super::text::quote_text;

/// Each is set by `--timeout NAME=SECONDS`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timeouts {
    /// For one apiserver request. Exceeds the time that a write can block on an unavailable webhook.
    pub api: Duration,
    /// The maximum cache lag at which reports are still served.
    pub stale: Duration,
    /// For a TLS handshake, and for reading a review's body. Equals the apiserver's own timeout.
    pub review: Duration,
    /// The TTL of a cached authorization, during which a revoked token or role still works.
    pub token: Duration,
    /// For every apiserver of the cluster to load a changed `caBundle`.
    pub ca_bundle: Duration,
    /// How long a Lease must be unchanged before another replica acquires it.
    pub lease: Duration,
    /// The polling interval that detects a newly installed CRD or a deleted policy report.
    pub resync: Duration,
    /// For one run of kustomize or Helm.
    pub render: Duration,
    /// For one request to a chart repository, a registry or a git host, with its retries.
    pub fetch: Duration,
    /// For one request of `pin` to an image registry, with its retries.
    pub registry: Duration,
    /// For one run of git.
    pub git: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            api: Duration::from_secs(15),
            stale: Duration::from_secs(60),
            review: Duration::from_secs(10),
            token: Duration::from_secs(10),
            ca_bundle: Duration::from_secs(10),
            lease: Duration::from_secs(12),
            resync: Duration::from_secs(30),
            render: Duration::from_secs(60),
            fetch: Duration::from_secs(60),
            registry: Duration::from_secs(10),
            git: Duration::from_secs(120),
        }
    }
}

/// Why a `NAME=SECONDS` setting is invalid.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TimeoutsError {
    #[error("unknown timeout name {}", quote_text(.0))]
    UnknownName(String),
    #[error("give {name} a number of seconds, as in {name}=30")]
    InvalidSeconds {
        name: String,
        source: std::num::ParseIntError,
    },
}

impl FromStr for Timeouts {
    type Err = TimeoutsError;

    /// Parses a comma-separated list of `NAME=SECONDS`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut timeouts = Self::default();
        for setting in text.split(',') {
            let (name, seconds) = setting.split_once('=').unwrap_or((setting, ""));
            let timeout = match name {
                "api" => &mut timeouts.api,
                "stale" => &mut timeouts.stale,
                "review" => &mut timeouts.review,
                "token" => &mut timeouts.token,
                "ca-bundle" => &mut timeouts.ca_bundle,
                "lease" => &mut timeouts.lease,
                "resync" => &mut timeouts.resync,
                "render" => &mut timeouts.render,
                "fetch" => &mut timeouts.fetch,
                "registry" => &mut timeouts.registry,
                "git" => &mut timeouts.git,
                _ => return Err(TimeoutsError::UnknownName(name.to_owned())),
            };
            let seconds = seconds.parse::<std::num::NonZeroU16>();
            let seconds = seconds.map_err(|source| TimeoutsError::InvalidSeconds {
                name: name.to_owned(),
                source,
            })?;
            *timeout = Duration::from_secs(seconds.get().into());
        }
        Ok(timeouts)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_the_named_timeouts_change() {
        let expected = Timeouts {
            api: Duration::from_secs(2),
            ..Timeouts::default()
        };
        assert_eq!("api=2".parse(), Ok(expected));
        for invalid_text in ["api", "api=0", "apy=2"] {
            assert!(invalid_text.parse::<Timeouts>().is_err(), "{invalid_text}");
        }
    }
}
