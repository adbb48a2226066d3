//! The objects that an operator may create for its custom resource. The tests send the operator's requests.

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::support::{
    assert_contains_all, control_plane::ControlPlane, custom::*, format_active_entry, format_entry,
    http::HttpResponse, objects::*, wait_until,
};

fn build_pod(name: &str, image: &str) -> Value {
    build_workload(BuiltInKind::POD, "shop", name, &[image])
}

fn create_child(plane: &ControlPlane, owner: &Value, child: Value) -> HttpResponse {
    create_as_user(plane, OPERATOR, &build_child(owner, child))
}

fn acquire_shop() -> ControlPlane {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");

    plane
}

#[test]
#[ignore = "needs a control plane"]
fn clone_set_without_an_entry_can_replace_its_only_pod() {
    let plane = acquire_shop();
    let spec = build_rollout_spec("web", "registry.example/app");
    let clone_set = CLONE_SET
        .create_object(&plane, "web", spec)
        .assert_success()
        .parse_json();
    let _server = plane.start_enforcement("");

    let replacement = build_pod("web-a", "registry.example/app");
    create_as_user(&plane, "dev", &build_child(&clone_set, replacement.clone())).assert_denied();
    let mut deleted_owner = clone_set.clone();
    deleted_owner["metadata"]["uid"] = json!("another-uid");
    create_child(&plane, &deleted_owner, replacement.clone()).assert_denied();
    create_child(
        &plane,
        &clone_set,
        build_pod("web-a", "registry.example/other"),
    )
    .assert_denied();
    create_child(&plane, &clone_set, replacement).assert_success();
    create_child(
        &plane,
        &clone_set,
        build_pod("web-b", "mirror.example/cache/app"),
    )
    .assert_success();
    assert_eq!(
        plane.run_polexc("scan -n shop").assert_success(),
        "shop 1 0 1\n"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn expired_entry_admits_no_pod_of_a_missing_watched_owner() {
    let plane = acquire_shop();
    let _server = plane.start_enforcement(&format_entry("shop", "cloneset/web", "2020-01-01"));
    let claimed = with_owner(
        build_pod("web-a", "app"),
        "apps.kruise.io/v1",
        "CloneSet",
        "web",
        "a-uid",
    );
    assert_contains_all(
        &create_as_user(&plane, OPERATOR, &claimed).assert_denied(),
        &["expired on 2020-01-01"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn rollout_and_its_workload_ref_are_one_workload() {
    let plane = acquire_shop();
    let server = plane.start_enforcement(&format_active_entry("shop", "deployment/template@app"));
    let template = build_deployment("shop", "template", "app");
    plane.create_object(&template).assert_success();
    let rollout = ROLLOUT
        .create_object(&plane, "web", build_workload_ref_spec("template"))
        .assert_success()
        .parse_json();
    let replica_set =
        |name, image| build_workload(BuiltInKind::REPLICA_SET, "shop", name, &[image]);
    create_child(&plane, &rollout, replica_set("web-a", "app")).assert_success();
    create_child(&plane, &rollout, replica_set("web-b", "other")).assert_denied();
    assert_eq!(
        plane.run_polexc("scan -n shop").assert_success(),
        "shop 1 1 0\n"
    );

    let annotate =
        || plane.patch_object(&template, json!({"metadata": {"annotations": {"a": "b"}}}));
    server.set_ledger(&plane, "# none");
    annotate().assert_denied();
    create_child(&plane, &rollout, replica_set("web-c", "app")).assert_success();
    assert_eq!(
        plane.run_polexc("scan -n shop").assert_success(),
        "shop 1 0 1\n"
    );

    server.set_ledger(&plane, &format_active_entry("shop", "rollout/web@app"));
    annotate().assert_success();
    assert_eq!(
        plane.run_polexc("scan -n shop").assert_success(),
        "shop 1 1 0\n"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn rollout_entry_covers_the_replica_sets_of_its_experiment() {
    let plane = acquire_shop();
    let _server = plane.start_enforcement(&format_active_entry("shop", "rollout/web"));
    let rollout = ROLLOUT
        .create_object(&plane, "web", build_rollout_spec("web", "app"))
        .assert_success()
        .parse_json();
    let experiment = EXPERIMENT.build_object(
        "web-a-1-0",
        json!({"templates": [build_rollout_spec("web", "app")]}),
    );
    let operator = impersonate_user(&plane, OPERATOR);
    let path = EXPERIMENT.format_collection_path("shop");
    assert_contains_all(
        &operator
            .send_json("POST", &path, &experiment)
            .assert_denied(),
        &["experiment/web-a-1-0"],
    );

    let experiment = operator
        .send_json("POST", &path, &build_child(&rollout, experiment))
        .assert_success()
        .parse_json();
    let canary = build_workload(
        BuiltInKind::REPLICA_SET,
        "shop",
        "web-a-1-0-canary",
        &["app", "probe"],
    );
    create_child(&plane, &experiment, canary).assert_success();
    assert_eq!(
        plane.run_polexc("scan -n shop").assert_success(),
        "shop 1 1 0\n"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn application_entry_covers_pods_owned_by_its_pod() {
    let plane = acquire_shop();
    let server = plane.start_enforcement(&format_active_entry(
        "shop",
        "sparkapplication/etl@spark+worker",
    ));
    let application = SPARK_APPLICATION
        .create_object(&plane, "etl", json!({}))
        .assert_success()
        .parse_json();
    let driver = create_child(&plane, &application, build_pod("etl-driver", "spark"))
        .assert_success()
        .parse_json();
    create_as_user(
        &plane,
        "dev",
        &build_child(&driver, build_pod("etl-exec-1", "worker")),
    )
    .assert_denied();
    create_child(&plane, &driver, build_pod("etl-exec-1", "other")).assert_denied();
    create_child(&plane, &driver, build_pod("etl-exec-1", "worker")).assert_success();
    assert_eq!(
        plane.run_polexc("scan -n shop").assert_success(),
        "shop 1 1 0\n"
    );

    server.set_ledger(&plane, "# none");
    create_child(&plane, &driver, build_pod("etl-exec-2", "spark")).assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn owner_reference_to_an_exempt_replica_set_does_not_exempt_a_pod() {
    let plane = acquire_shop();
    let _server = plane.start_enforcement(&format_active_entry("shop", "replicaset/web"));
    let replica_set = plane
        .create_object(&build_workload(
            BuiltInKind::REPLICA_SET,
            "shop",
            "web",
            &["app"],
        ))
        .assert_success()
        .parse_json();
    create_child(&plane, &replica_set, build_pod("other", "app")).assert_denied();
}

#[test]
#[ignore = "needs a control plane"]
fn suggested_entry_for_a_runner_pod_covers_later_runs() {
    let plane = acquire_shop();
    let server = plane.start_enforcement("");
    let create_runner_pod = |suffix: &str| {
        create_as_user(
            &plane,
            OPERATOR,
            &build_pod(&format!("runner-k3vq8zt1-project-{suffix}"), "builder"),
        )
    };
    let denial = create_runner_pod("12-concurrent-0-m4hx9a2e").assert_denied();
    let suggested_entry = denial.rsplit(' ').next().unwrap();
    assert_eq!(
        suggested_entry,
        "shop|pod/runner-*@builder|OWNER|YYYY-MM-DD|TICKET|REASON"
    );
    server.set_ledger(&plane, &suggested_entry.replace("YYYY-MM-DD", "2999-01-01"));
    create_runner_pod("12-concurrent-0-abcdefgh").assert_success();
    create_runner_pod("31-concurrent-1-p7c2ke9d").assert_success();

    plane.write("exceptions.txt", "# none\n");
    let drafted = plane
        .run_polexc("init --owner platform --ticket OPS-1")
        .assert_success();
    assert_eq!(drafted.trim().lines().count(), 1, "{drafted}");
    assert_contains_all(&drafted, &["shop|pod/runner-*@builder|"]);
}

#[test]
#[ignore = "needs a control plane"]
fn finished_job_set_is_not_debt() {
    let plane = acquire_shop();
    let job = build_workload(BuiltInKind::JOB, "shop", "train", &["train"]);
    JOB_SET
        .create_object(
            &plane,
            "train",
            json!({"replicatedJobs": [{"template": job}]}),
        )
        .assert_success();
    let server = plane.start_server("", "");
    let get_scan = || server.http.get("/scan?namespace=shop").body;
    assert_eq!(get_scan(), "shop 1 0 1\n");

    let path = format!("{}/train", JOB_SET.format_collection_path("shop"));
    plane
        .api
        .send_json(
            "PATCH",
            &path,
            &json!({"status": {"terminalState": "Completed"}}),
        )
        .assert_success();
    wait_until("the JobSet is no longer counted", || {
        get_scan() == "shop 0 0 0\n"
    });
}

#[test]
#[ignore = "needs a control plane"]
fn pod_rewritten_to_a_registry_mirror_is_covered_by_its_owners_entry() {
    let plane = ControlPlane::acquire_with_controllers();
    plane.create_namespace("shop", "on");
    let _server = plane.start_enforcement(&format_active_entry(
        "shop",
        "deployment/cart@registry.example/cart",
    ));
    plane
        .create_object(&build_deployment("shop", "cart", "registry.example/cart"))
        .assert_success();
    wait_until("the Deployment has a Pod", || {
        plane.list_objects(BuiltInKind::POD, "shop").len() == 1
    });
    let stored = plane.list_objects(BuiltInKind::POD, "shop").remove(0);
    let path = format!(
        "{}/{}",
        format_collection_path(BuiltInKind::POD, "shop"),
        stored["metadata"]["name"].as_str().unwrap()
    );
    let mut spec = stored["spec"].clone();
    spec["containers"][0]["image"] = json!("mirror.example/8f3a5c7e:latest");
    let controller = impersonate_user(&plane, "system:kube-controller-manager");
    controller
        .send_json("PATCH", &path, &json!({ "spec": spec }))
        .assert_success();
    assert_contains_all(
        &plane.run_polexc("debt").assert_success(),
        &["UNMANAGED 0\n", "DEBT 1\n"],
    );
}

fn create_owner(plane: &ControlPlane, crd: Crd, name: &str) -> Value {
    crd.create_object(plane, name, json!({}))
        .assert_success()
        .parse_json()
}

#[test]
#[ignore = "needs a control plane"]
fn children_are_covered_by_their_own_entry_or_their_custom_owners() {
    let plane = ControlPlane::acquire_with_controllers();
    plane.create_namespace("shop", "on");
    let ledger = ["redis/sessions", "sts/cache-db", "deploymentconfig/web"]
        .map(|name| format_active_entry("shop", name));
    let _server = plane.start_enforcement(&ledger.concat());
    let build_database = |name| build_workload(BuiltInKind::STATEFUL_SET, "shop", name, &["redis"]);
    create_child(
        &plane,
        &create_owner(&plane, REDIS, "sessions"),
        build_database("sessions-db"),
    )
    .assert_success();
    create_child(
        &plane,
        &create_owner(&plane, REDIS, "cache"),
        build_database("cache-db"),
    )
    .assert_success();
    create_child(
        &plane,
        &create_owner(&plane, REDIS, "other"),
        build_database("other-db"),
    )
    .assert_denied();
    let web = create_owner(&plane, DEPLOYMENT_CONFIG, "web");
    for (name, replicas) in [("web-1", 0), ("web-2", 0), ("web-3", 1)] {
        let mut revision =
            build_workload(BuiltInKind::REPLICATION_CONTROLLER, "shop", name, &["app"]);
        revision["spec"]["replicas"] = json!(replicas);
        create_child(&plane, &web, revision).assert_success();
    }
    wait_until("there are 3 Pods", || {
        plane.list_objects(BuiltInKind::POD, "shop").len() == 3
    });
    assert_eq!(
        plane.run_polexc("scan -n shop").assert_success(),
        "shop 3 3 0\n"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn task_run_pods_need_an_active_pattern_entry() {
    let plane = acquire_shop();
    let server = plane.start_enforcement("");
    let start_run = |name| {
        create_child(
            &plane,
            &create_owner(&plane, TASK_RUN, name),
            build_pod(&format!("{name}-pod"), "builder"),
        )
    };
    assert_contains_all(
        &start_run("build-x7k2p").assert_denied(),
        &["trustUsers", "shop|taskrun/build-*@builder|"],
    );

    server.set_ledger(
        &plane,
        &format_active_entry("shop", "taskrun/build-*@builder"),
    );
    start_run("build-9qz4d").assert_success();

    server.set_ledger(
        &plane,
        &format_entry("shop", "taskrun/build-*@builder", "2020-01-01"),
    );
    assert_contains_all(
        &start_run("build-b5w8n").assert_denied(),
        &["expired on 2020-01-01"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn only_the_operator_can_replace_a_pod_after_expiry() {
    let plane = acquire_shop();
    let server = plane.start_enforcement(&format_active_entry("shop", "redis/queue"));
    let pod = build_child(
        &create_owner(&plane, REDIS, "queue"),
        build_pod("queue-0", "redis"),
    );
    create_as_user(&plane, OPERATOR, &pod).assert_success();

    server.set_ledger(&plane, &format_entry("shop", "redis/queue", "2020-01-01"));
    plane
        .run_kubectl("-n shop delete pod queue-0")
        .assert_success();
    create_as_user(&plane, "dev", &pod).assert_denied();
    create_as_user(&plane, OPERATOR, &pod).assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn owner_reference_to_an_exempt_deployment_does_not_exempt_a_users_pod() {
    let plane = acquire_shop();
    let _server = plane.start_enforcement(&format_active_entry("shop", "deployment/cart"));
    let cart = plane
        .create_object(&build_deployment("shop", "cart", "app"))
        .assert_success();
    create_as_user(
        &plane,
        "dev",
        &build_child(&cart.parse_json(), build_pod("unrelated", "app")),
    )
    .assert_denied();
}
