//! `manifests.commands`, and the tools that need an entry there.

use super::*;

const HELMFILE: &str = indoc! {"
    releases:
      - {name: web, namespace: shop, chart: CHART, values: [{image: {tag: latest}}]}
      - {name: web, namespace: pay, chart: CHART, values: [{image: {tag: main}}]}
      - {name: api, chart: CHART, values: [{image: {repository: api}}]}
"};

/// Writes the entry that the only error suggests.
fn accept_example_entry(project: &Project) {
    let report = project.run_check(".").assert_error(&["such as {path: "]);
    let [error] = &report.json["errors"].as_array().unwrap()[..] else {
        panic!("expected one error: {:?}", report.output);
    };
    let (_, rest) = error["cause"]
        .as_str()
        .unwrap()
        .split_once("such as ")
        .unwrap();
    let (entry, _) = rest.split_once("; ").unwrap();
    project.write("polexc.yaml", format!("manifests: {{commands: [{entry}]}}"));
}

#[test]
#[ignore = "needs helmfile and helm"]
fn helmfile_releases_keep_their_namespaces_and_own_their_charts() {
    for (files, chart) in [
        (&["helmfile.yaml"][..], "./charts/web"),
        (&["my stack/helmfile.yaml.gotmpl"], "../charts/web"),
        (
            &["helmfile.d/apps.yaml", "helmfile.d/more.yaml"],
            "../charts/web",
        ),
    ] {
        let project = Project::new();
        project.write_chart("charts/web", "latest");
        project.write(files[0], HELMFILE.replace("CHART", chart));
        for file in &files[1..] {
            project.write(file, "releases: []\n");
        }
        accept_example_entry(&project);
        let mut command = project.build_check_command(". --allow-commands");
        Report::from_command(command.env("HELMFILE_UPGRADE_NOTICE_DISABLED", "true"))
            .assert_refused(3, &["default/deployment/api api:latest", WEB_REFUSED[0]]);
    }
}

fn write_application(project: &Project, options: &str) {
    let spec = format!(
        "destination: {{namespace: shop}}\nsource: {{repoURL: '$REMOTE_URL', path: app, {options}}}"
    );
    let application = build_resource("argoproj.io/v1alpha1", "Application", "argocd/web", &spec);
    project.write("application.yaml", application);
}

#[test]
#[ignore = "needs helm"]
fn the_destination_decides_the_namespace_of_a_plugin_that_runs_helm() {
    let project = Project::new();
    project.write_chart("app", "latest");
    write_application(&project, "plugin: {name: helm}");
    project
        .run_check(".")
        .assert_error(&["plugin needs an entry", "run: [PROGRAM, ARGUMENT]"]);
    let entry = "{path: app, run: [helm, template, web, app, --namespace, other]}";
    project.write("polexc.yaml", format!("manifests: {{commands: [{entry}]}}"));
    project
        .run_check(". --allow-commands")
        .assert_refused(1, WEB_REFUSED);
}

#[test]
fn the_example_entry_for_jsonnet_names_its_file() {
    let project = Project::new();
    project.write("app/web.jsonnet", "{}");
    write_application(&project, "");
    accept_example_entry(&project);
    assert_contains_all(
        &project.run_shell("cat polexc.yaml"),
        &[r#"{path: "./app", run: [jsonnet, "./app/web.jsonnet"]}"#],
    );
}
