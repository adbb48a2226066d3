//! What is read at the root of a repository, where nothing needs rendering.

use serde_json::json;

use super::snapshot::assert_output;
use crate::support::{
    assert_contains_all, format_active_entry, repository::format_deployment_yaml, workdir::Workdir,
};

#[test]
fn variables_go_by_their_defaults_and_are_otherwise_unresolved() {
    let dir = Workdir::new();
    for (name, image) in [
        ("default-latest", "reg.example/app:${TAG:=latest}"),
        ("default-pinned", "${IMAGE:=reg.example/app:1.2}"),
        ("registry", "${REGISTRY:-reg.example}/app"),
        ("tag", "reg.example/app:${TAG}"),
        ("whole", "${APP_IMAGE}"),
        ("written", "${REGISTRY}/app:latest"),
    ] {
        dir.write(
            &format!("{name}.yaml"),
            format_deployment_yaml("shop", name, image),
        );
    }
    dir.write(
        "named.yaml",
        format_deployment_yaml("${NS}", "${APP}", "busybox"),
    );
    dir.write(
        "count.yaml",
        format_deployment_yaml("shop", "count", "app:1") + "  replicas: ${COUNT:=2}\n",
    );

    assert_eq!(
        dir.list_finding_locations(".", 1),
        [
            "default-latest.yaml:9",
            "named.yaml:9",
            "registry.yaml:9",
            "written.yaml:9"
        ]
    );
    let report = dir.run_polexc("check . --format json").parse_json();
    let items = [
        "${APP_IMAGE} in shop/deployment/whole",
        "reg.example/app:${TAG} in shop/deployment/tag",
    ];
    assert_eq!(
        report["unjudged"],
        json!([{"cause": "unresolved-image", "count": 2, "items": items}])
    );

    let drafted = dir
        .run_polexc("init --from . --owner shop --ticket OPS-1")
        .stdout;
    dir.write("exceptions.txt", &drafted);
    dir.run_polexc("lint").assert_success();
    let lines: Vec<_> = drafted
        .lines()
        .filter(|line| line.starts_with("shop"))
        .collect();
    assert!(
        lines.len() == 2 && lines.iter().all(|line| line.contains("@reg.example/app|")),
        "{drafted}"
    );
}

#[test]
fn what_was_not_judged_is_in_every_format_and_fails_only_when_strict() {
    let dir = Workdir::new();
    dir.write("app.yaml", format_deployment_yaml("shop", "app", "cart"));
    dir.write(
        "skaffold.yaml",
        "apiVersion: skaffold/v4\nkind: Config\nbuild: {artifacts: [{image: cart}]}\n",
    );
    dir.write(
        "exceptions.txt",
        format_active_entry("shop", "deployment/app@cart"),
    );
    for format in ["text", "github", "junit", "sarif"] {
        let output = dir
            .run_polexc(&format!("check . --format {format}"))
            .assert_exit_code(0);
        assert_contains_all(
            if format == "text" {
                &output.stderr
            } else {
                &output.stdout
            },
            &["not judged", "cart in shop/deployment/app"],
        );
    }
    assert_output!(dir.run_polexc("check . --strict").assert_exit_code(1));
    dir.run_polexc("lint --from . --max-days 999999")
        .assert_success();
}

#[test]
fn a_floating_image_in_another_kind_warns_unless_a_line_names_it() {
    let dir = Workdir::new();
    let header = |api, kind| {
        format!("apiVersion: {api}\nkind: {kind}\nmetadata: {{name: it, namespace: shop}}\nspec:\n")
    };
    dir.write(
        "task.yaml",
        header("tekton.dev/v1", "Task") + "  steps: [{name: run, image: alpine}]\n",
    );
    assert_eq!(dir.list_finding_locations(".", 0), ["task.yaml:5"]);
    assert_output!(
        dir.run_polexc("check task.yaml --strict")
            .assert_exit_code(1)
    );
    dir.write(
        "exceptions.txt",
        format_active_entry("shop", "pod/it-*@alpine"),
    );
    dir.run_polexc("check task.yaml --strict").assert_success();
}

#[test]
fn exclusions_and_what_git_ignores_and_does_not_track_are_not_read() {
    let dir = Workdir::new();
    for file in [
        "third_party/a.yaml",
        "build/untracked.yaml",
        "build/tracked.yaml",
    ] {
        dir.write(file, format_deployment_yaml("shop", "app", "app"));
    }
    dir.write(".gitignore", "build/\n");
    dir.run_shell("git init -q && git add -f build/tracked.yaml")
        .assert_success();
    assert_eq!(
        dir.list_finding_locations(".", 1),
        ["build/tracked.yaml:9", "third_party/a.yaml:9"]
    );
    assert_eq!(
        dir.list_finding_locations(". --exclude third_party/**", 1),
        ["build/tracked.yaml:9"]
    );
    dir.write("own.yaml", format_deployment_yaml("shop", "own", "app:1"));
    dir.write(
        "polexc.yaml",
        "manifests: {exclude: [third_party, 'build/**']}\n",
    );
    assert_output!(dir.run_polexc("check . --strict").assert_exit_code(0));
}

