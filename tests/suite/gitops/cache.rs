//! The render cache: hits, invalidation, and concurrent and killed runs.

use std::{fs, thread, time::Instant};

use super::*;
use crate::support::process::Daemon;

const RELEASE_FILE: &str = "clusters/prod/web.yaml";
const TEMPLATE_FILE: &str = "charts/web/templates/deployment.yaml";

fn create_local_project(tag: &str) -> Project {
    let project = Project::with_flux();
    project.write_chart("charts/web", tag);
    project.write(RELEASE_FILE, build_local_release("web", "values: {}"));
    project
}

fn create_remote_project(tag: &str) -> Project {
    let project = Project::with_flux();
    project.publish_chart("1.0.0", tag);
    project.write_objects(
        RELEASE_FILE,
        &[
            build_helm_repository("$SERVER_URL"),
            build_remote_release("web", "1.x", ""),
        ],
    );
    project
}

/// Each run of Helm on this chart reports a different image.
fn create_random_project() -> Project {
    let project = create_local_project("latest");
    project.replace_text(
        TEMPLATE_FILE,
        ".Values.image.repository",
        "randAlpha 16 | lower",
    );
    project
}

/// Returns the exit status, the output and the cache's inodes. Each render writes a new inode.
fn capture_run(project: &Project) -> (i32, String, String) {
    let output = project.run_check(".").output;
    let inodes = project.run_shell("find ../cache -type f -exec ls -i {} + | sort");
    (output.exit_code, output.stdout, inodes)
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_cached_run_repeats_the_cold_result_without_rendering() {
    let project = create_random_project();
    let cold = capture_run(&project);
    assert_eq!(cold.0, 1, "{cold:?}");
    assert_eq!(capture_run(&project), cold);
    fs::remove_dir_all(project.home.path("cache")).unwrap();
    assert_ne!(capture_run(&project).1, cold.1);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_moved_repository_is_not_rendered_again() {
    let mut project = create_random_project();
    let cold = capture_run(&project);
    assert_eq!(cold.0, 1, "{cold:?}");
    fs::rename(project.home.path("repository"), project.home.path("moved")).unwrap();
    project.directory_name = "moved";
    assert_eq!(capture_run(&project), cold);
}

/// Fills the cache, then expects the edit of `path` to make the image float.
#[track_caller]
fn assert_edit_invalidates(project: &Project, path: &str, old: &str, new: &str) {
    project.run_check(".").assert_passed(1);
    project.replace_text(path, old, new);
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_template_is_an_input() {
    assert_edit_invalidates(
        &create_local_project("v1"),
        TEMPLATE_FILE,
        ".Values.image.tag",
        "`latest`",
    );
}

#[test]
#[ignore = "needs helm and kustomize"]
fn default_values_are_an_input_even_with_the_same_size() {
    assert_edit_invalidates(
        &create_local_project("v1.0.0"),
        "charts/web/values.yaml",
        "v1.0.0",
        "latest",
    );
}

#[test]
#[ignore = "needs helm and kustomize"]
fn inline_values_are_an_input() {
    assert_edit_invalidates(
        &create_local_project("v1"),
        RELEASE_FILE,
        "{}",
        "{image: {tag: latest}}",
    );
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_symlinked_chart_file_is_an_input() {
    let project = create_local_project("v1");
    project.write("common/tag.txt", "v1");
    project.run_shell("ln -s ../../common/tag.txt charts/web/tag.txt");
    project.replace_text(TEMPLATE_FILE, ".Values.image.tag", ".Files.Get `tag.txt`");
    assert_edit_invalidates(&project, "common/tag.txt", "v1", "latest");
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_referenced_config_map_is_an_input() {
    let project = create_local_project("v1");
    project.replace_text(
        RELEASE_FILE,
        "values: {}",
        "valuesFrom: [{kind: ConfigMap, name: tags}]",
    );
    project.write(
        "clusters/prod/tags.yaml",
        build_object(
            "v1",
            "ConfigMap",
            "shop/tags",
            "data: {values.yaml: 'image: {tag: v2}'}",
        ),
    );
    assert_edit_invalidates(&project, "clusters/prod/tags.yaml", "v2", "latest");
}

#[test]
#[ignore = "needs kustomize"]
fn a_patch_in_a_base_is_an_input() {
    let project = Project::new();
    project.write("base/web.yaml", build_deployment("shop/web", "web:v1"));
    project.write("base/patch.yaml", build_deployment("shop/web", "web:v2"));
    project.write(
        "base/kustomization.yaml",
        "resources: [web.yaml]\npatches: [{path: patch.yaml}]",
    );
    project.write("prod/kustomization.yaml", "resources: [../base]");
    assert_edit_invalidates(&project, "base/patch.yaml", "v2", "latest");
}

#[test]
#[ignore = "needs kustomize"]
fn a_new_file_in_a_deployed_directory_is_an_input() {
    let project = Project::with_flux();
    project.run_check(".").assert_passed(0);
    project.write(
        "clusters/prod/web.yaml",
        build_deployment("shop/web", "web:latest"),
    );
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs kustomize"]
fn a_remote_file_is_an_input() {
    let project = Project::new();
    project.write(
        "app/kustomization.yaml",
        "resources:\n  - $SERVER_URL/web.yaml",
    );
    project
        .server
        .set_file("/web.yaml", build_deployment("shop/web", "web:v1"));
    project.run_check(".").assert_passed(1);
    project
        .server
        .set_file("/web.yaml", build_deployment("shop/web", "web:latest"));
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
fn the_renderer_version_is_an_input() {
    let project = Project::new();
    project.write_chart("chart", "v1");
    let path = format!(
        "{}:{}",
        project.home.path("tools/bin").display(),
        std::env::var("PATH").unwrap()
    );
    for (tag, expected) in [("v1", &[][..]), ("latest", WEB_REFUSED)] {
        // The stub prints the same text for `helm version` and for `helm template`.
        project.home.write(
            "tools/bin/helm",
            format!(
                "#!/bin/sh\necho '{}'\n",
                build_deployment("shop/web", &format!("web:{tag}"))
            ),
        );
        project.run_shell("chmod +x ../tools/bin/helm");
        Report::from_command(project.build_check_command(".").env("PATH", &path))
            .assert_refused(1, expected);
    }
}

#[test]
#[ignore = "needs helm and kustomize"]
fn an_offline_run_uses_the_last_resolution_without_a_request() {
    let project = create_remote_project("v1");
    project.run_check(".").assert_passed(1);
    project.publish_chart("1.1.0", "latest");
    project.server.take_requests();
    project.run_check(". --offline").assert_passed(1);
    assert!(project.server.take_requests().is_empty());
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn concurrent_cold_runs_share_a_cache() {
    let project = create_remote_project("latest");
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| project.run_check(".").assert_refused(1, WEB_REFUSED));
        }
    });
    project
        .run_check(". --offline")
        .assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn killed_runs_leave_a_cache_that_gives_the_cold_result() {
    let seed = std::env::var("SEED").map_or(1, |it| it.parse().expect("SEED is not a u64"));
    let mut random = fastrand::Rng::with_seed(seed);
    let project = create_remote_project("latest");
    let run_check = || {
        let output = project.run_check(".").output;
        (output.exit_code, output.stdout)
    };
    let start = Instant::now();
    let expected = run_check();
    let cold_duration = start.elapsed();
    assert_eq!(expected.0, 1, "{}", expected.1);
    for round in 0..12 {
        // A renderer of a killed run can still write to the old cache.
        fs::rename(
            project.home.path("cache"),
            project.home.path(&format!("cache-{round}")),
        )
        .unwrap();
        let (delay, has_peer) = (cold_duration.mul_f64(random.f64()), round % 2 == 0);
        let context = format!("SEED={seed}, round {round}, killed after {delay:?}");
        thread::scope(|scope| {
            // Dropping it sends SIGKILL. Any moment is valid, so the result does not depend on the delay.
            let victim = Daemon::start(
                &mut project.build_check_command("."),
                &project.home.path("killed.log"),
            );
            if has_peer {
                scope.spawn(|| assert_eq!(run_check(), expected, "{context}"));
            }
            thread::sleep(delay);
            drop(victim);
        });
        assert_eq!(run_check(), expected, "{context}");
    }
}
