//! Finds the fields of a kustomization that name other files.

use serde_json::Value;

use crate::gitops::json::ValueExt;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    File,
    /// `PATH` or `KEY=PATH`.
    GeneratorFile,
    /// A file or a directory with a kustomization.
    Resource,
    /// Like `Resource`, or inline. Its documents can name further files.
    Plugin,
}

/// In descending precedence. `*` is each list element, and `<` each in reverse order.
pub const KUSTOMIZATION_FIELDS: &[(&str, Role)] = &[
    ("replacements/</path", Role::File),
    ("transformers/<", Role::Plugin),
    ("patches/</path", Role::File),
    ("patchesJson6902/</path", Role::File),
    ("patchesStrategicMerge/<", Role::File),
    ("components/<", Role::Resource),
    ("resources/*", Role::Resource),
    ("bases/*", Role::Resource),
    ("generators/*", Role::Plugin),
    ("validators/*", Role::Plugin),
    ("crds/*", Role::File),
    ("configurations/*", Role::File),
    ("openapi/path", Role::File),
    ("configMapGenerator/*/files/*", Role::GeneratorFile),
    ("configMapGenerator/*/envs/*", Role::File),
    ("configMapGenerator/*/env", Role::File),
    ("secretGenerator/*/files/*", Role::GeneratorFile),
    ("secretGenerator/*/envs/*", Role::File),
    ("secretGenerator/*/env", Role::File),
];

/// The fields of the built-in generators and transformers.
pub const PLUGIN_FIELDS: &[(&str, Role)] = &[
    ("path", Role::File),
    ("paths/*", Role::File),
    ("replacements/*/path", Role::File),
    ("targetFilePath", Role::File),
    ("files/*", Role::GeneratorFile),
    ("envs/*", Role::File),
];

/// Returns the JSON pointer and text of each string that a field's pattern matches.
pub fn list_references(document: &Value, fields: &[(&str, Role)]) -> Vec<(String, String, Role)> {
    let mut references = Vec::new();
    for (pattern, role) in fields {
        let mut matches = vec![(String::new(), document)];
        for segment in pattern.split('/') {
            matches = matches
                .into_iter()
                .flat_map(|(pointer, value)| select_children(&pointer, value, segment))
                .collect();
        }
        let strings = matches
            .into_iter()
            .filter_map(|(pointer, value)| Some((pointer, value.find_text()?.to_owned(), *role)));
        references.extend(strings);
    }
    references
}

fn select_children<'v>(pointer: &str, value: &'v Value, segment: &str) -> Vec<(String, &'v Value)> {
    let items = value.get_items().iter().enumerate();
    let items = items.map(|(index, item)| (format!("{pointer}/{index}"), item));
    match segment {
        "*" => items.collect(),
        "<" => items.rev().collect(),
        key => Vec::from_iter(
            value
                .get(key)
                .map(|child| (format!("{pointer}/{key}"), child)),
        ),
    }
}

/// Whether `entry` is YAML or JSON text instead of a path.
pub fn is_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.starts_with('{') || entry.contains(": ")
}
