//! List and dictionary functions.

use std::collections::HashSet;

use gotmpl::{Result, Value};

use super::{
    arguments::{
        Arguments, Function, Map, check_size, create_error, wrap_list, wrap_map, wrap_text,
        wrap_texts,
    },
    conversion::format_value,
};

pub fn find_function(name: &str) -> Option<Function> {
    Some(match name {
        "list" | "tuple" => |args| wrap_list(args.0),
        "first" | "mustFirst" => {
            |args| Ok(args.get_list(0)?.first().cloned().unwrap_or(Value::Nil))
        }
        "last" | "mustLast" => |args| Ok(args.get_list(0)?.last().cloned().unwrap_or(Value::Nil)),
        "rest" => |args| wrap_list(args.get_list(0)?.iter().skip(1)),
        "initial" => |args| wrap_list(args.get_list(0)?.iter().rev().skip(1).rev()),
        "reverse" => |args| wrap_list(args.get_list(0)?.iter().rev()),
        "append" | "mustAppend" | "push" => {
            |args| wrap_list(args.get_list(0)?.iter().chain([args.get_value(1)?]))
        }
        "prepend" => |args| wrap_list([args.get_value(1)?].into_iter().chain(args.get_list(0)?)),
        "concat" => |args| {
            let lists = (0..args.0.len()).map(|index| args.get_list(index));
            wrap_list(lists.collect::<Result<Vec<_>>>()?.into_iter().flatten())
        },
        "compact" => |args| wrap_list(args.get_list(0)?.iter().filter(|item| item.is_truthy())),
        "without" => |args| {
            wrap_list(
                args.get_list(0)?
                    .iter()
                    .filter(|item| !args.get_rest(1).contains(item)),
            )
        },
        "uniq" => |args| {
            let mut seen = HashSet::new();
            wrap_list(
                args.get_list(0)?
                    .iter()
                    .filter(|item| seen.insert(format!("{item:?}"))),
            )
        },
        "has" => |args| match args.get_value(1)? {
            Value::Nil => Ok(Value::Bool(false)),
            _ => Ok(Value::Bool(args.get_list(1)?.contains(args.get_value(0)?))),
        },
        "until" => |args| {
            let count = args.get_count(0)?;
            check_size(count, size_of::<Value>())?;
            Ok(Value::List((0..count as i64).map(Value::Int).collect()))
        },
        "join" => |args| {
            let (separator, texts) = (args.get_text(0)?, format_items(args.get_value(1)?));
            check_size(texts.len(), separator.len())?;
            wrap_text(texts.join(separator))
        },
        "toStrings" => {
            |args| wrap_texts(format_items(args.get_value(0)?).iter().map(String::as_str))
        }
        "sortAlpha" => |args| {
            let mut texts = format_items(args.get_value(0)?);
            texts.sort();
            wrap_texts(texts.iter().map(String::as_str))
        },
        "dict" => |args| {
            wrap_map(args.0.chunks(2).map(|pair| {
                (
                    format_value(&pair[0]).into(),
                    pair.get(1).cloned().unwrap_or(Value::String("".into())),
                )
            }))
        },
        "get" => |args| {
            args.get_map(0)?
                .get(args.get_text(1)?)
                .cloned()
                .map_or_else(|| wrap_text(""), Ok)
        },
        "hasKey" => |args| {
            Ok(Value::Bool(
                args.get_map(0)?.contains_key(args.get_text(1)?),
            ))
        },
        "keys" => |args| {
            let maps = (0..args.0.len()).map(|index| args.get_map(index));
            wrap_texts(
                maps.collect::<Result<Vec<_>>>()?
                    .into_iter()
                    .flat_map(|map| map.keys())
                    .map(|key| &**key),
            )
        },
        "values" => |args| wrap_list(args.get_map(0)?.values()),
        "pluck" => |args| {
            let key = args.get_text(0)?;
            wrap_list(args.get_rest(1).iter().filter_map(|map| map.field(key)))
        },
        "pick" => |args| filter_keys(args, true),
        "omit" => |args| filter_keys(args, false),
        "dig" => |args| {
            let [keys @ .., default, map] = args.0 else {
                return Err(create_error("expected keys, a default and a map"));
            };
            let found = keys
                .iter()
                .try_fold(map, |value, key| value.field(key.as_str()?));
            Ok(found.unwrap_or(default).clone())
        },
        _ => return None,
    })
}

fn format_items(value: &Value) -> Vec<String> {
    let items = match value {
        Value::List(items) => items,
        other => std::slice::from_ref(other),
    };
    items
        .iter()
        .filter(|item| !matches!(item, Value::Nil))
        .map(format_value)
        .collect()
}

fn filter_keys(args: Arguments, keeps_listed: bool) -> Result<Value> {
    let mut map = Map::clone(args.get_map(0)?);
    map.retain(|key, _| args.get_rest(1).contains(&Value::String(key.clone())) == keeps_listed);
    wrap_map(map)
}
