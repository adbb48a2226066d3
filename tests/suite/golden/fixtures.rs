//! Inputs that produce every optional field and every enum value.

use indoc::{formatdoc, indoc};
use serde_json::{Value, json};

use crate::support::workdir::Workdir;

pub const DATE: &str = "2026-10-01";
/// Active for the first 4 hours of `DATE`.
pub const THAW: &str = "2026-10-01T04:00:00Z INC-1";

pub fn build_workload(kind: &str, namespace: &str, name: &str, image: &str) -> Value {
    let pod_spec = json!({"containers": [{"name": "app", "image": image}]});
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec});
    let (api_version, spec) = match kind {
        "Pod" => ("v1", pod_spec),
        _ => (
            "apps/v1",
            json!({"selector": {"matchLabels": labels}, "template": template}),
        ),
    };
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn build_deployment(namespace: &str, name: &str, image: &str) -> Value {
    build_workload("Deployment", namespace, name, image)
}

pub fn build_namespace(name: &str, mode: &str) -> Value {
    let metadata = json!({"name": name, "labels": {"polexc.io/enforce": mode}});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
}

pub fn build_review(object: &Value, old_object: Option<&Value>, username: &str) -> Value {
    let api_version = object["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "review-uid",
        "kind": {"group": group, "version": version, "kind": object["kind"]},
        "namespace": object["metadata"]["namespace"].as_str().unwrap_or_default(),
        "name": object["metadata"]["name"],
        "operation": if old_object.is_some() { "UPDATE" } else { "CREATE" },
        "userInfo": {"username": username},
        "object": object,
        "oldObject": old_object,
    }})
}

/// A StatefulSet in `shop` with one Pod for each of `digest_digits`.
fn build_stateful_set(name: &str, digest_digits: &[&str]) -> Vec<Value> {
    let mut stateful_set = build_workload("StatefulSet", "shop", name, "app");
    stateful_set["metadata"]["uid"] = json!(name);
    let pods = digest_digits.iter().enumerate().map(|(index, digit)| {
        let mut pod = build_workload("Pod", "shop", &format!("{name}-{index}"), "app");
        pod["metadata"]["ownerReferences"] = json!([
            {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": name, "controller": true},
        ]);
        pod["status"] = json!({"phase": "Running", "containerStatuses": [{
            "name": "app",
            "containerID": "containerd://1",
            "imageID": format!("docker.io/library/app@sha256:{}", digit.repeat(64)),
        }]});
        pod
    });
    pods.chain([stateful_set]).collect()
}

/// Object `n`, counted from 1, is on line `2n`.
pub fn format_manifests(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object}\n"))
        .collect()
}

