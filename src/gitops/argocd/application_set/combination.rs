//! The `matrix` and `merge` generators, which combine the parameter sets of their children.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::{
    ApplicationSetError,
    generator::{Context, list_generators},
    parameters::{
        check_parameter_set_count, format_value, get_list, iterate_entries, merge_parameters,
    },
    renderer::Renderer,
};

/// Returns the Cartesian product. The second child can refer to the parameters of the first.
pub fn generate_matrix_parameters(
    generator: &Value,
    context: &mut Context,
) -> Result<Vec<Value>, ApplicationSetError> {
    let [first_entry, second_entry] = get_list(generator, "generators") else {
        let expected = "a list of exactly two generators";
        return Err(ApplicationSetError::new_invalid_field(
            "matrix.generators",
            expected,
        ));
    };
    let (kind, second_generator) = get_child_generator(second_entry)?;
    let mut product = Vec::new();
    let mut previous_generator = None;
    let mut second_sets = Vec::new();
    for first in run_child(first_entry, context)? {
        let interpolated = interpolate_generator(kind, second_generator, &first, context.renderer)?;
        if previous_generator.as_ref() != Some(&interpolated) {
            second_sets = context.run_generator(kind, &interpolated, &second_entry["selector"])?;
            previous_generator = Some(interpolated);
        }
        check_parameter_set_count(product.len() + second_sets.len())?;
        for second in &second_sets {
            product.push(combine_parameters(&first, second, context.renderer)?);
        }
    }
    Ok(product)
}

/// Returns the left join of the first child with the others on `mergeKeys`. Later children win.
pub fn generate_merge_parameters(
    generator: &Value,
    context: &mut Context,
) -> Result<Vec<Value>, ApplicationSetError> {
    let (base_entry, override_entries) = get_list(generator, "generators")
        .split_first()
        .filter(|(_, others)| !others.is_empty())
        .ok_or_else(|| {
            let expected = "a list of at least two generators";
            ApplicationSetError::new_invalid_field("merge.generators", expected)
        })?;
    let merge_keys: Vec<_> = get_list(generator, "mergeKeys")
        .iter()
        .map(format_value)
        .collect();
    if merge_keys.is_empty() {
        return Err(ApplicationSetError::new_invalid_field(
            "merge.mergeKeys",
            "a non-empty list",
        ));
    }
    let mut merged = run_child(base_entry, context)?;
    let base_keys = compute_join_keys(&merged, &merge_keys)?;
    let indexes: HashMap<_, _> = base_keys.into_iter().zip(0..).collect();
    for entry in override_entries {
        let override_sets = run_child(entry, context)?;
        let keys = compute_join_keys(&override_sets, &merge_keys)?;
        for (key, overrides) in keys.iter().zip(&override_sets) {
            if let Some(&index) = indexes.get(key) {
                merge_parameters(&mut merged[index], overrides);
            }
        }
    }
    Ok(merged)
}

/// A merge key is a top-level key: Argo CD does not resolve dots in nested parameters.
fn compute_join_keys(
    parameter_sets: &[Value],
    merge_keys: &[String],
) -> Result<Vec<Value>, ApplicationSetError> {
    let join_keys: Vec<Value> = parameter_sets
        .iter()
        .map(|parameters| {
            merge_keys
                .iter()
                .map(|key| (key, parameters[key].clone()))
                .collect()
        })
        .collect();
    let mut unique_keys = HashSet::new();
    if let Some(duplicate) = join_keys.iter().find(|key| !unique_keys.insert(*key)) {
        return Err(ApplicationSetError::DuplicateMergeKey(
            duplicate.to_string(),
        ));
    }
    Ok(join_keys)
}

fn get_child_generator(entry: &Value) -> Result<(&str, &Value), ApplicationSetError> {
    match list_generators(entry)?[..] {
        [child] => Ok(child),
        _ => Err(ApplicationSetError::new_invalid_field(
            "generators[]",
            "exactly one generator inside `matrix` or `merge`",
        )),
    }
}

fn run_child(entry: &Value, context: &mut Context) -> Result<Vec<Value>, ApplicationSetError> {
    let (kind, generator) = get_child_generator(entry)?;
    context.run_generator(kind, generator, &entry["selector"])
}

/// On a conflict, Go templates keep the value of `first`, and fasttemplate fails.
fn combine_parameters(
    first: &Value,
    second: &Value,
    renderer: Renderer,
) -> Result<Value, ApplicationSetError> {
    if renderer.is_go_template {
        let mut combined = second.clone();
        merge_parameters(&mut combined, first);
        return Ok(combined);
    }
    let mut combined = Map::new();
    for (key, value) in iterate_entries(first).chain(iterate_entries(second)) {
        let text = Value::from(format_value(value));
        if *combined.entry(key).or_insert_with(|| text.clone()) != text {
            return Err(ApplicationSetError::ConflictingParameter(key.clone()));
        }
    }
    Ok(combined.into())
}

