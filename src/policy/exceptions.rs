//! Selects the ledger entries that apply to a namespace, and drafts new ones.

use std::{collections::BTreeSet, sync::Arc};

use super::Policy;
use crate::{
    image::{is_repository, normalize_repository},
    ledger::{
        draft::EntryDraft,
        entry::{LedgerEntry, NamespaceSelector},
        workload_pattern::WorkloadPattern,
    },
    util::pattern::NamePattern,
    workload::{
        id::Workload,
        names::{find_generated_prefix, is_dns_label, is_object_name},
    },
};

impl Policy {
    /// Whether `entry` names this policy's cluster or no cluster.
    pub fn is_for_this_cluster(&self, entry: &LedgerEntry) -> bool {
        entry
            .namespace_selector
            .is_in_cluster(self.config.cluster.as_deref())
    }

    /// Includes expired entries. In ledger order.
    pub fn iter_cluster_entries(&self) -> impl Iterator<Item = &LedgerEntry> {
        self.entries()
            .iter()
            .filter(|entry| self.is_for_this_cluster(entry))
    }

    /// The namespace pattern of `entry` must already match `namespace`.
    fn is_entry_applicable(&self, entry: &LedgerEntry, namespace: &str) -> bool {
        let is_within_team =
            || entry.team.is_none() || entry.team.as_ref() == self.find_team(namespace);
        self.is_for_this_cluster(entry)
            && (!entry.namespace_selector.namespace.is_prefix
                || !self.config.is_excluded(namespace) && is_within_team())
    }

    /// Includes expired entries. The order is unspecified.
    pub fn iter_namespace_entries<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = &'a LedgerEntry> {
        let entries = self
            .ledger()
            .into_iter()
            .flat_map(move |ledger| ledger.iter_namespace_entries(namespace));
        entries.filter(move |entry| self.is_entry_applicable(entry, namespace))
    }

    /// The entries that match `workload`, regardless of expiry and repositories.
    pub fn iter_workload_entries<'a>(
        &'a self,
        namespace: &str,
        workload: &Workload,
    ) -> impl Iterator<Item = &'a LedgerEntry> {
        let entries = self
            .ledger()
            .into_iter()
            .flat_map(move |ledger| ledger.iter_workload_entries(namespace, workload));
        entries.filter(move |entry| self.is_entry_applicable(entry, namespace))
    }

    /// The narrowest entry that covers `images`, or `None` if the name of `workload` is not valid in the ledger. If any
    /// repository is not valid in the ledger, the entry lists none.
    pub fn draft_entry<'i>(
        &self,
        cluster: Option<&str>,
        namespace: &str,
        workload: &Workload,
        images: impl IntoIterator<Item = &'i str>,
    ) -> Option<EntryDraft<'_>> {
        let ledger = self.ledger()?;
        let target = format!(
            "{}/{}",
            workload.kind.lowercase_name(),
            self.get_stable_name(workload)
        );
        let target_pattern =
            WorkloadPattern::parse_target(&target)
                .ok()
                .filter(|target_pattern| {
                    target_pattern.matches_workload(workload) && is_dns_label(namespace)
                })?;
        // An Argo CD destination can be a URL, or have a name that no line can.
        let cluster = cluster.filter(|name| is_object_name(name));
        let team = self.find_team(namespace);
        let is_same_team =
            |file_team: &Option<Arc<str>>| file_team.is_none() || file_team.as_ref() == team;

        // Preview namespaces are short-lived, so the entry targets their group pattern.
        let namespaces = [
            self.find_namespace_group(cluster, namespace).cloned(),
            Some(NamePattern::new(namespace)),
        ];
        let selectors: Vec<_> = [cluster, None]
            .into_iter()
            .flat_map(|cluster| {
                namespaces
                    .iter()
                    .flatten()
                    .map(move |namespace| NamespaceSelector {
                        cluster: cluster.map(str::to_owned),
                        namespace: namespace.clone(),
                    })
            })
            .collect();
        let mut duplicates = selectors.iter().flat_map(|namespace_selector| {
            ledger.iter_entries_with_target(namespace_selector, &target_pattern)
        });
        let replaced_entry = duplicates.find(|entry| is_same_team(&entry.team));
        let namespace_selector = replaced_entry
            .map_or(&selectors[0], |entry| &entry.namespace_selector)
            .clone();

        let mut repositories: BTreeSet<_> = images.into_iter().map(normalize_repository).collect();
        repositories.extend(
            replaced_entry
                .into_iter()
                .flat_map(|entry| entry.workload.repositories.clone()),
        );
        let workload = if repositories.iter().all(|name| is_repository(name)) {
            format!("{target}@{}", Vec::from_iter(repositories).join("+"))
                .parse()
                .ok()?
        } else {
            target
                .parse()
                .ok()
                .filter(|_| !namespace_selector.namespace.is_prefix)?
        };
        let file = ledger.files.iter().find(|file| match replaced_entry {
            Some(entry) => file.name == entry.file,
            None => is_same_team(&file.team),
        });
        Some(EntryDraft {
            namespace_selector,
            workload,
            file,
            replaced_entry,
        })
    }

    /// An unwatched owner with a generated name changes name on each run, so its entry needs a prefix.
    fn get_stable_name(&self, workload: &Workload) -> String {
        let prefix = find_generated_prefix(workload.kind.lowercase_name(), &workload.name);
        match prefix.filter(|_| !self.config.kinds.is_judged(&workload.kind)) {
            Some(prefix) => format!("{prefix}*"),
            None => workload.name.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        policy::tests::build_policy,
        workload::{id::WorkloadKind, kind::BuiltInKind},
    };

    #[test]
    fn entry_applies_only_in_its_cluster_and_patterns_skip_excluded_namespaces() {
        let mut policy = build_policy(&["staging/shop|web", "kube-*|pod/web@app"], "*");
        let web = Workload::new(BuiltInKind::POD, "web");
        let count_entries =
            |policy: &Policy, namespace| policy.iter_workload_entries(namespace, &web).count();
        assert_eq!(
            ["shop", "kube-system", "kube-public"].map(|name| count_entries(&policy, name)),
            [0, 0, 1]
        );
        policy.config.cluster = Some("staging".into());
        assert_eq!(count_entries(&policy, "shop"), 1);
    }

    #[test]
    fn draft_uses_prefixes_for_grouped_namespaces_and_generated_names() {
        let policy = build_policy(&[], "pr-*\nci");
        let format_draft = |namespace, workload| {
            policy
                .draft_entry(Some("staging"), namespace, &workload, ["app"])
                .unwrap()
                .format_template()
        };
        assert!(
            format_draft("pr-7", Workload::new(BuiltInKind::JOB, "web"))
                .starts_with("staging/pr-*|job/web@app|")
        );
        let run = Workload::new(
            WorkloadKind::new_custom("tekton.dev/v1", "TaskRun"),
            "build-x7k2p",
        );
        assert!(format_draft("ci", run).starts_with("staging/ci|taskrun/build-*@app|"));
    }
}
