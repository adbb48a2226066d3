//! Which objects count as violations, and how reports escape their input.

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use super::snapshot::assert_output;
use crate::support::{
    EMPTY_LEDGER, assert_contains_all, format_active_entry, objects::*, process::CommandOutput,
    workdir::Workdir,
};

fn with_uid(mut object: Value) -> Value {
    object["metadata"]["uid"] = object["metadata"]["name"].clone();
    object
}

fn build_child(
    kind: BuiltInKind,
    name: &str,
    images: &[&str],
    parent: BuiltInKind,
    owner: &str,
) -> Value {
    with_uid(with_owner(
        build_workload(kind, "shop", name, images),
        parent.api_version(),
        parent.name(),
        owner,
        owner,
    ))
}

fn run_with_details(objects: &[Value], ledger: &str, command: &str) -> CommandOutput {
    let dir = Workdir::new();
    dir.write("exceptions.txt", format!("{ledger}{EMPTY_LEDGER}"));
    dir.run_polexc_with_stdin(
        &format!("{command} --details --from -"),
        format_yaml_stream(objects),
    )
    .assert_exit_code(0)
}

#[test]
fn a_violation_counts_once_for_its_verified_top_level_owner() {
    let build_pod = |name, images, owner| {
        build_child(
            BuiltInKind::POD,
            name,
            images,
            BuiltInKind::REPLICA_SET,
            owner,
        )
    };
    let mut wrong_owner_uid = build_pod("forged", &["app"], "web-1");
    wrong_owner_uid["metadata"]["ownerReferences"][0]["uid"] = json!("another");
    let canary = build_workload(BuiltInKind::REPLICA_SET, "shop", "canary-1", &["app"]);
    let objects = [
        with_uid(build_deployment("shop", "web", "app")),
        build_child(
            BuiltInKind::REPLICA_SET,
            "web-1",
            &["app"],
            BuiltInKind::DEPLOYMENT,
            "web",
        ),
        build_pod("web-1-a", &["app", "sidecar"], "web-1"),
        build_pod("web-1-b", &["app", "sidecar"], "web-1"),
        build_child(
            BuiltInKind::POD,
            "claims",
            &["app"],
            BuiltInKind::DEPLOYMENT,
            "web",
        ),
        wrong_owner_uid,
        with_uid(with_owner(canary, "x.example/v1", "Rollout", "canary", "u")),
        build_pod("canary-1-a", &["app"], "canary-1"),
    ];
    let ledger =
        format_active_entry("shop", "web@app") + &format_active_entry("shop", "rs/canary-*@app");
    assert_output!(run_with_details(&objects, &ledger, "scan"));
}

