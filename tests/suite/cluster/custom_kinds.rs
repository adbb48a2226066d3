//! Custom resources that the policy evaluates directly. The tests send the requests of their operators.

use polexc::{policy::config::PolicyConfig, workload::kind::BuiltInKind};
use serde_json::{Value, json};

use crate::support::{
    EMPTY_LEDGER, assert_contains_all, chart,
    control_plane::ControlPlane,
    custom::*,
    format_active_entry, format_entry,
    http::HttpResponse,
    objects::*,
    process::{CommandOutput, free_port},
    server::Server,
    wait_until,
    workdir::Workdir,
};

const SHORT_TIMEOUTS: &str = "--timeout stale=6,resync=1";

fn build_job() -> Value {
    build_workload(BuiltInKind::JOB, "shop", "mail-x7k2p", &["app"])
}

fn build_replica_set(name: &str) -> Value {
    build_workload(BuiltInKind::REPLICA_SET, "shop", name, &["app:latest"])
}

fn format_ledger(expires: &str) -> String {
    format_entry("shop", "rollout/web", expires) + &format_entry("shop", "scaledjob/mail", expires)
}

fn get_stored_object(plane: &ControlPlane, name: &str) -> Value {
    plane
        .run_kubectl(&format!("-n shop get {name} -o json"))
        .parse_json()
}

/// Applies the floating Rollout `web` and the floating ScaledJob `mail`.
fn apply_custom_workloads(plane: &ControlPlane) -> CommandOutput {
    let mut rollout = ROLLOUT.build_object("web", build_rollout_spec("web", "app:latest"));
    let container = &mut rollout["spec"]["template"]["spec"]["containers"][0];
    container["resources"] = json!({"limits": {"cpu": 0.5}});
    let scaled_job = SCALED_JOB.build_object("mail", json!({"jobTargetRef": build_job()["spec"]}));
    plane.apply_manifests(&format_yaml_stream([&rollout, &scaled_job]))
}

#[test]
#[ignore = "needs a control plane"]
fn floating_image_in_a_default_custom_kind_is_denied() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let _server = plane.start_enforcement("");
    apply_custom_workloads(&plane)
        .assert_exit_code(1)
        .assert_stderr_contains(&[
            "rollout/web in shop has a floating image",
            "scaledjob/mail in shop has a floating image",
        ]);
}

#[test]
#[ignore = "needs a control plane"]
fn custom_workload_and_its_children_count_once() {
    let plane = ControlPlane::acquire_with_controllers();
    plane.create_namespace("shop", "on");
    let server = plane.start_enforcement(&format_ledger("2999-01-01"));
    apply_custom_workloads(&plane).assert_success();
    for (owner, child) in [
        ("rollout/web", build_replica_set("web-1")),
        ("scaledjob/mail", build_job()),
    ] {
        create_as_user(
            &plane,
            OPERATOR,
            &build_child(&get_stored_object(&plane, owner), child),
        )
        .assert_success();
    }
    wait_until("both workloads have a Pod", || {
        plane.list_objects(BuiltInKind::POD, "shop").len() == 2
    });
    assert_eq!(
        plane.run_polexc("scan -n shop").assert_success(),
        "shop 2 2 0\n"
    );
    server.wait_for_scan("shop 2 2 0");
}

