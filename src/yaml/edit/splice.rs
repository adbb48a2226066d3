//! Turns a change of a node into replacements of byte ranges.

use std::{cmp::Reverse, ops::Range};

use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::format::{Style, count_indent, has_children, is_plain_string};
use crate::yaml::{Content, Node};

/// A node and what encloses it.
#[derive(Clone, Copy)]
pub struct Position<'n, 'a> {
    pub node: &'n Node<'a>,
    parent: Option<&'n Node<'a>>,
    depth: usize,
    is_in_flow: bool,
}

struct Splice {
    range: Range<usize>,
    text: String,
    /// Several collections can end at one offset, and the innermost is extended first.
    depth: usize,
}

pub struct Splicer<'t> {
    text: &'t str,
    style: Style,
    splices: Vec<Splice>,
}

impl<'n, 'a> Position<'n, 'a> {
    pub fn from_root(node: &'n Node<'a>) -> Self {
        Self {
            node,
            parent: None,
            depth: 0,
            is_in_flow: false,
        }
    }

    pub fn enter_child(&self, text: &str, node: &'n Node<'a>) -> Self {
        Self {
            node,
            parent: Some(self.node),
            depth: self.depth + 1,
            is_in_flow: is_flow_collection(text, self.node),
        }
    }
}

impl<'t> Splicer<'t> {
    pub fn new(text: &'t str) -> Self {
        Self {
            text,
            style: Style::detect_style(text),
            splices: Vec::new(),
        }
    }

    /// Returns `None` if two splices overlap.
    pub fn into_text(mut self) -> Option<String> {
        self.splices
            .sort_by_key(|it| (it.range.start, Reverse(it.depth)));
        let mut edited = String::new();
        let mut offset = 0;
        for splice in &self.splices {
            edited += self.text.get(offset..splice.range.start)?;
            edited += &splice.text;
            offset = splice.range.end;
        }
        Some(edited + self.text.get(offset..)?)
    }

    /// Replaces a scalar, a null or an empty collection.
    pub fn replace_node(&mut self, position: &Position, value: &Value) {
        let range = get_range(position.node);
        let source = get_source(self.text, position.node);
        let is_quoted =
            |quote: char| source.len() > 1 && source.starts_with(quote) && source.ends_with(quote);
        match (&position.node.content, value) {
            (Content::Plain(old), Value::String(new))
                if is_plain_string(new, old) && source == old =>
            {
                self.add_splice(position, range, new.clone());
            }
            (Content::Quoted(old), Value::String(new)) if is_quoted('"') || is_quoted('\'') => {
                let needs_escapes =
                    source[1..source.len() - 1] != **old || new.contains(['"', '\'', '\\', '\n']);
                match needs_escapes {
                    true => self.add_splice(position, range, value.to_string()),
                    false => self.add_splice(position, range.start + 1..range.end - 1, new.clone()),
                }
            }
            (Content::Quoted(old), Value::String(new)) => self.replace_lines(position, old, new),
            _ => self.replace_token(position, value),
        }
    }

    /// Adds the children of `value` after the last child of a collection.
    pub fn extend_collection(&mut self, position: &Position, value: &Value) {
        let range = get_range(position.node);
        let (offset, text) = if is_flow_collection(self.text, position.node) {
            let before = self.text[..range.end - 1].trim_end();
            let separator = if before.ends_with(',') { " " } else { ", " };
            (
                before.len(),
                [separator, &self.style.format_flow_children(value)].concat(),
            )
        } else {
            let column = self.get_block_column(position.node);
            (
                self.find_block_end(position.node),
                self.style.format_block_children(value, column),
            )
        };
        self.add_splice(position, offset..offset, text);
    }

