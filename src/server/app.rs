//! The state that requests and background tasks share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::sync::{Semaphore, watch};

use super::{
    ServerError,
    counters::Counters,
    options::{CertificateSource, ObjectSource, PolicySource, ServerOptions},
    tls::TlsIdentity,
};
use crate::{
    config::{SETTINGS_FILE, Settings, sources::PolicySources},
    kubernetes::{
        Cluster, get_own_namespace, health::WatchHealth, lease::LeaderElection, store::Store,
        watches::Watches,
    },
    policy::{Policy, settings_drift::SettingsDrift},
    report::{ReportQuery, expiry::describe_ignored_clusters},
    util::diagnostic::Diagnostics,
    violations::ViolationIndex,
};

pub struct App {
    pub options: ServerOptions,
    pub cluster: Option<Cluster>,
    pub store: Store,
    /// `None` if the store is loaded from manifests.
    pub watches: Option<Watches>,
    pub config_map_watch: Option<WatchHealth>,
    /// The error of the last manifest reload, if it failed.
    pub manifest_error: ArcSwapOption<String>,
    pub election: Option<LeaderElection>,
    pub identity: TlsIdentity,
    pub counters: Counters,
    pub started_at: Instant,
    pub policy_state: ArcSwap<PolicyState>,
    pub policy_changed: watch::Sender<()>,
    /// The keys of a local `polexc.yaml` that a flag overrides.
    overridden_keys: Vec<&'static str>,
    /// Limits the concurrent list requests that unauthenticated reviews can trigger.
    pub revision_permits: Semaphore,
    report_permit: Arc<Semaphore>,
    is_draining: AtomicBool,
}

/// The result of the last load of the ledger and scope.
#[derive(Default)]
pub struct PolicyState {
    /// The last valid policy.
    pub policy: Option<Arc<Policy>>,
    /// Set if the current ledger or scope is invalid.
    pub load_error: Option<Arc<PolicyLoadError>>,
    /// Why the counts would differ from those of a command that reads the same `polexc.yaml`.
    pub drift: Option<String>,
    /// The last sources read, valid or not.
    sources: Option<Result<PolicySources, Diagnostics>>,
}

/// A reload found an invalid ledger or scope.
#[derive(Debug, thiserror::Error)]
#[error("the ledger or scope is invalid, and {}:\n{diagnostics}", if *has_previous_policy { "the last good one stays in force" } else { "none is in force" })]
pub struct PolicyLoadError {
    diagnostics: Diagnostics,
    has_previous_policy: bool,
}

fn load_policy(base_policy: &Policy, sources: &PolicySources) -> Result<Arc<Policy>, Diagnostics> {
    let policy = base_policy.load_sources(sources)?;
    let hash = policy.ledger().map(|ledger| ledger.hash.as_str());
    tracing::info!(
        lines = policy.entries().len(),
        hash,
        "loaded the ledger and scope"
    );
    if let Some(note) = describe_ignored_clusters(&policy, &ReportQuery::default()) {
        tracing::warn!("{note}");
    }
    Ok(Arc::new(policy))
}

/// Invalid settings have no drift, because loading them reports the error.
fn find_drift(options: &ServerOptions, sources: &PolicySources) -> Vec<SettingsDrift> {
    let Some(Ok(settings)) = sources.settings.as_ref().map(Settings::parse) else {
        return Vec::new();
    };
    let own_namespace = match &options.policy_source {
        PolicySource::ConfigMap(name) => Some(name.namespace.clone()),
        PolicySource::Files(_) => get_own_namespace(),
    };
    options
        .base_policy
        .config
        .find_drift(&settings, own_namespace.as_deref())
}

