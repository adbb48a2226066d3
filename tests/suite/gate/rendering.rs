//! What cannot be rendered fails a change that touches it, and no other.

use serde_json::json;

use super::*;
use crate::support::{
    flux::{build_helm_release, build_kustomization, format_documents},
    workdir::Workdir,
};

const REQUIRED_VALUE: &str = "{{ required \"password\" .Values.password }}\n";
const BROKEN_MANIFEST: &str = "apiVersion: v1\nkind: Pod\nspec: [\n";
const LISTED_CHART: &str = "limit: 0\nmanifests: {charts: [{path: web, namespace: shop}]}\n";

#[test]
#[ignore = "needs helm"]
fn breaking_a_chart_is_an_error_in_every_format() {
    let change = Change::new("");
    change.write_chart("web", "v1");
    change.commit_base();
    change.replace_text("web/values.yaml", "v1", "latest");
    change.write("web/templates/secret.yaml", REQUIRED_VALUE);
    change.assert_diff("", 2, &["GATE FAIL", "web/Chart.yaml", "password"]);
    for (format, expected) in [
        ("github", "::error file=web/Chart.yaml"),
        ("markdown", "cannot render"),
        ("json", "cannot render"),
    ] {
        let stdout = change
            .run_diff(&format!("--format {format}"))
            .assert_exit_code(2)
            .stdout;
        assert_contains_all(&stdout, &[expected, "FAIL"]);
        assert!(
            !stdout.contains("adds no refusal") && !stdout.contains("password"),
            "{stdout}"
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn a_broken_chart_fails_only_the_changes_to_its_files() {
    let change = Change::new("");
    change.write_chart("web", "v1");
    change.write("web/templates/secret.yaml", REQUIRED_VALUE);
    change.write_deployment("other.yaml", "other:1");
    change.commit_base();
    change.write_deployment("other.yaml", "other:2");
    for format in ["text", "github", "markdown", "json"] {
        change.assert_diff(
            &format!("--format {format}"),
            0,
            &["not judged, as in the base: web/Chart.yaml"],
        );
    }
    change.append_text("web/templates/web.yaml", "        args: [x]\n");
    change.assert_diff("", 2, &["web/Chart.yaml"]);
}

#[test]
fn an_unparsable_file_fails_only_the_changes_to_it() {
    let change = Change::new("");
    change.write("template.yaml", BROKEN_MANIFEST);
    change.write("secret.yaml", b"\0GITCRYPT\0\xff\xfe\x80 encrypted");
    change.run_script("ln -s missing dangling.yaml");
    change.commit_base();
    change.write("README.md", "text");
    change.run_script("touch template.yaml");
    change.assert_diff(
        "",
        0,
        &[
            "as in the base: template.yaml",
            "as in the base: dangling.yaml",
        ],
    );
    change.append_text("template.yaml", "# edited\n");
    change.assert_diff("", 2, &["error: template.yaml"]);
}

#[test]
fn a_release_that_cannot_be_fetched_fails_only_the_changes_to_its_values() {
    let change = Change::new("");
    let source = json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository",
        "metadata": {"name": "charts", "namespace": "shop"}, "spec": {"url": "https://charts.example"},
    });
    let mut release = build_helm_release("shop", "web", "web");
    release["spec"]["chart"]["spec"]["sourceRef"] =
        json!({"kind": "HelmRepository", "name": "charts"});
    release["spec"]["valuesFrom"] = json!([{"kind": "ConfigMap", "name": "values"}]);
    let values = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "values", "namespace": "shop"}, "data": {"values.yaml": "tag: first"},
    });
    change.write("release.yaml", format_documents(&[source, release]));
    change.write("values.yaml", format_documents(&[values]));
    change.commit_base();
    change.write(
        "release.yaml",
        "# A comment moves every line.\n".to_owned() + &change.read("release.yaml"),
    );
    change.assert_diff("", 0, &["as in the base: release.yaml"]);
    change.replace_text("values.yaml", "first", "latest");
    change.assert_diff("", 2, &["shop/helmrelease/web"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_broken_root_fails_a_change_to_what_it_may_deploy() {
    let change = Change::new("clusters: {prod: {from: [prod]}}\n");
    change.write(
        "prod/kustomization.yaml",
        "resources: [apps.yaml, missing.yaml]\n",
    );
    change.write(
        "prod/apps.yaml",
        format_documents(&[build_kustomization("apps", "./apps")]),
    );
    change.write_deployment("apps/web.yaml", "web:1");
    change.commit_base();
    change.write("README.md", "text");
    change.write(".github/workflows/ci.yaml", "on: push\n");
    change.assert_diff("", 0, &["as in the base: prod/kustomization.yaml"]);
    change.write_deployment("apps/web.yaml", "web:latest");
    change.assert_diff(
        "",
        2,
        &["prod/kustomization.yaml", "may deploy apps/web.yaml"],
    );
}

#[test]
fn a_base_that_renders_in_part_waives_no_limit() {
    let change = Change::new("limit: 0\n");
    change.write("broken.yaml", BROKEN_MANIFEST);
    change.commit_base();
    change.write_deployment("web.yaml", "web");
    change.add_entry("web", LIVE_DATE);
    change.assert_diff("", 1, &["rises from 0 to 1"]);
    change.run_script("rm broken.yaml");
    change.assert_diff("", 1, &["rises from 0 to 1"]);
}

#[test]
fn mending_a_file_does_not_count_its_workloads_as_a_rise() {
    let change = Change::new("limit: 1\n");
    let workloads = ["web-a", "web-b"].map(|name| format_deployment_yaml("shop", name, "web"));
    change.write("web.yaml", format!("oops: [\n{}", workloads.join("---\n")));
    change.add_entry("deployment/web-*@web", LIVE_DATE);
    change.commit_base();
    change.replace_text("web.yaml", "oops: [\n", "");
    change.assert_diff("", 0, &["DEBT 2 -> 2"]);
}

/// The listed chart's workload floats with no line, so it is frozen and the debt is over the limit.
fn create_frozen_chart(settings: &str) -> Change {
    let change = Change::new(settings);
    change.write_chart("web", "latest");
    change.append_text(
        "web/templates/web.yaml",
        "        args: [{{ randAlphaNum 24 | quote }}]\n",
    );
    change
}

#[test]
#[ignore = "needs helm"]
fn random_output_fails_only_a_change_to_the_chart() {
    let change = create_frozen_chart(LISTED_CHART);
    change.commit_base();
    change.write("README.md", "text");
    change.assert_diff("", 0, &["DEBT 1 -> 1"]);
    change.append_text("web/values.yaml", "unused: 1\n");
    change.assert_diff("", 1, &["This changes a frozen workload"]);
}

#[test]
#[ignore = "needs helm"]
fn an_ignored_values_file_is_the_same_on_both_sides() {
    let change =
        create_frozen_chart(&LISTED_CHART.replace("shop}", "shop, values: [secrets.yaml]}"));
    change.write(".gitignore", "secrets.yaml\n");
    change.write(
        "secrets.yaml",
        "extraObjects: [{apiVersion: v1, kind: Secret, spec: {}}]\n",
    );
    change.commit_base();
    change.assert_diff("", 0, &["DEBT 1 -> 1"]);
    change.add_entry("db", LIVE_DATE);
    change.assert_diff("", 1, &["rises from 1 to 2"]);
}

#[test]
#[ignore = "needs kustomize"]
fn an_ignored_manifest_is_judged_as_new() {
    let change = Change::new("");
    change.write(".gitignore", "generated/\n");
    change.write("kustomization.yaml", "resources: [generated/web.yaml]\n");
    change.commit_base();
    change.write_deployment("generated/web.yaml", "web");
    change.assert_diff("", 1, &["REFUSED shop/deployment/web"]);
    change.assert_diff("generated", 1, &["REFUSED shop/deployment/web"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_sibling_checkout_is_the_same_on_both_sides() {
    let sibling = Workdir::with_base("api:latest");
    let change = Change::new("limit: 0\n");
    let name = sibling
        .path("")
        .file_name()
        .unwrap()
        .to_str()
        .unwrap()
        .to_owned();
    change.write(
        "kustomization.yaml",
        format!("resources: [../{name}/base]\nnamespace: shop\n"),
    );
    change.commit_base();
    let flag = format!("--allow-path ../{name}");
    change.assert_diff(&flag, 0, &["DEBT 1 -> 1"]);
    change.add_entry("db", LIVE_DATE);
    change.assert_diff(&flag, 1, &["rises from 1 to 2"]);
}

#[test]
#[ignore = "needs kustomize"]
fn each_side_reads_its_own_version_of_a_mirror_in_the_repository() {
    let change = Change::new(
        "mirrors: {'https://git.example/vendor': ./vendor}\nclusters: {prod: {from: [prod]}}\n",
    );
    let source = json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "GitRepository",
        "metadata": {"name": "vendor", "namespace": "flux-system"}, "spec": {"url": "https://git.example/vendor"},
    });
    let mut kustomization = build_kustomization("vendor", "./");
    kustomization["spec"]["sourceRef"]["name"] = "vendor".into();
    change.write("prod/sync.yaml", format_documents(&[source, kustomization]));
    change.write_deployment("vendor/web.yaml", "web:1");
    change.commit_base();
    change.write_deployment("vendor/web.yaml", "web:latest");
    change.assert_diff("", 1, &["REFUSED prod/shop/deployment/web", "DEBT 0 -> 1"]);
}

#[test]
fn random_output_of_a_command_is_no_change() {
    let change = Change::new("manifests: {commands: [{path: tool, run: [sh, tool/render]}]}\n");
    let manifest = format_deployment_yaml("shop", "web", "web") + "        args: [pid-$$, first]\n";
    change.write("tool/render", format!("cat <<END\n{manifest}END\n"));
    change.commit_base();
    change.assert_diff("--allow-commands", 0, &["DEBT 1 -> 1"]);
    change.replace_text("tool/render", "first", "second");
    change.assert_diff("--allow-commands", 1, &["This changes a frozen workload"]);
}

#[test]
fn an_error_that_only_the_base_has_waives_no_limit() {
    let change = Change::new(
        "limit: 0\nmanifests: {commands: [{path: tool, run: [cat, vendor/empty, tool/web.yaml]}]}\n",
    );
    change.write(".gitignore", "vendor/\n");
    change.write("vendor/empty", "");
    change.write_deployment("tool/web.yaml", "web:1");
    change.commit_base();
    change.write_deployment("tool/web.yaml", "web");
    change.add_entry("web", LIVE_DATE);
    change.assert_diff(
        "--allow-commands",
        1,
        &["rises from 0 to 1", "part of the base cannot be rendered"],
    );
}

#[test]
fn a_path_without_manifests_is_an_error_but_a_ledger_alone_is_not() {
    let change = Change::new("");
    change.write("values/prod.yaml", "tag: latest\n");
    change.commit_base();
    change.assert_diff("values", 2, &["values: no Kubernetes manifest found"]);
    change.assert_diff("", 0, &["no manifest was found"]);
}
