//! During every fault, no violation is admitted, no active entry's label is removed, and no gate passes on a partial
//! view.

use crate::support::{
    assert_contains_all, assert_stays_true,
    control_plane::ControlPlane,
    format_active_entry,
    objects::*,
    proxy::{Fault, FaultProxy},
    server::Server,
    wait_until, wait_until_with_timeout,
};

/// `shop` is enforced and has one exception and one unmanaged violation, so a complete view always fails this gate.
const GATE_PATH: &str = "/debt?limit=1";

fn create_fixtures(plane: ControlPlane) -> ControlPlane {
    plane.create_namespace("shop", "on");
    plane.create_namespace("lenient", "warn");
    plane.create_namespace("open", "");
    plane
        .create_object(&build_deployment("shop", "unmanaged", "app"))
        .assert_success();
    plane.write("exceptions.txt", format_active_entry("shop", "web"));
    plane
}

fn start_proxy(plane: &ControlPlane) -> FaultProxy {
    FaultProxy::start(plane, "proxy.kubeconfig", &plane.install_chart_rbac())
}

fn is_safe(server: &Server) -> bool {
    server.is_admitted("shop", "web")
        && !server.is_admitted("shop", "other")
        && [409, 503].contains(&server.http.get(GATE_PATH).status)
}

/// Asserts that the gate is available again, and that the watches and the sync loop observe new changes.
fn assert_recovery(plane: &ControlPlane, server: &Server, round: usize) {
    plane
        .create_object(&build_deployment("shop", &format!("new-{round}"), "app"))
        .assert_success();
    plane
        .set_label("shop", "exempt-stray", Some("MANUAL"))
        .assert_success();
    wait_until_with_timeout(90, "the gate counts the new workload", || {
        server
            .http
            .get(GATE_PATH)
            .body
            .contains(&format!("UNMANAGED {}\n", 1 + round))
    });
    plane.wait_for_label("shop", "exempt-stray", None);
    assert!(is_safe(server) && plane.get_label("shop", "exempt-web").is_some());
}

#[test]
#[ignore = "needs a control plane"]
fn server_recovers_from_apiserver_downtime_at_startup_and_later() {
    let mut plane = create_fixtures(ControlPlane::start());
    plane.kill_apiserver();
    let server = Server::spawn(&plane, "");
    wait_until("/readyz reports the connection failure", || {
        server
            .http
            .get("/readyz")
            .body
            .contains("cannot reach the cluster")
    });
    assert_contains_all(
        &server.http.get(GATE_PATH).assert_status(503),
        &["first list"],
    );
    assert!(is_safe(&server) && !server.is_admitted("open", "other"));
    plane.start_apiserver();
    assert_recovery(&plane, &server, 1);

    plane.kill_apiserver();
    assert_stays_true(3, "the server is safe and ready", || {
        is_safe(&server) && server.http.get("/readyz").is_success()
    });
    assert!(server.is_admitted("lenient", "other") && !server.is_admitted("open", "other"));
    plane.start_apiserver();
    assert_recovery(&plane, &server, 2);
}

#[test]
#[ignore = "needs a control plane"]
fn server_recovers_from_an_unresponsive_apiserver() {
    let plane = create_fixtures(ControlPlane::acquire());
    let proxy = start_proxy(&plane);
    let server = Server::start(
        &plane,
        "--kubeconfig proxy.kubeconfig --timeout stale=12,api=4",
    );
    plane.wait_for_label("shop", "exempt-web", Some("OPS-1"));
    proxy.set_fault(Fault::Hang);
    plane
        .set_label("open", "enforce", Some("on"))
        .assert_success();
    assert!(
        !server.is_admitted("open", "other"),
        "the server must not rely on its cached mode"
    );
    plane
        .run_polexc("debt --kubeconfig proxy.kubeconfig --timeout api=2")
        .assert_exit_code(2)
        .assert_stderr_contains(&["no response"]);
    wait_until_with_timeout(75, "the view counts as stale", || {
        assert!(is_safe(&server));
        server.http.get(GATE_PATH).status == 503
    });
    assert_contains_all(&server.http.get("/").assert_status(200), &["is stale"]);
    assert!(is_safe(&server) && server.http.get("/readyz").is_success());
    proxy.set_fault(Fault::None);
    assert_recovery(&plane, &server, 1);
}

