//! Renders a Helm release.

mod chart;
mod merged_values;

use std::path::{Path, PathBuf};

use serde_json::json;

pub use self::chart::Chart;
use self::chart::STAGED_CHART;
use super::{RenderContext, Target, Usage, inputs::Inputs};
use crate::{
    gitops::{
        error::RenderError,
        flux::values::merge_values,
        manifests::{HookPolicy, Manifests, split_documents},
        paths::{format_relative_path, join_lexically},
        source::{Storage, Tree, TreeFile},
        spec::{Capabilities, HelmOptions, RenderSpec, Source, ValuesLayer},
        unjudged::Cause,
    },
    workload::kind::BuiltInKind,
    yaml::parse_json_value,
};

pub const CHART_FILE: &str = "Chart.yaml";
/// The default of `helm template`.
pub const UNNAMED_RELEASE: &str = "release-name";
/// Helm's own default depends on how it was built, and can be too old for current charts.
const DEFAULT_KUBE_VERSION: &str = "1.34.0";

/// One `helm template` run.
pub struct Invocation {
    arguments: Vec<String>,
    inputs: Inputs,
    detects_upgrade: bool,
    /// The staged name of each values layer, and its name for the user.
    values_names: Vec<(String, String)>,
}

impl RenderContext<'_> {
    pub(super) fn render_release(
        &self,
        spec: &RenderSpec,
        options: &HelmOptions,
        hooks: Option<HookPolicy>,
        usage: &mut Usage,
    ) -> Result<Manifests, RenderError> {
        usage.target = Target::Chart(None);
        let tree = self.resolver.resolve_source(&spec.source)?;
        if tree.storage == Storage::Local {
            let directory = find_chart_directory(&tree, &spec.path)?;
            usage.target = Target::Chart(Some(directory.clone()));
            if self.check_exclusion(&directory.join(CHART_FILE), usage) {
                return Ok(Manifests::default());
            }
        }
        let mut invocation =
            self.prepare_invocation(&spec.source, &spec.path, &spec.capabilities, options, usage)?;
        let hooks = hooks
            .or(options.skipped_hooks.as_deref().map(HookPolicy::Skip))
            .unwrap_or(HookPolicy::WarnOnTests);
        let render = |invocation: &Invocation| {
            let output = self.apply_post_renderers(self.run_invocation(invocation)?, options)?;
            Ok::<_, RenderError>(self.parse_output(output, hooks))
        };
        let mut manifests = render(&invocation)?;
        if self.request.trial.is_some() && !options.post_renderers.is_empty() {
            manifests.chart_workloads = self
                .parse_output(self.run_invocation(&invocation)?, hooks)
                .workloads;
        }
        if options.renders_upgrade && invocation.detects_upgrade {
            invocation.arguments.insert(1, "--is-upgrade".to_owned());
            match render(&invocation) {
                Ok(upgrade) => manifests.merge_workloads(upgrade),
                // Many charts refuse an upgrade unless `lookup` finds the installed Secret.
                Err(RenderError::Renderer { .. }) => {
                    let name = format!(
                        "the upgrade of release {}/{}",
                        options.namespace, options.release
                    );
                    usage.unjudged.push((Cause::UnknownValue, name));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(manifests)
    }

    pub(super) fn run_invocation(&self, invocation: &Invocation) -> Result<Vec<u8>, RenderError> {
        let mut result = self
            .runner
            .run_helm(&invocation.arguments, &invocation.inputs);
        if let Err(RenderError::Renderer { stderr, .. }) = &mut result {
            for (staged_name, name) in &invocation.values_names {
                *stderr = stderr.replace(staged_name, name);
            }
        }
        result
    }

    pub(super) fn prepare_invocation(
        &self,
        source: &Source,
        path: &Path,
        capabilities: &Capabilities,
        options: &HelmOptions,
        usage: &mut Usage,
    ) -> Result<Invocation, RenderError> {
        // Values are resolved first, so that their files are owned even if the chart is unavailable.
        let mut files = Vec::new();
        for layer in &options.values {
            let ValuesLayer::File { source, path, .. } = layer else {
                files.push(None);
                continue;
            };
            let tree = self.resolver.resolve_source(source)?;
            let path = join_lexically(&tree.root, path);
            files.push(find_values_file(&tree, &path, options)?);
        }
        files
            .iter()
            .rev()
            .flatten()
            .for_each(|file| usage.add_file(file));

        let tree = self.resolver.resolve_source(source)?;
        let chart = self.load_chart(source, &find_chart_directory(&tree, path)?)?;
        let mut inputs = chart.inputs.clone();
        replace_default_values(&tree, options, &mut inputs, usage)?;
        usage.files.extend(chart.local_files.iter().cloned());

        let mut arguments = list_base_arguments(options, capabilities);
        let mut values_names = Vec::new();
        for (index, (layer, file)) in options.values.iter().zip(files).enumerate() {
            let name = format!("values-{index}.yaml");
            let path = file.as_ref().map(|file| format_relative_path(&file.path));
            values_names.push((name.clone(), path.unwrap_or("the inline values".to_owned())));
            match (layer, file) {
                (ValuesLayer::Inline(text), _) => inputs.add_bytes(&name, text.as_str()),
                (_, Some(file)) => inputs.add_file(&name, &file)?,
                (_, None) => continue,
            }
            arguments.push(match layer {
                ValuesLayer::File { key: Some(key), .. } => format!("--set-file={key}={name}"),
                _ => format!("--values={name}"),
            });
        }
        arguments.extend(options.arguments.iter().cloned());
        arguments.extend([
            "--".to_owned(),
            options.release.clone(),
            format!("./{STAGED_CHART}"),
        ]);
        Ok(Invocation {
            arguments,
            inputs,
            detects_upgrade: chart.detects_upgrade,
            values_names,
        })
    }

    fn apply_post_renderers(
        &self,
        output: Vec<u8>,
        options: &HelmOptions,
    ) -> Result<Vec<u8>, RenderError> {
        if options.post_renderers.is_empty() {
            return Ok(output);
        }
        let is_bypassing = |document: &&str| {
            let is_hook = || {
                parse_json_value(document)
                    .is_ok_and(|it| !it["metadata"]["annotations"]["helm.sh/hook"].is_null())
            };
            !options.post_renders_hooks && is_hook()
        };
        let text = String::from_utf8_lossy(&output);
        let (hooks, others): (Vec<_>, Vec<_>) = split_documents(&text).partition(is_bypassing);
        let mut output = others.join("\n---\n").into_bytes();
        for post_renderer in &options.post_renderers {
            output = self.transform_manifests(output, post_renderer)?;
        }
        output.extend(
            hooks
                .iter()
                .flat_map(|hook| format!("\n---\n{hook}").into_bytes()),
        );
        Ok(output)
    }
}

/// An OCI artifact has the chart in a subdirectory, as a chart archive does.
pub fn find_chart_directory(tree: &Tree, path: &Path) -> Result<PathBuf, RenderError> {
    let directory = tree.open_directory(path)?;
    if path != Path::new("") || directory.join(CHART_FILE).is_file() {
        return Ok(directory);
    }
    let entries = directory
        .read_dir()
        .map_err(|error| RenderError::from_io(&directory, error))?;
    let charts = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|it| it.join(CHART_FILE).is_file());
    match &Vec::from_iter(charts)[..] {
        [chart] => tree.open_directory(chart),
        _ => Ok(directory),
    }
}

fn find_values_file(
    tree: &Tree,
    path: &Path,
    options: &HelmOptions,
) -> Result<Option<TreeFile>, RenderError> {
    match options.ignores_missing_files {
        true => tree.find_file(path),
        false => tree.open_file(path).map(Some),
    }
}

fn replace_default_values(
    tree: &Tree,
    options: &HelmOptions,
    inputs: &mut Inputs,
    usage: &mut Usage,
) -> Result<(), RenderError> {
    let mut files = Vec::new();
    for name in &options.default_values_files {
        let path = join_lexically(&tree.root, name.trim_start_matches('/'));
        files.extend(find_values_file(tree, &path, options)?);
    }
    let mut values = json!({});
    for file in &files {
        let overrides = file.read_value()?;
        if !overrides.is_null() {
            merge_values(&mut values, &overrides);
        }
    }
    if !files.is_empty() {
        inputs.add_bytes(
            Path::new(STAGED_CHART).join("values.yaml"),
            values.to_string(),
        );
    }
    files.iter().rev().for_each(|file| usage.add_file(file));
    Ok(())
}

fn list_base_arguments(options: &HelmOptions, capabilities: &Capabilities) -> Vec<String> {
    let kube_version = capabilities
        .kube_version
        .as_deref()
        .unwrap_or(DEFAULT_KUBE_VERSION);
    let mut arguments = vec![
        "template".to_owned(),
        // A schema's `$ref` would make Helm send a request, and no schema changes an image.
        "--skip-schema-validation".to_owned(),
        format!("--namespace={}", options.namespace),
        format!("--kube-version={kube_version}"),
    ];
    // Without a cluster Helm knows only groups, and a chart may test for a kind before it writes one.
    let built_in = BuiltInKind::ALL
        .iter()
        .map(|kind| format!("{}/{}", kind.api_version(), kind.name()));
    // A cluster that serves `GROUP/VERSION/KIND` also serves `GROUP/VERSION`.
    let groups = capabilities.api_versions.iter().filter_map(|it| {
        let (group, kind) = it.rsplit_once('/')?;
        kind.starts_with(char::is_uppercase)
            .then(|| group.to_owned())
    });
    let api_versions = built_in
        .chain(capabilities.api_versions.iter().cloned())
        .chain(groups);
    arguments.extend(api_versions.map(|it| format!("--api-versions={it}")));
    arguments
}
