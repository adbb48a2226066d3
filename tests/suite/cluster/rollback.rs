//! A workload may return to one of its own earlier revisions until its current one has rolled out.

use std::{
    sync::mpsc::{self, RecvTimeoutError::Timeout},
    time::Duration,
};

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::support::{
    assert_contains_all, control_plane::ControlPlane, custom::*, format_entry, objects::*,
    wait_until,
};

const MISTYPED_IMAGE: &str = "app:1.O";

/// Marks each Pod in `shop` ready unless its image is mistyped, until the result is dropped.
fn start_fake_kubelet(plane: &ControlPlane) -> mpsc::Sender<()> {
    let (stop_sender, stop_receiver) = mpsc::channel();
    let api = plane.api.clone();
    let pods = format_collection_path(BuiltInKind::POD, "shop");
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    std::thread::spawn(move || {
        while stop_receiver.recv_timeout(Duration::from_millis(200)) == Err(Timeout) {
            let list = api.get(&format!("{pods}?fieldSelector=status.phase=Pending"));
            let list: Value = serde_json::from_str(&list.body).unwrap_or_default();
            for pod in list["items"].as_array().into_iter().flatten() {
                if pod["spec"]["containers"][0]["image"] != MISTYPED_IMAGE {
                    let name = pod["metadata"]["name"].as_str().unwrap();
                    let path = format!("{pods}/{name}/status");
                    api.send_json("PATCH", &path, &json!({ "status": ready }));
                }
            }
        }
    });
    stop_sender
}

#[track_caller]
fn wait_for_pod_images(plane: &ControlPlane, expected: &[&str]) {
    wait_until(&format!("the Pods have {expected:?}"), || {
        let pods = plane.list_objects(BuiltInKind::POD, "shop");
        pods.iter()
            .map(|pod| &pod["spec"]["containers"][0]["image"])
            .eq(expected)
    });
}

#[test]
#[ignore = "needs a control plane"]
fn mistyped_pin_can_be_undone_after_the_last_old_pod_is_deleted() {
    let plane = ControlPlane::acquire_with_controllers();
    plane.create_namespace("shop", "on");
    let _kubelet = start_fake_kubelet(&plane);
    let mut cart = build_deployment("shop", "cart", "app");
    cart["spec"]["strategy"] = json!({"type": "Recreate"});
    plane.create_object(&cart).assert_success();
    let mut database = build_workload(BuiltInKind::STATEFUL_SET, "shop", "database", &["app"]);
    database["spec"]["podManagementPolicy"] = json!("Parallel");
    plane.create_object(&database).assert_success();
    let run_kubectl = |arguments: &str| plane.run_kubectl(&format!("-n shop {arguments}"));
    let workloads = "deployment/cart statefulset/database";
    run_kubectl("rollout status deployment,statefulset --timeout 40s").assert_success();
    let _server = plane.start_enforcement("");

    run_kubectl(&format!("set image {workloads} c0={MISTYPED_IMAGE}")).assert_success();
    wait_for_pod_images(&plane, &[MISTYPED_IMAGE; 2]);
    for object in [&cart, &database] {
        let mut changed = plane.api.get(&get_object_path(object)).parse_json();
        changed["metadata"]["resourceVersion"] = Value::Null;
        get_pod_spec_mut(&mut changed)["containers"][0]["image"] = json!("app");
        get_pod_spec_mut(&mut changed)["hostname"] = json!("other");
        plane
            .api
            .send_json("PUT", &get_object_path(object), &changed)
            .assert_denied();
    }
    run_kubectl(&format!("rollout undo {workloads}")).assert_success();
    wait_for_pod_images(&plane, &["app"; 2]);
}

