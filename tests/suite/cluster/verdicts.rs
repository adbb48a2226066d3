//! Admission verdicts for workloads and namespaces.

use std::{fs, path::Path};

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::support::{
    ROOT, assert_contains_all, control_plane::ControlPlane, format_entry, objects::*,
    process::CommandOutput, server::Server, wait_until,
};

fn create_floating_deployment(plane: &ControlPlane, namespace: &str, name: &str) -> CommandOutput {
    plane.run_kubectl(&format!(
        "create deployment {name} -n {namespace} --image=nginx"
    ))
}

fn read_review_file(file: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join("tests/reviews").join(file)).unwrap()
}

#[test]
#[ignore = "needs a control plane"]
fn captured_reviews_have_the_expected_verdicts() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("demo", "on");
    plane.create_namespace("q", "on");
    let server = plane.start_server("", "");
    let send_file =
        |file: &str| server.send_review(&serde_json::from_str(&read_review_file(file)).unwrap());
    let verdicts = read_review_file("verdicts.tsv");
    assert_eq!(verdicts.lines().count(), 33);
    for (file, verdict) in verdicts.lines().map(|row| row.split_once('\t').unwrap()) {
        let response = send_file(file);
        assert_eq!(
            response["allowed"],
            verdict == "allow",
            "{file}: {response}"
        );
        assert_eq!(response["status"]["code"] == 403, verdict == "deny");
    }
    let has_warning = |file| send_file(file)["warnings"].is_array();
    assert!(
        has_warning("namespace-update-add-exempt-label.json")
            && has_warning("namespace-status-update-adds-exempt-label.json")
    );
    assert!(!has_warning("namespace-update-remove-exempt-label.json"));
}

