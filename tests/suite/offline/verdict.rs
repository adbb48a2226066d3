//! The admission verdict, evaluated in process.

use polexc::{
    admission::response::{AdmissionResponse, Decision, Reason},
    image::FloatingTags,
    ledger::Ledger,
    workload::kind::BuiltInKind,
};
use serde_json::{Value, json};

use crate::{
    offline::generators::evaluate_review,
    support::{assert_contains_all, format_active_entry, format_entry, objects::*},
};

const CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";

fn evaluate_create(ledger: &str, object: &Value) -> AdmissionResponse {
    evaluate_review(&build_review(object, None, "dev"), ledger)
}

#[track_caller]
fn assert_allowed(ledger: &str, object: &Value) {
    assert_eq!(
        evaluate_create(ledger, object).decision,
        Decision::Allow,
        "{ledger}"
    );
}

#[track_caller]
fn assert_denied(ledger: &str, object: &Value) -> String {
    let response = evaluate_create(ledger, object);
    assert_eq!(response.decision, Decision::Deny, "{ledger}");
    response.message
}

fn evaluate_update(old: &Value, edit: impl FnOnce(&mut Value)) -> Reason {
    let mut new = old.clone();
    edit(&mut new);
    evaluate_review(&build_review(&new, Some(old), "dev"), "").reason
}

#[test]
fn image_is_floating_unless_it_has_a_digest_or_a_fixed_tag() {
    let tags = FloatingTags(vec!["main".into()]);
    for image in [
        "nginx",
        "nginx:latest",
        " app:latest ",
        "app:",
        "app@",
        "registry:5000/app",
        "[::1]:5000/app",
        "app:main",
    ] {
        assert!(tags.is_floating(image), "{image}");
    }
    for image in [
        "app:latest@sha256:ab",
        "app:latest-1",
        "app:LATEST",
        "auto",
        "registry:5000/app:1.2",
        "a/latest/app:1",
    ] {
        assert!(!tags.is_floating(image), "{image}");
    }
}

#[test]
fn every_image_field_of_every_kind_is_evaluated() {
    for kind in BuiltInKind::ALL {
        let pinned = build_workload(*kind, "shop", "web", &["app:1"]);
        assert_allowed("", &pinned);
        let image_fields = [
            (
                "containers",
                build_containers("c", &["app:1", "app"]),
                "container c1 uses app",
            ),
            (
                "initContainers",
                build_containers("i", &["busybox"]),
                "init container i0 uses busybox",
            ),
            (
                "volumes",
                json!([{"name": "none", "image": {}}, {"name": "v", "image": {"reference": "m:latest"}}]),
                "volume v uses m:latest",
            ),
        ];
        for (field, value, expected_message) in image_fields {
            let mut object = pinned.clone();
            get_pod_spec_mut(&mut object)[field] = value;
            assert_contains_all(
                &assert_denied("", &object),
                &[
                    &format!("{}/web in shop", kind.lowercase_name()),
                    expected_message,
                ],
            );
            assert_allowed(&format_active_entry("shop", "web"), &object);
        }
    }
}

#[test]
fn entry_covers_only_matching_workloads_and_images() {
    let web = build_workload(
        BuiltInKind::DEPLOYMENT,
        "shop",
        "web-1",
        &["docker.io/library/nginx:latest", "a.example/b"],
    );
    for selector in [
        "web-1",
        "deploy/web-1",
        "web-1@nginx+a.example/b",
        "deployments/web-*@library/nginx+A.example/b",
    ] {
        assert_allowed(&format_active_entry("shop", selector), &web);
    }
    for selector in [
        "web",
        "web-12",
        "sts/web-1",
        "web-1@nginx",
        "web-1@nginx+docker.io/a.example/b",
        "deploy/x*@nginx+a.example/b",
    ] {
        assert_denied(&format_active_entry("shop", selector), &web);
    }
    assert_denied(&format_active_entry("other", "web-1"), &web);
    assert_allowed(
        &(format_active_entry("shop", "web-1@nginx")
            + &format_active_entry("shop", "deploy/w*@a.example/b")),
        &web,
    );
    assert_allowed(
        &(format_entry("shop", "web-1", "2020-01-01")
            + &format_active_entry("shop", "deploy/web-1")),
        &web,
    );
}

