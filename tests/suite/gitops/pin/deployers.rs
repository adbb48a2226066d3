//! Edits in the objects of Flux and Argo CD.

use super::*;

fn build_application(name: &str, source: &str) -> String {
    let spec = format!(
        "destination: {{namespace: shop}}\nsource:\n  repoURL: $REMOTE_URL\n  {}",
        source.replace('\n', "\n  ")
    );
    build_resource(
        "argoproj.io/v1alpha1",
        "Application",
        &format!("argocd/{name}"),
        &spec,
    )
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn a_generated_config_map_of_values_and_a_flux_variable_are_edited_in_place() {
    let project = Project::with_flux();
    project.write_chart("charts/web", "1");
    let kustomizations = [
        build_kustomization(
            "api",
            "path: ./api\npostBuild:\n  substitute:\n    API: latest",
        ),
        build_kustomization("release", "path: ./release"),
    ];
    project.write_objects("clusters/prod/apps.yaml", &kustomizations);
    project.write("api/api.yaml", build_deployment("shop/api", "web:${API}"));
    project.write(
        "release/a.yaml",
        build_local_release("a", "valuesFrom: [{kind: ConfigMap, name: values}]"),
    );
    project.write("release/values.yaml", "image:\n  tag: latest # ours\n");
    project.write("release/names.yaml", "nameReference: [{kind: ConfigMap, fieldSpecs: [{kind: HelmRelease, path: spec/valuesFrom/name}]}]");
    let generator = "configMapGenerator: [{name: values, namespace: shop, files: [values.yaml]}]";
    project.write(
        "release/kustomization.yaml",
        format!("resources: [a.yaml]\nconfigurations: [names.yaml]\n{generator}"),
    );
    let expected = [
        "clusters/prod/apps.yaml",
        "-API: latest",
        "+API: 1.2.3@sha256:HEX",
        "release/values.yaml",
        "-tag: latest # ours",
        "+tag: 1.2.3@sha256:HEX # ours",
    ];
    PinProject::new(project).assert_changes("", &expected);
}

#[test]
#[ignore = "needs helm, kustomize and docker-registry"]
fn an_application_is_edited_where_it_sets_its_image() {
    let project = Project::new();
    project.write_chart("charts/web", "latest");
    project.write("base/web.yaml", build_deployment("web", "web:1"));
    project.write("base/kustomization.yaml", "resources: [web.yaml]\n");
    project.write("values/file.yaml", "replicas: 2\n");
    for (name, source) in [
        (
            "file",
            "path: charts/web\nhelm: {valueFiles: [/values/file.yaml]}",
        ),
        (
            "images",
            "path: base\nkustomize:\n  images:\n  - web:latest",
        ),
        (
            "inline",
            "path: charts/web\nhelm:\n  values: |\n    replicas: 2",
        ),
        (
            "parameter",
            "path: charts/web\nhelm:\n  parameters:\n  - name: image.tag\n    value: latest",
        ),
    ] {
        project.write(
            &format!("argocd/{name}.yaml"),
            build_application(name, source),
        );
    }
    let expected = [
        "argocd/images.yaml",
        "-- web:latest",
        "+- web:1.2.3@sha256:HEX",
        "argocd/inline.yaml",
        "+image:",
        "+repository: web",
        "+tag: 1.2.3@sha256:HEX",
        "argocd/parameter.yaml",
        "-value: latest",
        "+value: 1.2.3@sha256:HEX",
        "values/file.yaml",
        "+image:",
        "+repository: web",
        "+tag: 1.2.3@sha256:HEX",
    ];
    PinProject::new(project).assert_changes("", &expected);
}

/// Has an ApplicationSet of `charts/web`, whose `generator` provides `app` and `tag`.
fn create_application_set(generator: &str) -> Project {
    let project = Project::new();
    project.write_chart("charts/web", "1");
    let spec = formatdoc! {"
        generators:
        - {generator}
        template:
          metadata: {{name: '{{{{app}}}}'}}
          spec:
            destination: {{namespace: shop}}
            source:
              repoURL: $REMOTE_URL
              path: charts/web
              helm: {{valuesObject: {{image: {{tag: '{{{{tag}}}}'}}}}}}
    "};
    project.write(
        "set.yaml",
        build_resource(
            "argoproj.io/v1alpha1",
            "ApplicationSet",
            "argocd/apps",
            &spec,
        ),
    );
    project
}

#[test]
#[ignore = "needs helm and docker-registry"]
fn only_the_named_element_of_an_application_set_changes() {
    let elements = (0..8).map(|index| format!("\n    - {{app: app-{index}, tag: latest}}"));
    let project = create_application_set(&format!(
        "list:\n    elements:{}",
        String::from_iter(elements)
    ));
    let expected = [
        "set.yaml",
        "-- {app: app-6, tag: latest}",
        "+- {app: app-6, tag: 1.2.3@sha256:HEX}",
    ];
    PinProject::new(project).assert_changes("shop/deployment/app-6", &expected);
}

#[test]
#[ignore = "needs helm and docker-registry"]
fn only_the_named_file_of_a_git_generator_changes() {
    let project = create_application_set(
        "git: {repoURL: $REMOTE_URL, revision: HEAD, files: [{path: 'apps/*.json'}]}",
    );
    for index in 0..8 {
        project.write(
            &format!("apps/{index}.json"),
            format!("{{\"app\": \"app-{index}\",\n\"tag\": \"latest\"}}\n"),
        );
    }
    let expected = [
        "apps/6.json",
        r#"-"tag": "latest"}"#,
        r#"+"tag": "1.2.3@sha256:HEX"}"#,
    ];
    PinProject::new(project).assert_changes("shop/deployment/app-6", &expected);
}

#[test]
#[ignore = "needs kustomize and docker-registry"]
fn an_input_of_a_resource_set_is_edited() {
    let project = Project::with_flux();
    let spec = indoc! {"
        inputs:
          - {tenant: shop, tag: latest}
          - {tenant: pay, tag: latest}
        resources:
          - apiVersion: apps/v1
            kind: Deployment
            metadata: {name: web, namespace: << inputs.tenant >>}
            spec: {template: {spec: {containers: [{name: app, image: 'web:<< inputs.tag >>'}]}}}
    "};
    let set = build_resource(
        "fluxcd.controlplane.io/v1",
        "ResourceSet",
        "flux-system/tenants",
        spec,
    );
    project.write("clusters/prod/tenants.yaml", set);
    let (changes, _) = PinProject::new(project).run_pin("pay/deployment/web", 0);
    assert_eq!(changes[1], "-- {tenant: pay, tag: latest}");
    assert!(
        changes.len() == 3 && changes[2].contains("1.2.3@sha256:HEX"),
        "{changes:?}"
    );
}

#[test]
#[ignore = "needs kustomize and docker-registry"]
fn a_deployer_of_a_shared_kustomization_gets_its_own_images_entry() {
    let build_flux_object =
        |name: &str| build_kustomization(name, &format!("path: ./base\ntargetNamespace: {name}"));
    let build_argo_object = |name: &str| {
        build_application(name, "path: base")
            .replace("namespace: shop", &format!("namespace: {name}"))
    };
    for (build_deployer, expected) in [
        (
            &build_flux_object as &dyn Fn(&str) -> String,
            &["+images:", "+- name: web", "+newTag: 1.2.3@sha256:HEX"],
        ),
        (
            &build_argo_object,
            &["+kustomize:", "+images:", "+- web=web:1.2.3@sha256:HEX"],
        ),
    ] {
        let project = Project::with_flux();
        project.write("base/web.yaml", build_deployment("web", "web:latest"));
        project.write("base/kustomization.yaml", "resources: [web.yaml]\n");
        for name in ["shop", "pay"] {
            project.write(&format!("clusters/prod/{name}.yaml"), build_deployer(name));
        }
        let expected = [&["clusters/prod/pay.yaml"], &expected[..]].concat();
        PinProject::new(project).assert_changes("pay/deployment/web", &expected);
    }
}
