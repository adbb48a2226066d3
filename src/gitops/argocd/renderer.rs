//! Chooses the tool for an Application's source, and translates the source's options for it.

use std::sync::LazyLock;

use globset::GlobBuilder;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::ApplicationSource;
use crate::{
    gitops::{
        CHART_FILE,
        error::{ExternalTool, RenderError},
        json::ValueExt,
        paths::join_lexically,
        render::{RenderContext, Usage, kustomize::find_kustomization},
        spec::{
            DirectoryOptions, HelmOptions, KustomizeOptions, RenderSpec, Renderer, Source,
            ValuesLayer,
        },
    },
    image::ImageReference,
};

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:\$|\{(\w+)\}|(\w+))").expect("the pattern is valid"));

/// Returns `spec` with a concrete renderer.
pub fn select_renderer(
    context: &RenderContext,
    spec: &RenderSpec,
    source: &ApplicationSource,
    usage: &mut Usage,
) -> Result<RenderSpec, RenderError> {
    let tree = context.resolver.resolve_source(&spec.source)?;
    let directory = tree.open_directory(&spec.path)?;
    let mut source = source.clone();
    // The controller removes these, so `directory: {recurse: false}` does not select a tool.
    for tool in ["helm", "kustomize", "directory"] {
        if has_only_defaults(&source.options[tool]) {
            source.options[tool] = Value::Null;
        }
    }
    for name in [
        ".argocd-source.yaml".to_owned(),
        format!(".argocd-source-{}.yaml", source.application_name),
    ] {
        if let Some(file) = tree.find_file(&directory.join(name))? {
            usage.add_file(&file);
            if let patch @ Value::Object(_) = file.read_value()? {
                json_patch::merge(&mut source.options, &patch);
            }
        }
    }
    usage.files.reverse();
    let options = &source.options;
    let mut spec = RenderSpec {
        path: directory.clone(),
        ..spec.clone()
    };
    let tools = ["plugin", "helm", "kustomize", "directory"].into_iter();
    let command = context
        .request
        .commands
        .iter()
        .find(|it| it.path == directory);
    spec.renderer = match (
        command,
        &Vec::from_iter(tools.filter(|tool| !options[tool].is_null()))[..],
    ) {
        (Some(command), _) => Renderer::Command(command.arguments.clone()),
        (_, ["plugin"]) => return Err(ExternalTool::ManagementPlugin.into()),
        (_, tools @ [_, _, ..]) => {
            return Err(RenderError::InvalidSpec(format!(
                "a source sets both {}",
                tools.join(" and ")
            )));
        }
        (_, tool)
            if tool == ["kustomize"]
                || (tool.is_empty() && find_kustomization(&tree, &directory)?.is_some()) =>
        {
            spec.capabilities.apply_overrides(&options["kustomize"]);
            Renderer::Kustomize(source.build_kustomize_options().into())
        }
        (_, tool)
            if tool == ["helm"] || (tool.is_empty() && directory.join(CHART_FILE).is_file()) =>
        {
            spec.capabilities.apply_overrides(&options["helm"]);
            Renderer::Helm(source.build_helm_options(context, &spec)?.into())
        }
        _ => Renderer::Directory(Box::new(DirectoryOptions {
            is_recursive: options["directory"]["recurse"] == true,
            include_glob: options["directory"]["include"].get_text().to_owned(),
            exclude_glob: options["directory"]["exclude"].get_text().to_owned(),
        })),
    };
    Ok(spec)
}

fn has_only_defaults(options: &Value) -> bool {
    options.iter_entries().all(|(key, value)| match value {
        Value::Object(_) if key == "jsonnet" => has_only_defaults(value),
        Value::Object(fields) => fields.is_empty(),
        Value::Array(items) => items.is_empty(),
        _ => value.is_null() || value == false || value == "",
    })
}

impl ApplicationSource {
    fn build_helm_options(
        &self,
        context: &RenderContext,
        spec: &RenderSpec,
    ) -> Result<HelmOptions, RenderError> {
        let helm = &self.options["helm"];
        let mut values = Vec::new();
        for name in helm["valueFiles"].list_strings() {
            values.extend(self.resolve_files(context, spec, &name, None)?);
        }
        let inline_values = helm
            .get("valuesObject")
            .filter(|it| !it.is_null())
            .unwrap_or(&helm["values"]);
        values.push(ValuesLayer::Inline(inline_values.format_scalar()));
        for parameter in helm["fileParameters"].get_items() {
            values.extend(self.resolve_files(
                context,
                spec,
                parameter["path"].get_text(),
                parameter["name"].find_text(),
            )?);
        }
        let arguments = helm["parameters"].get_items().iter().map(|parameter| {
            // Go's JSON decoder ignores case, and Image Updater writes `forcestring`.
            let is_string = parameter["forceString"] == true || parameter["forcestring"] == true;
            let value = escape_commas(&self.expand_variables(&parameter["value"].format_scalar()));
            format!(
                "--set{}={}={value}",
                if is_string { "-string" } else { "" },
                parameter["name"].get_text()
            )
        });
        Ok(HelmOptions {
            release: helm["releaseName"]
                .find_text()
                .unwrap_or(&self.application_name)
                .to_owned(),
            namespace: helm["namespace"]
                .find_text()
                .unwrap_or(&self.namespace)
                .to_owned(),
            ignores_missing_files: helm["ignoreMissingValueFiles"] == true,
            values,
            arguments: arguments.collect(),
            ..HelmOptions::default()
        })
    }

