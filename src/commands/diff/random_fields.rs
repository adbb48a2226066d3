//! The output of a command is not cached, because its inputs are unknown. A second run shows which fields are random,
//! so that they do not count as a change.

use serde_json::Value;

/// Returns `new` with the value of `old` wherever `new` and `repeated` differ. All three are JSON documents.
pub fn restore_random_fields(old: &str, new: &str, repeated: &str) -> Option<String> {
    let [old, new, repeated] = [old, new, repeated].map(serde_json::from_str::<Value>);
    let mut new = new.ok()?;
    restore_value(&old.ok()?, &mut new, &repeated.ok()?);
    Some(new.to_string())
}

fn restore_value(old: &Value, new: &mut Value, repeated: &Value) {
    match new {
        _ if new == repeated => {}
        Value::Object(fields) => {
            for (key, field) in fields {
                restore_value(&old[key], field, &repeated[key]);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                restore_value(&old[index], item, &repeated[index]);
            }
        }
        _ if old.is_null() => {}
        _ => *new = old.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_random_field_that_the_base_has_is_restored() {
        assert_eq!(
            restore_random_fields(
                r#"{"a":["old",1]}"#,
                r#"{"a":["first",2],"b":"first"}"#,
                r#"{"a":["second",2],"b":"second"}"#
            )
            .unwrap(),
            r#"{"a":["old",2],"b":"first"}"#
        );
    }
}
