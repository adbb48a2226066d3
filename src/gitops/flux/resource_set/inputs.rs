//! Combines the inline inputs of a ResourceSet with those of its providers.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{ResourceSetError, get_items, get_text};
use crate::gitops::label_selector::match_selector;

pub const MAX_PERMUTATIONS: usize = 10_000;

/// The name of a ResourceSet or provider, and its input sets.
type InputGroup<'a> = (&'a str, Vec<Value>);

pub fn combine_inputs(
    resource_set: &Value,
    providers: &[Value],
) -> Result<Vec<Value>, ResourceSetError> {
    let spec = &resource_set["spec"];
    let inline_inputs = get_items(&spec["inputs"])
        .iter()
        .enumerate()
        .map(|(index, input)| {
            let id = compute_id(&format!("{}/{index}", get_name(resource_set)));
            add_builtins(input, &id, resource_set, "ResourceSet")
        });
    let mut groups = vec![(get_name(resource_set), inline_inputs.collect())];
    for (name, provider) in select_providers(spec, providers)? {
        let provider_type = get_text(&provider["spec"]["type"]);
        if provider_type != "Static" {
            return Err(ResourceSetError::DynamicProvider {
                name: name.to_owned(),
                provider_type: provider_type.to_owned(),
            });
        }
        // The controller hashes the UID, which exists only in a cluster. Its CLI hashes the name.
        let id = compute_id(name);
        let mut input = add_builtins(
            &provider["spec"]["defaultValues"],
            &id,
            provider,
            "ResourceSetInputProvider",
        );
        input["id"] = id;
        groups.push((name, vec![input]));
    }
    match get_text(&spec["inputStrategy"]["name"]) {
        "" | "Flatten" => Ok(groups.into_iter().flat_map(|(_, inputs)| inputs).collect()),
        "Permute" => {
            let includes_empty = spec["inputStrategy"]["includeEmptyProviders"] == true;
            groups.retain(|(_, inputs)| includes_empty || !inputs.is_empty());
            permute_inputs(&groups)
        }
        other => Err(ResourceSetError::UnknownStrategy(other.to_owned())),
    }
}

/// Returns each referenced provider once, ordered by name.
fn select_providers<'a>(
    spec: &Value,
    providers: &'a [Value],
) -> Result<BTreeMap<&'a str, &'a Value>, ResourceSetError> {
    let mut selected = Vec::new();
    for reference in get_items(&spec["inputsFrom"]) {
        match (get_text(&reference["name"]), &reference["selector"]) {
            ("", Value::Null) => return Err(ResourceSetError::InvalidReference),
            ("", selector) => selected.extend(
                providers
                    .iter()
                    .filter(|provider| match_selector(selector, &provider["metadata"]["labels"])),
            ),
            (name, _) => {
                let provider = providers.iter().find(|provider| get_name(provider) == name);
                selected.push(
                    provider.ok_or_else(|| ResourceSetError::MissingProvider(name.to_owned()))?,
                );
            }
        }
    }
    Ok(selected
        .into_iter()
        .map(|provider| (get_name(provider), provider))
        .collect())
}

fn add_builtins(input: &Value, default_id: &Value, provider: &Value, kind: &str) -> Value {
    let mut fields = input.as_object().cloned().unwrap_or_default();
    fields.entry("id").or_insert_with(|| default_id.clone());
    let reference = json!({
        "apiVersion": "fluxcd.controlplane.io/v1",
        "kind": kind,
        "name": get_name(provider),
        "namespace": get_text(&provider["metadata"]["namespace"]),
    });
    fields.insert("provider".to_owned(), reference);
    Value::Object(fields)
}

fn permute_inputs(groups: &[InputGroup]) -> Result<Vec<Value>, ResourceSetError> {
    if groups.is_empty() {
        return Ok(Vec::new());
    }
    let mut permutations = vec![(Map::new(), Vec::new())];
    for (name, inputs) in groups {
        if permutations.len().saturating_mul(inputs.len()) > MAX_PERMUTATIONS {
            return Err(ResourceSetError::TooManyPermutations);
        }
        let key = normalize_key(name);
        for (fields, id_parts) in std::mem::take(&mut permutations) {
            for (index, input) in inputs.iter().enumerate() {
                let (mut fields, mut id_parts) = (fields.clone(), id_parts.clone());
                fields.insert(key.clone(), input.clone());
                id_parts.push(format!("{key}={index}"));
                permutations.push((fields, id_parts));
            }
        }
    }
    let inputs = permutations.into_iter().map(|(mut fields, id_parts)| {
        fields.insert("id".to_owned(), compute_id(&id_parts.join("/")));
        Value::Object(fields)
    });
    Ok(inputs.collect())
}

/// Converts an object name to a template identifier.
fn normalize_key(name: &str) -> String {
    let words = name.split(|character: char| !character.is_ascii_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
        .to_lowercase()
}

fn compute_id(text: &str) -> Value {
    Value::from(adler2::adler32_slice(text.as_bytes()).to_string())
}

fn get_name(object: &Value) -> &str {
    get_text(&object["metadata"]["name"])
}
