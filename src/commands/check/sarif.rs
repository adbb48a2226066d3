//! SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use strum::VariantArray;

use super::{CheckReport, Finding, rule::Rule};

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
const PATH_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

#[derive(Serialize)]
struct SarifLog<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [SarifRun<'a>; 1],
}

#[derive(Serialize)]
struct SarifRun<'a> {
    tool: Value,
    invocations: Value,
    #[serde(serialize_with = "serialize_results")]
    results: &'a [Finding],
}

pub fn format_check_report(report: &CheckReport) -> String {
    let rule = |rule: &Rule| {
        json!({
            "id": rule,
            "shortDescription": {"text": rule.get_summary()},
            "fullDescription": {"text": rule.get_description()},
            "help": {"text": rule.get_description()},
            "defaultConfiguration": {"level": rule.get_level()},
        })
    };
    let rules: Vec<_> = Rule::VARIANTS.iter().map(rule).collect();
    let errors = report.errors.iter().map(|error| {
        json!({"level": "error", "message": build_message(&error.message), "locations": build_locations(&error.file, error.line.unwrap_or(1))})
    });
    let unjudged = report
        .unjudged
        .format_summary()
        .map(|message| json!({"level": "note", "message": build_message(&message)}));
    let run = SarifRun {
        tool: json!({"driver": {"name": "polexc", "version": env!("CARGO_PKG_VERSION"), "rules": rules}}),
        invocations: json!([{
            "executionSuccessful": report.errors.is_empty(),
            "toolExecutionNotifications": errors.chain(unjudged).collect::<Vec<_>>(),
        }]),
        results: &report.findings,
    };
    crate::report::format::format_json(&SarifLog {
        schema: SCHEMA,
        version: "2.1.0",
        runs: [run],
    })
}

/// Streams the results, to avoid holding a JSON tree for each of thousands of findings.
fn serialize_results<S: Serializer>(
    findings: &[Finding],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(findings.iter().map(|finding| {
        json!({"ruleId": finding.rule, "level": finding.level, "message": build_message(&finding.message), "locations": build_locations(&finding.file, finding.line)})
    }))
}

/// Escapes `text`: in a SARIF message, square brackets denote a link and braces a placeholder.
fn build_message(text: &str) -> Value {
    let text = text
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn build_locations(file: &str, line: usize) -> Value {
    let file = &crate::gitops::paths::format_top_level_path(file);
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(file, PATH_ENCODE_SET));
    json!([{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}])
}
