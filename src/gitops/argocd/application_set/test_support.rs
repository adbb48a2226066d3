//! An in-memory repository and cluster for the unit tests.

use serde_json::{Value, json};

use super::{
    ApplicationSetError, Cluster, RepositoryReader, generate_applications,
    generator::{Context, list_generators},
    renderer::Renderer,
};
use crate::yaml::parse_json_value;

const FILES: [(&str, &str); 4] = [
    ("apps/.hidden/a.yaml", ""),
    ("apps/cart/env/Prod.yaml", "image: {tag: 1}"),
    ("apps/old/notes.txt", "text"),
    ("list.json", r#"[{"a": {"b": 1}}, {"a": {"b": 2}}]"#),
];

struct MemoryReader;

impl RepositoryReader for MemoryReader {
    fn list_files(&self, _url: &str, revision: &str) -> Result<Vec<String>, String> {
        match revision {
            "HEAD" => Ok(FILES.map(|(path, _)| path.to_owned()).into()),
            _ => Err("unknown revision".to_owned()),
        }
    }

    fn read_file(&self, _url: &str, _revision: &str, path: &str) -> Result<String, String> {
        let (_, content) = FILES.into_iter().find(|(name, _)| *name == path).unwrap();
        Ok(content.to_owned())
    }
}

pub fn create_cluster() -> Cluster {
    Cluster {
        name: "Prod_1".to_owned(),
        server: "https://prod.example".to_owned(),
        labels: json!({"tier": "prod"}),
        annotations: Value::Null,
        project: String::new(),
    }
}

/// Expands an ApplicationSet with the YAML `spec`, without any cluster Secret.
pub fn expand_spec(spec: &str) -> Result<Vec<Value>, ApplicationSetError> {
    let spec = parse_json_value(spec).unwrap();
    let application_set = json!({"metadata": {"namespace": "argocd"}, "spec": spec});
    generate_applications(&application_set, &[], &MemoryReader)
}

fn run_entry(entry: &str, is_go_template: bool) -> Result<Vec<Value>, ApplicationSetError> {
    let entry = parse_json_value(entry).unwrap();
    let (kind, generator) = list_generators(&entry)?[0];
    let renderer = Renderer::from_spec(&json!({"goTemplate": is_go_template}));
    Context::new(renderer, &[create_cluster()], &MemoryReader).run_generator(
        kind,
        generator,
        &entry["selector"],
    )
}

/// Returns the parameter sets of `entry`, a YAML item of a `generators` list.
pub fn generate_parameters(entry: &str, is_go_template: bool) -> Value {
    run_entry(entry, is_go_template).unwrap().into()
}

/// Returns the error of `entry` with fasttemplate.
pub fn get_error_message(entry: &str) -> String {
    run_entry(entry, false).unwrap_err().to_string()
}
