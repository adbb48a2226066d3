//! Arguments, errors and process behavior that the commands share, and `lint`, `init` and `certs`.

use std::{os::unix::fs::PermissionsExt, process::Stdio};

use base64::Engine;
use indoc::{formatdoc, indoc};

use super::snapshot::{assert_output, assert_outputs, summarize_stdout};
use crate::support::{
    assert_contains_all, encode_utf16, format_active_entry, format_entry,
    process::{free_port, get_polexc_path, run_command},
    workdir::Workdir,
};

const DEBT: &str = "debt exceptions.txt scope.txt 2026-09-01 5 --from cluster.yaml";

#[test]
fn positional_arguments_and_flags_give_the_same_report() {
    let dir = Workdir::with_lab();
    let positional = dir.run_polexc(DEBT).assert_exit_code(0);
    let flags = "--from cluster.yaml debt --scope scope.txt --date 2026/9/1 --limit 5";
    assert_eq!(dir.run_polexc(flags).assert_success(), positional.stdout);
    assert_output!(positional);
}

#[test]
fn environment_variables_set_flags() {
    let dir = Workdir::with_lab();
    let mut command = dir.build_command(&get_polexc_path(), "debt --date 2026-09-01");
    command.envs([
        ("POLEXC_FROM", "cluster.yaml"),
        ("POLEXC_LIMIT", "4"),
        ("POLEXC_FORMAT", "json"),
    ]);
    let output = run_command(&mut command, "").assert_exit_code(1);
    let report = output.parse_json();
    assert_eq!(
        (&report["debt"], &report["limit"], &report["gate"]),
        (&5.into(), &4.into(), &"FAIL".into())
    );
    assert_output!(summarize_stdout(output));
}

#[test]
fn a_repeated_flag_is_merged_across_the_subcommand() {
    let dir = Workdir::with_lab();
    dir.write(
        "other.yaml",
        "{apiVersion: v1, kind: Namespace, metadata: {name: other, labels: {kind: team}}}",
    );
    assert_output!(
        dir.run_polexc("--from cluster.yaml scan --from other.yaml")
            .assert_exit_code(0)
    );
}

#[test]
fn debt_filters_by_namespace() {
    let dir = Workdir::with_lab();
    assert_outputs!([
        (
            "existing",
            dir.run_polexc(&format!("{DEBT} -n polexc-legacy"))
                .assert_exit_code(0)
        ),
        (
            "misspelled",
            dir.run_polexc(&format!("{DEBT} -n polexc-legasy"))
                .assert_exit_code(2)
        ),
    ]);
}

#[test]
fn expiry_filters_by_owner_case_insensitively() {
    assert_output!(
        Workdir::with_lab()
            .run_polexc("expiry --date 2026-10-01 --owner Team-Report")
            .assert_exit_code(0)
    );
}

#[test]
fn scan_reports_a_missing_namespace() {
    let dir = Workdir::with_lab();
    dir.write("scope.txt", "nowhere\npolexc-pay\n");
    assert_output!(
        dir.run_polexc("scan scope.txt --from cluster.yaml")
            .assert_exit_code(0)
    );
}

#[test]
fn scan_with_labels_only_ignores_the_ledger() {
    let dir = Workdir::with_lab();
    dir.write("scope.txt", "nowhere\npolexc-pay\n");
    assert_output!(
        dir.run_polexc("scan scope.txt --from cluster.yaml --labels-only")
            .assert_exit_code(0)
    );
}

#[test]
fn scan_with_labels_only_notes_a_pinned_mode() {
    let dir = Workdir::with_lab();
    dir.write("scope.txt", "polexc-pay on\n");
    assert_output!(
        dir.run_polexc("scan scope.txt --from cluster.yaml --labels-only")
            .assert_exit_code(0)
    );
}

#[test]
fn scan_notes_a_workload_without_a_namespace() {
    let dir = Workdir::with_lab();
    dir.write("scope.txt", "polexc-pay on\n");
    let pod = "{apiVersion: v1, kind: Pod, spec: {containers: [{image: app}]}}";
    assert_output!(
        dir.run_polexc_with_stdin("scan scope.txt --from -", pod)
            .assert_exit_code(0)
    );
}