    fn replace_token(&mut self, position: &Position, value: &Value) {
        let mut range = get_range(position.node);
        let Some(parent) = position.parent else {
            let line_ending = self.style.line_ending;
            let block = self.style.format_block_children(value, 0);
            let is_line_start = self.get_column(range.start) == 0;
            let block = if is_line_start {
                block.trim_start()
            } else {
                &block
            };
            return self.add_splice(position, range, [block, line_ending].concat());
        };
        // The range of an omitted value is at the colon before it.
        if position.node.is_null() && self.text[range.start..].starts_with(':') {
            range = range.start + 1..range.start + 1;
        }
        if position.is_in_flow || !parent.is_map() || !has_children(value) {
            let separator = if range.is_empty() { " " } else { "" };
            return self.add_splice(
                position,
                range,
                [separator, &self.style.format_flow(value)].concat(),
            );
        }
        let start = self.text[..range.start].trim_end_matches(' ').len();
        let line_end = self.find_line_end(range.end);
        let column = self.get_column(parent.span.start as usize);
        let text = [
            &self.text[range.end..line_end],
            &self.style.format_block_value(value, column),
        ]
        .concat();
        self.add_splice(position, start..line_end, text);
    }

    /// Rewrites the lines of a block scalar that differ between `old` and `new`.
    fn replace_lines(&mut self, position: &Position, old: &str, new: &str) {
        let [old_lines, new_lines] = [old, new].map(|text| Vec::from_iter(text.lines()));
        let mut offset = position.node.span.start as usize;
        let mut ranges = Vec::new();
        for line in &old_lines {
            let start = offset + self.text[offset..].find(line).unwrap_or_default();
            offset = self.text.floor_char_boundary(start + line.len());
            ranges.push(start..offset);
        }
        let first_range = ranges.iter().find(|it| !it.is_empty());
        let column = first_range.map_or(0, |it| self.get_column(it.start));
        let separator = format!("{}{}", self.style.line_ending, " ".repeat(column));
        for operation in capture_diff_slices(Algorithm::Myers, &old_lines, &new_lines) {
            let (tag, old_indexes, new_indexes) = operation.as_tag_tuple();
            let text = new_lines[new_indexes].join(&separator);
            let end = ranges[..old_indexes.end].last().map_or(0, |it| it.end);
            match tag {
                DiffTag::Equal => {}
                DiffTag::Insert => self.add_splice(position, end..end, separator.clone() + &text),
                _ => self.add_splice(position, ranges[old_indexes.start].start..end, text),
            }
        }
    }

    /// Returns the end of the last line of a block collection that is not blank.
    fn find_block_end(&self, node: &Node) -> usize {
        let column = self.get_block_column(node);
        let mut end = self.find_line_end(node.span.start as usize);
        let mut offset = end;
        for line in self.text[end..].split_inclusive('\n') {
            let (indent, content) = (count_indent(line), line.trim());
            let first_word = content.split_whitespace().next().unwrap_or_default();
            let is_own_line = match node.is_map() {
                true => !["---", "..."].contains(&first_word),
                false => first_word == "-",
            };
            if !content.is_empty() && (indent > column || (indent == column && is_own_line)) {
                end = self.find_line_end(offset);
            } else if !content.is_empty() && !content.starts_with('#') {
                break;
            }
            offset += line.len();
        }
        end
    }

    /// The range of a list that is not indented can start after its first dash.
    fn get_block_column(&self, node: &Node) -> usize {
        let start = node.span.start as usize;
        let is_after_dash = !node.is_map() && !self.text[start..].starts_with('-');
        let dash = self.text[..start].rfind('-').filter(|_| is_after_dash);
        self.get_column(dash.unwrap_or(start))
    }

    fn find_line_end(&self, offset: usize) -> usize {
        offset + self.text[offset..].lines().next().map_or(0, str::len)
    }

    fn get_column(&self, offset: usize) -> usize {
        offset - self.text[..offset].rfind('\n').map_or(0, |index| index + 1)
    }

    fn add_splice(&mut self, position: &Position, range: Range<usize>, text: String) {
        self.splices.push(Splice {
            range,
            text,
            depth: position.depth,
        });
    }
}

fn get_range(node: &Node) -> Range<usize> {
    node.span.start as usize..node.span.end as usize
}

fn get_source<'t>(text: &'t str, node: &Node) -> &'t str {
    text.get(get_range(node)).unwrap_or_default()
}

fn is_flow_collection(text: &str, collection: &Node) -> bool {
    get_source(text, collection).ends_with(['}', ']'])
}