#[test]
#[ignore = "needs a control plane"]
fn frozen_custom_workload_accepts_only_operator_bookkeeping_until_thawed() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    apply_custom_workloads(&plane).assert_success();
    let _server = plane.start_enforcement(&format_ledger("2020-01-01"));
    let path = format!("{}/web", ROLLOUT.format_collection_path("shop"));
    let patch = |patch: Value| impersonate_user(&plane, OPERATOR).send_json("PATCH", &path, &patch);
    patch(json!({"spec": {"replicas": 3, "paused": true}})).assert_success();
    patch(json!({"metadata": {"annotations": {"example.com/revision": "2"}}})).assert_success();
    // The same object after a round trip through an operator's Go types.
    let mut normalized = get_stored_object(&plane, "rollout/web");
    let template = &mut normalized["spec"]["template"];
    template["metadata"]["creationTimestamp"] = Value::Null;
    template["spec"]["containers"][0]["resources"]["limits"]["cpu"] = json!("500m");
    plane
        .api
        .send_json("PUT", &path, &normalized)
        .assert_success();
    let restart = json!({"spec": {"template": {"metadata": {"annotations": {"a": "b"}}}}});
    assert_contains_all(
        &patch(restart.clone()).assert_denied(),
        &["polexc thaw shop/rollout/web"],
    );
    plane
        .run_polexc("thaw shop/rollout/web --ticket INC-1")
        .assert_success();
    patch(restart).assert_success();
    plane
        .run_kubectl("-n shop delete scaledjob/mail --timeout 30s")
        .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn while_polexc_is_down_custom_kinds_fail_open_and_their_children_fail_closed() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    drop(plane.start_enforcement(""));
    let create = |name, image| ROLLOUT.create_object(&plane, name, build_rollout_spec(name, image));
    create("pinned", "app:1").assert_success();
    let floating = create("floating", "app:latest")
        .assert_success()
        .parse_json();
    let child = build_child(&floating, build_replica_set("floating-1"));
    assert_contains_all(
        &create_as_user(&plane, OPERATOR, &child).assert_status(500),
        &["failed calling webhook", "enforce.polexc.io"],
    );
}

/// Waits until the server's scan has `expected_row`, and asserts that the CLI prints the same.
#[track_caller]
fn assert_scan_row(plane: &ControlPlane, server: &Server, expected_row: &str) {
    server.wait_for_scan(expected_row);
    assert_eq!(
        plane.run_polexc("scan -n shop").assert_success().trim(),
        expected_row
    );
}

/// Starts a server with one floating Deployment, and then installs the Rollout CRD and one floating Rollout.
fn start_server_then_install_crd(plane: &ControlPlane) -> Server {
    plane.create_namespace("shop", "");
    plane
        .create_object(&build_deployment("shop", "cart", "app"))
        .assert_success();
    let server = plane.start_server("", SHORT_TIMEOUTS);
    assert_scan_row(plane, &server, "shop 1 0 1");
    ROLLOUT.install(plane);
    ROLLOUT
        .create_object(plane, "web", build_rollout_spec("web", "app"))
        .assert_success();
    assert_scan_row(plane, &server, "shop 2 0 2");
    server
}

#[test]
#[ignore = "needs a control plane"]
fn reports_track_the_installation_and_deletion_of_a_crd() {
    let plane = ControlPlane::start();
    let server = start_server_then_install_crd(&plane);
    let crd = format!("{CRDS_PATH}/{}", ROLLOUT.format_name());
    plane.api.send("DELETE", &crd, ()).assert_success();
    wait_until("the CRD is deleted", || plane.api.get(&crd).status == 404);
    assert_scan_row(&plane, &server, "shop 1 0 1");
}

#[test]
#[ignore = "needs a control plane"]
fn reports_fail_while_a_custom_kind_cannot_be_listed() {
    let plane = ControlPlane::start();
    let server = start_server_then_install_crd(&plane);

    // polexc lists the newest version, so the stored object requires the unreachable conversion webhook.
    let crd = format!("{CRDS_PATH}/{}", ROLLOUT.format_name());
    let unreachable_url = format!("https://127.0.0.1:{}/", free_port());
    let webhook =
        json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": unreachable_url}});
    let broken = json!({"spec": {
        "versions": [Crd::build_version("v1", false), Crd::build_version("v2", true)],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }});
    plane.api.send_json("PATCH", &crd, &broken).assert_success();
    let restarted = Server::spawn(
        &plane,
        &format!("--kubeconfig polexc.kubeconfig {SHORT_TIMEOUTS}"),
    );
    for server in [&server, &restarted] {
        wait_until("the gate is unavailable", || {
            let response = server.http.get("/debt?limit=1");
            response.status == 503 && response.body.contains("rollouts.argoproj.io")
        });
    }
    let list_error = ["cannot list rollouts.argoproj.io"];
    plane
        .run_polexc("debt --limit 1 --timeout api=3")
        .assert_exit_code(2)
        .assert_stderr_contains(&list_error);
    let pin_output = plane
        .run_polexc("pin --offline shop/cart --timeout api=3")
        .assert_stderr_contains(&list_error);
    assert_contains_all(&pin_output.stdout, &["shop/deployment/cart"]);

    let repaired = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
    plane
        .api
        .send_json("PATCH", &crd, &repaired)
        .assert_success();
    assert_scan_row(&plane, &server, "shop 2 0 2");
}

