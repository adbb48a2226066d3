//! The objects that supply a Flux Kustomization's files, or generate other objects.

use super::*;
use crate::support::{
    git_server::GitServer, http_server::build_archive, oci_registry::OciRegistry,
};

#[test]
#[ignore = "needs kustomize"]
fn another_repository_is_read_at_its_tag() {
    let (project, tenant) = (Project::with_flux(), GitServer::start());
    tenant.commit_files(&[(
        "deploy/web.yaml",
        &build_deployment("shop/web", "web:latest"),
    )]);
    tenant.run_git(&["tag", "v1"]);
    tenant.commit_files(&[("deploy/web.yaml", &build_deployment("shop/web", "web:1"))]);
    project.write(
        "deploy/local.yaml",
        build_deployment("shop/local", "local:latest"),
    );
    project.write_objects(
        "clusters/prod/tenant.yaml",
        &[
            build_source(
                "GitRepository",
                "flux-system/tenant",
                &format!("url: {}\nref: {{tag: v1}}", tenant.url),
            ),
            build_kustomization(
                "tenant",
                "path: ./deploy\nsourceRef: {kind: GitRepository, name: tenant}",
            ),
        ],
    );
    project
        .run_check("clusters/prod")
        .assert_refused(1, WEB_REFUSED);
}

#[test]
#[ignore = "needs kustomize"]
fn a_git_repository_includes_another() {
    let (project, library) = (Project::with_flux(), GitServer::start());
    project.write("apps/web.yaml", build_deployment("shop/web", "web:1"));
    project.write(
        "clusters/prod/apps.yaml",
        build_kustomization(
            "apps",
            "path: ./apps\nsourceRef: {kind: GitRepository, name: combined}",
        ),
    );
    library.commit_files(&[(
        "deploy/cache.yaml",
        &build_deployment("shop/cache", "cache:latest"),
    )]);
    project.write_objects(
        "clusters/prod/sources.yaml",
        &[
            build_source(
                "GitRepository",
                "flux-system/library",
                &format!("url: {}\nref: {{branch: main}}", library.url),
            ),
            build_source(
                "GitRepository",
                "flux-system/combined",
                indoc! {"
            url: $REMOTE_URL
            ref: {branch: main}
            include:
              - {repository: {name: library}, fromPath: deploy, toPath: apps/library}
        "},
            ),
        ],
    );
    project
        .run_check(".")
        .assert_refused(2, &["shop/deployment/cache cache:latest"]);
}

#[test]
#[ignore = "needs kustomize and docker-registry"]
fn an_oci_artifact_is_deployed() {
    let (project, registry) = (Project::with_flux(), OciRegistry::start());
    let archive = build_archive(&[("web.yaml", &build_deployment("shop/web", "web:latest"))]);
    registry.push_artifact(
        "manifests",
        "stable",
        &[("application/vnd.cncf.flux.content.v1.tar+gzip", &archive)],
    );
    project.write_objects(
        "clusters/prod/apps.yaml",
        &[
            build_source(
                "OCIRepository",
                "flux-system/apps",
                &format!(
                    "url: oci://{}/manifests\nref: {{tag: stable}}",
                    registry.host
                ),
            ),
            build_kustomization("apps", "sourceRef: {kind: OCIRepository, name: apps}"),
        ],
    );
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}

/// The Kustomization `apps` deploys the artifact `web`, which `generator_spec` must define.
fn create_artifact_project(generator_spec: &str) -> Project {
    let project = Project::with_flux();
    project.write("apps/web/web.yaml", build_deployment("web", "web:latest"));
    let spec = formatdoc! {"
        sources:
          - {{alias: repo, kind: GitRepository, name: flux-system}}
        {generator_spec}
    "};
    project.write_objects(
        "clusters/prod/apps.yaml",
        &[
            build_resource(
                "source.extensions.fluxcd.io/v1beta1",
                "ArtifactGenerator",
                "flux-system/apps",
                &spec,
            ),
            build_kustomization(
                "apps",
                "targetNamespace: shop\nsourceRef: {kind: ExternalArtifact, name: web}",
            ),
        ],
    );
    project
}

#[test]
#[ignore = "needs kustomize"]
fn an_artifact_generator_copies_files() {
    let project = create_artifact_project(indoc! {"
        artifacts:
          - name: web
            copy: [{from: '@repo/apps/web/**', to: '@artifact/'}]
    "});
    project
        .run_check(".")
        .assert_refused(1, WEB_REFUSED)
        .assert_locations(&["apps/web/web.yaml:9"]);
}

#[test]
#[ignore = "needs kustomize"]
fn an_artifact_generator_expands_its_path_pattern() {
    let project = create_artifact_project(indoc! {"
        pathPattern: '@repo/apps/{app}'
        artifacts:
          - name: '{app}'
            copy: [{from: '@repo/apps/{app}/**', to: '@artifact/'}]
    "});
    project
        .run_check(". --strict")
        .assert_refused(1, WEB_REFUSED);
}

#[test]
fn a_resource_set_renders_each_input() {
    let project = Project::new();
    project.write(
        "set.yaml",
        build_resource(
            "fluxcd.controlplane.io/v1",
            "ResourceSet",
            "flux-system/tenants",
            indoc! {"
        inputs:
          - {tenant: shop, tag: latest}
          - {tenant: pay, tag: v1}
        resources:
          - apiVersion: apps/v1
            kind: Deployment
            metadata: {name: web, namespace: << inputs.tenant >>}
            spec:
              template:
                spec:
                  containers: [{name: app, image: 'web:<< inputs.tag >>'}]
    "},
        ),
    );
    project.run_check(".").assert_refused(2, WEB_REFUSED);
}

#[test]
#[ignore = "needs kustomize"]
fn a_flux_instance_patches_its_sync() {
    let project = Project::new();
    project.write("apps/web.yaml", build_deployment("shop/web", "web:1"));
    project.write(
        "instance.yaml",
        build_resource(
            "fluxcd.controlplane.io/v1",
            "FluxInstance",
            "flux-system/flux",
            indoc! {"
        sync: {kind: GitRepository, url: '$REMOTE_URL', ref: refs/heads/main, path: apps}
        kustomize:
          patches:
            - target: {kind: Kustomization}
              patch: |
                - op: add
                  path: /spec/images
                  value: [{name: web, newTag: latest}]
    "},
        ),
    );
    project.run_check(".").assert_refused(1, WEB_REFUSED);
}
