//! Merges a deployer's fields into a kustomization. Flux and Argo CD edit the file itself, which
//! differs from an overlay: a prefix replaces the file's own, for example.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::gitops::json::ValueExt;

/// Lists are appended, entries of `images` and `replicas` are merged by name, maps are extended
/// and scalars are replaced.
pub fn apply_edits(document: &mut Value, edits: &Value) {
    if document.is_null() {
        *document = json!({});
    }
    let Value::Object(fields) = document else {
        return;
    };
    for (key, edit) in edits.iter_entries() {
        let field = fields.entry(key).or_insert(Value::Null);
        match (field, edit) {
            (_, Value::Null) => {}
            (_, Value::String(text)) if text.is_empty() => {}
            (Value::Array(entries), Value::Array(new_entries)) => {
                let is_keyed = key == "images" || key == "replicas";
                for new_entry in new_entries {
                    let existing = entries
                        .iter_mut()
                        .find(|it| is_keyed && it["name"] == new_entry["name"]);
                    match existing {
                        Some(Value::Object(entry)) => {
                            if new_entry["newTag"].is_string() || new_entry["digest"].is_string() {
                                entry.retain(|key, _| key != "newTag" && key != "digest");
                            }
                            entry.extend(
                                new_entry
                                    .iter_entries()
                                    .map(|(key, value)| (key.clone(), value.clone())),
                            );
                        }
                        _ => entries.push(new_entry.clone()),
                    }
                }
            }
            (Value::Object(entries), Value::Object(new_entries)) => {
                entries.extend(new_entries.clone())
            }
            (field, edit) => *field = edit.clone(),
        }
    }
    fields.retain(|_, value| !value.is_null());
}

/// Each of `overrides` replaces the whole `images` entry of its name, except that a field that is
/// `*` keeps its value. The entries end up sorted by name, which matters if one renames to another.
pub fn set_images(document: &mut Value, overrides: &[Value]) {
    if overrides.is_empty() || !document.is_object() {
        return;
    }
    let mut entries = BTreeMap::new();
    for entry in document["images"].get_items() {
        entries
            .entry(entry["name"].get_text())
            .or_insert_with(|| entry.clone());
    }
    let last_overrides =
        BTreeMap::from_iter(overrides.iter().map(|it| (it["name"].get_text(), it)));
    for (name, new_entry) in last_overrides {
        let old_entry = entries.remove(name).unwrap_or_default();
        let fields = new_entry.iter_entries().filter_map(|(key, value)| {
            let value = if value == "*" {
                old_entry.get(key)?
            } else {
                value
            };
            Some((key, value.clone()))
        });
        entries.insert(name, fields.collect());
    }
    document["images"] = entries.into_values().collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_replaces_the_digest_and_keeps_the_new_name() {
        let mut document =
            json!({"images": [{"name": "web", "newName": "shop/web", "digest": "sha256:1"}]});
        apply_edits(
            &mut document,
            &json!({"images": [{"name": "web", "newTag": "latest"}]}),
        );
        assert_eq!(
            document,
            json!({"images": [{"name": "web", "newName": "shop/web", "newTag": "latest"}]})
        );
    }

    #[test]
    fn an_image_override_keeps_only_its_wildcard_fields() {
        let mut document = json!({"images": [
            {"name": "web", "newName": "shop/web", "newTag": "1"},
            {"name": "api", "newName": "shop/api", "newTag": "1"},
        ]});
        let api = json!({"name": "api", "newName": "other/api"});
        let web = json!({"name": "web", "newName": "*", "newTag": "2", "digest": "*"});
        set_images(&mut document, &[web, api.clone()]);
        assert_eq!(
            document["images"],
            json!([api, {"name": "web", "newName": "shop/web", "newTag": "2"}])
        );
    }

    #[test]
    fn scalars_are_replaced_and_lists_appended() {
        let mut document = json!({"namePrefix": "a-", "namespace": "shop", "components": ["x"]});
        apply_edits(
            &mut document,
            &json!({"namePrefix": "b-", "namespace": null, "components": ["y"]}),
        );
        assert_eq!(
            document,
            json!({"namePrefix": "b-", "namespace": "shop", "components": ["x", "y"]})
        );
    }
}
