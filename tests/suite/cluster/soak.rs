//! Resource usage under sustained load.

use std::time::{Duration, Instant};

use polexc::workload::kind::BuiltInKind;
use serde_json::json;

use crate::support::{
    control_plane::ControlPlane, format_active_entry, http::Client, objects::*, server::Server,
    wait_until,
};

const DURATION_MINUTES: u64 = 10;

/// Returns the resident memory in KiB and the counts of threads, file descriptors and tasks.
fn sample_resources(server: &Server) -> [u64; 4] {
    let descriptor_count = std::fs::read_dir(format!("/proc/{}/fd", server.daemon.pid()))
        .unwrap()
        .count() as u64;
    [
        server.daemon.read_proc_status("VmRSS"),
        server.daemon.read_proc_status("Threads"),
        descriptor_count,
        server.get_metric("polexc_tasks").unwrap() as u64,
    ]
}

/// Creates and deletes a namespace with workloads, changes the ledger, and requests every report.
fn run_churn_round(plane: &ControlPlane, server: &Server, round: usize) {
    let namespace = format!("churn-{round}");
    plane.create_namespace(&namespace, "on");
    server.set_ledger(
        plane,
        &(format_active_entry(&namespace, "deploy/web-*@app")
            + &format_active_entry("shop", &format!("w{round}"))),
    );
    for index in 0..5 {
        let object = build_deployment(&namespace, &format!("web-{index}"), "app");
        plane.create_object(&object).assert_success();
        plane
            .patch_object(&object, json!({"spec": {"replicas": 2}}))
            .assert_success();
        plane
            .dry_run_create(&build_workload(
                BuiltInKind::JOB,
                "shop",
                &format!("j{round}-{index}"),
                &["app"],
            ))
            .assert_denied();
    }
    for path in ["/", "/debt?format=json", "/scan", "/metrics"] {
        Client::new(server.https.base_url.clone(), &plane.read("certs/ca.crt"))
            .with_bearer_token("admin")
            .get(path)
            .assert_status(200);
        server
            .https
            .with_bearer_token(&format!("unknown-{round}"))
            .get(path)
            .assert_status(401);
    }
    plane
        .api
        .send("DELETE", &format!("/api/v1/namespaces/{namespace}"), ())
        .assert_success();
    wait_until("fewer than 30 namespaces remain", || {
        plane.list_items("/api/v1/namespaces").len() < 30
    });
}

#[test]
#[ignore = "takes ten minutes: make soak"]
fn ten_minutes_of_churn_leak_no_resources() {
    let plane = ControlPlane::start().with_controllers();
    plane.create_namespace("shop", "on");
    let server = plane.start_server("", "--lease polexc/polexc");
    plane.enable_webhook(&server, "shop", "");
    let start = Instant::now();
    let mut samples = Vec::new();
    for round in 0.. {
        run_churn_round(&plane, &server, round);
        if start.elapsed() > Duration::from_secs(60 * (samples.len() as u64 + 1)) {
            samples.push(sample_resources(&server));
            println!(
                "minute {}, round {round}: KiB, threads, descriptors, tasks = {:?}",
                samples.len(),
                samples.last().unwrap()
            );
        }
        if samples.len() as u64 == DURATION_MINUTES {
            break;
        }
    }
    let warm = samples[2];
    let last = samples[samples.len() - 1];
    assert!(
        warm.iter()
            .zip(last)
            .all(|(warm, last)| last <= warm + warm / 10 + 8),
        "grew from {warm:?} to {last:?}"
    );
}
