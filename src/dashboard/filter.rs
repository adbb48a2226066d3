//! The owner filter, which selects rows without changing the figures.

use crate::{
    report::{
        expiry::{EntryRow, describe_unknown_owner},
        format::ReportContext,
        scan::NamespaceRow,
    },
    util::pattern::PatternMap,
};

/// Returns the namespaces of the query's owner. Unmanaged violations have no owner, so they are
/// attributed to the team of that name, or else to the owners of entries in their namespace.
pub fn list_owned_namespaces<'a>(
    context: &ReportContext,
    namespaces: &'a [NamespaceRow<'a>],
    owned_entries: &[&EntryRow],
) -> Vec<&'a NamespaceRow<'a>> {
    if context.query.owner.is_none() {
        return namespaces.iter().collect();
    }
    if let Some(team) = find_owner_team(context) {
        return namespaces
            .iter()
            .filter(|row| row.team == Some(team))
            .collect();
    }
    let mut entry_namespaces = PatternMap::default();
    for entry in owned_entries {
        entry_namespaces.entry(entry.namespace).or_insert(());
    }
    namespaces
        .iter()
        .filter(|row| {
            entry_namespaces
                .find_matches(row.namespace)
                .next()
                .is_some()
        })
        .collect()
}

fn find_owner_team<'a>(context: &ReportContext<'a>) -> Option<&'a str> {
    context.query.owner.as_ref()?;
    let mut teams = context.policy.teams.iter().map(|(team, _)| team);
    teams.find(|team| context.query.matches_owner(team))
}

/// Describes what the owner filter selects, or that the owner is unknown.
pub fn describe_owner_filter(context: &ReportContext) -> Option<String> {
    let owner = context.query.owner.as_ref()?;
    let description = match find_owner_team(context) {
        Some(team) => format!("the namespaces of the team {team}"),
        None => match describe_unknown_owner(context.policy, context.query) {
            Some(message) => return Some(message),
            None => "the namespaces where that owner has a line".to_owned(),
        },
    };
    Some(format!(
        "the tables show the lines of {owner}, and the workloads in {description}; the figures count every owner"
    ))
}
