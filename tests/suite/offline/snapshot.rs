//! Snapshots of a command's exit code, stdout and stderr, stored in `snapshots/MODULE/TEST.snap`.
//!
//! `INSTA_UPDATE=always` rewrites them. Each test also asserts the exit code with `CommandOutput::exits`, so an update cannot
//! accept a different one. A command whose output contains a date must get `--date`: the current date is not redacted,
//! because on some days it equals a date in a fixture.

use std::fmt::Display;

use crate::support::process::CommandOutput;

/// `(pattern, replacement)` pairs for text that varies between runs, platforms or tool versions.
const FILTERS: &[(&str, &str)] = &[
    (r#"/[^\s"']*polexc-test-\w+"#, "[TEMP_DIR]"),
    (r"127\.0\.0\.1:\d+", "127.0.0.1:[PORT]"),
    (r"\(os error \d+\)", "(os error [CODE])"),
    (r#""timestamp":"[^"]+""#, r#""timestamp":"[TIMESTAMP]""#),
    (r"(not a git repository).*", "$1[GIT_MESSAGE]"),
    // Both Helm and kustomize start their messages with this prefix.
    (r"\bError: .*", "[RENDERER_MESSAGE]"),
    (r" \(core dumped\)", ""),
];

pub fn create_settings(module_path: &str) -> insta::Settings {
    let mut settings = insta::Settings::clone_current();
    let module = module_path.rsplit("::").next().unwrap();
    settings.set_snapshot_path(format!("snapshots/{module}"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    for (pattern, replacement) in FILTERS {
        settings.add_filter(pattern, *replacement);
    }
    settings
}

pub fn format_output(output: &CommandOutput) -> String {
    let CommandOutput {
        exit_code: code,
        stdout: out,
        stderr: err,
    } = output;
    // insta normalizes line endings, which would hide a carriage return.
    format!("exit code: {code}\n----- stdout -----\n{out}----- stderr -----\n{err}")
        .replace('\r', "\\r")
}

pub fn format_cases(cases: impl IntoIterator<Item = (impl Display, String)>) -> String {
    cases
        .into_iter()
        .map(|(label, text)| format!("===== {label}\n{}\n\n", text.trim_end()))
        .collect()
}

/// Replaces a stdout that is too long to review with its line count.
pub fn summarize_stdout(output: CommandOutput) -> CommandOutput {
    let out = format!("[{} lines]\n", output.stdout.lines().count());
    CommandOutput {
        stdout: out,
        ..output
    }
}

/// Compares a string with the calling test's next snapshot.
macro_rules! assert_text {
    ($text:expr) => {{
        let text = $text;
        $crate::offline::snapshot::create_settings(module_path!())
            .bind(|| insta::assert_snapshot!(text));
    }};
}

/// Compares a `CommandOutput` with the calling test's next snapshot.
macro_rules! assert_output {
    ($output:expr) => {
        $crate::offline::snapshot::assert_text!($crate::offline::snapshot::format_output(&$output))
    };
}

/// Compares a sequence of `(label, Ran)` with the calling test's next snapshot.
macro_rules! assert_outputs {
    ($cases:expr) => {
        $crate::offline::snapshot::assert_text!($crate::offline::snapshot::format_cases(
            IntoIterator::into_iter($cases)
                .map(|(label, output)| (label, $crate::offline::snapshot::format_output(&output)))
        ))
    };
}

pub(super) use {assert_output, assert_outputs, assert_text};
