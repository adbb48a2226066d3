//! An expired entry blocks changes to a workload, but not its controllers, scaling, pinning or deletion.

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::support::{
    chart, control_plane::ControlPlane, custom::build_child, format_entry, objects::*,
    process::CommandOutput, server::Server, wait_until, wait_until_with_timeout,
};

fn list_pods(plane: &ControlPlane, prefix: &str) -> Vec<Value> {
    let has_prefix = |pod: &Value| get_name(pod).starts_with(prefix);
    plane
        .list_objects(BuiltInKind::POD, "shop")
        .into_iter()
        .filter(has_prefix)
        .collect()
}

/// Workloads in `shop` that were created under active entries and have Pods.
struct ExemptWorkloads {
    server: Server,
    plane: ControlPlane,
    objects: Vec<Value>,
}

impl ExemptWorkloads {
    fn create(objects: &[Value], has_match_conditions: bool) -> Self {
        let plane = ControlPlane::acquire_with_controllers();
        plane.create_namespace("shop", "on");
        let server = plane.start_server(&format_ledger(objects, "2999-01-01"), "");
        let mut webhook = chart::render_webhook(&plane, server.port, "");
        if !has_match_conditions {
            webhook["webhooks"][0]["matchConditions"] = json!([]);
        }
        plane.register_webhook(&webhook);
        plane.wait_for_denial("shop");
        for object in objects {
            plane.create_object(object).assert_success();
            if object["kind"] == "CronJob" {
                // The controller starts a missed run immediately, which avoids waiting for the next minute.
                let last_run = chrono::Utc::now() - chrono::TimeDelta::minutes(2);
                plane.patch_status(object, json!({"lastScheduleTime": last_run}));
            }
        }
        wait_until_with_timeout(90, "every workload has a Pod", || {
            objects
                .iter()
                .all(|object| !list_pods(&plane, get_name(object)).is_empty())
        });
        Self {
            server,
            plane,
            objects: objects.to_vec(),
        }
    }

    fn expire_entries(&self) {
        self.server
            .set_ledger(&self.plane, &format_ledger(&self.objects, "2020-01-01"));
    }

    #[track_caller]
    fn run_kubectl(&self, arguments: &str) -> CommandOutput {
        self.plane.run_kubectl(&format!("-n shop {arguments}"))
    }
}

fn format_ledger(objects: &[Value], expires: &str) -> String {
    objects
        .iter()
        .map(|object| format_entry("shop", get_name(object), expires))
        .collect()
}

/// Runs `test` with the chart's matchConditions, and again without them so that every controller write reaches polexc.
fn run_with_and_without_conditions(
    objects: &[Value],
    test: impl Fn(&ExemptWorkloads, &ControlPlane),
) {
    for has_match_conditions in [true, false] {
        println!("has_match_conditions: {has_match_conditions}");
        let workloads = ExemptWorkloads::create(objects, has_match_conditions);
        test(&workloads, &workloads.plane);
    }
}

fn build_floating_deployment(name: &str) -> Value {
    build_deployment("shop", name, "app:latest")
}

fn build_cron_job() -> Value {
    let mut cron_job = build_workload(BuiltInKind::CRON_JOB, "shop", "nightly", &["app:latest"]);
    cron_job["spec"]["schedule"] = json!("* * * * *");
    cron_job
}

#[test]
#[ignore = "needs a control plane"]
fn active_entry_covers_only_its_workload_and_its_children() {
    let objects = [build_floating_deployment("billing"), build_cron_job()];
    run_with_and_without_conditions(&objects, |workloads, plane| {
        workloads
            .run_kubectl("create job manual --from cronjob/nightly")
            .assert_success();
        plane
            .dry_run_create(&build_floating_deployment("billing-api"))
            .assert_denied();
        let billing = plane.api.get(&get_object_path(&objects[0])).parse_json();
        let pod = build_workload(BuiltInKind::POD, "shop", "unrelated", &["app:latest"]);
        plane
            .dry_run_create(&build_child(&billing, pod))
            .assert_denied();
        workloads.server.wait_for_scan("shop 2 2 0");
    });
}