impl App {
    pub fn new(options: ServerOptions, objects: ObjectSource) -> Result<Self, ServerError> {
        let mut state = PolicyState::default();
        let mut config_map_watch = None;
        let mut overridden_keys = Vec::new();
        match &options.policy_source {
            PolicySource::Files(files) => {
                let sources = files.read_sources()?;
                state.policy = Some(load_policy(&options.base_policy, &sources)?);
                overridden_keys
                    .extend(find_drift(&options, &sources).iter().map(|drift| drift.key));
                state.sources = Some(Ok(sources));
            }
            PolicySource::ConfigMap(_) => {
                config_map_watch = Some(WatchHealth::new("configmaps", options.timeouts))
            }
        }
        let identity = match &options.certificate {
            CertificateSource::Directory(directory) => TlsIdentity::from_directory(directory)?,
            CertificateSource::Managed(_) => TlsIdentity::new_pending()?,
        };
        let (cluster, store) = match objects {
            ObjectSource::Cluster(cluster) => (Some(cluster), Store::default()),
            ObjectSource::Manifests(snapshot, _) => (None, snapshot.into()),
        };
        Ok(Self {
            watches: cluster
                .as_ref()
                .map(|_| Watches::new(&options.base_policy.config.kinds, options.timeouts)),
            election: cluster
                .clone()
                .zip(options.lease.as_ref())
                .map(|(cluster, name)| LeaderElection::new(cluster, name)),
            policy_state: ArcSwap::from_pointee(state),
            counters: Counters::default(),
            started_at: Instant::now(),
            policy_changed: watch::Sender::default(),
            revision_permits: Semaphore::new(4),
            report_permit: Arc::new(Semaphore::new(1)),
            is_draining: AtomicBool::new(false),
            options,
            cluster,
            store,
            identity,
            config_map_watch,
            manifest_error: ArcSwapOption::empty(),
            overridden_keys,
        })
    }

    /// Loads `sources`, or keeps the last valid policy and records the error. Unchanged sources are ignored.
    pub fn reload_policy(&self, sources: Result<PolicySources, Diagnostics>) {
        if self.policy_state.load().sources.as_ref() == Some(&sources) {
            return;
        }
        let result = sources
            .as_ref()
            .map_err(Diagnostics::clone)
            .and_then(|sources| load_policy(&self.options.base_policy, sources));
        let mut state = PolicyState {
            policy: self.get_policy(),
            load_error: None,
            drift: sources
                .as_ref()
                .ok()
                .and_then(|sources| self.describe_drift(sources)),
            sources: Some(sources),
        };
        match result {
            Ok(policy) => state.policy = Some(policy),
            Err(diagnostics) => {
                let error = PolicyLoadError {
                    diagnostics,
                    has_previous_policy: state.policy.is_some(),
                };
                tracing::error!(problem = error.to_string(), "refused the ledger");
                state.load_error = Some(error.into());
            }
        }
        self.policy_state.store(Arc::new(state));
        self.policy_changed.send_replace(());
    }

    fn describe_drift(&self, sources: &PolicySources) -> Option<String> {
        let mut drifts = find_drift(&self.options, sources).into_iter();
        let drift = drifts.find(|drift| !self.overridden_keys.contains(&drift.key))?;
        let remediation = match self.options.policy_source {
            PolicySource::ConfigMap(_) => "pass the same file to the chart as values",
            PolicySource::Files(_) => "restart the server",
        };
        let message = format!(
            "{SETTINGS_FILE} sets {} to [{}], but the server runs with [{}]; {remediation}",
            drift.key,
            drift.configured.join(", "),
            drift.effective.join(", "),
        );
        tracing::error!("{message}");
        Some(message)
    }

    pub fn get_policy(&self) -> Option<Arc<Policy>> {
        self.policy_state.load().policy.clone()
    }

    /// Whether this server reconciles labels with a ledger.
    pub fn is_sync_enabled(&self) -> bool {
        self.cluster.is_some() && self.options.base_policy.ledger().is_some()
    }

    /// Runs `report` on a blocking thread, one at a time, so that report requests use at most one core.
    pub async fn run_report<T: Send + 'static>(
        self: Arc<Self>,
        report: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let permit = self.report_permit.clone().acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            report(&self)
        });
        task.await
            .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    /// For background tasks, whose thread also runs the watches and the Lease and must not block on an index build.
    pub async fn build_index(self: &Arc<Self>, policy: Arc<Policy>) -> Arc<ViolationIndex> {
        self.clone()
            .run_report(move |app| app.store.get_index(&policy))
            .await
    }

    /// Without a Lease, this is the only replica and therefore the leader.
    pub fn is_leader(&self) -> bool {
        self.election.as_ref().is_none_or(LeaderElection::is_leader)
    }

    pub fn start_draining(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }
}
