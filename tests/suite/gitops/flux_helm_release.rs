//! Flux's HelmRelease: chart sources, values, hooks and post-renderers.

use super::*;
use crate::support::oci_registry::{OciRegistry, REGISTRY_PASSWORD};

const RELEASE_FILE: &str = "clusters/prod/web.yaml";
const SECRET_VALUES: &str = "valuesFrom: [{kind: Secret, name: credentials}]";

/// The release `web` deploys `charts/web`, whose default tag is `tag`.
fn create_project(tag: &str, spec: &str) -> Project {
    let project = Project::with_flux();
    project.write_chart("charts/web", tag);
    project.write(RELEASE_FILE, build_local_release("web", spec));
    project
}

fn write_config_map(project: &Project, name: &str, data: &str) {
    let object = build_object(
        "v1",
        "ConfigMap",
        &format!("shop/{name}"),
        &format!("data:\n  {data}"),
    );
    project.write(&format!("clusters/prod/{name}.yaml"), object);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_deployed_chart_is_not_also_rendered_with_its_defaults() {
    let project = create_project("latest", "values: {image: {tag: v1}}");
    project.run_check(". --strict").assert_passed(1);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn the_release_name_starts_with_the_target_namespace() {
    let project = create_project("latest", "targetNamespace: pay");
    project
        .run_check(".")
        .assert_refused(1, &["pay/deployment/pay-web web:latest"])
        .assert_locations(&["charts/web/values.yaml:3"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn the_highest_version_in_the_range_is_downloaded_once() {
    let project = Project::with_flux();
    for (version, tag) in [("1.9.0", "v1"), ("1.10.0", "latest"), ("2.0.0", "v2")] {
        project.publish_chart(version, tag);
    }
    project.write_objects(
        RELEASE_FILE,
        &[
            build_helm_repository("$SERVER_URL"),
            build_remote_release("web", "1.x", ""),
            build_remote_release("pinned", "^1", "values: {image: {tag: v1}}"),
        ],
    );
    project.run_check(".").assert_refused(2, WEB_REFUSED);
    let paths = Vec::from_iter(project.server.take_requests().into_iter().map(|it| it.path));
    assert_eq!(paths, ["/index.yaml", "/web-1.10.0.tgz"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_chart_reference_names_a_helm_chart() {
    let project = Project::with_flux();
    project.publish_chart("1.0.0", "latest");
    project.write_objects(
        RELEASE_FILE,
        &[
            build_helm_repository("$SERVER_URL"),
            build_source(
                "HelmChart",
                "shop/chart",
                "chart: web\nsourceRef: {kind: HelmRepository, name: vendor}",
            ),
            build_release("web", "chartRef: {kind: HelmChart, name: chart}"),
        ],
    );
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

fn create_oci_project(registry: &OciRegistry) -> Project {
    let project = Project::with_flux();
    project.write_objects(
        RELEASE_FILE,
        &[
            build_source(
                "OCIRepository",
                "shop/chart",
                &format!("url: oci://{}/web\nref: {{semver: 1.x}}", registry.host),
            ),
            build_release("web", "chartRef: {kind: OCIRepository, name: chart}"),
        ],
    );
    project
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn an_oci_range_is_resolved_again_on_each_run() {
    let registry = OciRegistry::start();
    let project = create_oci_project(&registry);
    registry.push_chart("web", "1.0.0", &package_chart("1.0.0", "v1"));
    project.run_check(". --strict").assert_passed(1);
    registry.push_chart("web", "1.1.0", &package_chart("1.1.0", "latest"));
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn an_inline_oci_repository_supplies_the_chart() {
    let (project, registry) = (Project::with_flux(), OciRegistry::start());
    registry.push_chart("web", "1.0.0", &package_chart("1.0.0", "latest"));
    project.write(
        RELEASE_FILE,
        build_release(
            "web",
            &formatdoc! {"
        chart:
          kind: OCIRepository
          spec:
            url: oci://{}/web
            ref: {{tag: 1.0.0}}
    ", registry.host},
        ),
    );
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn a_secured_registry_needs_the_trusted_ca_and_docker_credentials() {
    let registry = OciRegistry::start_secured();
    let project = create_oci_project(&registry);
    registry.push_chart("web", "1.0.0", &package_chart("1.0.0", "latest"));
    let mut command = project.build_check_command(".");
    Report::from_command(&mut command).assert_error(&[&registry.host, "certificate"]);
    command.env("SSL_CERT_FILE", &registry.ca_file);
    Report::from_command(&mut command).assert_error(&["shop/helmrelease/web", "401"]);
    command.env(
        "DOCKER_CONFIG",
        registry.docker_config_path.parent().unwrap(),
    );
    Report::from_command(&mut command)
        .assert_refused(1, WEB_REFUSED)
        .assert_output_lacks(REGISTRY_PASSWORD);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn the_last_values_reference_wins() {
    let project = create_project(
        "v1",
        "valuesFrom: [{kind: ConfigMap, name: first}, {kind: ConfigMap, name: last}]",
    );
    write_config_map(
        &project,
        "first",
        "values.yaml: 'image: {repository: other, tag: v2}'",
    );
    write_config_map(&project, "last", "values.yaml: 'image: {tag: latest}'");
    project
        .run_check(".")
        .assert_refused(1, &["shop/deployment/web other:latest"])
        .assert_locations(&["clusters/prod/last.yaml:5"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn inline_values_override_a_values_reference() {
    let project = create_project(
        "latest",
        "valuesFrom: [{kind: ConfigMap, name: shared}]\nvalues: {image: {tag: v1}}",
    );
    write_config_map(&project, "shared", "values.yaml: 'image: {tag: latest}'");
    project.run_check(". --strict").assert_passed(1);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_target_path_sets_one_value() {
    let project = create_project(
        "v1",
        "valuesFrom: [{kind: ConfigMap, name: tags, valuesKey: web, targetPath: image.tag}]",
    );
    write_config_map(&project, "tags", "web: latest");
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn values_files_replace_the_chart_defaults() {
    let project = create_project("v1", "");
    project.replace_text(
        RELEASE_FILE,
        "chart: ./charts/web",
        "chart: ./charts/web\n      valuesFiles: [values/prod.yaml]",
    );
    project.replace_text(
        "charts/web/templates/deployment.yaml",
        ".tag",
        ".tag | default `latest`",
    );
    project.write("values/prod.yaml", "image: {repository: prod}");
    project
        .run_check(".")
        .assert_refused(1, &["shop/deployment/web prod:latest"]);
}

#[track_caller]
fn assert_secret_is_unknown(project: &Project) {
    project
        .run_check(".")
        .assert_passed(1)
        .assert_unjudged("unknown-value", "credentials");
    project
        .run_polexc("check . --strict")
        .assert_exit_code(1)
        .assert_stderr_contains(&["not judged", "credentials"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_missing_secret_is_unjudged_and_fails_under_strict() {
    assert_secret_is_unknown(&create_project("v1", SECRET_VALUES));
}

#[test]
#[ignore = "needs helm and kustomize"]
fn an_encrypted_secret_is_unjudged_and_fails_under_strict() {
    let project = create_project("v1", SECRET_VALUES);
    project.write(
        "clusters/prod/secret.yaml",
        build_object(
            "v1",
            "Secret",
            "shop/credentials",
            indoc! {"
        stringData:
          values.yaml: ENC[AES256_GCM,data:AAAA,type:str]
        sops: {version: 3.9.0}
    "},
        ),
    );
    assert_secret_is_unknown(&project);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn an_unknown_field_is_named() {
    let project = create_project("v1", "valueOverlays: []");
    project
        .run_check(".")
        .assert_passed(1)
        .assert_unjudged("not-applied", "valueOverlays");
}

fn create_hook_project(event: &str, spec: &str) -> Project {
    let project = create_project("v1", spec);
    project.write("charts/web/templates/hook.yaml", build_hook("hook", event));
    project
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_test_hook_is_deployed_only_if_tests_are_enabled() {
    let project = create_hook_project("test", "test: {enable: false}");
    project.run_check(". --strict").assert_passed(1);
    project.replace_text(RELEASE_FILE, "false", "true");
    project
        .run_check(".")
        .assert_refused(2, &["shop/job/hook hook:latest"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn disable_hooks_applies_only_to_its_own_action() {
    let project = create_hook_project("pre-install", "install: {disableHooks: true}");
    project.write(
        "charts/web/templates/migrate.yaml",
        build_hook("migrate", "pre-upgrade"),
    );
    project
        .run_check(".")
        .assert_refused(2, &["shop/job/migrate migrate:latest"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_job_that_only_an_upgrade_renders_is_judged() {
    let project = create_project("v1", "");
    let job = build_workload("batch/v1", "Job", "migrate", "migrate:latest");
    project.write(
        "charts/web/templates/job.yaml",
        format!("{{{{ if .Release.IsUpgrade }}}}\n{job}{{{{ end }}}}"),
    );
    project
        .run_check(".")
        .assert_refused(2, &["shop/job/migrate migrate:latest"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn post_renderers_run_in_order() {
    let project = create_project(
        "v1",
        indoc! {"
        postRenderers:
          - kustomize: {images: [{name: web, newName: mirror}]}
          - kustomize: {images: [{name: mirror, newTag: latest}]}
    "},
    );
    project
        .run_check(".")
        .assert_refused(1, &["shop/deployment/web mirror:latest"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn hooks_bypass_post_renderers_only_under_nohooks() {
    let project = create_hook_project(
        "pre-install",
        indoc! {"
        postRenderStrategy: combined
        postRenderers:
          - kustomize: {images: [{name: hook, newTag: v1}]}
    "},
    );
    project.run_check(". --strict").assert_passed(2);
    project.replace_text(RELEASE_FILE, "combined", "nohooks");
    project
        .run_check(".")
        .assert_refused(2, &["shop/job/hook hook:latest"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn diff_refuses_a_release_that_gains_a_floating_tag() {
    let project = create_project("v1", "values: {}");
    project.commit_all();
    project.replace_text(RELEASE_FILE, "values: {}", "values: {image: {tag: latest}}");
    let output = project.run_polexc("diff main").assert_exit_code(1);
    assert_contains_all(
        &output.stdout,
        &["REFUSED shop/deployment/web", "web:latest"],
    );
}

#[test]
#[ignore = "needs helm and kustomize"]
fn diff_passes_an_untouched_chart_with_random_output() {
    let project = create_project("latest", "");
    project.replace_text(
        "charts/web/templates/deployment.yaml",
        ".Values.image.repository",
        "randAlpha 16 | lower",
    );
    project.commit_all();
    project.write(
        "clusters/prod/api.yaml",
        build_deployment("shop/api", "api:1"),
    );
    let stdout = project.run_polexc("diff main").assert_success();
    assert!(!stdout.contains("deployment/web"), "{stdout}");
}
