//! Source files and the decoding of their text.

use std::borrow::Cow;

use super::diagnostic::Diagnostic;

pub const MAX_FILE_BYTES: usize = 16 << 20;

/// A file's name and undecoded content.
#[derive(Debug, Clone, PartialEq)]
pub struct SourceFile {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl SourceFile {
    /// The name without its directory.
    pub fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

/// Decodes `bytes` as UTF-8, or as UTF-16 if they start with its byte order mark.
pub fn decode_text<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Diagnostic> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Diagnostic::new(
            file,
            None,
            "larger than the limit of 16 MiB",
        ));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    match text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        None => Ok(text),
        Some(offset) => Err(Diagnostic::new(
            file,
            Some(text[..offset].matches('\n').count() + 1),
            "the encoding is not UTF-8, nor UTF-16 with a byte order mark; save the file as UTF-8",
        )),
    }
}

/// The line ending for lines appended to `text`.
pub fn detect_line_ending(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}
