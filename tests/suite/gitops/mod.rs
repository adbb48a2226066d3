//! The rendering pipeline, through the CLI, with real renderers and servers on loopback.

mod argocd;
mod argocd_destinations;
mod cache;
mod commands;
mod confinement;
mod errors;
mod examples;
mod flux_helm_release;
mod flux_kustomization;
mod flux_sources;
mod helm;
mod kustomize;
mod pin;

use std::process::Command;

use indoc::{formatdoc, indoc};
use serde_json::Value;

use crate::support::{
    EMPTY_LEDGER, assert_contains_all,
    http_server::{HttpServer, build_chart},
    process::{CommandOutput, get_polexc_path, run_command},
    workdir::Workdir,
};

/// The finding that most tests expect.
const WEB_REFUSED: &[&str] = &["shop/deployment/web web:latest"];

/// The template of every test chart: one Deployment with the release's name.
const DEPLOYMENT_TEMPLATE: &str = indoc! {r#"
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: {{ .Release.Name }}
    spec:
      template:
        spec:
          containers:
            - name: app
              image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
"#};

/// A git repository, with a private cache and home directory next to it.
struct Project {
    /// The parent of the repository. Its other files are outside the repository.
    home: Workdir,
    directory_name: &'static str,
    /// Serves charts. It is also the host of the git remote, for which it answers 404.
    server: HttpServer,
}

impl Project {
    fn new() -> Self {
        let project = Self {
            home: Workdir::new(),
            directory_name: "repository",
            server: HttpServer::start(),
        };
        project.write("exceptions.txt", EMPTY_LEDGER);
        project.home.write(
            ".gitconfig",
            "[user]\nname = test\nemail = test@example.com\n",
        );
        project.run_shell("git init -q -b main; git remote add origin $REMOTE_URL");
        project
    }

    /// Adds the objects of `flux bootstrap`, which deploy `clusters/prod`.
    fn with_flux() -> Self {
        let project = Self::new();
        project.bootstrap_flux("prod");
        project
    }

    fn bootstrap_flux(&self, cluster: &str) {
        self.write_objects(
            &format!("clusters/{cluster}/flux-system/gotk-sync.yaml"),
            &[
                build_source(
                    "GitRepository",
                    "flux-system/flux-system",
                    "url: $REMOTE_URL\nref: {branch: main}",
                ),
                build_kustomization("flux-system", &format!("path: ./clusters/{cluster}")),
            ],
        );
    }

    /// Expands `$REMOTE_URL` and `$SERVER_URL`.
    fn expand_urls(&self, text: &str) -> String {
        text.replace("$REMOTE_URL", "$SERVER_URL/gitops.git")
            .replace("$SERVER_URL", &self.server.url)
    }

    fn write(&self, path: &str, content: impl AsRef<str>) {
        let path = format!("{}/{path}", self.directory_name);
        self.home.write(&path, self.expand_urls(content.as_ref()));
    }

    fn write_objects(&self, path: &str, objects: &[String]) {
        self.write(path, objects.join("---\n"));
    }

    #[track_caller]
    fn replace_text(&self, path: &str, old: &str, new: &str) {
        let text = self.home.read(&format!("{}/{path}", self.directory_name));
        assert_contains_all(&text, &[old]);
        self.write(path, text.replace(old, new));
    }

    /// Writes a chart whose default image is `web:TAG`.
    fn write_chart(&self, directory: &str, tag: &str) {
        self.write(
            &format!("{directory}/Chart.yaml"),
            "apiVersion: v2\nname: web\nversion: 1.0.0\n",
        );
        self.write(&format!("{directory}/values.yaml"), format_values(tag));
        self.write(
            &format!("{directory}/templates/deployment.yaml"),
            DEPLOYMENT_TEMPLATE,
        );
    }

    fn publish_chart(&self, version: &str, tag: &str) {
        self.server
            .add_chart("web", version, &package_chart(version, tag));
    }

    fn build_command(&self, program: &str, arguments: &str) -> Command {
        let mut command = self.home.build_command(program, arguments);
        command
            .current_dir(self.home.path(self.directory_name))
            .env("POLEXC_CACHE_DIR", self.home.path("cache"))
            .env_remove("DOCKER_CONFIG");
        command
    }

    #[track_caller]
    fn run_shell(&self, script: &str) -> String {
        let mut command = self.build_command("bash", "-euo pipefail -c");
        run_command(command.arg(self.expand_urls(script)), "").assert_success()
    }

    #[track_caller]
    fn commit_all(&self) {
        self.run_shell("git add -A; git commit -q -m change");
    }

    #[track_caller]
    fn run_polexc(&self, arguments: &str) -> CommandOutput {
        run_command(&mut self.build_command(&get_polexc_path(), arguments), "")
    }

    fn build_check_command(&self, arguments: &str) -> Command {
        self.build_command(
            &get_polexc_path(),
            &format!("check --format json {arguments}"),
        )
    }

    #[track_caller]
    fn run_check(&self, arguments: &str) -> Report {
        Report::from_command(&mut self.build_check_command(arguments))
    }
}

/// The result of `check --format json`.
#[derive(Debug)]
struct Report {
    output: CommandOutput,
    json: Value,
}

impl Report {
    #[track_caller]
    fn from_command(command: &mut Command) -> Self {
        let output = run_command(command, "");
        Self {
            json: output.parse_json(),
            output,
        }
    }

    /// Returns the sorted results of `format_finding` for the findings whose level is `error`.
    fn list_findings(&self, format_finding: impl Fn(&Value) -> String) -> Vec<String> {
        let findings = self.json["findings"].as_array().unwrap().iter();
        let mut rows = Vec::from_iter(
            findings
                .filter(|it| it["level"] == "error")
                .map(format_finding),
        );
        rows.sort();
        rows
    }

    /// `expected` has a sorted `NAMESPACE/KIND/NAME IMAGE` for each refused image.
    #[track_caller]
    fn assert_refused(self, workload_count: usize, expected: &[&str]) -> Self {
        let refused = self.list_findings(|finding| {
            let [namespace, workload, image] =
                ["namespace", "workload", "image"].map(|key| finding[key].as_str().unwrap());
            format!("{namespace}/{workload} {image}")
        });
        assert_eq!(refused, expected, "{:?}", self.output);
        assert_eq!(self.json["workloads"], workload_count, "{:?}", self.output);
        assert_eq!(
            self.output.exit_code,
            i32::from(!expected.is_empty()),
            "{:?}",
            self.output
        );
        self
    }

    #[track_caller]
    fn assert_passed(self, workload_count: usize) -> Self {
        self.assert_refused(workload_count, &[])
    }

    /// `expected` has a sorted `FILE:LINE` for each refused image.
    #[track_caller]
    fn assert_locations(self, expected: &[&str]) -> Self {
        let locations =
            self.list_findings(|it| format!("{}:{}", it["file"].as_str().unwrap(), it["line"]));
        assert_eq!(locations, expected, "{:?}", self.output);
        self
    }

    /// Expects exit status 2, and each of `substrings` in both `errors` and standard error.
    #[track_caller]
    fn assert_error(self, substrings: &[&str]) -> Self {
        assert_eq!(self.output.exit_code, 2, "{:?}", self.output);
        assert_contains_all(&self.json["errors"].to_string(), substrings);
        assert_contains_all(&self.output.stderr, substrings);
        self
    }

    #[track_caller]
    fn assert_unjudged(self, cause: &str, substring: &str) -> Self {
        let rows = self.json["unjudged"].as_array().unwrap();
        let is_expected =
            |row: &Value| row["cause"] == cause && row["items"].to_string().contains(substring);
        assert!(rows.iter().any(is_expected), "{:?}", self.output);
        self
    }

    #[track_caller]
    fn assert_output_lacks(self, substring: &str) -> Self {
        let CommandOutput { stdout, stderr, .. } = &self.output;
        assert!(
            !stdout.contains(substring) && !stderr.contains(substring),
            "{:?}",
            self.output
        );
        self
    }
}

/// `id` is `NAMESPACE/NAME` or `NAME`. `body` has the fields after `metadata`.
fn build_object(api_version: &str, kind: &str, id: &str, body: &str) -> String {
    let metadata = match id.split_once('/') {
        Some((namespace, name)) => format!("{{name: \"{name}\", namespace: \"{namespace}\"}}"),
        None => format!("{{name: \"{id}\"}}"),
    };
    format!(
        "apiVersion: {api_version}\nkind: {kind}\nmetadata: {metadata}\n{}\n",
        body.trim_end()
    )
}

/// The first line of `spec` is line 5 of the result.
fn build_resource(api_version: &str, kind: &str, id: &str, spec: &str) -> String {
    let spec = spec.replace('\n', "\n  ");
    build_object(api_version, kind, id, &format!("spec:\n  {spec}"))
}

/// The image is on line 9.
fn build_workload(api_version: &str, kind: &str, id: &str, image: &str) -> String {
    let spec = formatdoc! {"
        template:
          spec:
            containers:
              - name: app
                image: {image}
    "};
    build_resource(api_version, kind, id, &spec)
}

fn build_deployment(id: &str, image: &str) -> String {
    build_workload("apps/v1", "Deployment", id, image)
}

/// Builds a Job that is a Helm hook for `event`, with the image `NAME:latest`.
fn build_hook(name: &str, event: &str) -> String {
    build_workload("batch/v1", "Job", name, &format!("{name}:latest")).replace(
        "metadata: {",
        &format!("metadata: {{annotations: {{helm.sh/hook: {event}}}, "),
    )
}

fn build_source(kind: &str, id: &str, spec: &str) -> String {
    build_resource("source.toolkit.fluxcd.io/v1", kind, id, spec)
}

/// Builds a Flux Kustomization in `flux-system`. `sourceRef` defaults to the bootstrap source.
fn build_kustomization(name: &str, spec: &str) -> String {
    let mut spec = spec.trim_end().to_owned();
    if !spec.contains("sourceRef:") {
        spec += "\nsourceRef: {kind: GitRepository, name: flux-system}";
    }
    build_resource(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        &format!("flux-system/{name}"),
        &spec,
    )
}

/// Builds a HelmRelease in `shop`.
fn build_release(name: &str, spec: &str) -> String {
    build_resource(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        &format!("shop/{name}"),
        spec,
    )
}

/// Builds a HelmRelease of this repository's `charts/web`.
fn build_local_release(name: &str, spec: &str) -> String {
    let spec = formatdoc! {"
        {spec}
        chart:
          spec:
            chart: ./charts/web
            sourceRef: {{kind: GitRepository, name: flux-system, namespace: flux-system}}
    "};
    build_release(name, &spec)
}

/// Builds a HelmRelease of the chart `web` in the HelmRepository `shop/vendor`.
fn build_remote_release(name: &str, version: &str, spec: &str) -> String {
    let spec = formatdoc! {r#"
        {spec}
        chart:
          spec:
            chart: web
            version: "{version}"
            sourceRef: {{kind: HelmRepository, name: vendor}}
    "#};
    build_release(name, &spec)
}

fn build_helm_repository(url: &str) -> String {
    build_source("HelmRepository", "shop/vendor", &format!("url: {url}"))
}

/// The tag is on line 3.
fn format_values(tag: &str) -> String {
    format!("image:\n  repository: web\n  tag: \"{tag}\"\n")
}

/// Returns the archive of a chart whose default image is `web:TAG`.
fn package_chart(version: &str, tag: &str) -> Vec<u8> {
    let values = format_values(tag);
    build_chart(
        "web",
        version,
        &[
            ("values.yaml", &values),
            ("templates/deployment.yaml", DEPLOYMENT_TEMPLATE),
        ],
    )
}
