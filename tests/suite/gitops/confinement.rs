//! What a renderer can read, request and consume.

use super::*;

const CANARY: &str = "canary-token";
const TEMPLATE_FILE: &str = "chart/templates/deployment.yaml";

fn create_chart_project() -> Project {
    let project = Project::new();
    project.write_chart("chart", "v1");
    project
}

/// The kustomization `app` has a resource outside the repository, whose image is [`CANARY`].
fn create_outside_resource_project() -> Project {
    let project = Project::new();
    project
        .home
        .write("outside/web.yaml", build_deployment("shop/web", CANARY));
    project.write(
        "app/kustomization.yaml",
        "resources: [../../outside/web.yaml]",
    );
    project
}

#[test]
#[ignore = "needs helm"]
fn a_chart_cannot_read_outside_the_repository_through_a_symlink() {
    let project = create_chart_project();
    project.home.write("token", CANARY);
    project.run_shell("ln -s ../../token chart/data");
    project.replace_text(
        TEMPLATE_FILE,
        ".Values.image.repository",
        ".Files.Get `data`",
    );
    project
        .run_check(".")
        .assert_error(&["chart/data", "outside the repository"])
        .assert_output_lacks(CANARY);
}

#[test]
#[ignore = "needs kustomize"]
fn a_kustomization_cannot_read_outside_the_repository() {
    create_outside_resource_project()
        .run_check(".")
        .assert_error(&["app/kustomization.yaml", "--allow-path"])
        .assert_output_lacks(CANARY);
}

#[test]
#[ignore = "needs kustomize"]
fn allow_path_permits_a_directory_for_one_run() {
    let project = create_outside_resource_project();
    project
        .run_check(". --allow-path ../outside")
        .assert_refused(1, &[&format!("shop/deployment/web {CANARY}")]);
    project
        .run_check(".")
        .assert_error(&["--allow-path"])
        .assert_output_lacks(CANARY);
}

#[test]
fn an_application_cannot_deploy_a_path_outside_the_repository() {
    let project = Project::new();
    project
        .home
        .write("outside/web.yaml", build_deployment("shop/web", CANARY));
    project.write(
        "web.yaml",
        build_resource(
            "argoproj.io/v1alpha1",
            "Application",
            "argocd/web",
            "source: {repoURL: '$REMOTE_URL', path: ../outside}",
        ),
    );
    project
        .run_check(".")
        .assert_error(&["argocd/application/web", "outside the repository"])
        .assert_output_lacks(CANARY);
}

#[test]
#[ignore = "needs helm"]
fn a_schema_reference_makes_no_request() {
    let project = create_chart_project();
    project.write(
        "chart/values.schema.json",
        r#"{"$ref": "$SERVER_URL/schema.json"}"#,
    );
    project.run_check(".").assert_passed(1);
    assert!(project.server.take_requests().is_empty());
}

#[test]
#[ignore = "needs kustomize"]
fn a_transformer_path_makes_no_request_offline() {
    let project = Project::new();
    project.write("app/kustomization.yaml", "transformers: [transformer.yaml]");
    project.write(
        "app/transformer.yaml",
        build_object(
            "builtin",
            "PatchTransformer",
            "remote",
            "path: $SERVER_URL/patch.yaml",
        ),
    );
    project
        .run_check(". --offline")
        .assert_error(&["app/kustomization.yaml"]);
    assert!(project.server.take_requests().is_empty());
}

