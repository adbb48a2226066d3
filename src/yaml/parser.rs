//! Builds [`Node`] trees from YAML parser events, with kubectl's semantics and with resource limits.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use granit_parser::{BorrowedInput, Event, Parser, ScalarStyle, ScanError, Span, StructureStyle};

use super::{Content, MAX_NESTING, Node};
use crate::util::{diagnostic::Diagnostic, text::truncate_text};

/// The limit per document or list item. Beyond it, only the start of the document is retained.
const MAX_VALUES: usize = 1_000_000;
/// Aliases may expand to this many bytes plus `ALIAS_RATIO` times the size of the input.
pub const MAX_ALIAS_BYTES: usize = 2 << 20;
const ALIAS_RATIO: usize = 4;
/// The size charged for each value in addition to its text.
const VALUE_BYTES: usize = 8;

/// A syntax error or an exceeded limit.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct YamlError {
    pub line: Option<usize>,
    pub message: String,
}

impl From<ScanError> for YamlError {
    fn from(error: ScanError) -> Self {
        let line = error.marker().line();
        let message = format!(
            "{} at line {line}, column {}",
            truncate_text(&error.info(), 200),
            error.marker().col() + 1
        );
        Self {
            line: Some(line),
            message,
        }
    }
}

impl YamlError {
    pub fn into_diagnostic(self, file: &str) -> Diagnostic {
        Diagnostic::new(file, self.line, self.message)
    }
}

/// One unit of a streamed input.
pub enum StreamPart<'a> {
    /// An item of a top-level list or of `items`. It is emitted separately and omitted from the document, so that a
    /// cluster dump is never fully in memory.
    Item(Node<'a>),
    Document(Node<'a>),
}

/// Parses every document of `text` without splitting lists.
pub fn parse_documents(text: &str) -> Result<Vec<Node<'_>>, YamlError> {
    let mut documents = Vec::new();
    let mut collect_document = |part| {
        if let StreamPart::Document(document) = part {
            documents.push(document);
        }
    };
    TreeBuilder::new(Parser::new_from_str(text), &mut collect_document).parse_stream()?;
    Ok(documents)
}

/// Calls `callback` for each part. `line_offset` is the number of lines that precede the input in its file.
pub fn stream_documents<'a, I: BorrowedInput<'a>>(
    parser: Parser<'a, I>,
    line_offset: usize,
    alias_byte_budget: usize,
    mut callback: impl FnMut(StreamPart<'a>),
) -> Result<(), YamlError> {
    let builder = TreeBuilder::new(parser, &mut callback);
    TreeBuilder {
        splits_lists: true,
        line_offset,
        alias_byte_budget,
        ..builder
    }
    .parse_stream()
}

struct TreeBuilder<'a, 'f, I: BorrowedInput<'a>> {
    parser: Parser<'a, I>,
    callback: &'f mut dyn FnMut(StreamPart<'a>),
    splits_lists: bool,
    line_offset: usize,
    /// By anchor ID: the node, its size with aliases expanded, and its nesting depth.
    anchors: HashMap<usize, (Node<'a>, usize, usize)>,
    alias_byte_budget: usize,
    written_bytes: usize,
    aliased_bytes: usize,
    max_depth: usize,
    value_count: usize,
    /// The offset after the collection that ended last.
    collection_end: usize,
}

