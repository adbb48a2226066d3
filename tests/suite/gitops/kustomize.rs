//! Kustomizations that no deployer references.

use super::*;
use crate::support::git_server::GitServer;

#[test]
#[ignore = "needs kustomize"]
fn a_floating_overlay_is_judged_although_another_builds_on_it() {
    let project = Project::new();
    project.write("base/web.yaml", build_deployment("shop/web", "web:1"));
    project.write("base/kustomization.yaml", "resources: [web.yaml]");
    project.write(
        "prod/kustomization.yaml",
        "resources: [../base]\nimages: [{name: web, newTag: latest}]",
    );
    project.write(
        "canary/kustomization.yaml",
        "resources: [../prod]\nimages: [{name: web, newTag: v2}]",
    );
    project
        .run_check(".")
        .assert_refused(2, WEB_REFUSED)
        .assert_locations(&["prod/kustomization.yaml:2"]);
}

#[test]
#[ignore = "needs kustomize"]
fn the_patch_file_of_a_transformer_is_not_a_workload() {
    let project = Project::new();
    project.write("app/web.yaml", build_deployment("shop/web", "web:latest"));
    project.write("app/patch.yaml", build_deployment("shop/web", "web:1"));
    project.write(
        "app/transformer.yaml",
        build_object("builtin", "PatchTransformer", "pin", "path: patch.yaml"),
    );
    project.write(
        "app/kustomization.yaml",
        "resources: [web.yaml]\ntransformers: [transformer.yaml]",
    );
    project.run_check(". --strict").assert_passed(1);
}

fn create_remote_base_project() -> (Project, GitServer) {
    let (project, remote) = (Project::new(), GitServer::start());
    remote.commit_files(&[
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", &build_deployment("shop/web", "web:latest")),
    ]);
    project.write("app/api.yaml", build_deployment("shop/api", "api:latest"));
    project.write(
        "app/kustomization.yaml",
        formatdoc! {"
        resources:
          - {}//base?ref=main
          - api.yaml
    ", remote.url},
    );
    (project, remote)
}

#[test]
#[ignore = "needs kustomize"]
fn a_remote_base_is_rendered_with_the_local_files() {
    let (project, _remote) = create_remote_base_project();
    project
        .run_check(".")
        .assert_refused(2, &["shop/deployment/api api:latest", WEB_REFUSED[0]]);
}

#[test]
#[ignore = "needs kustomize"]
fn an_uncached_remote_base_is_an_error_offline() {
    let (project, remote) = create_remote_base_project();
    project
        .run_check(". --offline")
        .assert_error(&["app/kustomization.yaml", "--offline"]);
    assert!(remote.http.take_requests().is_empty());
}

#[test]
#[ignore = "needs kustomize"]
fn a_mirror_directory_replaces_a_remote_base() {
    let (project, remote) = create_remote_base_project();
    project
        .home
        .write("mirror/base/kustomization.yaml", "resources: [web.yaml]");
    project.home.write(
        "mirror/base/web.yaml",
        build_deployment("shop/web", "web:1"),
    );
    project.write(
        "polexc.yaml",
        format!("mirrors:\n  {}: ../mirror", remote.url),
    );
    project
        .run_check(". --allow-path ../mirror")
        .assert_refused(2, &["shop/deployment/api api:latest"]);
    assert!(remote.http.take_requests().is_empty());
}

#[test]
#[ignore = "needs kustomize"]
fn a_remote_file_is_a_resource() {
    let project = Project::new();
    project
        .server
        .set_file("/web.yaml", build_deployment("shop/web", "web:latest"));
    project.write(
        "app/kustomization.yaml",
        "resources:\n  - $SERVER_URL/web.yaml",
    );
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn images_apply_to_the_output_of_helm_charts() {
    let project = Project::new();
    project.publish_chart("1.0.0", "v1");
    project.write(
        "app/kustomization.yaml",
        indoc! {"
        namespace: shop
        helmCharts:
          - name: web
            repo: $SERVER_URL
            version: 1.0.0
            releaseName: web
            valuesInline: {image: {tag: latest}}
        images: []
    "},
    );
    project
        .run_check(".")
        .assert_refused(1, WEB_REFUSED)
        .assert_locations(&["app/kustomization.yaml:7"]);
    project.replace_text("app/kustomization.yaml", "[]", "[{name: web, newTag: v2}]");
    project.run_check(". --strict").assert_passed(1);
}
