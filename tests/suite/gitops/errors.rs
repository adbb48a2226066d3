//! What cannot be rendered fails with its file, its cause and the setting that excludes it.

use tokio::net::TcpSocket;

use super::*;
use crate::support::http_server::HttpResponse;

const RELEASE_FILE: &str = "clusters/prod/web.yaml";

fn create_remote_project() -> Project {
    let project = Project::with_flux();
    project.write_objects(
        RELEASE_FILE,
        &[
            build_helm_repository("$SERVER_URL"),
            build_remote_release("web", "1.x", ""),
        ],
    );
    project
}

#[test]
#[ignore = "needs helm"]
fn a_failing_chart_is_an_error_until_excluded() {
    let project = Project::new();
    project.write_chart("chart", "v1");
    project.write(
        "chart/templates/secret.yaml",
        "{{ required `set the password` .Values.password }}",
    );
    project.write("api.yaml", build_deployment("shop/api", "api:1"));
    let report =
        project
            .run_check(".")
            .assert_error(&["chart/Chart.yaml", "manifests.charts", "--exclude"]);
    report.output.assert_stderr_contains(&["set the password"]);
    project
        .run_check(". --exclude 'chart/**'")
        .assert_passed(1)
        .assert_unjudged("excluded", "chart/**");
}

#[test]
#[ignore = "needs kustomize"]
fn findings_are_reported_next_to_an_error() {
    let project = create_remote_project();
    project.write(
        "clusters/prod/api.yaml",
        build_deployment("shop/api", "api:latest"),
    );
    project
        .run_check(".")
        .assert_error(&[RELEASE_FILE, "shop/helmrelease/web", "404"])
        .assert_locations(&["clusters/prod/api.yaml:9"]);
}

#[test]
#[ignore = "needs kustomize"]
fn an_unreachable_host_is_one_paragraph() {
    // A bound socket that does not listen refuses connections, and reserves its port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let host = socket.local_addr().unwrap().to_string();
    let project = Project::with_flux();
    project.write_objects(
        RELEASE_FILE,
        &[
            build_helm_repository(&format!("http://{host}")),
            build_remote_release("api", "1.x", ""),
            build_remote_release("web", "2.x", ""),
            build_source(
                "OCIRepository",
                "shop/cache",
                &format!("url: oci://{host}/cache"),
            ),
            build_release("cache", "chartRef: {kind: OCIRepository, name: cache}"),
        ],
    );
    let report = project.run_check(".").assert_error(&[
        &host,
        "helmrelease/api",
        "helmrelease/cache",
        "helmrelease/web",
    ]);
    assert_eq!(
        report.output.stderr.matches("cannot render").count(),
        1,
        "{}",
        report.output.stderr
    );
}

