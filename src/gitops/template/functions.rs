//! Function lookup, and the logic, arithmetic and encoding functions.

use base64::{Engine, engine::general_purpose::STANDARD};
use gotmpl::{Result, Value};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::{
    arguments::{Arguments, Function, Map, create_error, measure_value, wrap_text},
    collections,
    conversion::{convert_from_json, convert_to_json, prepare_output, prepare_printf_arguments},
    format_yaml, strings, versions,
};
use crate::yaml::parse_json_value;

pub fn find_function(name: &str) -> Option<Function> {
    Some(match name {
        "default" => |args| match args.0 {
            [_, value] if value.is_truthy() => Ok(value.clone()),
            _ => args.get_value(0).cloned(),
        },
        "empty" => |args| Ok(Value::Bool(!args.get_value(0)?.is_truthy())),
        "coalesce" => |args| {
            Ok(args
                .0
                .iter()
                .find(|value| value.is_truthy())
                .cloned()
                .unwrap_or(Value::Nil))
        },
        "all" => |args| Ok(Value::Bool(args.0.iter().all(Value::is_truthy))),
        "any" => |args| Ok(Value::Bool(args.0.iter().any(Value::is_truthy))),
        "ternary" => |args| {
            args.get_value(usize::from(!args.get_value(2)?.is_truthy()))
                .cloned()
        },
        "fail" => |args| Err(create_error(args.get_text(0)?)),
        "deepEqual" => |args| Ok(Value::Bool(args.get_value(0)? == args.get_value(1)?)),
        "deepCopy" => |args| Ok(copy_value(args.get_value(0)?)),
        "kindOf" => |args| wrap_text(get_kind(args.get_value(0)?)),
        "kindIs" => |args| {
            Ok(Value::Bool(
                args.get_text(0)? == get_kind(args.get_value(1)?),
            ))
        },
        "int" | "int64" | "atoi" => |args| args.get_integer(0).map(Value::Int),
        "float64" => |args| {
            Ok(Value::Float(
                args.get_value(0)?.to_string().parse().unwrap_or(0.0),
            ))
        },
        "add1" => |args| Ok(Value::Int(args.get_integer(0)?.wrapping_add(1))),
        "add" => |args| fold_integers(args, i64::checked_add),
        "sub" => |args| fold_integers(args, i64::checked_sub),
        "mul" => |args| fold_integers(args, i64::checked_mul),
        "div" => |args| fold_integers(args, i64::checked_div),
        "mod" => |args| fold_integers(args, i64::checked_rem),
        "max" => |args| fold_integers(args, |left, right| Some(left.max(right))),
        "min" => |args| fold_integers(args, |left, right| Some(left.min(right))),
        "b64enc" => |args| wrap_text(STANDARD.encode(args.get_text(0)?)),
        "b64dec" => |args| {
            let bytes = STANDARD
                .decode(args.get_text(0)?)
                .map_err(|_| create_error("invalid base64"))?;
            wrap_text(String::from_utf8_lossy(&bytes))
        },
        "sha256sum" => |args| {
            let digest = Sha256::digest(args.get_text(0)?);
            wrap_text(
                digest
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect::<String>(),
            )
        },
        "adler32sum" => {
            |args| wrap_text(adler2::adler32_slice(args.get_text(0)?.as_bytes()).to_string())
        }
        "toJson" | "mustToJson" => |args| {
            wrap_text(escape_html(
                &convert_to_json(args.get_value(0)?).to_string(),
            ))
        },
        "toPrettyJson" => |args| {
            wrap_text(escape_html(&format!(
                "{:#}",
                convert_to_json(args.get_value(0)?)
            )))
        },
        "toRawJson" => |args| wrap_text(convert_to_json(args.get_value(0)?).to_string()),
        "fromJson" => |args| {
            let json = serde_json::from_str::<Json>(args.get_text(0)?).unwrap_or_default();
            Ok(convert_from_json(&json, false))
        },
        "mustFromJson" => |args| {
            let json = serde_json::from_str::<Json>(args.get_text(0)?).map_err(create_error)?;
            Ok(convert_from_json(&json, false))
        },
        "toYaml" | "mustToYaml" => |args| {
            let text = format_yaml(&convert_to_json(args.get_value(0)?));
            wrap_text(text.strip_suffix('\n').unwrap_or(&text))
        },
        "fromYaml" | "fromYamlArray" => |args| {
            let json =
                parse_json_value(args.get_text(0)?).map_err(|_| create_error("invalid YAML"))?;
            Ok(convert_from_json(&json, false))
        },
        _ => {
            let modules = [
                strings::find_function,
                collections::find_function,
                versions::find_function,
            ];
            return modules.iter().find_map(|find| find(name));
        }
    })
}

/// Calls a built-in through a nested template, since `gotmpl` does not export the built-ins.
pub fn call_builtin(name: &str, values: &[Value]) -> Result<Value> {
    let operands: String = (0..values.len())
        .map(|index| format!(" (index . {index})"))
        .collect();
    let data = Value::List(match name {
        "printf" => prepare_printf_arguments(values).into(),
        _ => values.iter().map(prepare_output).collect(),
    });
    measure_value(&data)?;
    wrap_text(gotmpl::execute(
        &format!("{{{{{name}{operands}}}}}"),
        &data,
    )?)
}

/// The maps in the result have new identities.
fn copy_value(value: &Value) -> Value {
    match value {
        Value::List(items) => Value::List(items.iter().map(copy_value).collect()),
        Value::Map(entries) => {
            let entries = entries
                .iter()
                .map(|(key, item)| (key.clone(), copy_value(item)));
            Value::Map(Map::from_iter(entries).into())
        }
        scalar => scalar.clone(),
    }
}

fn fold_integers(args: Arguments, operation: fn(i64, i64) -> Option<i64>) -> Result<Value> {
    let result = (1..args.0.len()).try_fold(args.get_integer(0)?, |total, index| {
        operation(total, args.get_integer(index)?)
            .ok_or_else(|| create_error("integer overflow or division by zero"))
    });
    result.map(Value::Int)
}

fn get_kind(value: &Value) -> &'static str {
    match value {
        Value::Bool(_) => "bool",
        Value::Int(_) | Value::Uint(_) => "int",
        Value::Float(_) => "float64",
        Value::String(_) => "string",
        Value::List(_) => "slice",
        Value::Map(_) => "map",
        _ => "invalid",
    }
}

/// Go's JSON encoder escapes these characters by default.
fn escape_html(json: &str) -> String {
    json.replace('<', "\\u003c")
        .replace('>', "\\u003e")
        .replace('&', "\\u0026")
}
