//! The apiserver client. kube has no read timeout, so every call is wrapped in one.

use std::{path::Path, time::Duration};

use kube::{
    self, Client, Config,
    api::{GetParams, PatchParams},
    core::{Request, Status},
};
use serde::de::DeserializeOwned;

use super::kubeconfig::{self, CredentialsError, KubeconfigError};
pub use crate::workload::managed_fields::FIELD_MANAGER;
use crate::{
    util::{error::find_root_cause, text::truncate_text, timeouts::Timeouts},
    workload::{
        judged_kinds::JudgedKindError,
        kind::BuiltInKind,
        namespace::{Namespace, NamespaceObject},
    },
};

pub(super) const NAMESPACES: &str = "/api/v1/namespaces";

/// Why an apiserver call failed.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("no cluster is configured ({0}); give --kubeconfig, or read manifests with --from")]
    Config(KubeconfigError),
    #[error("cannot authenticate to the cluster: {0}")]
    Credentials(CredentialsError),
    #[error(transparent)]
    StaleWatch(#[from] WatchError),
    #[error("invalid polexc.io/custom-kinds annotation on a webhook configuration: {0}")]
    InvalidCustomKinds(JudgedKindError),
    #[error("the apiserver answered {}: {}", .0.code, truncate_text(&.0.message, 1000))]
    Api(Box<Status>),
    #[error("cannot reach the cluster at {server}: {cause}")]
    Unreachable {
        server: String,
        cause: TransportError,
    },
}

/// Why a request produced no decodable response.
#[derive(Debug, thiserror::Error)]
pub enum TransportError {
    /// kube retries these three statuses internally.
    #[error("no response, or only 429, 503 and 504, within {0:?}")]
    Timeout(Duration),
    #[error("{}", find_root_cause(.0.as_ref()))]
    Request(Box<kube::Error>),
    #[error("cannot decode the response: {0}")]
    InvalidResponse(tower::BoxError),
}

/// Why a watch cannot be assumed to have delivered every change.
#[derive(Debug, thiserror::Error)]
pub enum WatchError {
    #[error("the watch ended early")]
    EndedEarly,
    #[error("the watch ended with a backlog of events")]
    Backlog,
    #[error("the watch did not end within its timeout")]
    Timeout,
    #[error("the cluster's resourceVersion is lower than the cached one")]
    VersionRegressed,
}

impl ClusterError {
    pub fn has_code(&self, code: u16) -> bool {
        matches!(self, Self::Api(status) if status.code == code)
    }

    /// Whether the apiserver rejected a write because polexc's webhook was unreachable.
    pub fn is_webhook_unavailable(&self) -> bool {
        let cause = r#"failed calling webhook "enforce.polexc.io""#;
        matches!(self, Self::Api(status) if status.message.contains(cause))
    }
}

/// A connection to one cluster.
#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub timeouts: Timeouts,
    server: String,
}

impl Cluster {
    pub fn connect(
        path: Option<&Path>,
        context: Option<&str>,
        timeouts: Timeouts,
    ) -> Result<Self, ClusterError> {
        let config = kubeconfig::load_config(path, context).map_err(ClusterError::Config)?;
        let server = config.cluster_url.to_string();
        let client = kubeconfig::build_client(config).map_err(ClusterError::Credentials)?;
        Ok(Self::new(client, server, timeouts))
    }

    /// `server` is the URL that errors name.
    pub fn new(client: Client, server: String, timeouts: Timeouts) -> Self {
        Self {
            client,
            timeouts,
            server,
        }
    }

    pub async fn call_api<T>(
        &self,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ClusterError> {
        self.call_with_timeout(self.timeouts.api, call).await
    }

    pub async fn call_with_timeout<T>(
        &self,
        timeout: Duration,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ClusterError> {
        match tokio::time::timeout(timeout, call).await {
            Ok(result) => result.map_err(|error| self.convert_error(error)),
            Err(_) => Err(self.build_unreachable_error(TransportError::Timeout(timeout))),
        }
    }

    /// Sends `request` and deserializes the response as `T`.
    pub async fn send_request<T: DeserializeOwned>(
        &self,
        request: BuiltRequest,
    ) -> Result<T, ClusterError> {
        self.call_api(async {
            self.client
                .request(request.map_err(kube::Error::BuildRequest)?)
                .await
        })
        .await
    }

    pub(super) fn convert_error(&self, error: kube::Error) -> ClusterError {
        match error {
            kube::Error::Api(status) => ClusterError::Api(status),
            other => self.build_unreachable_error(TransportError::Request(other.into())),
        }
    }

    pub(super) fn build_unreachable_error(&self, cause: TransportError) -> ClusterError {
        ClusterError::Unreachable {
            server: self.server.clone(),
            cause,
        }
    }

    pub async fn get_namespace(&self, name: &str) -> Result<Namespace, ClusterError> {
        let object: NamespaceObject = self
            .send_request(Request::new(NAMESPACES).get(name, &GetParams::default()))
            .await?;
        Ok(object.metadata)
    }
}

/// The result of kube's request builder.
pub type BuiltRequest = Result<axum::http::Request<Vec<u8>>, kube::core::request::Error>;

pub fn build_collection_request(
    api_version: &str,
    plural: &str,
    namespace: Option<&str>,
) -> Request {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    let namespace_path = namespace
        .map(|name| format!("namespaces/{name}/"))
        .unwrap_or_default();
    Request::new(format!("/{root}/{api_version}/{namespace_path}{plural}"))
}

/// The parameters of a merge patch by the field manager `polexc`.
pub fn build_patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PatchParams::default()
    }
}

pub(super) fn build_workload_request(kind: BuiltInKind, namespace: Option<&str>) -> Request {
    build_collection_request(kind.api_version(), kind.plural(), namespace)
}

/// The namespace that this process runs in, if it runs in a Pod.
pub fn get_own_namespace() -> Option<String> {
    Config::incluster()
        .ok()
        .map(|config| config.default_namespace)
}
