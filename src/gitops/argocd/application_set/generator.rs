//! Dispatches a generator by its kind and applies its post selector.

use serde_json::Value;

use super::{
    ApplicationSetError, Cluster, RepositoryReader,
    clusters::generate_cluster_parameters,
    combination::{generate_matrix_parameters, generate_merge_parameters},
    git::GitGenerator,
    list::generate_list_parameters,
    parameters::{check_parameter_set_count, flatten_parameters, iterate_entries},
    renderer::Renderer,
};
use crate::gitops::label_selector::match_selector;

/// Argo CD's schema allows one `matrix` or `merge` inside another, and no deeper.
const MAX_COMBINATION_DEPTH: usize = 2;

/// The state that the generators of one ApplicationSet share.
pub struct Context<'a> {
    pub renderer: Renderer,
    clusters: &'a [Cluster],
    git: GitGenerator<'a>,
    combination_depth: usize,
}

impl<'a> Context<'a> {
    pub fn new(
        renderer: Renderer,
        clusters: &'a [Cluster],
        reader: &'a dyn RepositoryReader,
    ) -> Self {
        Self {
            renderer,
            clusters,
            git: GitGenerator::new(reader, renderer),
            combination_depth: 0,
        }
    }

    /// Returns the parameter sets of `generator` that match `selector`.
    pub fn run_generator(
        &mut self,
        kind: &str,
        generator: &Value,
        selector: &Value,
    ) -> Result<Vec<Value>, ApplicationSetError> {
        if !generator.is_object() {
            return Err(ApplicationSetError::new_invalid_field(kind, "a map"));
        }
        let mut parameter_sets = match kind {
            "list" => generate_list_parameters(generator, self.renderer),
            "clusters" => generate_cluster_parameters(generator, self.clusters, self.renderer),
            "git" => self.git.generate_parameters(generator),
            "matrix" | "merge" => self.run_combination(kind, generator),
            "scmProvider" | "pullRequest" | "plugin" | "clusterDecisionResource" => {
                Err(ApplicationSetError::GeneratorNeedsApi(kind.to_owned()))
            }
            _ => Err(ApplicationSetError::UnsupportedGenerator(kind.to_owned())),
        }?;
        check_parameter_set_count(parameter_sets.len())?;
        if !selector.is_null() {
            parameter_sets.retain(|parameters| {
                match_selector(selector, &flatten_parameters(parameters).into())
            });
        }
        Ok(parameter_sets)
    }

    fn run_combination(
        &mut self,
        kind: &str,
        generator: &Value,
    ) -> Result<Vec<Value>, ApplicationSetError> {
        if self.combination_depth == MAX_COMBINATION_DEPTH {
            let expected = "nested in at most one other `matrix` or `merge`";
            return Err(ApplicationSetError::new_invalid_field(kind, expected));
        }
        self.combination_depth += 1;
        let result = if kind == "matrix" {
            generate_matrix_parameters(generator, self)
        } else {
            generate_merge_parameters(generator, self)
        };
        self.combination_depth -= 1;
        result
    }
}

/// Returns the kind and the fields of each generator in one item of a `generators` list.
pub fn list_generators(entry: &Value) -> Result<Vec<(&str, &Value)>, ApplicationSetError> {
    let generators: Vec<_> = iterate_entries(entry)
        .filter(|(kind, generator)| *kind != "selector" && !generator.is_null())
        .map(|(kind, generator)| (kind.as_str(), generator))
        .collect();
    if generators.is_empty() {
        let expected = "a map that contains a generator, such as `clusters: {}`";
        return Err(ApplicationSetError::new_invalid_field(
            "generators[]",
            expected,
        ));
    }
    Ok(generators)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::test_support::{expand_spec, generate_parameters, get_error_message};

    #[test]
    fn names_unsupported_generators() {
        for kind in ["scmProvider", "pullRequest", "plugin", "oci", "unknown"] {
            let message = get_error_message(&format!("{kind}: {{}}"));
            assert!(message.contains(&format!("`{kind}`")), "{message}");
        }
    }

    #[test]
    fn rejects_entries_without_a_generator() {
        assert!(get_error_message("clusters: null").contains("generators[]"));
        assert!(expand_spec("generators: text").is_err());
    }

    #[test]
    fn selects_by_flattened_parameters() {
        let entry = "list: {elements: [{a: {b: 1}}, {a: {b: 2}}]}
selector: {matchLabels: {a.b: '2'}}";
        assert_eq!(generate_parameters(entry, true), json!([{"a": {"b": 2}}]));
    }

    #[test]
    fn limits_combination_depth() {
        let entry = (0..3).fold("{clusters: {}}".to_owned(), |child, _| {
            format!("{{matrix: {{generators: [{child}, {child}]}}}}")
        });
        assert!(get_error_message(&entry).contains("nested in at most one"));
    }
}
