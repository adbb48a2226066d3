//! Converts template values to and from JSON, and to text as Go's `fmt` does.

use std::sync::LazyLock;

use gotmpl::Value;
use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::arguments::Map;

/// A map with this key stands for a Go struct with a `String` method, and is printed as the key's value.
pub const STRING_METHOD_KEY: &str = "\0";

static FORMAT_VERB: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"%[-+# 0-9.]*(.)").expect("the pattern is valid"));

/// Go's `encoding/json` decodes every number as a `float64`, and Kubernetes' decoder keeps integers.
pub fn convert_from_json(json: &Json, keeps_integers: bool) -> Value {
    let convert = |item| convert_from_json(item, keeps_integers);
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => match number.as_i64().filter(|_| keeps_integers) {
            Some(integer) => Value::Int(integer),
            None => Value::Float(number.as_f64().unwrap_or_default()),
        },
        Json::String(text) => Value::String(text.as_str().into()),
        Json::Array(items) => Value::List(items.iter().map(convert).collect()),
        Json::Object(fields) => {
            let fields = fields.iter();
            let entries = fields.map(|(key, item)| (key.as_str().into(), convert(item)));
            Value::Map(Map::from_iter(entries).into())
        }
    }
}

pub fn convert_to_json(value: &Value) -> Json {
    match value {
        Value::Bool(flag) => Json::from(*flag),
        Value::Int(number) => Json::from(*number),
        Value::Uint(number) => Json::from(*number),
        // Go encodes 3.0 as `3`.
        Value::Float(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => {
            Json::from(*number as i64)
        }
        Value::Float(number) => Json::from(*number),
        Value::String(text) => Json::from(&**text),
        Value::List(items) => items.iter().map(convert_to_json).collect(),
        Value::Map(entries) if let Some(text) = entries.get(STRING_METHOD_KEY) => {
            convert_to_json(text)
        }
        Value::Map(entries) => entries
            .iter()
            .map(|(key, item)| (&**key, convert_to_json(item)))
            .collect(),
        _ => Json::Null,
    }
}

/// Formats `value` like Go's `%v`.
pub fn format_value(value: &Value) -> String {
    prepare_output(value).to_string()
}

/// Replaces with a string each part of `value` that `gotmpl` prints differently from Go.
pub fn prepare_output(value: &Value) -> Value {
    match value {
        Value::Float(number) if format_float(*number) != number.to_string() => {
            Value::String(format_float(*number).into())
        }
        Value::List(items) => Value::List(items.iter().map(prepare_output).collect()),
        Value::Map(entries) if let Some(text) = entries.get(STRING_METHOD_KEY) => text.clone(),
        Value::Map(entries) => {
            let mut entries = Map::clone(entries);
            entries.values_mut().for_each(|it| *it = prepare_output(it));
            Value::Map(entries.into())
        }
        other => other.clone(),
    }
}

/// Adapts the format and the operands of `printf`, so that `gotmpl` prints what Go does.
pub fn prepare_printf_arguments(values: &[Value]) -> Vec<Value> {
    let mut values = values.to_vec();
    if let [Value::String(format), operands @ ..] = &mut values[..] {
        let mut operands = operands.iter_mut();
        let adapted = FORMAT_VERB.replace_all(format, |verb: &Captures| {
            match (
                &verb[1],
                (&verb[1] != "%").then(|| operands.next()).flatten(),
            ) {
                ("d", Some(operand @ Value::Float(_))) => {
                    *operand =
                        Value::String(format!("%!d(float64={})", format_value(operand)).into());
                    return "%s".to_owned();
                }
                ("v", Some(operand)) | (_, Some(operand @ Value::Map(_))) => {
                    *operand = prepare_output(operand)
                }
                _ => {}
            }
            verb[0].to_owned()
        });
        *format = adapted.as_ref().into();
    }
    values
}

/// Formats `number` like Go's `%v`.
pub fn format_float(number: f64) -> String {
    let scientific = format!("{number:e}");
    if let Some((mantissa, exponent)) = scientific.split_once('e')
        && let Ok(exponent) = exponent.parse::<i32>()
        && !(-4..6).contains(&exponent)
    {
        return format!("{mantissa}e{exponent:+03}");
    }
    number.to_string()
}
