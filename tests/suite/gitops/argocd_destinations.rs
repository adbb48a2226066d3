//! Applications whose destination the settings do not list.

use super::*;

fn create_project(destinations: &[&str]) -> Project {
    let project = Project::new();
    project.write(
        "polexc.yaml",
        "clusters: {hub: {from: [argocd]}, live: {}}\n",
    );
    project.write("web/web.yaml", build_deployment("shop/web", "web:latest"));
    for (index, destination) in destinations.iter().enumerate() {
        let spec =
            format!("destination: {{{destination}}}\nsource: {{repoURL: $REMOTE_URL, path: web}}");
        let application = build_resource(
            "argoproj.io/v1alpha1",
            "Application",
            &format!("argocd/web-{index}"),
            &spec,
        );
        project.write(&format!("argocd/web-{index}.yaml"), application);
    }
    project
}

#[test]
fn an_unlisted_destination_is_an_error_for_one_cluster() {
    let project = create_project(&["name: prod"]);
    project.run_polexc("check").assert_exit_code(1);
    project
        .run_polexc("check --cluster-name live")
        .assert_exit_code(2)
        .assert_stderr_contains(&["its destination \"prod\""]);
}

#[test]
fn init_drafts_one_valid_line_for_a_url_or_for_several_destinations() {
    for destinations in [
        &["server: 'https://prod.example'"][..],
        &["name: live", "name: staging"],
    ] {
        let project = create_project(destinations);
        project
            .run_polexc("init --from argocd --write")
            .assert_success();
        assert_eq!(
            project.run_shell("grep -v '^#' exceptions.txt | cut -d'|' -f1"),
            "shop\n"
        );
        project.run_polexc("check").assert_success();
    }
}
