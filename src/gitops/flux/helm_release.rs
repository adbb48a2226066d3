//! Plans a Flux HelmRelease.

use std::path::PathBuf;

use serde_json::Value;

use super::{
    fields,
    kustomization::{build_patch_edits, clean_path},
    source::{build_oci_source, parse_reference, resolve_reference},
    values::{ValuesInput, compose_values, shorten_release_name},
};
use crate::{
    fetch::SourceRef,
    gitops::{
        error::RenderError,
        graph::{Deployment, Planner},
        json::ValueExt,
        manifests::{ResourceKind, TEST_HOOK_EVENTS},
        spec::{HelmOptions, RenderSpec, Renderer, Source, ValuesLayer},
        unit::Destination,
    },
};

/// Each action's field in the spec, with the hook events that its `disableHooks` skips.
const ACTION_HOOKS: [(&str, [&str; 2]); 4] = [
    ("install", ["pre-install", "post-install"]),
    ("upgrade", ["pre-upgrade", "post-upgrade"]),
    ("rollback", ["pre-rollback", "post-rollback"]),
    ("uninstall", ["pre-delete", "post-delete"]),
];

pub fn plan_helm_release(planner: &mut Planner) -> Result<Vec<Deployment>, RenderError> {
    let deployer = planner.deployer;
    let resource = deployer.get_resource();
    let spec = &resource.object["spec"];
    planner.check_fields(deployer, fields::HELM_RELEASE);
    let target_namespace = spec["targetNamespace"].find_text();
    let release = match (spec["releaseName"].find_text(), target_namespace) {
        (Some(name), _) => name.to_owned(),
        (None, Some(namespace)) => format!("{namespace}-{}", resource.get_name()),
        (None, None) => resource.get_name().to_owned(),
    };
    let post_renderers = spec["postRenderers"].get_items().iter();
    let mut options = HelmOptions {
        release: shorten_release_name(&release),
        namespace: target_namespace
            .unwrap_or(planner.get_namespace())
            .to_owned(),
        values: vec![ValuesLayer::Inline(read_values(planner, spec)?.to_string())],
        post_renderers: post_renderers
            .map(|it| build_patch_edits(&it["kustomize"]))
            .collect(),
        post_renders_hooks: spec["postRenderStrategy"] != "nohooks",
        skipped_hooks: Some(list_skipped_hooks(spec)),
        renders_upgrade: true,
        ..HelmOptions::default()
    };
    let (source, path) = resolve_chart(planner, spec, &mut options)?;
    let destination = Destination {
        cluster: None,
        namespace: Some(options.namespace.clone()),
    };
    Ok(vec![Deployment {
        spec: RenderSpec::new(source, path, Renderer::Helm(options.into())),
        destination,
    }])
}

fn resolve_chart(
    planner: &mut Planner,
    spec: &Value,
    options: &mut HelmOptions,
) -> Result<(Source, PathBuf), RenderError> {
    let reference = &spec["chartRef"];
    let (namespace, name) = parse_reference(reference, planner.get_namespace());
    match (reference["kind"].find_text(), spec["chart"].is_null()) {
        (None, false) if spec["chart"]["kind"] == "OCIRepository" => {
            planner.check_fields(planner.deployer, fields::INLINE_OCI_REPOSITORY);
            Ok((build_oci_source(&spec["chart"]["spec"]), PathBuf::new()))
        }
        (None, false) => {
            planner.check_fields(planner.deployer, fields::INLINE_HELM_CHART);
            resolve_chart_spec(planner, &spec["chart"]["spec"], namespace, options)
        }
        (Some("HelmChart"), true) => {
            let chart = planner.require_resource(ResourceKind::HelmChart, namespace, name)?;
            planner.check_fields(chart, fields::HELM_CHART);
            resolve_chart_spec(
                planner,
                &chart.get_resource().object["spec"],
                namespace,
                options,
            )
        }
        (Some("OCIRepository"), true) => {
            let repository =
                planner.require_resource(ResourceKind::OciRepository, namespace, name)?;
            planner.check_fields(repository, fields::OCI_REPOSITORY);
            Ok((
                build_oci_source(&repository.get_resource().object["spec"]),
                PathBuf::new(),
            ))
        }
        (Some(_), true) => Ok((
            resolve_reference(planner, reference, namespace)?,
            PathBuf::new(),
        )),
        _ => Err(RenderError::InvalidSpec(
            "exactly one of spec.chart and spec.chartRef must be set".to_owned(),
        )),
    }
}

fn resolve_chart_spec(
    planner: &mut Planner,
    chart: &Value,
    namespace: &str,
    options: &mut HelmOptions,
) -> Result<(Source, PathBuf), RenderError> {
    options.default_values_files = chart["valuesFiles"].list_strings();
    options.ignores_missing_files = chart["ignoreMissingValuesFiles"] == true;
    let reference = &chart["sourceRef"];
    if reference["kind"] != "HelmRepository" {
        return Ok((
            resolve_reference(planner, reference, namespace)?,
            clean_path(chart["chart"].get_text()),
        ));
    }
    let (namespace, name) = parse_reference(reference, namespace);
    let repository = planner.require_resource(ResourceKind::HelmRepository, namespace, name)?;
    planner.check_fields(repository, fields::HELM_REPOSITORY);
    let repository = &repository.get_resource().object["spec"];
    let source = Source::Fetched(SourceRef::HelmChart {
        repository_url: repository["url"].get_text().to_owned(),
        chart: chart["chart"].get_text().to_owned(),
        version: chart["version"].format_scalar(),
        is_insecure: repository["insecure"] == true,
    });
    Ok((source, PathBuf::new()))
}

fn read_values(planner: &mut Planner, spec: &Value) -> Result<Value, RenderError> {
    let mut inputs = Vec::new();
    for reference in spec["valuesFrom"].get_items() {
        let key = reference["valuesKey"].find_text().unwrap_or("values.yaml");
        match planner.read_data(reference, |it| it == key)?.remove(key) {
            Some(text) => inputs.push(ValuesInput {
                text,
                target_path: reference["targetPath"].get_text().to_owned(),
                is_literal: reference["literal"] == true,
            }),
            // A copy of a Secret is stored without its secret keys.
            None if reference["optional"] != true && !planner.has_unknown_value() => {
                planner.add_unknown_value(format!(
                    "the key {key} of {}/{}",
                    planner.get_namespace(),
                    reference["name"].get_text()
                ));
            }
            None => {}
        }
    }
    compose_values(&inputs, &spec["values"]).map_err(RenderError::from_spec_error)
}

fn list_skipped_hooks(spec: &Value) -> Vec<&'static str> {
    let disabled = ACTION_HOOKS
        .iter()
        .filter(|(action, _)| spec[action]["disableHooks"] == true);
    let mut events: Vec<_> = disabled.flat_map(|(_, events)| *events).collect();
    if spec["test"]["enable"] != true {
        events.extend(TEST_HOOK_EVENTS);
    }
    events
}
