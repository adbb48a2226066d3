//! Renders a kustomization's `helmCharts`, so that they share the fetcher, the cache and the sandbox.

use serde_json::Value;

use super::{
    collector::{Collector, Scope},
    remote::parse_remote_resource,
};
use crate::{
    fetch::SourceRef,
    gitops::{
        error::RenderError,
        json::ValueExt,
        paths::join_lexically,
        render::helm::{CHART_FILE, UNNAMED_RELEASE},
        spec::{HelmOptions, Source, ValuesLayer},
    },
    yaml::{Node, parser::parse_documents},
};

const FLAGS: [(&str, &str); 2] = [("skipHooks", "--no-hooks"), ("skipTests", "--skip-tests")];

impl Collector<'_> {
    /// Moves each generator that configures only charts to `helmCharts`, which has the same fields.
    pub(super) fn convert_chart_generators(&mut self, scope: &Scope, document: &mut Value) {
        let Some(Value::Array(generators)) = document.get_mut("generators") else {
            return;
        };
        let mut charts = Vec::new();
        generators.retain(|entry| {
            let path = join_lexically(&scope.directory, entry.get_text());
            // The collector reports an entry that cannot be read.
            let file = scope.tree.find_file(&path).ok().flatten();
            let text = file
                .as_ref()
                .and_then(|it| it.read_text().ok())
                .unwrap_or_else(|| entry.format_scalar());
            let configs = parse_documents(&text).unwrap_or_default();
            let is_chart = |it: &Node| it["kind"].text() == "HelmChartInflationGenerator";
            let has_only_charts = !configs.is_empty() && configs.iter().all(is_chart);
            if has_only_charts {
                file.iter().for_each(|it| self.usage.add_file(it));
                charts.extend(configs.iter().map(Node::to_json));
            }
            !has_only_charts
        });
        if !charts.is_empty() {
            document["helmCharts"] = [document["helmCharts"].get_items(), &charts]
                .concat()
                .into();
        }
    }

    /// Removes the charts from `document`, and returns the names of the files with their output.
    pub(super) fn inflate_charts(&mut self, scope: &Scope, document: &mut Value) -> Vec<String> {
        let mut take_field = |key| {
            document
                .as_object_mut()
                .and_then(|it| it.remove(key))
                .unwrap_or_default()
        };
        let (charts, globals) = (take_field("helmCharts"), take_field("helmGlobals"));
        let chart_home = globals["chartHome"].find_text().unwrap_or("charts");
        let mut names = Vec::new();
        for chart in charts.get_items() {
            let chart_home = chart["chartHome"].find_text().unwrap_or(chart_home);
            let result =
                self.inflate_chart(scope, chart, chart_home, document["namespace"].find_text());
            if let Some(output) = self.record_result(result) {
                let name = format!(".chart-{}.yaml", names.len());
                self.inputs
                    .add_bytes(scope.staged_directory.join(&name), output);
                names.push(name);
            }
        }
        names
    }

    fn inflate_chart(
        &mut self,
        scope: &Scope,
        chart: &Value,
        chart_home: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<u8>, RenderError> {
        let (name, version) = (chart["name"].get_text(), chart["version"].format_scalar());
        let repository_url = chart["repo"].get_text();
        let mut directory = join_lexically(&scope.directory, chart_home);
        if !version.is_empty() && !repository_url.is_empty() {
            directory = join_lexically(&directory, format!("{name}-{version}"));
        }
        let directory = join_lexically(&directory, name);
        let vendored_file = scope.tree.find_file(&directory.join(CHART_FILE))?;
        let values = list_values(scope, chart)?;
        let Some(capabilities) = self.capabilities else {
            let paths = values.iter().filter_map(|layer| match layer {
                ValuesLayer::File { path, .. } => scope.tree.find_file(path).ok()?,
                ValuesLayer::Inline(_) => None,
            });
            paths
                .chain(vendored_file)
                .for_each(|file| self.usage.add_file(&file));
            return Ok(Vec::new());
        };
        let (source, path) = if vendored_file.is_some() || repository_url.is_empty() {
            (scope.tree.source.clone(), directory)
        } else {
            let reference = SourceRef::HelmChart {
                repository_url: repository_url.to_owned(),
                chart: name.to_owned(),
                version,
                is_insecure: false,
            };
            (Source::Fetched(reference), "".into())
        };
        let mut capabilities = capabilities.clone();
        capabilities.apply_overrides(chart);
        let flags = FLAGS.iter().filter(|(key, _)| chart[key] == true);
        let mut arguments: Vec<_> = flags.map(|(_, flag)| flag.to_string()).collect();
        if let Some(template) = chart["nameTemplate"].find_text() {
            return Err(RenderError::InvalidSpec(format!(
                "helmCharts nameTemplate {template:?} is not supported; set releaseName"
            )));
        }
        arguments.extend((chart["includeCRDs"] == true).then(|| "--include-crds".to_owned()));
        let mut options = HelmOptions {
            release: chart["releaseName"]
                .find_text()
                .unwrap_or(UNNAMED_RELEASE)
                .to_owned(),
            namespace: chart["namespace"]
                .find_text()
                .or(namespace)
                .unwrap_or("default")
                .to_owned(),
            values,
            arguments,
            ..HelmOptions::default()
        };
        if chart["valuesMerge"] == "merge" && chart["valuesFile"].is_null() {
            // The chart's own values then override `valuesInline`.
            let path = path.join("values.yaml");
            options.values.insert(
                1,
                ValuesLayer::File {
                    source: source.clone(),
                    path,
                    key: None,
                },
            );
        }
        let invocation =
            self.context
                .prepare_invocation(&source, &path, &capabilities, &options, self.usage)?;
        self.context.run_invocation(&invocation)
    }
}

fn list_values(scope: &Scope, chart: &Value) -> Result<Vec<ValuesLayer>, RenderError> {
    let to_layer = |name: &str| {
        let (source, path) = match parse_remote_resource(name) {
            Some(_) => (
                Source::Fetched(SourceRef::HttpFile {
                    url: name.to_owned(),
                }),
                "".into(),
            ),
            None => (
                scope.tree.source.clone(),
                join_lexically(&scope.directory, name),
            ),
        };
        ValuesLayer::File {
            source,
            path,
            key: None,
        }
    };
    let file = chart["valuesFile"].find_text().map(to_layer);
    let inline = Some(ValuesLayer::Inline(chart["valuesInline"].format_scalar()));
    let layers = match chart["valuesMerge"].get_text() {
        "" | "override" => [file, inline],
        "merge" => [inline, file],
        "replace" if chart["valuesInline"].is_null() => [file, None],
        "replace" => [inline, None],
        other => {
            return Err(RenderError::InvalidSpec(format!(
                "unknown valuesMerge {other:?}"
            )));
        }
    };
    let additional = chart["additionalValuesFiles"]
        .get_items()
        .iter()
        .map(|it| to_layer(it.get_text()));
    Ok(layers.into_iter().flatten().chain(additional).collect())
}
