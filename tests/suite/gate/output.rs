//! The output is short, and text from the repository stays text.

use super::*;

#[test]
fn a_workload_of_several_clusters_gets_one_row_and_one_line() {
    let change = Change::new("limit: 1\nclusters: {eu: {from: [eu]}, us: {from: [us]}}\n");
    for image in ["web:1", "web"] {
        change.commit_base();
        change.write_deployment("eu/web.yaml", image);
        change.write_deployment("us/web.yaml", image);
    }
    let suggestion = "shop|deployment/web@web|OWNER|YYYY-MM-DD";
    let text = change.assert_diff(
        "",
        1,
        &[
            "REFUSED shop/deployment/web eu/web.yaml:9",
            "eu, us",
            "us/web.yaml:9",
        ],
    );
    assert_eq!(
        [
            text.matches("has a floating image").count(),
            text.matches(suggestion).count()
        ],
        [1, 1],
        "{text}"
    );
    let check = change.run_polexc("check").assert_exit_code(1).stdout;
    assert!(
        check.contains(&format!(" {suggestion}")) && !check.contains("/shop|"),
        "{check}"
    );

    change.add_entry("deployment/web@web", LIVE_DATE);
    change.assert_diff("", 0, &["DEBT 0 -> 1"]);
}

#[test]
fn an_annotation_has_its_location_in_the_message() {
    let change = Change::new("");
    change.commit_base();
    change.write_deployment("apps/web.yaml", "web");
    let text = change.assert_diff(
        "--format github",
        1,
        &["title=polexc diff::apps/web.yaml:9: "],
    );
    assert_eq!(text.matches("has a floating image").count(), 1, "{text}");
}

#[test]
fn a_file_name_cannot_start_a_workflow_command() {
    let change = Change::new("");
    change.commit_base();
    change.write(
        "::error::a.yaml",
        format_deployment_yaml("shop", "a", "web"),
    );
    change.write(
        " ::stop-commands::##[error]b.yaml",
        format_deployment_yaml("shop", "b", "web"),
    );
    change.write(
        "::warning::##[error]c.yaml",
        "apiVersion: v1\nkind: Pod\nspec: [\n",
    );
    for command in ["check .", "diff main"] {
        for format in ["text", "github"] {
            let output = change
                .run_polexc(&format!("{command} --format {format}"))
                .assert_exit_code(2);
            for line in output.stdout.lines().chain(output.stderr.lines()) {
                let is_annotation = format == "github" && line.starts_with("::error file=");
                assert!(
                    is_annotation || !line.trim_start().starts_with("::"),
                    "{line}"
                );
                assert!(!line.contains("##["), "{line}");
            }
        }
    }
}

#[test]
fn a_junit_report_has_no_character_that_xml_forbids() {
    let change = Change::new("");
    change.write("a\u{ffff}.yaml", format_deployment_yaml("shop", "a", "web"));
    change.write("b\u{fffe}.yaml", "apiVersion: v1\nkind: Pod\nspec: [\n");
    let report = change
        .run_polexc("check . --format junit")
        .assert_exit_code(2)
        .stdout;
    assert_contains_all(&report, &[r"a\u{ffff}.yaml", r"b\u{fffe}.yaml"]);
    assert!(!report.contains(['\u{fffe}', '\u{ffff}']), "{report}");
}
