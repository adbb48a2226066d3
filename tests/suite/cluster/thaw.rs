//! Thaws, which admit any update of a frozen workload for a limited time.

use chrono::{FixedOffset, TimeDelta, Utc};
use polexc::workload::kind::BuiltInKind;
use serde_json::json;

use crate::support::{
    assert_contains_all, control_plane::ControlPlane, format_entry, objects::*,
    process::CommandOutput, server::Server, wait_until,
};

const THAW_COMMAND: &str = "thaw shop/deployment/cart --ticket INC-42";

/// `cart` is frozen in `shop` and in `bank`. The user `dev` may edit both, and thaw neither.
fn create_frozen_workloads(plane: &ControlPlane) -> Server {
    let server = plane.start_server(
        &(format_entry("shop", "cart", "2020-01-01") + &format_entry("bank", "cart", "2020-01-01")),
        "",
    );
    for namespace in ["shop", "bank"] {
        plane.create_namespace(namespace, "on");
        let cart = build_deployment(namespace, "cart", "app");
        plane.create_object(&cart).assert_success();
    }
    for command in [
        "create clusterrole deployer --verb get,list,patch,update --resource deployments,replicasets",
        "create clusterrolebinding deployer --clusterrole deployer --user dev",
    ] {
        plane.run_kubectl(command).assert_success();
    }
    plane.write_kubeconfig("dev", &plane.api.base_url, "dev");
    plane.enable_webhook(&server, "shop", "");
    server
}

fn grant_thaw_role(plane: &ControlPlane) {
    plane
        .run_kubectl("-n shop create rolebinding on-call --clusterrole polexc-thaw --user dev")
        .assert_success();
    wait_until("the role binding is in effect", || {
        run_kubectl_as_dev(plane, "auth can-i --list")
            .stdout
            .contains("[thaw]")
    });
}

fn run_kubectl_as_dev(plane: &ControlPlane, arguments: &str) -> CommandOutput {
    plane.run_kubectl(&format!("--kubeconfig dev -n shop {arguments}"))
}

fn run_polexc_as_dev(plane: &ControlPlane, arguments: &str) -> CommandOutput {
    plane.run_polexc(&format!("{arguments} --kubeconfig dev"))
}

#[track_caller]
fn wait_for_revision_count(plane: &ControlPlane, count: usize) {
    wait_until(&format!("there are {count} ReplicaSets"), || {
        plane.list_objects(BuiltInKind::REPLICA_SET, "shop").len() == count
    });
}

#[test]
#[ignore = "needs a control plane"]
fn frozen_workload_accepts_an_unchanged_replace_and_suggests_a_thaw() {
    let plane = ControlPlane::acquire_with_controllers();
    let _server = create_frozen_workloads(&plane);
    wait_for_revision_count(&plane, 1);
    let cart = build_deployment("shop", "cart", "app");
    wait_until("the Deployment has a revision annotation", || {
        let stored = plane.api.get(&get_object_path(&cart));
        stored.body.contains("deployment.kubernetes.io/revision")
    });
    plane.write("cart.json", cart.to_string());
    run_kubectl_as_dev(&plane, "replace -f cart.json").assert_success();
    run_kubectl_as_dev(&plane, "rollout restart deployment/cart")
        .assert_exit_code(1)
        .assert_stderr_contains(&["polexc thaw shop/deployment/cart", "|OWNER|", "|TICKET|"]);
}

#[test]
#[ignore = "needs a control plane"]
fn thaw_requires_the_role_in_the_workloads_namespace() {
    let plane = ControlPlane::acquire();
    let _server = create_frozen_workloads(&plane);
    run_polexc_as_dev(&plane, THAW_COMMAND)
        .assert_exit_code(2)
        .assert_stderr_contains(&["needs the verb thaw"]);

    grant_thaw_role(&plane);
    run_polexc_as_dev(&plane, "thaw bank/deployment/cart --ticket INC-42")
        .assert_exit_code(2)
        .assert_stderr_contains(&["needs the verb thaw"]);
}

#[test]
#[ignore = "needs a control plane"]
fn thawed_workload_accepts_updates_and_remains_debt() {
    let plane = ControlPlane::acquire_with_controllers();
    let _server = create_frozen_workloads(&plane);
    grant_thaw_role(&plane);
    wait_for_revision_count(&plane, 1);
    let debt = plane.run_polexc("debt").stdout;
    assert_contains_all(
        &run_polexc_as_dev(&plane, THAW_COMMAND).assert_success(),
        &["THAWED shop/deployment/cart until"],
    );
    run_kubectl_as_dev(&plane, "rollout restart deployment/cart")
        .assert_stderr_contains(&["is thawed until", "INC-42"])
        .assert_success();
    wait_for_revision_count(&plane, 2);
    run_kubectl_as_dev(&plane, "set resources deployment/cart --limits memory=1Gi")
        .assert_success();
    wait_for_revision_count(&plane, 3);
    run_kubectl_as_dev(&plane, "rollout undo deployment/cart")
        .assert_stderr_contains(&["is thawed until"])
        .assert_success();
    assert_eq!(plane.run_polexc("debt").stdout, debt);
}

