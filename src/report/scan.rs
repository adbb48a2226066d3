//! Violations by namespace.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::{QueryError, ReportQuery};
use crate::{
    ledger::draft::EntryDraft,
    policy::{Policy, thaw::Thaw},
    util::text::{escape_control_characters, format_list},
    violations::{NamespaceViolations, Violation, ViolationIndex, running_images::DigestPodCount},
    workload::{id::Workload, namespace::Mode},
};

/// The workloads with floating images or mixed builds.
#[derive(Debug, Serialize, ToSchema)]
pub struct Scan<'a> {
    pub namespaces: Vec<NamespaceRow<'a>>,
    #[schema(value_type = Vec<ViolationRow>)]
    pub violations: Violations<'a>,
    /// Workloads whose Pods run different builds of one image. They do not count as debt.
    pub mixed: Vec<MixedRow<'a>>,
    /// In the scope, but not in the cluster.
    pub missing_namespaces: Vec<String>,
    pub notes: Vec<String>,
}

/// The counts of one namespace.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct NamespaceRow<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<&'a str>,
    pub namespace: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<&'a str>,
    pub violations: usize,
    pub exempt: usize,
    pub unmanaged: usize,
    pub mode: Mode,
    pub missing: bool,
    #[serde(skip)]
    pub found: &'a NamespaceViolations,
}

/// One workload with a floating image.
#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
pub struct ViolationRow<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<&'a str>,
    pub namespace: &'a str,
    /// `kind/name`.
    #[schema(value_type = String)]
    pub workload: &'a Workload,
    pub exempt: bool,
    /// Its floating images.
    pub images: &'a [String],
    /// The floating images that no line covers.
    pub uncovered: &'a [String],
    #[serde(skip)]
    pub team: Option<&'a str>,
    #[serde(skip)]
    pub violation: &'a Violation,
}

/// One image of which a workload runs several builds.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct MixedRow<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<&'a str>,
    pub namespace: &'a str,
    #[schema(value_type = String)]
    pub workload: &'a Workload,
    pub image: &'a str,
    pub builds: &'a [DigestPodCount],
}

impl<'a> Scan<'a> {
    pub fn new(
        policy: &Policy,
        index: &'a ViolationIndex,
        query: &ReportQuery,
    ) -> Result<Self, QueryError> {
        query.validate_filters(policy, |pattern| {
            index
                .namespaces
                .iter()
                .any(|namespace| pattern.matches(&namespace.name))
        })?;
        let selected: Vec<_> = index
            .namespaces
            .iter()
            .map(Arc::as_ref)
            .filter(|namespace| query.matches_namespace(namespace))
            .collect();
        let missing = selected.iter().filter(|namespace| namespace.is_missing);
        let missing: Vec<_> = missing
            .map(|namespace| {
                super::format_qualified_namespace(namespace.cluster.as_deref(), &namespace.name)
            })
            .collect();
        let mut notes = index.notes.clone();
        if policy.ledger().is_none() {
            notes.push("no ledger was read: namespace labels decide what is exempt".to_owned());
            if selected.iter().any(|namespace| {
                let entry =
                    policy.find_cluster_scope_entry(namespace.cluster.as_deref(), &namespace.name);
                entry
                    .and_then(|entry| entry.mode)
                    .is_some_and(|mode| mode != namespace.mode)
            }) {
                notes.push(
                    "no ledger was read: a mode that the scope pins counts only once it is a label"
                        .to_owned(),
                );
            }
        }
        if !missing.is_empty() {
            notes.push(format!(
                "in the scope but missing from the cluster: {}",
                format_list(&missing, 100)
            ));
        }
        Ok(Self {
            namespaces: selected.iter().copied().map(NamespaceRow::new).collect(),
            mixed: selected
                .iter()
                .copied()
                .flat_map(MixedRow::iter_rows)
                .collect(),
            violations: Violations(selected),
            missing_namespaces: missing,
            notes,
        })
    }
}

impl<'a> NamespaceRow<'a> {
    fn new(found: &'a NamespaceViolations) -> Self {
        Self {
            cluster: found.cluster.as_deref(),
            namespace: &found.name,
            team: found.team.as_deref(),
            violations: found.violations.len(),
            exempt: found.violations.len() - found.unmanaged_count,
            unmanaged: found.unmanaged_count,
            mode: found.mode,
            missing: found.is_missing,
            found,
        }
    }

    pub fn format_namespace(&self) -> String {
        super::format_qualified_namespace(self.cluster, escape_control_characters(self.namespace))
    }

    /// Returns the thaws that are active at `now`.
    pub fn iter_active_thaws(
        &self,
        now: DateTime<Utc>,
    ) -> impl Iterator<Item = &'a (Option<Workload>, Thaw)> + use<'a> {
        self.found
            .thaws
            .iter()
            .filter(move |(_, thaw)| thaw.is_active(now))
    }
}

impl<'a> ViolationRow<'a> {
    pub fn iter_rows(found: &'a NamespaceViolations) -> impl Iterator<Item = Self> {
        found.violations.iter().map(|violation| Self {
            cluster: found.cluster.as_deref(),
            namespace: &found.name,
            workload: &violation.workload,
            exempt: violation.is_exempt(),
            images: &violation.images,
            uncovered: &violation.uncovered,
            team: found.team.as_deref(),
            violation,
        })
    }

    /// `[cluster/]namespace/kind/name`.
    pub fn format_id(&self) -> String {
        format_workload_id(self.cluster, self.namespace, self.workload)
    }

    pub fn draft_entry<'p>(&self, policy: &'p Policy) -> Option<EntryDraft<'p>> {
        self.violation.draft_entry(
            self.cluster.or(policy.config.cluster.as_deref()),
            self.namespace,
            policy,
        )
    }
}

impl<'a> MixedRow<'a> {
    pub fn iter_rows(found: &'a NamespaceViolations) -> impl Iterator<Item = Self> {
        found.mixed_images.iter().map(|mixed| Self {
            cluster: found.cluster.as_deref(),
            namespace: &found.name,
            workload: &mixed.workload,
            image: &mixed.image,
            builds: &mixed.digest_counts,
        })
    }

    pub fn format_id(&self) -> String {
        format_workload_id(self.cluster, self.namespace, self.workload)
    }
}

fn format_workload_id(cluster: Option<&str>, namespace: &str, workload: &Workload) -> String {
    let namespace = escape_control_characters(namespace);
    super::format_qualified_namespace(cluster, format_args!("{namespace}/{workload}"))
}

/// Builds rows on demand, because the gate and the metrics need only the counts.
#[derive(Debug)]
pub struct Violations<'a>(Vec<&'a NamespaceViolations>);

impl<'a> Violations<'a> {
    pub fn iter(&self) -> impl Iterator<Item = ViolationRow<'a>> {
        self.0.iter().copied().flat_map(ViolationRow::iter_rows)
    }
}

impl Serialize for Violations<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
