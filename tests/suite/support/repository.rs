//! Builders of small repository fixtures.

use super::workdir::Workdir;

/// Formats a Deployment whose image is on line 9. An empty `namespace` is omitted.
pub fn format_deployment_yaml(namespace: &str, name: &str, image: &str) -> String {
    let namespace = if namespace.is_empty() {
        String::new()
    } else {
        format!(", namespace: \"{namespace}\"")
    };
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: \"{name}\"{namespace}}}\nspec:\n  template:\n    spec:\n      \
         containers:\n      - name: app\n        image: {image}\n"
    )
}

impl Workdir {
    /// `base/` deploys `api` with this image.
    pub fn with_base(image: &str) -> Self {
        let dir = Self::new();
        dir.write("base/api.yaml", format_deployment_yaml("", "api", image));
        dir.write("base/kustomization.yaml", "resources: [api.yaml]\n");
        dir
    }

    /// Writes an overlay that deploys `base/` to the namespace `name`. `extra_yaml` starts on line 3.
    pub fn write_overlay(&self, name: &str, extra_yaml: &str) {
        self.write(
            &format!("{name}/kustomization.yaml"),
            format!("resources: [../base]\nnamespace: {name}\n{extra_yaml}"),
        );
    }

    /// Writes a chart that deploys `RELEASE-web`. Its tag is on line 3 of values.yaml.
    pub fn write_chart(&self, directory: &str, tag: &str) {
        let image =
            "{{ .Values.image.repository }}:{{ required \"give a tag\" .Values.image.tag }}";
        self.write(
            &format!("{directory}/Chart.yaml"),
            "apiVersion: v2\nname: web\nversion: 1.0.0\n",
        );
        self.write(
            &format!("{directory}/values.yaml"),
            format!("image:\n  repository: reg.example/web\n  tag: {tag}\n"),
        );
        self.write(
            &format!("{directory}/templates/web.yaml"),
            format_deployment_yaml("", "{{ .Release.Name }}-web", image),
        );
    }

    /// The `file:line` of each finding.
    #[track_caller]
    pub fn list_finding_locations(&self, arguments: &str, exit_code: i32) -> Vec<String> {
        let report = self
            .run_polexc(&format!("check {arguments} --format json"))
            .assert_exit_code(exit_code)
            .parse_json();
        let findings = report["findings"].as_array().unwrap().iter();
        findings
            .map(|finding| format!("{}:{}", finding["file"].as_str().unwrap(), finding["line"]))
            .collect()
    }
}
