//! Checks whether the server's data is valid and current enough for a route, a metric or a writer.

use std::sync::Arc;

use super::app::{App, PolicyLoadError};
use crate::{
    kubernetes::{health::WatchHealth, watches::Watches},
    policy::Policy,
};

/// A precondition on the server's data.
#[derive(Clone, Copy, PartialEq)]
pub enum DataRequirement {
    /// A ledger is loaded and matches its source. A gate must not pass on an outdated ledger.
    Ledger,
    /// The namespace cache is current.
    Namespaces,
    /// The first list of every kind has completed or failed.
    FirstAttempts,
    /// Every workload kind has been listed at least once.
    FirstLists,
    /// The namespace and workload caches are current, and the settings match `polexc.yaml`.
    Workloads,
}

/// Why the server cannot serve a report or is not ready.
#[derive(Debug, thiserror::Error)]
pub enum RequirementError {
    #[error("this server runs with --labels-only, so it has no ledger")]
    LabelsOnly,
    #[error("the ledger is not loaded yet")]
    PolicyNotLoaded,
    #[error(transparent)]
    InvalidPolicy(Arc<PolicyLoadError>),
    #[error("{0}")]
    SettingsDrift(String),
    #[error(
        "the chart's values set a limit, but with existingConfigMap it must be in that ConfigMap's polexc.yaml"
    )]
    MissingLimit,
    #[error("{0}")]
    StaleWatch(String),
    #[error("{0}")]
    InvalidManifests(Arc<String>),
    #[error("the certificate is not loaded yet")]
    CertificateNotLoaded,
    #[error("shutting down")]
    Draining,
}

fn find_staleness(watch: &WatchHealth) -> Option<RequirementError> {
    watch.describe_staleness().map(RequirementError::StaleWatch)
}

impl App {
    /// Returns the loaded policy, or the error of the first of `requirements` that is unmet.
    pub fn require_policy(
        &self,
        requirements: &[DataRequirement],
    ) -> Result<Arc<Policy>, RequirementError> {
        if let Some(error) = requirements
            .iter()
            .find_map(|requirement| self.find_unmet_requirement(*requirement))
        {
            return Err(error);
        }
        self.get_policy().ok_or_else(|| {
            self.find_policy_source_error()
                .unwrap_or(RequirementError::PolicyNotLoaded)
        })
    }

    pub fn find_unmet_requirement(&self, requirement: DataRequirement) -> Option<RequirementError> {
        let mut watches = self.watches.iter().flat_map(Watches::iter_health);
        let find_drift = || {
            let drift = self.policy_state.load().drift.clone();
            let lacks_limit =
                |policy: Arc<Policy>| policy.limit.is_none() && policy.cluster_limits.is_empty();
            let is_missing =
                self.options.requires_limit && self.get_policy().is_some_and(lacks_limit);
            drift
                .map(RequirementError::SettingsDrift)
                .or(is_missing.then_some(RequirementError::MissingLimit))
        };
        match requirement {
            DataRequirement::Ledger if self.options.base_policy.ledger().is_none() => {
                Some(RequirementError::LabelsOnly)
            }
            DataRequirement::Ledger => self.find_policy_source_error().or_else(find_drift),
            DataRequirement::Namespaces => find_staleness(&self.watches.as_ref()?.namespaces),
            DataRequirement::FirstAttempts => watches
                .filter(|watch| watch.is_starting())
                .find_map(find_staleness),
            DataRequirement::FirstLists => watches
                .filter(|watch| watch.get_lag().is_none())
                .find_map(find_staleness),
            DataRequirement::Workloads => watches
                .find_map(find_staleness)
                .or_else(|| {
                    self.manifest_error
                        .load_full()
                        .map(RequirementError::InvalidManifests)
                })
                .or_else(find_drift),
        }
    }

    /// Why the loaded policy may differ from the one in git.
    fn find_policy_source_error(&self) -> Option<RequirementError> {
        let load_error = self.policy_state.load().load_error.clone();
        load_error
            .map(RequirementError::InvalidPolicy)
            .or_else(|| find_staleness(self.config_map_watch.as_ref()?))
    }

    /// The dashboard alert for an unmet `requirement`.
    pub fn check_requirement(&self, requirement: DataRequirement) -> Option<String> {
        Some(self.find_unmet_requirement(requirement)?.to_string())
    }

    /// The dashboard alert for an invalid or stale policy source.
    pub fn check_policy_source(&self) -> Option<String> {
        Some(self.find_policy_source_error()?.to_string())
    }

    /// The policy for a background writer: `None` unless this replica is the leader and `requirement` is met.
    pub fn get_leader_policy(&self, requirement: DataRequirement) -> Option<Arc<Policy>> {
        self.require_policy(&[requirement])
            .ok()
            .filter(|_| self.is_leader())
    }

    /// With a stale ledger, this replica could revoke a label that a newer ledger grants. An invalid ledger does not
    /// stop writes, because the entries of the last valid one must still expire.
    pub fn may_write_labels(&self) -> bool {
        let is_ledger_stale = self
            .config_map_watch
            .as_ref()
            .is_some_and(|watch| watch.describe_staleness().is_some());
        self.is_leader()
            && !is_ledger_stale
            && self
                .find_unmet_requirement(DataRequirement::Namespaces)
                .is_none()
    }

    /// A later watch failure does not make the server unready: all replicas would become unready together, and no
    /// exception would apply.
    pub fn check_readiness(&self) -> Result<(), RequirementError> {
        let has_listed = self
            .watches
            .as_ref()
            .is_none_or(|watches| watches.namespaces.get_lag().is_some());
        self.require_policy(&[])?;
        self.require_policy(if has_listed {
            &[]
        } else {
            &[DataRequirement::Namespaces]
        })?;
        if self.identity.get_expiry().is_none() {
            return Err(RequirementError::CertificateNotLoaded);
        }
        if self.is_draining() {
            Err(RequirementError::Draining)
        } else {
            Ok(())
        }
    }
}
