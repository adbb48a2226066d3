//! `UNCOVERED` and `WARNING` rows.

use super::*;
use crate::support::flux::format_documents;

fn create_exempt_workload(expires: &str) -> Change {
    let change = Change::new("");
    change.write_deployment("web.yaml", "web");
    change.add_entry("deployment/web@web", expires);
    change.commit_base();
    change
}

#[test]
fn taking_away_a_live_line_that_is_needed_fails() {
    for (old, new) in [
        ("shop|", "# shop|"),
        (LIVE_DATE, EXPIRED_DATE),
        ("web@web", "web@other"),
        ("deployment/", "job/"),
    ] {
        let change = create_exempt_workload(LIVE_DATE);
        change.replace_text(LEDGER, old, new);
        change.assert_diff("", 1, &["UNCOVERED shop/deployment/web web.yaml:9"]);
        // Admission accepts a scaling update of a frozen workload, which must not hide the row.
        change.replace_text(
            "web.yaml",
            "spec:\n  template",
            "spec:\n  replicas: 2\n  template",
        );
        change.assert_diff("", 1, &["UNCOVERED shop/deployment/web"]);
        change.write_deployment("web.yaml", "web:1");
        change.assert_diff("", 0, &["PINNED shop/deployment/web"]);
    }
}

#[test]
fn removing_an_expired_line_passes() {
    let change = create_exempt_workload(EXPIRED_DATE);
    change.write(LEDGER, EMPTY_LEDGER);
    change.assert_diff("", 0, &["RETIRED shop/deployment/web@web"]);
}

#[test]
fn a_due_line_is_a_warning_only_for_an_edit_to_its_workload() {
    let change = create_exempt_workload("2026-07-10");
    change.add_entry("db", LIVE_DATE);
    assert!(!change.assert_diff("", 0, &[]).contains("WARNING"));
    change.append_text("web.yaml", "        args: [x]\n");
    change.assert_diff(
        "",
        0,
        &["WARNING shop/deployment/web web.yaml:9", "2026-07-10"],
    );
}

#[test]
fn only_the_new_warnings_of_check_are_rows() {
    let format_object = |name: &str| {
        format_deployment_yaml("shop", name, "web")
            .replace("apps/v1", "example.com/v1")
            .replace("Deployment", "Widget")
    };
    let change = Change::new("scopePath: scope.txt\n");
    change.write("scope.txt", "shop warn\n");
    change.write("old.yaml", format_object("old"));
    change.commit_base();
    change.write("new.yaml", format_object("new"));
    change.write_deployment("web.yaml", "web");
    let text = change.assert_diff(
        "",
        0,
        &["WARNING shop/widget/new", "WARNING shop/deployment/web"],
    );
    assert!(!text.contains("widget/old"), "{text}");
    change.assert_diff("--strict", 1, &["which --strict forbids"]);
}

#[test]
fn a_line_cannot_be_removed_while_its_workload_cannot_be_read() {
    let change = create_exempt_workload(LIVE_DATE);
    change.write_deployment("db.yaml", "db");
    change.add_entry("db", LIVE_DATE);
    change.write(
        "web.yaml",
        "oops: [\n".to_owned() + &change.read("web.yaml"),
    );
    change.commit_base();
    change.write_deployment("db.yaml", "db:1");
    change.replace_text(LEDGER, "shop|db", "# shop|db");
    change.assert_diff("", 0, &["RETIRED shop/db"]);
    change.write(LEDGER, EMPTY_LEDGER);
    change.assert_diff(
        "",
        2,
        &[
            "may need the line shop/deployment/web@web",
            "error: web.yaml",
        ],
    );
}

#[test]
fn a_floating_workload_of_another_application_is_no_counterpart() {
    let change = Change::new("mirrors: {'https://git.example/gitops': .}\n");
    let build_application = |name: &str| {
        serde_json::json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name},
            "spec": {"destination": {"name": name}, "source": {"repoURL": "https://git.example/gitops", "path": name}},
        })
    };
    change.write(
        "apps.yaml",
        format_documents(&["dev", "prod"].map(build_application)),
    );
    change.write_deployment("dev/web.yaml", "web");
    change.write_deployment("prod/web.yaml", "web:1");
    change.commit_base();
    change.write_deployment("prod/web.yaml", "web");
    change.assert_diff("", 1, &["REFUSED shop/deployment/web prod/web.yaml:9"]);
}

#[test]
fn mending_the_ledger_is_compared_with_its_last_valid_version() {
    let change = create_exempt_workload(LIVE_DATE);
    change.write(SETTINGS, "limit: 1\n");
    change.append_text(LEDGER, "invalid\n");
    change.commit_base();
    change.replace_text(LEDGER, "invalid\n", "");
    change.assert_diff("", 0, &["its last valid ledger is used"]);
    change.add_entry("db", LIVE_DATE);
    change.assert_diff("", 1, &["rises from 1 to 2"]);
}
