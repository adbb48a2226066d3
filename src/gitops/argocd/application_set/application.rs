//! Builds one Application from a template, a parameter set and `templatePatch`.

use serde_json::{Map, Value, json};

use super::{
    ApplicationSetError,
    parameters::{get_string, iterate_entries, parse_yaml},
    renderer::Renderer,
};

/// Fills the zero-valued fields of a generator's template from the top-level template.
pub fn merge_templates(overrides: &Value, base: &Value) -> Value {
    match overrides {
        Value::Object(object) => {
            let mut merged = object.clone();
            for (key, default) in iterate_entries(base) {
                let value = &overrides[key];
                // `valuesObject` is an opaque byte string in Argo CD, so it replaces as a whole.
                if key != "valuesObject" || value.is_null() {
                    merged.insert(key.clone(), merge_templates(value, default));
                }
            }
            Value::Object(merged)
        }
        _ if is_zero_value(overrides) => base.clone(),
        _ => overrides.clone(),
    }
}

fn is_zero_value(value: &Value) -> bool {
    value.is_null() || value == false || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

pub fn build_application(
    application_set: &Value,
    template: &Value,
    parameters: &Value,
    renderer: Renderer,
) -> Result<Value, ApplicationSetError> {
    let patch_template = get_string(&application_set["spec"], "templatePatch");
    renderer.check_modified_parameters(template, patch_template, parameters)?;
    // Argo CD leaves the template unrendered for an empty parameter set.
    let mut application = if parameters.as_object().is_some_and(Map::is_empty) {
        template.clone()
    } else {
        renderer.render_value(template, parameters)?
    };
    if !patch_template.is_empty() {
        let patch_text = renderer.render_text(patch_template, parameters)?;
        apply_template_patch(&mut application, &patch_text)?;
    }
    if get_string(&application["metadata"], "name").is_empty() {
        return Err(ApplicationSetError::new_invalid_field(
            "template.metadata.name",
            "a non-empty string",
        ));
    }
    let mut metadata = application["metadata"].take();
    if let Some(fields) = metadata.as_object_mut() {
        match application_set["metadata"].get("namespace") {
            Some(namespace) => fields.insert("namespace".to_owned(), namespace.clone()),
            None => fields.remove("namespace"),
        };
    }
    Ok(json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": metadata,
        "spec": application["spec"],
    }))
}

fn apply_template_patch(application: &mut Value, text: &str) -> Result<(), ApplicationSetError> {
    let patch = parse_yaml(text, "templatePatch")?;
    if patch.is_null() {
        return Ok(());
    }
    if !patch.is_object() {
        return Err(ApplicationSetError::new_invalid_field(
            "templatePatch",
            "a map",
        ));
    }
    check_values_patch(application, &patch)?;
    let project = application["spec"].get("project").cloned();
    apply_strategic_merge(application, &patch);
    if let Some(spec) = application.get_mut("spec").and_then(Value::as_object_mut) {
        match project {
            Some(project) => spec.insert("project".to_owned(), project),
            None => spec.remove("project"),
        };
    }
    Ok(())
}

/// A strategic merge needs the schema of each map or list that both sides have, and `valuesObject` has none.
fn check_values_patch(application: &Value, patch: &Value) -> Result<(), ApplicationSetError> {
    let [values, changes] =
        [application, patch].map(|it| &it["spec"]["source"]["helm"]["valuesObject"]);
    let conflict = iterate_entries(changes).find(|(key, change)| {
        matches!(
            (&values[key], change),
            (Value::Object(_), Value::Object(_)) | (Value::Array(_), Value::Array(_))
        )
    });
    match conflict {
        Some((key, _)) if changes["$patch"].is_null() => {
            Err(ApplicationSetError::new_invalid_field(
                &format!("valuesObject.{key}"),
                "in only one of `template` and `templatePatch`, because Argo CD cannot merge it",
            ))
        }
        _ => Ok(()),
    }
}

/// No list in an Application's spec has a merge key, so every list replaces.
fn apply_strategic_merge(target: &mut Value, patch: &Value) {
    let Some(changes) = patch.as_object() else {
        target.clone_from(patch);
        return;
    };
    let directive = get_string(patch, "$patch");
    let mut merged = match target.take() {
        Value::Object(object) if !matches!(directive, "replace" | "delete") => object,
        _ => Map::new(),
    };
    if directive != "delete" {
        for (key, change) in changes.iter().filter(|(key, _)| *key != "$patch") {
            if change.is_null() {
                merged.remove(key);
            } else {
                apply_strategic_merge(merged.entry(key).or_insert(Value::Null), change);
            }
        }
    }
    *target = Value::Object(merged);
}

#[cfg(test)]
mod tests {
    use super::{super::test_support::expand_spec, *};

    #[test]
    fn fills_zero_valued_fields() {
        let overrides = json!({"path": "", "valueFiles": ["a"], "valuesObject": {"a": 1}});
        let base = json!({"path": "p", "valueFiles": ["b"], "valuesObject": {"b": 2}});
        let expected = json!({"path": "p", "valueFiles": ["a"], "valuesObject": {"a": 1}});
        assert_eq!(merge_templates(&overrides, &base), expected);
    }

    #[test]
    fn applies_patch_directives() {
        let mut application = json!({"a": {"x": 1}, "b": {"x": 1}, "c": 1, "d": [1]});
        let patch = "{a: {$patch: replace, z: 2}, b: {$patch: delete}, c: null, d: [2]}";
        apply_template_patch(&mut application, patch).unwrap();
        assert_eq!(application, json!({"a": {"z": 2}, "b": {}, "d": [2]}));
    }

    #[test]
    fn rejects_malformed_templates() {
        for (fields, expected) in [
            ("template: text", "template.metadata.name"),
            ("template: {metadata: [1]}", "template.metadata.name"),
            ("templatePatch: '[1]'", "`templatePatch` must be a map"),
            ("templatePatch: '['", "invalid YAML in `templatePatch`"),
        ] {
            let result = expand_spec(&format!("generators: [{{clusters: {{}}}}]\n{fields}"));
            assert!(
                result.unwrap_err().to_string().contains(expected),
                "{fields}"
            );
        }
    }
}
