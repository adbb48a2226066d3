//! String, path and regular expression functions.

use gotmpl::{Result, Value};
use regex::Regex;

use super::{
    arguments::{Arguments, Function, check_size, create_error, wrap_map, wrap_text, wrap_texts},
    conversion::format_value,
    letter_case::convert_case,
};

pub fn find_function(name: &str) -> Option<Function> {
    Some(match name {
        "toString" => |args| wrap_text(format_value(args.get_value(0)?)),
        "lower" => |args| wrap_text(args.get_text(0)?.to_lowercase()),
        "upper" => |args| wrap_text(args.get_text(0)?.to_uppercase()),
        "title" => |args| {
            let words = args.get_text(0)?.split_inclusive(|character: char| {
                !character.is_alphanumeric() && character != '_'
            });
            let capitalized = words.flat_map(|word| {
                word.chars()
                    .take(1)
                    .flat_map(char::to_uppercase)
                    .chain(word.chars().skip(1))
            });
            wrap_text(capitalized.collect::<String>())
        },
        "snakecase" => |args| convert_case(args, '_'),
        "kebabcase" => |args| convert_case(args, '-'),
        "trim" => |args| wrap_text(args.get_text(0)?.trim()),
        "trimAll" => |args| {
            let characters = args.get_text(0)?;
            wrap_text(
                args.get_text(1)?
                    .trim_matches(|character| characters.contains(character)),
            )
        },
        "trimPrefix" => |args| {
            wrap_text(
                args.get_text(1)?
                    .strip_prefix(args.get_text(0)?)
                    .unwrap_or(args.get_text(1)?),
            )
        },
        "trimSuffix" => |args| {
            wrap_text(
                args.get_text(1)?
                    .strip_suffix(args.get_text(0)?)
                    .unwrap_or(args.get_text(1)?),
            )
        },
        "nospace" => |args| wrap_text(args.get_text(0)?.replace(char::is_whitespace, "")),
        "contains" => |args| Ok(Value::Bool(args.get_text(1)?.contains(args.get_text(0)?))),
        "hasPrefix" => |args| {
            Ok(Value::Bool(
                args.get_text(1)?.starts_with(args.get_text(0)?),
            ))
        },
        "hasSuffix" => |args| Ok(Value::Bool(args.get_text(1)?.ends_with(args.get_text(0)?))),
        "replace" => |args| {
            let (pattern, replacement, text) =
                (args.get_text(0)?, args.get_text(1)?, args.get_text(2)?);
            check_size(text.matches(pattern).count(), replacement.len())?;
            wrap_text(text.replace(pattern, replacement))
        },
        "repeat" => |args| {
            let (count, text) = (args.get_count(0)?, args.get_text(1)?);
            check_size(count, text.len())?;
            wrap_text(text.repeat(count))
        },
        "trunc" => |args| match args.get_integer(0)? {
            length @ 0.. => slice_text(args.get_text(1)?, 0, length),
            length => slice_text(
                args.get_text(1)?,
                args.get_text(1)?.len() as i64 + length,
                -1,
            ),
        },
        "substr" => |args| {
            slice_text(
                args.get_text(2)?,
                args.get_integer(0)?,
                args.get_integer(1)?,
            )
        },
        "quote" => |args| join_arguments(args, |text| serde_json::Value::from(text).to_string()),
        "squote" => |args| join_arguments(args, |text| format!("'{text}'")),
        "cat" => |args| join_arguments(args, |text| text),
        "indent" => |args| wrap_text(indent_text(args)?),
        "nindent" => |args| wrap_text(format!("\n{}", indent_text(args)?)),
        "splitList" => |args| wrap_texts(split_text(args)?),
        "split" => |args| {
            let parts = split_text(args)?.enumerate();
            wrap_map(
                parts.map(|(index, part)| (format!("_{index}").into(), Value::String(part.into()))),
            )
        },
        "base" => |args| match args.get_text(0)? {
            "" => wrap_text("."),
            path => wrap_text(
                path.rsplit('/')
                    .find(|part| !part.is_empty())
                    .unwrap_or("/"),
            ),
        },
        "dir" => |args| {
            wrap_text(clean_path(
                args.get_text(0)?
                    .trim_end_matches(|character| character != '/'),
            ))
        },
        "clean" => |args| wrap_text(clean_path(args.get_text(0)?)),
        "ext" => |args| {
            let path = args.get_text(0)?;
            let suffix = path.rfind('.').map(|index| &path[index..]);
            wrap_text(
                suffix
                    .filter(|suffix| !suffix.contains('/'))
                    .unwrap_or_default(),
            )
        },
        "regexMatch" | "mustRegexMatch" => |args| {
            Ok(Value::Bool(
                compile_regex(args)?.is_match(args.get_text(1)?),
            ))
        },
        "regexFind" | "mustRegexFind" => |args| {
            wrap_text(
                compile_regex(args)?
                    .find(args.get_text(1)?)
                    .map_or("", |found| found.as_str()),
            )
        },
        "regexFindAll" | "mustRegexFindAll" => |args| {
            let limit = usize::try_from(args.get_integer(2)?).unwrap_or(usize::MAX);
            wrap_texts(
                compile_regex(args)?
                    .find_iter(args.get_text(1)?)
                    .take(limit)
                    .map(|found| found.as_str()),
            )
        },
        "regexSplit" | "mustRegexSplit" => |args| {
            let limit = usize::try_from(args.get_integer(2)?).unwrap_or(usize::MAX);
            wrap_texts(compile_regex(args)?.splitn(args.get_text(1)?, limit))
        },
        "regexReplaceAll" | "mustRegexReplaceAll" => {
            |args| replace_matches(args, args.get_text(2)?)
        }
        "regexReplaceAllLiteral" => {
            |args| replace_matches(args, &args.get_text(2)?.replace('$', "$$"))
        }
        "normalize" => |args| {
            let is_invalid = |character| !matches!(character, 'a'..='z' | '0'..='9' | '.');
            let mut name = args.get_text(0)?.to_lowercase().replace(is_invalid, "-");
            name.truncate(253);
            wrap_text(name.trim_matches(['-', '.']))
        },
        "slugify" => |args| slugify_text(args, 50),
        _ => return None,
    })
}

