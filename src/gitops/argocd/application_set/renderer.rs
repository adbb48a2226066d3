//! Substitutes parameters in strings, with Go templates or with fasttemplate's `{{key}}` tags.

use serde_json::{Map, Value};

use super::{
    ApplicationSetError,
    parameters::{format_value, get_list, iterate_entries},
};
use crate::{
    gitops::template::{TemplateOptions, execute_template, find_modified_data},
    util::text::truncate_text,
};

/// The most characters of a template that an error quotes.
const MAX_EXCERPT_LENGTH: usize = 80;

#[derive(Clone, Copy)]
pub struct Renderer {
    pub is_go_template: bool,
    pub is_missing_key_error: bool,
}

impl Renderer {
    pub fn from_spec(spec: &Value) -> Self {
        let missing_key_mode = get_list(spec, "goTemplateOptions")
            .iter()
            .rev()
            .find_map(|option| option.as_str()?.strip_prefix("missingkey="));
        Self {
            is_go_template: spec["goTemplate"] == true,
            is_missing_key_error: missing_key_mode == Some("error"),
        }
    }

    fn build_options(self) -> TemplateOptions<'static> {
        TemplateOptions {
            delimiters: ("{{", "}}"),
            is_missing_key_error: self.is_missing_key_error,
            keeps_integers: false,
            data_function: None,
        }
    }

    /// Fails if a string in `template` modifies a parameter that another string, or `patch`, depends on.
    ///
    /// Argo CD renders them all with one map, in an order that is not defined for the entries of a map.
    pub fn check_modified_parameters(
        self,
        template: &Value,
        patch: &str,
        parameters: &Value,
    ) -> Result<(), ApplicationSetError> {
        if !self.is_go_template {
            return Ok(());
        }
        let mut texts = Vec::new();
        collect_strings(template, &mut texts);
        for writer in &texts {
            let Some(modified) = find_modified_data(writer, parameters, &self.build_options())
            else {
                continue;
            };
            let is_affected = |reader: &&str| {
                let [before, after] =
                    [parameters, &modified].map(|it| self.render_text(reader, it).ok());
                reader != writer && before != after
            };
            if texts.iter().chain([&patch]).any(is_affected) {
                return Err(ApplicationSetError::Template {
                    text: truncate_text(writer, MAX_EXCERPT_LENGTH).into_owned(),
                    reason: "it modifies a parameter that another field reads; modify a `deepCopy`"
                        .to_owned(),
                });
            }
        }
        Ok(())
    }

    pub fn render_text(
        self,
        text: &str,
        parameters: &Value,
    ) -> Result<String, ApplicationSetError> {
        if !text.contains("{{") {
            return Ok(text.to_owned());
        }
        let result = if self.is_go_template {
            execute_template(text, parameters, &self.build_options())
                .map_err(|error| error.to_string())
        } else {
            substitute_tags(text, parameters).ok_or_else(|| "`{{` has no closing `}}`".to_owned())
        };
        result.map_err(|reason| ApplicationSetError::Template {
            text: truncate_text(text, MAX_EXCERPT_LENGTH).into_owned(),
            reason,
        })
    }

    /// Renders every string and key of `value`.
    ///
    /// Argo CD drops null entries here, so a null in `valuesObject` does not unset a chart default.
    pub fn render_value(
        self,
        value: &Value,
        parameters: &Value,
    ) -> Result<Value, ApplicationSetError> {
        match value {
            Value::String(text) => self.render_text(text, parameters).map(Value::String),
            Value::Array(items) => items
                .iter()
                .map(|item| self.render_value(item, parameters))
                .collect(),
            Value::Object(object) => object
                .iter()
                .filter(|(_, child)| !child.is_null())
                .map(|(key, child)| {
                    let key = self.render_text(key, parameters)?;
                    Ok((key, self.render_value(child, parameters)?))
                })
                .collect(),
            _ => Ok(value.clone()),
        }
    }

    /// Adds a generator's `values`, which can refer to `parameters` but not to each other.
    pub fn append_values(
        self,
        parameters: Map<String, Value>,
        values: &Value,
    ) -> Result<Value, ApplicationSetError> {
        let mut parameters = Value::Object(parameters);
        let mut rendered = Map::new();
        for (key, value) in iterate_entries(values) {
            let text = self.render_text(&format_value(value), &parameters)?;
            rendered.insert(key.clone(), text.into());
        }
        if !self.is_go_template {
            for (key, value) in rendered {
                parameters[format!("values.{key}")] = value;
            }
        } else if !rendered.is_empty() {
            parameters["values"] = rendered.into();
        }
        Ok(parameters)
    }
}

