//! A property of the YAML editor, on documents in random mixtures of styles.

use fastrand::Rng;
use polexc::yaml::{
    edit::{Edit, Segment, apply_edits},
    parse_json_value,
};
use serde_json::{Value, json};

const TEXTS: [&str; 8] = [
    "a",
    "r/app:latest",
    "1.10",
    "é ü",
    "it's",
    "x: y",
    "# z",
    "- w",
];

fn generate_value(random: &mut Rng, depth: usize) -> Value {
    let child_count = random.usize(..4);
    match random.usize(..if depth == 0 { 3 } else { 7 }) {
        0 => Value::Null,
        1 | 2 => json!(TEXTS[random.usize(..TEXTS.len())]),
        3 => (0..child_count)
            .map(|_| generate_value(random, depth - 1))
            .collect(),
        _ => (0..child_count)
            .map(|index| (format!("k{index}"), generate_value(random, depth - 1)))
            .collect(),
    }
}

/// Formats what follows the colon or dash at `column`, including the line ending.
fn format_value(random: &mut Rng, value: &Value, column: usize, is_item: bool) -> String {
    let comment = ["", " # comment", "\n", "\n# comment"][random.usize(..4)];
    let children: Vec<_> = match value {
        Value::Object(entries) => entries
            .iter()
            .map(|(key, it)| (format!("{key}:"), it))
            .collect(),
        Value::Array(items) => items.iter().map(|it| ("-".to_owned(), it)).collect(),
        _ => Vec::new(),
    };
    match (value, random.usize(..4)) {
        (Value::Null, 0) if !is_item => format!("{comment}\n"),
        (Value::String(text), 0) => format!(" |-\n{}{text}\n", " ".repeat(column + 2)),
        (Value::String(text), 1) => format!(" '{}'{comment}\n", text.replace('\'', "''")),
        (Value::String(text), 2) if TEXTS[..2].contains(&&**text) => format!(" {text}{comment}\n"),
        (_, 1..) if !children.is_empty() => {
            let minimum_indent = if value.is_array() && !is_item { 0 } else { 2 };
            let column = column + minimum_indent + 2 * random.usize(..2);
            let lines = children.into_iter().map(|(head, child)| {
                format!(
                    "{}{head}{}",
                    " ".repeat(column),
                    format_value(random, child, column, value.is_array())
                )
            });
            format!("{comment}\n{}", String::from_iter(lines))
        }
        _ => format!(" {value}{comment}\n"),
    }
}

/// Changes a random leaf of `value`, or adds a child, and appends the path to `path`.
fn mutate_value(random: &mut Rng, value: &mut Value, new_value: &Value, path: &mut Vec<Segment>) {
    match value {
        Value::Object(entries) => {
            let key = format!("k{}", random.usize(..=entries.len()));
            path.push(key.as_str().into());
            mutate_value(
                random,
                entries.entry(key).or_insert(Value::Null),
                new_value,
                path,
            );
        }
        Value::Array(items) => match random.usize(..=items.len()) {
            index if index < items.len() => {
                path.push(Segment::Index(index));
                mutate_value(random, &mut items[index], new_value, path);
            }
            _ => {
                path.push(Segment::Append);
                items.push(new_value.clone());
            }
        },
        Value::Null => *value = new_value.clone(),
        _ => *value = json!("r/app:2@sha256:ab"),
    }
}

#[test]
fn an_edited_document_differs_at_that_path_alone_and_keeps_its_other_lines() {
    for seed in 0..3000 {
        let random = &mut Rng::with_seed(seed);
        let mut document = json!({"root": generate_value(random, 4)});
        let mut text = format!("root:{}", format_value(random, &document["root"], 0, false));
        if random.bool() {
            text = text.replace('\n', "\r\n");
        }
        assert_eq!(parse_json_value(&text).unwrap(), document, "{text}");
        let (new_value, mut path) = (
            generate_value(random, 2),
            vec![Segment::Index(0), "root".into()],
        );
        mutate_value(random, &mut document["root"], &new_value, &mut path);
        let value = path[1..]
            .iter()
            .fold(&document, |parent, segment| match segment {
                Segment::Key(key) => &parent[key],
                Segment::Index(index) => &parent[index],
                _ => parent.as_array().unwrap().last().unwrap(),
            });
        let edit = Edit {
            path,
            value: value.clone(),
        };
        let context = format!("seed {seed}, {edit:?}:\n{text}");
        let edited = apply_edits(&text, &[edit]).expect(&context);
        assert_eq!(parse_json_value(&edited).unwrap(), document, "{context}");
        let diff = similar::TextDiff::from_lines(&text, &edited);
        let deletions = diff
            .iter_all_changes()
            .filter(|it| it.tag() == similar::ChangeTag::Delete);
        assert!(deletions.count() <= 1, "{context}\n{edited}");
        assert_eq!(
            edited.matches("# comment").count(),
            text.matches("# comment").count(),
            "{context}"
        );
    }
}
