//! Bearer token authorization for the HTTPS reports.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::Response,
};
use tokio::sync::Semaphore;

use super::failure::HttpError;
use crate::{
    kubernetes::{Cluster, authorization::Access},
    util::text::{escape_control_characters, format_sha256},
};

/// Short, so that a new role binding takes effect promptly.
const DENIAL_TTL: Duration = Duration::from_secs(1);
const MAX_CACHE_ENTRIES: usize = 1024;
/// Limits the TokenReviews that unauthenticated clients can trigger.
const CONCURRENT_CHECKS: usize = 4;

/// Caches the apiserver's authorization results for reports.
pub struct TokenCache {
    cluster: Option<Cluster>,
    /// The result and its expiry, keyed by a hash of the path and the token.
    entries: Mutex<HashMap<String, (Access, Instant)>>,
    checks: Semaphore,
}

impl TokenCache {
    pub fn new(cluster: Option<Cluster>) -> Self {
        Self {
            cluster,
            entries: Mutex::default(),
            checks: Semaphore::new(CONCURRENT_CHECKS),
        }
    }

    async fn check_access(&self, token: &str, path: &str) -> Result<Access, HttpError> {
        let build_no_cluster_error = || {
            HttpError::unavailable(
                "there is no cluster to check a token with; use the plain listener",
            )
        };
        let cluster = self.cluster.as_ref().ok_or_else(build_no_cluster_error)?;
        let key = format_sha256(format!("{path} {token}"), 64);
        if let Some((access, _)) = self
            .entries
            .lock()
            .unwrap()
            .get(&key)
            .filter(|(_, expiry)| Instant::now() < *expiry)
        {
            return Ok(access.clone());
        }
        let _permit = self.checks.acquire().await;
        let access = cluster.check_access(token, path).await.map_err(|error| {
            // The caller is unauthenticated, so the details go only to the log.
            tracing::warn!(%error, "cannot check a token");
            HttpError::unavailable("the apiserver could not check the token")
        })?;
        let ttl = if matches!(access, Access::Granted) {
            cluster.timeouts.token
        } else {
            DENIAL_TTL
        };
        let mut entries = self.entries.lock().unwrap();
        entries.retain(|_, (_, expiry)| Instant::now() < *expiry);
        if entries.len() < MAX_CACHE_ENTRIES {
            entries.insert(key, (access.clone(), Instant::now() + ttl));
        }
        Ok(access)
    }
}

pub async fn require_token(
    State(checks): State<Arc<TokenCache>>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let build_unauthorized_error = |message| HttpError::new(StatusCode::UNAUTHORIZED, message);
    let header = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = header
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    let token = token.ok_or_else(|| {
        build_unauthorized_error("send a Kubernetes token as Authorization: Bearer TOKEN")
    })?;
    let path = match request.uri().path() {
        // OpenShift lets every user `get` the path `/`, and the dashboard exposes the same data as `/debt`.
        "/" => "/debt",
        path => path,
    };
    match checks.check_access(token, path).await? {
        Access::Granted => Ok(next.run(request).await),
        Access::UnknownToken => Err(build_unauthorized_error(
            "the apiserver does not accept this token",
        )),
        Access::Denied { user } => {
            let message = format!(
                "{} may not get {path}; bind the chart's reader ClusterRole",
                escape_control_characters(&user)
            );
            Err(HttpError::new(StatusCode::FORBIDDEN, message))
        }
    }
}
