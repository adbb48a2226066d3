//! Workflow commands, which GitHub Actions shows as annotations on the changed lines.

use super::{CheckReport, rule::Level};
use crate::gitops::paths::format_top_level_path;
use crate::util::{
    diagnostic::Diagnostic,
    text::{escape_control_characters, escape_log_commands},
};

pub fn format_check_report(report: &CheckReport) -> String {
    let findings = report.findings.iter().map(|finding| {
        format_annotation(
            finding.level,
            &finding.file,
            finding.line,
            &finding.rule.to_string(),
            &finding.message,
        )
    });
    let errors = report
        .errors
        .iter()
        .map(|error| format_error(error, "unreadable-file"));

    let unjudged = report
        .unjudged
        .format_summary()
        .map(|it| format_notice(&it));
    findings.chain(errors).chain(unjudged).collect()
}

pub fn format_notice(message: &str) -> String {
    format!("::notice title=polexc unjudged::{}\n", escape_data(message))
}

pub fn format_error(error: &Diagnostic, title: &str) -> String {
    format_annotation(
        Level::Error,
        &error.file,
        error.line.unwrap_or(1),
        title,
        &error.message,
    )
}

/// The message repeats the location, because the log omits it and GitHub shows only ten annotations.
pub fn format_annotation(
    level: Level,
    file: &str,
    line: usize,
    title: &str,
    message: &str,
) -> String {
    let file = format_top_level_path(file);
    let message = format!("{}:{line}: {message}", escape_control_characters(&file));
    let file = escape_data(&file).replace(':', "%3A").replace(',', "%2C");
    format!(
        "::{level} file={file},line={line},title=polexc {title}::{}\n",
        escape_data(&message)
    )
}

fn escape_data(text: &str) -> String {
    escape_log_commands(text)
        .replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}
