//! Gives an ApplicationSet's generators the clusters and repositories that they read.

use std::{path::Path, sync::Arc};

use serde_json::{Value, json};

use super::{
    application::build_git_source,
    application_set::{Cluster, RepositoryReader, generate_applications},
};
use crate::{
    gitops::{
        error::RenderError,
        graph::{Deployment, Planner},
        json::ValueExt,
        manifests::ResourceKind,
        render::RenderContext,
        source::Tree,
        spec::{RenderSpec, Renderer, Source},
        unit::Destination,
    },
    util::error::format_error_chain,
};

const DEFAULT_NAMESPACE: &str = "argocd";
const SECRET_TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";

pub fn plan_application_set(planner: &mut Planner) -> Result<Vec<Deployment>, RenderError> {
    let object = planner.deployer.get_resource().object.clone();
    let mut clusters = Vec::new();
    if has_key(&object["spec"]["generators"], "clusters") {
        clusters = list_instance_clusters(planner);
        let own_cluster = planner.deployer.unit.get_cluster();
        for name in planner
            .request
            .clusters
            .keys()
            .filter(|name| Some(name.as_str()) != own_cluster)
        {
            if clusters.iter().all(|it| it.name != *name) {
                // `destination.server` needs a value that leads back to this cluster.
                let (name, server) = (name.clone(), name.clone());
                clusters.push(Cluster {
                    name,
                    server,
                    labels: json!({}),
                    annotations: json!({}),
                    project: String::new(),
                });
            }
        }
    }
    let renderer = Renderer::ApplicationSet(Box::new((object, clusters)));
    Ok(vec![Deployment {
        spec: RenderSpec::new(Source::Local(planner.get_working_tree()), "", renderer),
        destination: Destination {
            cluster: None,
            namespace: Some(planner.get_namespace().to_owned()),
        },
    }])
}

/// An Argo CD instance reads only the Secrets in its own namespace. That is the ApplicationSet's, unless
/// ApplicationSets are enabled in other namespaces.
fn list_instance_clusters(planner: &mut Planner) -> Vec<Cluster> {
    let own_namespace = planner.get_namespace();
    for namespace in [own_namespace, DEFAULT_NAMESPACE] {
        let clusters = list_cluster_secrets(planner, |it| it == namespace);
        if !clusters.is_empty() {
            return clusters;
        }
    }
    // A copy for polexc need not have a namespace, and neither does an ApplicationSet that kubectl applies.
    let default_namespace = &planner.request.default_namespace;
    let clusters = list_cluster_secrets(planner, |it| {
        it == default_namespace || own_namespace == default_namespace
    });
    if clusters.is_empty() && !list_cluster_secrets(planner, |_| true).is_empty() {
        planner.add_unknown_value(format!(
            "the cluster Secrets in the namespace {own_namespace}"
        ));
    }
    clusters
}

pub(super) fn list_cluster_secrets(
    planner: &mut Planner,
    is_selected_namespace: impl Fn(&str) -> bool,
) -> Vec<Cluster> {
    let secrets = planner.list_resources(ResourceKind::Secret, |namespace, it| {
        it.object["metadata"]["labels"][SECRET_TYPE_LABEL] == "cluster"
            && is_selected_namespace(namespace)
    });
    let clusters = secrets.iter().map(|secret| {
        let secret = secret.get_resource();
        let find = |key: &str| {
            secret
                .iter_data()
                .filter(|(name, _)| *name == key)
                .last()
                .and_then(|(_, value)| value)
        };
        Cluster {
            name: find("name").unwrap_or_else(|| secret.get_name().to_owned()),
            server: find("server").unwrap_or_default(),
            labels: secret.object["metadata"]["labels"].clone(),
            annotations: secret.object["metadata"]["annotations"].clone(),
            project: find("project").unwrap_or_default(),
        }
    });
    clusters.collect()
}

fn has_key(value: &Value, key: &str) -> bool {
    let mut children = value
        .get_items()
        .iter()
        .chain(value.iter_entries().map(|(_, child)| child));
    value.get(key).is_some() || children.any(|child| has_key(child, key))
}

/// Returns the Applications as a YAML stream.
pub fn render_application_set(
    context: &RenderContext,
    spec: &RenderSpec,
    object: &Value,
    clusters: &[Cluster],
) -> Result<String, RenderError> {
    let reader = TreeReader {
        context,
        working_tree: &context.resolver.resolve_source(&spec.source)?.root,
    };
    let applications =
        generate_applications(object, clusters, &reader).map_err(RenderError::from_spec_error)?;
    Ok(applications
        .iter()
        .map(|application| format!("---\n{application}\n"))
        .collect())
}

struct TreeReader<'a> {
    context: &'a RenderContext<'a>,
    working_tree: &'a Path,
}

impl TreeReader<'_> {
    fn read_tree<T>(
        &self,
        url: &str,
        revision: &str,
        read: impl FnOnce(Arc<Tree>) -> Result<T, RenderError>,
    ) -> Result<T, String> {
        let tree = self.context.resolver.resolve_source(&build_git_source(
            url,
            revision,
            self.working_tree,
        ));
        tree.and_then(read)
            .map_err(|error| format_error_chain(&error))
    }
}

impl RepositoryReader for TreeReader<'_> {
    fn list_files(&self, url: &str, revision: &str) -> Result<Vec<String>, String> {
        self.read_tree(url, revision, |tree| {
            let files = tree.list_files(&tree.root)?.into_iter();
            let mut names: Vec<_> = files
                .map(|file| file.trim_prefix(&tree.root).display().to_string())
                .collect();
            names.sort();
            Ok(names)
        })
    }

    fn read_file(&self, url: &str, revision: &str, path: &str) -> Result<String, String> {
        self.read_tree(url, revision, |tree| {
            tree.open_file(&tree.root.join(path))?.read_text()
        })
    }
}
