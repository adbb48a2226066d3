//! Asks Helm for the values that a release's templates receive, and whether the chart's schema accepts them.

use std::path::Path;

use serde_json::Value;

use super::{CHART_FILE, Invocation, chart::STAGED_CHART};
use crate::{
    gitops::{
        argocd,
        error::RenderError,
        json::ValueExt,
        render::{RenderContext, Usage, inputs::Inputs},
        spec::{RenderSpec, Renderer},
    },
    yaml::parse_json_value,
};

const TEMPLATE_PATH: &str = "templates/polexc-merged-values.yaml";
const SCHEMA_FILE: &str = "values.schema.json";
const STANDARD_METASCHEMAS: [&str; 6] = [
    "json-schema.org/schema",
    "json-schema.org/draft-04/schema",
    "json-schema.org/draft-06/schema",
    "json-schema.org/draft-07/schema",
    "json-schema.org/draft/2019-09/schema",
    "json-schema.org/draft/2020-12/schema",
];

impl RenderContext<'_> {
    /// Returns a document whose `values` key has them, with the defaults of the chart and its subcharts.
    pub fn render_merged_values(&self, spec: &RenderSpec) -> Result<String, RenderError> {
        let mut invocation = self.prepare_release(spec)?;
        let template = "values: {{ toJson .Values }}\n";
        invocation
            .inputs
            .add_bytes(Path::new(STAGED_CHART).join(TEMPLATE_PATH), template);
        invocation
            .arguments
            .insert(1, format!("--show-only={TEMPLATE_PATH}"));
        Ok(String::from_utf8_lossy(&self.run_invocation(&invocation)?).into_owned())
    }

    /// Returns `None` if the chart has no schema that Helm can apply without a request.
    pub fn validate_merged_values(&self, spec: &RenderSpec) -> Option<bool> {
        let schema = self
            .prepare_release(spec)
            .ok()?
            .inputs
            .read_file(&Path::new(STAGED_CHART).join(SCHEMA_FILE))?;
        if has_external_reference(&serde_json::from_slice(&schema).ok()?) {
            return None;
        }
        let values = parse_json_value(&self.render_merged_values(spec).ok()?).ok()?;
        // A chart of only these files has no subchart whose schema could have an external reference.
        let mut inputs = Inputs::default();
        inputs.add_bytes(CHART_FILE, "{apiVersion: v2, name: schema, version: 1.0.0}");
        inputs.add_bytes("values.yaml", values["values"].to_string());
        inputs.add_bytes(SCHEMA_FILE, schema);
        Some(
            self.runner
                .run_helm(&["template", "."].map(String::from), &inputs)
                .is_ok(),
        )
    }

    fn prepare_release(&self, spec: &RenderSpec) -> Result<Invocation, RenderError> {
        let usage = &mut Usage::default();
        match &spec.renderer {
            Renderer::Helm(options) => self.prepare_invocation(
                &spec.source,
                &spec.path,
                &spec.capabilities,
                options,
                usage,
            ),
            Renderer::Application(source) => {
                self.prepare_release(&argocd::select_renderer(self, spec, source, usage)?)
            }
            _ => Err(RenderError::InvalidSpec(
                "it is not a Helm release".to_owned(),
            )),
        }
    }
}

/// Helm has the standard metaschemas built in.
fn has_external_reference(schema: &Value) -> bool {
    let is_external = |key: &str, url: &str| match key {
        "$ref" | "$dynamicRef" | "$recursiveRef" => !url.starts_with('#'),
        "$schema" => !STANDARD_METASCHEMAS.contains(
            &url.trim_end_matches('#')
                .split_once("://")
                .unwrap_or_default()
                .1,
        ),
        _ => false,
    };
    let mut entries = schema.iter_entries();
    entries.any(|(key, value)| {
        value.as_str().is_some_and(|url| is_external(key, url)) || has_external_reference(value)
    }) || schema.get_items().iter().any(has_external_reference)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_fragment_or_a_standard_metaschema_is_local() {
        let local = json!({"$schema": "http://json-schema.org/draft-07/schema#", "allOf": [{"$ref": "#/$defs/a"}]});
        assert!(!has_external_reference(&local));
        for key in ["$ref", "$schema"] {
            assert!(has_external_reference(
                &json!({"allOf": [{key: "https://a.example/schema"}]})
            ));
        }
    }
}
