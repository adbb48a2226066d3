//! Plans an Argo CD Application.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::generator_inputs::list_cluster_secrets;
use crate::{
    fetch::{ANY_TAR_MEDIA_TYPE, GitRevision, OciReference, SourceRef},
    gitops::{
        error::RenderError,
        graph::{Deployment, Planner},
        json::ValueExt,
        spec::{RenderSpec, Renderer, Source},
        unit::Destination,
    },
};

const SOURCE_FIELDS: &str =
    "chart directory helm kustomize name path plugin ref repoURL targetRevision";
const HELM_FIELDS: &str = "apiVersions fileParameters ignoreMissingValueFiles kubeVersion namespace parameters \
    passCredentials releaseName skipCrds skipSchemaValidation skipTests valueFiles values valuesObject version";
const KUSTOMIZE_FIELDS: &str = "apiVersions commonAnnotations commonAnnotationsEnvsubst commonLabels components \
    forceCommonAnnotations forceCommonLabels ignoreMissingComponents images kubeVersion labelIncludeTemplates \
    labelWithoutSelector namePrefix nameSuffix namespace patches replicas version";
const APPLICATION_FIELDS: &str = "destination ignoreDifferences info project revisionHistoryLimit source sourceHydrator sources syncPolicy";

/// One source of an Application.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ApplicationSource {
    /// The object in `spec.source` or `spec.sources`.
    pub options: Value,
    pub application_name: String,
    pub project: String,
    /// Of the destination.
    pub namespace: String,
    /// The sources that have a `ref`, by that name.
    pub references: Vec<(String, Source)>,
}

pub fn plan_application(planner: &mut Planner) -> Result<Vec<Deployment>, RenderError> {
    let deployer = planner.deployer;
    let spec = &deployer.get_resource().object["spec"];
    let (path, sources) = match (
        &spec["sourceHydrator"]["drySource"],
        spec["sources"].get_items(),
    ) {
        (Value::Null, []) => ("source", std::slice::from_ref(&spec["source"])),
        (Value::Null, sources) => ("sources.*", sources),
        (source, _) => ("sourceHydrator.drySource", std::slice::from_ref(source)),
    };
    planner.check_fields(
        deployer,
        &[
            ("", APPLICATION_FIELDS),
            (path, SOURCE_FIELDS),
            (&format!("{path}.helm"), HELM_FIELDS),
            (&format!("{path}.kustomize"), KUSTOMIZE_FIELDS),
            (
                &format!("{path}.directory"),
                "exclude include jsonnet recurse",
            ),
        ],
    );
    let working_tree = planner.get_working_tree();
    let to_reference = |it: &Value| {
        Some((
            it["ref"].find_text()?.to_owned(),
            build_source(it, &working_tree),
        ))
    };
    let references: Vec<_> = sources.iter().filter_map(to_reference).collect();
    let destination = Destination {
        cluster: find_cluster(planner, &spec["destination"]),
        namespace: spec["destination"]["namespace"]
            .find_text()
            .map(str::to_owned),
    };
    let mut deployments = Vec::new();
    for options in sources {
        if options["repoURL"].find_text().is_none() {
            return Err(RenderError::InvalidSpec(
                "a source has no repoURL".to_owned(),
            ));
        }
        // A source with only a `ref` provides value files, and deploys nothing.
        if options["ref"].is_string()
            && options["path"].find_text().is_none()
            && options["chart"].is_null()
        {
            continue;
        }
        let source = ApplicationSource {
            options: options.clone(),
            application_name: deployer.get_resource().get_name().to_owned(),
            project: spec["project"].get_text().to_owned(),
            namespace: destination
                .namespace
                .clone()
                .unwrap_or_else(|| planner.request.default_namespace.clone()),
            references: references.clone(),
        };
        let path = match options["chart"].find_text() {
            Some(_) => PathBuf::new(),
            None => options["path"].get_text().trim_start_matches('/').into(),
        };
        let spec = RenderSpec::new(
            build_source(options, &working_tree),
            path,
            Renderer::Application(source.into()),
        );
        // The last source wins, so a repeated one takes its last position.
        deployments.retain(|it: &Deployment| it.spec != spec);
        deployments.push(Deployment {
            spec,
            destination: destination.clone(),
        });
    }
    Ok(deployments)
}

fn build_source(options: &Value, working_tree: &Path) -> Source {
    let (url, revision) = (
        options["repoURL"].get_text(),
        options["targetRevision"].format_scalar(),
    );
    if !url.starts_with("oci://") {
        let Some(chart) = options["chart"].find_text() else {
            return build_git_source(url, &revision, working_tree);
        };
        return Source::Fetched(SourceRef::HelmChart {
            repository_url: if url.contains("://") {
                url.to_owned()
            } else {
                format!("oci://{url}")
            },
            chart: chart.to_owned(),
            version: revision,
            is_insecure: false,
        });
    }
    // With this scheme, Argo CD ignores `chart`.
    Source::Fetched(SourceRef::OciArtifact {
        url: url.to_owned(),
        reference: match revision.starts_with("sha256:") {
            true => OciReference::Digest(revision),
            false => OciReference::Name(revision),
        },
        layer_media_type: Some(ANY_TAR_MEDIA_TYPE.to_owned()),
        is_insecure: false,
    })
}

pub(super) fn build_git_source(url: &str, revision: &str, working_tree: &Path) -> Source {
    Source::Git {
        url: url.to_owned(),
        revision: match revision {
            "" | "HEAD" => GitRevision::DefaultBranch,
            name => GitRevision::Name(name.to_owned()),
        },
        working_tree: working_tree.to_owned(),
        is_bootstrap: false,
    }
}

/// Returns `None` for the cluster that Argo CD runs in, and if the settings list no clusters.
fn find_cluster(planner: &mut Planner, destination: &Value) -> Option<String> {
    let (name, server) = (
        destination["name"].get_text(),
        destination["server"].get_text().trim_end_matches('/'),
    );
    let is_own_cluster = name == "in-cluster" || server == "https://kubernetes.default.svc";
    if planner.request.clusters.contains_key(name) {
        return Some(name.to_owned());
    } else if is_own_cluster || planner.request.clusters.is_empty() {
        return None;
    } else if !name.is_empty() {
        return Some(name.to_owned());
    } else if planner.request.clusters.contains_key(server) {
        return Some(server.to_owned());
    }
    let mut clusters = list_cluster_secrets(planner, |_| true).into_iter();
    let cluster = clusters.find(|it| it.server.trim_end_matches('/') == server);
    if cluster.is_none() {
        planner.add_unknown_value(format!("the cluster Secret of {server}"));
    }
    // The URL is no cluster's name, so only the lines for every cluster apply.
    Some(cluster.map_or_else(|| server.to_owned(), |it| it.name))
}
