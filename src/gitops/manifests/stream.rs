//! The bytes of a file or pipe, as a YAML stream in UTF-8 within the size limit.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_STREAM_BYTES: u64 = 1 << 30;
const TOO_LARGE: &str = "larger than the limit of 1 GiB";

/// The text that the parser reads.
pub struct Stream {
    source: Box<dyn Read>,
    bytes: u64,
    /// Whether `{{` was read. It is recorded while reading, because a pipe cannot be read twice.
    pub(super) has_template: bool,
    pub(super) comments: Option<SourceComments>,
}

impl Stream {
    pub fn open_file(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        if file.metadata()?.len() > MAX_STREAM_BYTES {
            return Err(io::Error::other(TOO_LARGE));
        }
        Self::new(file, None)
    }

    /// What a program wrote, which may have been Helm.
    pub fn from_output(output: impl Read + 'static) -> io::Result<Self> {
        Self::new(output, Some(SourceComments::default()))
    }

    pub(super) fn new(
        source: impl Read + 'static,
        comments: Option<SourceComments>,
    ) -> io::Result<Self> {
        // As in kubectl, a stray byte of another encoding, as in a comment, becomes U+FFFD.
        let text = DecodeReaderBytesBuilder::new()
            .encoding(Some(UTF_8))
            .bom_override(true)
            .build(source);
        let mut source = BufReader::new(text);
        let start = source.fill_buf()?.trim_ascii_start();
        let source: Box<dyn Read> = if start.starts_with(b"{") && !start.starts_with(b"{{") {
            Box::new(JsonObjects {
                source,
                ready: VecDeque::new(),
                last_token_byte: 0,
                is_line_start: true,
            })
        } else {
            Box::new(source)
        };
        Ok(Self {
            source,
            bytes: 0,
            has_template: false,
            comments,
        })
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.bytes += count as u64;
        if self.bytes > MAX_STREAM_BYTES {
            return Err(io::Error::other(TOO_LARGE));
        }
        self.has_template |= memchr::memmem::find(&buffer[..count], b"{{").is_some();
        if let Some(comments) = &mut self.comments {
            comments.scan_chunk(&buffer[..count]);
        }
        Ok(count)
    }
}

/// Gathers the comments in which Helm names the template of each document.
#[derive(Default)]
pub(super) struct SourceComments {
    pub templates: Vec<(u32, String)>,
    lines: u32,
    /// The start of the current line, which may continue in the next chunk.
    line: Vec<u8>,
}

impl SourceComments {
    const MAX_LINE_BYTES: usize = 1024;

    fn scan_chunk(&mut self, chunk: &[u8]) {
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            let capacity = Self::MAX_LINE_BYTES - self.line.len();
            self.line.extend(&part[..part.len().min(capacity)]);
            if part.ends_with(b"\n") {
                self.lines += 1;
                if let Some(path) = self.line.strip_prefix(b"# Source: ") {
                    self.templates
                        .push((self.lines, String::from_utf8_lossy(path).trim().to_owned()));
                }
                self.line.clear();
            }
        }
    }
}

/// jq and yq write one JSON object after another, which kubectl takes and YAML does not. This starts a document on the
/// line of each. A JSON string holds no line break, so nothing else looks like such a start.
struct JsonObjects<R> {
    source: R,
    ready: VecDeque<u8>,
    /// The last byte that was not white space.
    last_token_byte: u8,
    is_line_start: bool,
}

impl<R: BufRead> Read for JsonObjects<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() {
            let chunk = self.source.fill_buf()?;
            for line in chunk.split_inclusive(|byte| *byte == b'\n') {
                if self.is_line_start && self.last_token_byte == b'}' && line.starts_with(b"{") {
                    self.ready.extend(b"--- ");
                }
                self.ready.extend(line);
                self.last_token_byte = *line
                    .trim_ascii_end()
                    .last()
                    .unwrap_or(&self.last_token_byte);
                self.is_line_start = line.ends_with(b"\n");
            }
            let length = chunk.len();
            self.source.consume(length);
        }
        self.ready.read(buffer)
    }
}
