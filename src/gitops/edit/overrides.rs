//! Proposes entries that replace an image in the rendered output, wherever it is set.

use serde_json::json;

use super::{
    candidates::{Candidate, FileValue, list_argo_sources},
    sites::Query,
};
use crate::{
    gitops::{Target, Unit, json::ValueExt, manifests::ResourceKind},
    yaml::edit::Segment,
};

/// Sets `newTag: TAG@DIGEST`, because Renovate skips an entry that has both `newTag` and `digest`.
pub fn build_entry(entries: &FileValue, query: &Query) -> Candidate {
    let is_own_entry = |entry: &FileValue| {
        let name = entry.value["newName"]
            .find_text()
            .or(entry.value["name"].find_text());
        name == Some(query.old.name)
    };
    match entries.list_items().into_iter().find(is_own_entry) {
        Some(entry) => entry.build_candidate("newTag".into(), query.format_version().into(), query),
        None => {
            let entry = json!({"name": query.old.name, "newTag": query.format_version()});
            entries.build_candidate(Segment::Append, entry, query)
        }
    }
}

/// Returns the edits that make the deployer replace the image in the rendered output.
pub fn list_deployer_overrides(unit: &Unit, spec: &FileValue, query: &Query) -> Vec<Candidate> {
    match unit.deployer.as_ref().map(|it| it.get_resource().kind) {
        Some(ResourceKind::Kustomization) => vec![build_entry(&spec.get_child("images"), query)],
        Some(ResourceKind::HelmRelease) => {
            let entry = json!({"name": query.old.name, "newTag": query.format_version()});
            let renderer = json!({"kustomize": {"images": [entry]}});
            vec![
                spec.get_child("postRenderers")
                    .build_candidate(Segment::Append, renderer, query),
            ]
        }
        Some(ResourceKind::Application) if !matches!(unit.get_target(), Target::Chart(_)) => {
            // Renovate reads only the form that has a name before the image.
            let image = format!("{0}={0}:{1}", query.old.name, query.format_version());
            let lists = list_argo_sources(spec)
                .into_iter()
                .map(|it| it.get_child("kustomize").get_child("images"));
            Vec::from_iter(lists.map(|it| it.build_candidate(Segment::Append, json!(image), query)))
        }
        _ => Vec::new(),
    }
}