#[test]
#[ignore = "needs a control plane"]
fn frozen_workload_replaces_pods_scales_and_pauses_but_rejects_changes() {
    let objects = [build_floating_deployment("billing"), build_cron_job()];
    run_with_and_without_conditions(&objects, |workloads, plane| {
        workloads.expire_entries();
        let deleted_pod = list_pods(plane, "billing").remove(0);
        workloads
            .run_kubectl(&format!("delete pod {}", get_name(&deleted_pod)))
            .assert_success();
        wait_until("the Pod is replaced", || {
            list_pods(plane, "billing")
                .iter()
                .any(|pod| pod["metadata"]["uid"] != deleted_pod["metadata"]["uid"])
        });
        workloads
            .run_kubectl("scale deployment billing --replicas 2")
            .assert_success();
        plane
            .patch_object(&objects[0], json!({"spec": {"replicas": 3}}))
            .assert_success();
        wait_until("there are 3 Pods", || {
            list_pods(plane, "billing").len() == 3
        });
        workloads
            .run_kubectl("rollout pause deployment billing")
            .assert_success();
        workloads
            .run_kubectl("rollout resume deployment billing")
            .assert_success();
        plane
            .patch_object(&objects[1], json!({"spec": {"suspend": true}}))
            .assert_success();
        for change in [
            "annotate deployment billing a=b",
            "rollout restart deployment billing",
        ] {
            workloads
                .run_kubectl(change)
                .assert_exit_code(1)
                .assert_stderr_contains(&["expired on 2020-01-01"]);
        }
    });
}

#[test]
#[ignore = "needs a control plane"]
fn frozen_workload_can_be_pinned_one_image_at_a_time_and_rolled_back() {
    let objects = [
        build_workload(BuiltInKind::DEPLOYMENT, "shop", "pair", &["a", "b"]),
        build_floating_deployment("single"),
    ];
    run_with_and_without_conditions(&objects, |workloads, plane| {
        workloads.server.wait_for_scan("shop 2 2 0");
        workloads.expire_entries();
        for (name, image) in [("pair", "a:1"), ("single", "app:1")] {
            workloads
                .run_kubectl(&format!("set image deployment/{name} c0={image}"))
                .assert_success();
            wait_until(&format!("a Pod of {name} has {image}"), || {
                list_pods(plane, name)
                    .iter()
                    .any(|pod| pod["spec"]["containers"][0]["image"] == image)
            });
        }
        // Without a kubelet the pinned revision never becomes ready, so the rollback is allowed.
        workloads
            .run_kubectl("rollout undo deployment/single")
            .assert_success();
    });
}

#[test]
#[ignore = "needs a control plane"]
fn frozen_workload_and_its_namespace_can_be_deleted() {
    let mut objects = ["foreground", "orphan", "remaining"]
        .map(build_floating_deployment)
        .to_vec();
    objects.push(build_cron_job());
    run_with_and_without_conditions(&objects, |workloads, plane| {
        workloads.expire_entries();
        for (cascade, expected_pod_count) in [("foreground", 0), ("orphan", 1)] {
            workloads
                .run_kubectl(&format!(
                    "delete deployment {cascade} --cascade={cascade} --timeout 60s"
                ))
                .assert_success();
            assert_eq!(list_pods(plane, cascade).len(), expected_pod_count);
        }
        plane
            .run_kubectl("delete namespace shop --timeout 120s")
            .assert_success();
    });
}

#[test]
#[ignore = "needs a control plane"]
fn terminating_pods_of_a_deleted_workload_are_not_debt() {
    let plane = ControlPlane::acquire_with_controllers();
    plane.create_namespace("shop", "");
    let server = plane.start_server("", "");
    let mut web = build_deployment("shop", "web", "app");
    web["spec"]["replicas"] = json!(3);
    // Without a kubelet, only a finalizer keeps the Pods terminating.
    web["spec"]["template"]["metadata"]["finalizers"] = json!(["example.com/hold"]);
    plane.create_object(&web).assert_success();
    wait_until("there are 3 Pods", || list_pods(&plane, "web").len() == 3);
    server.wait_for_scan("shop 1 0 1");
    plane
        .api
        .send("DELETE", &get_object_path(&web), ())
        .assert_success();
    wait_until("every Pod is terminating", || {
        list_pods(&plane, "web")
            .iter()
            .all(|pod| pod["metadata"]["deletionTimestamp"].is_string())
    });
    assert_eq!(
        (
            plane.run_polexc("scan -n shop").assert_success(),
            list_pods(&plane, "web").len()
        ),
        ("shop 0 0 0\n".into(), 3)
    );
    server.wait_for_scan("shop 0 0 0");
}
