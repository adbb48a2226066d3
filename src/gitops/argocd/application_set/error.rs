//! The reasons that an ApplicationSet cannot be expanded.

use super::parameters::MAX_PARAMETER_SETS;

#[derive(Debug, thiserror::Error)]
pub enum ApplicationSetError {
    #[error("`{field}` must be {expected}")]
    InvalidField {
        field: String,
        expected: &'static str,
    },
    #[error("the `{0}` generator queries an API, so it cannot be evaluated offline")]
    GeneratorNeedsApi(String),
    #[error("the `{0}` generator is not supported")]
    UnsupportedGenerator(String),
    #[error(
        "the `clusters` generator has a selector, but no cluster with labels is known; put a copy \
         of the cluster Secret, in the ApplicationSet's namespace and without credentials, under a cluster's `from` path"
    )]
    UnknownClusterLabels,
    #[error("cannot list the files of {url} at {revision}: {reason}")]
    ListFiles {
        url: String,
        revision: String,
        reason: String,
    },
    #[error("cannot read {path} in {url}: {reason}")]
    ReadFile {
        url: String,
        path: String,
        reason: String,
    },
    #[error("invalid path pattern `{pattern}` in the `git` generator: {reason}")]
    InvalidPattern { pattern: String, reason: String },
    #[error("invalid YAML in `{origin}`: {reason}")]
    InvalidYaml { origin: String, reason: String },
    #[error("cannot render the template `{text}`: {reason}")]
    Template { text: String, reason: String },
    #[error(
        "the children of `matrix` set the parameter `{0}` to different values; rename it, or set \
         `pathParamPrefix` on a `git` generator"
    )]
    ConflictingParameter(String),
    #[error("a child of `merge` has more than one parameter set with the `mergeKeys` values {0}")]
    DuplicateMergeKey(String),
    #[error("more than one generated Application is named `{0}`")]
    DuplicateName(String),
    #[error("the generators produce more than {MAX_PARAMETER_SETS} parameter sets")]
    TooManyParameterSets,
}

impl ApplicationSetError {
    pub(super) fn new_invalid_field(field: &str, expected: &'static str) -> Self {
        Self::InvalidField {
            field: field.to_owned(),
            expected,
        }
    }
}
