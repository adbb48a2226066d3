//! An untyped YAML or JSON tree that records the source position of each value.
//!
//! It is used where no static type applies: a manifest whose `kind` may be the last key, a custom resource, and a file
//! to edit in place.

mod deserializer;
pub mod edit;
mod json;
pub mod parser;
mod value;

use std::{
    borrow::Cow,
    ops::{Index, Range},
    rc::Rc,
};

pub use self::value::parse_json_value;

pub const MAX_NESTING: usize = 128;

/// One value. An alias shares its anchor's content, so a clone is cheap.
#[derive(Debug, Clone, Default)]
pub struct Node<'a> {
    content: Content<'a>,
    /// The 1-based line number, or 0 if the tree was not parsed from a file.
    pub line: u32,
    /// The byte range in the source of a scalar with its quotes, a flow collection, or the start of a block collection.
    pub span: Range<u32>,
}

#[derive(Debug, Clone, Default)]
enum Content<'a> {
    #[default]
    Null,
    /// An unquoted scalar, which may be a number or a boolean.
    Plain(Cow<'a, str>),
    Quoted(Cow<'a, str>),
    List(Rc<[Node<'a>]>),
    Map(Rc<[(Cow<'a, str>, Node<'a>)]>),
}

const NULL: &Node = &Node {
    content: Content::Null,
    line: 0,
    span: 0..0,
};

impl<'a> Node<'a> {
    fn new(content: Content<'a>) -> Self {
        Self {
            content,
            ..Self::default()
        }
    }

    /// The text of a scalar, or `""` for any other node.
    pub fn text(&self) -> &str {
        match &self.content {
            Content::Plain(text) | Content::Quoted(text) => text,
            _ => "",
        }
    }

    pub fn number(&self) -> Option<i64> {
        self.text().parse().ok()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    /// Whether the node has no children.
    pub fn is_leaf(&self) -> bool {
        self.items().is_empty() && self.entries().len() == 0
    }

    /// Whether the node is a scalar other than a number or a boolean.
    pub fn is_string(&self) -> bool {
        match &self.content {
            Content::Quoted(_) => true,
            Content::Plain(text) => {
                let is_number =
                    !text.starts_with(char::is_alphabetic) && text.parse::<f64>().is_ok();
                !is_number
                    && !matches!(
                        &**text,
                        "true" | "True" | "TRUE" | "false" | "False" | "FALSE"
                    )
            }
            _ => false,
        }
    }

    /// The items of a list. Empty for any other node.
    pub fn items(&self) -> &[Node<'a>] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    /// The key-value pairs of a map. Empty for any other node.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&str, &Node<'a>)> {
        let entries = match &self.content {
            Content::Map(entries) => &**entries,
            _ => &[],
        };
        entries.iter().map(|(key, value)| (&**key, value))
    }

    /// The items of a list, or the values of a map.
    pub fn children(&self) -> impl Iterator<Item = &Node<'a>> {
        self.items()
            .iter()
            .chain(self.entries().map(|(_, value)| value))
    }
}

/// A missing key yields a null node, so that lookups can be chained.
impl<'a> Index<&str> for Node<'a> {
    type Output = Node<'a>;

    fn index(&self, requested_key: &str) -> &Node<'a> {
        self.entries()
            .find(|(key, _)| *key == requested_key)
            .map_or(NULL, |(_, value)| value)
    }
}
