//! Edge cases in the debt count and in ledger validation.

use indoc::indoc;
use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use super::snapshot::{assert_output, assert_outputs};
use crate::support::{
    EMPTY_LEDGER, format_active_entry, format_entry, objects::*, workdir::Workdir,
};

/// Its date is 31 days before the expiry of a `live` line.
const LINT: &str = "lint --date 2998-12-01";

fn count_debt(ledger: &str, objects: &[Value]) -> Value {
    let dir = Workdir::new();
    dir.write("exceptions.txt", ledger);
    let output =
        dir.run_polexc_with_stdin("debt --from - --format json", format_yaml_stream(objects));
    output.assert_exit_code(0).parse_json()["debt"].take()
}

fn build_five_workloads(kind: BuiltInKind) -> Vec<Value> {
    (0..5)
        .map(|index| build_workload(kind, "shop", &format!("s{index}"), &["agent"]))
        .collect()
}

#[test]
fn a_prefix_line_counts_each_long_lived_workload() {
    let deployments = build_five_workloads(BuiltInKind::DEPLOYMENT);
    assert_eq!(count_debt(EMPTY_LEDGER, &deployments), 5);
    assert_eq!(
        count_debt(
            &format_active_entry("shop", "deployment/s*@agent"),
            &deployments
        ),
        5
    );
}

#[test]
fn a_prefix_line_counts_its_jobs_once() {
    assert_eq!(
        count_debt(
            &format_active_entry("shop", "job/s*@agent"),
            &build_five_workloads(BuiltInKind::JOB)
        ),
        1
    );
}

#[test]
fn a_job_that_is_running_in_one_file_counts_in_either_file_order() {
    let running = build_workload(BuiltInKind::JOB, "shop", "migrate", &["app"]);
    let mut finished = running.clone();
    finished["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    let dir = Workdir::new();
    dir.write("running.yaml", running.to_string());
    dir.write("finished.yaml", finished.to_string());
    for files in [
        "--from running.yaml --from finished.yaml",
        "--from finished.yaml --from running.yaml",
    ] {
        assert_eq!(
            dir.run_polexc(&format!("scan {files}")).assert_success(),
            "shop 1 0 1\n"
        );
    }
}

#[test]
fn lint_reports_a_line_as_unused_only_if_manifests_would_show_its_use() {
    let dir = Workdir::new();
    let workloads = [
        "pod/runner-*@runner",
        "job/migrate@app",
        "redis/sessions@redis",
        "deployment/web@mesh/proxy",
        "deployment/api@app",
    ];
    dir.write(
        "exceptions.txt",
        workloads
            .map(|workload| format_active_entry("shop", workload))
            .concat(),
    );
    let pinned = ["web", "api"].map(|name| build_deployment("shop", name, "app:1"));
    assert_output!(
        dir.run_polexc_with_stdin(&format!("{LINT} --from -"), format_yaml_stream(&pinned))
            .assert_exit_code(1)
    );
}

#[test]
fn a_ledger_truncated_by_a_failed_redirect_is_rejected() {
    let dir = Workdir::new();
    let cases = [
        ("polexc init --from missing.yaml > exceptions.txt", 2),
        ("polexc lint", 1),
        ("polexc expiry", 2),
        ("polexc values", 2),
    ];
    assert_outputs!(
        cases
            .map(|(script, exit_code)| (script, dir.run_shell(script).assert_exit_code(exit_code)))
    );
}

#[test]
fn dev_null_and_a_comment_are_valid_empty_ledgers() {
    let dir = Workdir::new();
    dir.write("exceptions.txt", EMPTY_LEDGER);
    assert_outputs!(
        ["lint /dev/null", "lint"]
            .map(|arguments| (arguments, dir.run_polexc(arguments).assert_exit_code(0)))
    );
}

#[test]
fn appended_drafts_use_the_column_order_of_the_last_header() {
    let dir = Workdir::new();
    let ledger = indoc! {"
        namespace|workload|owner|expires|ticket|reason
        shop|a|team-a|2027-01-01|OPS-1|first
        namespace|workload|ticket|expires|owner|reason
        shop|b|OPS-2|2027-01-01|team-b|second
    "};
    dir.write("exceptions.txt", ledger);
    dir.write(
        "web.yaml",
        build_deployment("shop", "web", "app").to_string(),
    );
    dir.run_shell("polexc init --from web.yaml --owner team-c --ticket OPS-3 >> exceptions.txt")
        .assert_success();
    let report = dir
        .run_polexc("expiry --date 2026-10-01 --format json")
        .parse_json();
    let draft = &report["lines"][2];
    assert_eq!(draft["owner"], "team-c");
    assert_eq!(draft["ticket"], "OPS-3");
}

#[test]
fn lint_rejects_placeholders_and_misspelled_kinds() {
    let dir = Workdir::new();
    let valid_line = format_active_entry("shop", "deployment/web");
    dir.write("exceptions.txt", &valid_line);
    dir.run_polexc(LINT).assert_success();
    let replacements = [
        ("team-a", "OWNER"),
        ("team-a", "unassigned"),
        ("OPS-1", "TICKET"),
        ("OPS-1", "untracked"),
        ("deployment", "deploymnet"),
    ];
    assert_outputs!(replacements.map(|(valid, invalid)| {
        dir.write("exceptions.txt", valid_line.replace(valid, invalid));
        (invalid, dir.run_polexc(LINT).assert_exit_code(1))
    }));
}

#[test]
fn lint_rejects_a_ledger_over_the_config_map_size_limit() {
    let dir = Workdir::new();
    dir.write(
        "exceptions.txt",
        format_active_entry("shop", "deployment/web") + &"#".repeat(1 << 20),
    );
    assert_output!(dir.run_polexc(LINT).assert_exit_code(1));
}

#[test]
fn a_title_may_precede_a_commented_header() {
    let dir = Workdir::new();
    let preamble = indoc! {"
        Image exceptions
        # namespace|workload|owner|expires|ticket|reason
    "};
    dir.write(
        "exceptions.txt",
        preamble.to_owned() + &format_active_entry("shop", "web"),
    );
    assert_eq!(
        dir.run_polexc("expiry").assert_success(),
        "OK shop/web 2999-01-01 team-a OPS-1\n"
    );
}

fn create_workdir_with_expired_line() -> Workdir {
    let dir = Workdir::new();
    dir.write("exceptions.txt", format_entry("shop", "web", "2020-01-01"));
    dir.write(
        "web.yaml",
        build_deployment("shop", "web", "app").to_string(),
    );
    dir
}

#[test]
fn gates_name_an_expired_line_and_its_owner() {
    let dir = create_workdir_with_expired_line();
    assert_outputs!(
        ["expiry", "debt --from web.yaml"]
            .map(|arguments| (arguments, dir.run_polexc(arguments).assert_exit_code(1)))
    );
}

#[test]
fn expiry_lists_the_owners_if_none_matches() {
    assert_output!(
        create_workdir_with_expired_line()
            .run_polexc("expiry --owner team-b")
            .assert_exit_code(0)
    );
}

#[test]
fn retiring_the_last_line_leaves_a_valid_ledger() {
    let dir = create_workdir_with_expired_line();
    assert_outputs!(
        ["retire --expired", "debt --from web.yaml"]
            .map(|arguments| (arguments, dir.run_polexc(arguments).assert_exit_code(0)))
    );
}
