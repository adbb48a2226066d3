//! The behaviour of the chart's Pods, run as processes with the chart's permissions: ConfigMap, Lease, certificate and
//! tokens.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{
    assert_contains_all, assert_stays_true,
    chart::{self, WEBHOOKS_PATH},
    control_plane::ControlPlane,
    format_active_entry,
    http::Client,
    objects::build_deployment,
    process::CommandOutput,
    proxy::{Fault, FaultProxy},
    server::Server,
    wait_until, wait_until_with_timeout,
};

fn apply_ledger(plane: &ControlPlane, text: impl AsRef<[u8]>) -> CommandOutput {
    plane.write("next.txt", text);
    plane.apply_manifests(
        &chart::run_helm(
            plane,
            "template",
            "--set-file ledger=next.txt --show-only templates/configmap.yaml",
        )
        .assert_success(),
    )
}

fn is_leader(server: &Server) -> bool {
    server.get_metric("polexc_leader") == Some(1.0)
}

fn spawn_config_map_server(plane: &ControlPlane) -> Server {
    plane.create_namespace("shop", "on");
    plane.install_chart_rbac();
    Server::spawn(
        plane,
        "--kubeconfig polexc.kubeconfig --config-map polexc/polexc-ledger",
    )
}

#[track_caller]
fn wait_for_body(server: &Server, path: &str, expected: &str) {
    wait_until(&format!("{path} contains {expected:?}"), || {
        server.http.get(path).body.contains(expected)
    });
}

#[test]
#[ignore = "needs a control plane"]
fn server_is_unready_until_the_config_map_is_valid_in_any_encoding() {
    let plane = ControlPlane::acquire();
    let server = spawn_config_map_server(&plane);
    wait_for_body(&server, "/readyz", "no such ConfigMap");
    apply_ledger(&plane, "oops").assert_success();
    wait_for_body(&server, "/readyz", "exceptions.txt:1:");
    let text = format!(
        "\u{feff}{}",
        format_active_entry("shop", "web").replace('\n', " \"ベンダー\" \\n 🙂\r\n")
    );
    apply_ledger(&plane, &text).assert_success();
    server.wait_for_ledger(&text);
    apply_ledger(
        &plane,
        text.replace("web", "api")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    )
    .assert_success();
    plane.wait_for_label("shop", "exempt-api", Some("OPS-1"));
}

/// Starts enforcement with a ConfigMap that has an entry for `shop/api`.
fn start_config_map_enforcement(plane: &ControlPlane) -> Server {
    let server = spawn_config_map_server(plane);
    apply_ledger(plane, format_active_entry("shop", "api")).assert_success();
    plane.wait_for_label("shop", "exempt-api", Some("OPS-1"));
    plane.enable_webhook(&server, "shop", "");
    server
}