impl<'a, 'f, I: BorrowedInput<'a>> TreeBuilder<'a, 'f, I> {
    fn new(parser: Parser<'a, I>, callback: &'f mut dyn FnMut(StreamPart<'a>)) -> Self {
        Self {
            parser,
            callback,
            splits_lists: false,
            line_offset: 0,
            anchors: HashMap::new(),
            alias_byte_budget: MAX_ALIAS_BYTES,
            written_bytes: 0,
            aliased_bytes: 0,
            max_depth: 0,
            value_count: 0,
            collection_end: 0,
        }
    }

    fn parse_stream(mut self) -> Result<(), YamlError> {
        while let Some(next) = self.parser.next_event() {
            let (event, span) = next?;
            if event.is_node() {
                self.anchors.clear();
                self.value_count = 0;
                let document = self.parse_node(event, span, 0, self.splits_lists)?;
                self.ensure_not_truncated(&document)?;
                (self.callback)(StreamPart::Document(document));
            }
        }
        Ok(())
    }

    /// Truncation at `MAX_VALUES` is acceptable for other data, but is an error for a node with a `kind`.
    fn ensure_not_truncated(&self, node: &Node) -> Result<(), YamlError> {
        if self.value_count > MAX_VALUES && !node["kind"].is_null() {
            let message = format!("the object has more than {MAX_VALUES} values");
            return Err(YamlError {
                line: Some(node.line as usize),
                message,
            });
        }
        Ok(())
    }

    /// The first event of the next child of a list or map, or `None` at its end.
    fn next_entry_event(&mut self) -> Result<Option<(Event<'a>, Span)>, YamlError> {
        loop {
            match self.parser.next_event().transpose()? {
                Some((event, span)) if event.is_node() => return Ok(Some((event, span))),
                Some((Event::SequenceEnd { .. } | Event::MappingEnd { .. }, span)) => {
                    self.collection_end = span.end.byte_offset().unwrap_or_default();
                    return Ok(None);
                }
                None => return Ok(None),
                Some(_) => {}
            }
        }
    }

    fn parse_node(
        &mut self,
        event: Event<'a>,
        span: Span,
        depth: usize,
        is_split: bool,
    ) -> Result<Node<'a>, YamlError> {
        let line = self.line_offset + span.start.line();
        let previous_size = self.written_bytes + self.aliased_bytes;
        let anchor = event.anchor_id();
        let previous_max_depth = std::mem::replace(&mut self.max_depth, depth);
        self.written_bytes += VALUE_BYTES;
        self.value_count += 1;
        let mut bytes = span
            .byte_range()
            .map_or(0..0, |range| range.start as u32..range.end as u32);
        let is_flow = matches!(
            event,
            Event::SequenceStart {
                style: StructureStyle::Flow,
                ..
            } | Event::MappingStart {
                style: StructureStyle::Flow,
                ..
            }
        );
        let content = match event {
            Event::Scalar {
                value, style, tag, ..
            } => {
                self.written_bytes += value.len();
                classify_scalar(
                    value,
                    matches!(style, ScalarStyle::Plain { .. }) && tag.is_none(),
                )
            }
            Event::Alias { anchor_id, .. } => {
                let target = self.resolve_alias(anchor_id, depth, line)?;
                bytes = target.span;
                target.content
            }
            Event::SequenceStart { .. } => {
                self.parse_sequence(self.check_depth(depth + 1, line)?, is_split)?
            }
            _ => self.parse_mapping(self.check_depth(depth + 1, line)?, is_split)?,
        };
        if is_flow {
            bytes.end = self.collection_end as u32;
        }
        let node = Node {
            content,
            line: line as u32,
            span: bytes,
        };
        if let Some(id) = anchor {
            let size = self.written_bytes + self.aliased_bytes - previous_size;
            self.anchors
                .insert(id, (node.clone(), size, self.max_depth - depth));
        }
        self.max_depth = self.max_depth.max(previous_max_depth);
        Ok(node)
    }

    fn check_depth(&self, depth: usize, line: usize) -> Result<usize, YamlError> {
        if depth > MAX_NESTING {
            return Err(YamlError {
                line: Some(line),
                message: format!("nested deeper than the limit of {MAX_NESTING}"),
            });
        }
        Ok(depth)
    }

    fn resolve_alias(
        &mut self,
        id: usize,
        depth: usize,
        line: usize,
    ) -> Result<Node<'a>, YamlError> {
        let build_cycle_error = || YamlError {
            line: Some(line),
            message: "an alias is nested inside its own anchor".into(),
        };
        let (target, size, height) = self
            .anchors
            .get(&id)
            .cloned()
            .ok_or_else(build_cycle_error)?;
        self.max_depth = self.check_depth(depth + height, line)?;
        self.aliased_bytes += size;
        if self.aliased_bytes > self.alias_byte_budget + ALIAS_RATIO * self.written_bytes {
            return Err(YamlError {
                line: None,
                message: "the aliases expand to more than 4 times the input size".into(),
            });
        }
        Ok(target)
    }

    fn parse_sequence(&mut self, depth: usize, is_split: bool) -> Result<Content<'a>, YamlError> {
        let mut items = Vec::new();
        while let Some((event, span)) = self.next_entry_event()? {
            let previous_value_count = self.value_count;
            let item = self.parse_node(event, span, depth, false)?;
            if is_split {
                self.ensure_not_truncated(&item)?;
                self.value_count = previous_value_count;
                (self.callback)(StreamPart::Item(item));
            } else if self.value_count <= MAX_VALUES {
                items.push(item);
            }
        }
        Ok(Content::List(items.into()))
    }

    fn parse_mapping(&mut self, depth: usize, is_split: bool) -> Result<Content<'a>, YamlError> {
        let mut entries = Vec::new();
        while let Some((event, span)) = self.next_entry_event()? {
            let key = self.parse_node(event, span, depth, false)?;
            let Some((event, span)) = self.next_entry_event()? else {
                break;
            };
            let is_list = matches!(event, Event::SequenceStart { .. });
            let value = self.parse_node(
                event,
                span,
                depth,
                is_split && is_list && key.text() == "items",
            )?;
            match key.content {
                _ if self.value_count > MAX_VALUES && key.text() != "kind" => {}
                Content::Plain(key) if key == "<<" => apply_merge_key(&mut entries, &value),
                Content::Plain(key) | Content::Quoted(key) => entries.push((key, value)),
                _ => {}
            }
        }
        remove_duplicate_keys(&mut entries);
        Ok(Content::Map(entries.into()))
    }
}

