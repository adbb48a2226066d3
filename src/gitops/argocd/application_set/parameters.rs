//! Operations on parameter sets, which are JSON objects.

use serde_json::{Map, Value};

use super::ApplicationSetError;
use crate::{gitops::template::format_float, yaml::parse_json_value};

pub const MAX_PARAMETER_SETS: usize = 50_000;

pub fn check_parameter_set_count(count: usize) -> Result<(), ApplicationSetError> {
    if count > MAX_PARAMETER_SETS {
        return Err(ApplicationSetError::TooManyParameterSets);
    }
    Ok(())
}

/// Returns `object[key]`, or `""` if it is not a string.
pub fn get_string<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

/// Returns `object[key]`, or an empty slice if it is not a list.
pub fn get_list<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object[key].as_array().map_or(&[], Vec::as_slice)
}

/// Iterates over `value` if it is an object.
pub fn iterate_entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Parses `text`; `origin` identifies it in an error.
pub fn parse_yaml(text: &str, origin: &str) -> Result<Value, ApplicationSetError> {
    parse_json_value(text).map_err(|error| ApplicationSetError::InvalidYaml {
        origin: origin.to_owned(),
        reason: error.to_string(),
    })
}

/// Returns `None` unless `value` is an object or null, which Go decodes as an empty map.
pub fn convert_to_object(value: Value) -> Option<Map<String, Value>> {
    match value {
        Value::Object(object) => Some(object),
        Value::Null => Some(Map::new()),
        _ => None,
    }
}

/// Returns the scalars of `parameters` as strings, under dotted keys such as `a.b.0`.
pub fn flatten_parameters(parameters: &Value) -> Map<String, Value> {
    let mut flat = Map::new();
    for (key, value) in iterate_entries(parameters) {
        insert_scalars(key.clone(), value, &mut flat);
    }
    flat
}

fn insert_scalars(key: String, value: &Value, flat: &mut Map<String, Value>) {
    match value {
        Value::Object(object) => {
            for (child_key, child) in object {
                insert_scalars(format!("{key}.{child_key}"), child, flat);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                insert_scalars(format!("{key}.{index}"), item, flat);
            }
        }
        scalar => {
            flat.insert(key, format_value(scalar).into());
        }
    }
}

/// Formats a scalar like Go's `%v`. Argo CD decodes every number as a `float64`.
pub fn format_value(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".to_owned(),
        Value::String(text) => text.clone(),
        _ => value
            .as_f64()
            .map_or_else(|| value.to_string(), format_float),
    }
}

/// Merges objects recursively. Any other value in `overrides` replaces the one in `base`.
pub fn merge_parameters(base: &mut Value, overrides: &Value) {
    match (base, overrides) {
        (Value::Object(base), Value::Object(overrides)) => {
            for (key, value) in overrides {
                merge_parameters(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, _) => base.clone_from(overrides),
    }
}

/// Converts `name` to a DNS subdomain, for the `…Normalized` parameters.
pub fn normalize_name(name: &str) -> String {
    const MAX_SUBDOMAIN_LENGTH: usize = 253;
    let normalized: String = name
        .to_lowercase()
        .chars()
        .map(|character| match character {
            'a'..='z' | '0'..='9' | '.' => character,
            _ => '-',
        })
        .take(MAX_SUBDOMAIN_LENGTH)
        .collect();
    normalized.trim_matches(['-', '.']).to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn flattens_with_go_formatting() {
        let flat = flatten_parameters(&json!({"a": {"b": [1.5, true, null, 0, 1_200_000]}}));
        let expected = json!({
            "a.b.0": "1.5", "a.b.1": "true", "a.b.2": "<nil>", "a.b.3": "0", "a.b.4": "1.2e+06",
        });
        assert_eq!(Value::Object(flat), expected);
    }

    #[test]
    fn normalizes_names() {
        assert_eq!(normalize_name("_My App.v1."), "my-app.v1");
    }
}
