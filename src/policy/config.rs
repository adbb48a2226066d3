//! The policy inputs of one installation or command, other than the ledger.

use crate::{image::FloatingTags, util::pattern::NamePattern, workload::judged_kinds::JudgedKinds};

const SHARED_CONTROLLER_USER: &str = "system:kube-controller-manager";
const CONTROLLER_USER_PREFIX: &str = "system:serviceaccount:kube-system:";
const CONTROLLERS: [&str; 8] = [
    "deployment-controller",
    "replicaset-controller",
    "replication-controller",
    "statefulset-controller",
    "daemon-set-controller",
    "job-controller",
    "cronjob-controller",
    "generic-garbage-collector",
];
/// The service accounts of Velero's installer, its chart, and OpenShift's operator.
const VELERO_USERS: [&str; 3] = [
    "system:serviceaccount:velero:velero",
    "system:serviceaccount:velero:velero-server",
    "system:serviceaccount:openshift-adp:velero",
];

/// Settings that are fixed for the lifetime of a server, because the chart's match conditions duplicate them.
#[derive(Debug, Clone, PartialEq)]
pub struct PolicyConfig {
    pub floating_tags: FloatingTags,
    pub excluded_namespaces: Vec<NamePattern>,
    pub kinds: JudgedKinds,
    pub trusted_users: Vec<String>,
    pub restore_users: Vec<String>,
    /// The name of this cluster in ledger entries.
    pub cluster: Option<String>,
    pub help_url: Option<String>,
}

impl Default for PolicyConfig {
    fn default() -> Self {
        Self {
            floating_tags: FloatingTags::default(),
            excluded_namespaces: vec![NamePattern::new("kube-system")],
            kinds: JudgedKinds::default(),
            trusted_users: Vec::new(),
            restore_users: VELERO_USERS.map(str::to_owned).into(),
            cluster: None,
            help_url: None,
        }
    }
}

impl PolicyConfig {
    pub fn is_excluded(&self, namespace: &str) -> bool {
        self.excluded_namespaces
            .iter()
            .any(|pattern| pattern.matches(namespace))
    }

    /// Whether `user` is a built-in controller or is in `trusted_users`.
    pub fn is_trusted_user(&self, user: &str) -> bool {
        user == SHARED_CONTROLLER_USER
            || user
                .strip_prefix(CONTROLLER_USER_PREFIX)
                .is_some_and(|name| CONTROLLERS.contains(&name))
            || self.trusted_users.iter().any(|trusted| trusted == user)
    }

    pub fn is_restore_user(&self, user: &str) -> bool {
        self.restore_users
            .iter()
            .any(|restore_user| restore_user == user)
    }
}

pub fn is_service_account(user: &str) -> bool {
    user.starts_with("system:serviceaccount:")
}

pub fn is_node(user: &str) -> bool {
    user.starts_with("system:node:")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_is_trusted_only_in_its_own_namespace() {
        let is_trusted = |user| PolicyConfig::default().is_trusted_user(user);
        assert!(is_trusted(
            "system:serviceaccount:kube-system:job-controller"
        ));
        assert!(!is_trusted("system:serviceaccount:shop:job-controller"));
    }
}