#[test]
#[ignore = "needs a control plane"]
fn thaw_is_reported_and_audited_and_expires() {
    let plane = ControlPlane::start_with_audit_log();
    let server = create_frozen_workloads(&plane);
    grant_thaw_role(&plane);
    run_polexc_as_dev(&plane, THAW_COMMAND).assert_success();
    run_kubectl_as_dev(&plane, "rollout restart deployment/cart").assert_success();
    let series =
        r#"polexc_thaw_end_timestamp_seconds{namespace="shop",workload="deployment/cart"}"#;
    wait_until("the thaw has a metric", || {
        server.get_metric(series).is_some()
    });
    let hours_left = (server.get_metric(series).unwrap() - Utc::now().timestamp() as f64) / 3600.0;
    assert_eq!(hours_left.round(), 4.0);
    wait_until("there is an Event", || {
        let events = plane.list_items("/api/v1/events?fieldSelector=reason=WorkloadThawed");
        events.len() == 1 && events[0]["message"].to_string().contains("INC-42")
    });
    wait_until("the audit log has the ticket", || {
        plane.read_audit_log().iter().any(|event| {
            let annotation = event["annotations"]["enforce.polexc.io/thaw"].to_string();
            event["user"]["username"] == "dev" && annotation.contains("INC-42")
        })
    });

    run_polexc_as_dev(&plane, &format!("{THAW_COMMAND} --for 3s")).assert_success();
    wait_until("the thaw ends", || server.get_metric(series).is_none());
    run_kubectl_as_dev(&plane, "set env deployment/cart A=b")
        .assert_exit_code(1)
        .assert_stderr_contains(&["It is frozen"]);
}

fn set_thaw_annotation(plane: &ControlPlane, name: &str, value: &str) -> CommandOutput {
    run_kubectl_as_dev(
        plane,
        &format!("annotate --overwrite deployment/{name} 'polexc.io/thawed={value}'"),
    )
}

fn format_thaw(hours_from_now: i64, utc_offset_hours: i32) -> String {
    let offset = FixedOffset::east_opt(utc_offset_hours * 3600).unwrap();
    let instant = (Utc::now() + TimeDelta::hours(hours_from_now)).with_timezone(&offset);
    format!("{} INC-42", instant.to_rfc3339())
}