#[test]
fn a_renderer_that_is_missing_hangs_crashes_or_floods_is_an_error_after_the_rest() {
    let dir = Workdir::with_base("app:1");
    dir.write("loose.yaml", format_deployment_yaml("shop", "loose", "app"));
    let check = "polexc=$(command -v polexc); PATH=$PWD/bin $polexc check . --timeout";
    assert_output!(
        dir.run_shell(&format!("{check} render=9"))
            .assert_exit_code(2)
    );
    for (script, seconds) in [
        ("exec /bin/sleep 60", 1),
        ("kill -SEGV $$", 60),
        ("exec /usr/bin/yes", 60),
    ] {
        dir.write("bin/kustomize", format!("#!/bin/sh\n{script}\n"));
        let output = dir
            .run_shell(&format!("chmod +x bin/kustomize; {check} render={seconds}"))
            .assert_exit_code(2);
        assert_output!(output);
    }
}

#[test]
fn a_kustomization_that_cannot_be_rendered_is_an_error() {
    let dir = Workdir::new();
    dir.write(
        "remote/kustomization.yaml",
        "resources: ['https://git.example/app?ref=v1']\n",
    );
    dir.write("helm/kustomization.yaml", "helmCharts: [{name: web}]\n");
    dir.write("plugin/kustomization.yaml", "generators: [secrets.yaml]\n");
    dir.write(
        "plugin/secrets.yaml",
        "apiVersion: secrets.example/v1\nkind: Decrypt\n",
    );
    dir.write(
        "secret/kustomization.yaml",
        "secretGenerator: [{name: a, envs: [.env]}]\n",
    );
    dir.write(".gitignore", ".env\n");
    dir.run_shell("git init -q").assert_success();
    dir.write("a/kustomization.yaml", "resources: [../b]\n");
    dir.write("b/kustomization.yaml", "resources: [../a]\n");
    assert_output!(dir.run_polexc("check . --offline").assert_exit_code(2));
}

#[test]
fn a_rollout_is_refused_without_its_line_and_uses_it() {
    let dir = Workdir::new();
    let rollout = format_deployment_yaml("shop", "front", "front:latest")
        .replace("apps/v1", "argoproj.io/v1alpha1")
        .replace("Deployment", "Rollout");
    dir.write("rollout.yaml", rollout);
    assert_eq!(dir.list_finding_locations(".", 1), ["rollout.yaml:9"]);
    dir.write(
        "exceptions.txt",
        format_active_entry("shop", "rollout/front@front"),
    );
    dir.run_polexc("check .").assert_success();
    assert_contains_all(
        &dir.run_polexc("debt --from . --details").assert_success(),
        &[" USED, covers 1 workload"],
    );
}

#[test]
#[ignore = "needs kustomize"]
fn flux_gives_variables_their_values() {
    let dir = Workdir::new();
    dir.write(
        "web/web.yaml",
        format_deployment_yaml("shop", "web", "web:${TAG:=1.2}"),
    );

    dir.write(
        "sync.yaml",
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: web}\n\
         spec: {sourceRef: {kind: GitRepository, name: flux-system}, path: web, postBuild: {substitute: {TAG: latest}}}\n",
    );
    assert_eq!(dir.list_finding_locations(".", 1), ["sync.yaml:4"]);
    assert_output!(dir.run_polexc("check .").assert_exit_code(1));
}

#[test]
fn a_line_is_not_advised_away_because_a_namespace_was_guessed() {
    let dir = Workdir::new();
    dir.write(
        "all.yaml",
        [
            format_deployment_yaml("", "web", "web"),
            format_deployment_yaml("shop", "other", "other:1"),
        ]
        .join("---\n"),
    );
    dir.write(
        "exceptions.txt",
        format_active_entry("shop", "deployment/web"),
    );
    dir.run_polexc("lint --from . --max-days 999999")
        .assert_success();
    assert_output!(
        dir.run_polexc("lint --from . --max-days 999999 --default-namespace ci")
            .assert_exit_code(1)
    );
}

#[test]
fn a_manifest_of_no_cluster_is_not_a_cluster_that_lacks_the_scope() {
    let dir = Workdir::new();
    dir.write(
        "polexc.yaml",
        "scopePath: scope.txt\nclusters: {prod: {from: [prod]}}\n",
    );
    dir.write("scope.txt", "shop\n");
    dir.write("exceptions.txt", format_active_entry("shop", "web"));
    dir.write(
        "prod/web.yaml",
        format_deployment_yaml("shop", "web", "web"),
    );
    dir.write(
        "tools/try.yaml",
        format_deployment_yaml("tools", "try", "try:1"),
    );
    assert_contains_all(
        &dir.run_polexc("debt --from .").assert_success(),
        &["DEBT 1"],
    );
}

#[test]
fn a_selected_cluster_includes_what_a_hub_deploys_to_it() {
    let dir = Workdir::new();
    dir.write(
        "polexc.yaml",
        "mirrors: {git.example/gitops: .}\nclusters: {hub: {from: [hub]}, prod: {}}\n",
    );
    dir.write(
        "hub/web.yaml",
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: web}\n\
         spec: {destination: {name: prod}, source: {repoURL: git.example/gitops, path: web}}\n",
    );
    dir.write("web/web.yaml", format_deployment_yaml("shop", "web", "web"));
    assert_eq!(
        dir.list_finding_locations("--cluster-name prod", 1),
        ["web/web.yaml:9"]
    );
    assert_eq!(dir.list_finding_locations("--cluster-name hub", 0), [""; 0]);
}
