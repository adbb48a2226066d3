//! The lint rules for the scope.

use super::rules::Linter;
use crate::{
    commands::inputs::ClusterSnapshot,
    ledger::{entry::LedgerEntry, scope::ScopeEntry},
    report::format_qualified_namespace,
    util::{diagnostic::Diagnostic, text::format_list},
    workload::namespace::{ENFORCE_LABEL, Mode},
};

impl Linter<'_> {
    fn build_scope_diagnostic(&self, line: Option<usize>, message: String) -> Diagnostic {
        let source = self.sources.scope.as_ref();
        Diagnostic::new(source.map_or("scope", |source| &source.name), line, message)
    }

    pub(super) fn check_scope_file(&self) -> Vec<Diagnostic> {
        let scope = &self.policy.scope;
        let entries = scope.entries().iter().flat_map(|entry| {
            [
                self.check_excluded_mode(entry),
                self.check_cluster_name(entry.cluster.as_deref()),
            ]
        });
        let titles = scope.ambiguous_titles.iter().map(|line| {
            let message =
                "this line is above the header, so it is a title; move it below the header";
            self.build_scope_diagnostic(Some(*line), message.to_owned())
        });
        entries
            .flatten()
            .map(|message| self.build_scope_diagnostic(None, message))
            .chain(titles)
            .collect()
    }

    fn check_excluded_mode(&self, entry: &ScopeEntry) -> Option<String> {
        let mut exclusions = self.policy.config.excluded_namespaces.iter();
        let is_excluded = exclusions.any(|excluded| excluded.includes(&entry.namespaces));
        (is_excluded && entry.mode.is_some_and(|mode| mode != Mode::Off)).then(|| {
            format!(
                "{} is an excluded namespace, so the mode that is pinned for it enforces nothing",
                entry.format_selector()
            )
        })
    }

    /// An entry without a cluster must be in the scope of at least one cluster.
    pub(super) fn check_scope(&self, entry: &LedgerEntry) -> Option<String> {
        let cluster = entry.namespace_selector.cluster.as_deref();
        let namespaces = &entry.namespace_selector.namespace;
        let is_excluded = namespaces
            .as_exact()
            .is_some_and(|name| self.policy.config.is_excluded(name));
        let is_inside = self.policy.scope.entries().iter().any(|scope_entry| {
            (cluster.is_none() || scope_entry.is_in_cluster(cluster))
                && scope_entry.namespaces.overlaps(namespaces)
                && !(is_excluded && scope_entry.namespaces.is_prefix)
        });
        (!is_inside).then(|| {
            format!(
                "{} is outside the scope; add {namespaces} to it",
                entry.format_id()
            )
        })
    }

    /// A namespace is missing only if none of the clusters that its entry applies to has it.
    pub fn find_missing_namespaces(&self, clusters: &[ClusterSnapshot]) -> Vec<Diagnostic> {
        let is_missing = |entry: &&ScopeEntry| {
            let mut clusters = clusters
                .iter()
                .filter(|cluster| entry.is_in_cluster(cluster.policy.config.cluster.as_deref()))
                .peekable();
            !entry.namespaces.is_prefix
                && clusters.peek().is_some()
                && clusters.all(|cluster| {
                    !cluster
                        .snapshot
                        .namespaces
                        .contains_key(&entry.namespaces.stem)
                })
        };
        let missing = self.policy.scope.entries().iter().filter(is_missing);
        missing
            .map(|entry| {
                format!(
                    "{} is in the scope but missing from the cluster",
                    entry.format_selector()
                )
            })
            .map(|message| self.build_scope_diagnostic(None, message))
            .collect()
    }

    pub fn find_uncounted_namespaces(&self, cluster: &ClusterSnapshot) -> Vec<Diagnostic> {
        let namespaces = cluster.snapshot.namespaces.values();
        namespaces
            .filter(|namespace| namespace.get_labelled_mode() == Some(Mode::On))
            .filter(|namespace| !cluster.policy.is_in_scope(&namespace.name))
            .map(|namespace| format_qualified_namespace(cluster.name.as_deref(), &namespace.name))
            .map(|name| format!("{name} is enforced but outside the scope, so it is not counted"))
            .map(|message| self.build_scope_diagnostic(None, message))
            .collect()
    }

    /// Finds the mode labels that the sync would change under this scope.
    pub fn find_outdated_modes(&self, cluster: &ClusterSnapshot) -> Vec<Diagnostic> {
        let drifts = iter_mode_drifts(cluster).filter(|drift| !drift.is_override);
        drifts
            .map(|ModeDrift { namespace, actual, expected, .. }| {
                format!(
                    "{namespace} is in the mode {actual}, but the scope says {expected}; deploy the scope, or run polexc apply"
                )
            })
            .map(|message| self.build_scope_diagnostic(None, message))
            .collect()
    }
}

/// An override is valid, so this is a note and not a diagnostic.
pub fn describe_mode_overrides(cluster: &ClusterSnapshot) -> Option<String> {
    let overrides: Vec<_> = iter_mode_drifts(cluster)
        .filter(|drift| drift.is_override)
        .map(|drift| format!("{} ({})", drift.namespace, drift.actual))
        .collect();
    (!overrides.is_empty()).then(|| {
        format!(
            "a label that polexc did not set overrides the scope's default in {}; remove {ENFORCE_LABEL} to follow it",
            format_list(overrides, 100)
        )
    })
}

/// A namespace whose label differs from the mode of its scope entry.
struct ModeDrift {
    namespace: String,
    actual: Mode,
    expected: Mode,
    /// Whether the label takes precedence over the scope.
    is_override: bool,
}

fn iter_mode_drifts(cluster: &ClusterSnapshot) -> impl Iterator<Item = ModeDrift> {
    cluster
        .snapshot
        .namespaces
        .values()
        .filter_map(|namespace| {
            let expected = cluster.policy.find_scope_entry(&namespace.name)?.mode?;
            let actual = namespace.get_labelled_mode().unwrap_or(Mode::Off);
            (actual != expected && namespace.deletion_timestamp.is_none()).then(|| ModeDrift {
                namespace: format_qualified_namespace(cluster.name.as_deref(), &namespace.name),
                actual,
                expected,
                is_override: cluster.policy.get_scope_mode(namespace).is_none(),
            })
        })
}
