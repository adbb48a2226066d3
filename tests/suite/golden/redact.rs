//! Removes prose and nondeterministic values from each output format.

use regex::Regex;
use serde_json::Value;

const PROSE: &str = "[prose]";

/// A string under one of these keys, directly or in an array, is written for humans.
const PROSE_KEYS: &[&str] = &[
    "cause",
    "description",
    "detail",
    "error",
    "errors",
    "exemption",
    "failures",
    "items",
    "message",
    "notes",
    "probe",
    "summary",
    "text",
    "thaw",
    "violation",
    "warnings",
];

/// Applies each `(pattern, replacement)` in order. `^` and `$` match at line boundaries.
pub fn replace_patterns(text: &str, rules: &[(&str, &str)]) -> String {
    rules
        .iter()
        .fold(text.to_owned(), |text, (pattern, replacement)| {
            let regex = Regex::new(&format!("(?m){pattern}")).unwrap();
            regex.replace_all(&text, *replacement).into_owned()
        })
}

fn redact_value(value: &mut Value, key: &str, parent_key: &str) {
    // `unjudged[].cause` is an enum; every other `cause` is a message.
    let is_prose = PROSE_KEYS.contains(&key) && (parent_key, key) != ("unjudged", "cause");
    match value {
        Value::String(text) if is_prose => *text = PROSE.into(),
        Value::String(text) if key == "base" => *text = "[commit]".into(),
        Value::String(text) => *text = text.replace(env!("CARGO_PKG_VERSION"), "[version]"),
        Value::Array(items) => {
            for item in items.iter_mut() {
                redact_value(item, key, parent_key);
            }
            // Splitting one message into two is a rewording.
            items.dedup_by(|left, right| left == PROSE && right == PROSE);
        }
        Value::Object(fields) => {
            for (child_key, child) in fields.iter_mut() {
                redact_value(child, child_key, key);
            }
            fields.sort_keys();
        }
        _ => {}
    }
}

#[track_caller]
pub fn redact_json(text: &str) -> String {
    let mut value =
        serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text:?}"));
    redact_value(&mut value, "", "");
    format!("{value:#}")
}

/// For the rows of `scan`, `expiry`, `debt`, `pin`, `history`, `retire` and `apply`.
pub fn redact_rows(text: &str) -> String {
    let rules = [
        (r"(^  note: .*\n)+", "  note: [prose]\n"),
        (r"^(UNKNOWN \S+ \S+ \S+) \(.*\)$", "$1 ([prose])"),
    ];
    replace_patterns(text, &rules)
}

/// For the `FILE:LINE: MESSAGE` rows of `check` and `lint`. A level or a usage status before the message is kept.
pub fn redact_diagnostics(text: &str) -> String {
    let row = r"^([^ :]+(?::\d+)?: (?:error: |warning: |(?:UNUSED|ORPHAN) [^ :]+)?).*$";
    replace_patterns(text, &[(row, "$1[prose]")])
}

/// For the `ACTION ID FILE:LINE DETAIL` rows of `diff`.
pub fn redact_diff_rows(text: &str) -> String {
    replace_patterns(
        text,
        &[(
            r"^([A-Z]+ .+? \S+\.(?:yaml|txt)(?::\d+)?) .*$",
            "$1 [prose]",
        )],
    )
}

pub fn redact_annotations(text: &str) -> String {
    replace_patterns(text, &[(r"^(::.+?::).*$", "$1[prose]")])
}

pub fn redact_junit(text: &str) -> String {
    let rules = [
        (r#" message="[^"]*""#, r#" message="[prose]""#),
        (r">[^<>\s][^<>]*</", ">[prose]</"),
        // CI servers track a finding by its name, `NAMESPACE/KIND/NAME CONTAINER (line N)`. Other names are prose.
        (
            r#"<testcase name="([^"/ ]+/[^"]*\(line \d+\))""#,
            r#"<testcase  name="$1""#,
        ),
        (r#"<testcase name="[^"]*""#, r#"<testcase name="[prose]""#),
        ("<testcase  ", "<testcase "),
    ];
    replace_patterns(text, &rules)
}

/// Keeps the types, names and labels, and the values that depend only on the input.
pub fn redact_metrics(text: &str) -> String {
    let rules = [
        (r"^# HELP .*\n", ""),
        (
            r"^(polexc_(?:review_duration|tasks|certificate_expiry|last_sync|watch_age)\S*) .*$",
            "$1 [number]",
        ),
    ];
    replace_patterns(text, &rules)
}
