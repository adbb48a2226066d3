//! Sets values in YAML or JSON text, and keeps every other byte.
//!
//! All edits of a text share one parse, and the result is parsed again and compared with the expected tree.

mod format;
mod splice;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::splice::{Position, Splicer};
use super::{
    Node,
    parser::{YamlError, parse_documents},
};

/// One step of a path. A path starts with the index of a document.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Segment {
    /// A missing key is added.
    Key(String),
    Index(usize),
    /// A new last item of a list.
    Append,
    /// The documents in a string, such as an inline patch.
    Embedded,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Edit {
    pub path: Vec<Segment>,
    pub value: Value,
}

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error(transparent)]
    Syntax(#[from] YamlError),
    #[error("a value on the path has an unexpected type")]
    TypeMismatch,
    #[error("it uses YAML syntax that polexc cannot edit")]
    UnsupportedSyntax,
}

/// The edits that end in one node, with the rest of their paths.
struct NodeEdits<'n, 'a> {
    position: Position<'n, 'a>,
    edits: Vec<Edit>,
}

/// By source range, which an alias shares with its anchor.
type ValuesBySpan = BTreeMap<(u32, u32), Value>;

impl From<&str> for Segment {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

/// Of two edits with the same path, the last wins. An edit of an anchor or an alias changes both.
pub fn apply_edits(text: &str, edits: &[Edit]) -> Result<String, EditError> {
    let body = text.trim_start_matches('\u{feff}');
    let mut documents = parse_documents(body)?;
    if documents.is_empty() {
        let end = body.len() as u32;
        documents.push(Node {
            span: end..end,
            ..Node::default()
        });
    }
    let mut edits_by_span = BTreeMap::new();
    for edit in edits {
        let (position, rest) = follow_path(body, &documents, &edit.path)?;
        let node_edits = edits_by_span
            .entry(get_span_key(position.node))
            .or_insert_with(|| NodeEdits {
                position,
                edits: Vec::new(),
            });
        node_edits.edits.push(Edit {
            path: rest.to_vec(),
            value: edit.value.clone(),
        });
    }
    let mut splicer = Splicer::new(body);
    let mut values = ValuesBySpan::new();
    for (span, NodeEdits { position, edits }) in edits_by_span {
        let value = build_value(position.node, edits)?;
        match position.node.is_leaf() {
            true => splicer.replace_node(&position, &value),
            false => splicer.extend_collection(&position, &value),
        }
        values.insert(span, value);
    }
    let edited = splicer.into_text().ok_or(EditError::UnsupportedSyntax)?;
    let expected = documents.iter().map(|it| build_expected(it, &values));
    if !parse_documents(&edited).is_ok_and(|actual| actual.iter().map(Node::to_json).eq(expected)) {
        return Err(EditError::UnsupportedSyntax);
    }
    Ok([&text[..text.len() - body.len()], &edited].concat())
}

fn get_span_key(node: &Node) -> (u32, u32) {
    (node.span.start, node.span.end)
}

/// Returns the last existing node on `path`, and the segments after it.
fn follow_path<'n, 'a, 'p>(
    text: &str,
    documents: &'n [Node<'a>],
    path: &'p [Segment],
) -> Result<(Position<'n, 'a>, &'p [Segment]), EditError> {
    let Some((Segment::Index(index), mut rest)) = path.split_first() else {
        return Err(EditError::TypeMismatch);
    };
    let mut position = Position::from_root(documents.get(*index).ok_or(EditError::TypeMismatch)?);
    while let Some((segment, tail)) = rest.split_first() {
        let child = match segment {
            Segment::Key(key) => {
                let mut entries = position.node.entries();
                entries.find(|(name, _)| name == key).map(|(_, node)| node)
            }
            Segment::Index(index) => position.node.items().get(*index),
            Segment::Append | Segment::Embedded => None,
        };
        let Some(child) = child else { break };
        (position, rest) = (position.enter_child(text, child), tail);
    }
    Ok((position, rest))
}

/// Returns the new value of a leaf, or the entries or items to add to a collection.
fn build_value(node: &Node, mut edits: Vec<Edit>) -> Result<Value, EditError> {
    let is_embedded = |edit: &Edit| edit.path.first() == Some(&Segment::Embedded);
    if node.is_string() && edits.iter().all(is_embedded) {
        edits.iter_mut().for_each(|edit| _ = edit.path.remove(0));
        return Ok(apply_edits(node.text(), &edits)?.into());
    }
    let mut root = match node.is_leaf() {
        true => node.to_json(),
        false if edits.iter().any(|edit| edit.path.is_empty()) => {
            return Err(EditError::TypeMismatch);
        }
        false if node.is_map() => json!({}),
        false => json!([]),
    };
    for edit in edits {
        *edit.path.iter().try_fold(&mut root, create_child)? = edit.value;
    }
    Ok(root)
}

