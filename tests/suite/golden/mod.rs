//! Golden tests of the output that programs parse: JSON keys and enum values, metric names and labels, row words,
//! flags and exit codes.
//!
//! They use only the binary and its HTTP routes, and they redact prose, so neither a rename in `src` nor a reworded
//! message may change a file in `expected/`. A change there is a change of the public interface. `UPDATE_GOLDEN=1`
//! rewrites the files; `INSTA_UPDATE` does not.

mod commands;
pub mod fixtures;
pub mod redact;
pub mod routes;

use std::{fs, path::Path};

use crate::support::{ROOT, process::CommandOutput};

/// The sections of one file in `expected/`.
#[derive(Default)]
pub struct Golden(String);

impl Golden {
    pub fn add_section(&mut self, title: &str, body: &str) {
        self.0 += format!("=== {title}\n{body}").trim_end();
        self.0 += "\n\n";
    }

    /// Adds the exit code and the redacted stdout. Stderr is prose, so it is omitted.
    pub fn add_output(
        &mut self,
        arguments: &str,
        output: &CommandOutput,
        redact: fn(&str) -> String,
    ) {
        let title = format!("polexc {arguments} (exit {})", output.exit_code);
        assert!(
            output.exit_code != 2 || !output.stderr.is_empty(),
            "{title} has an empty stderr"
        );
        self.add_section(&title, &redact(&output.stdout));
    }

    #[track_caller]
    pub fn assert_matches_file(&self, name: &str) {
        let path = Path::new(ROOT).join(format!("tests/suite/golden/expected/{name}.txt"));
        let actual = format!("{}\n", self.0.trim_end());
        if std::env::var_os("UPDATE_GOLDEN").is_some_and(|value| value == "1") {
            fs::write(&path, &actual).unwrap();
        }
        let expected = fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
        assert!(
            expected == actual,
            "the output differs from {}; if this interface change is intended, run with UPDATE_GOLDEN=1\n{}",
            path.display(),
            similar::TextDiff::from_lines(&expected, &actual)
                .unified_diff()
                .header("expected", "actual")
        );
    }
}

/// Appends `--date` to `arguments`, unless the command does not accept it.
pub fn append_date(arguments: &str, date: &str) -> String {
    match arguments.split(' ').next() {
        Some("scan" | "pin" | "verify" | "values") => arguments.to_owned(),
        _ => format!("{arguments} --date {date}"),
    }
}
