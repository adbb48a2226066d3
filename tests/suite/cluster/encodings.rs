//! Lists and watches must give the same records in protobuf as in JSON.

use polexc::workload::{kind::BuiltInKind, object::BuiltInObject, protobuf};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::support::{
    control_plane::ControlPlane,
    custom::{ROLLOUT, build_rollout_spec, get_any_collection_path},
    objects::*,
    proxy::{Fault, FaultProxy},
    server::Server,
    wait_until,
};

/// The `raw` of the envelope that follows the four magic bytes.
#[derive(prost::Message)]
struct Envelope {
    #[prost(bytes, tag = "2")]
    raw: Vec<u8>,
}

fn build_statuses(kind: BuiltInKind) -> Vec<Value> {
    let build_container_statuses = |name: &str, runtime: &str| {
        json!([{"name": name, "image": "app", "ready": true, "restartCount": 0, "containerID": format!("{runtime}://1"),
                "imageID": format!("reg.example/app@sha256:{}", "a".repeat(64))}])
    };
    match kind {
        BuiltInKind::POD => vec![
            json!({"phase": "Running", "containerStatuses": build_container_statuses("c0", "containerd"), "initContainerStatuses": build_container_statuses("setup", "cri-o")}),
            json!({"phase": "Succeeded"}),
        ],
        BuiltInKind::JOB => {
            let build_condition = |kind| json!({"type": kind, "status": "True"});
            vec![
                json!({"startTime": "2026-01-01T00:00:00Z", "conditions": [build_condition("FailureTarget"), build_condition("Failed")]}),
            ]
        }
        BuiltInKind::DEPLOYMENT | BuiltInKind::REPLICA_SET | BuiltInKind::STATEFUL_SET => {
            vec![json!({"replicas": 2})]
        }
        _ => Vec::new(),
    }
}

#[test]
#[ignore = "needs a control plane"]
fn every_kind_decodes_identically_from_json_and_protobuf() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "");
    for &kind in BuiltInKind::ALL {
        let mut object = build_workload(kind, "shop", "web", &["app", "other:1"]);
        object = with_owner(object, "example.com/v1", "Database", "orders", "0f2a");
        object["metadata"]["annotations"] =
            json!({"polexc.io/thawed": "2026-01-01T00:00:00Z OPS-1", "other": "x"});
        if kind == BuiltInKind::REPLICA_SET {
            object["spec"]["replicas"] = json!(0);
        }
        let pod_spec = get_pod_spec_mut(&mut object);
        pod_spec["initContainers"] = json!([{"name": "setup", "image": "setup"}]);
        if plane.has_image_volumes() {
            pod_spec["volumes"] = json!([{"name": "data", "image": {"reference": "data"}}, {"name": "tmp", "emptyDir": {}}]);
        }
        plane.create_object(&object).assert_success();
        let path = get_object_path(&object);
        for status in [json!({})].into_iter().chain(build_statuses(kind)) {
            plane.patch_status(&object, status.clone());
            let from_json: BuiltInObject =
                serde_json::from_str(&plane.api.get(&path).body).unwrap();
            let bytes = plane
                .api
                .get_bytes(&path, "application/vnd.kubernetes.protobuf");
            let envelope: Envelope = prost::Message::decode(&bytes[4..]).unwrap();
            let from_protobuf = protobuf::decode_object(kind, &envelope.raw)
                .unwrap()
                .into_workload(kind);
            assert!(
                from_protobuf.images.len() >= 3 && from_protobuf.thaw_annotation.is_some(),
                "{from_protobuf:?}"
            );
            assert_eq!(from_protobuf, from_json.into_workload(kind), "{status}");
        }
    }
}

/// A custom kind is served only as JSON.
fn build_rollout(name: &str, image: &str) -> Value {
    ROLLOUT.build_object(name, build_rollout_spec(name, image))
}

fn acquire_shop() -> ControlPlane {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "");
    plane
}

#[test]
#[ignore = "needs a control plane"]
fn paginated_list_is_read_completely_or_fails() {
    let plane = acquire_shop();
    let pods = (0..4001)
        .map(|index| build_workload(BuiltInKind::POD, "shop", &format!("p{index}"), &["app"]));
    let rollouts = (0..2001).map(|index| build_rollout(&format!("r{index}"), "app"));
    let objects: Vec<_> = pods.chain(rollouts).collect();
    objects.par_iter().for_each(|object| {
        plane
            .api
            .send_json("POST", &get_any_collection_path(object), object)
            .assert_success();
    });
    assert_eq!(
        plane.run_polexc("scan --namespace shop").assert_success(),
        "shop 6002 0 6002\n"
    );

    let proxy = FaultProxy::start(&plane, "proxy.kubeconfig", "admin");
    proxy.set_fault(Fault::Status(410, "continue="));
    plane
        .run_polexc("scan --kubeconfig proxy.kubeconfig")
        .assert_exit_code(2)
        .assert_stderr_contains(&["410"]);
}

/// A watch that fails to decode causes a relist, which would hide the failure, so the log is checked too.
#[test]
#[ignore = "needs a control plane"]
fn watch_decodes_every_event_type_without_a_relist() {
    let plane = acquire_shop();
    let server = plane.start_server("", "");
    let wait_for_violation_count =
        |count: usize| server.wait_for_scan(&format!("shop {count} 0 {count}"));
    for mut object in [
        build_deployment("shop", "web", "app"),
        build_rollout("web", "app"),
    ] {
        // Makes the event span many chunks.
        object["metadata"]["annotations"] = json!({"padding": "x".repeat(200_000)});
        let path = format!("{}/web", get_any_collection_path(&object));
        plane
            .api
            .send_json("POST", &get_any_collection_path(&object), &object)
            .assert_success();
        wait_for_violation_count(1);
        for (image, violations) in [("app:1", 0), ("app:latest", 1)] {
            let patch = json!({"spec": {"template": {"spec": {"containers": build_containers("c", &[image])}}}});
            plane.api.send_json("PATCH", &path, &patch).assert_success();
            wait_for_violation_count(violations);
        }
        plane.api.send("DELETE", &path, ()).assert_success();
        wait_for_violation_count(0);
    }
    assert_no_watch_failed(&server);
}

#[test]
#[ignore = "needs a control plane"]
fn expired_resource_version_causes_a_relist_without_a_warning() {
    let mut plane = ControlPlane::start();
    plane.create_namespace("shop", "");
    ROLLOUT.install(&plane);
    // A restarted apiserver's watch cache has no `resourceVersion` from before its start.
    plane.kill_apiserver();
    plane.start_apiserver();
    plane.write("exceptions.txt", "# none");
    let proxy = FaultProxy::start(&plane, "proxy.kubeconfig", &plane.install_chart_rbac());
    proxy.set_fault(Fault::ExpiredResourceVersion);
    let server = Server::start(&plane, "--kubeconfig proxy.kubeconfig");
    for resource in ["deployments", "rollouts"] {
        wait_until(&format!("the server relists {resource}"), || {
            proxy.count_requests(&format!("{resource}?&limit=2000")) >= 2
        });
    }
    assert_no_watch_failed(&server);
}

fn assert_no_watch_failed(server: &Server) {
    let failures =
        server.find_log_records(|line| line["message"] == "the watch failed; listing again");
    assert!(failures.is_empty(), "{failures:?}");
}
