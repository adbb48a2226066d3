//! Converts a tree to JSON with the scalar types that Kubernetes and Helm give YAML 1.1.

use serde_json::{Number, Value};

use super::{
    Content, Node,
    parser::{YamlError, parse_documents},
};

/// Returns the first document of `text`, or `Null` if there is none.
pub fn parse_json_value(text: &str) -> Result<Value, YamlError> {
    let documents = parse_documents(text)?;
    Ok(documents.first().map(Node::to_json).unwrap_or_default())
}

impl Node<'_> {
    /// Unlike the deserializer, this keeps integers exact, which Helm values depend on.
    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::Plain(text) => resolve_plain_scalar(text),
            Content::Quoted(text) => Value::from(&**text),
            Content::List(items) => items.iter().map(Node::to_json).collect(),
            Content::Map(_) => {
                let entries = self.entries().map(|(key, value)| (key, value.to_json()));
                entries.collect()
            }
        }
    }
}

pub(super) fn resolve_plain_scalar(text: &str) -> Value {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "y" | "Y" => {
            Value::Bool(true)
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "n" | "N" => {
            Value::Bool(false)
        }
        _ => parse_number(text).map_or_else(|| Value::from(text), Value::Number),
    }
}

fn parse_number(text: &str) -> Option<Number> {
    if text.starts_with(|first: char| first.is_alphabetic() || first == '_') {
        return None;
    }
    let digits = text.replace('_', "");
    let radixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let integer = radixes
        .iter()
        .find_map(|(prefix, radix)| i64::from_str_radix(digits.strip_prefix(prefix)?, *radix).ok());
    integer
        .map(Number::from)
        .or_else(|| Number::from_f64(digits.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_get_their_yaml_1_1_types() {
        let text = "[9007199254740993, 0644, 0, 1.10, '1.10', 1.2.3, off, 'off', ~, inf]";
        let expected = json!([
            9007199254740993_i64,
            420,
            0,
            1.1,
            "1.10",
            "1.2.3",
            false,
            "off",
            null,
            "inf"
        ]);
        assert_eq!(parse_json_value(text).unwrap(), expected);
    }
}
