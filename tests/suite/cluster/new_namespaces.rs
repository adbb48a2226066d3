//! Namespaces that the scope enforces before the sync loop has labelled them.

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::support::{
    EMPTY_LEDGER, assert_contains_all, chart,
    control_plane::ControlPlane,
    custom::{ROLLOUT, build_child, build_rollout_spec},
    format_active_entry, format_entry,
    objects::*,
    process::{CommandOutput, run_command},
    proxy::{Fault, FaultProxy},
    server::Server,
    wait_until,
};

const SCOPE_VALUES: &str = "--set scope=any";

/// Applies each workload immediately after its new namespace, as `kubectl apply` of one file does.
fn apply_with_namespaces(plane: &ControlPlane, workloads: &[Value]) -> CommandOutput {
    let with_namespace = |workload: &Value| {
        let metadata = json!({"name": workload["metadata"]["namespace"]});
        [
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}),
            workload.clone(),
        ]
    };
    let objects: Vec<_> = workloads.iter().flat_map(with_namespace).collect();
    run_command(
        &mut plane.build_command("kubectl", "apply --server-side -f -"),
        format_yaml_stream(&objects),
    )
}

fn build_twenty_deployments(prefix: &str, name: &str) -> Vec<Value> {
    (1..=20)
        .map(|number| build_deployment(&format!("{prefix}{number}"), name, "nginx:latest"))
        .collect()
}