#[test]
fn only_the_entry_of_a_cron_job_or_custom_owner_covers_a_child() {
    let build_owned = |kind, api_version, owner| {
        with_owner(
            build_workload(kind, "shop", "child", &["app"]),
            api_version,
            owner,
            "web",
            "u",
        )
    };
    assert_allowed(
        &format_active_entry("shop", "web"),
        &build_owned(BuiltInKind::JOB, "batch/v1", "CronJob"),
    );
    assert_allowed(
        &format_active_entry("shop", "child"),
        &build_owned(BuiltInKind::JOB, "batch/v1", "CronJob"),
    );
    assert_allowed(
        &format_active_entry("shop", "rollout/web"),
        &build_owned(BuiltInKind::REPLICA_SET, "argoproj.io/v1alpha1", "Rollout"),
    );
    assert_denied(
        &format_active_entry("shop", "web"),
        &build_owned(BuiltInKind::REPLICA_SET, "argoproj.io/v1alpha1", "Rollout"),
    );
    assert_allowed(
        &format_active_entry("shop", "rollout/web"),
        &build_owned(BuiltInKind::DEPLOYMENT, "argoproj.io/v1alpha1", "Rollout"),
    );
    assert_denied(
        &format_active_entry("shop", "deployment/web"),
        &build_owned(BuiltInKind::POD, "x.example/v1", "Deployment"),
    );
    assert_allowed(
        &format_active_entry("shop", "job.x.example/web"),
        &build_owned(BuiltInKind::POD, "x.example/v1", "Job"),
    );
    for (kind, api_version, owner) in [
        (BuiltInKind::POD, "apps/v1", "Deployment"),
        (BuiltInKind::POD, "batch/v1", "CronJob"),
        (BuiltInKind::POD, "batch/v1", "Job"),
        (BuiltInKind::REPLICA_SET, "apps/v1", "Deployment"),
    ] {
        assert_denied(
            &format_active_entry("shop", "web"),
            &build_owned(kind, api_version, owner),
        );
    }
}

#[test]
fn controllers_are_trusted_with_children_only() {
    let get_reason = |kind, user| {
        evaluate_review(
            &build_review(&build_workload(kind, "shop", "web", &["app"]), None, user),
            "",
        )
        .reason
    };
    assert_eq!(
        [CONTROLLER, "operator"].map(|user| get_reason(BuiltInKind::POD, user)),
        [Reason::Controller; 2]
    );
    assert_eq!(
        [CONTROLLER, "operator"].map(|user| get_reason(BuiltInKind::DEPLOYMENT, user)),
        [Reason::Floating; 2]
    );
    assert_eq!(
        get_reason(
            BuiltInKind::POD,
            "system:serviceaccount:shop:replicaset-controller"
        ),
        Reason::Floating
    );
}

