//! Charts: dependencies, capabilities, test hooks and mirrors.

use super::*;

const UMBRELLA_REFUSED: &[&str] = &["shop/deployment/umbrella web:latest"];

/// The chart `charts/web` has no template, and depends on version `1.x` of a published chart.
fn create_umbrella_project() -> Project {
    let project = Project::with_flux();
    project.write(
        "clusters/prod/web.yaml",
        build_local_release("umbrella", ""),
    );
    project.write(
        "charts/web/Chart.yaml",
        indoc! {"
        apiVersion: v2
        name: umbrella
        version: 1.0.0
        dependencies:
          - {name: web, version: 1.x, repository: '$SERVER_URL'}
    "},
    );
    project
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_dependency_is_fetched_without_writing_to_the_repository() {
    let project = create_umbrella_project();
    project.publish_chart("1.0.3", "v1");
    project.write(
        "charts/web/values.yaml",
        "web:\n  image:\n    tag: latest\n",
    );
    project.commit_all();
    project
        .run_check(".")
        .assert_refused(1, UMBRELLA_REFUSED)
        .assert_locations(&["charts/web/values.yaml:3"]);
    assert_eq!(project.run_shell("git status --porcelain --ignored"), "");
}

#[test]
#[ignore = "needs helm and kustomize"]
fn the_lock_file_selects_the_dependency_version() {
    let project = create_umbrella_project();
    project.publish_chart("1.0.0", "latest");
    project.publish_chart("1.1.0", "v1");
    project.run_check(".").assert_passed(1);
    project.write(
        "charts/web/Chart.lock",
        indoc! {"
        dependencies:
          - {name: web, version: 1.0.0, repository: '$SERVER_URL'}
    "},
    );
    project.run_check(".").assert_refused(1, UMBRELLA_REFUSED);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_file_dependency_is_rendered_only_in_its_parent() {
    let project = create_umbrella_project();
    project.write_chart("charts/library", "latest");
    project.replace_text(
        "charts/web/Chart.yaml",
        &project.server.url,
        "file://../library",
    );
    project
        .run_check(".")
        .assert_refused(1, UMBRELLA_REFUSED)
        .assert_locations(&["charts/library/values.yaml:3"]);
}

#[test]
#[ignore = "needs helm"]
fn the_test_hook_of_a_scaffolded_chart_is_a_warning_and_no_debt() {
    let project = Project::new();
    project.run_shell("helm create web");
    let report = project.run_check(".");
    assert_eq!(report.output.exit_code, 0, "{report:?}");
    assert_eq!(report.json["findings"][0]["level"], "warning", "{report:?}");
    assert_contains_all(
        &project.run_polexc("debt --from .").assert_success(),
        &["DEBT 0\n"],
    );
}

/// The chart renders its floating Deployment only if `condition` is true.
fn create_conditional_project(condition: &str) -> Project {
    let project = Project::with_flux();
    project.write_chart("charts/web", "latest");
    project.write(
        "charts/web/templates/deployment.yaml",
        format!("{{{{ if {condition} }}}}\n{DEPLOYMENT_TEMPLATE}{{{{ end }}}}"),
    );
    project.write("clusters/prod/web.yaml", build_local_release("web", ""));
    project
}

#[test]
#[ignore = "needs helm and kustomize"]
fn the_cluster_sets_the_kubernetes_version() {
    let project = create_conditional_project("eq .Capabilities.KubeVersion.Minor `31`");
    project.write(
        "polexc.yaml",
        "clusters:\n  prod: {from: [clusters/prod], kubeVersion: '1.32'}",
    );
    project.run_check("").assert_passed(0);
    project.replace_text("polexc.yaml", "1.32", "1.31");
    project.run_check("").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn the_cluster_sets_the_api_versions() {
    let project = create_conditional_project(".Capabilities.APIVersions.Has `example.com/v1`");
    project.write(
        "polexc.yaml",
        "clusters:\n  prod: {from: [clusters/prod], apiVersions: []}",
    );
    project.run_check("").assert_passed(0);
    project.replace_text("polexc.yaml", "[]", "[example.com/v1]");
    project.run_check("").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_mirror_url_replaces_a_chart_repository() {
    let (project, upstream) = (Project::with_flux(), HttpServer::start());
    project.publish_chart("1.0.0", "latest");
    project.write(
        "polexc.yaml",
        formatdoc! {"
        mirrors:
          {}: $SERVER_URL
    ", upstream.url},
    );
    project.write_objects(
        "clusters/prod/web.yaml",
        &[
            build_helm_repository(&upstream.url),
            build_remote_release("web", "1.0.0", ""),
        ],
    );
    project.run_check(".").assert_refused(1, WEB_REFUSED);
    assert!(upstream.take_requests().is_empty());
}

#[test]
#[ignore = "needs helm"]
fn an_invalid_values_file_is_named() {
    let dir = crate::support::workdir::Workdir::new();
    dir.write_chart("web", "v1");
    dir.write(
        "polexc.yaml",
        "manifests: {charts: [{path: web, values: [prod.txt]}]}\n",
    );
    dir.write("prod.txt", "image:\n\ttag: v2\n");
    dir.run_polexc("check .")
        .assert_exit_code(2)
        .assert_stderr_contains(&["failed to parse prod.txt"]);
}