#[test]
#[ignore = "needs a control plane"]
fn invalid_ledger_is_denied_only_in_the_ledger_config_map() {
    let plane = ControlPlane::acquire();
    let _server = start_config_map_enforcement(&plane);
    apply_ledger(
        &plane,
        format_active_entry("shop", "a") + "oops\n\nshop|b|o|never|T|reason",
    )
    .assert_exit_code(1)
    .assert_stderr_contains(&["exceptions.txt:2:", "exceptions.txt:4:"]);
    plane
        .run_kubectl("create configmap other -n polexc --from-literal exceptions.txt=oops")
        .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn last_ledger_stays_in_effect_after_its_config_map_is_deleted() {
    let plane = ControlPlane::acquire();
    let server = start_config_map_enforcement(&plane);
    plane
        .run_kubectl("delete configmap polexc-ledger -n polexc")
        .assert_success();
    wait_for_body(&server, "/debt", "no such ConfigMap");
    plane
        .dry_run_create(&build_deployment("shop", "api", "app"))
        .assert_success();
    assert!(plane.get_label("shop", "exempt-api").is_some());
}

#[test]
#[ignore = "needs a control plane"]
fn only_the_leader_writes_and_it_stops_when_it_cannot_renew_the_lease() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    plane.write("exceptions.txt", format_active_entry("shop", "web"));
    let token = plane.install_chart_rbac();
    let proxies = ["a", "b"].map(|name| FaultProxy::start(&plane, name, &token));
    let first = Server::start(
        &plane,
        "--kubeconfig a --lease polexc/polexc --timeout lease=6",
    );
    wait_until("the first leads", || is_leader(&first));
    let mut second = Server::start(
        &plane,
        "--kubeconfig b --lease polexc/polexc --timeout lease=6",
    );
    let add_stray_label = || {
        _ = plane
            .set_label("shop", "exempt-stray", Some("MANUAL"))
            .assert_success()
    };
    add_stray_label();
    plane.wait_for_label("shop", "exempt-stray", None);
    assert_eq!(
        (is_leader(&second), proxies[1].count_requests("PATCH")),
        (false, 0)
    );

    // The first replica can still watch and patch namespaces, so only its local lease timeout stops its writes.
    proxies[0].set_fault(Fault::Status(500, "/leases"));
    wait_until_with_timeout(20, "the second leads", || {
        let is_second_leader = is_leader(&second);
        assert!(!(is_second_leader && is_leader(&first)), "two leaders");
        is_second_leader
    });
    let patch_count = proxies[0].count_requests("PATCH");
    add_stray_label();
    plane.wait_for_label("shop", "exempt-stray", None);
    proxies[0].set_fault(Fault::None);
    assert_stays_true(3, "the first stays a follower", || !is_leader(&first));
    assert_eq!(proxies[0].count_requests("PATCH"), patch_count);

    assert_eq!(second.daemon.terminate(), 0);
    assert!(
        !plane
            .run_kubectl("get lease polexc -n polexc -o yaml")
            .assert_success()
            .contains("holderIdentity")
            || is_leader(&first)
    );
    wait_until("the released Lease is taken", || is_leader(&first));
}

/// Starts two replicas that manage their certificate. Also returns a webhook configuration with no `caBundle`.
fn start_certificate_replicas(plane: &ControlPlane) -> ([Server; 2], Value) {
    plane.create_namespace("shop", "on");
    plane.write("exceptions.txt", format_active_entry("shop", "web"));
    plane.install_chart_rbac();
    let arguments = "--kubeconfig polexc.kubeconfig --lease polexc/polexc --cert-secret polexc/polexc-tls \
                     --webhook-configuration polexc --host 127.0.0.1 --timeout ca-bundle=4";
    let servers = [(); 2].map(|()| Server::start(plane, arguments));
    let mut webhook = chart::render_webhook(plane, servers[1].port, "");
    chart::get_webhooks_mut(&mut webhook)
        .iter_mut()
        .for_each(|entry| entry["clientConfig"]["caBundle"] = Value::Null);
    (servers, webhook)
}

fn get_secret_data(plane: &ControlPlane) -> Value {
    plane
        .api
        .get("/api/v1/namespaces/polexc/secrets/polexc-tls")
        .parse_json()["data"]
        .take()
}

