//! The table of built-in workload kinds. All kind-specific data is defined here.

/// A field's JSON name and protobuf number.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Field(pub &'static str, pub u32);

const SPEC: Field = Field("spec", 2);

/// How an object indicates that it will start no more containers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TerminationSignal {
    Never,
    /// Its phase is `Succeeded` or `Failed`.
    Phase,
    /// It has the condition `Complete` or `Failed`.
    Condition,
    /// Its owner has scaled it to zero, and keeps it as rollout history.
    NoReplicas,
}

/// A built-in workload kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct BuiltInKind(&'static KindDescriptor);

#[derive(Debug, PartialEq, Eq, Hash)]
struct KindDescriptor {
    name: &'static str,
    api_version: &'static str,
    /// kubectl's names, in order: singular, plural, and the short name if any.
    aliases: &'static [&'static str],
    pod_spec_path: &'static [Field],
    /// The kind that this kind's controller creates.
    child_kind: Option<BuiltInKind>,
    termination_signal: TerminationSignal,
}

impl BuiltInKind {
    pub const DEPLOYMENT: Self = Self(&KindDescriptor {
        name: "Deployment",
        api_version: "apps/v1",
        aliases: &["deployment", "deployments", "deploy"],
        pod_spec_path: &[SPEC, Field("template", 3), SPEC],
        child_kind: Some(Self::REPLICA_SET),
        termination_signal: TerminationSignal::Never,
    });
    pub const STATEFUL_SET: Self = Self(&KindDescriptor {
        name: "StatefulSet",
        api_version: "apps/v1",
        aliases: &["statefulset", "statefulsets", "sts"],
        pod_spec_path: &[SPEC, Field("template", 3), SPEC],
        child_kind: Some(Self::POD),
        termination_signal: TerminationSignal::Never,
    });
    pub const DAEMON_SET: Self = Self(&KindDescriptor {
        name: "DaemonSet",
        api_version: "apps/v1",
        aliases: &["daemonset", "daemonsets", "ds"],
        pod_spec_path: &[SPEC, Field("template", 2), SPEC],
        child_kind: Some(Self::POD),
        termination_signal: TerminationSignal::Never,
    });
    pub const REPLICA_SET: Self = Self(&KindDescriptor {
        name: "ReplicaSet",
        api_version: "apps/v1",
        aliases: &["replicaset", "replicasets", "rs"],
        pod_spec_path: &[SPEC, Field("template", 3), SPEC],
        child_kind: Some(Self::POD),
        termination_signal: TerminationSignal::NoReplicas,
    });
    pub const REPLICATION_CONTROLLER: Self = Self(&KindDescriptor {
        name: "ReplicationController",
        api_version: "v1",
        aliases: &["replicationcontroller", "replicationcontrollers", "rc"],
        pod_spec_path: &[SPEC, Field("template", 3), SPEC],
        child_kind: Some(Self::POD),
        termination_signal: TerminationSignal::NoReplicas,
    });
    pub const JOB: Self = Self(&KindDescriptor {
        name: "Job",
        api_version: "batch/v1",
        aliases: &["job", "jobs"],
        pod_spec_path: &[SPEC, Field("template", 6), SPEC],
        child_kind: Some(Self::POD),
        termination_signal: TerminationSignal::Condition,
    });
    pub const CRON_JOB: Self = Self(&KindDescriptor {
        name: "CronJob",
        api_version: "batch/v1",
        aliases: &["cronjob", "cronjobs", "cj"],
        pod_spec_path: &[
            SPEC,
            Field("jobTemplate", 5),
            SPEC,
            Field("template", 6),
            SPEC,
        ],
        child_kind: Some(Self::JOB),
        termination_signal: TerminationSignal::Never,
    });
    pub const POD: Self = Self(&KindDescriptor {
        name: "Pod",
        api_version: "v1",
        aliases: &["pod", "pods", "po"],
        pod_spec_path: &[SPEC],
        child_kind: None,
        termination_signal: TerminationSignal::Phase,
    });

    pub const ALL: &[Self] = &[
        Self::DEPLOYMENT,
        Self::STATEFUL_SET,
        Self::DAEMON_SET,
        Self::REPLICA_SET,
        Self::REPLICATION_CONTROLLER,
        Self::JOB,
        Self::CRON_JOB,
        Self::POD,
    ];

    /// Returns `None` if `group` is custom or `name` is not a workload kind.
    pub fn from_group_and_name(group: &str, name: &str) -> Option<Self> {
        let matching_kind = Self::ALL.iter().copied().find(|kind| kind.name() == name);
        matching_kind.filter(|_| !is_custom_group(group))
    }

    /// Looks up `alias` among kubectl's lower-case names.
    pub fn from_alias(alias: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|kind| kind.0.aliases.contains(&alias))
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub fn lowercase_name(self) -> &'static str {
        self.0.aliases[0]
    }

    pub fn plural(self) -> &'static str {
        self.0.aliases[1]
    }

    pub fn api_version(self) -> &'static str {
        self.0.api_version
    }

    /// The field path from the object root to the pod spec.
    pub fn pod_spec_path(self) -> &'static [Field] {
        self.0.pod_spec_path
    }

    /// The field path to the parent of the pod spec: the pod template, or the root for a Pod.
    pub fn template_path(self) -> &'static [Field] {
        &self.0.pod_spec_path[..self.0.pod_spec_path.len() - 1]
    }

    pub fn termination_signal(self) -> TerminationSignal {
        self.0.termination_signal
    }

    /// Whether the controller of this kind creates objects of kind `child`.
    pub fn creates_kind(self, child: Self) -> bool {
        self.0.child_kind == Some(child)
    }

    /// Whether a built-in controller creates this kind for a parent object.
    pub fn is_child(self) -> bool {
        Self::ALL.iter().any(|parent| parent.creates_kind(self))
    }

    /// Whether objects of this kind run to completion, as Pods and Jobs do.
    pub fn is_transient(self) -> bool {
        matches!(
            self.termination_signal(),
            TerminationSignal::Phase | TerminationSignal::Condition
        )
    }
}

pub fn get_api_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The apiserver requires a dot in a custom resource's group, and no built-in workload group has one.
pub fn is_custom_group(group: &str) -> bool {
    group.contains('.')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_custom_kind_with_a_built_in_name_is_not_built_in() {
        assert_eq!(
            BuiltInKind::from_group_and_name("apps", "StatefulSet"),
            BuiltInKind::from_alias("sts")
        );
        assert_eq!(
            BuiltInKind::from_group_and_name("apps.kruise.io", "StatefulSet"),
            None
        );
    }

    #[test]
    fn only_replica_sets_jobs_and_pods_are_children() {
        let children = BuiltInKind::ALL
            .iter()
            .filter(|kind| kind.is_child())
            .map(|kind| kind.lowercase_name());
        assert_eq!(children.collect::<Vec<_>>(), ["replicaset", "job", "pod"]);
    }
}