/// Asserts that the annotation `value` is denied on the frozen `cart`, and that setting it on a pinned workload does not
/// admit a later floating image.
#[track_caller]
fn assert_thaw_denied(
    plane: &ControlPlane,
    value: &str,
    annotate_error: &str,
    set_image_error: &str,
) {
    set_thaw_annotation(plane, "cart", value)
        .assert_exit_code(1)
        .assert_stderr_contains(&[annotate_error]);
    let pinned = build_deployment("shop", "pinned", "app:1");
    plane.create_object(&pinned).assert_success();
    set_thaw_annotation(plane, "pinned", value).assert_success();
    run_kubectl_as_dev(plane, "set image deployment/pinned c0=app")
        .assert_exit_code(1)
        .assert_stderr_contains(&[set_image_error]);
    plane
        .api
        .send("DELETE", &get_object_path(&pinned), ())
        .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn thaw_annotation_requires_the_role() {
    let plane = ControlPlane::acquire();
    let _server = create_frozen_workloads(&plane);
    assert_thaw_denied(&plane, &format_thaw(1, 0), "verb thaw", "verb thaw");
}

#[test]
#[ignore = "needs a control plane"]
fn thaw_annotation_must_be_well_formed_and_within_twelve_hours() {
    let plane = ControlPlane::acquire();
    let _server = create_frozen_workloads(&plane);
    grant_thaw_role(&plane);
    for value in [
        &format_thaw(13, 0),
        &format_thaw(13, -12),
        "9999-12-31t23:59:60z X",
    ] {
        assert_thaw_denied(&plane, value, "at most 12 hours", "at most 12 hours");
    }
    for value in ["true", "2999-01-01 INC-42", "2999-01-01T00:00:00Z", ""] {
        assert_thaw_denied(&plane, value, "RFC 3339", "has a floating image");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn thaw_must_be_a_separate_update_and_can_be_removed_but_not_overextended() {
    let plane = ControlPlane::acquire();
    let _server = create_frozen_workloads(&plane);
    grant_thaw_role(&plane);
    let metadata = json!({"annotations": {"polexc.io/thawed": format_thaw(1, 0)}});
    let both = json!({"metadata": metadata, "spec": {"minReadySeconds": 1}});
    let cart = build_deployment("shop", "cart", "app");
    assert_contains_all(
        &plane.patch_object(&cart, both).assert_denied(),
        &["nothing else"],
    );

    set_thaw_annotation(&plane, "cart", &format_thaw(11, 14)).assert_success();
    set_thaw_annotation(&plane, "cart", &format_thaw(22, 0))
        .assert_exit_code(1)
        .assert_stderr_contains(&["at most 12 hours"]);
    run_kubectl_as_dev(&plane, "annotate deployment/cart polexc.io/thawed-")
        .assert_stderr_contains(&["ends the thaw"])
        .assert_success();
    run_kubectl_as_dev(&plane, "set env deployment/cart A=b")
        .assert_exit_code(1)
        .assert_stderr_contains(&["It is frozen"]);
}

#[test]
#[ignore = "needs a control plane"]
fn thaw_suggests_pin_while_polexc_is_down() {
    let plane = ControlPlane::acquire();
    drop(create_frozen_workloads(&plane));
    plane
        .run_polexc(THAW_COMMAND)
        .assert_exit_code(2)
        .assert_stderr_contains(&["webhook is unavailable", "polexc pin shop/deployment/cart"]);
}

#[test]
#[ignore = "needs a control plane"]
fn thawed_namespace_admits_workloads_with_expired_entries() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let server = plane.start_enforcement(&format_entry("shop", "job/migrate-*@app", "2020-01-01"));
    let create_job = |name, image| {
        plane.create_object(&build_workload(BuiltInKind::JOB, "shop", name, &[image]))
    };
    assert_contains_all(
        &create_job("migrate-1", "app").assert_denied(),
        &["polexc thaw shop --ticket"],
    );

    assert_contains_all(
        &plane
            .run_polexc("thaw shop --ticket INC-42")
            .assert_success(),
        &["THAWED shop until"],
    );
    let warning = format!(
        "{:?}",
        create_job("migrate-1", "app").assert_success().headers["warning"]
    );
    assert!(
        warning.contains("namespace shop is thawed until") && !warning.contains("INC-42"),
        "{warning}"
    );
    create_job("migrate-2", "other").assert_denied();
    create_job("other", "app").assert_denied();
    let series = r#"polexc_thaw_end_timestamp_seconds{namespace="shop"}"#;
    wait_until("the thaw has a metric and an Event", || {
        let events = plane.list_items("/api/v1/events?fieldSelector=reason=NamespaceThawed");
        server.get_metric(series).is_some() && events.len() == 1
    });
    assert_contains_all(&server.http.get("/?table=thawed").body, &["INC-42"]);
    server.http.get("/debt").assert_status(409);

    plane
        .run_polexc("thaw shop --ticket INC-42 --for 2s")
        .assert_success();
    wait_until("the thaw ends", || server.get_metric(series).is_none());
    create_job("migrate-3", "app").assert_denied();
}

#[test]
#[ignore = "needs a control plane"]
fn namespace_thaw_requires_both_permissions_and_lasts_at_most_twelve_hours() {
    let plane = ControlPlane::acquire();
    let _server = create_frozen_workloads(&plane);
    let thaw_namespace = |namespace: &str| {
        plane.run_polexc(&format!(
            "thaw {namespace} --ticket INC-42 --kubeconfig dev"
        ))
    };
    grant_thaw_role(&plane);
    thaw_namespace("shop")
        .assert_exit_code(2)
        .assert_stderr_contains(&["cannot patch resource"]);
    plane
        .run_kubectl("create clusterrole annotator --verb patch --resource namespaces")
        .assert_success();
    plane
        .run_kubectl("create clusterrolebinding annotator --clusterrole annotator --user dev")
        .assert_success();
    wait_until("the role binding is in effect", || {
        thaw_namespace("shop").exit_code == 0
    });
    thaw_namespace("bank")
        .assert_exit_code(2)
        .assert_stderr_contains(&["needs the verb thaw"]);

    let too_long = with_thaw(json!({}), 13, "INC-42");
    assert_contains_all(
        &plane
            .api
            .send_json("PATCH", "/api/v1/namespaces/bank", &too_long)
            .assert_denied(),
        &["at most 12 hours"],
    );
}
