#![no_main]

use polexc::yaml::{
    Node,
    edit::{Edit, Segment, apply_edits},
    parser::parse_documents,
};
use serde_json::Value;

const PINNED: &str = "app:1.2@sha256:0a";

// The first bytes select a path. After the edit, the documents must differ at that path alone.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choices, Ok(text))) = bytes
        .split_at_checked(6)
        .map(|(choices, rest)| (choices, str::from_utf8(rest)))
    else {
        return;
    };
    // An alias changes with its anchor.
    let Some(mut expected) = parse_values(text).filter(|_| !text.contains('*')) else {
        return;
    };
    let mut path = Vec::new();
    let mut value = &mut expected;
    for choice in choices.iter().map(|it| usize::from(*it)) {
        match value {
            Value::Array(items) if !items.is_empty() => {
                let index = choice % items.len();
                path.push(Segment::Index(index));
                value = &mut value[index];
            }
            Value::Object(fields) => {
                let key = fields.keys().nth(choice % (fields.len() + 1));
                let key = key.map_or("added".to_owned(), String::clone);
                value = &mut value[&key];
                path.push(Segment::Key(key));
            }
            _ => break,
        }
    }
    *value = PINNED.into();
    let edit = Edit {
        path,
        value: PINNED.into(),
    };
    if let Ok(edited) = apply_edits(text, &[edit]) {
        assert_eq!(parse_values(&edited), Some(expected), "{edited}");
    }
});

fn parse_values(text: &str) -> Option<Value> {
    let documents = parse_documents(text.trim_start_matches('\u{feff}')).ok()?;
    Some(documents.iter().map(Node::to_json).collect())
}
