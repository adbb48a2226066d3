//! Starts the peers, each with the same rule.

use polexc::workload::kind::{BuiltInKind, get_api_group};
use serde_json::{Value, json};

use crate::{
    floor,
    support::{
        control_plane::ControlPlane,
        http::Client,
        process::{Daemon, free_port},
        wait_until,
        workdir::Workdir,
    },
};

pub struct Peer {
    pub daemon: Daemon,
    pub url: String,
}

impl Peer {
    pub fn start_floor(dir: &Workdir) -> Self {
        let port = free_port();
        let mut command = dir.build_command(std::env::current_exe().unwrap().to_str().unwrap(), "");
        let daemon = Daemon::start(
            command.env(floor::PORT_VARIABLE, port.to_string()),
            &dir.path("floor.log"),
        );
        Self::wait_until_listening(dir, daemon, format!("https://127.0.0.1:{port}/validate"))
    }

    /// Request logging, OPA's default, is disabled as it would be for a production webhook.
    pub fn start_opa(dir: &Workdir, ledger: &str) -> Self {
        write_rego(dir, ledger);
        let address = format!("127.0.0.1:{}", free_port());
        let arguments = format!(
            "run --server --skip-version-check --log-level error --addr https://{address} \
             --tls-cert-file certs/tls.crt --tls-private-key-file certs/tls.key policy/rule.rego exempt.json"
        );
        Self::wait_until_listening(
            dir,
            Daemon::start(
                &mut dir.build_command("opa", &arguments),
                &dir.path("opa.log"),
            ),
            format!("https://{address}/"),
        )
    }

    fn wait_until_listening(dir: &Workdir, daemon: Daemon, url: String) -> Self {
        wait_until("the peer listens", || {
            Client::new(url.clone(), &dir.read("certs/ca.crt"))
                .get("")
                .status
                != 0
        });
        Self { daemon, url }
    }
}

pub fn write_rego(dir: &Workdir, ledger: &str) {
    let mut data = json!({"exempt": {}});
    for fields in ledger
        .lines()
        .map(|line| line.split('|').collect::<Vec<_>>())
    {
        data["exempt"][fields[0]][fields[1]] = true.into();
    }
    dir.write("exempt.json", data.to_string());
    dir.write("policy/rule.rego", include_str!("rule.rego"));
}

/// Returns, for each measured kind, its admission rule and the shortest CEL expression that checks for pinned images.
pub fn build_pinned_expressions() -> [(BuiltInKind, Value, String); 3] {
    let specs = [
        (BuiltInKind::DEPLOYMENT, "spec.template.spec"),
        (BuiltInKind::POD, "spec"),
        (BuiltInKind::CRON_JOB, "spec.jobTemplate.spec.template.spec"),
    ];
    specs.map(|(kind, spec)| {
        let all_pinned = "all(c, !c.image.endsWith(':latest') && c.image.matches('[:@][^/]+$'))";
        let expression = format!(
            "object.{spec}.containers.{all_pinned} && (!has(object.{spec}.initContainers) || object.{spec}.initContainers.{all_pinned})"
        );
        let rule = json!({
            "apiGroups": [get_api_group(kind.api_version())], "apiVersions": ["v1"],
            "operations": ["CREATE", "UPDATE"], "resources": [kind.plural()],
        });
        (kind, rule, expression)
    })
}

/// Creates one policy per kind, so that no expression has to branch on the kind.
pub fn bind_policy(plane: &ControlPlane, namespace: &str) {
    for (kind, rule, is_pinned) in build_pinned_expressions() {
        let expression = format!(
            "{is_pinned} || ('polexc.io/exempt-' + object.metadata.name) in namespaceObject.metadata.labels"
        );
        let create = |plural: &str, spec: Value| {
            let object = json!({"metadata": {"name": kind.lowercase_name()}, "spec": spec});
            plane
                .api
                .send_json(
                    "POST",
                    &format!("/apis/admissionregistration.k8s.io/v1/{plural}"),
                    &object,
                )
                .assert_success();
        };
        let validations = json!([{"expression": expression, "message": "has a floating image"}]);
        create(
            "validatingadmissionpolicies",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations}),
        );
        let match_resources = json!({"namespaceSelector": build_namespace_selector(namespace)});
        create(
            "validatingadmissionpolicybindings",
            json!({"policyName": kind.lowercase_name(), "validationActions": ["Deny"], "matchResources": match_resources}),
        );
    }
}

pub fn build_namespace_selector(namespace: &str) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}})
}