#[test]
fn update_is_allowed_only_if_it_adds_no_violation() {
    for kind in [BuiltInKind::DEPLOYMENT, BuiltInKind::CRON_JOB] {
        let old = build_workload(kind, "shop", "web", &["a", "b"]);
        let last_applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "{}"});
        assert_eq!(
            evaluate_update(&old, |object| object["spec"]["replicas"] = json!(0)),
            Reason::NoWorse
        );
        assert_eq!(
            evaluate_update(&old, |object| object["metadata"]["annotations"] =
                last_applied),
            Reason::NoWorse
        );
        assert_eq!(
            evaluate_update(
                &old,
                |object| get_pod_spec_mut(object)["containers"][0]["image"] = json!("a:1")
            ),
            Reason::NoWorse
        );
        assert_eq!(
            evaluate_update(&old, |object| object["metadata"]["annotations"] =
                json!({"a": "b"})),
            Reason::Floating
        );
        assert_eq!(
            evaluate_update(&old, |object| object["metadata"]["labels"] =
                json!({"a": "b"})),
            Reason::Floating
        );
        assert_eq!(
            evaluate_update(&old, |object| get_pod_spec_mut(object)["hostname"] =
                json!("h")),
            Reason::Floating
        );
        assert_eq!(
            evaluate_update(&old, |object| get_pod_spec_mut(object)["containers"] =
                build_containers("c", &["a:1", "a"])),
            Reason::Floating
        );
    }
    let mut pod = build_workload(BuiltInKind::POD, "shop", "web", &["a"]);
    assert_eq!(
        evaluate_update(&pod, |object| object["metadata"]["labels"] =
            json!({"a": "b"})),
        Reason::NoWorse
    );
    pod["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    assert_eq!(
        evaluate_update(
            &pod,
            |object| get_pod_spec_mut(object)["containers"][0]["image"] = json!("b")
        ),
        Reason::Deleting
    );
}

#[test]
fn entry_suggested_by_a_denial_is_valid_and_admits_the_workload() {
    let mut generated = build_workload(
        BuiltInKind::POD,
        "shop",
        "run-x7k2p",
        &["docker.io/library/busybox"],
    );
    generated["metadata"]["generateName"] = json!("run-");
    let rollout = with_owner(
        generated.clone(),
        "argoproj.io/v1alpha1",
        "Rollout",
        "web",
        "u",
    );
    let cases = [
        (generated, "", "shop|pod/run-*@busybox|"),
        (rollout, "", "shop|rollout/web@busybox|"),
        (
            build_workload(BuiltInKind::JOB, "shop", "web", &["a", "b"]),
            &*format_active_entry("shop", "job/web@a"),
            "in place of line 1: shop|job/web@a+b|",
        ),
        (
            build_deployment("shop", "web", "a|b"),
            "",
            "shop|deployment/web|",
        ),
    ];
    for (object, ledger, expected_suggestion) in cases {
        let message = assert_denied(ledger, &object);
        assert_contains_all(&message, &["Pin the image", expected_suggestion]);
        let draft = message.rsplit(' ').next().unwrap();
        assert!(
            Ledger::parse("f", draft.as_bytes()).is_err(),
            "the suggestion must be invalid until its placeholders are replaced"
        );
        assert_allowed(&draft.replace("YYYY-MM-DD", "2999-01-01"), &object);
    }
}

#[test]
fn due_and_expired_entries_are_reported_with_location_and_date() {
    let web = build_deployment("shop", "web", "app");
    assert_contains_all(
        &evaluate_create(&format_entry("shop", "web", "2026-10-01"), &web).warnings[0],
        &[":1 expires on 2026-10-01"],
    );
    assert!(
        evaluate_create(&format_active_entry("shop", "web"), &web)
            .warnings
            .is_empty()
    );
    assert_contains_all(
        &assert_denied(&format_entry("shop", "web", "2026-09-30"), &web),
        &[":1 expired on 2026-09-30"],
    );
}

#[test]
fn invalid_pod_spec_is_denied_and_unknown_kinds_are_not_evaluated() {
    for spec in [
        json!({}),
        json!({"template": "text"}),
        json!({"template": {"spec": {"containers": [{"image": 7}]}}}),
    ] {
        let mut object = build_deployment("shop", "web", "app:1");
        object["spec"] = spec;
        assert_contains_all(
            &assert_denied("", &object),
            &["cannot read the pod spec of deployment/web"],
        );
        object["apiVersion"] = json!("example.com/v1");
        assert_eq!(evaluate_create("", &object).reason, Reason::NotJudged);
    }
}