#[test]
#[ignore = "needs a control plane"]
fn expired_entry_admits_no_image_outside_the_revision_history() {
    let plane = ControlPlane::acquire_with_controllers();
    let ledger = format_entry("shop", "web", "2020-01-01")
        + &format_entry("pr-*", "deployment/web@another.example/y", "2020-01-01");
    let server = plane.start_server(&ledger, "");
    for namespace in ["shop", "pr-7"] {
        plane.create_namespace(namespace, "on");
    }
    plane.enable_webhook(&server, "shop", "");
    for namespace in ["shop", "pr-7"] {
        plane
            .create_object(&build_deployment(namespace, "web", "x:nope"))
            .assert_success();
        wait_until("the rollout has started", || {
            plane.list_objects(BuiltInKind::POD, namespace).len() == 1
        });
        let set_image =
            format!("-n {namespace} set image deployment/web c0=another.example/y:latest");
        plane
            .run_kubectl(&set_image)
            .assert_exit_code(1)
            .assert_stderr_contains(&["expired on 2020-01-01"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn revision_of_a_deleted_workload_with_the_same_name_is_ignored() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let floating = build_deployment("shop", "web", "app");
    let deleted = plane.create_object(&floating).assert_success().parse_json();
    let mut revision = build_workload(BuiltInKind::REPLICA_SET, "shop", "web-1", &[]);
    revision["spec"] = floating["spec"].clone();
    revision["metadata"]["labels"] = floating["spec"]["selector"]["matchLabels"].clone();
    let revision = plane
        .create_object(&build_child(&deleted, revision))
        .assert_success()
        .parse_json();
    plane
        .api
        .send("DELETE", &get_object_path(&floating), ())
        .assert_success();
    let server = plane.start_enforcement("");
    let current = plane
        .create_object(&build_deployment("shop", "web", MISTYPED_IMAGE))
        .assert_success()
        .parse_json();
    plane.patch_status(&floating, json!({"observedGeneration": 1}));

    let undo = || plane.patch_object(&floating, json!({"spec": floating["spec"]}));
    undo().assert_denied();
    plane
        .api
        .send_json(
            "PUT",
            &get_object_path(&revision),
            &build_child(&current, revision),
        )
        .assert_success();
    undo().assert_success();
    let series = r#"polexc_reviews_total{decision="allow",reason="going_back"}"#;
    assert_eq!(server.get_metric(series), Some(1.0));
}

#[test]
#[ignore = "needs a control plane"]
fn cron_job_can_be_rolled_back_until_a_job_of_the_new_template_succeeds() {
    let plane = ControlPlane::acquire_with_controllers();
    plane.create_namespace("shop", "on");
    plane
        .create_object(&build_workload(
            BuiltInKind::CRON_JOB,
            "shop",
            "report",
            &["app"],
        ))
        .assert_success();
    let run_kubectl = |arguments: &str| plane.run_kubectl(&format!("-n shop {arguments}"));
    let run_job = |name: &str, phase: &str, condition: &str| {
        run_kubectl(&format!("create job {name} --from cronjob/report")).assert_success();
        let pods = format!(
            "{}?labelSelector=job-name={name}",
            format_collection_path(BuiltInKind::POD, "shop")
        );
        wait_until("the Job has a Pod", || !plane.list_items(&pods).is_empty());
        let pod_name = get_name(&plane.list_items(&pods)[0]).to_owned();
        plane.patch_status(
            &build_workload(BuiltInKind::POD, "shop", &pod_name, &[]),
            json!({"phase": phase}),
        );
        run_kubectl(&format!("wait job/{name} --for {condition} --timeout 40s")).assert_success();
    };
    run_job("floating", "Succeeded", "condition=Complete");
    let _server = plane.start_enforcement("");

    run_kubectl(&format!("set image cronjob/report c0={MISTYPED_IMAGE}")).assert_success();
    run_job("mistyped", "Failed", "jsonpath={.status.failed}=1");
    run_kubectl("set image cronjob/report c0=other")
        .assert_exit_code(1)
        .assert_stderr_contains(&["uses other"]);
    run_kubectl("set image cronjob/report c0=app").assert_success();

    run_kubectl("set image cronjob/report c0=app:1.0").assert_success();
    run_job("pinned", "Succeeded", "condition=Complete");
    run_kubectl("set image cronjob/report c0=app")
        .assert_exit_code(1)
        .assert_stderr_contains(&["has a floating image"]);
}

/// Sets the status that Argo Rollouts writes while `stable_hash` serves and `current_hash` rolls out.
fn set_rollout_status(plane: &ControlPlane, stable_hash: &str, current_hash: &str) {
    let status = json!({"observedGeneration": "999", "stableRS": stable_hash, "currentPodHash": current_hash});
    let path = format!("{}/web", ROLLOUT.format_collection_path("shop"));
    plane
        .api
        .send_json("PATCH", &path, &json!({ "status": status }))
        .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn rollout_can_return_to_a_revision_with_defaulted_fields() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let mut spec = build_rollout_spec("web", "app");
    spec["template"]["spec"] = json!({
        "serviceAccountName": "default",
        "containers": [{
            "name": "app",
            "image": "app",
            "ports": [{"containerPort": 80}],
            "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            "readinessProbe": {"httpGet": {"port": 80}},
            "resources": {"limits": {"cpu": 0.5}},
        }],
        "volumes": [{"name": "config", "configMap": {"name": "config"}}],
    });
    let rollout = ROLLOUT
        .create_object(&plane, "web", spec.clone())
        .assert_success()
        .parse_json();
    let mut revision = build_workload(BuiltInKind::REPLICA_SET, "shop", "web-a", &[]);
    revision["spec"] = spec.clone();
    plane
        .create_object(&build_child(&rollout, revision))
        .assert_success();
    let _server = plane.start_enforcement("");
    let path = format!("{}/web", ROLLOUT.format_collection_path("shop"));
    let set_spec = |spec: &Value| {
        plane
            .api
            .send_json("PATCH", &path, &json!({ "spec": spec }))
    };
    let mut pinned = spec.clone();
    pinned["template"]["spec"]["containers"][0]["image"] = json!(MISTYPED_IMAGE);

    set_spec(&pinned).assert_success();
    set_rollout_status(&plane, "b", "b");
    set_spec(&spec).assert_denied();
    set_rollout_status(&plane, "a", "b");
    set_spec(&spec).assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn referenced_deployment_can_be_rolled_back_while_its_rollout_is_in_progress() {
    let plane = ControlPlane::acquire_with_controllers();
    plane.create_namespace("shop", "on");
    let mut template = build_deployment("shop", "template", "app");
    template["spec"]["replicas"] = json!(0);
    plane.create_object(&template).assert_success();
    let rollout = ROLLOUT
        .create_object(&plane, "web", build_workload_ref_spec("template"))
        .assert_success()
        .parse_json();
    let mut revision = build_workload(BuiltInKind::REPLICA_SET, "shop", "web-a", &["app"]);
    revision["spec"]["replicas"] = json!(0);
    plane
        .create_object(&build_child(&rollout, revision))
        .assert_success();
    set_rollout_status(&plane, "b", "b");
    let _server = plane.start_enforcement("");
    let run_kubectl = |arguments: &str| plane.run_kubectl(&format!("-n shop {arguments}"));
    run_kubectl(&format!(
        "set image deployment/template c0={MISTYPED_IMAGE}"
    ))
    .assert_success();
    run_kubectl("rollout status deployment/template --timeout 40s").assert_success();

    run_kubectl("set image deployment/template c0=app")
        .assert_exit_code(1)
        .assert_stderr_contains(&["has a floating image"]);
    set_rollout_status(&plane, "a", "b");
    wait_until("the undo is admitted", || {
        run_kubectl("set image deployment/template c0=app").exit_code == 0
    });
}

/// Writes the chart `app` with a workload for each update strategy, and returns its objects.
fn write_app_chart(plane: &ControlPlane) -> Vec<Value> {
    let image = "{{ .Values.image }}";
    let mut recreate = build_deployment("shop", "recreate", image);
    recreate["spec"]["strategy"] = json!({"type": "Recreate"});
    let mut database = build_workload(BuiltInKind::STATEFUL_SET, "shop", "database", &[image]);
    // With `OrderedReady`, a StatefulSet never replaces a Pod that is not ready.
    database["spec"]["podManagementPolicy"] = json!("Parallel");
    let rolling = ["rolling", "unmanaged"].map(|name| build_deployment("shop", name, image));
    let objects = [&rolling[..], &[recreate, database]].concat();
    plane.write(
        "app/Chart.yaml",
        "{apiVersion: v2, name: app, version: 1.0.0}",
    );
    plane.write("app/templates/all.yaml", format_yaml_stream(&objects));
    objects
}

#[test]
#[ignore = "needs a control plane"]
fn helm_can_roll_back_a_failed_pin_but_not_a_completed_one() {
    let plane = ControlPlane::acquire_with_controllers();
    plane.create_namespace("shop", "on");
    let _kubelet = start_fake_kubelet(&plane);
    let objects = write_app_chart(&plane);
    let run_helm = |arguments: &str| plane.run_program("helm", &format!("-n shop {arguments}"));
    let wait_for_rollout = |image: &str| {
        wait_until(&format!("only {image} runs"), || {
            let pods = plane.list_objects(BuiltInKind::POD, "shop");
            let has_image = |pod: &Value| pod["spec"]["containers"][0]["image"] == image;
            pods.len() == objects.len() && pods.iter().all(has_image)
        });
        plane
            .run_kubectl("-n shop rollout status deployment,statefulset --timeout 40s")
            .assert_success();
    };
    run_helm("install app ./app --set image=app:latest").assert_success();
    wait_for_rollout("app:latest");
    let expired =
        ["rolling", "recreate", "database"].map(|name| format_entry("shop", name, "2020-01-01"));
    let _server = plane.start_enforcement(&expired.concat());

    let is_helm_3 = run_helm("version --short")
        .assert_success()
        .starts_with("v3");
    let flag = if is_helm_3 {
        "--atomic"
    } else {
        "--rollback-on-failure"
    };
    let upgrade = format!("upgrade app ./app --set image={MISTYPED_IMAGE} {flag} --timeout 6s");
    let failure = run_helm(&upgrade).assert_exit_code(1).stderr;
    assert!(!failure.contains("denied the request"), "{failure}");
    assert_contains_all(&run_helm("history app").assert_success(), &["Rollback"]);
    wait_for_rollout("app:latest");

    run_helm("upgrade app ./app --set image=app:1.0").assert_success();
    wait_for_rollout("app:1.0");
    for object in &objects {
        let mut reverted = plane.api.get(&get_object_path(object)).parse_json();
        get_pod_spec_mut(&mut reverted)["containers"][0]["image"] = json!("app:latest");
        reverted["metadata"]["resourceVersion"] = Value::Null;
        plane
            .api
            .send_json("PUT", &get_object_path(object), &reverted)
            .assert_denied();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn recreate_deployment_can_be_rolled_back_while_its_old_pod_terminates() {
    let plane = ControlPlane::acquire_with_controllers();
    plane.create_namespace("shop", "on");
    let _kubelet = start_fake_kubelet(&plane);
    let mut cart = build_deployment("shop", "cart", "app");
    cart["spec"]["strategy"] = json!({"type": "Recreate"});
    // The old Pod never finishes terminating, as on an unreachable node.
    cart["spec"]["template"]["metadata"]["finalizers"] = json!(["example.com/hold"]);
    plane.create_object(&cart).assert_success();
    let run_kubectl = |arguments: &str| {
        plane
            .run_kubectl(&format!("-n shop {arguments}"))
            .assert_success()
    };
    run_kubectl("rollout status deployment/cart --timeout 40s");
    let _server = plane.start_enforcement(&format_entry("shop", "cart", "2020-01-01"));

    run_kubectl("set image deployment/cart c0=app:1");
    wait_until("the Deployment has no replicas", || {
        let status = &plane.api.get(&get_object_path(&cart)).parse_json()["status"];
        status["observedGeneration"] == 2 && status["replicas"].is_null()
    });
    run_kubectl("set image deployment/cart c0=app");
    run_kubectl("rollout status deployment/cart --timeout 40s");
}
