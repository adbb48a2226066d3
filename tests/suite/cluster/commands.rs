//! CLI commands against a cluster, where a wrong result would remove a ledger entry or hide debt.

use polexc::workload::kind::BuiltInKind;
use serde_json::json;

use crate::support::{
    EMPTY_LEDGER, assert_contains_all, chart,
    control_plane::ControlPlane,
    custom::{ROLLOUT, build_child, build_rollout_spec},
    format_active_entry,
    objects::*,
    process::free_port,
    proxy::{Fault, FaultProxy},
    wait_until,
};

fn acquire_with_pinned_workload() -> ControlPlane {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "");
    plane
        .create_object(&build_deployment("shop", "fixed", "app:1"))
        .assert_success();
    plane
}

#[test]
#[ignore = "needs a control plane"]
fn retire_and_debt_reject_the_wrong_cluster() {
    let plane = acquire_with_pinned_workload();
    let ledger = format_active_entry("default", "deployment/web")
        + &format_active_entry("pay", "deployment/api");
    plane.write("exceptions.txt", &ledger);
    plane
        .run_polexc("retire --unused")
        .assert_exit_code(2)
        .assert_stderr_contains(&["check --context"]);
    assert_eq!(plane.read("exceptions.txt"), ledger);
    plane.write("scope.txt", "pay\nlegacy\n");
    plane
        .run_polexc("debt --scope scope.txt")
        .assert_exit_code(2)
        .assert_stderr_contains(&["none of the namespaces in the scope"]);
}

#[test]
#[ignore = "needs a control plane"]
fn retire_keeps_entries_of_intermittent_or_unknown_workloads() {
    let plane = acquire_with_pinned_workload();
    let hook = build_workload(BuiltInKind::POD, "shop", "hook", &["app"]);
    plane.create_object(&hook).assert_success();
    plane.patch_status(&hook, json!({"phase": "Succeeded"}));
    let retained_entries = [
        format_active_entry("shop", "pod/runner-*@runner"),
        format_active_entry("shop", "pod/hook@app"),
        format_active_entry("shop", "hook"),
        format_active_entry("shop", "job/migrate@app"),
        format_active_entry("shop", "no-kind"),
        format_active_entry("missing", "deployment/web"),
    ]
    .concat();
    let unused_entries = format_active_entry("shop", "deployment/fixed")
        + &format_active_entry("shop", "deployment/gone");
    plane.write("exceptions.txt", unused_entries + &retained_entries);
    assert_eq!(
        plane
            .run_polexc("retire --unused")
            .assert_stderr_contains(&["shop/no-kind stays", "missing/deployment/web stays"])
            .assert_success(),
        "RETIRE shop/deployment/fixed\nRETIRE shop/deployment/gone\n"
    );
    assert_eq!(plane.read("exceptions.txt"), retained_entries);
}

#[test]
#[ignore = "needs a control plane"]
fn retire_keeps_a_concurrently_appended_entry() {
    let plane = acquire_with_pinned_workload();
    let unused_entries = format_active_entry("shop", "deployment/fixed");
    let appended = format_active_entry("shop", "deployment/coming");
    plane.write("exceptions.txt", &unused_entries);
    let proxy = FaultProxy::start(&plane, "proxied", "admin");
    proxy.set_fault(Fault::Hang);
    std::thread::scope(|scope| {
        let retire = scope.spawn(|| plane.run_polexc("retire --unused --kubeconfig proxied"));
        wait_until("retire has sent a request", || {
            proxy.count_requests("GET") > 0
        });
        plane.write("exceptions.txt", unused_entries + &appended);
        proxy.set_fault(Fault::None);
        assert_eq!(
            retire.join().unwrap().assert_success(),
            "RETIRE shop/deployment/fixed\n"
        );
    });
    assert_eq!(plane.read("exceptions.txt"), appended);
}

/// The installed webhook configuration makes `main` a floating tag and excludes `vendor-*`.
fn acquire_with_installed_settings() -> ControlPlane {
    let plane = ControlPlane::acquire();
    for namespace in ["shop", "vendor-a"] {
        plane.create_namespace(namespace, "");
        plane
            .create_object(&build_deployment(namespace, "web", "app:main"))
            .assert_success();
    }
    plane.write(
        "exceptions.txt",
        format_active_entry("shop", "deployment/web"),
    );
    plane.run_polexc("certs").assert_success();
    let values = "--set floatingTags={main},excludeNamespaces={vendor-*}";
    plane.register_webhook(&chart::render_webhook(&plane, free_port(), values));
    plane
}