#[test]
#[ignore = "needs kustomize"]
fn a_range_without_a_version_is_an_error() {
    let project = create_remote_project();
    project.publish_chart("2.0.0", "v1");
    project
        .run_check(".")
        .assert_error(&["shop/helmrelease/web", "1.x"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_corrupt_archive_is_an_error_and_is_not_cached() {
    let (project, archive) = (create_remote_project(), package_chart("1.0.0", "v1"));
    project.server.add_chart("web", "1.0.0", &archive);
    project
        .server
        .set_response("/web-1.0.0.tgz", HttpResponse::new(200, &archive[..40]));
    project
        .run_check(".")
        .assert_error(&["shop/helmrelease/web", "digest"]);
    project.server.set_file("/web-1.0.0.tgz", archive);
    project.run_check(".").assert_passed(1);
}

#[test]
#[ignore = "needs kustomize"]
fn a_missing_source_object_is_named() {
    let project = Project::with_flux();
    project.write(RELEASE_FILE, build_remote_release("web", "1.x", ""));
    project
        .run_check(".")
        .assert_error(&[RELEASE_FILE, "shop/helmrepository/vendor"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_missing_path_is_named() {
    let project = Project::with_flux();
    project.write(
        "clusters/prod/apps.yaml",
        build_kustomization("apps", "path: ./absent"),
    );
    project
        .run_check(".")
        .assert_error(&["flux-system/kustomization/apps", "absent does not exist"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_cycle_of_bases_is_an_error() {
    let project = Project::new();
    project.write("first/kustomization.yaml", "resources: [../second]");
    project.write("second/kustomization.yaml", "resources: [../first]");
    let report = project.run_check(".").assert_error(&["kustomization.yaml"]);
    report.output.assert_stderr_contains(&["cycle"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_git_repository_that_includes_itself_is_an_error() {
    let project = Project::with_flux();
    project.write_objects(
        "clusters/prod/apps.yaml",
        &[
            build_source(
                "GitRepository",
                "flux-system/apps",
                "url: $REMOTE_URL\ninclude: [{repository: {name: apps}}]",
            ),
            build_kustomization("apps", "sourceRef: {kind: GitRepository, name: apps}"),
        ],
    );
    project
        .run_check(".")
        .assert_error(&["cycle", "flux-system/apps"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_renderer_message_is_in_no_published_format() {
    let project = Project::new();
    project.write(
        "app/kustomization.yaml",
        indoc! {"
        secretGenerator:
          - name: database
            literals: [password=canary-secret, malformed]
    "},
    );
    for format in ["github", "json", "sarif"] {
        let output = project
            .run_polexc(&format!("check . --format {format}"))
            .assert_exit_code(2)
            .assert_stderr_contains(&["malformed"]);
        assert_contains_all(&output.stdout, &["app/kustomization.yaml"]);
        assert!(!output.stdout.contains("canary-secret"), "{output:?}");
    }
}

#[test]
fn a_missing_renderer_is_named() {
    let project = Project::new();
    project.write_chart("chart", "v1");
    project.run_shell("mkdir ../bin; ln -s $(command -v git) ../bin/git");
    let mut command = project.build_check_command(".");
    Report::from_command(command.env("PATH", project.home.path("bin")))
        .assert_error(&["helm on PATH"]);
}

#[test]
fn a_cluster_without_manifests_is_an_error() {
    let project = Project::new();
    project.write("polexc.yaml", "clusters:\n  prod: {from: [clusters/prod]}");
    project.write("clusters/prod/README.md", "No manifests.");
    project
        .run_polexc("check")
        .assert_exit_code(2)
        .assert_stderr_contains(&["clusters/prod"]);
}

#[test]
fn an_invalid_reference_with_a_digest_is_an_error() {
    let project = Project::new();
    project.write(
        "web.yaml",
        build_deployment("shop/web", &format!("web:1:2@sha256:{}", "a".repeat(64))),
    );
    project
        .run_check(".")
        .assert_error(&["web.yaml", "web:1:2"]);
}

#[test]
fn an_unparsable_file_that_is_no_manifest_is_skipped() {
    let project = Project::new();
    project.write("web.yaml", build_deployment("shop/web", "web:1"));
    project.write(
        "playbook.yaml",
        "{% for host in hosts %}\n- name: {{ host }}: [\n",
    );
    project.run_check(". --strict").assert_passed(1);
}

#[test]
fn annotation_paths_start_at_the_git_top_level() {
    let project = Project::new();
    project.write(
        "deploy/apps/web.yaml",
        build_deployment("shop/web", "web:latest"),
    );
    let mut command = project.build_command(
        &get_polexc_path(),
        "check . --format github --ledger ../exceptions.txt",
    );
    command.current_dir(project.home.path("repository/deploy"));
    let output = run_command(&mut command, "").assert_exit_code(1);
    assert_contains_all(&output.stdout, &["file=deploy/apps/web.yaml,line=9"]);
}

#[test]
fn the_environment_of_a_git_hook_does_not_hide_a_tracked_file() {
    let project = Project::new();
    project.write(
        "apps/build/web.yaml",
        build_deployment("shop/web", "web:latest"),
    );
    project.commit_all();
    project.write(".gitignore", "build/\n");
    let mut command = project.build_check_command("apps");
    command.env("GIT_DIR", project.home.path("repository/.git"));
    Report::from_command(&mut command).assert_refused(1, &["shop/deployment/web web:latest"]);
}
