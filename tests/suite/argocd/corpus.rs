//! The repositories that all cases share.
//!
//! A case is one Application or ApplicationSet. It deploys only to namespaces that start with its name. If that
//! name starts with `rejected-`, Argo CD and polexc must both report an error.

use std::collections::BTreeMap;

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::support::{
    git_server::GitServer,
    http_server::{HttpServer, build_chart},
    objects::{build_workload, format_yaml_stream},
};

/// Has one container for each entry of `tags`.
const DEPLOYMENT_TEMPLATE: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: release, image: "namespace/{{ .Release.Namespace }}:{{ .Chart.Version }}"}
        {{- range $name, $tag := .Values.tags }}
        - {name: "tag-{{ $name }}", image: "app/{{ $name }}:v{{ regexReplaceAll "[^\\w.-]" (toString $tag) "_" }}-{{ kindOf $tag }}"}
        {{- end }}
        {{- if .Capabilities.APIVersions.Has "example.com/v1" }}
        - {name: api, image: "kubernetes:{{ .Capabilities.KubeVersion.Minor }}"}
        {{- end }}
"#;
pub const CHART_FILES: [(&str, &str); 3] = [
    ("templates/deployment.yaml", DEPLOYMENT_TEMPLATE),
    ("values.yaml", "tags: {a: default, b: default}\n"),
    ("values-prod.yaml", "tags: {a: prod, c: prod}\n"),
];

pub struct Corpus {
    /// The repository that polexc reads. Cases are in its directory `argocd`.
    pub repository: GitServer,
    pub other_repository: GitServer,
    /// Serves the chart `web`.
    pub chart_repository: HttpServer,
    pub cases: BTreeMap<String, Value>,
    files: BTreeMap<String, String>,
}

impl Corpus {
    pub fn new() -> Self {
        let chart_repository = HttpServer::start();
        for version in ["1.0.0", "1.2.0", "2.0.0", "2.1.0-rc.1"] {
            chart_repository.add_chart("web", version, &build_chart("web", version, &CHART_FILES));
        }
        Self {
            repository: GitServer::start(),
            other_repository: GitServer::start(),
            chart_repository,
            cases: BTreeMap::new(),
            files: BTreeMap::new(),
        }
    }

    pub fn add_file(&mut self, path: &str, content: impl ToString) {
        self.files.insert(path.to_owned(), content.to_string());
    }

    pub fn add_deployment(&mut self, path: &str, name: &str, images: &[&str]) {
        self.add_file(path, format_yaml_stream(&[build_deployment(name, images)]));
    }

    pub fn add_chart(&mut self, directory: &str) {
        let metadata = "apiVersion: v2\nname: web\nversion: 0.1.0\n";
        self.add_file(&format!("{directory}/Chart.yaml"), metadata);
        for (path, content) in CHART_FILES {
            self.add_file(&format!("{directory}/{path}"), content);
        }
    }

    /// Returns a source for `path` on the default branch, with the fields of `options`.
    pub fn build_source(&self, path: &str, options: Value) -> Value {
        let source =
            json!({"repoURL": self.repository.url, "targetRevision": "HEAD", "path": path});
        merge_fields(source, options)
    }

    pub fn add_application(&mut self, name: &str, sources: &[Value]) {
        self.add_case(name, build_application(name, sources));
    }

    /// Adds an Application with the source that `build_source` returns.
    pub fn add_path_application(&mut self, name: &str, path: &str, options: Value) {
        self.add_application(name, &[self.build_source(path, options)]);
    }

    /// Each generated Application is named `NAME-SUFFIX`, and renders the chart `charts/web` with the `tags`
    /// values. `spec` is merged into the ApplicationSet's spec.
    pub fn add_application_set(&mut self, name: &str, suffix: &str, tags: Value, spec: Value) {
        let options = json!({"helm": {"valuesObject": {"tags": tags}}});
        let source = self.build_source("charts/web", options);
        let application = build_application(&format!("{name}-{suffix}"), &[source]);
        let template = json!({
            "metadata": {"name": application["metadata"]["name"]},
            "spec": application["spec"],
        });
        let application_set = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet",
            "metadata": {"name": name, "namespace": "argocd"},
            "spec": merge_fields(json!({"template": template}), spec),
        });
        self.add_case(name, application_set);
    }

    pub fn add_case(&mut self, name: &str, object: Value) {
        self.add_file(&format!("argocd/{name}.yaml"), format!("{object:#}\n"));
        let previous = self.cases.insert(name.to_owned(), object);
        assert!(previous.is_none(), "two cases are named {name}");
    }

    pub fn commit_files(&self) {
        let files = self.files.iter().map(|(path, text)| (&**path, &**text));
        self.repository.commit_files(&Vec::from_iter(files));
    }
}

/// Applies `patch` to `object` as a JSON merge patch.
pub fn merge_fields(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// Returns a Deployment without a namespace.
pub fn build_deployment(name: &str, images: &[&str]) -> Value {
    let deployment = build_workload(BuiltInKind::DEPLOYMENT, "", name, images);
    merge_fields(deployment, json!({"metadata": {"namespace": null}}))
}

/// Returns an Application that syncs automatically to the namespace `name`.
pub fn build_application(name: &str, sources: &[Value]) -> Value {
    let mut spec = json!({
        "project": "default",
        "destination": {"server": "https://kubernetes.default.svc", "namespace": name},
        "syncPolicy": {"automated": {}, "syncOptions": ["CreateNamespace=true", "Validate=false"]},
    });
    match sources {
        [source] => spec["source"] = source.clone(),
        _ => spec["sources"] = sources.into(),
    }
    json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
        "metadata": {"name": name, "namespace": "argocd"},
        "spec": spec,
    })
}
