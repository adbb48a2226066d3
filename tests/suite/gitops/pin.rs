//! `pin --write` with each deployer, and a registry on loopback as the mirror of Docker Hub.

mod deployers;

use super::*;
use crate::support::oci_registry::OciRegistry;

/// A project whose registry has `web:latest` as `web:1.2.3`.
struct PinProject {
    project: Project,
    digest: String,
    registry: OciRegistry,
}

impl PinProject {
    fn new(project: Project) -> Self {
        let registry = OciRegistry::start();
        project.write(
            "polexc.yaml",
            format!("mirrors: {{docker.io/: '{}/'}}", registry.host),
        );
        Self {
            project,
            digest: registry.push_build("library/web", &["latest", "1.2.3"]),
            registry,
        }
    }

    /// Commits, pins `targets`, and returns the changed lines of each file without their indentation.
    #[track_caller]
    fn run_pin(&self, targets: &str, exit_code: i32) -> (Vec<String>, CommandOutput) {
        self.project.commit_all();
        let command = format!("pin {targets} --from . --write .");
        let dry_run = self
            .project
            .run_polexc(&format!("{command} --dry-run"))
            .assert_exit_code(exit_code);
        assert_eq!(self.project.run_shell("git status --porcelain"), "");
        let output = self
            .project
            .run_polexc(&command)
            .assert_exit_code(exit_code);
        let changes = self.list_changed_lines(&self.project.run_shell("git diff"));
        assert_eq!(self.list_changed_lines(&dry_run.stdout), changes);
        (changes, output)
    }

    #[track_caller]
    fn assert_changes(&self, targets: &str, expected: &[&str]) {
        assert_eq!(self.run_pin(targets, 0).0, expected);
    }

    fn list_changed_lines(&self, diff: &str) -> Vec<String> {
        let lines = diff
            .lines()
            .filter(|it| it.starts_with(['+', '-']) && !it.starts_with("--- a/"));
        let format_line = |line: &str| match line.strip_prefix("+++ b/") {
            Some(file) => file.to_owned(),
            None => format!("{}{}", &line[..1], line[1..].trim())
                .replace(self.digest.trim_start_matches("sha256:"), "HEX"),
        };
        lines.map(format_line).collect()
    }

    /// Has the HelmRelease `shop/a` of `charts/web`, with `values` and `templates/extra.yaml`.
    fn with_release(values: &str, extra_template: &str) -> Self {
        let project = Project::with_flux();
        project.write_chart("charts/web", "latest");
        project.write("charts/web/values.yaml", format_values("latest") + values);
        project.write("charts/web/templates/extra.yaml", extra_template);
        project.write(
            "clusters/prod/a.yaml",
            build_local_release("a", "interval: 1h"),
        );
        Self::new(project)
    }
}