#[test]
fn invalid_input_exits_2_without_a_report() {
    let dir = Workdir::with_lab();
    dir.write("invalid.txt", format_active_entry("a", "b") + "oops\n");
    dir.write("empty/notes.yaml", "a: b\n");
    dir.write(
        "empty-list.yaml",
        "{apiVersion: v1, items: [], kind: List, metadata: {resourceVersion: ''}}",
    );
    let cases = [
        "debt invalid.txt --from cluster.yaml",
        "debt missing.txt --from cluster.yaml",
        "debt --date 03/04/2027",
        "debt --limit -1",
        "debt --from empty",
        "debt --from empty-list.yaml",
        "debt --from nowhere",
        "debt --format sarif",
        "debt",
        "apply",
        "serve --ledger invalid.txt --from cluster.yaml",
        "serve --from cluster.yaml",
    ];
    assert_outputs!(cases.map(|arguments| {
        let output = dir.run_polexc(arguments).assert_exit_code(2);
        assert_eq!(output.stdout, "", "{arguments}");
        (arguments, output)
    }));
}

#[test]
fn an_unusable_kubeconfig_exits_2_without_a_report() {
    let dir = Workdir::with_lab();
    dir.write("invalid.txt", format_active_entry("a", "b") + "oops\n");
    let closed_port = free_port();
    let kubeconfig = formatdoc! {"
        clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:{closed_port}'}}}}]
        contexts: [{{name: c, context: {{cluster: c}}}}]
        current-context: c
    "};
    dir.write("unreachable", kubeconfig);
    let scripts = [
        "polexc debt --kubeconfig unreachable",
        "polexc debt --kubeconfig unreachable --context other",
        "KUBECONFIG=missing:unreachable polexc debt --context ''",
        "KUBECONFIG=invalid.txt polexc debt",
    ];
    assert_outputs!(scripts.map(|script| {
        let output = dir.run_shell(script).assert_exit_code(2);
        assert_eq!(output.stdout, "", "{script}");
        (script, output)
    }));
}

#[test]
fn an_x509_version_1_client_certificate_has_a_specific_error() {
    let dir = Workdir::new();
    let key = rcgen::KeyPair::generate().unwrap();
    let mut der = rcgen::CertificateParams::default()
        .self_signed(&key)
        .unwrap()
        .der()
        .to_vec();
    // The version is a zero-based INTEGER in the context-specific tag 0.
    let version_offset = memchr::memmem::find(&der, &[0xa0, 3, 2, 1, 2]).unwrap() + 4;
    der[version_offset] = 0;
    let encoded = base64::prelude::BASE64_STANDARD.encode(der);
    let certificate = formatdoc! {"
        -----BEGIN CERTIFICATE-----
        {encoded}
        -----END CERTIFICATE-----
    "};
    dir.write("old.crt", certificate);
    dir.write("old.key", key.serialize_pem());
    dir.run_polexc("certs").assert_success();
    let kubeconfig = indoc! {"
        current-context: c
        contexts: [{name: c, context: {cluster: c, user: u}}]
        clusters: [{name: c, cluster: {server: 'https://127.0.0.1:PORT', certificate-authority: certs/ca.crt}}]
        users: [{name: u, user: {client-certificate: old.crt, client-key: old.key}}]
    "};
    dir.write(
        "kubeconfig",
        kubeconfig.replace("PORT", &free_port().to_string()),
    );
    assert_output!(dir.run_polexc("scan").assert_exit_code(2));
}

#[test]
fn lint_accepts_a_valid_ledger() {
    assert_output!(
        Workdir::with_lab()
            .run_polexc("lint --scope scope.txt --date 2026-09-01")
            .assert_exit_code(0)
    );
}

#[test]
fn lint_reports_out_of_scope_long_lived_orphan_and_unused_lines() {
    let dir = Workdir::with_lab();
    dir.write(
        "exceptions.txt",
        format_entry("elsewhere", "a", "2027-09-01")
            + &format_entry("polexc-pay", "pay-api", "2027-09-02"),
    );
    assert_output!(
        dir.run_polexc("lint --scope scope.txt --date 2026-09-01 --from cluster.yaml")
            .assert_exit_code(1)
    );
}

#[test]
fn lint_rejects_an_excluded_namespace_in_the_scope() {
    let dir = Workdir::with_lab();
    dir.write("scope.txt", "kube-system on\n");
    assert_output!(
        dir.run_polexc("lint /dev/null scope.txt")
            .assert_exit_code(1)
    );
}

#[test]
fn lint_reports_a_parse_error_as_json() {
    let dir = Workdir::with_lab();
    dir.write("exceptions.txt", "oops\n");
    assert_output!(dir.run_polexc("lint --format json").assert_exit_code(1));
}

#[test]
fn init_appends_to_a_ledger_without_changing_the_debt() {
    let dir = Workdir::with_lab();
    dir.write("exceptions.txt", dir.read("exceptions.txt").trim_end());
    let init = "polexc init --from cluster.yaml --date 2026-09-01 --owner 'Team X' --ticket '#1'";
    assert_outputs!([
        (
            "init",
            dir.run_shell(&format!("{init} >> exceptions.txt"))
                .assert_exit_code(0)
        ),
        ("debt", dir.run_polexc(DEBT).assert_exit_code(0)),
    ]);
    let expected_drafts = [
        "deployment/promo-web@vendor.example/promo|Team X|2026-10-31|#1|",
        "scratch|Team X|2026-12-30|",
    ];
    assert_contains_all(&dir.read("exceptions.txt"), &expected_drafts);
}

#[test]
fn init_does_not_append_to_a_utf16_ledger() {
    let dir = Workdir::with_lab();
    let original = encode_utf16(&format_active_entry("a", "b"), u16::to_le_bytes);
    dir.write("exceptions.txt", &original);
    let init = "polexc init --from cluster.yaml --date 2026-09-01";
    assert_outputs!([
        (
            "to the ledger",
            dir.run_shell(&format!("{init} >> exceptions.txt"))
                .assert_exit_code(2)
        ),
        (
            "to another file",
            dir.run_shell(&format!("{init} > draft.txt"))
                .assert_exit_code(0)
        ),
    ]);
    assert_eq!(std::fs::read(dir.path("exceptions.txt")).unwrap(), original);
}

#[test]
fn init_and_retire_use_the_column_order_of_a_csv_ledger() {
    let dir = Workdir::with_lab();
    dir.write(
        "exceptions.txt",
        "workload,namespace,ticket,expires,owner,reason",
    );
    let scripts = [
        "polexc init --date 2026-09-01 --from cluster.yaml -n polexc-pay --owner 'a, b' --ticket T-1 >> exceptions.txt",
        "polexc expiry --date 2026-09-01",
        "polexc retire polexc-pay/deployment/pay-batch",
        "polexc retire polexc-pay/deployment/pay-batch",
    ];
    assert_outputs!(scripts.map(|script| (script, dir.run_shell(script).assert_exit_code(0))));
}

#[test]
fn a_closed_pipe_does_not_change_the_exit_code() {
    let dir = Workdir::with_lab();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = dir
        .build_command(&get_polexc_path(), "expiry --date 2026-10-01")
        .stdout(writer.try_clone().unwrap())
        .stderr(Stdio::from(writer))
        .status()
        .unwrap();
    assert_eq!(status.code(), Some(1));
}

#[test]
fn piped_output_has_color_only_if_forced() {
    let dir = Workdir::with_lab();
    let has_color = |variables: &[(&str, &str)]| {
        let mut command = dir.build_command(&get_polexc_path(), "expiry --date 2026-10-01");
        run_command(command.env_remove("NO_COLOR").envs(variables.to_vec()), "")
            .stdout
            .contains('\u{1b}')
    };
    assert!(!has_color(&[]));
    assert!(has_color(&[("CLICOLOR_FORCE", "1")]));
    assert!(!has_color(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn completions_include_global_flags() {
    assert_contains_all(
        &Workdir::new()
            .run_polexc("completions zsh")
            .assert_success(),
        &["--floating-tag"],
    );
}

#[test]
fn certs_sets_mode_600_on_an_existing_key_file() {
    let dir = Workdir::new();
    dir.write("out/tls.key", "old");
    dir.run_polexc("certs out --host a.example 10.0.0.1")
        .assert_success();
    let permissions = dir.path("out/tls.key").metadata().unwrap().permissions();
    assert_eq!(permissions.mode() & 0o777, 0o600);
}