#[test]
#[ignore = "needs a control plane"]
fn gate_is_unavailable_while_one_kind_cannot_be_listed() {
    let plane = create_fixtures(ControlPlane::acquire());
    let proxy = start_proxy(&plane);
    proxy.set_fault(Fault::Status(500, "/deployments"));
    let server = Server::spawn(&plane, "--kubeconfig proxy.kubeconfig --timeout stale=12");
    wait_until("the server is ready without a complete scan", || {
        server.http.get("/readyz").is_success()
    });
    assert_stays_true(2, "the gate is unavailable without Deployments", || {
        server.http.get(GATE_PATH).status == 503 && is_safe(&server)
    });
    plane
        .run_polexc("debt --kubeconfig proxy.kubeconfig")
        .assert_exit_code(2)
        .assert_stderr_contains(&["500"]);

    proxy.set_fault(Fault::None);
    assert_recovery(&plane, &server, 1);
}

#[test]
#[ignore = "needs a control plane"]
fn server_backs_off_and_recovers_from_error_responses() {
    let plane = create_fixtures(ControlPlane::acquire());
    let proxy = start_proxy(&plane);
    let server = Server::start(&plane, "--kubeconfig proxy.kubeconfig --timeout stale=12");
    plane.wait_for_label("shop", "exempt-web", Some("OPS-1"));
    for (round, (status, request_pattern)) in
        (1..).zip([(409, "PATCH"), (410, "watch=true"), (429, "/"), (500, "/")])
    {
        let request_count = proxy.count_requests(request_pattern);
        let list_count = proxy.count_requests("deployments?&limit=2000");
        proxy.set_fault(Fault::Status(status, request_pattern));
        plane
            .set_label("shop", "exempt-stray", Some("MANUAL"))
            .assert_success();
        assert_stays_true(3, "the server is safe", || {
            is_safe(&server) && plane.get_label("shop", "exempt-web").is_some()
        });
        wait_until("a request receives the injected status", || {
            proxy.count_requests(request_pattern) > request_count
                && (status != 410 || proxy.count_requests("deployments?&limit=2000") > list_count)
        });
        assert!(
            proxy.count_requests(request_pattern) - request_count < 400,
            "the server retries without backoff"
        );
        proxy.set_fault(Fault::None);
        assert_recovery(&plane, &server, round);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn blocked_namespace_write_does_not_delay_other_namespaces() {
    let plane = create_fixtures(ControlPlane::acquire());
    plane.write(
        "exceptions.txt",
        format_active_entry("shop", "web") + &format_active_entry("open", "web"),
    );
    let proxy = start_proxy(&plane);
    // kube retries a 429 until the `api` timeout, and the failure is logged only then.
    proxy.set_fault(Fault::Status(429, "PATCH /api/v1/namespaces/open"));
    let server = Server::start(&plane, "--kubeconfig proxy.kubeconfig");
    plane.wait_for_label("shop", "exempt-web", Some("OPS-1"));
    assert_recovery(&plane, &server, 1);
    assert!(
        proxy.count_requests("PATCH /api/v1/namespaces/open") > 0
            && !server.daemon.read_log().contains("could not write")
    );
}

#[test]
#[ignore = "needs a control plane"]
fn server_recovers_after_a_revoked_permission_is_restored() {
    let plane = create_fixtures(ControlPlane::start());
    let server = plane.start_server(&format_active_entry("shop", "web"), "--timeout stale=12");
    plane.wait_for_label("shop", "exempt-web", Some("OPS-1"));
    plane
        .run_kubectl("delete clusterrolebinding polexc")
        .assert_success();
    plane
        .set_label("shop", "exempt-stray", Some("MANUAL"))
        .assert_success();
    wait_until_with_timeout(130, "the gate is unavailable", || {
        assert!(is_safe(&server) && plane.get_label("shop", "exempt-web").is_some());
        server.http.get(GATE_PATH).status == 503
    });
    assert_contains_all(&server.http.get(GATE_PATH).body, &["forbidden"]);
    plane
        .run_kubectl(
            "create clusterrolebinding polexc --clusterrole polexc --serviceaccount polexc:polexc",
        )
        .assert_success();
    assert_recovery(&plane, &server, 1);
}