/// The Flux Operator's `slugify`, which is limited to the length of a label value.
pub fn slugify_label(args: Arguments) -> Result<Value> {
    slugify_text(args, 63)
}

/// The arguments are `[MAX_LENGTH [TRUNCATE_AT_WORD]] TEXT`.
fn slugify_text(args: Arguments, default_length: usize) -> Result<Value> {
    let text = args.get_text(args.0.len().saturating_sub(1))?;
    if !text.is_ascii() {
        return Err(create_error(
            "transliteration of non-ASCII text is not supported",
        ));
    }
    let max_length = if args.0.len() > 1 {
        args.get_count(0)?
    } else {
        default_length
    };
    let is_truncated_at_word = args.0.len() < 3 || args.get_value(1)?.is_truthy();
    let text = text
        .to_lowercase()
        .replace('&', "and")
        .replace('@', "at")
        .replace(['"', '\''], "");
    let words =
        text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let joined = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    let slug = joined.trim_matches(['-', '_']);
    if max_length == 0 || slug.len() <= max_length {
        return wrap_text(slug);
    }
    let word_end = slug[..=max_length]
        .rfind('-')
        .filter(|_| is_truncated_at_word);
    wrap_text(slug[..word_end.unwrap_or(max_length)].trim_end_matches(['-', '_']))
}

/// Slices by byte offset. A negative `end` means the end of `text`.
fn slice_text(text: &str, start: i64, end: i64) -> Result<Value> {
    let start = usize::try_from(start).unwrap_or(0);
    let end = usize::try_from(end).map_or(text.len(), |end| end.min(text.len()));
    let bytes = text.as_bytes().get(start..end);
    wrap_text(String::from_utf8_lossy(
        bytes.ok_or_else(|| create_error("start exceeds end"))?,
    ))
}

fn join_arguments(args: Arguments, format_text: fn(String) -> String) -> Result<Value> {
    let values = args.0.iter().filter(|value| !matches!(value, Value::Nil));
    wrap_text(
        values
            .map(|value| format_text(format_value(value)))
            .collect::<Vec<_>>()
            .join(" "),
    )
}

fn indent_text(args: Arguments) -> Result<String> {
    let (width, text) = (args.get_count(0)?, args.get_text(1)?);
    check_size(text.split('\n').count(), width)?;
    let padding = " ".repeat(width);
    Ok(format!(
        "{padding}{}",
        text.replace('\n', &format!("\n{padding}"))
    ))
}

fn split_text(args: Arguments<'_>) -> Result<impl Iterator<Item = &str>> {
    let (separator, text) = (args.get_text(0)?, args.get_text(1)?);
    check_size(text.matches(separator).count(), size_of::<Value>())?;
    // Unlike Go, Rust yields an empty first and last part for an empty separator.
    Ok(text
        .split(separator)
        .filter(move |part| !(separator.is_empty() && part.is_empty())))
}

fn clean_path(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.pop_if(|last| *last != "..").is_some() || root == "/" => {}
            _ => parts.push(part),
        }
    }
    if parts.is_empty() && root.is_empty() {
        return ".".to_owned();
    }
    format!("{root}{}", parts.join("/"))
}

fn compile_regex(args: Arguments) -> Result<Regex> {
    Regex::new(args.get_text(0)?).map_err(create_error)
}

fn replace_matches(args: Arguments, replacement: &str) -> Result<Value> {
    let (regex, text) = (compile_regex(args)?, args.get_text(1)?);
    check_size(regex.find_iter(text).count(), replacement.len())?;
    check_size(replacement.matches('$').count(), text.len())?;
    wrap_text(regex.replace_all(text, replacement))
}
