//! Formats new values in the style of the text around them.

use serde_json::Value;

use crate::{util::source_file::detect_line_ending, yaml::value::resolve_plain_scalar};

#[derive(Clone, Copy)]
pub struct Style {
    pub line_ending: &'static str,
    is_json: bool,
    /// Whether the items of a block list are indented more than its key.
    indents_lists: bool,
}

impl Style {
    pub fn detect_style(text: &str) -> Self {
        let mut line_pairs = text.lines().zip(text.lines().skip(1));
        let first_list = line_pairs
            .find(|(key, item)| key.ends_with(':') && item.trim_start().starts_with("- "));
        Self {
            line_ending: detect_line_ending(text),
            is_json: text.trim_start().starts_with('{'),
            indents_lists: first_list
                .is_some_and(|(key, item)| count_indent(item) > count_indent(key)),
        }
    }

    pub fn format_flow(self, value: &Value) -> String {
        match value {
            Value::Object(_) => format!("{{{}}}", self.format_flow_children(value)),
            Value::Array(_) => format!("[{}]", self.format_flow_children(value)),
            Value::String(text) if !self.is_json && is_plain_string(text, "") => text.clone(),
            _ => value.to_string(),
        }
    }

    pub fn format_flow_children(self, collection: &Value) -> String {
        let entries = collection
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| format!("{}: {}", self.format_key(key), self.format_flow(value)));
        let items = collection.as_array().into_iter().flatten();
        Vec::from_iter(entries.chain(items.map(|it| self.format_flow(it)))).join(", ")
    }

    /// Formats the children of `collection` at `column`, each after a line ending.
    pub fn format_block_children(self, collection: &Value, column: usize) -> String {
        let line_start = format!("{}{}", self.line_ending, " ".repeat(column));
        let entries = collection
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| {
                format!(
                    "{line_start}{}:{}",
                    self.format_key(key),
                    self.format_block_value(value, column)
                )
            });
        let items = collection.as_array().into_iter().flatten().map(|item| {
            let text = match has_children(item) {
                true => self.format_block_children(item, column + 2),
                false => self.format_flow(item),
            };
            format!("{line_start}- {}", text.trim_start())
        });
        entries.chain(items).collect()
    }

    /// Formats what follows the colon of a key at `column`.
    pub fn format_block_value(self, value: &Value, column: usize) -> String {
        match value {
            _ if !has_children(value) => format!(" {}", self.format_flow(value)),
            Value::Array(_) if !self.indents_lists => self.format_block_children(value, column),
            _ => self.format_block_children(value, column + 2),
        }
    }

    fn format_key(self, key: &str) -> String {
        self.format_flow(&key.into())
    }
}

pub fn has_children(value: &Value) -> bool {
    value.as_object().is_some_and(|it| !it.is_empty())
        || value.as_array().is_some_and(|it| !it.is_empty())
}

pub fn count_indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// Whether `text` reads back as that string without quotes. It may reuse the characters of
/// `replaced`, a plain scalar at the same position.
pub fn is_plain_string(text: &str, replaced: &str) -> bool {
    let is_safe =
        |it: char| it.is_ascii_alphanumeric() || "./:@_-=".contains(it) || replaced.contains(it);
    // Without a letter, YAML 1.1 can read a date or a base 60 number.
    text.contains(|it: char| it.is_ascii_alphabetic())
        && text.chars().all(is_safe)
        && !text.starts_with(['@', '-', ':'])
        && !text.ends_with(':')
        && !text.eq_ignore_ascii_case("null")
        && resolve_plain_scalar(text).is_string()
}
