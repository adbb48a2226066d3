//! Flux's post-build variable substitution.

use std::{borrow::Cow, collections::BTreeMap};

use regex::Regex;

const MAX_NESTING: usize = 16;
/// Nested replacements grow exponentially. No Kubernetes object is larger than this.
const MAX_REPLACEMENT_BYTES: usize = 2 << 20;
/// Multiples of the text length that may be scanned again after malformed expressions.
const RESCAN_FACTOR: usize = 16;
/// An operator precedes its own prefixes.
const OPERATORS: [&str; 19] = [
    ":=", ":-", ":?", ":+", "=", ":", "^^", "^", ",,", ",", "##", "#", "%%", "%", "//", "/#", "/%",
    "/", "",
];

/// Expands `${…}` expressions and replaces `$$` with `$`.
///
/// Unlike in Flux, a malformed expression or an undefined variable without a default stays
/// verbatim, because the variable may come from an object that exists only in the cluster.
pub fn substitute_variables<'a>(
    text: &'a str,
    variables: &BTreeMap<String, String>,
) -> Cow<'a, str> {
    if !text.contains("${") && !text.contains("$$") {
        return Cow::Borrowed(text);
    }
    let mut parser = Parser {
        rest: text,
        variables,
    };
    let mut output = String::with_capacity(text.len());
    let mut rescan_budget = text.len().saturating_mul(RESCAN_FACTOR);
    while let Some(index) = parser.rest.find('$') {
        let (literal, start) = parser.rest.split_at(index);
        output.push_str(literal);
        parser.rest = start;
        if !parser.consume_prefix("${") {
            output.push('$');
            parser.rest = start.strip_prefix("$$").unwrap_or(&start[1..]);
            continue;
        }
        let expansion = parser.expand_expression(0);
        let scanned_length = start.len() - parser.rest.len();
        if let Err(Malformed) = expansion
            && let Some(remaining) = rescan_budget.checked_sub(scanned_length)
        {
            rescan_budget = remaining;
            parser.rest = &start[2..];
        }
        let source = &start[..start.len() - parser.rest.len()];
        output.push_str(expansion.ok().flatten().as_deref().unwrap_or(source));
    }
    Cow::Owned(output + parser.rest)
}

struct Malformed;

struct Parser<'a> {
    rest: &'a str,
    variables: &'a BTreeMap<String, String>,
}

impl Parser<'_> {
    fn consume_prefix(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    /// Parses from after `${` to after `}`. Returns `None` if the value is unknown.
    fn expand_expression(&mut self, depth: usize) -> Result<Option<String>, Malformed> {
        let is_length = self.consume_prefix("#");
        let rest = self
            .rest
            .trim_start_matches(|character: char| character.is_alphanumeric() || character == '_');
        let name = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        if name.is_empty() || depth > MAX_NESTING {
            return Err(Malformed);
        }
        let value = self.variables.get(name);
        let operator = OPERATORS
            .into_iter()
            .find(|operator| !is_length && self.consume_prefix(operator));
        let result = match operator.unwrap_or_default() {
            "" if is_length => value.map(|value| value.len().to_string()),
            "" => value.cloned(),
            // Flux treats `:?` and `:+` as defaults too.
            ":=" | ":-" | ":?" | ":+" | "=" => {
                let (default, _) = self.parse_argument(&['}'], false, depth)?;
                Some(
                    value
                        .filter(|value| !value.is_empty())
                        .cloned()
                        .unwrap_or(default),
                )
            }
            operator @ ("^^" | "^" | ",," | ",") => {
                value.map(|value| convert_case(value, operator))
            }
            operator => {
                let is_replacement = operator.starts_with('/');
                let (separator, terminators): (_, &[char]) = match operator {
                    ":" => (":", &[':', '}']),
                    _ if is_replacement => ("/", &['/']),
                    _ => (":", &['}']),
                };
                let (first, is_first_known) =
                    self.parse_argument(terminators, is_replacement, depth)?;
                self.consume_prefix(separator);
                let (second, is_second_known) =
                    self.parse_argument(&['}'], is_replacement, depth)?;
                value
                    .filter(|_| is_first_known && is_second_known)
                    .and_then(|value| apply_operator(value, operator, &first, &second))
            }
        };
        self.consume_prefix("}").then_some(result).ok_or(Malformed)
    }

    /// Returns the text before one of `terminators`, and whether all its variables are defined.
    fn parse_argument(
        &mut self,
        terminators: &[char],
        has_escapes: bool,
        depth: usize,
    ) -> Result<(String, bool), Malformed> {
        let (mut text, mut is_known) = (String::new(), true);
        while !self.rest.starts_with(terminators) {
            let start = self.rest;
            if self.consume_prefix("${") {
                let expansion = self.expand_expression(depth + 1)?;
                is_known &= expansion.is_some();
                text.push_str(
                    expansion
                        .as_deref()
                        .unwrap_or(&start[..start.len() - self.rest.len()]),
                );
                continue;
            }
            let is_escape = has_escapes
                && ["$$", r"\/", r"\\"]
                    .iter()
                    .any(|escape| start.starts_with(escape));
            let mut characters = start[usize::from(is_escape)..].chars();
            text.push(characters.next().ok_or(Malformed)?);
            self.rest = characters.as_str();
        }
        Ok((text, is_known))
    }
}

