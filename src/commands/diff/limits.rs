//! Checks the debt limits and the maximum age.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail};
use serde::Serialize;

use super::{
    Action, Baseline, ChangeRow, evaluation::Evaluation, format_location, revision::Revision,
    workloads::NewViolation,
};
use crate::{
    commands::inputs::{ReportInput, manifests::build_snapshots},
    config::{DEFAULT_MAX_AGE_DAYS, SETTINGS_FILE},
    gitops::Repository,
    ledger::entry::LedgerEntry,
    report::{ReportQuery, debt::Debt},
    util::{diagnostic::Diagnostic, text::format_list},
};

const MAX_LISTED_ITEMS: usize = 10;

/// What a limit applies to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum DebtGroup {
    Team(String),
    Cluster(String),
}

/// The debt and the limit of each group. The total is under `None`.
type Debts = BTreeMap<Option<DebtGroup>, (usize, Option<usize>)>;

/// One debt before and after the change.
#[derive(Debug, Serialize)]
pub struct DebtChange {
    #[serde(flatten)]
    group: Option<DebtGroup>,
    pub before: usize,
    pub after: usize,
    pub limit: Option<usize>,
    /// The debt that passes above the limit: `before`, adjusted for `EMERGENCY` lines.
    #[serde(skip)]
    allowance: usize,
}

#[derive(Debug, Serialize)]
pub struct DebtChanges {
    #[serde(rename = "debt")]
    pub total: DebtChange,
    pub teams: Vec<DebtChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<DebtChange>,
}

impl DebtChange {
    /// Returns the team or the cluster.
    pub fn get_name(&self) -> &str {
        match &self.group {
            Some(DebtGroup::Team(name) | DebtGroup::Cluster(name)) => name,
            None => "",
        }
    }
}

impl DebtChanges {
    pub fn iter_changes(&self) -> impl Iterator<Item = &DebtChange> {
        [&self.total]
            .into_iter()
            .chain(&self.teams)
            .chain(&self.clusters)
    }

    /// Takes each limit of `other` that is lower.
    pub fn lower_limits(&mut self, other: &Self) {
        let limits: BTreeMap<_, _> = other
            .iter_changes()
            .map(|it| (&it.group, it.limit))
            .collect();
        for change in [&mut self.total]
            .into_iter()
            .chain(&mut self.teams)
            .chain(&mut self.clusters)
        {
            let other_limit = limits.get(&change.group).copied().flatten();
            change.limit = change.limit.into_iter().chain(other_limit).min();
        }
    }
}

