//! `polexc.yaml`, as the commands and the chart read it.

use indoc::indoc;

use super::snapshot::{assert_output, assert_outputs};
use crate::support::{
    assert_contains_all, chart, format_active_entry,
    objects::{build_deployment, format_yaml_stream},
    process::{get_polexc_path, run_command},
    workdir::Workdir,
};

/// Settings with every key.
pub const EXAMPLE: &str = r#"
ledgerPath: exceptions
scopePath: scope.txt
limit: 40
floatingTags: [main, "*-latest"]
excludeNamespaces: [kube-system, "openshift-*"]
trustUsers: [system:serviceaccount:ci:runner]
restoreUsers: [system:serviceaccount:backup:restorer]
customKinds: [{group: databases.example, kind: Redis, resource: redises}]
helpUrl: https://git.example/platform/gitops/exceptions
maxAgeDays: 365
teams:
  shop: {namespaces: [shop, "shop-*"], limit: 5}
  platform: {namespaces: ["*"], maxAgeDays: 730}
clusters:
  prod: {context: prod-eu, from: [clusters/prod], limit: 30, kubeVersion: "1.34", apiVersions: [monitoring.coreos.com/v1]}
  staging: {context: staging, from: [clusters/staging]}
manifests:
  exclude: ["vendor/**"]
  charts: [{path: charts/shop, release: shop, namespace: shop, values: [clusters/prod/shop.yaml], cluster: prod}]
  commands: [{path: helmfile.d, run: [helmfile, template], cluster: prod}]
mirrors: {vendor.example/: registry.example/vendor/}
"#;

#[test]
fn precedence_is_flag_then_environment_then_file() {
    let dir = Workdir::new();
    dir.write("exceptions.txt", format_active_entry("shop", "web"));
    dir.write("polexc.yaml", "limit: 1\nfloatingTags: [file]\n");
    let objects = ["file", "variable", "flag"]
        .map(|tag| build_deployment("shop", tag, &format!("app:{tag}")));
    let variables = [("POLEXC_LIMIT", "2"), ("POLEXC_FLOATING_TAG", "variable")];
    for (variables, flags, limit, floating) in [
        (&[][..], "", 1, "file"),
        (&variables, "", 2, "variable"),
        (&variables, "--limit 3 --floating-tag flag", 3, "flag"),
    ] {
        let arguments = format!("debt --from - --format json {flags}");
        let mut command = dir.build_command(&get_polexc_path(), &arguments);
        let report = run_command(
            command.envs(variables.to_vec()),
            format_yaml_stream(&objects),
        )
        .parse_json();
        assert_eq!(report["limit"], limit);
        assert_eq!(report["unmanaged"], 1);
        assert_eq!(
            report["violations"][0]["images"][0],
            format!("app:{floating}")
        );
    }
}

#[test]
fn paths_are_relative_to_the_settings_file() {
    let dir = Workdir::new();
    dir.write(
        "ops/polexc.yaml",
        "ledgerPath: lines.txt\nscopePath: ../common/scope.txt\n",
    );
    dir.write("ops/lines.txt", format_active_entry("shop", "web"));
    dir.write("common/scope.txt", "shop\n");
    dir.write("lines.txt", format_active_entry("shop", "another"));
    let objects = format_yaml_stream(
        &["shop", "pay"].map(|namespace| build_deployment(namespace, "web", "app")),
    );
    let run_scan = |flags: &str| {
        dir.run_polexc_with_stdin(
            &format!("scan --from - --config ops/polexc.yaml {flags}"),
            &objects,
        )
        .assert_success()
    };
    assert_eq!(run_scan(""), "shop 1 1 0\n");
    assert_eq!(run_scan("--ledger lines.txt"), "shop 1 0 1\n");
}

#[test]
fn an_unknown_key_fails_every_command_with_its_location() {
    let dir = Workdir::with_lab();
    dir.write("polexc.yaml", "limit: 3\nfloatingTag: [main]\n");
    let commands = [
        "init",
        "lint",
        "check cluster.yaml",
        "scan",
        "expiry",
        "debt",
        "retire --expired",
        "thaw shop/deployment/web --ticket OPS-1",
        "values",
        "apply",
        "verify",
        "serve --listen 127.0.0.1:0 --http-listen off",
    ];
    assert_outputs!(
        commands.map(|arguments| (arguments, dir.run_polexc(arguments).assert_exit_code(2)))
    );
}

#[test]
fn a_missing_config_file_is_an_error() {
    assert_output!(
        Workdir::with_lab()
            .run_polexc("expiry --config missing.yaml")
            .assert_exit_code(2)
    );
}

#[test]
fn check_applies_exclusions_and_pinned_modes() {
    let dir = Workdir::new();
    dir.write(
        "polexc.yaml",
        "scopePath: scope.txt\nexcludeNamespaces: ['openshift-*']\n",
    );
    let scope = indoc! {"
        * off
        legacy off
        pr-* warn
        pr-main on
        lab audit
    "};
    dir.write("scope.txt", scope);
    for (namespace, exit_code, level) in [
        ("openshift-dns", 0, None),
        ("legacy", 0, None),
        ("pr-1", 0, Some("warning")),
        ("lab", 0, Some("warning")),
        ("pr-main", 1, Some("error")),
        ("shop", 1, Some("error")),
    ] {
        let manifest = build_deployment(namespace, "web", "app").to_string();
        let report = dir
            .run_polexc_with_stdin("check - --format json", manifest)
            .assert_exit_code(exit_code)
            .parse_json();
        assert_eq!(
            report["findings"][0]["level"].as_str(),
            level,
            "{namespace}"
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn the_chart_rejects_scope_path_without_scope() {
    let dir = Workdir::new();
    dir.write("polexc.yaml", EXAMPLE);
    chart::run_helm(&dir, "template", "-f polexc.yaml --set ledger='#'")
        .assert_exit_code(1)
        .assert_stderr_contains(&["scopePath"]);
}

#[test]
#[ignore = "needs helm"]
fn the_chart_accepts_the_settings_as_values() {
    let dir = Workdir::new();
    dir.write("polexc.yaml", EXAMPLE);
    let rendered = chart::run_helm(
        &dir,
        "template",
        "-f polexc.yaml --set ledger='#',scope=shop",
    );
    assert_contains_all(
        &rendered.assert_success(),
        &[
            "main,*-latest",
            "openshift-*",
            "system:serviceaccount:ci:runner",
            "system:serviceaccount:backup:restorer",
            "redises",
            "https://git.example/platform/gitops/exceptions",
            r#"\"limit\":40"#,
            r#"\"clusters\":{\"prod\":{\"limit\":30}}"#,
            "shop-*",
        ],
    );
}

#[test]
fn values_rejects_an_unreferenced_scope_file() {
    assert_output!(Workdir::with_lab().run_polexc("values").assert_exit_code(2));
}

#[test]
fn values_includes_the_scope_from_scope_path() {
    let dir = Workdir::with_lab();
    dir.write("polexc.yaml", "scopePath: scope.txt\n");
    assert_eq!(
        dir.run_polexc("values").parse_json()["scope"],
        dir.read("scope.txt")
    );
}
