//! A stale cache is refreshed, or the gate returns 503.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use polexc::workload::kind::BuiltInKind;
use serde_json::json;

use crate::support::{
    assert_stays_true,
    control_plane::ControlPlane,
    format_active_entry,
    objects::*,
    proxy::{Fault, FaultProxy},
    server::Server,
    wait_until, wait_until_with_timeout,
};

const STALE_SECONDS: u64 = 12;
const GATE_PATH: &str = "/debt?limit=0";

fn start_proxied_server() -> (ControlPlane, FaultProxy, Server) {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "");
    plane.write("exceptions.txt", "# none");
    let proxy = FaultProxy::start(&plane, "proxy.kubeconfig", &plane.install_chart_rbac());
    let server = Server::start(
        &plane,
        &format!("--kubeconfig proxy.kubeconfig --timeout stale={STALE_SECONDS}"),
    );
    server.http.get(GATE_PATH).assert_status(200);
    (plane, proxy, server)
}

fn wait_for_gate_failure(server: &Server) {
    wait_until_with_timeout(STALE_SECONDS + 2, "the gate stops passing", || {
        server.http.get(GATE_PATH).status != 200
    });
    wait_until("the gate counts the new violation", || {
        server.http.get(GATE_PATH).status == 409
    });
}

#[test]
#[ignore = "needs a control plane"]
fn gate_stops_passing_when_watch_events_are_blocked() {
    let (plane, proxy, server) = start_proxied_server();
    proxy.set_fault(Fault::BlockEvents);
    plane
        .create_object(&build_deployment("shop", "web", "app"))
        .assert_success();
    wait_for_gate_failure(&server);
}

#[test]
#[ignore = "needs a control plane"]
fn busy_watch_is_relisted_only_when_it_lags() {
    let (plane, proxy, server) = start_proxied_server();
    let busy = build_deployment("shop", "busy", "app:1");
    plane.create_object(&busy).assert_success();
    let is_finished = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for round in (0..1200).take_while(|_| !is_finished.load(Relaxed)) {
                let annotations = json!({"round": format!("{round}").repeat(2000)});
                plane
                    .patch_object(&busy, json!({"metadata": {"annotations": annotations}}))
                    .assert_success();
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        assert_stays_true(STALE_SECONDS + 2, "a busy watch is trusted", || {
            server.http.get(GATE_PATH).status == 200
        });
        // One relist is tolerated, because the watch can lag on an overloaded machine.
        assert!(proxy.count_requests("deployments?&limit=2000") <= 2);
        proxy.set_fault(Fault::DelayEvents(900));
        assert_stays_true(2, "a backlog builds up", || {
            server.http.get(GATE_PATH).status != 409
        });
        plane
            .create_object(&build_deployment("shop", "web", "app"))
            .assert_success();
        wait_for_gate_failure(&server);
        is_finished.store(true, Relaxed);
    });
}

#[test]
#[ignore = "needs a control plane"]
fn server_relists_after_etcd_is_restored_to_an_earlier_revision() {
    let mut plane = ControlPlane::start();
    plane.create_namespace("shop", "on");
    plane.install_chart_rbac();
    plane
        .create_object(&build_deployment("shop", "web", "app"))
        .assert_success();
    plane
        .run_kubectl("create configmap polexc-ledger -n polexc --from-literal exceptions.txt=#")
        .assert_success();
    plane.run_while_stopped("cp -a etcd backup");

    let ledger = "/api/v1/namespaces/polexc/configmaps/polexc-ledger";
    for round in 0..100 {
        let text = format!("# {round}\n{}", format_active_entry("shop", "api"));
        plane
            .api
            .send_json("PATCH", ledger, &json!({"data": {"exceptions.txt": text}}))
            .assert_success();
    }
    plane
        .run_kubectl("delete deployment web -n shop")
        .assert_success();
    let arguments = "--kubeconfig polexc.kubeconfig --config-map polexc/polexc-ledger";
    let server = Server::start(
        &plane,
        &format!("{arguments} --timeout stale={STALE_SECONDS}"),
    );
    let is_api_admitted = || server.is_admitted("shop", "api");
    assert!(is_api_admitted());

    plane.run_while_stopped("rm -r etcd; mv backup etcd");
    wait_until("the view is the restored cluster", || {
        server
            .http
            .get("/debt")
            .body
            .starts_with("EXCEPTIONS 0\nEXPIRED 0\nDUE 0\nUNMANAGED 1\n")
    });
    assert!(
        !is_api_admitted(),
        "the entry is not in the restored ledger"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn listing_large_objects_uses_bounded_memory() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "");
    let baseline_kib = plane.start_server("", "").daemon.read_proc_status("VmHWM");
    for index in 0..250 {
        let mut pod = build_workload(BuiltInKind::POD, "shop", &format!("p{index}"), &["app"]);
        pod["metadata"]["annotations"] = json!({"padding": "x".repeat(200_000)});
        plane.create_object(&pod).assert_success();
    }
    let server = plane.start_server("", "");
    assert_eq!(
        server.http.get("/scan?namespace=shop").body,
        "shop 250 0 250\n"
    );
    let growth_kib = server
        .daemon
        .read_proc_status("VmHWM")
        .saturating_sub(baseline_kib);
    assert!(growth_kib < 20 << 10, "50 MB of Pods took {growth_kib} KiB");
}
