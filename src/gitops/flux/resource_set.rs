//! Renders a ResourceSet of the Flux Operator.

mod inputs;

use std::collections::HashSet;

use serde_json::Value;

use crate::{
    gitops::template::{TemplateError, TemplateOptions, execute_template, format_yaml},
    yaml::parser::parse_documents,
};

const MAX_OUTPUT_BYTES: usize = 64 << 20;
const RECONCILE_ANNOTATION: &str = "fluxcd.controlplane.io/reconcile";
const TEMPLATE_OPTIONS: TemplateOptions = TemplateOptions {
    delimiters: ("<<", ">>"),
    is_missing_key_error: true,
    keeps_integers: true,
    data_function: Some("inputs"),
};

#[derive(Debug, thiserror::Error)]
pub enum ResourceSetError {
    #[error("ResourceSetInputProvider {0:?} was not found")]
    MissingProvider(String),
    #[error(
        "ResourceSetInputProvider {name:?} has type {provider_type:?}; only Static can be rendered offline"
    )]
    DynamicProvider { name: String, provider_type: String },
    #[error("an inputsFrom entry has neither name nor selector")]
    InvalidReference,
    #[error("unknown inputStrategy {0:?}")]
    UnknownStrategy(String),
    #[error("inputs have more than {} permutations", inputs::MAX_PERMUTATIONS)]
    TooManyPermutations,
    #[error("steps cannot be combined with resources or resourcesTemplate")]
    ConflictingSteps,
    #[error("{0} is defined in more than one step")]
    DuplicateResource(String),
    #[error(transparent)]
    Template(#[from] TemplateError),
    #[error("template output is not valid YAML: {0}")]
    InvalidYaml(String),
    #[error("rendered resources exceed {MAX_OUTPUT_BYTES} bytes")]
    OutputTooLarge,
}

/// Returns the generated objects as `---`-separated JSON documents of one line each.
///
/// `providers` are the ResourceSetInputProviders in the namespace of `resource_set`.
pub fn render_resource_set(
    resource_set: &Value,
    providers: &[Value],
) -> Result<String, ResourceSetError> {
    let spec = &resource_set["spec"];
    let steps = match get_items(&spec["steps"]) {
        [] => std::slice::from_ref(spec),
        steps if collect_templates(spec).is_empty() => steps,
        _ => return Err(ResourceSetError::ConflictingSteps),
    };
    let mut inputs = inputs::combine_inputs(resource_set, providers)?;
    if inputs.is_empty() && get_items(&spec["inputsFrom"]).is_empty() {
        inputs.push(Value::Object(serde_json::Map::new()));
    }
    let mut output = String::new();
    let mut all_keys = HashSet::new();
    for step in steps {
        let mut step_keys = HashSet::new();
        for template in collect_templates(step) {
            for input in &inputs {
                for object in render_objects(&template, input)? {
                    let key = format_object_key(&object);
                    if !step_keys.insert(key.clone()) {
                        continue;
                    }
                    if let Some(key) = all_keys.replace(key) {
                        return Err(ResourceSetError::DuplicateResource(key));
                    }
                    output += &format!("---\n{object}\n");
                }
                if output.len() > MAX_OUTPUT_BYTES {
                    return Err(ResourceSetError::OutputTooLarge);
                }
            }
        }
    }
    Ok(output)
}

fn collect_templates(step: &Value) -> Vec<String> {
    let text = step["resourcesTemplate"]
        .as_str()
        .filter(|text| !text.is_empty());
    get_items(&step["resources"])
        .iter()
        .map(format_yaml)
        .chain(text.map(str::to_owned))
        .collect()
}

fn render_objects(template: &str, input: &Value) -> Result<Vec<Value>, ResourceSetError> {
    let text = execute_template(template, input, &TEMPLATE_OPTIONS)?;
    let documents =
        parse_documents(&text).map_err(|error| ResourceSetError::InvalidYaml(error.to_string()))?;
    let objects = documents
        .iter()
        .flat_map(|document| match document["items"].items() {
            [] => std::slice::from_ref(document),
            items => items,
        });
    let enabled = objects.filter(|object| {
        object.is_map()
            && object["metadata"]["annotations"][RECONCILE_ANNOTATION].text() != "disabled"
    });
    Ok(enabled.map(|object| object.to_json()).collect())
}

/// Omits the API version, since all versions of a group name the same object.
fn format_object_key(object: &Value) -> String {
    let group = get_text(&object["apiVersion"])
        .split_once('/')
        .map_or("", |(group, _)| group);
    let metadata = &object["metadata"];
    [
        group,
        get_text(&object["kind"]),
        get_text(&metadata["namespace"]),
        get_text(&metadata["name"]),
    ]
    .join("/")
}

fn get_items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render_spec(spec: Value) -> Result<Vec<Value>, ResourceSetError> {
        let providers = [
            json!({"metadata": {"name": "my-tag", "labels": {"a": "b"}}, "spec": {"type": "Static", "defaultValues": {"app": "c"}}}),
            json!({"metadata": {"name": "remote"}, "spec": {"type": "GitHubBranch"}}),
        ];
        let text = render_resource_set(
            &json!({"metadata": {"name": "set"}, "spec": spec}),
            &providers,
        )?;
        Ok(text
            .lines()
            .filter(|line| *line != "---")
            .map(|line| serde_json::from_str(line).unwrap())
            .collect())
    }

    fn create_object(name: &str) -> Value {
        json!({"kind": "A", "metadata": {"name": name}})
    }

    #[test]
    fn flattens_and_deduplicates() {
        let objects = render_spec(json!({
            "inputs": [{"app": "a"}],
            "inputsFrom": [{"name": "my-tag"}, {"selector": {"matchLabels": {"a": "b"}}}],
            "resources": [create_object("<< inputs.provider.name >>-<< inputs.app >>"), create_object("shared")],
            "resourcesTemplate": "---\n---\nmetadata: {annotations: {fluxcd.controlplane.io/reconcile: disabled}}",
        }));
        assert_eq!(
            objects.unwrap(),
            ["set-a", "my-tag-c", "shared"].map(create_object)
        );
    }

    #[test]
    fn permutes_inputs() {
        let objects = render_spec(json!({
            "inputStrategy": {"name": "Permute"},
            "inputs": [{"app": "a"}, {"app": "b"}],
            "inputsFrom": [{"name": "my-tag"}],
            "steps": [{"resources": [create_object("<< inputs.set.app >><< inputs.my_tag.app >>")]}],
        }));
        assert_eq!(objects.unwrap(), ["ac", "bc"].map(create_object));
    }

    #[test]
    fn actions_determine_scalar_types() {
        let resource = json!({"a": "<< inputs.count | int >>", "b": "<< inputs.count | quote >>"});
        let objects = render_spec(json!({"inputs": [{"count": "2"}], "resources": [resource]}));
        assert_eq!(objects.unwrap(), [json!({"a": 2, "b": "2"})]);
    }

    #[test]
    fn rejects_an_object_in_two_steps() {
        let step = json!({"resources": [create_object("a")]});
        assert!(matches!(
            render_spec(json!({"steps": [step, step]})),
            Err(ResourceSetError::DuplicateResource(_))
        ));
    }

    #[test]
    fn errors_name_the_provider() {
        for name in ["remote", "absent"] {
            let error = render_spec(json!({"inputsFrom": [{"name": name}]})).unwrap_err();
            assert!(error.to_string().contains(name));
        }
    }
}
