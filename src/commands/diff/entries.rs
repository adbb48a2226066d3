//! Pairs added ledger entries with removed ones, and classifies each change.

use std::collections::HashMap;

use super::{Action, ChangeRow, Comparison, Exception};
use crate::{
    commands::history::ledger_history::Age,
    ledger::{
        comparison::{get_fields, has_overlap, has_same_target, is_superset, is_team_changed},
        entry::LedgerEntry,
        overlap_index::OverlapIndex,
    },
    util::text::{format_count, format_list, quote_text},
};

const MAX_LISTED_ITEMS: usize = 5;

/// An added or edited entry of the head, or a retired entry of the base.
pub(super) struct EntryChange<'a> {
    pub action: Action,
    pub entry: &'a LedgerEntry,
    /// The entries of the base that `entry` replaces.
    pub replaced: Vec<&'a LedgerEntry>,
    /// Whether it widens or renews an `EMERGENCY` line, without being one.
    pub extends_emergency: bool,
}

impl Comparison<'_> {
    pub(super) fn list_entry_changes(&self) -> Vec<EntryChange<'_>> {
        let base: Vec<_> = self.base.policy.entries().iter().collect();
        let mut changes = compare_entries(&base, self.head.policy.entries());
        changes
            .iter_mut()
            .for_each(|change| self.classify_emergency(change));
        changes
    }
}

fn compare_entries<'a>(base: &[&'a LedgerEntry], head: &'a [LedgerEntry]) -> Vec<EntryChange<'a>> {
    let mut unmatched: HashMap<_, Vec<_>> = HashMap::new();
    for (index, entry) in base.iter().enumerate() {
        unmatched.entry(get_fields(entry)).or_default().push(index);
    }
    let mut added = Vec::new();
    for entry in head {
        let equal_indexes = unmatched.entry(get_fields(entry)).or_default();
        match equal_indexes
            .iter()
            .position(|index| !is_team_changed(base[*index], entry))
        {
            Some(index) => _ = equal_indexes.remove(index),
            None => added.push(entry),
        }
    }
    let mut removed: Vec<_> = unmatched.into_values().flatten().collect();
    removed.sort_unstable();
    let mut removed_by_name = OverlapIndex::default();
    for &index in &removed {
        let (namespace, name) = base[index].get_patterns();
        removed_by_name.get_bucket(namespace, name).push(index);
    }

    let mut is_replaced = vec![false; base.len()];
    let mut changes = Vec::new();
    for entry in added {
        let (namespace, name) = entry.get_patterns();
        let overlapping = removed_by_name
            .iter_candidates(namespace, name)
            .filter(|index| has_overlap(base[**index], entry));
        let mut indexes: Vec<_> = overlapping.copied().collect();
        indexes.sort_unstable();
        if indexes
            .iter()
            .any(|index| has_same_target(base[*index], entry))
        {
            indexes.retain(|index| has_same_target(base[*index], entry));
        }
        indexes.iter().for_each(|index| is_replaced[*index] = true);
        let replaced: Vec<_> = indexes.iter().map(|index| base[*index]).collect();
        changes.push(EntryChange {
            action: classify_change(entry, &replaced),
            entry,
            replaced,
            extends_emergency: false,
        });
    }
    let retired = removed.into_iter().filter(|index| !is_replaced[*index]);
    changes.extend(retired.map(|index| EntryChange {
        action: Action::Retired,
        entry: base[index],
        replaced: Vec::new(),
        extends_emergency: false,
    }));
    changes
}

/// If several actions apply, returns the most permissive.
fn classify_change(entry: &LedgerEntry, replaced: &[&LedgerEntry]) -> Action {
    let covering = replaced.iter().filter(|old| is_superset(old, entry));
    match covering.max_by_key(|old| old.expires) {
        None if replaced.is_empty() => Action::Added,
        None => Action::Widened,
        Some(old) if entry.expires > old.expires => Action::Renewed,
        Some(old) if is_superset(entry, old) => Action::Edited,
        Some(_) => Action::Narrowed,
    }
}

