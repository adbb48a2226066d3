//! Kubernetes label selectors.

use serde_json::Value;

/// Whether `labels` satisfies both `matchLabels` and `matchExpressions` of `selector`.
///
/// An empty or null `selector` matches everything. An unknown operator matches nothing.
pub fn match_selector(selector: &Value, labels: &Value) -> bool {
    let mut expected_labels = selector["matchLabels"].as_object().into_iter().flatten();
    let mut expressions = selector["matchExpressions"]
        .as_array()
        .into_iter()
        .flatten();
    expected_labels.all(|(key, expected)| labels.get(key) == Some(expected))
        && expressions.all(|expression| match_expression(expression, labels))
}

fn match_expression(expression: &Value, labels: &Value) -> bool {
    let Some(key) = expression["key"].as_str() else {
        return false;
    };
    let label = labels.get(key);
    let mut values = expression["values"].as_array().into_iter().flatten();
    let is_listed = values.any(|value| Some(value) == label);
    match expression["operator"].as_str() {
        Some("In") => is_listed,
        Some("NotIn") => !is_listed,
        Some("Exists") => label.is_some(),
        Some("DoesNotExist") => label.is_none(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn requires_every_label() {
        let selector = json!({"matchLabels": {"a": "1", "b": "2"}});
        assert!(match_selector(
            &selector,
            &json!({"a": "1", "b": "2", "c": "3"})
        ));
        assert!(!match_selector(&selector, &json!({"a": "1"})));
        assert!(match_selector(&json!({}), &Value::Null));
    }

    #[test]
    fn evaluates_each_operator() {
        for (key, operator, expected) in [
            ("a", "In", true),
            ("b", "In", false),
            ("a", "NotIn", false),
            ("b", "NotIn", true),
            ("a", "Exists", true),
            ("a", "DoesNotExist", false),
            ("a", "Unknown", false),
        ] {
            let selector =
                json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["1"]}]});
            assert_eq!(
                match_selector(&selector, &json!({"a": "1"})),
                expected,
                "{key} {operator}"
            );
        }
    }
}
