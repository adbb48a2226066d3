//! Argo CD's Application and ApplicationSet.

use super::*;
use crate::support::{format_active_entry, git_server::GitServer};

const APPLICATION_FILE: &str = "argocd/web.yaml";

/// Builds an Application whose destination is the namespace `shop`.
fn build_application(name: &str, spec: &str) -> String {
    let spec = format!("destination: {{name: in-cluster, namespace: shop}}\n{spec}");
    build_resource(
        "argoproj.io/v1alpha1",
        "Application",
        &format!("argocd/{name}"),
        &spec,
    )
}

fn build_application_set(spec: &str) -> String {
    build_resource(
        "argoproj.io/v1alpha1",
        "ApplicationSet",
        "argocd/apps",
        spec,
    )
}

/// The Application `web` has this repository as its source, with the further fields in `source`.
fn create_project(source: &str) -> Project {
    let project = Project::new();
    let spec = format!(
        "source:\n  repoURL: $REMOTE_URL\n  {}",
        source.replace('\n', "\n  ")
    );
    project.write(APPLICATION_FILE, build_application("web", &spec));
    project
}

#[test]
#[ignore = "needs helm"]
fn an_application_that_a_chart_renders_is_followed() {
    let project = create_project("path: charts/apps");
    project.write_chart("charts/web", "latest");
    project.write(
        "charts/apps/Chart.yaml",
        "apiVersion: v2\nname: apps\nversion: 1.0.0",
    );
    project.write("charts/apps/values.yaml", "tag: v1");
    project.write(
        "charts/apps/templates/child.yaml",
        build_application(
            "child",
            indoc! {"
        source:
          repoURL: $REMOTE_URL
          path: charts/web
          helm:
            values: 'image: {tag: {{ .Values.tag }} }'
    "},
        ),
    );
    project.run_check(". --strict").assert_passed(1);
}

#[test]
#[ignore = "needs helm"]
fn a_list_generator_makes_one_application_for_each_element() {
    let project = Project::new();
    project.write_chart("charts/web", "v1");
    project.write(
        "set.yaml",
        build_application_set(indoc! {"
        generators:
          - list:
              elements:
                - {team: pay, tag: v2}
                - {team: shop, tag: latest}
        template:
          metadata: {name: '{{team}}-web'}
          spec:
            destination: {name: in-cluster, namespace: '{{team}}'}
            source:
              repoURL: $REMOTE_URL
              path: charts/web
              helm: {parameters: [{name: image.tag, value: '{{tag}}'}]}
    "}),
    );
    project
        .run_check(".")
        .assert_refused(2, &["shop/deployment/shop-web web:latest"])
        .assert_locations(&["set.yaml:9"]);
}

#[test]
fn a_matrix_combines_git_directories_with_the_selected_clusters() {
    let project = Project::new();
    project.write(
        "polexc.yaml",
        "clusters:\n  hub: {from: [hub]}\n  prod: {}\n  staging: {}",
    );
    for cluster in ["prod", "staging"] {
        project.write(
            &format!("hub/{cluster}.yaml"),
            formatdoc! {"
            apiVersion: v1
            kind: Secret
            metadata:
              name: {cluster}
              namespace: argocd
              labels: {{argocd.argoproj.io/secret-type: cluster, tier: {cluster}}}
            stringData: {{name: {cluster}, server: '$SERVER_URL/{cluster}'}}
        "},
        );
    }
    project.write("apps/shop/web.yaml", build_deployment("web", "web:latest"));
    project.write(
        "apps/retired/web.yaml",
        build_deployment("web", "web:latest"),
    );
    project.write(
        "hub/set.yaml",
        build_application_set(indoc! {"
        goTemplate: true
        generators:
          - matrix:
              generators:
                - clusters: {selector: {matchLabels: {tier: prod}}}
                - git:
                    repoURL: $REMOTE_URL
                    directories: [{path: apps/*}, {path: apps/retired, exclude: true}]
        template:
          metadata: {name: '{{ .name }}-{{ .path.basename }}'}
          spec:
            destination: {server: '{{ .server }}', namespace: '{{ .path.basename }}'}
            source: {repoURL: '$REMOTE_URL', path: '{{ .path.path }}'}
    "}),
    );
    project.run_check("").assert_refused(1, WEB_REFUSED);
    project.write(
        "exceptions.txt",
        format_active_entry("prod/shop", "deployment/web"),
    );
    project.run_check("").assert_passed(1);
}

#[test]
fn a_generator_that_needs_an_api_is_an_error_until_excluded() {
    let project = Project::new();
    project.write("web.yaml", build_deployment("shop/web", "web:1"));
    project.write(
        "previews.yaml",
        build_application_set(indoc! {"
        generators:
          - pullRequest: {gitea: {api: '$SERVER_URL', owner: shop, repo: web}}
        template:
          metadata: {name: 'preview-{{number}}'}
    "}),
    );
    project
        .run_check(".")
        .assert_error(&["previews.yaml", "pullRequest", "--exclude"]);
    project
        .run_check(". --exclude previews.yaml")
        .assert_passed(1)
        .assert_unjudged("excluded", "previews.yaml");
}

#[test]
fn workloads_belong_to_the_destination_cluster() {
    let project = create_project("path: prod/web");
    project.replace_text(APPLICATION_FILE, "in-cluster", "prod");
    project.write(
        "polexc.yaml",
        "clusters:\n  hub: {from: [argocd]}\n  prod: {from: [prod]}",
    );
    project.write("prod/web/web.yaml", build_deployment("web", "web:latest"));
    project.write(
        "exceptions.txt",
        format_active_entry("prod/shop", "deployment/web"),
    );
    project.run_check("").assert_passed(1);
    project.replace_text("exceptions.txt", "prod/", "hub/");
    project.run_check("").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm"]
fn helm_options_set_the_capabilities() {
    let project =
        create_project("path: chart\nhelm: {kubeVersion: 1.25.0, apiVersions: [example.com/v1]}");
    project.write_chart("chart", "latest");
    project.replace_text(
        "chart/Chart.yaml",
        "name: web",
        "name: web\nkubeVersion: <1.26.0",
    );
    project.write("chart/templates/deployment.yaml", format!("{{{{ if .Capabilities.APIVersions.Has `example.com/v1` }}}}\n{DEPLOYMENT_TEMPLATE}{{{{ end }}}}"));
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm"]
fn a_sync_renders_neither_an_upgrade_nor_a_test_hook() {
    let project = create_project("path: chart");
    project.write_chart("chart", "v1");
    project.write(
        "chart/templates/deployment.yaml",
        build_deployment(
            "web",
            "web:{{ .Release.IsUpgrade | ternary `latest` `v1` }}",
        ),
    );
    project.write("chart/templates/test.yaml", build_hook("smoke", "test"));
    project.run_check(". --strict").assert_passed(1);
}

#[test]
fn directory_options_select_the_files() {
    let project = create_project("path: apps\ndirectory: {recurse: true, exclude: '*draft*'}");
    project.write(
        "apps/nested/web.yaml",
        build_deployment("web", "web:latest"),
    );
    project.write(
        "apps/nested/draft.yaml",
        build_deployment("draft", "draft:latest"),
    );
    project.write(
        "apps/skipped.yaml",
        build_deployment("skipped", "skipped:latest") + "# +argocd:skip-file-rendering\n",
    );
    project.run_check("argocd").assert_refused(1, WEB_REFUSED);
}

#[test]
fn a_symlink_to_a_file_is_followed() {
    let project = create_project("path: apps");
    project.write("common/web.yaml", build_deployment("web", "web:latest"));
    project.run_shell("mkdir apps; ln -s ../common/web.yaml apps/web.yaml");
    project.run_check("argocd").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm"]
fn a_missing_value_file_is_an_error_unless_ignored() {
    let project = create_project(
        "path: chart\nhelm: {valueFiles: [absent.yaml], ignoreMissingValueFiles: false}",
    );
    project.write_chart("chart", "v1");
    project
        .run_check(".")
        .assert_error(&["argocd/application/web", "absent.yaml"]);
    project.replace_text(APPLICATION_FILE, "false", "true");
    project.run_check(". --strict").assert_passed(1);
}

#[test]
#[ignore = "needs helm"]
fn a_chart_at_the_top_level_is_rendered() {
    let project = create_project("path: .\nhelm: {valueFiles: [values-prod.yaml]}");
    project.write_chart(".", "v1");
    project.write("values-prod.yaml", format_values("latest"));
    project
        .run_check(".")
        .assert_refused(1, WEB_REFUSED)
        .assert_locations(&["values-prod.yaml:3"]);
}

#[test]
#[ignore = "needs helm"]
fn an_override_file_changes_the_source() {
    let project = create_project("path: chart");
    project.write_chart("chart", "latest");
    project.write(
        "chart/.argocd-source-web.yaml",
        "helm: {parameters: [{name: image.tag, value: v1}]}",
    );
    project.run_check(". --strict").assert_passed(1);
}

#[test]
#[ignore = "needs kustomize"]
fn kustomize_options_edit_the_kustomization() {
    let project = create_project("path: app\nkustomize: {namePrefix: eu-, images: ['web:latest']}");
    project.write("app/web.yaml", build_deployment("web", "web:1"));
    project.write("app/kustomization.yaml", "resources: [web.yaml]");
    project
        .run_check(".")
        .assert_refused(1, &["shop/deployment/eu-web web:latest"]);
}

#[test]
fn a_source_hydrator_replaces_the_source() {
    let project = Project::new();
    project.write("apps/web.yaml", build_deployment("web", "web:latest"));
    project.write(
        APPLICATION_FILE,
        build_application(
            "web",
            indoc! {"
        sourceHydrator:
          drySource: {repoURL: '$REMOTE_URL', targetRevision: HEAD, path: apps}
          syncSource: {targetBranch: hydrated, path: output}
    "},
        ),
    );
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
fn a_target_revision_is_read_from_git() {
    let project = create_project("path: apps\ntargetRevision: v1");
    project.write("apps/web.yaml", build_deployment("web", "web:latest"));
    project.commit_all();
    project.run_shell("git tag v1");
    project.replace_text("apps/web.yaml", "latest", "v2");
    project.commit_all();
    project.run_check("argocd").assert_refused(1, WEB_REFUSED);
}

#[test]
fn a_local_path_does_not_replace_another_repository() {
    let (project, other) = (Project::new(), GitServer::start());
    other.commit_files(&[("apps/web.yaml", &build_deployment("web", "web:latest"))]);
    project.write("apps/web.yaml", build_deployment("web", "web:1"));
    project.write(
        APPLICATION_FILE,
        build_application(
            "web",
            &format!("source: {{repoURL: '{}', path: apps}}", other.url),
        ),
    );
    project.run_check(".").assert_refused(2, WEB_REFUSED);
}

#[test]
fn the_working_tree_of_a_fork_replaces_its_upstream() {
    let (project, upstream) = (Project::new(), GitServer::start());
    upstream.commit_files(&[("apps/web.yaml", &build_deployment("web", "web:1"))]);
    project.run_shell(&format!("git pull -q {} main", upstream.url));
    project.write(
        APPLICATION_FILE,
        build_application(
            "web",
            &format!("source: {{repoURL: '{}', path: apps}}", upstream.url),
        ),
    );
    project.replace_text("apps/web.yaml", "web:1", "web:latest");
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
fn a_mirror_entry_names_this_repository() {
    let project = create_project("path: apps");
    project.replace_text(APPLICATION_FILE, "gitops.git", "alias.git");
    project.write("polexc.yaml", "mirrors:\n  $SERVER_URL/alias.git: .");
    project.write("apps/web.yaml", build_deployment("web", "web:latest"));
    project.run_check(".").assert_refused(1, WEB_REFUSED);
    assert!(project.server.take_requests().is_empty());
}

#[test]
#[ignore = "needs helm"]
fn parameters_override_inline_values_which_override_value_files() {
    let project = Project::new();
    project.publish_chart("1.0.0", "v1");
    project.write("values/web.yaml", format_values("latest"));
    let inline = "valuesObject: {image: {tag: v2}}";
    let parameter = format!("{inline}, parameters: [{{name: image.tag, value: latest}}]");
    for (name, options) in [("file", ""), ("inline", inline), ("parameter", &parameter)] {
        project.write(
            &format!("argocd/{name}.yaml"),
            build_application(
                name,
                &formatdoc! {"
            sources:
              - {{repoURL: '$REMOTE_URL', ref: config}}
              - repoURL: $SERVER_URL
                chart: web
                targetRevision: 1.0.0
                helm: {{valueFiles: [$config/values/web.yaml], {options}}}
        "},
            ),
        );
    }
    project
        .run_check(".")
        .assert_refused(
            3,
            &[
                "shop/deployment/file web:latest",
                "shop/deployment/parameter web:latest",
            ],
        )
        .assert_locations(&["argocd/parameter.yaml:11", "values/web.yaml:3"]);
}
