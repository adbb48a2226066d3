//! The `list` generator.

use serde_json::{Map, Value};

use super::{
    ApplicationSetError,
    parameters::{check_parameter_set_count, convert_to_object, get_string, parse_yaml},
    renderer::Renderer,
};

pub fn generate_list_parameters(
    generator: &Value,
    renderer: Renderer,
) -> Result<Vec<Value>, ApplicationSetError> {
    let mut elements = extract_elements(generator["elements"].clone(), "list.elements")?;
    if !renderer.is_go_template {
        for element in &mut elements {
            *element = flatten_element(element)?;
        }
    }
    // Argo CD does not flatten these, even for fasttemplate.
    let parsed = parse_yaml(get_string(generator, "elementsYaml"), "list.elementsYaml")?;
    elements.extend(extract_elements(parsed, "list.elementsYaml")?);
    Ok(elements.into_iter().map(Value::Object).collect())
}

fn extract_elements(
    list: Value,
    field: &str,
) -> Result<Vec<Map<String, Value>>, ApplicationSetError> {
    let elements = match list {
        Value::Null => Some(Vec::new()),
        Value::Array(items) => {
            check_parameter_set_count(items.len())?;
            items.into_iter().map(convert_to_object).collect()
        }
        _ => None,
    };
    elements.ok_or_else(|| ApplicationSetError::new_invalid_field(field, "a list of maps"))
}

/// With fasttemplate, an element holds only strings and a `values` map of strings.
fn flatten_element(
    element: &Map<String, Value>,
) -> Result<Map<String, Value>, ApplicationSetError> {
    let mut flat = Map::new();
    for (key, value) in element {
        if let ("values", Value::Object(values)) = (key.as_str(), value) {
            for (name, value) in values {
                flat.insert(format!("values.{name}"), value.clone());
            }
        } else {
            flat.insert(key.clone(), value.clone());
        }
    }
    match flat.iter().find(|(_, value)| !value.is_string()) {
        Some((key, _)) => Err(ApplicationSetError::new_invalid_field(
            &format!("list.elements[].{key}"),
            "a string unless `goTemplate` is true",
        )),
        None => Ok(flat),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::test_support::{generate_parameters, get_error_message};

    #[test]
    fn flattens_values_and_appends_yaml_elements() {
        let entry = "list: {elements: [{a: b, values: {c: d}}], elementsYaml: '- a: e'}";
        let expected = json!([{"a": "b", "values.c": "d"}, {"a": "e"}]);
        assert_eq!(generate_parameters(entry, false), expected);
    }

    #[test]
    fn rejects_malformed_elements() {
        assert!(get_error_message("list: {elements: [{tag: 1.2}]}").contains("[].tag"));
        assert!(get_error_message("list: {elements: [a]}").contains("list of maps"));
        assert!(get_error_message("list: {elementsYaml: a}").contains("elementsYaml"));
    }
}
