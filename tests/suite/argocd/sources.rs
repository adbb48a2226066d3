//! Cases for OCI sources, the source hydrator and destination clusters.

use polexc::fetch::UserConfig;
use serde_json::{Value, json};

use super::corpus::{CHART_FILES, Corpus, build_application, build_deployment, merge_fields};
use crate::support::{
    http_server::{build_archive, build_chart},
    oci_registry::{CHART_MEDIA_TYPE, OciRegistry},
};

const TREE_MEDIA_TYPE: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

pub fn build_user_config(registry: &OciRegistry) -> UserConfig {
    UserConfig {
        registry_config_paths: vec![registry.docker_config_path.clone()],
        ca_file: Some(registry.ca_file.clone()),
        ..UserConfig::default()
    }
}

pub fn add_oci_chart_cases(corpus: &mut Corpus, registry: &OciRegistry) {
    for version in ["1.0.0", "1.2.0+build", "2.0.0"] {
        let archive = build_chart("web", version, &CHART_FILES);
        registry.push_chart("charts/web", version, &archive);
    }
    // Helm sorts the layers by digest, so the provenance file can be the first.
    let layers = [
        (
            "application/vnd.cncf.helm.chart.provenance.v1.prov",
            &b"signature"[..],
        ),
        (CHART_MEDIA_TYPE, &build_chart("web", "3.0.0", &CHART_FILES)),
    ];
    registry.push_artifact("charts/web", "3.0.0", &layers);
    let repository = format!("{}/charts", registry.host);
    let url = format!("oci://{repository}/web");
    for (name, revision, source) in [
        (
            "oci-chart-version",
            "1.0.0",
            json!({"repoURL": repository, "chart": "web"}),
        ),
        (
            "oci-chart-range",
            "1.x",
            json!({"repoURL": repository, "chart": "web"}),
        ),
        (
            "oci-url-version",
            "2.0.0",
            json!({"repoURL": url, "path": "."}),
        ),
        (
            "oci-url-provenance",
            "3.0.0",
            json!({"repoURL": url, "path": "."}),
        ),
        // With this scheme, the URL is the whole repository.
        (
            "oci-url-chart",
            "1.0.0",
            json!({"repoURL": url, "chart": "web"}),
        ),
    ] {
        let options =
            json!({"targetRevision": revision, "helm": {"valueFiles": ["values-prod.yaml"]}});
        corpus.add_application(name, &[merge_fields(source, options)]);
    }
}

pub fn add_oci_artifact_cases(corpus: &mut Corpus, registry: &OciRegistry) {
    let digests = ["v1.0.0", "1.1", "2.x", "2.5.0"].map(|tag| {
        let [top, nested] =
            ["top", "nested"].map(|it| build_deployment(it, &[&format!("web:{tag}")]).to_string());
        let archive = build_archive(&[
            ("top.json", &top),
            ("overlay/nested.json", &nested),
            ("overlay/kustomization.yaml", "resources: [nested.json]"),
            (
                "chart/Chart.yaml",
                "apiVersion: v2\nname: unused\nversion: 1.0.0\n",
            ),
        ]);
        registry.push_artifact("manifests", tag, &[(TREE_MEDIA_TYPE, &archive)])
    });
    for (name, revision, path) in [
        ("oci-artifact-tag", "v1.0.0", "."),
        ("oci-artifact-digest", &digests[1], "overlay"),
        ("oci-artifact-range", "1.X", "overlay"),
        ("oci-artifact-literal", "2.x", "overlay"),
        ("rejected-oci-tag", "2.5", "."),
    ] {
        let url = format!("oci://{}/manifests", registry.host);
        corpus.add_application(
            name,
            &[json!({"repoURL": url, "targetRevision": revision, "path": path})],
        );
    }
}

/// The hydrator renders `drySource`, and pushes the result to the branch that is synced.
pub fn add_hydrator_cases(corpus: &mut Corpus) {
    corpus
        .repository
        .run_git(&["config", "http.receivepack", "true"]);
    for (name, path, options) in [
        (
            "hydrator-helm",
            "charts/web",
            json!({"helm": {"valueFiles": ["values-prod.yaml"]}}),
        ),
        (
            "hydrator-kustomize",
            "kustomize",
            json!({"kustomize": {"images": ["a:hydrated"]}}),
        ),
    ] {
        let hydrator = json!({
            "drySource": corpus.build_source(path, options),
            "syncSource": {"targetBranch": name, "path": "hydrated"},
        });
        let spec = json!({"sources": null, "sourceHydrator": hydrator});
        corpus.add_case(
            name,
            merge_fields(build_application(name, &[]), json!({"spec": spec})),
        );
    }
}

/// `remote_secret` is the Secret of the cluster `east`.
pub fn add_destination_cases(corpus: &mut Corpus, remote_secret: &Value) {
    let server = remote_secret["stringData"]["server"].as_str().unwrap();
    for (name, destination) in [
        ("destination-name", json!({"server": null, "name": "east"})),
        ("destination-server", json!({"server": server})),
        ("destination-slash", json!({"server": format!("{server}/")})),
        (
            "destination-local",
            json!({"server": null, "name": "in-cluster"}),
        ),
    ] {
        let application = build_application(name, &[corpus.build_source("charts/web", json!({}))]);
        corpus.add_case(
            name,
            merge_fields(application, json!({"spec": {"destination": destination}})),
        );
    }
}
