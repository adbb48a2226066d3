//! The values and the release name of a HelmRelease.

mod assignment;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::yaml::parse_json_value;

const MAX_RELEASE_NAME_BYTES: usize = 53;

/// The content of one `valuesFrom` entry. It has no `Debug`, because `text` can be a secret.
pub struct ValuesInput {
    pub text: String,
    /// Empty if `text` is a YAML map to merge at the root.
    pub target_path: String,
    pub is_literal: bool,
}

/// No variant contains a value or a parser message, which could quote a secret.
#[derive(Debug, thiserror::Error)]
pub enum ValuesError {
    #[error("valuesFrom input {index} is not a valid YAML map")]
    InvalidYaml { index: usize },
    #[error("cannot set targetPath {target_path:?}: {reason}")]
    InvalidAssignment {
        target_path: String,
        reason: &'static str,
    },
}

/// Merges maps recursively. Any other value in `overrides`, including null, replaces.
pub fn merge_values(base: &mut Value, overrides: &Value) {
    match (base, overrides) {
        (Value::Object(base), Value::Object(overrides)) => {
            for (key, value) in overrides {
                merge_values(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, _) => *base = overrides.clone(),
    }
}

/// Applies `inputs` in order, then `inline_values`, as helm-controller 1.6 and 1.7 do.
///
/// A `target_path` overrides `inline_values` only inside a map or list that Go shares with them.
pub fn compose_values(inputs: &[ValuesInput], inline_values: &Value) -> Result<Value, ValuesError> {
    let mut values = Value::Object(Map::new());
    let mut inline_values = Value::Object(inline_values.as_object().cloned().unwrap_or_default());
    for (index, input) in inputs.iter().enumerate() {
        if input.target_path.is_empty() {
            match parse_json_value(&input.text) {
                Ok(Value::Null) => {}
                Ok(map @ Value::Object(_)) => merge_values(&mut values, &map),
                _ => return Err(ValuesError::InvalidYaml { index }),
            }
            continue;
        }
        let previous = values.clone();
        merge_values(&mut values, &inline_values);
        assign_input(&mut values, input).map_err(|reason| ValuesError::InvalidAssignment {
            target_path: input.target_path.clone(),
            reason,
        })?;
        update_aliased_values(
            &mut inline_values,
            &previous,
            &values,
            input.target_path.contains('['),
        );
    }
    merge_values(&mut values, &inline_values);
    Ok(values)
}

/// Copies an assignment from `current` into the parts of `inline_values` that Go would alias:
/// every list, and every map for which `previous` had no map to merge with.
fn update_aliased_values(
    inline_values: &mut Value,
    previous: &Value,
    current: &Value,
    has_index: bool,
) {
    for (key, value) in inline_values.as_object_mut().into_iter().flatten() {
        match (value, &current[key]) {
            (value @ Value::Object(_), updated @ Value::Object(_)) => {
                if previous[key].is_object() {
                    update_aliased_values(value, &previous[key], updated, has_index);
                } else {
                    value.clone_from(updated);
                }
            }
            // Growing or replacing a list allocates a new one, so only existing items change.
            (Value::Array(items), Value::Array(updated)) if has_index => {
                for (item, updated_item) in items.iter_mut().zip(updated) {
                    item.clone_from(updated_item);
                }
            }
            _ => {}
        }
    }
}

fn assign_input(values: &mut Value, input: &ValuesInput) -> Result<(), &'static str> {
    const QUOTES: [char; 2] = ['\'', '"'];
    let is_quoted = QUOTES
        .iter()
        .any(|&quote| input.text.starts_with(quote) && input.text.ends_with(quote));
    let text = if input.is_literal {
        &input
            .text
            .replace('\\', r"\\")
            .replace(',', r"\,")
            .replace('{', r"\{")
    } else if is_quoted {
        input.text.trim_matches(QUOTES)
    } else {
        &input.text
    };
    let assignments = format!("{}={text}", input.target_path);
    assignment::apply_assignments(values, &assignments, input.is_literal || is_quoted)
}

/// Replaces the end of a `name` that is too long for Helm with a hash, as helm-controller does.
pub fn shorten_release_name(name: &str) -> String {
    if name.len() <= MAX_RELEASE_NAME_BYTES {
        return name.to_owned();
    }
    let hash: String = Sha256::digest(name)
        .iter()
        .take(6)
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let end = name.floor_char_boundary(MAX_RELEASE_NAME_BYTES - hash.len() - 1);
    format!("{}-{hash}", &name[..end])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn create_input(target_path: &str, text: &str) -> ValuesInput {
        ValuesInput {
            text: text.into(),
            target_path: target_path.into(),
            is_literal: false,
        }
    }

    #[test]
    fn inline_values_override_maps() {
        let inputs = [
            create_input("", "a: {b: 1, c: 1}\nd: [1]"),
            create_input("", ""),
        ];
        let values = compose_values(&inputs, &json!({"a": {"b": 2}, "d": null}));
        assert_eq!(values.unwrap(), json!({"a": {"b": 2, "c": 1}, "d": null}));
    }

    #[test]
    fn target_path_overrides_only_aliased_inline_values() {
        let inline_values = json!({"top": 1, "map": {"a": 1, "b": 1}, "list": [1]});
        for (inputs, pointer, expected) in [
            (vec![("map.a", "2")], "/map/a", 2),
            (vec![("list[0]", "2")], "/list/0", 2),
            (vec![("list", "{2}")], "/list/0", 1),
            (vec![("top", "2")], "/top", 1),
            (vec![("", "map: {c: 1}"), ("map.a", "2")], "/map/a", 1),
            (vec![("map.a", "2"), ("map.b", "2")], "/map/b", 1),
        ] {
            let inputs: Vec<_> = inputs
                .iter()
                .map(|(path, text)| create_input(path, text))
                .collect();
            let values = compose_values(&inputs, &inline_values).unwrap();
            assert_eq!(values.pointer(pointer), Some(&json!(expected)), "{pointer}");
        }
    }

    #[test]
    fn parses_assignments_like_helm() {
        for (path, text, expected) in [
            (r"a\.b.c", "TRUE", json!({"a.b": {"c": true}})),
            ("a[1].b", "'1'", json!({"a": [null, {"b": "1"}]})),
            ("a[0][0]", "010", json!({"a": [["010"]]})),
            ("a", "{1,x},b=1.5", json!({"a": [1, "x"], "b": "1.5"})),
            ("a", r"x\,z=1", json!({"a": "x,z=1"})),
            ("a", "", json!({"a": ""})),
        ] {
            assert_eq!(
                compose_values(&[create_input(path, text)], &Value::Null).unwrap(),
                expected
            );
        }
    }

    #[test]
    fn keeps_literal_text() {
        let input = ValuesInput {
            is_literal: true,
            ..create_input("a", r"{1,\n}")
        };
        assert_eq!(
            compose_values(&[input], &Value::Null).unwrap(),
            json!({"a": r"{1,\n}"})
        );
    }

    #[test]
    fn errors_omit_values() {
        for (path, text) in [
            ("", "[secret"),
            ("", "secret"),
            ("a", "x,secret"),
            ("a[99999999]", "secret"),
            ("scalar.a", "secret"),
        ] {
            let error =
                compose_values(&[create_input(path, text)], &json!({"scalar": 1})).unwrap_err();
            assert!(!format!("{error} {error:?}").contains("secret"));
        }
    }

    #[test]
    fn shortens_long_release_names() {
        assert_eq!(shorten_release_name(&"a".repeat(53)), "a".repeat(53));
        assert_eq!(
            shorten_release_name(&"a".repeat(54)),
            "a".repeat(40) + "-a3f01b693925"
        );
    }
}
