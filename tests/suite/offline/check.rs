//! `check` on plain manifests.

use indoc::{formatdoc, indoc};
use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use super::snapshot::{assert_output, assert_outputs, summarize_stdout};
use crate::support::{
    assert_contains_all, encode_utf16, format_entry, objects::*, workdir::Workdir,
};

/// The image is on line 8.
const POD: &str = indoc! {"
    apiVersion: v1
    kind: Pod
    metadata:
      name: web
    spec:
      containers:
      - name: app
        image: nginx
"};

const HELM_VALUES: &str = indoc! {"
    kind: Deployment
    image: {tag: latest}
    spec: 3
    ? [a]
    : .inf
    ---
    - a
    - {kind: 3}
    ---
    text
"};

/// Contains the metacharacters of every output format.
const UNSAFE_NAME: &str = "x\n::error::owned%0A\u{1b}[2J</failure>]]>[a](b){0}";
const UNSAFE_FILE_NAME: &str = "a,b: c.yaml";

#[test]
fn reports_the_image_line_in_each_encoding() {
    let dir = Workdir::new();
    let crlf_pod = POD.replace('\n', "\r\n");
    dir.write(
        "in/crlf.yml",
        format!("\u{feff}# first\r\n---\r\n---\r\n{crlf_pod}"),
    );
    dir.write("in/utf16.YAML", encode_utf16(POD, u16::to_le_bytes));
    assert_eq!(
        dir.list_finding_locations("in", 1),
        ["in/crlf.yml:11", "in/utf16.YAML:8"]
    );
}

#[test]
fn reports_the_image_line_after_an_alias_or_a_duplicate_key() {
    let dir = Workdir::new();
    let anchors = indoc! {"
        x: &base {name: a, image: nginx}
        kind: Pod
        apiVersion: v1
        spec:
          containers:
          - {<<: *base, image: 'nginx:1'}
          - <<: *base
    "};
    dir.write("in/anchors.yaml", anchors);
    dir.write(
        "in/duplicate.yaml",
        POD.replace("    image: nginx", "    image: nginx:1\n    image: nginx"),
    );
    assert_eq!(
        dir.list_finding_locations("in", 1),
        ["in/anchors.yaml:7", "in/duplicate.yaml:9"]
    );
}

#[test]
fn reads_generic_and_typed_lists() {
    let dir = Workdir::new();
    let pod = build_workload(BuiltInKind::POD, "shop", "web", &["nginx"]);
    let service = json!({"kind": "Service", "apiVersion": "v1"});
    let generic = json!({"apiVersion": "v1", "items": [pod, service], "kind": "List"});
    let typed = json!({"kind": "PodList", "apiVersion": "v1", "items": [{"spec": pod["spec"]}]});
    dir.write("in/generic.json", generic.to_string());
    dir.write("in/typed.json", typed.to_string());
    assert_eq!(
        dir.list_finding_locations("in", 1),
        ["in/generic.json:1", "in/typed.json:1"]
    );
}

#[test]
fn values_patches_and_custom_kinds_do_not_fail() {
    let dir = Workdir::new();
    let patch = indoc! {"
        apiVersion: apps/v1
        kind: Deployment
        spec:
          replicas: ${N}
          template:
            spec:
              containers: [{name: app}]
    "};
    dir.write("in/values.yaml", HELM_VALUES);
    dir.write("in/patch.yaml", patch);
    dir.write("in/custom.yaml", POD.replace("v1", "example.com/v1"));
    assert_eq!(dir.list_finding_locations("in", 0), ["in/custom.yaml:8"]);
    assert_outputs!(
        ["check in", "check in/values.yaml"]
            .map(|arguments| (arguments, dir.run_polexc(arguments).assert_exit_code(0)))
    );
}

#[test]
fn a_file_with_another_extension_is_read_only_if_it_is_an_argument() {
    let dir = Workdir::new();
    dir.write("in/pinned.yaml", POD.replace("nginx", "nginx:1"));
    dir.write("in/notes.txt", POD);
    assert_eq!(dir.list_finding_locations("in", 0), [""; 0]);
    assert_eq!(
        dir.list_finding_locations("./in/notes.txt", 1),
        ["in/notes.txt:8"]
    );
}

#[test]
fn empty_input_is_an_error() {
    let dir = Workdir::new();
    dir.write("failed-render.yaml", "");
    assert_outputs!([
        (
            "file",
            dir.run_polexc("check failed-render.yaml")
                .assert_exit_code(2)
        ),
        (
            "stdin",
            dir.run_polexc_with_stdin("check -", "").assert_exit_code(2)
        ),
    ]);
}

#[test]
fn stdin_uses_the_default_namespace() {
    assert_output!(
        Workdir::new()
            .run_polexc_with_stdin("check - --default-namespace ci", POD)
            .assert_exit_code(1)
    );
}

#[test]
fn a_parse_error_exits_2_and_keeps_the_other_findings() {
    let dir = Workdir::new();
    dir.write("in/a.yaml", "apiVersion: v1\n kind: [\n");
    dir.write("in/b.yaml", POD);
    dir.write(
        "in/c.yaml",
        POD.replace("nginx", "\"{{ .Values.repository }}:{{ .Values.tag }}\""),
    );
    dir.write("in/d.yaml", POD.replace("  - name", "    name"));
    assert_output!(dir.run_polexc("check in").assert_exit_code(2));
}

#[test]
fn a_lowercase_kind_is_an_error() {
    assert_output!(
        Workdir::new()
            .run_polexc_with_stdin("check -", POD.replace("Pod", "pod"))
            .assert_exit_code(2)
    );
}

#[test]
fn an_unrendered_template_suggests_helm_template() {
    let dir = Workdir::new();
    let cases = [
        ("value", POD.replace("nginx", "{{ .Values.image }}")),
        (
            "conditional",
            format!("{{{{- if .Values.on }}}}\n{POD}{{{{- end }}}}\n"),
        ),
    ];
    assert_outputs!(cases.map(|(label, template)| {
        (
            label,
            dir.run_polexc_with_stdin("check -", template)
                .assert_exit_code(2),
        )
    }));
}

#[test]
fn merge_keys_have_the_same_precedence_as_in_kubectl() {
    let dir = Workdir::new();
    let cases = [
        ("image: a:1\n    <<: *old", 1),
        ("<<: [*old, *new]", 1),
        ("<<: [*new, *old]", 0),
    ];
    assert_outputs!(cases.map(|(container, exit_code)| {
        let manifest = formatdoc! {"
            x: [&old {{image: a}}, &new {{image: 'a:1'}}]
            {}",
            POD.replace("image: nginx", container)
        };
        (
            format!("{container:?}"),
            dir.run_polexc_with_stdin("check -", manifest)
                .assert_exit_code(exit_code),
        )
    }));
}

#[test]
fn a_merge_key_can_supply_list_items() {
    let list = "{kind: List, <<: {items: [{kind: Pod, spec: {containers: [{image: a}]}}]}}";
    assert_output!(
        Workdir::new()
            .run_polexc_with_stdin("check -", list)
            .assert_exit_code(1)
    );
}

#[test]
fn invalid_utf8_in_a_comment_is_ignored() {
    let manifest = [b"# caf\xe9\n", POD.as_bytes()].concat();
    assert_output!(
        Workdir::new()
            .run_polexc_with_stdin("check -", manifest)
            .assert_exit_code(1)
    );
}

#[test]
fn utf16_without_a_byte_order_mark_is_an_error() {
    let dir = Workdir::new();
    dir.write("no-bom.yaml", &encode_utf16(POD, u16::to_le_bytes)[2..]);
    assert_output!(dir.run_polexc("check no-bom.yaml").assert_exit_code(2));
}

/// The first is pinned, and has a string that resembles a boundary between objects.
fn build_json_objects() -> [Value; 3] {
    let mut objects =
        ["app:1", "app", "app:latest"].map(|image| build_deployment("shop", "web", image));
    objects[0]["metadata"]["annotations"] = json!({"note": "}\n{"});
    objects
}

#[test]
fn reads_concatenated_compact_json() {
    let dir = Workdir::new();
    dir.write(
        "compact.json",
        build_json_objects()
            .map(|object| format!("{object}\n"))
            .concat(),
    );
    assert_eq!(
        dir.list_finding_locations("compact.json", 1),
        ["compact.json:2", "compact.json:3"]
    );
}

#[test]
fn reads_concatenated_indented_json() {
    let dir = Workdir::new();
    let indented = build_json_objects()
        .map(|object| format!("{object:#}\n\n"))
        .concat()
        .replace('\n', "\r\n");
    dir.write("indented.json", encode_utf16(&indented, u16::to_le_bytes));
    let expected: Vec<_> = (1..)
        .zip(indented.lines())
        .filter(|(_, text)| text.contains("\"image\": ") && !text.contains("app:1"))
        .map(|(line_number, _)| format!("indented.json:{line_number}"))
        .collect();
    assert_eq!(dir.list_finding_locations("indented.json", 1), expected);
}

/// A document of 12 lines, with mixed line endings and text that resembles a document separator.
fn build_padded_document(padding_bytes: usize) -> String {
    format!(
        "---\r\n{POD}  hostname: |\r    ---\n----: {}\n",
        "x".repeat(padding_bytes)
    )
}

#[test]
fn line_numbers_are_absolute_in_a_large_file() {
    let dir = Workdir::new();
    let mut manifests = build_padded_document(20_000).repeat(150);
    let list_locations = |document_count: usize| {
        Vec::from_iter((0..document_count).map(|index| format!("all.yaml:{}", 9 + 12 * index)))
    };
    dir.write("all.yaml", &manifests);
    assert_eq!(
        dir.list_finding_locations("all.yaml", 1),
        list_locations(150)
    );
    manifests.extend([3 << 20, 1].map(build_padded_document));
    dir.write("all.yaml", manifests);
    assert_eq!(
        dir.list_finding_locations("all.yaml", 1),
        list_locations(152)
    );
}

#[test]
fn error_line_numbers_are_absolute_in_a_large_file() {
    let dir = Workdir::new();
    let manifests = build_padded_document(20_000).repeat(150);
    let cases = [
        ("syntax error", "a: b\n c: [\n"),
        ("lowercase kind", "\nkind: pod\napiVersion: v1\n"),
    ];
    assert_outputs!(cases.map(|(label, invalid)| {
        let output = dir.run_polexc_with_stdin("check -", format!("{manifests}---\n{invalid}"));
        (label, summarize_stdout(output.assert_exit_code(2)))
    }));
}

#[test]
fn only_the_matching_ledger_line_affects_a_workload() {
    let dir = Workdir::new();
    dir.write(
        "exceptions.txt",
        format_entry("default", "web", "2026-10-10") + &format_entry("other", "web", "2020-01-01"),
    );
    assert_outputs!([
        (
            "due",
            dir.run_polexc_with_stdin("check - --date 2026-10-01", POD)
                .assert_exit_code(0)
        ),
        (
            "expired",
            dir.run_polexc_with_stdin("check - --date 2026-10-11", POD)
                .assert_exit_code(1)
        ),
    ]);
}

fn check_unsafe_manifest(format: &str) -> (Workdir, String) {
    let dir = Workdir::new();
    dir.write(
        UNSAFE_FILE_NAME,
        format_yaml_stream([&build_deployment("shop", UNSAFE_NAME, UNSAFE_NAME)]),
    );
    let report = dir
        .run_polexc(&format!("check . --format {format}"))
        .assert_exit_code(2)
        .assert_stderr_contains(&["not a valid reference"])
        .stdout;
    (dir, report)
}

#[test]
fn text_and_github_formats_escape_control_characters() {
    // The annotations are a refusal and an invalid reference.
    for (format, line_count) in [("text", 1), ("github", 2)] {
        let (_, report) = check_unsafe_manifest(format);
        assert!(
            report.lines().count() == line_count && !report.contains('\u{1b}'),
            "{report}"
        );
    }
}

#[test]
fn github_format_percent_encodes_properties_and_messages() {
    let (_, report) = check_unsafe_manifest("github");
    assert_contains_all(
        &report,
        &["::error file=a%2Cb%3A c.yaml,line=", "owned%250A"],
    );
}

#[test]
fn junit_format_escapes_markup() {
    let (_, report) = check_unsafe_manifest("junit");
    assert_eq!(report.matches("</failure>").count(), 1);
}

#[test]
fn json_format_preserves_the_image() {
    let report: Value = check_unsafe_manifest("json").1.parse().unwrap();
    assert_eq!(report["findings"][0]["image"], UNSAFE_NAME);
}

#[test]
fn sarif_format_escapes_messages_and_uris() {
    let (dir, report) = check_unsafe_manifest("sarif");
    let sarif: Value = report.parse().unwrap();
    let rule = &sarif["runs"][0]["tool"]["driver"]["rules"][0];
    assert!(sarif["$schema"].is_string() && rule["fullDescription"]["text"].is_string());
    assert_eq!(sarif["version"], "2.1.0");
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(result["ruleId"], "floating-image");
    assert_contains_all(
        result["message"]["text"].as_str().unwrap(),
        &["\\[a\\](b){{0}}"],
    );
    let location = &result["locations"][0]["physicalLocation"];
    assert_eq!(location["artifactLocation"]["uri"], "a%2Cb%3A%20c.yaml");
    let line_number = location["region"]["startLine"].as_u64().unwrap() as usize;
    assert_contains_all(
        dir.read(UNSAFE_FILE_NAME)
            .lines()
            .nth(line_number - 1)
            .unwrap(),
        &["\"image\":"],
    );
}

#[test]
fn a_path_named_like_the_subcommand_is_read() {
    let dir = Workdir::new();
    dir.write("good.yaml", POD.replace("nginx", "nginx:1"));
    dir.write("check/bad.yaml", POD);
    let cases = [
        "check good.yaml --from check",
        "--from check --format text check good.yaml",
    ];
    assert_outputs!(
        cases.map(|arguments| (arguments, dir.run_polexc(arguments).assert_exit_code(1)))
    );
}
