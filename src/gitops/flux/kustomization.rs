//! Plans a Flux Kustomization.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::{Value, json};

use super::{fields, source::resolve_reference, substitute::substitute_variables};
use crate::{
    gitops::{
        error::RenderError,
        graph::{Deployment, Planner},
        json::ValueExt,
        manifests::split_documents,
        paths::join_lexically,
        spec::{KustomizeOptions, RenderSpec, Renderer},
        unit::Destination,
    },
    yaml::parse_json_value,
};

const SUBSTITUTE_KEY: &str = "kustomize.toolkit.fluxcd.io/substitute";

pub fn plan_kustomization(planner: &mut Planner) -> Result<Vec<Deployment>, RenderError> {
    let deployer = planner.deployer;
    let spec = &deployer.get_resource().object["spec"];
    planner.check_fields(deployer, fields::KUSTOMIZATION);
    let source = resolve_reference(planner, &spec["sourceRef"], planner.get_namespace())?;
    let mut edits = build_patch_edits(spec);
    edits["namespace"] = spec["targetNamespace"].clone();
    for key in ["namePrefix", "nameSuffix", "components"] {
        edits[key] = spec[key].clone();
    }
    let options = KustomizeOptions {
        edits,
        image_overrides: Vec::new(),
        is_flux: true,
        ignores_missing_components: spec["ignoreMissingComponents"] == true,
        variables: read_variables(planner, &spec["postBuild"])?,
    };
    Ok(vec![Deployment {
        spec: RenderSpec::new(
            source,
            clean_path(spec["path"].get_text()),
            Renderer::Kustomize(options.into()),
        ),
        destination: Destination {
            cluster: None,
            namespace: spec["targetNamespace"].find_text().map(str::to_owned),
        },
    }])
}

/// As in Flux, neither `/` nor `..` leaves the source.
pub fn clean_path(path: &str) -> std::path::PathBuf {
    join_lexically("".as_ref(), path.trim_start_matches('/'))
}

/// Returns the kustomization fields for the patches and images in `spec`.
pub fn build_patch_edits(spec: &Value) -> Value {
    let strategic = spec["patchesStrategicMerge"]
        .get_items()
        .iter()
        .map(|it| json!({"patch": it.to_string()}));
    let json6902 = spec["patchesJson6902"].get_items().iter();
    let json6902 =
        json6902.map(|it| json!({"patch": it["patch"].to_string(), "target": it["target"]}));
    let patches = spec["patches"]
        .get_items()
        .iter()
        .cloned()
        .chain(strategic)
        .chain(json6902);
    json!({"patches": Vec::from_iter(patches), "images": spec["images"].get_items()})
}

/// Returns `None` if Flux substitutes nothing.
fn read_variables(
    planner: &mut Planner,
    post_build: &Value,
) -> Result<Option<BTreeMap<String, String>>, RenderError> {
    let mut variables = BTreeMap::new();
    for reference in post_build["substituteFrom"].get_items() {
        variables.extend(planner.read_data(reference, |_| true)?);
    }
    variables.extend(
        post_build["substitute"]
            .iter_entries()
            .map(|(name, value)| (name.clone(), value.format_scalar())),
    );
    variables
        .values_mut()
        .for_each(|value| value.retain(|character| character != '\n'));
    let is_enabled = !variables.is_empty()
        || planner.has_unknown_value()
        || post_build["substituteStrategy"] == "Always";
    Ok(is_enabled.then_some(variables))
}

/// Substitutes `variables` in each document of kustomize's `output` that does not disable it.
pub fn substitute_documents(output: &str, variables: &BTreeMap<String, String>) -> String {
    let is_disabled = |document: &str| {
        let has_marker = |object: Value| {
            ["labels", "annotations"]
                .iter()
                .any(|key| object["metadata"][key][SUBSTITUTE_KEY] == "disabled")
        };
        document.contains(SUBSTITUTE_KEY) && parse_json_value(document).is_ok_and(has_marker)
    };
    let documents = split_documents(output).map(|document| match is_disabled(document) {
        true => Cow::Borrowed(document),
        false => substitute_variables(document, variables),
    });
    Vec::from_iter(documents).join("\n---\n")
}
