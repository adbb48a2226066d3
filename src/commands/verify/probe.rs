//! The objects that `verify` tries to create.

use serde_json::{Value, json};

use crate::{
    ledger::entry::LedgerEntry,
    policy::Policy,
    workload::{
        id::{Workload, WorkloadKind},
        kind::BuiltInKind,
        namespace::Namespace,
    },
};

const PROBE_NAME: &str = "polexc-verify";
const PROBE_REPOSITORY: &str = "polexc.invalid/verify";
const PROBE_DIGEST: &str =
    "sha256:0000000000000000000000000000000000000000000000000000000000000000";
/// With the `PROBE_NAME` suffix, this fits the limit of 52 characters for a CronJob name.
const MAX_NEIGHBOR_STEM_CHARS: usize = 38;

/// A kind that the cluster serves, with its plural.
pub type Resource = (WorkloadKind, String);

/// One dry run.
pub struct Probe<'a> {
    pub namespace: &'a Namespace,
    pub resource: &'a Resource,
    pub is_floating: bool,
    pub description: String,
    pub image: String,
    name: String,
}

impl<'a> Probe<'a> {
    /// `resources` starts with Deployments.
    pub fn list_probes(
        namespace: &'a Namespace,
        resources: &'a [Resource],
        policy: &Policy,
    ) -> Vec<Self> {
        let mut probes = Vec::new();
        for resource in resources {
            probes.extend(
                [true, false]
                    .map(|is_floating| Self::from_resource(namespace, resource, is_floating)),
            );
        }
        let mut entries: Vec<_> = policy.iter_namespace_entries(&namespace.name).collect();
        entries.sort_by_key(|entry| entry.index);
        for LedgerEntry { workload, .. } in entries {
            let is_named = |(kind, _): &&Resource| workload.matches_kind(kind);
            let probe = Self::from_resource(
                namespace,
                resources.iter().find(is_named).unwrap_or(&resources[0]),
                true,
            );
            probes.push(probe.into_neighbor(
                workload.as_str(),
                &workload.name.stem,
                workload.repositories.first(),
                policy,
            ));
        }
        for (_, name) in namespace
            .iter_exempt_labels()
            .filter(|_| policy.ledger().is_none())
        {
            let stem = name.to_lowercase().replace('_', "-");
            probes.push(
                Self::from_resource(namespace, &resources[0], true)
                    .into_neighbor(name, &stem, None, policy),
            );
        }
        probes
    }

    fn from_resource(namespace: &'a Namespace, resource: &'a Resource, is_floating: bool) -> Self {
        let (kind, _) = resource;
        let group = if kind.is_built_in() {
            String::new()
        } else {
            format!(".{}", kind.group())
        };
        Self {
            namespace,
            resource,
            is_floating,
            description: format!(
                "{} {}{group}",
                if is_floating { "floating" } else { "pinned" },
                kind.name()
            ),
            name: PROBE_NAME.into(),
            // Only a digest is pinned regardless of the configured floating tags.
            image: if is_floating {
                format!("{PROBE_REPOSITORY}:latest")
            } else {
                format!("{PROBE_REPOSITORY}@{PROBE_DIGEST}")
            },
        }
    }

    /// Makes the probe resemble an exception: same kind and repository, and its name as a prefix
    /// unless an entry covers that name.
    fn into_neighbor(
        self,
        exception: &str,
        stem: &str,
        repository: Option<&String>,
        policy: &Policy,
    ) -> Self {
        let stem: String = stem
            .replace('.', "-")
            .chars()
            .take(MAX_NEIGHBOR_STEM_CHARS)
            .collect();
        let neighbor = Workload::new(self.resource.0.clone(), format!("{stem}-{PROBE_NAME}"));
        let is_named = policy
            .iter_workload_entries(&self.namespace.name, &neighbor)
            .next()
            .is_some();
        Self {
            description: format!("neighbour of {exception}"),
            name: if is_named {
                format!("0-{PROBE_NAME}")
            } else {
                neighbor.name
            },
            image: format!(
                "{}:latest",
                repository.map_or(PROBE_REPOSITORY, String::as_str)
            ),
            ..self
        }
    }

    pub fn build_manifest(&self) -> Vec<u8> {
        let (kind, _) = &self.resource;
        let mut object = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"name": self.name}});
        let selector = json!({"matchLabels": build_labels()});
        if let Some(kind) = kind.as_built_in() {
            let template =
                self.build_pod_template([BuiltInKind::JOB, BuiltInKind::CRON_JOB].contains(&kind));
            let template_node = kind
                .template_path()
                .iter()
                .fold(&mut object, |parent, field| &mut parent[field.0]);
            template_node["metadata"]["labels"] = build_labels();
            template_node["spec"] = template["spec"].clone();
            if kind == BuiltInKind::CRON_JOB {
                object["spec"]["schedule"] = json!("0 0 1 1 *");
            } else if kind.api_version() == "apps/v1" {
                object["spec"]["selector"] = selector;
            }
        } else {
            // Sets all common template paths, because the apiserver prunes fields that the CRD
            // lacks.
            let job = json!({"template": self.build_pod_template(true)});
            object["spec"] = json!({
                "image": self.image,
                "selector": selector,
                "template": self.build_pod_template(false),
                "templates": [{"name": "probe", "selector": selector, "template": self.build_pod_template(false)}],
                "jobTargetRef": job,
                "triggers": [{"type": "cron", "metadata": {}}],
                "replicatedJobs": [{"name": "probe", "template": {"spec": job}}],
            });
        }
        object.to_string().into_bytes()
    }

    /// Satisfies the restricted Pod Security profile and sets resources, so that other admission
    /// plugins are unlikely to reject it.
    fn build_pod_template(&self, is_job: bool) -> Value {
        let resources = json!({"cpu": "10m", "memory": "16Mi"});
        json!({"metadata": {"labels": build_labels()}, "spec": {
            "restartPolicy": if is_job { "Never" } else { "Always" },
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "probe",
                "image": self.image,
                "resources": {"requests": resources, "limits": resources},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        }})
    }
}

fn build_labels() -> Value {
    json!({"app.kubernetes.io/name": PROBE_NAME})
}