fn collect_strings<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => texts.push(text),
        Value::Array(items) => items.iter().for_each(|it| collect_strings(it, texts)),
        _ => iterate_entries(value).for_each(|(_, it)| collect_strings(it, texts)),
    }
}

/// Keeps tags that name no string parameter. Returns `None` if a tag is not closed.
fn substitute_tags(text: &str, parameters: &Value) -> Option<String> {
    // Argo CD parses a string only if one of its lines has a complete tag.
    let has_tag = text
        .lines()
        .filter_map(|line| line.split_once("{{"))
        .any(|(_, suffix)| suffix.contains("}}"));
    if !has_tag {
        return Some(text.to_owned());
    }
    let mut output = String::new();
    let mut remainder = text;
    while let Some((prefix, suffix)) = remainder.split_once("{{") {
        let tag;
        (tag, remainder) = suffix.split_once("}}")?;
        output.push_str(prefix);
        match parameters[tag.trim()].as_str() {
            Some(replacement) => output.push_str(replacement),
            None => output.extend(["{{", tag, "}}"]),
        }
    }
    Some(output + remainder)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn substitutes_only_known_tags() {
        let parameters = json!({"a.b": "x", "number": 1});
        for (text, expected) in [
            ("{{ a.b }}-{{a.b}}!", Some("x-x!")),
            ("{{ other }}{{number}}", Some("{{ other }}{{number}}")),
            ("{{a.b", Some("{{a.b")),
            ("{{a.b}} {{", None),
        ] {
            assert_eq!(substitute_tags(text, &parameters).as_deref(), expected);
        }
    }

    #[test]
    fn drops_null_entries() {
        let rendered = Renderer::from_spec(&json!({}))
            .render_value(&json!({"a": null, "b": ["{{c}}", 1]}), &json!({"c": "x"}));
        assert_eq!(rendered.unwrap(), json!({"b": ["x", 1]}));
    }

    #[test]
    fn rejects_only_a_modified_parameter_that_another_field_reads() {
        let renderer = Renderer::from_spec(&json!({"goTemplate": true}));
        let writer = r#"{{ $_ := set . "tag" (print .tag "-x") }}{{ .tag }}"#;
        for (reader, patch, is_valid) in [
            ("{{ .id }}", "", true),
            ("{{ .tag }}", "", false),
            ("", "{{ .tag }}", false),
        ] {
            let (template, parameters) = (
                json!({"a": writer, "b": [reader]}),
                json!({"id": 1, "tag": "v1"}),
            );
            let result = renderer.check_modified_parameters(&template, patch, &parameters);
            assert_eq!(result.is_ok(), is_valid, "{reader} {patch}");
        }
    }

    #[test]
    fn reports_missing_keys_and_unknown_functions() {
        let spec = json!({"goTemplate": true, "goTemplateOptions": ["missingkey=error"]});
        for text in ["{{ .absent }}", "{{ absent 1 }}"] {
            let result = Renderer::from_spec(&spec).render_text(text, &json!({"a": "b"}));
            assert!(result.unwrap_err().to_string().contains("absent"));
        }
    }
}
