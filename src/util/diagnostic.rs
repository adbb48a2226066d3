//! Errors in input files, with their locations.

use std::fmt;

use serde::Serialize;

use super::text::escape_control_characters;

/// Parsing stops at this count, because the file is then probably in another format.
const MAX_DIAGNOSTICS: usize = 10_000;

/// One error in a file, with its line number if known.
#[derive(Debug, Clone, PartialEq, Serialize, thiserror::Error)]
pub struct Diagnostic {
    pub file: String,
    pub line: Option<usize>,
    #[serde(rename = "cause")]
    pub message: String,
}

impl Diagnostic {
    pub fn new(file: &str, line: Option<usize>, message: impl Into<String>) -> Self {
        Self {
            file: file.to_owned(),
            line,
            message: message.into(),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(
                f,
                "{}:{line}: {}",
                escape_control_characters(&self.file),
                self.message
            ),
            None => write!(
                f,
                "{}: {}",
                escape_control_characters(&self.file),
                self.message
            ),
        }
    }
}

/// All errors of one parse, so that a single run reports them together.
#[derive(Debug, Clone, Default, PartialEq, thiserror::Error)]
#[error("{}", .0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl Diagnostics {
    /// Records an error at `line`. Returns `Err` with all diagnostics once `MAX_DIAGNOSTICS` is reached.
    pub fn add(&mut self, file: &str, line: usize, message: String) -> Result<(), Self> {
        self.0.push(Diagnostic::new(file, Some(line), message));
        if self.0.len() < MAX_DIAGNOSTICS {
            return Ok(());
        }
        self.0.push(Diagnostic::new(
            file,
            None,
            format!("stopped reading after {MAX_DIAGNOSTICS} bad lines"),
        ));
        Err(std::mem::take(self))
    }

    pub fn into_result<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() {
            Ok(value)
        } else {
            Err(self)
        }
    }
}
