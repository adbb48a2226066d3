//! The `clusters` generator.

use serde_json::{Map, Value, json};

use super::{
    ApplicationSetError, Cluster,
    parameters::{flatten_parameters, get_list, iterate_entries, normalize_name},
    renderer::Renderer,
};
use crate::gitops::label_selector::match_selector;

const IN_CLUSTER_NAME: &str = "in-cluster";
const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";

pub fn generate_cluster_parameters(
    generator: &Value,
    clusters: &[Cluster],
    renderer: Renderer,
) -> Result<Vec<Value>, ApplicationSetError> {
    let selector = &generator["selector"];
    let has_selector =
        has_entries(&selector["matchLabels"]) || !get_list(selector, "matchExpressions").is_empty();
    // An empty result would hide every Application of clusters whose Secrets are not in Git.
    if has_selector && !clusters.iter().any(|cluster| has_entries(&cluster.labels)) {
        return Err(ApplicationSetError::UnknownClusterLabels);
    }
    let mut selected: Vec<_> = clusters
        .iter()
        .filter(|cluster| match_selector(selector, &cluster.labels))
        .map(|cluster| build_cluster_parameters(cluster, renderer))
        .collect();
    let has_in_cluster_secret = clusters
        .iter()
        .any(|cluster| cluster.server == IN_CLUSTER_SERVER);
    if !has_selector && !has_in_cluster_secret {
        selected.push(build_base_parameters(
            IN_CLUSTER_NAME,
            IN_CLUSTER_SERVER,
            "",
        ));
    }
    let parameter_sets = selected
        .into_iter()
        .map(|parameters| renderer.append_values(parameters, &generator["values"]))
        .collect::<Result<Vec<_>, _>>()?;
    if generator["flatList"] == true {
        return Ok(vec![json!({"clusters": parameter_sets})]);
    }
    Ok(parameter_sets)
}

fn has_entries(value: &Value) -> bool {
    iterate_entries(value).next().is_some()
}

fn build_base_parameters(name: &str, server: &str, project: &str) -> Map<String, Value> {
    [
        ("name", name),
        ("nameNormalized", &normalize_name(name)),
        ("server", server),
        ("project", project),
    ]
    .into_iter()
    .map(|(key, value)| (key.to_owned(), value.into()))
    .collect()
}

fn build_cluster_parameters(cluster: &Cluster, renderer: Renderer) -> Map<String, Value> {
    let mut parameters = build_base_parameters(&cluster.name, &cluster.server, &cluster.project);
    let metadata = [
        ("labels", &cluster.labels),
        ("annotations", &cluster.annotations),
    ]
    .into_iter()
    .filter(|(_, value)| has_entries(value))
    .map(|(key, value)| (key, value.clone()))
    .collect();
    parameters.insert("metadata".to_owned(), metadata);
    if renderer.is_go_template {
        parameters
    } else {
        flatten_parameters(&parameters.into())
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::test_support::{create_cluster, generate_parameters},
        *,
    };

    #[test]
    fn selects_clusters_and_renders_values() {
        let entry = "clusters:
  selector: {matchLabels: {tier: prod}}
  values: {file: '{{metadata.labels.tier}}.yaml'}";
        let expected = json!([{
            "name": "Prod_1", "nameNormalized": "prod-1", "server": "https://prod.example",
            "project": "", "metadata.labels.tier": "prod", "values.file": "prod.yaml",
        }]);
        assert_eq!(generate_parameters(entry, false), expected);
    }

    #[test]
    fn adds_in_cluster_without_a_selector() {
        let parameter_sets = generate_parameters("clusters: {flatList: true}", true);
        let clusters = &parameter_sets[0]["clusters"];
        assert_eq!(clusters[0]["metadata"], json!({"labels": {"tier": "prod"}}));
        assert_eq!(clusters[1]["name"], "in-cluster");
    }

    #[test]
    fn prefers_a_secret_for_the_local_server() {
        let clusters = [Cluster {
            server: IN_CLUSTER_SERVER.to_owned(),
            ..create_cluster()
        }];
        let renderer = Renderer::from_spec(&Value::Null);
        let parameter_sets = generate_cluster_parameters(&json!({}), &clusters, renderer);
        assert_eq!(parameter_sets.unwrap().len(), 1);
    }

    #[test]
    fn rejects_a_selector_without_known_labels() {
        let generator = json!({"selector": {"matchLabels": {"tier": "prod"}}});
        let result =
            generate_cluster_parameters(&generator, &[], Renderer::from_spec(&Value::Null));
        assert!(matches!(
            result,
            Err(ApplicationSetError::UnknownClusterLabels)
        ));
    }
}
