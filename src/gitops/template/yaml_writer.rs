//! Writes YAML with the scalar styles of Go's encoder.
//!
//! The style is significant when the output is itself a template: an action in a plain scalar can
//! produce a number, a list or a quoted string, and one in a quoted scalar cannot.

use serde_json::Value;

use crate::yaml::parse_json_value;

/// Returns `value` in block style, with a final newline.
pub fn format_yaml(value: &Value) -> String {
    let mut output = String::new();
    write_value(&mut output, value, 0);
    output
}

/// Continues the current line, and indents further lines by `indent`.
fn write_value(output: &mut String, value: &Value, indent: usize) {
    let padding = |index| " ".repeat(if index == 0 { 0 } else { indent });
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            for (index, (key, item)) in entries.iter().enumerate() {
                *output += &format!("{}{}:", padding(index), format_string(key));
                let (is_block, item_indent) = match item {
                    Value::Array(items) => (!items.is_empty(), indent),
                    Value::Object(entries) => (!entries.is_empty(), indent + 2),
                    _ => (false, indent + 2),
                };
                output.push(if is_block { '\n' } else { ' ' });
                *output += &" ".repeat(if is_block { item_indent } else { 0 });
                write_value(output, item, item_indent);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                *output += &format!("{}- ", padding(index));
                write_value(output, item, indent + 2);
            }
        }
        Value::String(text) if is_literal_block(text) => {
            *output += match text.strip_suffix('\n') {
                None => "|-\n",
                Some(rest) if rest.ends_with('\n') => "|+\n",
                Some(_) => "|\n",
            };
            for line in text.lines() {
                let width = if line.is_empty() { 0 } else { indent.max(2) };
                *output += &format!("{}{line}\n", " ".repeat(width));
            }
        }
        Value::String(text) => *output += &format!("{}\n", format_string(text)),
        other => *output += &format!("{other}\n"),
    }
}

fn is_literal_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text
            .contains(|character: char| character.is_control() && !matches!(character, '\n' | '\t'))
}

fn format_string(text: &str) -> String {
    let has_indicator = text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || ["- ", "? ", "---", "..."]
            .iter()
            .any(|prefix| text.starts_with(prefix))
        || matches!(text, "-" | "?" | "<<")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #");
    if text.contains(char::is_control) {
        Value::from(text).to_string()
    } else if has_indicator {
        format!("'{}'", text.replace('\'', "''"))
    } else if parse_json_value(text).is_ok_and(|parsed| parsed == text) {
        text.to_owned()
    } else {
        Value::from(text).to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn output_parses_to_the_input() {
        let value = json!({
            "list": [{"a": [[1], []], "b": {}}, "x\nz", null],
            "strings": ["", "1.10", "on", "~", "a: b", "it's", "*", " a\nb", "a\n\n", "a\n b\n", "-"],
            "true": {"text": "a\n\nb"},
        });
        assert_eq!(parse_json_value(&format_yaml(&value)).unwrap(), value);
    }

    #[test]
    fn template_actions_stay_plain() {
        assert_eq!(
            format_yaml(&json!({"a": ["<< inputs.a | quote >>"]})),
            "a:\n- << inputs.a | quote >>\n"
        );
    }
}