const ADDED_VALUES: [&str; 5] = [
    "clusters/prod/a.yaml",
    "+values:",
    "+image:",
    "+repository: web",
    "+tag: 1.2.3@sha256:HEX",
];

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn the_command_in_the_refusal_of_a_new_release_makes_the_diff_pass() {
    let PinProject {
        project,
        registry: _registry,
        ..
    } = PinProject::new(Project::with_flux());
    let worker = DEPLOYMENT_TEMPLATE.replace("Name }}", "Name }}-worker");
    let values = format_values("latest");
    let files = [
        ("values.yaml", &*values),
        ("templates/web.yaml", DEPLOYMENT_TEMPLATE),
        ("templates/worker.yaml", &worker),
    ];
    project
        .server
        .add_chart("web", "1.0.0", &build_chart("web", "1.0.0", &files));
    project.write("scope.txt", "bank\n");
    project.commit_all();
    let objects = [
        build_helm_repository("$SERVER_URL"),
        build_remote_release("web", "1.0.0", "interval: 1h"),
    ];
    project.write_objects("clusters/prod/web.yaml", &objects);
    let refusal = project
        .run_polexc("diff HEAD . --scope scope.txt")
        .assert_exit_code(1)
        .stdout;
    let command = refusal.split('`').nth(1).unwrap();
    project
        .run_polexc(command.strip_prefix("polexc ").unwrap())
        .assert_success();
    project
        .run_polexc("diff HEAD . --scope scope.txt")
        .assert_success();
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn an_inherited_tag_is_added_to_the_named_release_only() {
    let fixture = PinProject::with_release("", "");
    fixture.project.write(
        "clusters/prod/b.yaml",
        build_local_release("b", "interval: 1h"),
    );
    fixture.assert_changes("shop/deployment/a", &ADDED_VALUES);
    fixture
        .project
        .run_check(".")
        .assert_refused(2, &["shop/deployment/b web:latest"]);
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn a_random_secret_and_a_valid_derived_label_do_not_block_an_edit() {
    let secret = indoc! {r#"
        apiVersion: v1
        kind: Secret
        metadata:
          name: password
          labels: {version: "{{ .Values.image.tag | splitList "@" | first }}"}
        stringData: {password: "{{ randAlphaNum 20 }}"}
    "#};
    PinProject::with_release("", secret).assert_changes("", &ADDED_VALUES);
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn a_chart_that_parses_the_tag_gets_its_digest_key() {
    let fixture = PinProject::with_release(
        "  sha: ''\n",
        r#"{{ $_ := semver (.Values.image.tag | replace "latest" "9.9.9") }}"#,
    );
    let suffix = ".tag }}{{ with .Values.image.sha }}@sha256:{{ . }}{{ end }}";
    fixture
        .project
        .replace_text("charts/web/templates/deployment.yaml", ".tag }}", suffix);
    fixture.assert_changes(
        "",
        &[
            "clusters/prod/a.yaml",
            "+values:",
            "+image:",
            "+sha: HEX",
            "+tag: \"1.2.3\"",
        ],
    );
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn a_tag_that_a_selector_depends_on_is_pinned_by_a_post_renderer() {
    let objects = indoc! {r#"
        apiVersion: v1
        kind: Pod
        metadata:
          name: backend
          labels: {version: "{{ .Values.image.tag | splitList "@" | first }}"}
        spec: {containers: [{name: app, image: "other:1"}]}
        ---
        apiVersion: v1
        kind: Service
        metadata: {name: backend}
        spec: {selector: {version: latest}}
    "#};
    let expected = [
        "clusters/prod/a.yaml",
        "+postRenderers:",
        "+- kustomize:",
        "+images:",
        "+- name: web",
        "+newTag: 1.2.3@sha256:HEX",
    ];
    PinProject::with_release("", objects).assert_changes("", &expected);
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn a_tag_that_the_schema_rejects_is_not_written() {
    let fixture = PinProject::with_release("", "");
    let schema = r#"{"properties": {"image": {"properties": {"tag": {"pattern": "^[^@]*$"}}}}}"#;
    fixture
        .project
        .write("charts/web/values.schema.json", schema);
    assert_eq!(fixture.run_pin("", 0).0[1], "+postRenderers:");
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn a_subchart_key_is_found_under_its_alias() {
    let fixture = PinProject::with_release("", "");
    let dependency = "{name: web, alias: front, version: 1.0.0, repository: 'file://../web'}";
    fixture.project.write(
        "charts/all/Chart.yaml",
        format!("apiVersion: v2\nname: all\nversion: 1.0.0\ndependencies: [{dependency}]"),
    );
    fixture
        .project
        .replace_text("clusters/prod/a.yaml", "charts/web", "charts/all");
    fixture.assert_changes(
        "",
        &[
            "clusters/prod/a.yaml",
            "+values:",
            "+front:",
            "+image:",
            "+repository: web",
            "+tag: 1.2.3@sha256:HEX",
        ],
    );
}

#[test]
#[ignore = "needs helm and docker-registry"]
fn a_chart_without_a_deployer_gets_its_own_values_edited() {
    let project = Project::new();
    project.write_chart("charts/web", "latest");
    let expected = [
        "charts/web/values.yaml",
        "-tag: \"latest\"",
        "+tag: \"1.2.3@sha256:HEX\"",
    ];
    PinProject::new(project).assert_changes("", &expected);
}

#[test]
#[ignore = "needs helm and docker-registry"]
fn an_image_in_a_template_is_reported_with_its_location() {
    let project = Project::new();
    project.write_chart("charts/web", "1");
    project.write(
        "charts/web/templates/job.yaml",
        build_deployment("job", "web:latest"),
    );
    let (changes, output) = PinProject::new(project).run_pin("", 1);
    assert!(changes.is_empty());
    output.assert_stderr_contains(&["it comes from charts/web/templates/job.yaml:9"]);
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn a_release_that_does_not_render_blocks_only_an_unnamed_selection() {
    let fixture = PinProject::with_release("", "");
    fixture.project.write(
        "clusters/prod/b.yaml",
        build_local_release("b", "interval: 1h").replace("charts/web", "charts/absent"),
    );
    fixture
        .project
        .run_polexc("pin --from . --write .")
        .assert_exit_code(2);
    fixture.assert_changes("shop/deployment/a", &ADDED_VALUES);
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn a_post_renderer_does_not_hide_a_digest_that_reaches_another_image() {
    let template = build_deployment("db", "db:{{ .Values.image.tag }}");
    for commands in [&[""][..], &["shop/deployment/a", "shop/deployment/db"]] {
        let project = PinProject::with_release("", &template);
        project
            .registry
            .push_build("library/db", &["latest", "4.5.6"]);
        commands
            .iter()
            .for_each(|targets| _ = project.run_pin(targets, 0));
        project.project.run_check(".").assert_passed(2);
        let release = project
            .project
            .run_shell("cat clusters/prod/a.yaml charts/web/values.yaml");
        assert!(
            release.contains("postRenderers")
                && !release.contains("tag: 1.2.3")
                && !release.contains("tag: 4.5.6"),
            "{release}"
        );
    }
}

#[test]
#[ignore = "needs docker-registry"]
fn the_offered_command_has_the_flags_of_its_run() {
    let project = PinProject::new(Project::new());
    project
        .registry
        .push_build("library/app", &["main", "2.0.0"]);
    let project = &project.project;
    project.write("web.yaml", build_deployment("web", "app:main"));
    project.write("vendor/web.yaml", build_deployment("web", "app:main"));
    let check = "check . --floating-tag main --default-namespace shop --exclude 'vendor/**'";
    let refusal = project.run_polexc(check).assert_exit_code(1).stdout;
    project
        .run_polexc(refusal.split('`').nth(1).unwrap().trim_prefix("polexc "))
        .assert_success();
    project.run_polexc(check).assert_success();
    assert_eq!(
        project.run_shell("grep -rl sha256 --include '*.yaml'"),
        "web.yaml\n"
    );
    project
        .run_polexc("pin shop/deployment/typo --from . --write .")
        .assert_exit_code(1);
}
