//! Plans the Flux Operator's objects, which generate other objects.

use serde_json::{Value, json};

use super::{fields, resource_set::render_resource_set, source::SYNC_LABEL};
use crate::gitops::{
    error::RenderError,
    graph::{Deployment, Planner},
    json::ValueExt,
    manifests::ResourceKind,
    spec::{RenderSpec, Renderer, Source},
    unit::Destination,
};

pub fn plan_resource_set(planner: &mut Planner) -> Result<Vec<Deployment>, RenderError> {
    let (deployer, namespace) = (planner.deployer, planner.get_namespace());
    planner.check_fields(deployer, fields::RESOURCE_SET);
    let mut object = deployer.get_resource().object.clone();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.insert("namespace".to_owned(), namespace.into());
    }
    let mut providers = Vec::new();
    if !object["spec"]["inputsFrom"].get_items().is_empty() {
        let resources = planner.list_resources(ResourceKind::ResourceSetInputProvider, |it, _| {
            it == namespace
        });
        providers.extend(resources.iter().map(|it| it.get_resource().object.clone()));
    }
    let text = render_resource_set(&object, &providers).map_err(RenderError::from_spec_error)?;
    Ok(build_deployments(planner, text, Vec::new()))
}

/// Generates the source and the Kustomization that the operator creates for `spec.sync`.
pub fn plan_flux_instance(planner: &mut Planner) -> Result<Vec<Deployment>, RenderError> {
    let (deployer, namespace) = (planner.deployer, planner.get_namespace());
    planner.check_fields(deployer, fields::FLUX_INSTANCE);
    let sync = &deployer.get_resource().object["spec"]["sync"];
    if sync.is_null() {
        return Ok(Vec::new());
    }
    let name = sync["name"].find_text().unwrap_or(namespace);
    let mut source = json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": sync["kind"],
        "metadata": {"name": name, "namespace": namespace, "labels": {SYNC_LABEL: deployer.get_resource().get_name()}},
        "spec": {"url": sync["url"], "ref": {"name": sync["ref"]}},
    });
    if sync["kind"] != "GitRepository" {
        source["spec"]["ref"] = json!({"tag": sync["ref"]});
    }
    let kustomization = json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"path": sync["path"], "sourceRef": {"kind": sync["kind"], "name": name}},
    });
    // A patch without a target is for one of Flux's controllers, and fails if that is absent.
    let applies_to_sync = |patch: &&Value| {
        let is_sync_kind = |it: Value| it["kind"] == "Kustomization" || it["kind"] == sync["kind"];
        !patch["target"].is_null()
            || crate::yaml::parse_json_value(patch["patch"].get_text()).is_ok_and(is_sync_kind)
    };
    let patches = deployer.get_resource().object["spec"]["kustomize"]["patches"]
        .get_items()
        .iter();
    let patches = patches.filter(applies_to_sync).cloned().collect();
    Ok(build_deployments(
        planner,
        format!("{source}\n---\n{kustomization}\n"),
        patches,
    ))
}

fn build_deployments(planner: &Planner, text: String, patches: Vec<Value>) -> Vec<Deployment> {
    let source = Source::Local(planner.get_working_tree());
    vec![Deployment {
        spec: RenderSpec::new(
            source,
            "",
            Renderer::Text {
                manifests: format!("---\n{text}"),
                patches,
            },
        ),
        destination: Destination {
            cluster: None,
            namespace: Some(planner.get_namespace().to_owned()),
        },
    }]
}