fn create_child<'v>(parent: &'v mut Value, segment: &Segment) -> Result<&'v mut Value, EditError> {
    if parent.is_null() {
        *parent = if *segment == Segment::Append {
            json!([])
        } else {
            json!({})
        };
    }
    match (parent, segment) {
        (Value::Object(entries), Segment::Key(key)) => {
            Ok(entries.entry(key).or_insert(Value::Null))
        }
        (Value::Array(items), Segment::Append) => Ok(items.push_mut(Value::Null)),
        _ => Err(EditError::TypeMismatch),
    }
}

fn build_expected(node: &Node, values: &ValuesBySpan) -> Value {
    let value = values.get(&get_span_key(node));
    if node.is_leaf() {
        return value.cloned().unwrap_or_else(|| node.to_json());
    }
    if node.is_map() {
        let entries = node
            .entries()
            .map(|(key, it)| (key.to_owned(), build_expected(it, values)));
        let added = value.and_then(Value::as_object).cloned();
        return entries.chain(added.unwrap_or_default()).collect();
    }
    let items = node.items().iter().map(|it| build_expected(it, values));
    let added = value.and_then(Value::as_array).cloned();
    items.chain(added.unwrap_or_default()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In `path`, `+` is `Append` and `>` is `Embedded`.
    fn build_edit(path: &str, value: Value) -> Edit {
        let parse_segment = |text: &str| match (text, text.parse()) {
            ("+", _) => Segment::Append,
            (">", _) => Segment::Embedded,
            (_, Ok(index)) => Segment::Index(index),
            _ => text.into(),
        };
        Edit {
            path: path.split('.').map(parse_segment).collect(),
            value,
        }
    }

    #[test]
    fn an_edit_keeps_the_surrounding_style() {
        for (before, path, after) in [
            (
                "\u{feff}# é\r\na: 'x' # c\r\n",
                "0.a",
                "\u{feff}# é\r\na: 'v' # c\r\n",
            ),
            ("a: x\n---\na: \"x\"\n", "1.a", "a: x\n---\na: \"v\"\n"),
            ("a: &x x\nb: *x\n", "0.b", "a: &x v\nb: *x\n"),
            ("a: >-\n  x\nb: 1\n", "0.a", "a: >-\n  v\nb: 1\n"),
            (
                "a:\r\n  b: 1\r\n\r\n# c\r\nd: 2",
                "0.a.e.f",
                "a:\r\n  b: 1\r\n  e:\r\n    f: v\r\n\r\n# c\r\nd: 2",
            ),
            ("a: # c\nb: 1\n", "0.a.e", "a: # c\n  e: v\nb: 1\n"),
            ("a: {} # c\n", "0.a.e", "a: # c\n  e: v\n"),
            ("a:\n", "0.a", "a: v\n"),
            ("# c", "0.a", "# c\na: v\n"),
            ("a: {b: 1, }\n", "0.a.e.f", "a: {b: 1, e: {f: v} }\n"),
            ("{\"a\": [1]}", "0.b.+", "{\"a\": [1], \"b\": [\"v\"]}"),
            (
                "a:\n- b: 1\n  c: 2\n# d\nd: 1\n",
                "0.a.+",
                "a:\n- b: 1\n  c: 2\n- v\n# d\nd: 1\n",
            ),
            ("a:\n  - 1\n", "0.b.+", "a:\n  - 1\nb:\n  - v\n"),
            (
                "a: |\n  b: x\n \n  c:\n    d: 1\ne: 1\n",
                "0.a.>.0.c.f",
                "a: |\n  b: x\n \n  c:\n    d: 1\n    f: v\ne: 1\n",
            ),
            ("a: \"b: x\\n\"\n", "0.a.>.0.b", "a: \"b: v\\n\"\n"),
        ] {
            let edited = apply_edits(before, &[build_edit(path, json!("v"))]);
            assert_eq!(edited.ok().as_deref(), Some(after), "{before:?}");
        }
    }

    #[test]
    fn a_string_that_reads_as_another_type_is_quoted() {
        for text in ["2.4", "1e5", "null", "on", "2024-01-01"] {
            let edited = apply_edits("a: x", &[build_edit("0.a", json!(text))]);
            assert_eq!(edited.unwrap(), format!("a: \"{text}\""));
        }
    }

    #[test]
    fn edits_share_the_parents_that_they_create() {
        let edits = ["0.a.c.x", "0.d", "0.a.c.z"].map(|path| build_edit(path, json!("v")));
        let edited = apply_edits("a:\n  b: 1\n", &edits).unwrap();
        assert_eq!(edited, "a:\n  b: 1\n  c:\n    x: v\n    z: v\nd: v\n");
    }

    #[test]
    fn a_path_through_a_scalar_or_to_a_collection_is_an_error() {
        for path in ["0.a.b.c", "0.a", "0.a.+", "1.a"] {
            let result = apply_edits("a: {b: 1}", &[build_edit(path, json!("v"))]);
            std::assert_matches!(result, Err(EditError::TypeMismatch), "{path}");
        }
    }
}
