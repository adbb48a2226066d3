//! An argument that identifies a ledger entry or a workload: `[CLUSTER/]NAMESPACE/[KIND/]NAME`.

use std::{error::Error, fmt, str::FromStr};

use crate::{
    ledger::{
        entry::{LedgerEntry, NamespaceSelector},
        workload_pattern::WorkloadPattern,
    },
    util::{pattern::NamePattern, text::quote_text},
    workload::id::Workload,
};

/// `a/b/c` may start with a cluster or a namespace, so every valid interpretation is stored.
#[derive(Clone)]
pub struct Target {
    text: String,
    interpretations: Vec<(NamespaceSelector, WorkloadPattern)>,
}

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error("{} is not NS/WORKLOAD", quote_text(.0))]
    MissingWorkload(String),
    #[error(transparent)]
    InvalidComponent(Box<dyn Error + Send + Sync>),
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        let before_images = text.split('@').next().unwrap_or_default();
        let parse_at_separator = |(index, _)| {
            Ok::<_, Box<dyn Error + Send + Sync>>((
                text[..index].parse()?,
                WorkloadPattern::parse_target(&text[index + 1..])?,
            ))
        };
        let interpretations: Vec<_> = before_images
            .match_indices('/')
            .take(2)
            .map(parse_at_separator)
            .collect();
        if interpretations.iter().all(Result::is_err) {
            let error = interpretations.into_iter().find_map(Result::err);
            return Err(error.map_or_else(
                || TargetError::MissingWorkload(text.to_owned()),
                TargetError::InvalidComponent,
            ));
        }
        Ok(Self {
            text: text.to_owned(),
            interpretations: interpretations.into_iter().flatten().collect(),
        })
    }
}

impl Target {
    pub fn matches_entry(&self, entry: &LedgerEntry) -> bool {
        self.interpretations.iter().any(|(selector, workload)| {
            *selector == entry.namespace_selector
                && entry.workload.has_same_target(workload)
                && workload
                    .repositories
                    .iter()
                    .all(|repository| entry.workload.matches_repository(repository))
        })
    }

    /// A target without a cluster matches the workload in every cluster.
    pub fn matches_workload(
        &self,
        cluster: Option<&str>,
        namespace: &str,
        workload: &Workload,
    ) -> bool {
        self.interpretations.iter().any(|(selector, pattern)| {
            selector
                .cluster
                .as_deref()
                .is_none_or(|name| Some(name) == cluster)
                && selector.namespace.matches(namespace)
                && pattern.matches_workload(workload)
        })
    }

    /// Returns the namespace of each interpretation whose cluster is absent or satisfies
    /// `is_cluster`.
    pub fn iter_namespaces(
        &self,
        is_cluster: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = NamePattern> {
        let selectors = self.interpretations.iter().map(|(selector, _)| selector);
        let valid_selectors =
            selectors.filter(move |selector| selector.cluster.as_deref().is_none_or(&is_cluster));
        valid_selectors.map(|selector| selector.namespace.clone())
    }

    /// Whether `entry` has the same namespace and workload name, ignoring its other fields.
    pub fn has_same_name(&self, entry: &LedgerEntry) -> bool {
        self.interpretations.iter().any(|(selector, workload)| {
            selector.namespace == entry.namespace_selector.namespace
                && workload.name == entry.workload.name
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