fn classify_scalar(text: Cow<str>, is_plain: bool) -> Content {
    match &*text {
        _ if !is_plain => Content::Quoted(text),
        "" | "~" | "null" | "Null" | "NULL" => Content::Null,
        _ => Content::Plain(text),
    }
}

type Entries<'a> = Vec<(Cow<'a, str>, Node<'a>)>;

/// Applies a `<<` key. The first of `sources` takes precedence, and merged values get the line of the merge.
fn apply_merge_key<'a>(entries: &mut Entries<'a>, sources: &Node<'a>) {
    for source in sources.items().iter().rev().chain([sources]) {
        if let Content::Map(merged) = &source.content {
            let relocate_entry = |(key, value): &(_, Node<'a>)| {
                (
                    Cow::clone(key),
                    Node {
                        line: source.line,
                        ..value.clone()
                    },
                )
            };
            entries.extend(merged.iter().map(relocate_entry));
        }
    }
}

/// Keeps the last of equal keys, including merged ones, as kubectl does.
fn remove_duplicate_keys(entries: &mut Entries) {
    // Most maps are small and have no duplicates, which a linear scan detects faster than hashing.
    let is_duplicate = |index: usize| {
        entries[..index]
            .iter()
            .any(|(key, _)| *key == entries[index].0)
    };
    if entries.len() > 16 || (1..entries.len()).any(is_duplicate) {
        let mut seen = HashSet::new();
        entries.reverse();
        entries.retain(|(key, _)| seen.insert(key.clone()));
        entries.reverse();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalar_records_its_line_and_span() {
        let text = "# é\na:\n  b: 'x'\n  c: 1.0\n";
        let document = parse_documents(text).unwrap().remove(0);
        let node = &document["a"]["b"];
        assert_eq!(
            (
                node.line,
                &text[node.span.start as usize..node.span.end as usize]
            ),
            (3, "'x'")
        );
        assert!(node.is_string() && !document["a"]["c"].is_string());
        assert_eq!(document["a"]["c"].text(), "1.0");
    }

    #[test]
    fn only_a_plain_merge_key_merges() {
        let document = parse_documents("x: &x {a: 1}\ny: {a: 2, <<: *x}\nz: {'<<': *x}")
            .unwrap()
            .remove(0);
        assert_eq!(
            (document["y"]["a"].text(), document["z"]["a"].text()),
            ("1", "")
        );
    }

    #[test]
    fn alias_size_and_nesting_limits_apply() {
        let document = format!(
            "---\na: &a [{}]\nb: [{}]\n",
            "x,".repeat(100),
            "*a,".repeat(100)
        );
        assert!(parse_documents(&document).is_ok());
        assert!(
            parse_documents(&document.repeat(100))
                .unwrap_err()
                .message
                .contains("aliases")
        );
        let chain = (1..200).map(|index| format!("- &a{index} [*a{}]\n", index - 1));
        let chain = format!("- &a0 x\n{}", chain.collect::<String>());
        assert!(
            parse_documents(&chain)
                .unwrap_err()
                .message
                .contains("nested")
        );
    }
}
