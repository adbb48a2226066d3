//! The lint rules: conditions that parse correctly but should block a merge.

use chrono::NaiveDate;

use crate::{
    config::sources::PolicySources,
    ledger::{
        draft::{
            PLACEHOLDER_OWNER, PLACEHOLDER_REASON, PLACEHOLDER_TICKET, UNKNOWN_OWNER,
            UNKNOWN_TICKET,
        },
        entry::LedgerEntry,
    },
    policy::Policy,
    report::{ReportQuery, usage::Totals},
    util::{diagnostic::Diagnostic, text::format_list},
    violations::{UsageStatus, ViolationIndex},
    workload::kind::BuiltInKind,
};

/// The size limit of a ConfigMap's keys and values.
const MAX_CONFIG_MAP_BYTES: usize = 1 << 20;

/// Checks a policy and its source files.
pub struct Linter<'a> {
    pub policy: &'a Policy,
    pub sources: &'a PolicySources,
    /// The cluster names in the settings.
    pub clusters: &'a [&'a str],
}

impl Linter<'_> {
    pub fn check_files(
        &self,
        date: NaiveDate,
        max_days: impl Fn(&LedgerEntry) -> u32,
    ) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        for entry in self.policy.entries() {
            let days = entry.count_days_left(date);
            let max_days = max_days(entry);
            let too_long = (days > max_days.into()).then(|| {
                format!(
                    "{} lasts {days} more days, over the maximum of {max_days}",
                    entry.format_id()
                )
            });
            let messages = [
                self.check_scope(entry),
                too_long,
                check_placeholders(entry),
                self.check_kind_spelling(entry),
                self.check_cluster_name(entry.namespace_selector.cluster.as_deref()),
            ];
            diagnostics.extend(
                messages
                    .into_iter()
                    .flatten()
                    .map(|message| entry.to_diagnostic(message)),
            );
        }
        diagnostics.extend(self.check_scope_file());
        diagnostics.extend(self.check_file_names());
        diagnostics.extend(check_config_map_size(self.sources));
        diagnostics
    }

    /// Each file name in a ledger directory becomes a ConfigMap key.
    fn check_file_names(&self) -> impl Iterator<Item = Diagnostic> {
        let ledger = &self.sources.ledger;
        let is_key_character = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let message = "a ConfigMap cannot hold this file; name it with a-z, A-Z, 0-9, -, _ and .";
        ledger
            .files
            .iter()
            .filter(move |file| {
                ledger.is_directory && !file.file_name().chars().all(is_key_character)
            })
            .map(move |file| Diagnostic::new(&file.name, None, message))
    }

    /// Any name may be a custom kind, so only names within a small edit distance of a known kind
    /// are reported.
    fn check_kind_spelling(&self, entry: &LedgerEntry) -> Option<String> {
        let word = &entry.workload.kind.as_ref()?.lowercase_name;
        let custom = self
            .policy
            .config
            .kinds
            .iter()
            .map(|kind| kind.kind.to_lowercase());
        let known: Vec<_> = BuiltInKind::ALL
            .iter()
            .map(|kind| kind.lowercase_name().to_owned())
            .chain(custom)
            .collect();
        let is_similar = |known: &&String| {
            strsim::damerau_levenshtein(known, word) <= if known.len() > 8 { 2 } else { 1 }
        };
        let suggestion = known
            .iter()
            .find(is_similar)
            .filter(|_| !known.contains(word))?;
        Some(format!(
            "{} names the kind {word}, which covers nothing if you meant {suggestion}",
            entry.format_id()
        ))
    }

    pub(super) fn check_cluster_name(&self, cluster: Option<&str>) -> Option<String> {
        let cluster = cluster?;
        let is_known = self.clusters.is_empty() || self.clusters.contains(&cluster);
        (!is_known).then(|| {
            format!(
                "there is no cluster {cluster}; the clusters are {}",
                format_list(self.clusters, 20)
            )
        })
    }

    pub fn find_unused_entries(&self, index: &ViolationIndex) -> Vec<Diagnostic> {
        let totals = Totals::new(self.policy, index, &ReportQuery::default());
        let build_diagnostic = |(entry, status): (&LedgerEntry, UsageStatus)| {
            Some(entry.to_diagnostic(format!(
                "{status} {}: {}; retire it",
                entry.format_id(),
                status.describe_unused()?
            )))
        };
        totals
            .iter_unused_entries(self.policy)
            .filter_map(build_diagnostic)
            .collect()
    }
}

fn check_placeholders(entry: &LedgerEntry) -> Option<String> {
    let fields = [
        (
            "owner",
            &entry.owner,
            &[PLACEHOLDER_OWNER, UNKNOWN_OWNER][..],
        ),
        (
            "ticket",
            &entry.ticket,
            &[PLACEHOLDER_TICKET, UNKNOWN_TICKET],
        ),
        ("reason", &entry.reason, &[PLACEHOLDER_REASON]),
    ];
    let unfilled = fields
        .iter()
        .filter(|(_, value, placeholders)| placeholders.contains(&value.as_str()));
    let unfilled = format_list(
        unfilled.map(|(name, value, _)| format!("the {name} {value}")),
        3,
    );
    (!unfilled.is_empty()).then(|| {
        format!(
            "{} still has {unfilled}; replace the placeholder",
            entry.format_id()
        )
    })
}

/// Returns a diagnostic if `sources` exceed the size limit of a ConfigMap.
pub fn check_config_map_size(sources: &PolicySources) -> Option<Diagnostic> {
    let files = sources
        .ledger
        .files
        .iter()
        .chain(&sources.scope)
        .chain(&sources.settings);
    let bytes: usize = files
        .map(|file| file.file_name().len() + file.bytes.len())
        .sum();
    let largest = sources
        .ledger
        .files
        .iter()
        .max_by_key(|file| file.bytes.len())?;
    let message = format!(
        "the ledger, scope and settings take {bytes} bytes, and their ConfigMap holds 1 MiB"
    );
    (bytes > MAX_CONFIG_MAP_BYTES).then(|| Diagnostic::new(&largest.name, None, message))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::tests::build_policy;

    #[test]
    fn only_kinds_similar_to_a_known_kind_are_reported() {
        let kinds = [
            "deploymnet",
            "rollouts",
            "jbo",
            "deploy",
            "rollout",
            "redis",
            "deploymentconfig",
            "job.x.example",
        ];
        let lines = kinds.map(|kind| format!("shop|{kind}/web"));
        let policy = build_policy(&lines.each_ref().map(String::as_str), "*");
        let lint = Linter {
            policy: &policy,
            sources: &PolicySources::default(),
            clusters: &[],
        };
        let reported = policy
            .entries()
            .iter()
            .filter(|entry| lint.check_kind_spelling(entry).is_some());
        assert_eq!(
            reported.map(|entry| entry.line_number).collect::<Vec<_>>(),
            [1, 2, 3]
        );
    }
}
