//! The sync loop, which reconciles namespace labels with the ledger.

use chrono::{DateTime, TimeDelta, Utc};
use polexc::workload::namespace::build_exempt_label;
use serde_json::json;

use crate::support::{
    assert_contains_all, assert_stays_true, control_plane::ControlPlane, format_active_entry,
    format_entry, objects::*, wait_until,
};

const LOCK_POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: lock}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [namespaces]}]
  validations:
    - expression: object.metadata.name != 'locked'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: lock}
spec: {policyName: lock, validationActions: [Deny]}
";

fn has_event(plane: &ControlPlane, reason: &str, text: &str) -> bool {
    let events = plane.list_items("/api/v1/namespaces/default/events");
    events
        .iter()
        .any(|event| event["reason"] == reason && event["message"].as_str().unwrap().contains(text))
}

#[test]
#[ignore = "needs a control plane"]
fn long_names_and_invalid_tickets_are_converted_to_valid_labels() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let long_name = "a".repeat(71);
    let ledger = format_active_entry("shop", &long_name)
        + &format_active_entry("shop", "web").replace("OPS-1", "#123");
    let _server = plane.start_enforcement(&ledger);
    plane.wait_for_label("shop", "exempt-web", Some("123"));
    plane.wait_for_label(
        "shop",
        build_exempt_label(&long_name).trim_prefix("polexc.io/"),
        Some("OPS-1"),
    );
    plane
        .dry_run_create(&build_deployment("shop", &long_name, "app"))
        .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn labels_are_reconciled_with_the_ledger_and_recorded_in_events() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let _server = plane.start_enforcement(
        &(format_active_entry("later", "web") + &format_active_entry("shop", "web")),
    );
    plane.wait_for_label("shop", "exempt-web", Some("OPS-1"));
    plane
        .set_label("shop", "exempt-stray", Some("MANUAL"))
        .assert_success();
    plane
        .dry_run_create(&build_deployment("shop", "stray", "app"))
        .assert_denied();
    plane.wait_for_label("shop", "exempt-stray", None);
    plane.set_label("shop", "exempt-web", None).assert_success();
    plane.wait_for_label("shop", "exempt-web", Some("OPS-1"));
    plane.create_namespace("later", "");
    plane.wait_for_label("later", "exempt-web", Some("OPS-1"));
    wait_until("both changes have an Event", || {
        has_event(&plane, "ExceptionRevoked", "exempt-stray")
            && has_event(&plane, "ExceptionGranted", "later/web")
    });
}

#[test]
#[ignore = "needs a control plane"]
fn sync_writes_nothing_when_idle_and_modifies_only_its_own_labels() {
    let plane = ControlPlane::start_with_audit_log();
    plane.create_namespace("shop", "on");
    plane
        .run_kubectl("label ns shop team=a polexc.io/note=kept")
        .assert_success();
    plane
        .set_label("kube-system", "exempt-theirs", Some("X"))
        .assert_success();
    let ledger = ["web", &"a".repeat(71), "pod/run-*@app"]
        .map(|workload| format_active_entry("shop", workload));
    let server = plane.start_enforcement(&ledger.concat());
    wait_until("the grant has an Event", || {
        has_event(&plane, "ExceptionGranted", "shop/web")
    });

    // The remaining Events and their audit records are written asynchronously.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let write_count = plane.count_polexc_writes();
    assert!(write_count > 0);
    plane
        .run_kubectl("annotate ns shop unrelated=change")
        .assert_success();
    plane
        .dry_run_create(&build_deployment("shop", "web", "app"))
        .assert_success();
    assert_stays_true(4, "nothing is written", || {
        plane.count_polexc_writes() == write_count
    });
    assert_eq!(
        server
            .find_log_records(|entry| entry["message"] == "loaded the ledger and scope")
            .len(),
        1
    );

    server.set_ledger(&plane, "# nothing left\n");
    plane.wait_for_label("shop", "exempt-web", None);
    let labels = &plane.api.get("/api/v1/namespaces/shop").parse_json()["metadata"]["labels"];
    assert_eq!(
        *labels,
        json!({"kubernetes.io/metadata.name": "shop", "team": "a", "polexc.io/note": "kept", "polexc.io/enforce": "on"})
    );
    assert!(plane.get_label("kube-system", "exempt-theirs").is_some());
}

