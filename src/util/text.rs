//! Escaping, truncation and formatting of untrusted text.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use sha2::{Digest, Sha256};

/// Escapes control and bidirectional characters, which a terminal, a log or an HTTP header would interpret, and the
/// two noncharacters that XML forbids.
pub fn escape_control_characters(text: &str) -> Cow<'_, str> {
    let needs_escape = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(needs_escape) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if needs_escape(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Escapes what a CI runner would take for a command in a log: `::` at the start of a line, and `##[` or `##vso[`
/// anywhere.
pub fn escape_log_commands(text: &str) -> Cow<'_, str> {
    static COMMAND_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(\s*:)(:)|(#)(#(?:vso)?\[)").expect("the pattern is valid")
    });
    match text.contains("::") || text.contains("##") {
        true => COMMAND_PATTERN.replace_all(text, r"$1$3\$2$4"),
        false => text.into(),
    }
}

/// Truncates `text` to `max_count` characters and escapes its control characters.
pub fn truncate_text(text: &str, max_count: usize) -> Cow<'_, str> {
    match (text.len() > max_count)
        .then(|| text.char_indices().nth(max_count))
        .flatten()
    {
        Some((end, _)) => format!("{}…", escape_control_characters(&text[..end])).into(),
        None => escape_control_characters(text),
    }
}

/// Escapes, truncates and double-quotes `text` for a message.
pub fn quote_text(text: &str) -> String {
    format!("\"{}\"", truncate_text(text, 80))
}

/// Pluralizes `noun`: `1 line`, `2 lines`.
pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Joins the first `max_count` items and appends the number omitted.
pub fn format_list<T: ToString>(items: impl IntoIterator<Item = T>, max_count: usize) -> String {
    let mut items = items.into_iter();
    let joined = items
        .by_ref()
        .take(max_count)
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ");
    match items.count() {
        0 => joined,
        omitted_count => format!("{joined} and {omitted_count} more"),
    }
}

/// The first `digit_count` hex digits of the SHA-256 of `bytes`.
pub fn format_sha256(bytes: impl AsRef<[u8]>, digit_count: usize) -> String {
    Sha256::digest(bytes)
        .iter()
        .take(digit_count / 2)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_commands_are_escaped_and_other_colons_are_kept() {
        assert_eq!(
            escape_log_commands("a\n  ::error::b ##[group] ##vso[c] [::1] ## d"),
            "a\n  :\\:error::b #\\#[group] #\\#vso[c] [::1] ## d"
        );
    }
}
