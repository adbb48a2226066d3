//! Reads the documents of one file or pipe, in bounded memory and on every core.

use std::{
    io,
    io::{BufReader, Read},
    path::Path,
    sync::{Arc, LazyLock},
};

use granit_parser::Parser;
use memchr::{memchr_iter, memmem};
use rayon::prelude::*;
use regex::bytes::Regex;
use utf8_chars::BufReadCharsExt;

use super::{
    Manifests, ReadOptions,
    document::{DocumentReader, ManifestResult},
    stream::Stream,
};
use crate::{
    gitops::paths::format_relative_path,
    util::diagnostic::Diagnostic,
    yaml::parser::{self, YamlError},
};

/// How much of a file is in memory at once.
const BATCH_BYTES: usize = 1 << 20;
/// About what one thread takes of a batch.
const PIECE_BYTES: usize = 64 << 10;
const TEMPLATE_HINT: &str =
    "; this looks like an unrendered Helm template, so pipe `helm template` into polexc instead";

static OBJECT_KEYS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    ["apiVersion", "kind"]
        .map(|key| Regex::new(&format!(r#"\b{key}["']?\s*:"#)).expect("the pattern is valid"))
});

/// With `is_optional`, a file without `apiVersion` and `kind` keys may have a syntax error.
pub fn read_file(path: &Path, is_optional: bool, options: ReadOptions) -> Manifests {
    let stream = match options.trial.and_then(|trial| trial.find_content(path)) {
        Some(content) => Stream::new(io::Cursor::new(Arc::<[u8]>::from(content)), None),
        None => Stream::open_file(path),
    };
    let manifests = read_stream(&format_relative_path(path), stream, options);
    let is_other_file = is_optional && manifests.object_count == 0 && !manifests.errors.is_empty();
    match is_other_file && !has_object_keys(path).unwrap_or(true) {
        true => Manifests::default(),
        false => manifests,
    }
}

fn has_object_keys(path: &Path) -> io::Result<bool> {
    let mut is_found = [false; 2];
    for line in io::BufRead::split(BufReader::new(Stream::open_file(path)?), b'\n') {
        let line = line?;
        is_found = [0, 1].map(|index| is_found[index] || OBJECT_KEYS[index].is_match(&line));
    }
    Ok(is_found == [true; 2])
}

/// `name` is the file of each diagnostic.
pub fn read_stream(name: &str, stream: io::Result<Stream>, options: ReadOptions) -> Manifests {
    let mut manifests = Manifests::default();
    let mut stream = match stream {
        Ok(stream) => stream,
        Err(error) => {
            manifests
                .errors
                .push(Diagnostic::new(name, None, error.to_string()));
            return manifests;
        }
    };
    let outcome = parse_stream(&mut stream, options, |result| match result {
        Ok(manifest) => manifests.add_manifest(manifest),
        Err((line, message)) => manifests
            .errors
            .push(Diagnostic::new(name, Some(line), message)),
    });
    manifests
        .errors
        .extend(outcome.err().map(|error| error.into_diagnostic(name)));
    if stream.has_template {
        for error in &mut manifests.errors {
            error.message += TEMPLATE_HINT;
        }
    }
    manifests.workloads.shrink_to_fit();
    manifests.templates = stream
        .comments
        .map(|comments| comments.templates)
        .unwrap_or_default();
    manifests
}

/// From memory, the parser borrows its strings and threads share the work. The streaming parser
/// takes over from the first batch that this does not suit: one with a huge document, a flood of
/// aliases, or an error.
fn parse_stream(
    stream: &mut Stream,
    options: ReadOptions,
    mut emit: impl FnMut(ManifestResult),
) -> Result<(), YamlError> {
    let mut batch = Vec::new();
    let mut lines_above = 0;
    loop {
        let capacity = BATCH_BYTES - batch.len();
        let count = stream.take(capacity as u64).read_to_end(&mut batch);
        let is_last = count.map_err(|error| YamlError {
            line: None,
            message: error.to_string(),
        })? < capacity;
        let mut pieces = Vec::new();
        let mut lines = lines_above;
        for piece in split_batch(&batch, is_last) {
            pieces.push((piece, lines));
            lines += count_lines(piece);
        }
        let parsed = pieces
            .par_iter()
            .map(|(piece, lines_above)| parse_piece(piece, *lines_above, options));
        let Some(parsed) = parsed
            .collect::<Option<Vec<_>>>()
            .filter(|parsed| !parsed.is_empty())
        else {
            break;
        };
        parsed.into_iter().flatten().for_each(&mut emit);
        if is_last {
            return Ok(());
        }
        lines_above = lines;
        let done: usize = pieces.iter().map(|(piece, _)| piece.len()).sum();
        batch.drain(..done);
    }
    // Blank lines replace what has been read, so that the parser's messages count from the top.
    let blank_lines = io::repeat(b'\n').take(lines_above as u64);
    let mut rest = BufReader::new(blank_lines.chain(batch.as_slice()).chain(stream));
    let characters = rest.chars().map(|next| {
        next.map_err(|error| granit_parser::ErrorKind::InputIo {
            error: error.into(),
        })
    });
    let mut documents = DocumentReader::new(options);
    let parser = Parser::new_from_fallible_iter(characters);
    parser::stream_documents(parser, 0, parser::MAX_ALIAS_BYTES, |part| {
        documents.add_part(part, &mut emit)
    })
}

fn parse_piece(
    piece: &[u8],
    lines_above: usize,
    options: ReadOptions,
) -> Option<Vec<ManifestResult>> {
    let mut results = Vec::new();
    let mut documents = DocumentReader::new(options);
    let parser = Parser::new_from_str(str::from_utf8(piece).ok()?);
    parser::stream_documents(parser, lines_above, 0, |part| {
        documents.add_part(part, &mut |result| results.push(result))
    })
    .ok()?;
    Some(results)
}

/// Runs of whole documents. In YAML, `---` at the start of a line begins one wherever it stands.
fn split_batch(batch: &[u8], is_last: bool) -> Vec<&[u8]> {
    let is_marker = |at: &usize| batch.get(at + 4).is_some_and(u8::is_ascii_whitespace);
    let mut pieces = Vec::new();
    let mut start = 0;
    for end in memmem::find_iter(batch, "\n---")
        .filter(is_marker)
        .map(|at| at + 1)
    {
        if end - start >= PIECE_BYTES {
            pieces.push(&batch[start..end]);
            start = end;
        }
    }
    if is_last {
        pieces.push(&batch[start..]);
    }
    pieces
}

/// As the parser counts them: a carriage return by itself ends a line too.
fn count_lines(text: &[u8]) -> usize {
    let lone_returns = memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n'));
    memchr_iter(b'\n', text).count() + lone_returns.count()
}
