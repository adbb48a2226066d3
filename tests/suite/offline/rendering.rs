//! Kustomizations and charts, through the real renderers.

use super::snapshot::assert_output;
use crate::support::{
    assert_contains_all, format_active_entry, repository::format_deployment_yaml, workdir::Workdir,
};

const FLOATING_TAG: &str = "images:\n- name: reg.example/api\n  newTag: latest\n";

#[test]
#[ignore = "needs kustomize"]
fn an_overlay_that_floats_is_shown_at_the_line_that_does_it() {
    let dir = Workdir::with_base("reg.example/api:1");
    dir.write_overlay("local", FLOATING_TAG);
    let operation = "{op: replace, path: /spec/template/spec/containers/0/image, value: \"reg.example/api:latest\"}";
    dir.write_overlay(
        "qa",
        &format!("patches:\n- target: {{kind: Deployment}}\n  patch: |\n    - {operation}\n"),
    );
    dir.write_overlay("test", "namePrefix: x-\npatches: [{path: patch.yaml}]\n");
    dir.write(
        "test/patch.yaml",
        format_deployment_yaml("", "api", "other"),
    );
    assert_eq!(
        dir.list_finding_locations(".", 1),
        [
            "local/kustomization.yaml:5",
            "qa/kustomization.yaml:6",
            "test/patch.yaml:9"
        ]
    );
    assert_eq!(
        dir.list_finding_locations("local/kustomization.yaml", 1),
        ["local/kustomization.yaml:5"]
    );
    assert_eq!(dir.list_finding_locations("base", 0), [""; 0]);
    let drafted = dir
        .run_polexc("init --from . --owner shop --ticket OPS-1")
        .assert_success();
    assert_contains_all(&drafted, &["test|deployment/x-api@other|"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_base_counts_only_where_an_overlay_leaves_it_floating() {
    let dir = Workdir::with_base("reg.example/api");
    dir.write_overlay("prod", &FLOATING_TAG.replace("latest", "v1"));
    dir.write_overlay("dev", "");
    dir.write(
        "exceptions.txt",
        format_active_entry("dev", "deployment/api@reg.example/api"),
    );
    dir.run_polexc("check .").assert_success();
    dir.run_polexc("lint --from . --max-days 999999")
        .assert_success();
    assert_contains_all(
        &dir.run_polexc("debt --from .").assert_success(),
        &["DEBT 1"],
    );

    (0..10).for_each(|index| dir.write_overlay(&format!("team-{index}"), ""));
    assert_eq!(dir.list_finding_locations(".", 1), ["base/api.yaml:9"]);
    assert_output!(dir.run_polexc("check .").assert_exit_code(1));
}

#[test]
#[ignore = "needs kustomize"]
fn a_missing_resource_is_named() {
    let dir = Workdir::new();
    dir.write("--help/kustomization.yaml", "resources: [gone.yaml]\n");
    assert_output!(
        dir.run_polexc("check .")
            .assert_exit_code(2)
            .assert_stderr_contains(&["gone.yaml"])
    );
}

#[test]
#[ignore = "needs helm"]
fn a_chart_is_rendered_with_its_defaults_or_as_the_settings_say() {
    let dir = Workdir::new();
    dir.write_chart("charts/web", "v1");
    dir.write(
        "worker.yaml",
        format_deployment_yaml("shop", "worker", "worker"),
    );
    assert_eq!(dir.list_finding_locations(".", 1), ["worker.yaml:9"]);

    dir.write_chart("charts/web", "latest");
    assert_eq!(
        dir.list_finding_locations("charts/web/templates/web.yaml", 1),
        ["charts/web/values.yaml:3"]
    );
    assert_output!(
        dir.run_shell("helm template a charts/web | polexc check -")
            .assert_exit_code(1)
    );

    dir.write_chart("charts/web", "");
    dir.write("polexc.yaml", "manifests: {charts: [{path: charts/web}]}\n");
    assert_output!(
        dir.run_polexc("check charts")
            .assert_exit_code(2)
            .assert_stderr_contains(&["give a tag"])
    );

    dir.write("a,b.yaml", "image:\n  tag: latest\n");
    dir.write("polexc.yaml", "manifests: {charts: [{path: charts/web, release: eu, namespace: shop, values: ['a,b.yaml']}]}\n");
    assert_output!(dir.run_polexc("check charts").assert_exit_code(1));
}

#[test]
#[ignore = "needs kustomize"]
fn flux_is_followed_to_each_cluster_with_its_namespace() {
    let dir = Workdir::with_base("reg.example/api");
    let flux = |name: &str, spec: &str| {
        format!(
            "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}}}\n\
             spec: {{sourceRef: {{kind: GitRepository, name: flux-system}}, {spec}}}\n"
        )
    };
    for cluster in ["prod", "staging"] {
        let own = flux("self", &format!("path: ./clusters/{cluster}"));
        dir.write(
            &format!("clusters/{cluster}/all.yaml"),
            own + &flux("apps", "path: ./apps"),
        );
    }
    dir.write(
        "apps/api.yaml",
        flux("api", "path: ./base, targetNamespace: shop"),
    );
    dir.write(
        "polexc.yaml",
        "clusters: {prod: {from: [clusters/prod]}, staging: {from: [clusters/staging]}}\n",
    );
    dir.write(
        "exceptions.txt",
        format_active_entry("staging/shop", "deployment/api@reg.example/api"),
    );
    for paths in ["", "."] {
        assert_output!(
            dir.run_polexc(&format!("check {paths}"))
                .assert_exit_code(1)
        );
        dir.run_polexc(&format!("check {paths} --cluster-name staging"))
            .assert_success();
    }
    assert_contains_all(
        &dir.run_polexc("scan --from .").stdout,
        &["prod/shop 1 0 1", "staging/shop 1 1 0"],
    );

    dir.write(
        "clusters/staging/more.yaml",
        flux(
            "patched",
            "path: ./base, targetNamespace: shop, namePrefix: a-",
        ),
    );
    assert_output!(
        dir.run_polexc("check --cluster-name staging")
            .assert_exit_code(1)
    );
}

#[test]
#[ignore = "needs helm"]
fn an_application_gives_a_chart_its_release_namespace_and_values() {
    let dir = Workdir::new();
    dir.write_chart("web", "latest");
    dir.write("polexc.yaml", "mirrors: {git.example/gitops: .}\n");
    dir.write("web/prod.yaml", "image: {tag: v1}\n");
    let application = |name: &str, helm: &str| {
        format!(
            "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {name}}}\n\
             spec: {{destination: {{namespace: {name}}}, source: {{repoURL: git.example/gitops, path: web, helm: {{{helm}}}}}}}\n"
        )
    };
    dir.write(
        "apps/prod.yaml",
        application("prod", "valueFiles: [prod.yaml]"),
    );
    assert_output!(dir.run_polexc("check .").assert_exit_code(0));
    dir.write("apps/dev.yaml", application("dev", "releaseName: try"));
    assert_output!(dir.run_polexc("check apps").assert_exit_code(1));
}

#[test]
#[ignore = "needs helm"]
fn neither_a_manifest_beside_a_chart_nor_one_behind_a_capability_hides() {
    let dir = Workdir::new();
    dir.write_chart(".", "v1");
    dir.write("job.yaml", format_deployment_yaml("shop", "job", "job"));
    let guard = "{{- if .Capabilities.APIVersions.Has \"apps/v1/Deployment\" }}\n";
    dir.write(
        "templates/new.yaml",
        format!(
            "{guard}{}{{{{- end }}}}\n",
            format_deployment_yaml("shop", "new", "new")
        ),
    );
    assert_eq!(
        dir.list_finding_locations(".", 1),
        ["templates/new.yaml:10", "job.yaml:9"]
    );
}

#[test]
#[ignore = "needs kustomize"]
fn a_siblings_pin_is_not_blamed_and_a_deleted_file_fails_diff() {
    let dir = Workdir::with_base("reg.example/api:latest");
    dir.write_overlay("a", &FLOATING_TAG.replace("latest", "v1"));
    dir.write_overlay("b", "");
    dir.write("kustomization.yaml", "resources: [a, b]\n");
    assert_eq!(dir.list_finding_locations(".", 1), ["base/api.yaml:9"]);

    dir.run_shell("git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a && rm base/api.yaml").assert_success();
    assert_output!(dir.run_polexc("diff HEAD a").assert_exit_code(2));
}

fn create_ledger_generator(files: &str) -> Workdir {
    let dir = Workdir::new();
    dir.write(
        "polexc.yaml",
        "teams: {shop: {namespaces: [shop]}, pay: {namespaces: [pay]}}\n",
    );
    dir.write("exceptions/shop.txt", format_active_entry("shop", "web"));
    dir.write("exceptions/pay.txt", format_active_entry("pay", "web"));
    dir.write("broken/pay.txt", "pay|web\n");
    dir.write(
        "kustomization.yaml",
        format!("configMapGenerator: [{{name: ledger, files: [polexc.yaml, exceptions/shop.txt, {files}]}}]\n"),
    );
    dir
}

#[test]
#[ignore = "needs kustomize"]
fn a_complete_ledger_config_map_passes() {
    create_ledger_generator("exceptions/pay.txt")
        .run_polexc("check .")
        .assert_success();
}

#[test]
#[ignore = "needs kustomize"]
fn a_ledger_config_map_without_a_team_file_is_an_error() {
    create_ledger_generator("")
        .run_polexc("check .")
        .assert_exit_code(2)
        .assert_stderr_contains(&["lacks the ledger file", "pay.txt"]);
}

#[test]
#[ignore = "needs kustomize"]
fn an_invalid_ledger_config_map_is_an_error() {
    create_ledger_generator("broken/pay.txt")
        .run_polexc("check .")
        .assert_exit_code(2)
        .assert_stderr_contains(&["would be rejected: pay.txt:1"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_kustomization_that_changes_its_own_path_is_followed() {
    let dir = Workdir::new();
    let format_kustomization = |path: &str| {
        format!(
            "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: apps}}\n\
             spec: {{sourceRef: {{kind: GitRepository, name: flux-system}}, path: {path}}}\n"
        )
    };
    dir.write("root.yaml", format_kustomization("old"));
    dir.write("old/apps.yaml", format_kustomization("new"));
    dir.write("new/web.yaml", format_deployment_yaml("shop", "web", "web"));
    assert_eq!(
        dir.list_finding_locations("root.yaml", 1),
        ["new/web.yaml:9"]
    );
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_chart_generator_is_rendered_like_helm_charts() {
    let dir = Workdir::new();
    dir.write_chart("app/charts/web", "v1");
    dir.write("app/kustomization.yaml", "generators: [chart.yaml]\n");
    dir.write(
        "app/chart.yaml",
        "apiVersion: builtin\nkind: HelmChartInflationGenerator\nmetadata: {name: web}\nname: web\n\
         valuesInline: {image: {tag: latest}}\n",
    );
    assert_eq!(dir.list_finding_locations(".", 1), ["app/chart.yaml:5"]);
}