#[test]
#[ignore = "needs a control plane"]
fn floating_images_are_denied_in_every_kind_and_field() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let server = plane.start_enforcement("");
    for kind in BuiltInKind::ALL {
        let build_with_image = |image: &str| build_workload(*kind, "shop", "web", &[image]);
        for image in ["nginx", "nginx:latest", "registry:5000/app"] {
            assert_contains_all(
                &plane
                    .dry_run_create(&build_with_image(image))
                    .assert_denied(),
                &[image, "Pin the image"],
            );
        }
        for image in [
            &format!("nginx@{DIGEST}"),
            "registry:5000/app:1.2",
            "registry/latest/app:1",
            "auto",
        ] {
            plane
                .dry_run_create(&build_with_image(image))
                .assert_success();
            assert_eq!(
                server.send_review(&build_review(&build_with_image(image), None, "dev"))["allowed"],
                true
            );
        }
        let mut init = build_with_image("app:1");
        let mut volume = build_with_image("app:1");
        get_pod_spec_mut(&mut init)["initContainers"] = build_containers("i", &["busybox"]);
        assert_contains_all(
            &plane.dry_run_create(&init).assert_denied(),
            &["init container i0"],
        );
        if plane.has_image_volumes() {
            get_pod_spec_mut(&mut volume)["volumes"] =
                json!([{"name": "model", "image": {"reference": "model:latest"}}]);
            assert_contains_all(
                &plane.dry_run_create(&volume).assert_denied(),
                &["volume model"],
            );
        }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn floating_image_in_an_ephemeral_container_is_denied() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let _server = plane.start_enforcement("");
    plane
        .create_object(&build_workload(BuiltInKind::POD, "shop", "web", &["app:1"]))
        .assert_success();
    plane
        .run_kubectl("debug -n shop web --image=busybox")
        .assert_exit_code(1)
        .assert_stderr_contains(&["Give the debug image a tag"]);
    plane
        .run_kubectl("debug -n shop web --image=busybox:1.37")
        .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn violations_and_exemptions_appear_in_warnings_and_the_audit_log() {
    let plane = ControlPlane::start_with_audit_log();
    for (name, mode) in [("strict", "yes"), ("warned", "warn"), ("audited", "audit")] {
        plane.create_namespace(name, mode);
    }
    let server = plane.start_server(
        &format_entry("strict", "due", "2026-10-20"),
        "--date 2026-10-01",
    );
    plane.enable_webhook(&server, "strict", "");
    let create = |namespace, name| create_floating_deployment(&plane, namespace, name);
    let get_audit_annotations = |name: &str| {
        let mut event = Value::Null;
        wait_until("the audit event is written", || {
            event = plane
                .read_audit_log()
                .into_iter()
                .find(|event| event["objectRef"]["name"] == name)
                .unwrap_or_default();
            !event.is_null()
        });
        event["annotations"].clone()
    };
    create("warned", "w")
        .assert_stderr_contains(&["Warning: polexc: deployment/w in warned", "uses nginx"])
        .assert_exit_code(0);
    assert_eq!(create("audited", "a").assert_exit_code(0).stderr, "");
    assert_contains_all(
        get_audit_annotations("a")["advise.polexc.io/violation"]
            .as_str()
            .unwrap(),
        &["deployment/a in audited"],
    );
    create("strict", "due")
        .assert_stderr_contains(&["Warning: polexc:", "exceptions.txt:1", "2026-10-20"])
        .assert_exit_code(0);
    assert_contains_all(
        get_audit_annotations("due")["enforce.polexc.io/exemption"]
            .as_str()
            .unwrap(),
        &["exceptions.txt:1 until 2026-10-20"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn unenforced_namespaces_admit_without_a_warning() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let server = plane.start_enforcement("");
    for (namespace, mode) in [("free", "off"), ("plain", "")] {
        plane.create_namespace(namespace, mode);
        assert_eq!(
            create_floating_deployment(&plane, namespace, "f")
                .assert_exit_code(0)
                .stderr,
            ""
        );
        let direct = server.send_review(&build_review(
            &build_deployment(namespace, "f", "nginx"),
            None,
            "dev",
        ));
        assert_eq!(direct, json!({"uid": "the-uid", "allowed": true}));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn warn_mode_fails_open() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    plane.create_namespace("warned", "warn");
    drop(plane.start_enforcement(""));
    create_floating_deployment(&plane, "warned", "while-down").assert_exit_code(0);
}

/// The scope pins the mode of `pinned`. `shop` is not enforced, and has one exempt and two other floating workloads.
fn start_scoped_server(plane: &ControlPlane) -> Server {
    plane.create_namespace("pinned", "");
    plane.create_namespace("shop", "");
    for name in ["covered", "lapsed", "unknown"] {
        plane
            .create_object(&build_deployment("shop", name, "app"))
            .assert_success();
    }
    plane.write("scope.txt", "pinned on\nshop\n");
    let server = plane.start_server(
        &(format_entry("shop", "covered", "2999-01-01")
            + &format_entry("shop", "lapsed", "2020-01-01")),
        "--scope scope.txt",
    );
    plane.enable_webhook(&server, "pinned", "");
    server
}

#[test]
#[ignore = "needs a control plane"]
fn invalid_modes_and_changes_to_a_pinned_mode_are_denied() {
    let plane = ControlPlane::acquire();
    let _server = start_scoped_server(&plane);
    assert_contains_all(
        &plane
            .set_label("shop", "enforce", Some("true"))
            .assert_denied(),
        &["\"true\" is not a mode"],
    );
    for value in [Some("warn"), None] {
        assert_contains_all(
            &plane.set_label("pinned", "enforce", value).assert_denied(),
            &["the scope pins"],
        );
    }
    let off = json!({"metadata": {"labels": {"polexc.io/enforce": "off"}}});
    plane
        .api
        .send_json("PATCH", "/api/v1/namespaces/pinned/status", &off)
        .assert_denied();
    plane.run_kubectl("label ns pinned team=a").assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn enabling_enforcement_warns_with_a_count_and_no_workload_names() {
    let plane = ControlPlane::acquire();
    let server = start_scoped_server(&plane);
    // The admission route is unauthenticated, so the response must not name a workload.
    let build_namespace = |mode: &str| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"polexc.io/enforce": mode}}});
    let response = server
        .send_review(&build_review(
            &build_namespace("on"),
            Some(&build_namespace("off")),
            "anyone",
        ))
        .to_string();
    assert!(
        response.contains("2 workloads") && !response.contains("lapsed"),
        "{response}"
    );
    plane
        .run_kubectl("label ns kube-system polexc.io/enforce=on --dry-run=server")
        .assert_stderr_contains(&["excluded namespace"])
        .assert_success();
    plane
        .run_kubectl("label ns shop polexc.io/enforce=on")
        .assert_stderr_contains(&["2 workloads", "polexc scan --namespace shop --details"])
        .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn responses_omit_the_owner_ticket_and_reason() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let ledger = "\
shop|expired|secret-owner|2026-01-01|SECRET-1|secret reason
shop|due|secret-owner|2026-10-20|SECRET-2|secret reason
shop|deployment/narrow@other|secret-owner|2999-01-01|SECRET-3|secret reason
";
    let server = plane.start_server(ledger, "--date 2026-10-01");
    for (name, expected) in [
        ("expired", "exceptions.txt:1"),
        ("due", "exceptions.txt:2"),
        ("narrow", "in place of line 3"),
    ] {
        let response = server
            .send_review(&build_review(
                &build_deployment("shop", name, "app"),
                None,
                "anyone",
            ))
            .to_string();
        assert!(
            response.contains(expected) && !response.to_lowercase().contains("secret"),
            "{response}"
        );
    }
}
