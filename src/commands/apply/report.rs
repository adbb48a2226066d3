//! The report of `polexc apply`: granted and revoked exemptions.

use std::collections::{BTreeSet, HashSet};

use chrono::NaiveDate;
use serde::Serialize;

use crate::{
    kubernetes::ClusterError,
    policy::{Policy, label_plan::LabelChange},
    report::{
        format::{Format, format_json},
        format_qualified_namespace,
    },
    util::{
        pattern::NamePattern,
        text::{escape_control_characters, format_list},
    },
    workload::namespace::{Namespace, Namespaces},
};

/// The report of `polexc apply`.
#[derive(Debug, Default, Serialize)]
pub struct ApplyReport {
    pub date: NaiveDate,
    pub dry_run: bool,
    /// Every live entry, whether or not its label already existed.
    pub grants: Vec<Grant>,
    /// `[cluster/]namespace/name`.
    pub revocations: BTreeSet<String>,
    pub missing_namespaces: BTreeSet<String>,
    pub notes: Vec<String>,
    pub errors: Vec<String>,
}

/// One live entry in one cluster.
#[derive(Debug, Serialize)]
pub struct Grant {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub namespace: NamePattern,
    pub workload: String,
    pub ticket: String,
}

/// The label changes or the error of each namespace.
pub type LabelSyncResults<'a> = Vec<(&'a Namespace, Result<Vec<LabelChange<'a>>, ClusterError>)>;

impl ApplyReport {
    /// Adds the results of one cluster. `cluster` is `None` unless the settings list clusters.
    pub fn add_cluster_results(
        &mut self,
        cluster: Option<&str>,
        policy: &Policy,
        namespaces: &Namespaces,
        results: &LabelSyncResults,
    ) {
        let mut failed_namespaces = HashSet::new();
        for (namespace, result) in results {
            let name = format_qualified_namespace(cluster, &namespace.name);
            if let Err(error) = result {
                failed_namespaces.insert(&namespace.name);
                self.errors
                    .push(format!("the labels of {name} were not written: {error}"));
            }
            for change in result.iter().flatten() {
                self.revocations.extend(
                    change
                        .get_revoked_name()
                        .map(|workload| format!("{name}/{workload}")),
                );
                self.notes.extend(
                    matches!(change, LabelChange::Pin(_) | LabelChange::SetDefault(_))
                        .then(|| format!("{name}: {change}")),
                );
            }
        }
        for entry in policy.iter_cluster_entries() {
            if !entry.is_live_on(self.date) {
                self.notes.push(format!(
                    "{}, so it is not granted",
                    LabelChange::Expire(entry)
                ));
            } else if !failed_namespaces.contains(&entry.namespace_selector.namespace.stem) {
                self.grants.push(Grant {
                    cluster: cluster.map(str::to_owned),
                    namespace: entry.namespace_selector.namespace.clone(),
                    workload: entry.workload.to_string(),
                    ticket: entry.ticket.clone(),
                });
            }
        }
        let referenced = policy
            .iter_cluster_entries()
            .filter_map(|entry| entry.namespace_selector.namespace.as_exact())
            .chain(policy.list_scope_namespaces(namespaces));
        let missing: BTreeSet<_> = referenced
            .filter(|name| !namespaces.contains_key(*name))
            .map(|name| format_qualified_namespace(cluster, name))
            .collect();
        if !missing.is_empty() {
            self.notes.push(format!(
                "missing from the cluster, so not labelled: {}",
                format_list(&missing, 100)
            ));
        }
        self.missing_namespaces.extend(missing);
    }

    pub fn format_report(&self, format: Format) -> String {
        match format {
            Format::Text => format_text(self),
            Format::Json => format_json(self),
        }
    }
}

fn format_text(report: &ApplyReport) -> String {
    let grant = |grant: &Grant| {
        format!(
            "GRANT {}/{} {}\n",
            format_qualified_namespace(grant.cluster.as_deref(), &grant.namespace),
            grant.workload,
            grant.ticket
        )
    };
    let revocations = report
        .revocations
        .iter()
        .map(|id| format!("REVOKE {}\n", escape_control_characters(id)));
    report.grants.iter().map(grant).chain(revocations).collect()
}