#[test]
#[ignore = "needs a control plane"]
fn commands_default_to_the_installed_settings() {
    let plane = acquire_with_installed_settings();
    let scan = plane.run_polexc("scan").assert_success();
    assert!(
        scan.contains("shop 1 1 0\n") && !scan.contains("vendor-a"),
        "{scan}"
    );
    assert_contains_all(
        &plane
            .run_polexc("scan --floating-tag dev --exclude-namespace other")
            .assert_success(),
        &["shop 0 0 0\n", "vendor-a 0 0 0\n"],
    );
    plane
        .run_polexc("retire --unused")
        .assert_stderr_contains(&["nothing to retire"])
        .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn unreadable_installed_settings_make_scan_warn_and_retire_fail() {
    let plane = acquire_with_installed_settings();
    let proxy = FaultProxy::start(&plane, "proxied", "admin");
    proxy.set_fault(Fault::Status(403, "validatingwebhookconfigurations"));
    plane
        .run_polexc("scan --kubeconfig proxied")
        .assert_stderr_contains(&["floating tags and exclusions are unknown"])
        .assert_success();
    plane
        .run_polexc("retire --unused --kubeconfig proxied")
        .assert_exit_code(2)
        .assert_stderr_contains(&["must know the install's floating tags"]);
    assert_eq!(
        plane.read("exceptions.txt"),
        format_active_entry("shop", "deployment/web")
    );
}

#[test]
#[ignore = "needs a control plane"]
fn namespaced_commands_need_only_namespaced_permissions() {
    // The `edit` role does not cover the custom kinds of a pooled control plane.
    let plane = ControlPlane::start().with_controllers();
    plane.create_namespace("shop", "on");
    plane
        .create_object(&build_deployment("shop", "web", "app"))
        .assert_success();
    let _server = plane.start_enforcement(EMPTY_LEDGER);
    plane
        .run_kubectl("create rolebinding dev -n shop --clusterrole edit --user dev")
        .assert_success();
    plane.write_kubeconfig("dev", &plane.api.base_url, "dev");
    let run_as_dev = |command: &str| plane.run_polexc(&format!("{command} --kubeconfig dev"));
    wait_until("the RoleBinding is in effect", || {
        run_as_dev("scan -n shop").stdout == "shop 1 0 1\n"
    });
    assert_contains_all(&run_as_dev("debt -n shop").assert_success(), &["DEBT 1\n"]);
    assert_contains_all(
        &run_as_dev("init -n shop").assert_success(),
        &["shop|deployment/web@app|"],
    );
    assert_contains_all(&run_as_dev("verify -n shop").assert_success(), &["OK shop"]);
    plane.write(
        "web.yaml",
        build_deployment("shop", "web", "app").to_string(),
    );
    for pin in [
        "pin --offline shop/deployment/web",
        "pin --offline shop/web --write web.yaml",
    ] {
        assert_contains_all(
            &run_as_dev(pin).assert_exit_code(1).stdout,
            &["UNKNOWN shop/deployment/web"],
        );
    }
    run_as_dev("scan")
        .assert_exit_code(2)
        .assert_stderr_contains(&["forbidden"]);
}

#[test]
#[ignore = "needs a control plane"]
fn scan_names_the_missing_permission_on_a_custom_kind() {
    let plane = ControlPlane::start().with_controllers();
    ROLLOUT.install(&plane);
    plane.create_namespace("shop", "on");
    ROLLOUT
        .create_object(&plane, "web", build_rollout_spec("web", "app"))
        .assert_success();
    plane.write("exceptions.txt", EMPTY_LEDGER);
    plane
        .run_kubectl("create rolebinding dev -n shop --clusterrole edit --user dev")
        .assert_success();
    plane.write_kubeconfig("dev", &plane.api.base_url, "dev");
    let run_scan = || plane.run_polexc("scan -n shop --kubeconfig dev");
    wait_until("the edit role covers the built-in kinds", || {
        run_scan().stderr.contains("rollouts")
    });
    let output = run_scan().assert_exit_code(2).assert_stderr_contains(&[
        "cannot list rollouts.argoproj.io",
        r#"User "dev" cannot list resource "rollouts""#,
        r#"in the namespace "shop""#,
    ]);
    assert_eq!(output.stdout, "");

    // The grant that docs/operations.md describes.
    for arguments in [
        "create clusterrole list-custom-workloads --verb list --resource rollouts.argoproj.io",
        "-n shop create rolebinding list-custom-workloads --clusterrole list-custom-workloads --user dev",
    ] {
        plane.run_kubectl(arguments).assert_success();
    }
    wait_until("the scan counts the Rollout", || {
        run_scan().stdout == "shop 1 0 1\n"
    });
}

#[test]
#[ignore = "needs a control plane"]
fn deleting_an_exempt_deployment_never_raises_the_debt() {
    let plane = ControlPlane::acquire_with_controllers();
    plane.create_namespace("shop", "");
    let server = plane.start_server(&format_active_entry("shop", "deployment/web@app"), "");
    let mut web = build_deployment("shop", "web", "app");
    web["spec"]["replicas"] = json!(100);
    plane.create_object(&web).assert_success();
    wait_until("its Pods exist", || {
        plane.list_objects(BuiltInKind::POD, "shop").len() == 100
    });
    plane
        .api
        .send("DELETE", &get_object_path(&web), ())
        .assert_success();
    wait_until("its Pods are gone", || {
        assert_contains_all(&server.http.get("/debt").assert_status(200), &["DEBT 1\n"]);
        plane.list_objects(BuiltInKind::POD, "shop").is_empty()
    });
}

#[test]
#[ignore = "needs a control plane and kustomize"]
fn pin_reads_every_namespace_that_its_edit_affects() {
    let plane = ControlPlane::acquire();
    let sets =
        ["eu", "us"].map(|name| build_workload(BuiltInKind::STATEFUL_SET, name, "web", &["app"]));
    for set in &sets {
        let namespace = set["metadata"]["namespace"].as_str().unwrap();
        plane.create_namespace(namespace, "");
        let stored = plane.create_object(set).assert_success().parse_json();
        let pod = build_child(
            &stored,
            build_running_pod(namespace, "web", 0, "app", DIGEST),
        );
        plane.create_object(&pod).assert_success();
        plane
            .api
            .send_json("PUT", &format!("{}/status", get_object_path(&pod)), &pod)
            .assert_success();
    }
    plane.write("repo/all.yaml", format_yaml_stream(&sets));
    plane.write("repo/kustomization.yaml", "resources: [all.yaml]\n");
    plane
        .run_polexc("pin --offline eu/web --write repo")
        .assert_success();
    assert_contains_all(&plane.read("repo/kustomization.yaml"), &[DIGEST]);
}