#[test]
#[ignore = "needs a control plane"]
fn entry_expires_at_midnight_without_a_restart() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let ledger = format_entry("shop", "web", "2026-10-20")
        + &format_entry("shop", "pod/run-*@app", "2026-10-20");
    plane.install_chart_rbac();
    let started = std::time::Instant::now();
    let server = plane.start_server(&ledger, "--start-at 2026-10-20T23:59:52Z");
    let is_admitted = || server.is_admitted("shop", "web");
    plane.wait_for_label("shop", "exempt-web", Some("OPS-1"));
    assert!(is_admitted());
    wait_until("the workload is denied", || !is_admitted());
    assert!(
        started.elapsed().as_secs() >= 8,
        "the workload was denied before midnight"
    );
    assert_eq!(
        server.http.get("/expiry?format=json").parse_json()["date"],
        "2026-10-21"
    );
    plane.wait_for_label("shop", "exempt-web", None);
    wait_until("both expiries are Events", || {
        has_event(&plane, "ExceptionExpired", "shop/web")
            && has_event(&plane, "ExceptionExpired", "run-*")
    });
}

#[test]
#[ignore = "needs a control plane"]
fn invalid_ledger_keeps_the_last_valid_one_in_effect() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let valid_ledger = format_active_entry("shop", "web") + &format_active_entry("shop", "api");
    let server = plane.start_server(&valid_ledger, "");
    plane.wait_for_label("shop", "exempt-api", Some("OPS-1"));
    let ledger = plane.path("exceptions.txt");
    let replace_with_symlink = |name: &str, text: &str| {
        plane.write(name, text);
        std::os::unix::fs::symlink(name, plane.path("link")).unwrap();
        std::fs::rename(plane.path("link"), &ledger).unwrap();
    };
    let corruptions: [(&dyn Fn(), &str); 3] = [
        (
            &|| plane.write("exceptions.txt", &valid_ledger[..valid_ledger.len() - 40]),
            "exceptions.txt:2: expected 6 fields",
        ),
        (
            &|| std::fs::remove_file(&ledger).unwrap(),
            "cannot read the file",
        ),
        (
            &|| replace_with_symlink("bad", &format_entry("shop", "web", "never")),
            "\"never\" is not a calendar date",
        ),
    ];
    for (corrupt_ledger, expected_error) in corruptions {
        corrupt_ledger();
        wait_until(expected_error, || {
            server.http.get("/debt").body.contains(expected_error)
        });
        assert_contains_all(
            &server.http.get("/debt").assert_status(503),
            &["last good one"],
        );
        server.http.get("/expiry").assert_status(503);
        server.http.get("/readyz").assert_status(200);
        let page = server.http.get("/").assert_status(200);
        assert!(page.contains("role=\"alert\"") && !page.contains("GATE OK"));
        assert_eq!(
            (
                server.get_metric("polexc_ledger_valid"),
                server.get_metric("polexc_debt")
            ),
            (Some(0.0), None)
        );
        assert!(server.is_admitted("shop", "api"));
        plane
            .run_polexc("apply --all-namespaces")
            .assert_exit_code(2);
        assert!(
            plane.get_label("shop", "exempt-api").is_some()
                && plane.get_label("shop", "exempt-web").is_some()
        );
    }
    replace_with_symlink("repaired", &format_active_entry("shop", "web"));
    plane.wait_for_label("shop", "exempt-api", None);
    server.http.get("/debt").assert_status(200);
}