#[test]
fn a_command_runs_only_with_allow_commands() {
    let project = Project::new();
    project
        .home
        .write("output.yaml", build_deployment("shop/web", "web:latest"));
    project.write("jsonnet/main.jsonnet", "{}");
    project.write(
        "polexc.yaml",
        indoc! {"
        manifests:
          commands:
            - path: jsonnet
              run: [sh, -c, 'touch ../marker; cat ../output.yaml']
    "},
    );
    project.run_check(".").assert_error(&["--allow-commands"]);
    assert!(!project.home.path("marker").exists());
    project
        .run_check(". --allow-commands")
        .assert_refused(1, &["shop/deployment/web web:latest"]);
}

#[test]
fn a_fifo_is_an_error_next_to_the_findings_until_excluded() {
    let project = Project::new();
    project.write("web.yaml", build_deployment("shop/web", "web:latest"));
    project.run_shell("mkfifo pipe.yaml");
    project
        .run_check(".")
        .assert_error(&["pipe.yaml", "not a regular file"])
        .assert_locations(&["web.yaml:9"]);
    project
        .run_check(". --exclude pipe.yaml")
        .assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm"]
fn a_fifo_in_a_chart_is_not_opened() {
    let project = create_chart_project();
    project.run_shell("mkfifo chart/templates/NOTES.txt");
    project.run_check(".").assert_passed(1);
}

#[test]
#[ignore = "needs kustomize"]
fn a_fifo_as_a_resource_is_an_error() {
    let project = Project::new();
    project.write("app/kustomization.yaml", "resources: [pipe.yaml]");
    project.run_shell("mkfifo app/pipe.yaml");
    project
        .run_check(".")
        .assert_error(&["app/pipe.yaml", "not a regular file"]);
}

#[test]
fn a_symlink_that_leaves_the_repository_is_an_error_until_excluded() {
    let project = Project::new();
    project.write("web.yaml", build_deployment("shop/web", "web:1"));
    project
        .home
        .write("outside/api.yaml", build_deployment("shop/api", CANARY));
    project.run_shell("ln -s ../outside build-output");
    project
        .run_check(".")
        .assert_error(&["build-output", "--allow-path"])
        .assert_output_lacks(CANARY);
    project
        .run_check(". --exclude build-output")
        .assert_passed(1);
}

/// Creates 2^40 paths from `DIRECTORY/0` to `DIRECTORY/40`.
fn create_symlink_diamond(project: &Project, directory: &str) {
    project.run_shell(&formatdoc! {"
        mkdir -p {directory}/{{0..40}}
        for level in {{0..39}}; do
          ln -s ../$((level + 1)) {directory}/$level/left
          ln -s ../$((level + 1)) {directory}/$level/right
        done
    "});
}

#[test]
fn a_symlink_diamond_is_traversed_once() {
    let project = Project::new();
    create_symlink_diamond(&project, "apps");
    project.write("apps/40/web.yaml", build_deployment("shop/web", "web:1"));
    project.run_check(".").assert_passed(1);
}

#[test]
#[ignore = "needs helm"]
fn a_symlink_diamond_in_a_chart_is_an_error() {
    let project = create_chart_project();
    create_symlink_diamond(&project, "chart/files");
    project
        .run_check(".")
        .assert_error(&["chart/Chart.yaml", "symlinks to directories"]);
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;

    use super::*;
    use crate::support::{process::Daemon, wait_until};

    /// Runs for minutes in constant memory.
    const SLOW_TEMPLATE: &str =
        "{{ $items := until 100000 }}{{ range $items }}{{ range $items }}{{ end }}{{ end }}";

    /// Returns false for a process that has exited, including a zombie.
    fn is_rendering(pid: &str) -> bool {
        fs::read_to_string(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|it| it.contains("\0template\0"))
    }

    fn find_renderer_pid(parent_pid: u32) -> Option<String> {
        let tasks = fs::read_dir(format!("/proc/{parent_pid}/task")).ok()?;
        let children: String = tasks
            .flatten()
            .flat_map(|task| fs::read_to_string(task.path().join("children")))
            .collect();
        children
            .split_whitespace()
            .find(|pid| is_rendering(pid))
            .map(str::to_owned)
    }

    #[test]
    #[ignore = "needs helm"]
    fn sigterm_ends_helm() {
        let project = create_chart_project();
        project.write(TEMPLATE_FILE, SLOW_TEMPLATE);
        let mut polexc = Daemon::start(
            &mut project.build_check_command("."),
            &project.home.path("log"),
        );
        let mut helm_pid = None;
        wait_until("helm template runs", || {
            helm_pid = find_renderer_pid(polexc.pid());
            helm_pid.is_some()
        });
        assert_ne!(polexc.terminate(), 0);
        let helm_pid = helm_pid.unwrap();
        wait_until("helm has exited", || !is_rendering(&helm_pid));
    }

    #[test]
    #[ignore = "needs helm"]
    fn a_render_that_exceeds_its_timeout_is_an_error() {
        let project = create_chart_project();
        project.write(TEMPLATE_FILE, SLOW_TEMPLATE);
        project
            .run_check(". --timeout render=1")
            .assert_error(&["chart/Chart.yaml", "--timeout render="]);
    }

    #[test]
    #[ignore = "needs helm"]
    fn a_chart_that_exceeds_the_memory_limit_is_an_error() {
        let project = create_chart_project();
        project.write(TEMPLATE_FILE, "size: {{ repeat 2000000000 `x` | len }}");
        let report = project.run_check(".").assert_error(&["chart/Chart.yaml"]);
        report.output.assert_stderr_contains(&["memory"]);
    }
}
