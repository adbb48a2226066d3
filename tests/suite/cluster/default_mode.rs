//! Mode labels that follow the scope's `*`.

use serde_json::json;

use crate::support::{
    EMPTY_LEDGER, ROOT, assert_contains_all, chart, control_plane::ControlPlane,
    objects::build_deployment, server::Server, wait_until,
};

/// Sends the request with which 0.2.0 wrote a mode label: a merge patch with a precondition, by the field manager
/// `polexc`.
fn write_label_as_previous_release(plane: &ControlPlane, namespace: &str, mode: &str) {
    let path = format!("/api/v1/namespaces/{namespace}");
    let version = &plane.api.get(&path).parse_json()["metadata"]["resourceVersion"];
    let metadata = json!({"resourceVersion": version, "labels": {"polexc.io/enforce": mode}});
    plane
        .api
        .send_json(
            "PATCH",
            &format!("{path}?&fieldManager=polexc"),
            &json!({"metadata": metadata}),
        )
        .assert_success();
}

fn set_mode_with_kubectl(plane: &ControlPlane, namespace: &str, mode: &str) {
    plane
        .run_kubectl(&format!(
            "label --overwrite namespace {namespace} polexc.io/enforce={mode}"
        ))
        .assert_success();
}

/// Every namespace is in `audit`. polexc is the only manager of the label in `upgraded`.
fn create_labelled_namespaces(plane: &ControlPlane) {
    for namespace in ["upgraded", "manual", "changed", "shared"] {
        plane.create_namespace(namespace, "");
    }
    write_label_as_previous_release(plane, "upgraded", "audit");
    set_mode_with_kubectl(plane, "manual", "audit");
    write_label_as_previous_release(plane, "changed", "warn");
    set_mode_with_kubectl(plane, "changed", "audit");
    write_label_as_previous_release(plane, "shared", "audit");
    let metadata = json!({"name": "shared", "labels": {"polexc.io/enforce": "audit"}});
    let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    plane.write("shared.json", manifest.to_string());
    plane
        .run_kubectl("apply --server-side --field-manager gitops -f shared.json")
        .assert_success();
}

/// Upgrades the release, except for the webhook configuration, which must point at the test's server.
fn deploy_scope(plane: &ControlPlane, scope: &str) {
    plane.write("scope.txt", scope);
    plane
        .run_shell("polexc values --cluster-name staging | helm upgrade --install polexc ./chart -n polexc -f -")
        .assert_success();
}

fn install_chart(plane: &ControlPlane, scope: &str) -> Server {
    plane.create_namespace("polexc", "");
    plane.write("polexc.yaml", "scopePath: scope.txt");
    plane.write("exceptions.txt", EMPTY_LEDGER);
    plane
        .run_shell(&format!(
            "cp -r '{ROOT}/charts/polexc' chart && rm chart/templates/webhook.yaml"
        ))
        .assert_success();
    deploy_scope(plane, scope);
    let token = plane
        .run_kubectl("create token polexc -n polexc")
        .assert_success();
    plane.write_kubeconfig("polexc.kubeconfig", &plane.api.base_url, &token);
    let server = Server::start(
        plane,
        "--kubeconfig polexc.kubeconfig --config /dev/null --config-map polexc/polexc-ledger \
         --cluster-name staging --exclude-namespace kube-system,polexc",
    );
    plane.register_webhook(&chart::render_webhook(
        plane,
        server.port,
        "--set scope=any,clusterName=staging",
    ));
    server
}

#[test]
#[ignore = "needs a control plane"]
fn installation_follows_the_default_from_audit_to_on() {
    let plane = ControlPlane::start();
    create_labelled_namespaces(&plane);
    plane.create_namespace("fresh", "");
    // These have no default ServiceAccount, which the Pod probes of `verify` need.
    let format_scope = |default: &str| format!("{default}\ndefault off\nkube-* off\n");
    let wait_for_default = |mode| {
        for namespace in ["fresh", "upgraded"] {
            plane.wait_for_label(namespace, "enforce", Some(mode));
        }
    };
    let server = install_chart(&plane, &format_scope("* audit"));
    wait_for_default("audit");
    deploy_scope(&plane, &format_scope("* warn\nprod/* off"));
    wait_for_default("warn");
    deploy_scope(&plane, &format_scope("* warn\nstaging/* on"));
    wait_for_default("on");

    plane.wait_for_denial("upgraded");
    plane.wait_for_denial("fresh");
    assert_eq!(
        plane.run_polexc("verify").assert_success(),
        "OK fresh 16 dry runs\nOK upgraded 16 dry runs\nMODE on 2\nMODE warn 0\n\
         MODE audit 3: changed manual shared\nMODE off 3: default kube-node-lease kube-public\n"
    );
    plane
        .dry_run_create(&build_deployment("manual", "web", "app"))
        .assert_success();
    plane
        .run_polexc("lint --cluster")
        .assert_exit_code(0)
        .assert_stderr_contains(&["default in changed (audit), manual (audit), shared (audit);"]);
    wait_until("the log attributes the label to the default", || {
        server
            .daemon
            .read_log()
            .contains("set polexc.io/enforce=on, the scope's default")
    });

    plane.set_label("manual", "enforce", None).assert_success();
    plane.wait_for_label("manual", "enforce", Some("on"));
}

#[test]
#[ignore = "needs a control plane"]
fn lint_and_verify_fail_until_apply_updates_an_outdated_label() {
    let plane = ControlPlane::start();
    create_labelled_namespaces(&plane);
    plane.write("polexc.yaml", "scopePath: scope.txt");
    plane.write("scope.txt", "* on");
    plane.write("exceptions.txt", EMPTY_LEDGER);
    assert_contains_all(
        &plane
            .run_polexc("lint --cluster")
            .assert_exit_code(1)
            .stdout,
        &["upgraded is in the mode audit, but the scope says on"],
    );
    assert_contains_all(
        &plane
            .run_polexc("verify -n upgraded")
            .assert_exit_code(1)
            .stdout,
        &[
            "polexc.io/enforce label is still audit\n",
            "MODE on 0\n",
            "MODE audit 1: upgraded\n",
        ],
    );

    plane.run_polexc("apply").assert_success();
    assert_eq!(
        ["upgraded", "manual", "changed", "shared"]
            .map(|name| plane.get_label(name, "enforce").unwrap()),
        ["on", "audit", "audit", "audit"]
    );
    plane.run_polexc("lint --cluster").assert_success();
}