const REDIS_FLAG: &str = "--custom-kind databases.example/Redis/redises";
const REDIS_VALUES: &str = "--set customKinds[0].group=databases.example,customKinds[0].kind=Redis \
                            --set customKinds[0].resource=redises";

fn create_redis(plane: &ControlPlane, name: &str, image: &str) -> HttpResponse {
    REDIS.create_object(plane, name, json!({"image": image}))
}

/// Creates the floating Redis `sessions`, and starts a server that evaluates that kind with admin permissions.
fn start_redis_server(plane: &ControlPlane) -> Server {
    plane.create_namespace("shop", "on");
    create_redis(plane, "sessions", "redis").assert_success();
    plane.write("exceptions.txt", EMPTY_LEDGER);
    Server::start(plane, REDIS_FLAG)
}

#[test]
#[ignore = "needs a control plane"]
fn added_kind_is_reported_once_the_chart_grants_access() {
    let plane = ControlPlane::start();
    plane.create_namespace("shop", "on");
    REDIS.install(&plane);
    Crd::new("openreports.io", "Report", "reports").install_version(&plane, "v1alpha1");
    create_redis(&plane, "sessions", "redis").assert_success();
    plane.install_chart_rbac();
    plane.write("exceptions.txt", EMPTY_LEDGER);
    let server = Server::spawn(
        &plane,
        &format!("--kubeconfig polexc.kubeconfig {REDIS_FLAG} {SHORT_TIMEOUTS}"),
    );
    wait_until("the missing permission is reported", || {
        let response = server.http.get("/scan");
        response.status == 503
            && response
                .body
                .contains("redises.databases.example is forbidden")
    });

    let rbac = format!("--set ledger='#' --show-only templates/rbac.yaml {REDIS_VALUES}");
    plane
        .apply_manifests(&format_yaml_stream(&chart::render_objects(&plane, &rbac)))
        .assert_success();
    server.wait_for_scan("shop 1 0 1");
    wait_until("the policy report lists the Redis object", || {
        let reports = plane.list_items("/apis/openreports.io/v1alpha1/reports");
        reports.iter().any(|report| {
            report["results"][0]["resources"][0]
                == json!({"apiVersion": "databases.example/v1", "kind": "Redis", "namespace": "shop", "name": "sessions"})
        })
    });
}

#[test]
#[ignore = "needs a control plane"]
fn verify_probes_an_added_kind() {
    let plane = ControlPlane::acquire();
    let server = start_redis_server(&plane);
    plane.enable_webhook(&server, "shop", "");
    assert_contains_all(
        &plane
            .run_polexc(&format!("verify {REDIS_FLAG}"))
            .assert_exit_code(1)
            .stdout,
        &["HOLE shop floating Redis.databases.example", "are missing"],
    );
    // Without the flag, the CLI reads the kind from the webhook configuration.
    plane.enable_webhook(&server, "shop", REDIS_VALUES);
    // Two probes for each of the 8 built-in kinds, the 5 installed default custom kinds and Redis.
    wait_until("verify probes the added kind", || {
        plane
            .run_polexc("verify")
            .stdout
            .starts_with("OK shop 28 dry runs\nMODE ")
    });
}