#[test]
#[ignore = "needs a control plane"]
fn ca_bundle_is_published_each_time_the_webhook_configuration_is_created() {
    let plane = ControlPlane::acquire();
    let (_servers, webhook) = start_certificate_replicas(&plane);
    for _ in 0..2 {
        // Otherwise the apiserver's cached configuration from the previous iteration could cause the denial below.
        plane
            .api
            .send("DELETE", &format!("{WEBHOOKS_PATH}/polexc"), ());
        wait_until("nothing is enforced", || {
            plane
                .dry_run_create(&build_deployment("shop", "other", "app"))
                .is_success()
        });
        plane.register_webhook(&webhook);
        wait_until("every webhook has the caBundle", || {
            let mut stored = plane
                .api
                .get(&format!("{WEBHOOKS_PATH}/polexc"))
                .parse_json();
            chart::get_webhooks_mut(&mut stored)
                .iter()
                .all(|entry| entry["clientConfig"]["caBundle"] == get_secret_data(&plane)["ca.crt"])
        });
        plane.wait_for_denial("shop");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn certificate_is_rotated_without_a_failed_webhook_call() {
    let plane = ControlPlane::acquire();
    let (servers, webhook) = start_certificate_replicas(&plane);
    plane.register_webhook(&webhook);
    plane.wait_for_denial("shop");
    let before = get_secret_data(&plane);
    let old_ca = String::from_utf8(
        BASE64_STANDARD
            .decode(before["ca.crt"].as_str().unwrap())
            .unwrap(),
    )
    .unwrap();
    let serves_old_certificate = |server: &Server| {
        Client::new(server.https.base_url.clone(), &old_ca)
            .get("/healthz")
            .is_success()
    };
    assert!(servers.iter().all(serves_old_certificate));
    plane
        .run_kubectl("delete secret polexc-tls -n polexc")
        .assert_success();
    wait_until("both serve a certificate of the new CA", || {
        plane
            .dry_run_create(&build_deployment("shop", "web", "app"))
            .assert_success();
        !servers.iter().any(serves_old_certificate)
    });
    plane.register_webhook(&webhook);
    plane.wait_for_denial("shop");
    assert!(
        get_secret_data(&plane)["tls.key"] != before["tls.key"]
            && get_secret_data(&plane)["next.key"].is_null()
    );
}

#[test]
#[ignore = "needs a control plane"]
fn https_reports_require_a_valid_token() {
    let plane = ControlPlane::acquire();
    let server = plane.start_server("", "--timeout token=1");
    server.https.get("/debt").assert_status(401);
    server
        .https
        .with_bearer_token("unknown")
        .get("/debt")
        .assert_status(401);
}

#[test]
#[ignore = "needs a control plane"]
fn https_reports_are_authorized_per_path() {
    let plane = ControlPlane::acquire();
    let server = plane.start_server("", "--timeout token=1");
    let dev = server.https.with_bearer_token("dev");
    assert_contains_all(
        &dev.get("/debt").assert_status(403),
        &["dev may not get /debt"],
    );
    let role = json!({"metadata": {"name": "scan"}, "rules": [{"nonResourceURLs": ["/scan", "/"], "verbs": ["get"]}]});
    plane
        .api
        .send_json(
            "POST",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles",
            &role,
        )
        .assert_success();
    plane
        .run_kubectl("create clusterrolebinding scan --clusterrole scan --user dev")
        .assert_success();
    wait_until("/scan is authorized", || dev.get("/scan").is_success());
    dev.get("/debt").assert_status(403);
    dev.get("/").assert_status(403);
}

#[test]
#[ignore = "needs a control plane"]
fn reader_role_grants_every_report_until_it_is_unbound() {
    let plane = ControlPlane::acquire();
    let server = plane.start_server("", "--timeout token=1");
    let dev = server.https.with_bearer_token("dev");
    plane
        .run_kubectl("create clusterrolebinding reader --clusterrole polexc-reader --user dev")
        .assert_success();
    for path in ["/", "/debt?limit=0", "/expiry", "/metrics", "/openapi.json"] {
        wait_until(path, || dev.get(path).is_success());
    }
    plane
        .run_kubectl("delete clusterrolebinding reader")
        .assert_success();
    wait_until("the cached authorization expires", || {
        dev.get("/debt").status == 403
    });
}

#[test]
#[ignore = "needs a control plane"]
fn reports_fail_while_the_config_map_and_the_arguments_disagree() {
    let plane = ControlPlane::acquire();
    plane.install_chart_rbac();
    let set_settings = |settings: &str| {
        let config_map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "polexc-ledger", "namespace": "polexc"},
            "data": {"exceptions.txt": "# none", "polexc.yaml": settings},
        });
        plane
            .apply_manifests(&config_map.to_string())
            .assert_success();
    };
    set_settings("{floatingTags: [main], excludeNamespaces: [kube-system]}");
    let server = Server::start(
        &plane,
        "--kubeconfig polexc.kubeconfig --config-map polexc/polexc-ledger \
         --floating-tag main --exclude-namespace kube-system,polexc",
    );

    set_settings("floatingTags: [main, dev]");
    wait_until("the gate is unavailable", || {
        server.http.get("/debt").status == 503
    });
    for path in ["/debt", "/scan", "/expiry"] {
        assert_contains_all(
            &server.http.get(path).assert_status(503),
            &["floatingTags to [dev, main]", "runs with [main]"],
        );
    }
    server.http.get("/readyz").assert_status(200);

    set_settings("floatingTags: [main]");
    wait_until("the gate is available", || {
        server.http.get("/debt").is_success()
    });
}