impl Evaluation<'_> {
    pub(super) fn compute_debt_changes(&self, head: &Repository) -> Result<DebtChanges> {
        let (old, new) = (self.comparison.base, self.comparison.head);
        let common_base = self.base.remove_incomparable_units(head);
        let before = self.count_debts(&common_base, self.list_entries(old))?;
        let after = self.count_debts(head, self.list_entries(new))?;
        let common_head = head.remove_incomparable_units(self.base);
        let is_partial = common_head.units.len() < head.units.len();
        let common_after =
            is_partial.then(|| self.count_debts(&common_head, self.list_entries(new)));
        let common_after = common_after.transpose()?;
        let allowances = self.compute_allowances(&common_base)?;
        let get_debt = |debts: &Debts, group: &_| debts.get(group).map_or(0, |(debt, _)| *debt);
        let mut changes = after.into_iter().map(|(group, (after, limit))| {
            // What only the head renders counts on both sides.
            let offset = common_after
                .as_ref()
                .map_or(0, |it| after.saturating_sub(get_debt(it, &group)));
            DebtChange {
                before: get_debt(&before, &group) + offset,
                allowance: get_debt(allowances.as_ref().unwrap_or(&before), &group) + offset,
                after,
                limit,
                group,
            }
        });
        let total = changes.next().expect("None sorts first");
        let (teams, clusters) =
            changes.partition(|it| matches!(it.group, Some(DebtGroup::Team(_))));
        Ok(DebtChanges {
            total,
            teams,
            clusters,
        })
    }

    fn list_entries(&self, revision: &Revision) -> Vec<LedgerEntry> {
        let entries = revision.policy.entries().iter();
        entries
            .map(|entry| revision.assign_team(self.rules, entry))
            .collect()
    }

    /// Returns the debts that the base would have with this change's `EMERGENCY` lines, less one for each earlier
    /// such line that the change extends. Returns `None` if there is neither.
    fn compute_allowances(&self, base_manifests: &Repository) -> Result<Option<Debts>> {
        let (old, new) = (self.comparison.base, self.comparison.head);
        let emergencies = Vec::from_iter(
            self.changes
                .iter()
                .filter(|it| it.action == Action::Emergency),
        );
        let extensions = Vec::from_iter(self.changes.iter().filter(|it| it.extends_emergency));
        if emergencies.is_empty() && extensions.is_empty() {
            return Ok(None);
        }
        let replaced: HashSet<_> = emergencies
            .iter()
            .flat_map(|it| &it.replaced)
            .map(|it| it.index)
            .collect();
        let mut entries = self.list_entries(old);
        entries.retain(|entry| !replaced.contains(&entry.index));
        entries.extend(
            emergencies
                .iter()
                .map(|it| new.assign_team(self.rules, it.entry)),
        );
        let mut debts = self.count_debts(base_manifests, entries)?;
        for entry in extensions
            .iter()
            .map(|it| new.assign_team(self.rules, it.entry))
        {
            let is_counted = |group: &Option<DebtGroup>| match group {
                None => true,
                Some(DebtGroup::Team(team)) => {
                    self.rules.policy.find_entry_team(&entry) == Some(team)
                }
                Some(DebtGroup::Cluster(cluster)) => {
                    entry.namespace_selector.is_in_cluster(Some(cluster))
                }
            };
            for (_, (debt, _)) in debts.iter_mut().filter(|(group, _)| is_counted(group)) {
                *debt = debt.saturating_sub(1);
            }
        }
        Ok(Some(debts))
    }

    fn count_debts(&self, manifests: &Repository, entries: Vec<LedgerEntry>) -> Result<Debts> {
        let (config, policy) = (&self.rules.config, self.rules.replace_entries(entries));
        let clusters = build_snapshots(config, &policy, manifests);
        let query = ReportQuery::from_date(config.date);
        let mut input = ReportInput::from_snapshots(config, &policy, clusters, query);
        // An entry counts even if its cluster has no manifests in this tree.
        input.query.spans_clusters = config.overrides.cluster_name.is_none();
        let debt = Debt::new(&input.policy, &input.index, &input.query)?;
        let teams = debt
            .teams
            .iter()
            .map(|it| (DebtGroup::Team(it.team.to_owned()), it.debt, it.limit));
        let clusters = debt.clusters.iter().filter(|_| input.query.spans_clusters);
        let clusters =
            clusters.map(|it| (DebtGroup::Cluster(it.cluster.to_owned()), it.debt, it.limit));
        let groups = teams
            .chain(clusters)
            .map(|(group, debt, limit)| (Some(group), (debt, limit)));
        Ok(groups.chain([(None, (debt.debt, debt.limit))]).collect())
    }

    /// The diagnostic is located at the first change that adds to `debt`: entries first, then workloads.
    pub(super) fn check_debt_limit(
        &self,
        debt: &DebtChange,
        rows: &[ChangeRow],
        new_violations: &[NewViolation],
    ) -> Option<Diagnostic> {
        let DebtChange { before, after, .. } = debt;
        let limit = debt
            .limit
            .filter(|limit| *after > debt.allowance && after > limit)?;
        if self.comparison.baseline != Baseline::Valid {
            return None;
        }
        let is_in_group = |team: Option<&str>| match &debt.group {
            Some(DebtGroup::Team(name)) => team == Some(name),
            _ => true,
        };
        let head = self.comparison.head;
        let changes = self.changes.iter().filter(|change| {
            let adds_debt = matches!(
                change.action,
                Action::Added | Action::Widened | Action::Narrowed
            );
            (adds_debt || change.extends_emergency)
                && is_in_group(
                    self.rules
                        .policy
                        .find_entry_team(&head.assign_team(self.rules, change.entry)),
                )
        });
        let entries = Vec::from_iter(changes.map(|change| change.entry));
        let mut locations =
            Vec::from_iter(entries.iter().map(|it| (&*it.file, Some(it.line_number))));
        let new_violations = new_violations
            .iter()
            .filter(|it| is_in_group(it.team.as_deref()));
        locations.extend(new_violations.map(|it| (&*it.file, Some(it.line))));
        if locations.is_empty() {
            locations.extend(
                self.setting_rows
                    .iter()
                    .chain(rows)
                    .map(|row| (&*row.file, row.line)),
            );
        }

        let subject = match &debt.group {
            None => "the debt".to_owned(),
            Some(DebtGroup::Team(name)) => format!("the debt of the team {name}"),
            Some(DebtGroup::Cluster(name)) => format!("the debt of the cluster {name}"),
        };
        let mut message = match after > before {
            true => format!("{subject} rises from {before} to {after}, above the limit of {limit}"),
            false => format!(
                "extending an EMERGENCY line counts as adding it, and {subject} is {after}, above the limit of {limit}"
            ),
        };
        if let [_, others @ ..] = &locations[..]
            && !others.is_empty()
        {
            let others = others
                .iter()
                .map(|(file, line)| format_location(file, *line));
            message += &format!(" (see also {})", format_list(others, MAX_LISTED_ITEMS));
        }
        message += "; pin an image, or raise the limit in a change of its own";
        message.extend(
            entries
                .first()
                .map(|entry| self.comparison.describe_emergency(entry)),
        );
        let (file, line) = locations.first().copied().unwrap_or((SETTINGS_FILE, None));
        Some(Diagnostic::new(file, line, message))
    }

    /// Fails if git cannot tell an age that matters.
    pub(super) fn check_max_age(
        &self,
        entry: &LedgerEntry,
        row: &ChangeRow,
    ) -> Result<Option<Diagnostic>> {
        let comparison = self.comparison;
        // If no version of the ledger ever parsed, old entries are indistinguishable from new ones.
        let has_no_valid_history = comparison.baseline == Baseline::Invalid;
        let is_capped =
            row.needs_review && row.action != Action::Emergency && !has_no_valid_history;
        let Some(exception) = row.exception.as_ref().filter(|_| is_capped) else {
            return Ok(None);
        };
        let Some(max_days) = self.find_max_age_days(entry) else {
            return Ok(None);
        };
        let age = &exception.age;
        let days = (entry.expires - age.first_day).num_days();
        if days > i64::from(max_days) {
            let renewals = match &age.renewed_on[..] {
                [] => String::new(),
                days => format!(" (renewed on {})", format_list(days, MAX_LISTED_ITEMS)),
            };
            let last_day = age.first_day + chrono::Days::new(max_days.into());
            let remediation = match last_day >= comparison.date && !age.may_be_older {
                true => format!("pin the image, or let the line end by {last_day}"),
                false => "pin the image".to_owned(),
            };
            return Ok(Some(row.to_diagnostic(format!(
                "{} would last {days} days from its first day, {}{renewals}, and maxAgeDays is {max_days}; {remediation}{}",
                row.id, age.first_day, comparison.describe_emergency(entry)
            ))));
        }
        if let Some(gap) = comparison.history.gap.as_ref().filter(|_| age.may_be_older) {
            bail!(row.to_diagnostic(format!(
                "{}, which hides how old {} is; {}",
                gap.cause, row.id, gap.remediation
            )));
        }
        Ok(None)
    }

    /// The default does not apply for a base without a valid ledger, so that the first ledger can set another.
    fn find_max_age_days(&self, entry: &LedgerEntry) -> Option<u32> {
        let entry = self.comparison.head.assign_team(self.rules, entry);
        let team = self.rules.policy.find_entry_team(&entry);
        let has_default =
            self.rules.export.is_none() || self.comparison.baseline == Baseline::Valid;
        let configured = self.rules.config.settings.get_max_age_days(team);
        configured.or(has_default.then_some(DEFAULT_MAX_AGE_DAYS))
    }
}