/// Manifests in `cluster.yaml` with every mode, line state and usage status, a mixed workload and a thaw.
pub fn create_inventory() -> Workdir {
    let dir = Workdir::new();
    let settings = indoc! {"
        scopePath: scope.txt
        limit: 20
        teams:
          shop: {namespaces: [shop], limit: 10}
          platform: {namespaces: ['*']}
    "};
    dir.write("polexc.yaml", settings);
    dir.write("scope.txt", "shop\nstaging\nlab\nlegacy\nabsent\n");
    let ledger = indoc! {"
        shop|deployment/exempt@app|team-a|2027-01-01|OPS-1|no fixed tag
        shop|due|team-a|2026-10-10|OPS-2|no fixed tag
        shop|expired|team-a|2026-09-01|OPS-3|no fixed tag
        shop|pinned|team-b|2027-01-01|OPS-4|no fixed tag
        shop|deployment/deleted|team-b|2027-01-01|OPS-5|no fixed tag
        shop|redis/cache@app|team-b|2026-09-01|OPS-6|no fixed tag
    "};
    dir.write("exceptions/shop.txt", ledger);
    dir.write("exceptions/platform.txt", "# no exceptions\n");
    let mut thawed = build_deployment("shop", "thawed", "app");
    thawed["metadata"]["annotations"] = json!({"polexc.io/thawed": THAW});
    let mut objects = vec![
        build_namespace("shop", "on"),
        build_namespace("staging", "warn"),
        build_namespace("lab", "audit"),
        build_namespace("legacy", "off"),
        build_deployment("shop", "exempt", "app"),
        build_deployment("shop", "due", "app"),
        build_deployment("shop", "expired", "app"),
        build_deployment("shop", "pinned", "app:1"),
        thawed,
    ];
    objects.extend(build_stateful_set("uniform", &["a"]));
    objects.extend(build_stateful_set("mixed", &["a", "b", "b"]));
    dir.write("cluster.yaml", format_manifests(&objects));
    dir
}

/// Two clusters, so that each row has a `cluster`.
pub fn create_multi_cluster_inventory() -> Workdir {
    let dir = Workdir::new();
    dir.write(
        "polexc.yaml",
        "clusters: {eu: {from: [eu]}, us: {from: [us]}}\n",
    );
    dir.write(
        "exceptions.txt",
        "eu/shop|mixed|team-a|2027-01-01|OPS-1|no fixed tag\n",
    );
    dir.write(
        "eu/all.yaml",
        format_manifests(&build_stateful_set("mixed", &["a", "b"])),
    );
    dir.write(
        "us/all.yaml",
        format_manifests(&[build_deployment("shop", "web", "app")]),
    );
    dir
}

/// A repository with every rule of `check`, an unparsable file, and every skip cause that needs no renderer.
pub fn create_repository() -> Workdir {
    let dir = Workdir::new();
    dir.write("polexc.yaml", "manifests: {exclude: [vendor]}\n");
    let ledger = indoc! {"
        shop|due|team-a|2026-10-10|OPS-1|no fixed tag
        shop|expired|team-a|2026-09-01|OPS-2|no fixed tag
    "};
    dir.write("exceptions.txt", ledger);
    let metadata = json!({"name": "example", "namespace": "shop"});
    let objects = [
        build_deployment("shop", "floating", "app"),
        build_deployment("shop", "due", "app"),
        build_deployment("shop", "expired", "app"),
        build_deployment("shop", "pinned", "app:1"),
        build_deployment("shop", "unresolved", "${IMAGE}"),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {}}),
        json!({"apiVersion": "tekton.dev/v1", "kind": "Task", "metadata": metadata,
            "spec": {"steps": [{"name": "run", "image": "app"}]}}),
        json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": metadata,
            "spec": {"chart": {"spec": {"chart": "web", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}}}),
    ];
    dir.write("apps.yaml", format_manifests(&objects));
    dir.write(
        "shared/web.yaml",
        format_manifests(&[build_deployment("", "shared", "app")]),
    );

    let flux_kustomizations = ["east", "west"].map(|namespace| {
        formatdoc! {"
            ---
            apiVersion: kustomize.toolkit.fluxcd.io/v1
            kind: Kustomization
            metadata: {{name: {namespace}}}
            spec:
              sourceRef: {{kind: GitRepository, name: flux-system}}
              path: shared
              targetNamespace: {namespace}
              postBuild: {{substituteFrom: [{{kind: Secret, name: variables}}]}}
              futureField: true
        "}
    });
    dir.write("flux.yaml", flux_kustomizations.concat());
    for (path, content) in [
        ("invalid.yaml", "apiVersion: v1\n kind: [\n"),
        ("vendor/web.yaml", "kind: Pod\n"),
        (
            "remote/kustomization.yaml",
            "resources: ['https://git.example/app?ref=v1']\n",
        ),
        ("helm/kustomization.yaml", "helmCharts: [{name: web}]\n"),
        ("plugin/kustomization.yaml", "generators: [secrets.yaml]\n"),
        (
            "plugin/secrets.yaml",
            "apiVersion: secrets.example/v1\nkind: Decrypt\n",
        ),
        (
            "secret/kustomization.yaml",
            "secretGenerator: [{name: a, envs: [.env]}]\n",
        ),
        (".gitignore", ".env\n"),
    ] {
        dir.write(path, content);
    }
    dir.run_shell("git init -q").assert_success();
    dir
}
