//! Expands an ApplicationSet into the Applications that its controller would create.

mod application;
mod clusters;
mod combination;
mod error;
mod generator;
mod git;
mod list;
mod parameters;
mod path_filter;
mod renderer;
#[cfg(test)]
mod test_support;

use std::collections::HashSet;

use serde_json::Value;

pub use self::error::ApplicationSetError;
use self::{
    application::{build_application, merge_templates},
    generator::{Context, list_generators},
    parameters::{check_parameter_set_count, get_string},
    renderer::Renderer,
};

/// A destination cluster, as its Argo CD Secret describes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cluster {
    pub name: String,
    pub server: String,
    pub labels: Value,
    pub annotations: Value,
    pub project: String,
}

/// Supplies repository contents to the `git` generator.
pub trait RepositoryReader {
    /// Every file of the revision, relative to its root, sorted.
    fn list_files(&self, url: &str, revision: &str) -> Result<Vec<String>, String>;
    fn read_file(&self, url: &str, revision: &str, path: &str) -> Result<String, String>;
}

/// Returns one Application per parameter set, in generator order.
///
/// `clusters` excludes the implicit in-cluster entry, which this function adds where Argo CD would.
pub fn generate_applications(
    application_set: &Value,
    clusters: &[Cluster],
    reader: &dyn RepositoryReader,
) -> Result<Vec<Value>, ApplicationSetError> {
    let spec = &application_set["spec"];
    let entries = spec["generators"]
        .as_array()
        .ok_or_else(|| ApplicationSetError::new_invalid_field("spec.generators", "a list"))?;
    let renderer = Renderer::from_spec(spec);
    let mut context = Context::new(renderer, clusters, reader);
    let mut applications = Vec::new();
    let mut names = HashSet::new();
    for entry in entries {
        for (kind, generator) in list_generators(entry)? {
            let parameter_sets = context.run_generator(kind, generator, &entry["selector"])?;
            check_parameter_set_count(applications.len() + parameter_sets.len())?;
            let template = merge_templates(&generator["template"], &spec["template"]);
            for parameters in &parameter_sets {
                let application =
                    build_application(application_set, &template, parameters, renderer)?;
                let name = get_string(&application["metadata"], "name");
                if !names.insert(name.to_owned()) {
                    return Err(ApplicationSetError::DuplicateName(name.to_owned()));
                }
                applications.push(application);
            }
        }
    }
    Ok(applications)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::test_support::expand_spec;

    #[test]
    fn generates_whole_applications() {
        let applications = expand_spec(
            "generators: [{list: {elements: [{team: shop}]}}]
template:
  metadata: {name: '{{team}}-web', namespace: other, labels: {'{{team}}': owner}}
  spec: {project: default}",
        );
        let expected = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": "shop-web", "namespace": "argocd", "labels": {"shop": "owner"}},
            "spec": {"project": "default"},
        });
        assert_eq!(applications.unwrap(), [expected]);
    }

    #[test]
    fn rejects_duplicate_names_across_generators() {
        let result = expand_spec(
            "generators: [{list: {elements: [{a: b}]}}, {clusters: {}}]
template: {metadata: {name: web}}",
        );
        let message = result.unwrap_err().to_string();
        assert!(message.contains("Application is named `web`"), "{message}");
    }

    #[test]
    fn applies_generator_template_and_patch() {
        let applications = expand_spec(
            "goTemplate: true
generators: [{list: {elements: [{app: {name: web}}], template: {spec: {source: {path: b}}}}}]
template:
  metadata: {name: '{{ .app.name | upper }}'}
  spec: {project: default, source: {path: a, repoURL: url}}
templatePatch: 'spec: {project: other, source: {targetRevision: {{ .app.name }} }}'",
        )
        .unwrap();
        let source = json!({"path": "b", "repoURL": "url", "targetRevision": "web"});
        assert_eq!(applications[0]["metadata"]["name"], "WEB");
        assert_eq!(
            applications[0]["spec"],
            json!({"project": "default", "source": source})
        );
    }
}