impl EntryChange<'_> {
    pub(super) fn build_row(&self, comparison: &Comparison) -> ChangeRow {
        let entry = self.entry;
        let age = comparison.history.get_age(entry, comparison.date);
        let mut parts = self.list_differences();
        let needs_review = matches!(
            self.action,
            Action::Added | Action::Widened | Action::Renewed | Action::Emergency
        );
        if age.first_day < comparison.date || self.action == Action::Renewed {
            parts.push(self.describe_age(&age, (comparison.date - age.first_day).num_days()));
        }
        let team = comparison.head.policy.find_entry_team(entry);
        // If the base is invalid, its entries come from an older commit and have no file.
        let is_from_file = !entry.file.is_empty();
        let file = if is_from_file { &entry.file } else { "-" };
        ChangeRow {
            action: self.action,
            id: entry.format_id(),
            file: file.to_owned(),
            line: is_from_file.then_some(entry.line_number),
            detail: parts.join("; "),
            remediations: Vec::new(),
            needs_review,
            exception: Some(Exception {
                owner: entry.owner.clone(),
                expires: entry.expires,
                ticket: entry.ticket.clone(),
                reason: entry.reason.clone(),
                team: team.map(str::to_owned),
                age,
            }),
        }
    }

    fn list_differences(&self) -> Vec<String> {
        let new = self.entry;
        let Some(old) = self.replaced.iter().max_by_key(|old| old.expires) else {
            return vec![format!("until {}", new.expires)];
        };
        let mut parts = Vec::new();
        if self
            .replaced
            .iter()
            .any(|old| old.format_id() != new.format_id())
        {
            let ids = self.replaced.iter().map(|old| old.format_id());
            parts.push(format!("was {}", format_list(ids, MAX_LISTED_ITEMS)));
        }
        if is_team_changed(old, new) {
            parts.push(format!("was in {}", old.file));
        }
        if old.expires != new.expires {
            parts.push(format!("expires {} -> {}", old.expires, new.expires));
        }
        for (field, old, new) in [
            ("owner", &old.owner, &new.owner),
            ("ticket", &old.ticket, &new.ticket),
            ("reason", &old.reason, &new.reason),
        ] {
            if old != new {
                parts.push(format!(
                    "{field} {} -> {}",
                    quote_text(old),
                    quote_text(new)
                ));
            }
        }
        parts
    }

    fn describe_age(&self, age: &Age, age_days: i64) -> String {
        let at_least = if age.may_be_older { "at least " } else { "" };
        let days = |count: i64| format!("{at_least}{}", format_count(count.max(0) as usize, "day"));
        let mut text = format!("{} old", days(age_days));
        if self.action != Action::Retired && self.entry.expires > age.first_day {
            let total = (self.entry.expires - age.first_day).num_days();
            text += &format!(", {} in all from {}", days(total), age.first_day);
        }
        if let Some(id) = &age.inherited_from {
            text += &format!(", as it replaces {id}");
        }
        match age.renewed_on.len() {
            count if self.action == Action::Renewed => format!("renewal {}; {text}", count.max(1)),
            0 => text,
            count => format!("{}; {text}", format_count(count, "renewal")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::comparison::tests::parse_entries;

    #[test]
    fn each_edit_is_classified_by_its_effect_on_coverage() {
        let base = parse_entries("a|deployment/web@x+y 2027-06-01");
        for (head, expected) in [
            ("a|deployment/web@x+y 2027-06-01", ""),
            ("a|deploy/web@y+x 2027-06-01", "EDITED"),
            ("a|deployment/web@x+y 2027-05-01", "EDITED"),
            ("a|deployment/web@x 2027-06-01", "NARROWED"),
            ("a|deployment/web@x 2027-07-01", "RENEWED"),
            ("a|deployment/web@z 2027-06-01", "WIDENED"),
            ("a|web@x+y 2027-07-01", "WIDENED"),
            ("a*|deployment/web@x+y 2027-06-01", "WIDENED"),
            ("b|deployment/web@x+y 2027-06-01", "ADDED RETIRED"),
            (
                "eu/a|deploy/web@x 2027-06-01, us/a|deploy/web@x 2027-06-01",
                "NARROWED NARROWED",
            ),
        ] {
            let added = parse_entries(head);
            let changes = compare_entries(&[&base[0]], &added);
            let words: Vec<_> = changes
                .iter()
                .map(|change| change.action.to_string())
                .collect();
            assert_eq!(words.join(" "), expected, "{head}");
        }
    }
}