#[test]
#[ignore = "needs a control plane"]
fn namespace_churn_and_denied_writes_do_not_block_other_namespaces() {
    let plane = ControlPlane::start();
    let names: Vec<_> = (0..20).map(|index| format!("n{index}")).collect();
    plane.create_namespace("locked", "");
    plane.apply_manifests(LOCK_POLICY).assert_success();
    wait_until("the admission policy is in effect", || {
        !plane.set_label("locked", "x", Some("y")).is_success()
    });
    let ledger = format_active_entry("locked", "web")
        + &names
            .iter()
            .map(|name| format_active_entry(name, "web"))
            .collect::<String>();
    let server = plane.start_server(&ledger, "");
    for _ in 0..3 {
        names
            .iter()
            .for_each(|name| plane.create_namespace(name, ""));
        names.iter().for_each(|name| plane.delete_namespace(name));
    }
    names
        .iter()
        .for_each(|name| plane.create_namespace(name, ""));
    names
        .iter()
        .for_each(|name| plane.wait_for_label(name, "exempt-web", Some("OPS-1")));
    assert_contains_all(&server.daemon.read_log(), &["could not write the labels"]);
    let applied = plane
        .run_polexc("apply --all-namespaces")
        .assert_exit_code(2)
        .assert_stderr_contains(&["labels of locked were not written"])
        .stdout;
    assert_eq!(applied.lines().count(), names.len());
    plane
        .run_kubectl("delete validatingadmissionpolicybinding lock")
        .assert_success();
    plane.wait_for_label("locked", "exempt-web", Some("OPS-1"));
}

#[test]
#[ignore = "needs a control plane"]
fn sync_backs_off_when_another_controller_removes_its_labels() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let server = plane.start_server(&format_active_entry("shop", "web"), "");
    let list_backoffs = || server.find_log_records(|entry| entry["reason"] == "LabelsContested");
    let mut removal_count = 0;
    while list_backoffs().len() < 3 {
        assert!(removal_count < 20, "the sync loop did not back off");
        plane.wait_for_label("shop", "exempt-web", Some("OPS-1"));
        plane.set_label("shop", "exempt-web", None).assert_success();
        removal_count += 1;
        assert!(server.is_admitted("shop", "web"));
        // A ledger change for another namespace must not reset the backoff.
        server.set_ledger(
            &plane,
            &(format_active_entry("shop", "web")
                + &format_active_entry("other", &format!("w{removal_count}"))),
        );
    }
    assert!(
        removal_count > 10,
        "the sync loop backed off after only {removal_count} repairs"
    );
    let get_backoff_time = |backoff: usize| {
        list_backoffs()[backoff]["timestamp"]
            .as_str()
            .unwrap()
            .parse::<DateTime<Utc>>()
            .unwrap()
    };
    // A backoff starts slightly before it is logged.
    assert!(
        get_backoff_time(2) - get_backoff_time(0) > TimeDelta::milliseconds(2500),
        "the backoffs of 1 s and 2 s were not applied"
    );
    wait_until("the backoff has an Event", || {
        has_event(&plane, "LabelsContested", "backing off for 4s")
    });

    // If the new label were written after the backoff, it would count as a repair and have no `ExceptionGranted` Event.
    server.set_ledger(
        &plane,
        &(format_active_entry("shop", "web") + &format_active_entry("shop", "api")),
    );
    wait_until("the namespace's own edit ends the backoff", || {
        has_event(&plane, "ExceptionGranted", "shop/api")
    });
}

#[test]
#[ignore = "needs a control plane"]
fn recreating_a_namespace_does_not_cause_a_backoff() {
    let plane = ControlPlane::acquire();
    let server = plane.start_server(&format_active_entry("preview", "web"), "");
    for _ in 0..25 {
        plane.create_namespace("preview", "");
        plane.wait_for_label("preview", "exempt-web", Some("OPS-1"));
        plane.delete_namespace("preview");
    }
    assert!(
        server
            .find_log_records(|entry| entry["reason"] == "LabelsContested")
            .is_empty()
    );
}