/// Renders the fields of a matrix's second child with the parameters of the first.
fn interpolate_generator(
    kind: &str,
    generator: &Value,
    parameters: &Value,
    renderer: Renderer,
) -> Result<Value, ApplicationSetError> {
    if !generator.is_object() || parameters.as_object().is_some_and(Map::is_empty) {
        return Ok(generator.clone());
    }
    let interpolate_entry = |entry| {
        iterate_entries(entry)
            .map(|(kind, child)| {
                Ok((
                    kind,
                    interpolate_generator(kind, child, parameters, renderer)?,
                ))
            })
            .collect::<Result<Value, _>>()
    };
    let mut interpolated = Map::new();
    for (field, value) in iterate_entries(generator) {
        let rendered = match (kind, field.as_str()) {
            // Only the template of a top-level generator has an effect.
            (_, "template") => continue,
            ("git" | "clusters", "values") => interpolate_values(value, parameters, renderer),
            ("matrix" | "merge", "generators") => get_list(generator, field)
                .iter()
                .map(interpolate_entry)
                .collect::<Result<_, ApplicationSetError>>()?,
            _ => renderer.render_value(value, parameters)?,
        };
        interpolated.insert(field.clone(), rendered);
    }
    Ok(interpolated.into())
}

/// A value that fails to render may refer to its own generator's parameters, so it stays as is.
/// That generator renders it again and reports any remaining error.
fn interpolate_values(values: &Value, parameters: &Value, renderer: Renderer) -> Value {
    let strict_renderer = Renderer {
        is_missing_key_error: true,
        ..renderer
    };
    iterate_entries(values)
        .map(|(key, value)| {
            let rendered = strict_renderer.render_value(value, parameters);
            (key, rendered.unwrap_or_else(|_| value.clone()))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::test_support::{generate_parameters, get_error_message};

    #[test]
    fn interpolates_the_second_child() {
        let entry = "matrix:
  generators:
    - list: {elements: [{app: cart}, {app: old}]}
    - git:
        directories: [{path: 'apps/{{ .app }}'}]
        values: {first: '{{ .app }}', second: '{{ .path.path }}'}";
        let parameter_sets = generate_parameters(entry, true);
        assert_eq!(parameter_sets.as_array().unwrap().len(), 2);
        assert_eq!(
            parameter_sets[1]["values"],
            json!({"first": "old", "second": "apps/old"})
        );
    }

    #[test]
    fn resolves_conflicts_only_with_go_templates() {
        let entry =
            "matrix: {generators: [{list: {elements: [{a: b}]}}, {list: {elements: [{a: c}]}}]}";
        assert_eq!(generate_parameters(entry, true), json!([{"a": "b"}]));
        assert!(get_error_message(entry).contains("parameter `a`"));
    }

    #[test]
    fn joins_a_merge_nested_in_a_matrix() {
        let entry = "matrix:
  generators:
    - list: {elements: [{version: '2'}]}
    - merge:
        mergeKeys: [id]
        generators:
          - list: {elements: [{id: a, tag: '1'}, {id: b, tag: '1'}]}
          - list: {elements: [{id: b, tag: '{{version}}'}, {id: c}]}";
        let expected = json!([
            {"id": "a", "tag": "1", "version": "2"},
            {"id": "b", "tag": "2", "version": "2"},
        ]);
        assert_eq!(generate_parameters(entry, false), expected);
    }

    #[test]
    fn rejects_invalid_combinations() {
        let children = "generators: [{clusters: {}}, {clusters: {}}]";
        for (entry, expected) in [
            ("matrix: {generators: [{clusters: {}}]}", "exactly two"),
            ("merge: {generators: [{clusters: {}}]}", "at least two"),
            (&format!("merge: {{{children}}}"), "merge.mergeKeys"),
            (
                &format!("merge: {{mergeKeys: [project], {children}}}"),
                r#"{"project":""}"#,
            ),
        ] {
            assert!(get_error_message(entry).contains(expected), "{entry}");
        }
    }

    #[test]
    fn limits_the_product_size() {
        let child = json!({"list": {"elements": vec![json!({}); 300]}});
        let entry = json!({"matrix": {"generators": [child, child]}});
        assert!(get_error_message(&entry.to_string()).contains("more than 50000"));
    }
}
