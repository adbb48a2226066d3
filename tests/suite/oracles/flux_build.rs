//! Flux Kustomizations, against `flux build kustomization --dry-run`.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{assert_same_images, create_generator, parse_images};
use crate::support::{
    flux::{CLUSTER_DIRECTORY, build_kustomization, format_documents},
    git::Repo,
    repository::format_deployment_yaml,
};

const KUSTOMIZATION_COUNT: usize = 32;
const IMAGE_NAMES: [&str; 3] = ["reg.example/web", "reg.example/job", "reg.example/sidecar"];

#[test]
#[ignore = "needs flux and kustomize"]
fn kustomizations_render_the_same_images_as_flux_build() {
    let (repo, mut random) = (Repo::new(), create_generator());
    let mut expected = Vec::new();
    for index in 0..KUSTOMIZATION_COUNT {
        let (name, path) = (format!("app-{index}"), format!("./apps/app-{index}"));
        write_application(&repo, &mut random, &name, &path);
        let images = parse_images(&repo.run_flux_build(&name, &path));
        assert!(
            images.len() >= 3,
            "flux rendered only {images:?} from {path}"
        );
        expected.extend(images);
    }
    assert_same_images(&repo, &expected);
}

/// Writes the manifests in `path` and their Flux Kustomization. Each of their namespaces starts with `name`.
fn write_application(repo: &Repo, random: &mut Rng, name: &str, path: &str) {
    let has_variables = random.bool();
    write_workloads(repo, random, name, path, has_variables);

    let mut file = json!({"resources": ["web.yaml", "jobs/report.yml", "worker"]});
    let has_file = random.u8(..3) > 0;
    if has_file {
        add_random_fields(repo, random, &mut file, name, "file");
        file["images"] = generate_images(random, "file", &Value::Null);
        if random.bool() {
            file["namespace"] = format!("{name}-file").into();
        }
        repo.write(&format!("{path}/kustomization.yaml"), file.to_string());
    }

    let mut kustomization = build_kustomization(name, path);
    let spec = &mut kustomization["spec"];
    add_random_fields(repo, random, spec, name, "flux");
    spec["images"] = generate_images(random, "flux", &file["images"]);
    if random.bool() {
        spec["targetNamespace"] = format!("{name}-flux").into();
    }
    if has_variables {
        spec["postBuild"] = json!({"substitute": {"REGISTRY": "variable.example", "EMPTY": ""}});
        if random.bool() {
            spec["postBuild"]["substitute"]["TAG"] = "v-variable".into();
        }
    }
    repo.write(
        &format!("{CLUSTER_DIRECTORY}/{name}.yaml"),
        format_documents(&[kustomization]),
    );
}

fn write_workloads(
    repo: &Repo,
    random: &mut Rng,
    namespace: &str,
    path: &str,
    has_variables: bool,
) {
    let mut generate_image = |name: &str| {
        let images = [
            name.to_owned(),
            format!("{name}:v1"),
            format!("{name}:v1@sha256:{:064}", 1),
            format!("{name}:${{TAG:=v-default}}"),
            format!("{name}:${{EMPTY:-v-fallback}}"),
            "${REGISTRY}/other:${TAG:-latest}".to_owned(),
        ];
        images[random.usize(..if has_variables { images.len() } else { 3 })].clone()
    };
    let write_file = |name: &str, content: &str| repo.write(&format!("{path}/{name}"), content);
    let mut format_deployment =
        |name| format_deployment_yaml(namespace, name, &generate_image(IMAGE_NAMES[0]));
    write_file("web.yaml", &format_deployment("web"));
    write_file("worker/worker.yaml", &format_deployment("worker"));
    write_file(
        "worker/kustomization.yaml",
        "resources: [worker.yaml]\nnameSuffix: -base\n",
    );
    // No kustomization lists these two. A generated one includes only `unlisted.yaml`.
    write_file("unlisted.yaml", &format_deployment("unlisted"));
    write_file("worker/unused.yaml", &format_deployment("unused"));
    let pod_spec = json!({
        "initContainers": [{"name": "init", "image": generate_image(IMAGE_NAMES[2])}],
        "containers": [{"name": "app", "image": generate_image(IMAGE_NAMES[1])}],
    });
    let cron_job = json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report", "namespace": namespace},
        "spec": {"schedule": "@daily", "jobTemplate": {"spec": {"template": {"spec": pod_spec}}}},
    });
    write_file("jobs/report.yml", &format_documents(&[cron_job]));
}

/// Adds fields that a kustomization file and a Flux Kustomization share. Each value contains `origin`.
fn add_random_fields(repo: &Repo, random: &mut Rng, fields: &mut Value, name: &str, origin: &str) {
    if random.bool() {
        fields["namePrefix"] = format!("{origin}-").into();
    }
    if random.bool() {
        fields["nameSuffix"] = format!("-{origin}").into();
    }
    if random.bool() {
        fields["patches"] = json!([generate_patch(random, origin)]);
    }
    if random.bool() {
        let (directory, workload) = (
            format!("components/{name}-{origin}"),
            format!("extra-{origin}"),
        );
        let component = json!({
            "apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "resources": ["extra.yaml"],
            "patches": [generate_patch(random, &format!("{origin}-component"))],
        });
        repo.write(
            &format!("{directory}/kustomization.yaml"),
            component.to_string(),
        );
        repo.write(
            &format!("{directory}/extra.yaml"),
            format_deployment_yaml(name, &workload, IMAGE_NAMES[0]),
        );
        fields["components"] = json!([format!("../../{directory}")]);
    }
}

/// Returns a JSON patch or a strategic merge patch that sets an image with the tag `patch-ORIGIN`.
fn generate_patch(random: &mut Rng, origin: &str) -> Value {
    let image = format!("{}:patch-{origin}", random.choice(IMAGE_NAMES).unwrap());
    let patch = if random.bool() {
        json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}])
    } else {
        let container = json!({"name": random.choice(["app", "sidecar"]), "image": image});
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "any"},
            "spec": {"template": {"spec": {"containers": [container]}}},
        })
    };
    let target = json!({"kind": "Deployment", "name": random.choice(["web", "worker.*", ".*"])});
    json!({"patch": patch.to_string(), "target": target})
}

/// Returns entries of `images` that override `file_entries`.
///
/// flux 2.8 replaces an entry of the same name, whereas kustomize-controller 1.9.4 and polexc merge its fields. The results
/// are equal if the new entry sets a name and a version whenever the file's entry does, so only such entries are generated.
fn generate_images(random: &mut Rng, origin: &str, file_entries: &Value) -> Value {
    let mut entries = Vec::new();
    for name in IMAGE_NAMES {
        if random.bool() {
            continue;
        }
        let mut file_entries = file_entries.as_array().into_iter().flatten();
        let file_entry = file_entries.find(|entry| entry["name"] == name);
        let is_set_in_file = |key| file_entry.is_some_and(|entry| entry[key].is_string());
        let mut entry = json!({"name": name});
        if random.bool() || is_set_in_file("newName") {
            entry["newName"] = name.replace("reg.", &format!("{origin}.")).into();
        }
        let versions = [(true, false), (false, true), (true, true), (false, false)];
        let needs_version = is_set_in_file("newTag") || is_set_in_file("digest");
        let (has_tag, has_digest) = versions[random.usize(..if needs_version { 3 } else { 4 })];
        if has_tag {
            entry["newTag"] = format!("v-{origin}").into();
        }
        if has_digest {
            entry["digest"] = format!("sha256:{:064x}", random.u64(..)).into();
        }
        entries.push(entry);
    }
    entries.into()
}