#[track_caller]
fn assert_denied_in_new_namespaces(plane: &ControlPlane, workloads: &[Value]) {
    let output = apply_with_namespaces(plane, workloads).assert_exit_code(1);
    assert_eq!(
        output
            .stderr
            .matches("denied the request: polexc: ")
            .count(),
        workloads.len(),
        "{output:?}"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn scope_enforces_new_namespaces_and_others_fail_open() {
    let plane = ControlPlane::acquire();
    let token = plane.install_chart_rbac();
    let proxy = FaultProxy::start(&plane, "proxied", &token);
    plane.create_namespace("shop", "on");
    let scope: String = (1..=20).map(|number| format!("new{number} on\n")).collect();
    plane.write("scope.txt", scope + "late on\nshop\n");
    plane.write("exceptions.txt", EMPTY_LEDGER);
    let server = Server::start(&plane, "--kubeconfig proxied --scope scope.txt");
    plane.enable_webhook(&server, "shop", SCOPE_VALUES);
    assert_denied_in_new_namespaces(&plane, &build_twenty_deployments("new", "web"));

    let assert_admitted = |namespace| {
        apply_with_namespaces(
            &plane,
            &[build_deployment(namespace, "web", "nginx:latest")],
        )
        .assert_success();
    };
    assert_admitted("free");
    proxy.set_fault(Fault::Status(500, "/api/v1/namespaces"));
    assert_admitted("unreadable");
    assert_denied_in_new_namespaces(&plane, &[build_deployment("late", "web", "nginx:latest")]);
    drop(server);
    assert_admitted("unattended");
}

/// Builds a webhook whose matchCondition is false and takes several milliseconds to evaluate.
fn build_slow_webhook(predecessor: &Value) -> Value {
    let numbers = json!((0..150).collect::<Vec<_>>());
    let false_expression = format!("{numbers}.exists(a, {numbers}.exists(b, a + b < 0))");
    json!({
        "name": format!("after.{}", predecessor["name"].as_str().unwrap()),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": predecessor["clientConfig"],
        "rules": predecessor["rules"],
        "matchConditions": [{"name": "never", "expression": false_expression}],
    })
}

/// The apiserver rereads the namespace's labels for each webhook. Slow webhooks between the chart's make it likely that
/// the sync loop writes the label between two of those reads.
#[test]
#[ignore = "needs a control plane"]
fn label_written_during_a_request_does_not_bypass_the_webhook() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    plane.write("scope.txt", "pr-* on\n");
    let server = plane.start_server("", "--scope scope.txt");
    let mut webhook = chart::render_webhook(&plane, server.port, SCOPE_VALUES);
    let entries = chart::get_webhooks_mut(&mut webhook);
    *entries = entries
        .iter()
        .flat_map(|entry| [entry.clone(), build_slow_webhook(entry)])
        .collect();
    plane.register_webhook(&webhook);
    plane.wait_for_denial("shop");

    assert_denied_in_new_namespaces(&plane, &build_twenty_deployments("pr-", "web"));
    let rollouts: Vec<_> = (1..=20)
        .map(|number| {
            let mut rollout =
                ROLLOUT.build_object("web", build_rollout_spec("web", "nginx:latest"));
            rollout["metadata"]["namespace"] = json!(format!("pr-custom-{number}"));
            rollout
        })
        .collect();
    assert_denied_in_new_namespaces(&plane, &rollouts);
}

#[test]
#[ignore = "needs a control plane"]
fn pattern_entry_covers_new_namespaces_until_it_expires() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    plane.write("scope.txt", "shop\npr-* on\n");
    let server = plane.start_server(
        &format_active_entry("pr-*", "deployment/web@nginx"),
        "--scope scope.txt",
    );
    plane.register_webhook(&chart::render_webhook(&plane, server.port, SCOPE_VALUES));
    plane.wait_for_denial("shop");

    let previews = build_twenty_deployments("pr-", "web");
    apply_with_namespaces(&plane, &previews).assert_success();
    assert_denied_in_new_namespaces(&plane, &build_twenty_deployments("pr-other-", "api"));
    let count_labelled = |label: &str| {
        plane
            .list_items(&format!(
                "/api/v1/namespaces?labelSelector=polexc.io/{label}"
            ))
            .len()
    };
    wait_until("each preview has its labels", || {
        count_labelled("enforce=on") == 41 && count_labelled("exempt-web=OPS-1") == 40
    });
    let debt = "EXCEPTIONS 1\nEXPIRED 0\nDUE 0\nUNMANAGED 0\nDEBT 1\nGATE OK\n";
    assert_eq!(
        plane.run_polexc("debt --scope scope.txt").assert_success(),
        debt
    );
    assert_eq!(server.http.get("/debt").assert_status(200), debt);

    server.set_ledger(
        &plane,
        &format_entry("pr-*", "deployment/web@nginx", "2020-01-01"),
    );
    for preview in &previews {
        let change =
            json!({"spec": {"template": {"metadata": {"annotations": {"deployed": "again"}}}}});
        assert_contains_all(
            &plane.patch_object(preview, change).assert_denied(),
            &["expired"],
        );
    }
    wait_until("every label is revoked", || {
        count_labelled("exempt-web") == 0
    });
}

#[test]
#[ignore = "needs a control plane"]
fn enabling_enforcement_warns_only_about_workloads_that_would_be_denied() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    plane.create_namespace("meshed", "");
    let pinned = build_deployment("meshed", "web", "app:1");
    let mut owner = plane.create_object(&pinned).assert_success().parse_json();
    for child in [
        build_workload(BuiltInKind::REPLICA_SET, "meshed", "web-1", &["app:1"]),
        build_workload(
            BuiltInKind::POD,
            "meshed",
            "web-1-a",
            &["app:1", "mesh/proxy"],
        ),
    ] {
        owner = plane
            .create_object(&build_child(&owner, child))
            .assert_success()
            .parse_json();
    }
    plane
        .create_object(&build_deployment("meshed", "api", "app"))
        .assert_success();
    let server = plane.start_enforcement("");
    assert_contains_all(
        &server.http.get("/scan").assert_status(200),
        &["meshed 2 0 2\n"],
    );

    plane
        .run_kubectl("label ns meshed polexc.io/enforce=on")
        .assert_stderr_contains(&["meshed has 1 workload with"])
        .assert_success();
    plane.wait_for_denial("meshed");
    plane
        .run_kubectl("rollout restart -n meshed deployment/web")
        .assert_success();
}