    /// `name` is a URL, or a path or glob from the chart, from `/` or from `$REF/`.
    fn resolve_files(
        &self,
        context: &RenderContext,
        spec: &RenderSpec,
        name: &str,
        key: Option<&str>,
    ) -> Result<Vec<ValuesLayer>, RenderError> {
        let to_layer = |source: &Source, path| ValuesLayer::File {
            source: source.clone(),
            path,
            key: key.map(str::to_owned),
        };
        if name.contains("://") {
            let source = Source::Fetched(crate::fetch::SourceRef::HttpFile {
                url: name.to_owned(),
            });
            return Ok(vec![to_layer(&source, "".into())]);
        }
        let (first, rest) = name.split_once('/').unwrap_or((name, ""));
        let reference = self
            .references
            .iter()
            .find(|(it, _)| first.strip_prefix('$') == Some(it));
        let source = reference.map_or(&spec.source, |(_, source)| source);
        let tree = context.resolver.resolve_source(source)?;
        let (base, name) = match reference.is_some() || first.is_empty() {
            true => (&tree.root, self.expand_variables(rest)),
            false => (&spec.path, self.expand_variables(name)),
        };
        let path = join_lexically(base, name.trim_start_matches('/'));
        if !name.contains(['*', '?', '[']) {
            return Ok(vec![to_layer(source, path)]);
        }
        let pattern = path.trim_prefix(&tree.root).to_string_lossy();
        let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
        let matcher = glob
            .map_err(RenderError::from_spec_error)?
            .compile_matcher();
        let mut files = tree.list_files(&tree.root)?;
        files.retain(|file| matcher.is_match(file.trim_prefix(&tree.root)));
        // A pattern without a match is reported as a missing file.
        files.extend(files.is_empty().then_some(&path));
        Ok(files
            .into_iter()
            .map(|file| to_layer(source, file.clone()))
            .collect())
    }

    fn build_kustomize_options(&self) -> KustomizeOptions {
        let kustomize = &self.options["kustomize"];
        let images = kustomize["images"].list_strings().into_iter();
        let replicas = kustomize["replicas"].get_items().iter();
        let replicas = replicas.map(|it| json!({"name": it["name"], "count": it["count"].format_scalar().parse::<u64>().ok()}));
        let mut edits = json!({"replicas": Vec::from_iter(replicas)});
        for key in [
            "namePrefix",
            "nameSuffix",
            "namespace",
            "patches",
            "components",
            "commonAnnotations",
        ] {
            edits[key] = kustomize[key].clone();
        }
        if kustomize["commonLabels"].is_object() {
            edits["labels"] = json!([{
                "pairs": kustomize["commonLabels"],
                "includeSelectors": kustomize["labelWithoutSelector"] != true,
                "includeTemplates": kustomize["labelIncludeTemplates"] == true,
            }]);
        }
        KustomizeOptions {
            edits,
            image_overrides: images
                .map(|it| parse_image_override(&self.expand_variables(&it)))
                .collect(),
            ignores_missing_components: kustomize["ignoreMissingComponents"] == true,
            ..KustomizeOptions::default()
        }
    }

    /// The commit is unknown before a merge, so a constant of its length stands for it.
    fn expand_variables(&self, text: &str) -> String {
        let replace = |captures: &Captures| {
            let Some(name) = captures.get(1).or(captures.get(2)) else {
                return "$".to_owned();
            };
            match name
                .as_str()
                .strip_prefix("ARGOCD_APP_")
                .unwrap_or_default()
            {
                "NAME" => self.application_name.clone(),
                "NAMESPACE" => self.namespace.clone(),
                "PROJECT_NAME" => self.project.clone(),
                "REVISION" => "f".repeat(40),
                "REVISION_SHORT" => "f".repeat(7),
                "REVISION_SHORT_8" => "f".repeat(8),
                "SOURCE_PATH" => self.options["path"].format_scalar(),
                "SOURCE_REPO_URL" => self.options["repoURL"].format_scalar(),
                "SOURCE_TARGET_REVISION" => self.options["targetRevision"].format_scalar(),
                _ => String::new(),
            }
        };
        VARIABLE.replace_all(text, replace).into_owned()
    }
}

/// A value in braces is a list, whose commas separate its elements.
fn escape_commas(value: &str) -> String {
    match value.starts_with('{') && value.ends_with('}') {
        true => value.to_owned(),
        false => value.replace("\\,", ",").replace(',', "\\,"),
    }
}

/// Parses an argument of `kustomize edit set image`: `[NAME=]IMAGE`.
fn parse_image_override(text: &str) -> Value {
    let (old_name, image) = text
        .split_once('=')
        .map_or((None, text), |(name, image)| (Some(name), image));
    let ImageReference { name, tag, digest } = ImageReference::parse(image);
    let fields = [
        ("name", old_name.unwrap_or(name)),
        ("newName", if old_name.is_some() { name } else { "" }),
        ("newTag", tag),
        ("digest", digest),
    ];
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_override_becomes_an_images_entry() {
        assert_eq!(
            parse_image_override("web:2"),
            json!({"name": "web", "newTag": "2"})
        );
        assert_eq!(
            parse_image_override("web=host:5000/web"),
            json!({"name": "web", "newName": "host:5000/web"})
        );
    }
}
