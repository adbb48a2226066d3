//! Flux's Kustomization: the files that it deploys, its edits and its variables.

use super::*;
use crate::support::format_active_entry;

/// The Kustomization `apps` deploys `apps/web.yaml`. The first line of `spec` is line 6 of its file.
fn create_project(image: &str, spec: &str) -> Project {
    let project = Project::with_flux();
    project.write("apps/web.yaml", build_deployment("shop/web", image));
    project.write(
        "clusters/prod/apps.yaml",
        build_kustomization("apps", &format!("path: ./apps\n{spec}")),
    );
    project
}

#[test]
#[ignore = "needs kustomize"]
fn an_empty_kustomization_deploys_nothing() {
    let project = create_project("web:latest", "");
    project.write("apps/kustomization.yaml", "resources:\n  # - web.yaml\n");
    project.run_check(". --strict").assert_passed(0);
}

#[test]
#[ignore = "needs kustomize"]
fn ignored_files_and_json_files_are_not_deployed() {
    let project = create_project("web:1", "");
    project.write(".sourceignore", "draft.yaml\n");
    project.write(
        "apps/draft.yaml",
        build_deployment("shop/draft", "draft:latest"),
    );
    let pod = crate::support::objects::build_deployment("shop", "json", "json:latest");
    project.write("apps/web.json", pod.to_string());
    project.run_check("clusters/prod").assert_passed(1);
}

