//! Resolves a reference to one of Flux's source objects.

use serde_json::{Value, json};

use super::{artifact_pattern::find_copy_operations, fields};
use crate::{
    fetch::{GitRevision, Mirror, OciReference, SourceRef},
    gitops::{
        error::RenderError, graph::Planner, json::ValueExt, manifests::ResourceKind, spec::Source,
        unit::ResourceRef,
    },
};

/// The name of the source that `flux bootstrap` and the Flux Operator create.
const BOOTSTRAP_NAME: &str = "flux-system";
/// Marks the source of a FluxInstance's `sync`, whose name can be chosen.
pub const SYNC_LABEL: &str = "fluxcd.controlplane.io/name";
const MAX_NESTING: usize = 8;

/// Returns the namespace and name in `reference`, which is in an object in `namespace`.
pub fn parse_reference<'v>(reference: &'v Value, namespace: &'v str) -> (&'v str, &'v str) {
    (
        reference["namespace"].find_text().unwrap_or(namespace),
        reference["name"].get_text(),
    )
}

pub fn resolve_reference(
    planner: &mut Planner,
    reference: &Value,
    namespace: &str,
) -> Result<Source, RenderError> {
    resolve_nested(planner, reference, namespace, 0)
}

fn resolve_nested(
    planner: &mut Planner,
    reference: &Value,
    namespace: &str,
    depth: usize,
) -> Result<Source, RenderError> {
    let (namespace, name) = parse_reference(reference, namespace);
    if depth > MAX_NESTING {
        return Err(RenderError::Cycle(format!(
            "the source {namespace}/{name} includes itself"
        )));
    }
    let kind = match reference["kind"].get_text() {
        "ExternalArtifact" => return resolve_artifact(planner, namespace, name, depth),
        "GitRepository" => ResourceKind::GitRepository,
        "OCIRepository" => ResourceKind::OciRepository,
        kind => {
            return Err(RenderError::InvalidSpec(format!(
                "a source of kind {kind:?} cannot be fetched"
            )));
        }
    };
    let is_bootstrap_name = name == BOOTSTRAP_NAME;
    let resource = match planner.peek_resource(kind, namespace, name) {
        Some((_, resource)) if is_bootstrap_name => resource,
        // The bootstrap source is often created outside the repository.
        None if is_bootstrap_name => {
            return Ok(filter_source(
                Source::Local(planner.get_working_tree()),
                &Value::Null,
            ));
        }
        _ => planner.require_resource(kind, namespace, name)?,
    };
    let object = &resource.get_resource().object;
    // A directory mirror says where the source is, which need not be the git top level.
    let mirror = planner
        .request
        .fetcher
        .find_mirror(object["spec"]["url"].get_text());
    let is_bootstrap = (is_bootstrap_name || object["metadata"]["labels"][SYNC_LABEL].is_string())
        && !matches!(mirror, Some(Mirror::Directory(_)));
    match kind {
        ResourceKind::GitRepository => {
            resolve_git(planner, resource, namespace, is_bootstrap, depth)
        }
        _ => {
            planner.check_fields(resource, fields::OCI_REPOSITORY);
            let source = match is_bootstrap {
                // CI publishes this repository as the artifact.
                true => Source::Local(planner.get_working_tree()),
                false => build_oci_source(&object["spec"]),
            };
            Ok(filter_source(source, &object["spec"]))
        }
    }
}

