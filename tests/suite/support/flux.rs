//! Builders of Flux objects, and runners of `flux` and `flux-local`.

use serde_json::{Value, json};

use super::{git::Repo, workdir::Workdir};

/// The directory of the root Flux Kustomizations.
pub const CLUSTER_DIRECTORY: &str = "cluster";

/// Formats `objects` as a YAML stream. JSON documents are valid YAML.
pub fn format_documents(objects: &[Value]) -> String {
    String::from_iter(objects.iter().map(|object| format!("---\n{object:#}\n")))
}

/// Returns a reference to the bootstrap source, which is the repository itself.
pub fn build_bootstrap_reference() -> Value {
    json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"})
}

pub fn build_kustomization(name: &str, path: &str) -> Value {
    json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
        "metadata": {"name": name, "namespace": "flux-system"},
        "spec": {"interval": "1h", "prune": true, "path": path, "sourceRef": build_bootstrap_reference()},
    })
}

/// Returns a release of `chart` from the HelmRepository of `Repo::with_helm_repository`.
pub fn build_helm_release(namespace: &str, name: &str, chart: &str) -> Value {
    let source = json!({"kind": "HelmRepository", "name": "charts", "namespace": "flux-system"});
    json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"interval": "1h", "chart": {"spec": {"chart": chart, "sourceRef": source}}},
    })
}

impl Repo {
    /// One Flux Kustomization deploys `apps/`, which has a HelmRepository for `url`.
    pub fn with_helm_repository(url: &str) -> Self {
        let repo = Self::new();
        let source = json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository",
            "metadata": {"name": "charts", "namespace": "flux-system"},
            "spec": {"interval": "1h", "url": url},
        });
        repo.write("apps/charts.yaml", format_documents(&[source]));
        repo.write(
            &format!("{CLUSTER_DIRECTORY}/apps.yaml"),
            format_documents(&[build_kustomization("apps", "./apps")]),
        );
        repo
    }
}

impl Workdir {
    /// Returns the output of `flux build` for `build_kustomization(name, path)`, stored in `CLUSTER_DIRECTORY/NAME.yaml`.
    #[track_caller]
    pub fn run_flux_build(&self, name: &str, path: &str) -> String {
        self.write("kubeconfig", "");
        let arguments = format!(
            "build kustomization {name} --dry-run --path {path} --kustomization-file {CLUSTER_DIRECTORY}/{name}.yaml"
        );
        self.run_program("flux", &arguments).assert_success()
    }

    /// Returns all that flux-local renders. Its filters are disabled, because they start more processes.
    #[track_caller]
    pub fn run_flux_local(&self) -> String {
        self.write("kubeconfig", "");
        let arguments =
            format!("build all --enable-helm --no-skip-crds --no-skip-secrets {CLUSTER_DIRECTORY}");
        self.run_program("flux-local", &arguments).assert_success()
    }
}

/// Returns each workload in the YAML `stream` with its Pod spec, without polexc's own search.
pub fn parse_workloads(stream: &str) -> Vec<(Value, Value)> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(stream).unwrap();
    let find_workload = |object: Value| {
        let pod_spec = [
            "/spec/template/spec",
            "/spec/jobTemplate/spec/template/spec",
        ]
        .iter()
        .find_map(|pointer| object.pointer(pointer))?
        .clone();
        Some((object, pod_spec))
    };
    objects.into_iter().filter_map(find_workload).collect()
}
