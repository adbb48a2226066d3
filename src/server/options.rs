//! The startup options of the server.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use crate::{
    config::files::PolicyFiles,
    kubernetes::{Cluster, ObjectName},
    policy::Policy,
    util::{clock::Clock, timeouts::Timeouts},
    workload::snapshot::Snapshot,
};

/// The resolved arguments of `polexc serve`.
pub struct ServerOptions {
    /// The policy that the ledger and the scope are loaded into.
    pub base_policy: Policy,
    pub policy_source: PolicySource,
    pub clock: Clock,
    pub certificate: CertificateSource,
    pub lease: Option<ObjectName>,
    pub policy_reports: bool,
    pub requires_limit: bool,
    pub listen: SocketAddr,
    pub http_listen: Option<SocketAddr>,
    pub shutdown_delay: Duration,
    pub timeouts: Timeouts,
}

/// The source of the ledger and the scope.
pub enum PolicySource {
    Files(PolicyFiles),
    ConfigMap(ObjectName),
}

/// The source of the serving certificate.
pub enum CertificateSource {
    Directory(PathBuf),
    Managed(ManagedCertificate),
}

/// A certificate that the server issues and renews.
pub struct ManagedCertificate {
    pub secret: ObjectName,
    pub webhook_configuration: String,
    pub hosts: Vec<String>,
}

/// The source of the objects in reports.
pub enum ObjectSource {
    Cluster(Cluster),
    /// Disables writes. The source is `None` for input that can be read only once, such as a pipe.
    Manifests(Snapshot, Option<Box<dyn ManifestSource>>),
}

/// Manifests that can be read again.
pub trait ManifestSource: Send {
    /// Returns `None` unless a file changed since the previous call.
    fn read_if_changed(&mut self) -> Option<anyhow::Result<Snapshot>>;
}