fn resolve_git(
    planner: &mut Planner,
    resource: &ResourceRef,
    namespace: &str,
    is_bootstrap: bool,
    depth: usize,
) -> Result<Source, RenderError> {
    planner.check_fields(resource, fields::GIT_REPOSITORY);
    let spec = &resource.get_resource().object["spec"];
    let source = Source::Git {
        url: spec["url"].get_text().to_owned(),
        revision: parse_git_reference(&spec["ref"]),
        working_tree: planner.get_working_tree(),
        is_bootstrap,
    };
    let mut sources = vec![("self".to_owned(), filter_source(source, spec))];
    let format_directory = |alias: &str, path: &Value| {
        let segments = path
            .get_text()
            .split('/')
            .filter(|it| !["", "."].contains(it));
        format!(
            "@{alias}/{}",
            String::from_iter(segments.map(|it| format!("{it}/")))
        )
    };
    let build_copy = |alias: &str, from: &Value, to: &Value| json!({"from": format_directory(alias, from) + "**", "to": format_directory("artifact", to)});
    let directories = spec["sparseCheckout"].get_items();
    let mut operations: Vec<_> = directories
        .iter()
        .map(|it| build_copy("self", it, it))
        .collect();
    if operations.is_empty() && spec["include"].get_items().is_empty() {
        return Ok(sources.remove(0).1);
    } else if operations.is_empty() {
        operations.push(build_copy("self", &Value::Null, &Value::Null));
    }
    for (index, include) in spec["include"].get_items().iter().enumerate() {
        let (alias, name) = (format!("include{index}"), &include["repository"]["name"]);
        operations.push(build_copy(
            &alias,
            &include["fromPath"],
            include.get("toPath").unwrap_or(name),
        ));
        let reference = json!({"kind": "GitRepository", "name": name});
        sources.push((
            alias,
            resolve_nested(planner, &reference, namespace, depth + 1)?,
        ));
    }
    Ok(Source::Artifact {
        sources,
        operations,
    })
}

fn resolve_artifact(
    planner: &mut Planner,
    namespace: &str,
    name: &str,
    depth: usize,
) -> Result<Source, RenderError> {
    let id = format!("{namespace}/{name}");
    let generators = planner
        .list_resources(ResourceKind::ArtifactGenerator, |own_namespace, it| {
            find_copy_operations(&it.object["spec"], own_namespace, &id).is_some()
        });
    let missing = || {
        RenderError::MissingObject(format!(
            "the ArtifactGenerator of {namespace}/externalartifact/{name}"
        ))
    };
    let generator = *generators.first().ok_or_else(missing)?;
    planner.check_fields(generator, fields::ARTIFACT_GENERATOR);
    let (object, own_namespace) = (
        &generator.get_resource().object,
        planner.get_resource_namespace(generator),
    );
    let operations =
        find_copy_operations(&object["spec"], own_namespace, &id).ok_or_else(missing)?;
    let mut sources = Vec::new();
    for source in object["spec"]["sources"].get_items() {
        let alias = source["alias"].get_text();
        if operations
            .iter()
            .any(|it| it["from"].get_text().starts_with(&format!("@{alias}/")))
        {
            sources.push((
                alias.to_owned(),
                resolve_nested(planner, source, own_namespace, depth + 1)?,
            ));
        }
    }
    Ok(Source::Artifact {
        sources,
        operations,
    })
}

fn filter_source(source: Source, spec: &Value) -> Source {
    Source::Filtered {
        source: Box::new(source),
        ignore: spec["ignore"].get_text().to_owned(),
    }
}

pub fn build_oci_source(spec: &Value) -> Source {
    let find = |key: &str| Some(spec["ref"][key].format_scalar()).filter(|it| !it.is_empty());
    let reference = match (find("digest"), find("semver"), find("tag")) {
        (Some(digest), ..) => OciReference::Digest(digest),
        (_, Some(range), _) => OciReference::SemVer {
            range,
            filter: find("semverFilter"),
        },
        (.., tag) => OciReference::Tag(tag.unwrap_or_else(|| "latest".to_owned())),
    };
    Source::Fetched(SourceRef::OciArtifact {
        url: spec["url"].get_text().to_owned(),
        reference,
        layer_media_type: spec["layerSelector"]["mediaType"]
            .find_text()
            .map(str::to_owned),
        is_insecure: spec["insecure"] == true,
    })
}

fn parse_git_reference(reference: &Value) -> GitRevision {
    let find = |key: &str| Some(reference[key].format_scalar()).filter(|it| !it.is_empty());
    (find("commit").map(GitRevision::Commit))
        .or_else(|| find("name").map(GitRevision::Reference))
        .or_else(|| find("semver").map(GitRevision::SemVer))
        .or_else(|| find("tag").map(GitRevision::Tag))
        .unwrap_or_else(|| {
            GitRevision::Branch(find("branch").unwrap_or_else(|| "master".to_owned()))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_git_reference_wins() {
        let reference = json!({"branch": "main", "tag": "v1", "semver": "1.x"});
        assert_eq!(
            parse_git_reference(&reference),
            GitRevision::SemVer("1.x".into())
        );
        assert_eq!(
            parse_git_reference(&Value::Null),
            GitRevision::Branch("master".into())
        );
    }
}
