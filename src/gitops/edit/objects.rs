//! Finds the changed fields of rendered objects, and the labels that their selectors match.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    hash::Hash,
};

use serde_json::Value;

use crate::gitops::{Repository, json::ValueExt, manifests::SerializedObject};

/// A scalar, or a list whose length changed.
pub struct FieldChange {
    pub path: Vec<String>,
    pub before: Value,
    pub after: Value,
}

/// Pairs each item of `before` with one of `after` that has its key, because a post-renderer
/// reorders objects. The rest are paired in order, because a name can contain a hash.
pub fn pair_items<'a, T, K: Hash + Eq>(
    before: &'a [T],
    after: &'a [T],
    get_key: impl Fn(&'a T) -> K,
) -> impl Iterator<Item = (&'a T, &'a T)> {
    let mut indexes_by_key: HashMap<_, VecDeque<_>> = HashMap::new();
    for (index, item) in after.iter().enumerate() {
        indexes_by_key
            .entry(get_key(item))
            .or_default()
            .push_back(index);
    }
    let matches = Vec::from_iter(
        before
            .iter()
            .map(|it| indexes_by_key.get_mut(&get_key(it))?.pop_front()),
    );
    let mut unmatched = BTreeSet::from_iter(indexes_by_key.into_values().flatten());
    let pairs = before.iter().zip(matches);
    pairs.map_while(move |(item, index)| {
        Some((item, &after[index.or_else(|| unmatched.pop_first())?]))
    })
}

/// Yields the index in `before` of each changed object.
pub fn iter_object_changes<'a>(
    before: &'a [SerializedObject],
    after: &'a [SerializedObject],
) -> impl Iterator<Item = (usize, Vec<FieldChange>)> {
    let pairs = pair_items(before, after, |it| &it.id).enumerate();
    pairs
        .filter(|(_, (old, new))| old != new)
        .map(|(index, (old, new))| {
            let mut fields = Vec::new();
            collect_field_changes(
                &parse_object(old),
                &parse_object(new),
                &mut Vec::new(),
                &mut fields,
            );
            (index, fields)
        })
}

/// JSON that is nested too deeply to parse is compared as one string.
fn parse_object(object: &SerializedObject) -> Value {
    serde_json::from_str(&object.json).unwrap_or_else(|_| Value::from(&*object.json))
}

fn collect_field_changes(
    before: &Value,
    after: &Value,
    path: &mut Vec<String>,
    fields: &mut Vec<FieldChange>,
) {
    let children: Vec<_> = match (before, after) {
        _ if before == after => return,
        (Value::Object(old), Value::Object(new)) => {
            let keys = old
                .keys()
                .chain(new.keys().filter(|key| !old.contains_key(*key)));
            keys.map(|key| (key.clone(), &before[key], &after[key]))
                .collect()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => (0..old.len())
            .map(|index| (index.to_string(), &old[index], &new[index]))
            .collect(),
        _ => {
            return fields.push(FieldChange {
                path: path.clone(),
                before: before.clone(),
                after: after.clone(),
            });
        }
    };
    for (key, old, new) in children {
        path.push(key);
        collect_field_changes(old, new, path, fields);
        path.pop();
    }
}

pub fn list_selected_labels(repository: &Repository) -> HashSet<(String, String)> {
    let mut labels = HashSet::new();
    let objects = repository
        .units
        .iter()
        .flat_map(|unit| &unit.get_manifests().objects);
    for object in objects.filter(|it| it.json.contains("elector\"")) {
        collect_selected_labels(&parse_object(object), false, &mut labels);
    }
    labels
}

fn collect_selected_labels(
    value: &Value,
    is_in_selector: bool,
    labels: &mut HashSet<(String, String)>,
) {
    if is_in_selector && let Some(key) = value["key"].find_text() {
        labels.extend(
            value["values"]
                .list_strings()
                .into_iter()
                .map(|it| (key.to_owned(), it)),
        );
    }
    for (key, child) in value.iter_entries() {
        labels.extend(
            child
                .as_str()
                .filter(|_| is_in_selector)
                .map(|it| (key.clone(), it.to_owned())),
        );
        collect_selected_labels(child, is_in_selector || key.ends_with("elector"), labels);
    }
    for item in value.get_items() {
        collect_selected_labels(item, is_in_selector, labels);
    }
}