#[test]
#[ignore = "needs kustomize"]
fn a_generated_kustomization_deploys_a_base_next_to_its_overlay() {
    let project = Project::with_flux();
    project.write(
        "clusters/prod/apps.yaml",
        build_kustomization("apps", "path: ./apps"),
    );
    project.write(
        "apps/base/web.yaml",
        build_deployment("shop/web", "web:latest"),
    );
    project.write("apps/base/kustomization.yaml", "resources: [web.yaml]");
    project.write(
        "apps/prod/kustomization.yaml",
        indoc! {"
        resources: [../base]
        namePrefix: prod-
        images: [{name: web, newTag: v1}]
    "},
    );
    project.run_check(".").assert_refused(2, WEB_REFUSED);
}

#[test]
#[ignore = "needs kustomize"]
fn images_pin_a_floating_manifest() {
    let project = create_project("web", "images: [{name: web, newTag: v1}]");
    project.run_check(". --strict").assert_passed(1);
}

#[test]
#[ignore = "needs kustomize"]
fn a_floating_images_entry_is_located_in_the_kustomization() {
    let project = create_project("web:1", "images:\n  - name: web\n    newTag: latest");
    project
        .run_check(".")
        .assert_refused(1, WEB_REFUSED)
        .assert_locations(&["clusters/prod/apps.yaml:8"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_patch_sets_the_image() {
    let project = create_project(
        "web:1",
        indoc! {"
        patches:
          - target: {kind: Deployment}
            patch: |
              - op: replace
                path: /spec/template/spec/containers/0/image
                value: web:latest
    "},
    );
    project
        .run_check(".")
        .assert_refused(1, WEB_REFUSED)
        .assert_locations(&["clusters/prod/apps.yaml:11"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_component_adds_a_workload() {
    let project = create_project("web:1", "components: [../components/cache]");
    project.write(
        "components/cache/cache.yaml",
        build_deployment("shop/cache", "cache:latest"),
    );
    project.write(
        "components/cache/kustomization.yaml",
        indoc! {"
        apiVersion: kustomize.config.k8s.io/v1alpha1
        kind: Component
        resources: [cache.yaml]
    "},
    );
    project
        .run_check(".")
        .assert_refused(2, &["shop/deployment/cache cache:latest"]);
}

#[test]
#[ignore = "needs kustomize"]
fn namespace_prefix_and_suffix_replace_those_in_the_file() {
    let project = create_project(
        "web:latest",
        "targetNamespace: pay\nnamePrefix: new-\nnameSuffix: -eu",
    );
    project.write(
        "apps/kustomization.yaml",
        "resources: [web.yaml]\nnamespace: old\nnamePrefix: old-",
    );
    project
        .run_check(".")
        .assert_refused(1, &["pay/deployment/new-web-eu web:latest"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_config_map_variable_overrides_the_default() {
    let project = create_project(
        "web:${TAG:=1}",
        "postBuild: {substituteFrom: [{kind: ConfigMap, name: variables}]}",
    );
    project.write(
        "clusters/prod/variables.yaml",
        build_object(
            "v1",
            "ConfigMap",
            "flux-system/variables",
            "data:\n  TAG: latest",
        ),
    );
    project
        .run_check(".")
        .assert_refused(1, WEB_REFUSED)
        .assert_locations(&["clusters/prod/variables.yaml:5"]);
}

#[test]
#[ignore = "needs kustomize"]
fn variables_expand_in_names() {
    let project = create_project("web:1", "postBuild: {substitute: {TEAM: shop, APP: web}}");
    project.write(
        "apps/web.yaml",
        build_deployment("${TEAM}/${APP}", "web:latest"),
    );
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs kustomize"]
fn variable_operators_follow_flux() {
    let project = create_project(
        "web:${UNSET=latest}",
        "postBuild: {substitute: {EMPTY: '', LONG: latest-1}}",
    );
    project.write_objects(
        "apps/operators.yaml",
        &[
            build_deployment("shop/empty", "web:${EMPTY:-1}"),
            build_deployment("shop/substring", "web:${LONG:0:6}"),
        ],
    );
    project
        .run_check(".")
        .assert_refused(3, &["shop/deployment/substring web:latest", WEB_REFUSED[0]]);
}

#[test]
#[ignore = "needs kustomize"]
fn an_annotation_disables_substitution() {
    let project = create_project("web:${TAG}", "postBuild: {substitute: {TAG: latest}}");
    project.replace_text(
        "apps/web.yaml",
        "metadata: {",
        "metadata: {annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}, ",
    );
    project
        .run_check(".")
        .assert_passed(1)
        .assert_unjudged("unresolved-image", "web");
}

#[test]
#[ignore = "needs kustomize"]
fn an_unknown_field_is_named() {
    let project = create_project("web:1", "imageRewrites: []");
    project
        .run_check(".")
        .assert_passed(1)
        .assert_unjudged("not-applied", "imageRewrites");
}

#[test]
#[ignore = "needs kustomize"]
fn clusters_with_the_same_object_names_keep_their_own_variables() {
    let project = Project::new();
    project.write(
        "polexc.yaml",
        indoc! {"
        clusters:
          prod: {from: [clusters/prod]}
          staging: {from: [clusters/staging]}
    "},
    );
    project.write("apps/web.yaml", build_deployment("shop/web", "web:${TAG}"));
    for (cluster, tag) in [("prod", "v1"), ("staging", "latest")] {
        project.bootstrap_flux(cluster);
        project.write_objects(&format!("clusters/{cluster}/apps.yaml"), &[
            build_kustomization("apps", "path: ./apps\npostBuild: {substituteFrom: [{kind: ConfigMap, name: variables}]}"),
            build_object("v1", "ConfigMap", "flux-system/variables", &format!("data: {{TAG: {tag}}}")),
        ]);
    }
    project.write(
        "exceptions.txt",
        format_active_entry("staging/shop", "deployment/web"),
    );
    project.run_check("--strict").assert_passed(2);
    project.replace_text("exceptions.txt", "staging/", "prod/");
    project
        .run_check("")
        .assert_refused(2, WEB_REFUSED)
        .assert_locations(&["clusters/staging/apps.yaml:12"]);
}

#[test]
#[ignore = "needs kustomize"]
fn clusters_without_settings_keep_their_own_variables() {
    let project = Project::new();
    project.write("apps/web.yaml", build_deployment("shop/web", "${IMAGE}"));
    for cluster in ["prod", "staging"] {
        project.bootstrap_flux(cluster);
        project.write_objects(&format!("clusters/{cluster}/apps.yaml"), &[
            build_kustomization("apps", "path: ./apps\npostBuild: {substituteFrom: [{kind: ConfigMap, name: variables}]}"),
            build_object("v1", "ConfigMap", "flux-system/variables", &format!("data: {{IMAGE: {cluster}}}")),
        ]);
    }
    project.run_check(".").assert_refused(
        2,
        &["shop/deployment/web prod", "shop/deployment/web staging"],
    );
}

#[test]
#[ignore = "needs kustomize"]
fn kustomizations_that_deploy_each_other_are_rendered_once() {
    let project = create_project("web:latest", "");
    project.write(
        "apps/cycle.yaml",
        build_kustomization("cycle", "path: ./clusters/prod"),
    );
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}