#[test]
#[ignore = "needs a control plane"]
fn added_kind_is_enforced_and_covered_by_init() {
    let plane = ControlPlane::acquire();
    let server = start_redis_server(&plane);
    plane.enable_webhook(&server, "shop", REDIS_VALUES);
    assert_contains_all(
        &create_redis(&plane, "cache", "redis").assert_denied(),
        &["spec.image uses redis"],
    );
    create_redis(&plane, "cache", "redis:7").assert_success();

    let ledger = plane
        .run_polexc("init --owner platform --ticket OPS-1")
        .assert_success();
    assert_contains_all(&ledger, &["shop|redis/sessions@redis|platform|"]);
    server.set_ledger(
        &plane,
        &(ledger + &format_active_entry("shop", "redis/queue")),
    );
    server.wait_for_scan("shop 1 1 0");
    create_redis(&plane, "queue", "redis").assert_success();
}

#[test]
#[ignore = "needs helm"]
fn chart_and_binary_have_the_same_default_kinds_and_restore_users() {
    let objects = chart::render_objects(&Workdir::new(), "--set ledger='#'");
    let filter_by_kind =
        |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let to_vec = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let list_resources = |rules: &Value| {
        let mut names = Vec::new();
        for rule in to_vec(rules) {
            let group = rule["apiGroups"][0].as_str().unwrap_or_default();
            let format_resource =
                |resource: &Value| format!("{}.{group}", resource.as_str().unwrap());
            names.extend(to_vec(&rule["resources"]).iter().map(format_resource));
        }
        names.sort();
        names
    };
    let default_config = PolicyConfig::default();
    let mut kinds: Vec<_> = default_config
        .kinds
        .iter()
        .map(|kind| kind.format_resource())
        .collect();
    kinds.sort();

    let configuration = filter_by_kind("ValidatingWebhookConfiguration")
        .next()
        .unwrap();
    let entries = to_vec(&configuration["webhooks"]);
    let find_webhook = |name| entries.iter().find(|entry| entry["name"] == name).unwrap();
    assert_eq!(
        list_resources(&find_webhook("custom.polexc.io")["rules"]),
        kinds
    );

    let rules = filter_by_kind("ClusterRole").flat_map(|role| to_vec(&role["rules"]));
    let read_only = rules.filter(|rule| rule["verbs"] == json!(["list", "watch"]));
    let readable = list_resources(&read_only.collect());
    assert!(
        kinds.iter().all(|kind| readable.contains(kind)),
        "{readable:?}"
    );

    let restores = format!("username in {})", json!(default_config.restore_users));
    for name in ["enforce.polexc.io", "custom.polexc.io"] {
        let condition = &find_webhook(name)["matchConditions"][0]["expression"];
        assert_contains_all(condition.as_str().unwrap(), &[&restores]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn server_and_both_webhooks_skip_an_excluded_prefix() {
    let plane = ControlPlane::acquire();
    let server = plane.start_server("", "--exclude-namespace lab-*");
    plane.create_namespace("lab", "on");
    plane.create_namespace("lab-1", "on");
    let excluded = "--set excludeNamespaces={lab-*}";
    for (port, values, expected_in_lab) in [
        (server.port, "", "denied"),
        (free_port(), excluded, "call_failed"),
    ] {
        let mut webhook = chart::render_webhook(&plane, port, values);
        for entry in chart::get_webhooks_mut(&mut webhook) {
            entry["failurePolicy"] = json!("Fail");
        }
        plane.register_webhook(&webhook);
        let classify_creates = |namespace| {
            let deployment = build_deployment(namespace, "web", "app");
            let mut rollout = ROLLOUT.build_object("web", deployment["spec"].clone());
            rollout["metadata"]["namespace"] = json!(namespace);
            [deployment, rollout].map(|object| {
                let path = format!("{}?dryRun=All", get_any_collection_path(&object));
                plane
                    .api
                    .send_json("POST", &path, &object)
                    .classify_admission()
            })
        };
        wait_until("the webhook configuration is in effect", || {
            classify_creates("lab") == [expected_in_lab; 2]
        });
        assert_eq!(classify_creates("lab-1"), ["admitted"; 2]);
    }
}
