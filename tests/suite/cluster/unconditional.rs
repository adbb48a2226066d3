//! Writes that are admitted without a ledger entry, even while polexc is down: scaling, mirror Pods and restores.

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::support::{
    assert_contains_all, control_plane::ControlPlane, custom::*, format_active_entry, format_entry,
    objects::*, wait_until,
};

const VELERO_USER: &str = "system:serviceaccount:velero:velero";

#[test]
#[ignore = "needs a control plane"]
fn downscaler_can_scale_a_frozen_workload_and_update_its_annotation() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let cart = build_deployment("shop", "cart", "app");
    let report = build_workload(BuiltInKind::CRON_JOB, "shop", "report", &["app"]);
    plane.create_object(&cart).assert_success();
    plane.create_object(&report).assert_success();
    let server = plane.start_enforcement(&format_entry("shop", "cart", "2020-01-01"));
    let scale = |object: &Value, spec: Value, annotation: Option<&str>| {
        let metadata = json!({"annotations": {"downscaler/original-replicas": annotation}});
        plane.patch_object(object, json!({"metadata": metadata, "spec": spec}))
    };
    scale(&cart, json!({}), Some("1")).assert_denied();
    scale(&cart, json!({"replicas": 0}), Some("1")).assert_success();
    scale(&report, json!({"suspend": true}), Some("1")).assert_success();
    let thaw = with_thaw(json!({"spec": {"replicas": 2}}), 1, "INC-1");
    assert_contains_all(
        &plane.patch_object(&cart, thaw).assert_denied(),
        &["may change nothing else"],
    );

    drop(server);
    scale(&cart, json!({"replicas": 1}), None).assert_success();
    scale(&report, json!({"suspend": false}), None).assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn mirror_pod_from_a_node_is_admitted_and_counted() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let server = plane.start_enforcement("");
    let node = "system:node:worker-1";
    let mut pod = build_workload(BuiltInKind::POD, "shop", "proxy-worker-1", &["proxy"]);
    pod["spec"]["nodeName"] = json!("worker-1");
    create_as_user(&plane, node, &pod).assert_denied();
    pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "0f"});
    create_as_user(&plane, "dev", &pod).assert_denied();

    drop(server);
    create_as_user(&plane, node, &pod).assert_success();
    assert_contains_all(
        &plane.run_polexc("debt").assert_success(),
        &["UNMANAGED 1\n"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn restore_user_can_label_a_frozen_workload() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let cart = build_deployment("shop", "cart", "app");
    plane.create_object(&cart).assert_success();
    let _server = plane.start_enforcement("");
    let patch = json!({"metadata": {"labels": {"velero.io/restore-name": "nightly"}}});
    plane.patch_object(&cart, patch.clone()).assert_denied();
    impersonate_user(&plane, VELERO_USER)
        .send_json("PATCH", &get_object_path(&cart), &patch)
        .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn namespace_restored_with_another_mode_is_reconciled() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("canary", "on");
    plane.write("scope.txt", "canary\nshop on\n");
    let server = plane.start_server("", "--scope scope.txt");
    plane.enable_webhook(&server, "canary", "");
    let namespace = json!({"metadata": {"name": "shop", "labels": {"polexc.io/enforce": "warn"}}});
    let restore =
        |user| impersonate_user(&plane, user).send_json("POST", "/api/v1/namespaces", &namespace);
    assert_contains_all(&restore("dev").assert_denied(), &["the scope pins"]);
    restore(VELERO_USER).assert_success();
    plane.wait_for_label("shop", "enforce", Some("on"));
}

#[test]
#[ignore = "needs a control plane"]
fn restore_user_can_create_exempt_frozen_and_unmanaged_workloads() {
    let plane = ControlPlane::acquire_with_controllers();
    plane.create_namespace("backup", "");
    plane.create_namespace("shop", "on");
    for name in ["exempt", "frozen", "unmanaged"] {
        plane
            .create_object(&build_deployment("backup", name, "app"))
            .assert_success();
    }
    wait_until("there are 3 Pods", || {
        plane.list_objects(BuiltInKind::POD, "backup").len() == 3
    });
    let ledger =
        format_active_entry("shop", "exempt") + &format_entry("shop", "frozen", "2020-01-01");
    let _server = plane.start_enforcement(&ledger);

    // Velero restores kinds in this order, and keeps only the name, labels and annotations of the metadata.
    let kinds = [
        BuiltInKind::POD,
        BuiltInKind::REPLICA_SET,
        BuiltInKind::DEPLOYMENT,
    ];
    for kind in kinds {
        for saved in plane.list_objects(kind, "backup") {
            let mut object = build_workload(kind, "shop", "", &[]);
            object["spec"] = saved["spec"].clone();
            for key in ["name", "labels", "annotations"] {
                object["metadata"][key] = saved["metadata"][key].clone();
            }
            if kind == BuiltInKind::POD {
                let denial = create_as_user(&plane, OPERATOR, &object).assert_denied();
                assert_contains_all(&denial, &["trustUsers", "restoreUsers"]);
            }
            create_as_user(&plane, VELERO_USER, &object).assert_success();
        }
    }
    let list_ownership = |namespace| {
        let objects = kinds
            .iter()
            .flat_map(|kind| plane.list_objects(*kind, namespace));
        let get_name_and_owner = |object: Value| {
            let metadata = &object["metadata"];
            json!([metadata["name"], metadata["ownerReferences"][0]["name"]])
        };
        objects.map(get_name_and_owner).collect::<Vec<_>>()
    };
    wait_until("every restored object has its original owner", || {
        list_ownership("shop") == list_ownership("backup")
    });
    assert_eq!(
        plane.run_polexc("scan -n shop").assert_success(),
        "shop 3 2 1\n"
    );
    plane
        .run_kubectl("-n shop rollout restart deployment/frozen")
        .assert_exit_code(1)
        .assert_stderr_contains(&["It is frozen"]);
}