#[test]
fn finished_objects_and_old_revisions_are_not_violations() {
    let mut objects = [
        with_uid(build_deployment("shop", "web", "app:2")),
        build_child(
            BuiltInKind::REPLICA_SET,
            "web-old",
            &["app"],
            BuiltInKind::DEPLOYMENT,
            "web",
        ),
        build_workload(BuiltInKind::JOB, "shop", "done", &["app"]),
        build_workload(BuiltInKind::POD, "shop", "evicted", &["app"]),
        build_workload(BuiltInKind::POD, "shop", "debugged", &["app:1"]),
        build_workload(BuiltInKind::REPLICA_SET, "shop", "bare", &["app"]),
    ];
    objects[1]["spec"]["replicas"] = json!(0);
    objects[2]["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    objects[3]["status"] = json!({"phase": "Failed"});
    objects[4]["spec"]["ephemeralContainers"] = build_containers("e", &["busybox"]);
    objects[5]["spec"]["replicas"] = json!(0);
    assert_output!(run_with_details(&objects, "", "scan"));
}

#[test]
fn terminating_pods_of_a_deleted_workload_are_not_violations() {
    let mut objects = [
        build_child(
            BuiltInKind::POD,
            "gone-1-a",
            &["app"],
            BuiltInKind::REPLICA_SET,
            "gone-1",
        ),
        build_workload(BuiltInKind::POD, "shop", "bare", &["app"]),
        build_child(
            BuiltInKind::POD,
            "db-0",
            &["sidecar"],
            BuiltInKind::STATEFUL_SET,
            "db",
        ),
        with_uid(build_workload(
            BuiltInKind::STATEFUL_SET,
            "shop",
            "db",
            &["app:1"],
        )),
    ];
    objects[..3]
        .iter_mut()
        .for_each(|pod| pod["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z"));
    assert_output!(run_with_details(&objects, "", "scan"));
}

fn build_rollout_child(kind: BuiltInKind, name: &str, image: &str) -> Value {
    with_owner(
        build_workload(kind, "shop", name, &[image]),
        "x.example/v1",
        "Rollout",
        "web",
        "u",
    )
}

#[test]
fn the_line_of_an_idle_custom_owner_is_used_until_the_owner_is_pinned() {
    let build_revision = |name: &str, image: &str, replicas: u8| {
        let mut replica_set = build_rollout_child(BuiltInKind::REPLICA_SET, name, image);
        replica_set["spec"]["replicas"] = replicas.into();
        replica_set
    };
    let build_old = |image| build_revision("old", image, 0);
    let build_new = |image, replicas| build_revision("new", image, replicas);
    let mut finished_job = build_rollout_child(BuiltInKind::JOB, "backup", "app");
    finished_job["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    let cases = [
        ([finished_job, build_new("app:1", 1)], " USED, covers 0"),
        ([build_old("app:1"), build_new("another", 0)], " UNUSED"),
        ([build_old("app:1"), build_new("app", 0)], " USED, covers 0"),
        ([build_old("app"), build_new("app:1", 1)], " UNUSED"),
        ([build_old("app:1"), build_new("app:2", 0)], " UNUSED"),
    ];
    for (objects, expected_usage) in cases {
        let output = run_with_details(
            &objects,
            &format_active_entry("shop", "rollout/web@app"),
            "debt",
        );
        assert_contains_all(&output.stdout, &[expected_usage, "UNMANAGED 0"]);
    }
}

#[test]
fn lines_are_used_unused_or_orphan() {
    let objects = [
        build_deployment("shop", "pinned", "app:1"),
        build_deployment("shop", "run-a", "app"),
        build_deployment("shop", "run-b", "app"),
        build_deployment("kube-system", "dns", "app"),
    ];
    let ledger = [
        format_active_entry("shop", "pinned"),
        format_active_entry("shop", "gone"),
        format_active_entry("shop", "deploy/run-*@app"),
        format_active_entry("kube-system", "dns"),
    ]
    .concat();
    assert_output!(run_with_details(&objects, &ledger, "debt"));
}

/// Runs `debt` on a ledger and a manifest that contain markup and control characters.
fn run_debt_with_unsafe_text(arguments: &str) -> CommandOutput {
    let dir = Workdir::new();
    dir.write(
        "exceptions.txt",
        "shop,web,\"\"\"><b>x\",2026-10-02,@all\u{1b}[2J,<script>alert(1)</script> `a` | [x](y)\n",
    );
    dir.write(
        "all.yaml",
        format_yaml_stream([&build_deployment("shop", "api", "<img src=x>\nGATE OK")]),
    );
    dir.run_polexc(&format!(
        "debt --from all.yaml --date 2026-10-01 --limit 0 {arguments}"
    ))
    .assert_exit_code(1)
}

#[test]
fn html_escapes_markup() {
    let html = run_debt_with_unsafe_text("--format html").stdout;
    for markup in ["<script>", "<b>x", "<img"] {
        assert!(!html.contains(markup), "{markup}");
    }
    assert_contains_all(&html, &["alert(1)"]);
}

#[test]
fn markdown_escapes_markup_and_control_characters() {
    assert_contains_all(
        &run_debt_with_unsafe_text("--format markdown").stdout,
        &[
            "| `` <script>alert(1)</script> `a` \\| [x](y) `` |",
            "`@all\\u{1b}[2J`",
            "`<img src=x>\\nGATE OK`",
        ],
    );
}

#[test]
fn text_escapes_control_characters() {
    let output = run_debt_with_unsafe_text("--details");
    assert!(
        !output.stdout.contains('\u{1b}') && !output.stdout.contains("\nGATE OK"),
        "{}",
        output.stdout
    );
    assert_output!(output);
}
