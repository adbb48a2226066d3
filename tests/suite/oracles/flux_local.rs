//! HelmReleases, against flux-local.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{assert_same_images, create_generator, parse_images};
use crate::support::{
    flux::{build_bootstrap_reference, build_helm_release, format_documents},
    git::Repo,
    http_server::{HttpServer, build_chart},
};

const RELEASE_COUNT: usize = 24;
/// Unsorted, so that neither the order in the index nor a lexical order selects the highest.
const VERSIONS: [&str; 7] = [
    "1.2.0",
    "1.10.0",
    "2.0.0",
    "1.2.5",
    "0.3.1",
    "2.1.0-rc.1",
    "0.4.0",
];
const VERSION_RANGES: [&str; 10] = [
    "*",
    "1.2.0",
    "1.x",
    "~1.2.0",
    "^1.2.0",
    "^0.3.0",
    ">=1.0.0 <1.10.0",
    ">=2.0.0-0",
    "<1.0.0 || 1.2.x",
    "2.1.0-rc.1",
];

const VALUES: &str =
    "image: {repository: reg.example/web, tag: default}\nsidecars: [default-a, default-b]\n";
/// The container `chart` exposes the resolved chart version as a tag.
const TEMPLATE: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  template:
    spec:
      containers:
      - {name: app, image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"}
      - {name: chart, image: "reg.example/chart:{{ .Chart.Version }}"}
      {{- range .Values.sidecars }}
      - {name: {{ . }}, image: "reg.example/sidecar:{{ . }}"}
      {{- end }}
"#;
const CHART_FILES: [(&str, &str); 2] = [("values.yaml", VALUES), ("templates/web.yaml", TEMPLATE)];

#[test]
#[ignore = "needs flux-local, flux, kustomize and helm"]
fn helm_releases_render_the_same_images_as_flux_local() {
    let (server, mut random) = (HttpServer::start(), create_generator());
    for version in VERSIONS {
        server.add_chart(
            "remote",
            version,
            &build_chart("remote", version, &CHART_FILES),
        );
    }
    let repo = Repo::with_helm_repository(&server.url);
    repo.write(
        "charts/local/Chart.yaml",
        "apiVersion: v2\nname: local\nversion: 3.0.0\n",
    );
    for (path, content) in CHART_FILES {
        repo.write(&format!("charts/local/{path}"), content);
    }
    for index in 0..RELEASE_COUNT {
        let objects = generate_release(&mut random, index);
        repo.write(
            &format!("apps/app-{index}.yaml"),
            format_documents(&objects),
        );
    }
    repo.commit_all("2030-01-01");

    let expected = parse_images(&repo.run_flux_local());
    let workloads = expected.iter().filter(|image| image.container == "app");
    assert_eq!(workloads.count(), RELEASE_COUNT);
    assert_same_images(&repo, &expected);
}

/// Returns a HelmRelease with the ConfigMaps that it reads. It reads no Secret, because flux-local replaces their
/// data with placeholders.
fn generate_release(random: &mut Rng, index: usize) -> Vec<Value> {
    let (namespace, name) = (format!("team-{index}"), format!("app-{index}"));
    let mut release = build_helm_release(&namespace, &name, "remote");
    let spec = &mut release["spec"];
    // Every range is used, whatever the seed. The remaining releases have no range or a local chart.
    match index % (VERSION_RANGES.len() + 2) {
        0 => {
            spec["chart"]["spec"] =
                json!({"chart": "./charts/local", "sourceRef": build_bootstrap_reference()})
        }
        1 => {}
        variant => spec["chart"]["spec"]["version"] = VERSION_RANGES[variant - 2].into(),
    }
    if random.bool() {
        spec["targetNamespace"] = format!("{namespace}-target").into();
        // flux-local always uses `metadata.name`, whereas Flux's default release name has `targetNamespace` as a prefix.
        spec["releaseName"] = name.into();
    }
    if random.bool() {
        spec["values"] = generate_values(random, "inline");
    }

    let (mut objects, mut references) = (Vec::new(), Vec::new());
    for source_index in 0..random.usize(..4) {
        let source_name = format!("values-{source_index}");
        let key = random.choice(["values.yaml", "custom.yaml"]).unwrap();
        let mut reference = json!({"kind": "ConfigMap", "name": source_name});
        if key != "values.yaml" {
            reference["valuesKey"] = key.into();
        }
        let mut text = generate_values(random, &source_name).to_string();
        // flux-local does not implement helm-controller's precedence between `targetPath` and `values`.
        if spec.get("values").is_none() && random.bool() {
            reference["targetPath"] = "image.tag".into();
            text = format!("target-path-{source_index}");
        }
        objects.push(json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": source_name, "namespace": namespace}, "data": {key: text},
        }));
        references.push(reference);
    }
    if random.u8(..4) == 0 {
        references.push(json!({"kind": "ConfigMap", "name": "missing", "optional": true}));
    }
    spec["valuesFrom"] = references.into();
    objects.push(release);
    objects
}

/// Returns a random subset of the chart's values. Each value contains `origin`.
fn generate_values(random: &mut Rng, origin: &str) -> Value {
    let mut values = json!({"image": {}});
    if random.bool() {
        values["image"]["repository"] = format!("{origin}.example/web").into();
    }
    if random.u8(..4) > 0 {
        values["image"]["tag"] = origin.into();
    }
    if random.bool() {
        values["sidecars"] = (0..random.usize(..3))
            .map(|index| format!("{origin}-{index}"))
            .collect();
    }
    values
}
