//! The syntax of Helm's `--set`. Errors are static, so that they cannot quote a secret.

use std::str::Chars;

use serde_json::{Map, Value};

/// Both limits are Helm's.
const MAX_INDEX: usize = 65_536;
const MAX_DEPTH: usize = 30;

/// Applies comma-separated `PATH=VALUE` pairs. `is_string` disables type inference.
pub fn apply_assignments(
    values: &mut Value,
    text: &str,
    is_string: bool,
) -> Result<(), &'static str> {
    let mut characters = text.chars();
    while !characters.as_str().is_empty() {
        let target = resolve_path(values, &mut characters)?;
        *target = parse_value(&mut characters, is_string)?;
    }
    Ok(())
}

/// Consumes `PATH=`, and creates the maps and lists that `PATH` names.
fn resolve_path<'a>(
    mut target: &'a mut Value,
    characters: &mut Chars,
) -> Result<&'a mut Value, &'static str> {
    let mut delimiter = Some('.');
    for _ in 0..=MAX_DEPTH + 1 {
        match delimiter {
            Some('=') => return Ok(target),
            Some('.') => {
                let key;
                (key, delimiter) = read_until(characters, "=[,.");
                if key.is_empty() {
                    return Err("a key is empty");
                }
                if target.is_null() {
                    *target = Value::Object(Map::new());
                }
                let entries = target
                    .as_object_mut()
                    .ok_or("a parent value is not a map")?;
                target = entries.entry(key).or_insert(Value::Null);
            }
            Some('[') => {
                let index = read_until(characters, "]")
                    .0
                    .parse()
                    .ok()
                    .filter(|index| *index <= MAX_INDEX);
                let index: usize = index.ok_or("a list index is invalid or too large")?;
                if target.is_null() {
                    *target = Value::Array(Vec::new());
                }
                let items = target
                    .as_array_mut()
                    .ok_or("a parent value is not a list")?;
                items.resize(items.len().max(index + 1), Value::Null);
                target = &mut items[index];
                delimiter = characters.next();
            }
            _ => return Err("a key has no value; escape commas in the value or set literal"),
        }
    }
    Err("the path is nested too deeply")
}

fn parse_value(characters: &mut Chars, is_string: bool) -> Result<Value, &'static str> {
    let convert = if is_string {
        Value::String
    } else {
        infer_scalar
    };
    let Some(rest) = characters.as_str().strip_prefix('{') else {
        return Ok(convert(read_until(characters, ",").0));
    };
    *characters = rest.chars();
    let mut items = Vec::new();
    loop {
        let (text, delimiter) = read_until(characters, ",}");
        items.push(convert(text));
        if delimiter.ok_or("a list has no closing brace")? == '}' {
            let rest = characters.as_str();
            *characters = rest.strip_prefix(',').unwrap_or(rest).chars();
            return Ok(Value::Array(items));
        }
    }
}

/// Returns the unescaped text before the first of `delimiters`, and that delimiter.
fn read_until(characters: &mut Chars, delimiters: &str) -> (String, Option<char>) {
    let mut text = String::new();
    while let Some(character) = characters.next() {
        match character {
            '\\' => text.extend(characters.next()),
            _ if delimiters.contains(character) => return (text, Some(character)),
            _ => text.push(character),
        }
    }
    (text, None)
}

/// Floats and integers with a leading zero stay strings.
fn infer_scalar(text: String) -> Value {
    match text.to_ascii_lowercase().as_str() {
        "true" => Value::Bool(true),
        "false" => Value::Bool(false),
        "null" => Value::Null,
        digits if digits.starts_with('0') && digits != "0" => Value::String(text),
        digits => digits
            .parse::<i64>()
            .map_or(Value::String(text), Value::from),
    }
}