fn convert_case(value: &str, operator: &str) -> String {
    let end = if operator.len() == 2 {
        value.len()
    } else {
        value.ceil_char_boundary(1)
    };
    let (head, tail) = value.split_at(end);
    let convert = if operator.starts_with('^') {
        str::to_uppercase
    } else {
        str::to_lowercase
    };
    convert(head) + tail
}

fn apply_operator(value: &str, operator: &str, first: &str, second: &str) -> Option<String> {
    let reverse_text = |text: &str| text.chars().rev().collect::<String>();
    let result = match operator {
        ":" => extract_substring(value, first, second),
        "#" | "##" => strip_glob_prefix(value, first, operator == "##").map(str::to_owned),
        "%" | "%%" => {
            strip_glob_prefix(&reverse_text(value), &reverse_text(first), operator == "%%")
                .map(reverse_text)
        }
        "/" => Some(value.replacen(first, second, 1)),
        "//" if value.matches(first).count().saturating_mul(second.len())
            > MAX_REPLACEMENT_BYTES =>
        {
            return None;
        }
        "//" => Some(value.replace(first, second)),
        // Flux ignores an anchored replacement whose replacement text is empty.
        "/#" if !second.is_empty() => value
            .strip_prefix(first)
            .map(|rest| format!("{second}{rest}")),
        "/%" if !second.is_empty() => value
            .strip_suffix(first)
            .map(|rest| format!("{rest}{second}")),
        _ => None,
    };
    Some(result.unwrap_or_else(|| value.to_owned()))
}

/// Slices by bytes. A negative `offset` or `length` counts from the end.
fn extract_substring(value: &str, offset: &str, length: &str) -> Option<String> {
    let resolve_index = |base: usize, index: isize| {
        let base = if index < 0 { value.len() } else { base };
        base.saturating_add_signed(index).min(value.len())
    };
    let start = resolve_index(0, offset.parse().ok()?);
    let end = if length.is_empty() {
        value.len()
    } else {
        resolve_index(start, length.parse().ok()?)
    };
    Some(String::from_utf8_lossy(value.as_bytes().get(start..end).unwrap_or_default()).into_owned())
}

/// Returns `None` if `glob` is invalid or matches no prefix. `*` also matches `/`.
fn strip_glob_prefix<'a>(value: &'a str, glob: &str, is_longest: bool) -> Option<&'a str> {
    let mut pattern = String::from("(?s)^");
    let mut characters = glob.chars();
    let mut is_in_class = false;
    while let Some(character) = characters.next() {
        match (character, is_in_class) {
            ('*', false) => pattern += if is_longest { ".*" } else { ".*?" },
            ('?', false) => pattern.push('.'),
            ('[', false) | (']', true) => {
                is_in_class = !is_in_class;
                pattern.push(character);
            }
            ('^' | '-', true) => pattern.push(character),
            ('\\', _) => pattern += &regex::escape(&characters.next()?.to_string()),
            _ => pattern += &regex::escape(&character.to_string()),
        }
    }
    let end = Regex::new(&pattern).ok()?.find(value)?.end();
    // Flux never matches the empty prefix, so a lone `*` removes one character.
    value.get(value.ceil_char_boundary(end.max(usize::from(!glob.is_empty())))..)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn substitute_text(text: &str) -> String {
        let variables = [("A", "abc"), ("EMPTY", ""), ("P", "x/y/z.tar.gz")];
        substitute_variables(
            text,
            &variables
                .map(|(name, value)| (name.into(), value.into()))
                .into(),
        )
        .into_owned()
    }

    #[test]
    fn expands_each_operator() {
        for (text, expected) in [
            ("é${A} $A $${A} $$ $", "éabc $A ${A} $ $"),
            ("${U:=1}${EMPTY:-2}${U=3}${A:=4}${U:=}", "123abc"),
            ("${U:=a-${V:-${A}}} ${U:=${V}}", "a-abc ${V}"),
            ("${A:1} ${A:0:2} ${A:1:-1} ${A:9}.", "bc ab b ."),
            ("${A^} ${A^^} ${#A} ${EMPTY^}", "Abc ABC 3 "),
            (
                "${P#*/} ${P##*/} ${P%.*} ${P%%.*} ${A#[a-b]}",
                "y/z.tar.gz z.tar.gz x/y/z.tar x/y/z bc",
            ),
            (
                r"${P//\//-} ${A/b/} ${A/#a/x} ${A/%c/x}",
                "x-y-z.tar.gz ac xbc abx",
            ),
            ("${A/b} ${A}", "${A/b} abc"),
        ] {
            assert_eq!(substitute_text(text), expected, "{text}");
        }
    }

    #[test]
    fn keeps_undefined_and_malformed_expressions() {
        let repeated = "${A:-".repeat(20_000);
        for text in [
            "${U}",
            "${U^^}",
            "${#U}",
            "${A#${U}}",
            "${}",
            "${A",
            "${A.b}",
            "${{ a }}",
            &repeated,
        ] {
            assert_eq!(substitute_text(text), text);
        }
    }
}
