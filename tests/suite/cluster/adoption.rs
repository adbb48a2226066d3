//! Adopting polexc in a cluster that already runs floating images.

use indoc::formatdoc;
use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::support::{
    EMPTY_LEDGER, assert_contains_all, control_plane::ControlPlane, custom::Crd,
    format_active_entry, mesh::start_sidecar_injector, objects::*, wait_until,
};

const UNWATCHED: Crd = Crd::new("example.com", "Rollout", "rollouts");

/// Applies a floating workload of each built-in kind and a ReplicaSet of an unwatched owner, plus the pinned Deployment
/// `meshed`. Returns the applied objects.
fn apply_workloads(plane: &ControlPlane) -> Vec<Value> {
    UNWATCHED.install(plane);
    let rollout = UNWATCHED
        .create_object(plane, "canary", json!({}))
        .assert_success()
        .parse_json();
    let mut objects: Vec<_> = BuiltInKind::ALL
        .iter()
        .map(|kind| build_workload(*kind, "shop", kind.lowercase_name(), &["app"]))
        .collect();
    // A run on 1 January would create a floating Job that keeps the entry in use after the CronJob is pinned.
    objects
        .iter_mut()
        .find(|object| object["kind"] == "CronJob")
        .unwrap()["spec"]["suspend"] = true.into();
    let uid = rollout["metadata"]["uid"].as_str().unwrap();
    objects.push(with_owner(
        build_workload(BuiltInKind::REPLICA_SET, "shop", "canary-1", &["app"]),
        "example.com/v1",
        "Rollout",
        "canary",
        uid,
    ));
    objects.push(build_deployment("shop", "meshed", "app:1"));
    plane
        .apply_manifests(&format_yaml_stream(&objects))
        .assert_success();
    objects
}

fn build_generated_pod(name_prefix: &str) -> Value {
    let mut pod = build_workload(BuiltInKind::POD, "shop", "", &["runner"]);
    pod["metadata"] = json!({"generateName": name_prefix, "namespace": "shop"});
    pod
}

#[track_caller]
fn wait_for_debt(plane: &ControlPlane, exception_count: usize, unmanaged_count: usize) {
    let debt = exception_count + unmanaged_count;
    let expected = formatdoc! {"
        EXCEPTIONS {exception_count}
        EXPIRED 0
        DUE 0
        UNMANAGED {unmanaged_count}
        DEBT {debt}
        GATE OK
    "};
    wait_until(&expected, || plane.run_polexc("debt").stdout == expected);
}

fn assert_init_covers_all_workloads(plane: &ControlPlane) {
    plane.write("exceptions.txt", EMPTY_LEDGER);
    wait_for_debt(plane, 0, 12);
    plane
        .run_shell("polexc init --owner platform --ticket OPS-1 > exceptions.txt")
        .assert_success();
    plane.run_polexc("lint --cluster").assert_success();
    // One prefix entry covers both generated Pods, and it counts once.
    wait_for_debt(plane, 11, 0);
    assert_contains_all(
        &plane.read("exceptions.txt"),
        &[
            "shop|pod/run-*@runner|",
            "shop|rollout/canary@app|",
            "shop|deployment/meshed@mesh/proxy|",
        ],
    );
    let dump = plane
        .run_kubectl("get deployments,cronjobs -n shop -o yaml")
        .assert_success();
    plane
        .run_polexc_with_stdin("check -", dump)
        .assert_stderr_contains(&["3 workloads checked"])
        .assert_success();
}

fn assert_only_covered_workloads_are_admitted(plane: &ControlPlane, mut objects: Vec<Value>) {
    objects
        .iter_mut()
        .for_each(|object| object["metadata"]["annotations"] = json!({"deployed": "again"}));
    plane
        .apply_manifests(&format_yaml_stream(&objects))
        .assert_success();
    plane
        .dry_run_create(&build_generated_pod("run-"))
        .assert_success();
    plane
        .dry_run_create(&build_generated_pod("other-"))
        .assert_denied();
    plane
        .run_kubectl("set image -n shop deployment/deployment c0=another")
        .assert_exit_code(1)
        .assert_stderr_contains(&["uses another"]);
}

fn assert_retire_removes_unused_entries(plane: &ControlPlane) {
    plane
        .run_kubectl("set image -n shop cronjob/cronjob c0=app:1")
        .assert_success();
    plane
        .run_kubectl("delete -n shop statefulset/statefulset --cascade=foreground")
        .assert_success();
    assert_contains_all(
        &plane
            .run_polexc("lint --cluster")
            .assert_exit_code(1)
            .stdout,
        &[
            "UNUSED shop/cronjob/cronjob@app",
            "ORPHAN shop/statefulset/",
        ],
    );
    assert_eq!(
        plane.run_polexc("retire --unused").assert_success(),
        "RETIRE shop/cronjob/cronjob@app\nRETIRE shop/statefulset/statefulset@app\n"
    );
    wait_for_debt(plane, 9, 0);
}

/// Each step uses the ledger and the workloads of the previous one.
#[test]
#[ignore = "needs a control plane"]
fn init_covers_running_workloads_and_retire_removes_unused_entries() {
    let plane = ControlPlane::start().with_controllers();
    plane.create_namespace("shop", "");
    let _injector = start_sidecar_injector(&plane, "mesh/proxy");
    let objects = apply_workloads(&plane);
    for _ in 0..2 {
        plane
            .create_object(&build_generated_pod("run-"))
            .assert_success();
    }
    assert_init_covers_all_workloads(&plane);

    let server = plane.start_server(&plane.read("exceptions.txt"), "");
    plane
        .set_label("shop", "enforce", Some("on"))
        .assert_success();
    plane.enable_webhook(&server, "shop", "");
    assert_only_covered_workloads_are_admitted(&plane, objects);
    assert_retire_removes_unused_entries(&plane);
}

#[test]
#[ignore = "needs a control plane"]
fn retire_rejects_floating_tags_that_omit_an_installed_one() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    plane
        .create_object(&build_deployment("shop", "web", "app"))
        .assert_success();
    let server = plane.start_server(&format_active_entry("shop", "deployment/web@app"), "");
    plane.enable_webhook(&server, "shop", "--set floatingTags={main}");
    plane
        .run_polexc("retire --unused --floating-tag dev")
        .assert_exit_code(2)
        .assert_stderr_contains(&["\"main\"", "--floating-tag"]);
    plane
        .run_polexc("retire --unused --floating-tag main")
        .assert_stderr_contains(&["nothing to retire"])
        .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn retire_rejects_the_ledger_of_another_cluster() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "");
    plane.write(
        "exceptions.txt",
        format_active_entry("of-another-cluster", "web")
            + &format_active_entry("default", "deploy/web"),
    );
    plane
        .run_polexc("retire --unused --floating-tag main")
        .assert_exit_code(2)
        .assert_stderr_contains(&["check --context"]);
}
