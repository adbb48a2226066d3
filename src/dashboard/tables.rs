//! The rows of each table, and their order.

use std::{cmp::Reverse, collections::BTreeMap};

use chrono::NaiveDate;

use super::{
    bar_chart::BarChart,
    filter::list_owned_namespaces,
    paging::{PageWindow, Paged, Paging, TableName},
    remediation::ViolationWithRemediation,
    search::{Search, WorkloadPath},
    timeline,
};
use crate::{
    ledger::entry::ExpiryState,
    policy::thaw::Thaw,
    report::{
        debt::{Debt, TeamRow},
        expiry::EntryRow,
        format::ReportContext,
        scan::{MixedRow, NamespaceRow, ViolationRow},
    },
    violations::UsageStatus,
    workload::id::Workload,
};

/// The timeline and the tables.
pub struct Tables<'a> {
    pub paging: Paging,
    /// Only the overview has it, so the results of a search come first.
    pub timeline: Option<BarChart>,
    pub has_search: bool,
    pub teams: Paged<&'a TeamRow<'a>>,
    pub thawed: Paged<ThawRow<'a>>,
    pub lines: Paged<&'a EntryRow<'a>>,
    pub unmanaged: Paged<ViolationWithRemediation<'a>>,
    pub mixed: Paged<MixedRow<'a>>,
    pub exempt: Paged<ViolationWithRemediation<'a>>,
    pub unused: Paged<(&'a EntryRow<'a>, UsageStatus)>,
    pub owners: Paged<OwnerRow<'a>>,
    pub namespaces: Paged<&'a NamespaceRow<'a>>,
}

/// An active thaw.
pub struct ThawRow<'a> {
    pub id: String,
    pub thaw: &'a Thaw,
}

/// The entry counts of one owner, grouped case-insensitively.
pub struct OwnerRow<'a> {
    pub owner: &'a str,
    pub lines: usize,
    pub expired: usize,
    pub due: usize,
    pub first_expiry: NaiveDate,
}

impl<'a> Tables<'a> {
    pub fn new(
        debt: &'a Debt<'a>,
        context: &ReportContext<'a>,
        search: &str,
        paging: Paging,
    ) -> Self {
        let search = Search::new(search);
        let is_owned = |row: &EntryRow| context.query.matches_owner(row.owner);
        let mut entries: Vec<_> = debt.lines.iter().filter(|row| is_owned(row)).collect();
        let namespaces = list_owned_namespaces(context, &debt.scan.namespaces, &entries);
        entries.retain(|row| matches_entry(&search, row));
        entries.sort_by_key(|row| row.expires);
        let unused = debt
            .iter_unused_entries()
            .filter(|(row, _)| is_owned(row) && matches_entry(&search, row));
        let (mut exempt, unmanaged): (Vec<_>, _) =
            iter_violations(&namespaces, context, &search).partition(|row| row.exempt);
        exempt.sort_by_cached_key(|row| {
            row.violation
                .get_first_expiring_entry(context.policy)
                .map(|entry| entry.expires)
        });
        // Remediations are expensive, so they are computed only for visible rows.
        let add_remediations = |name, rows| {
            let Paged { window, rows } = paging.select_page(name, rows);
            let rows = rows
                .into_iter()
                .map(|row| ViolationWithRemediation::new(row, context))
                .collect();
            Paged { window, rows }
        };
        let has_timeline = paging.table.is_none() && search.is_empty() && !entries.is_empty();
        Self {
            paging,
            timeline: has_timeline.then(|| timeline::build_chart(&entries, debt.date)),
            has_search: !search.is_empty(),
            teams: paging.select_page(TableName::Teams, list_team_rows(debt, context, &search)),
            thawed: paging.select_page(
                TableName::Thawed,
                list_thaw_rows(&namespaces, context, &search),
            ),
            owners: paging.select_page(TableName::Owners, list_owner_rows(&entries)),
            lines: paging.select_page(TableName::Lines, entries),
            unmanaged: add_remediations(TableName::Unmanaged, unmanaged),
            mixed: paging.select_page(TableName::Mixed, list_mixed_rows(&namespaces, &search)),
            exempt: add_remediations(TableName::Exempt, exempt),
            unused: paging.select_page(TableName::Unused, unused.collect()),
            namespaces: paging
                .select_page(TableName::Namespaces, rank_namespaces(namespaces, &search)),
        }
    }

    /// The tables that have rows, in the order of the page.
    pub fn iter_windows(&self) -> impl Iterator<Item = &PageWindow> {
        let windows = [
            &self.teams.window,
            &self.thawed.window,
            &self.lines.window,
            &self.unmanaged.window,
            &self.mixed.window,
            &self.exempt.window,
            &self.unused.window,
            &self.owners.window,
            &self.namespaces.window,
        ];
        windows.into_iter().filter(|window| window.total > 0)
    }

    /// Whether the page would have nothing to show.
    pub fn is_empty(&self) -> bool {
        self.iter_windows().all(|window| window.shown.is_empty())
    }
}

fn matches_entry(search: &Search, row: &EntryRow) -> bool {
    let format_text = || {
        let usage = row
            .usage
            .map(|usage| usage.status)
            .filter(|status| *status != UsageStatus::Used);
        format!(
            "{} {} {} {} {} {} {}",
            row.format_id(),
            row.state,
            row.expires,
            row.owner,
            row.ticket,
            row.reason,
            usage.map_or_default(|status| status.to_string())
        )
    };
    let build_path = || {
        Some(WorkloadPath::from_entry(
            row.cluster,
            row.namespace,
            row.workload,
        ))
    };
    search.matches_workload_row(format_text, build_path)
}

/// Returns the id, the images and what the row shows of its entry. Avoids `format_id`, whose escaping would dominate the
/// search time.
fn format_violation_search_text(row: &ViolationRow, context: &ReportContext) -> String {
    let Workload { kind, name } = row.workload;
    let id = [
        row.cluster.unwrap_or_default(),
        row.namespace,
        kind.lowercase_name(),
        name,
    ];
    let mut text = id.join("/");
    for image in row.images {
        text.extend([" ", image]);
    }
    if let Some(entry) = row
        .violation
        .get_first_expiring_entry(context.policy)
        .filter(|_| row.exempt)
    {
        let state = entry.get_state(context.query.date);
        text += &format!(
            " {state} {} {} {}",
            entry.expires, entry.owner, entry.ticket
        );
    }
    text
}

fn iter_violations<'a>(
    namespaces: &[&NamespaceRow<'a>],
    context: &ReportContext,
    search: &Search,
) -> impl Iterator<Item = ViolationRow<'a>> {
    namespaces
        .iter()
        .flat_map(|row| ViolationRow::iter_rows(row.found))
        .filter(|row| {
            search.matches_workload_row(
                || format_violation_search_text(row, context),
                || {
                    Some(WorkloadPath::from_workload(
                        row.cluster,
                        row.namespace,
                        row.workload,
                    ))
                },
            )
        })
}

fn list_mixed_rows<'a>(namespaces: &[&NamespaceRow<'a>], search: &Search) -> Vec<MixedRow<'a>> {
    namespaces
        .iter()
        .flat_map(|row| MixedRow::iter_rows(row.found))
        .filter(|row| {
            search.matches_workload_row(
                || format!("{} {}", row.format_id(), row.image),
                || {
                    Some(WorkloadPath::from_workload(
                        row.cluster,
                        row.namespace,
                        row.workload,
                    ))
                },
            )
        })
        .collect()
}

fn list_thaw_rows<'a>(
    namespaces: &[&NamespaceRow<'a>],
    context: &ReportContext,
    search: &Search,
) -> Vec<ThawRow<'a>> {
    let mut rows = Vec::new();
    for namespace in namespaces {
        for (workload, thaw) in namespace.iter_active_thaws(context.now) {
            let id = match workload {
                Some(workload) => format!("{}/{workload}", namespace.format_namespace()),
                None => namespace.format_namespace(),
            };
            let build_path = || {
                Some(WorkloadPath::from_workload(
                    namespace.cluster,
                    namespace.namespace,
                    workload.as_ref()?,
                ))
            };
            if search.matches_workload_row(|| format!("{id} thawed {}", thaw.ticket), build_path) {
                rows.push(ThawRow { id, thaw });
            }
        }
    }
    rows.sort_by_key(|row| row.thaw.until);
    rows
}

/// Empty under a namespace filter, which would understate each team's debt relative to its limit.
fn list_team_rows<'a>(
    debt: &'a Debt<'a>,
    context: &ReportContext,
    search: &Search,
) -> Vec<&'a TeamRow<'a>> {
    if !context.query.namespaces.is_empty() {
        return Vec::new();
    }
    let mut rows: Vec<_> = debt
        .teams
        .iter()
        .filter(|row| {
            context.query.matches_owner(row.team) && search.matches_row(|| row.team.to_owned())
        })
        .collect();
    rows.sort_by_key(|row| Reverse((row.is_over_limit(), row.expired, row.debt)));
    rows
}

fn rank_namespaces<'a>(
    mut rows: Vec<&'a NamespaceRow<'a>>,
    search: &Search,
) -> Vec<&'a NamespaceRow<'a>> {
    rows.retain(|row| search.matches_row(|| format!("{} {}", row.format_namespace(), row.mode)));
    rows.sort_by_key(|row| Reverse((row.unmanaged, row.violations)));
    rows
}

/// `entries` must be sorted by expiry, so that each owner's first entry is the earliest.
fn list_owner_rows<'a>(entries: &[&'a EntryRow]) -> Vec<OwnerRow<'a>> {
    let mut owners = BTreeMap::new();
    for entry in entries {
        let first = OwnerRow {
            owner: entry.owner,
            lines: 0,
            expired: 0,
            due: 0,
            first_expiry: entry.expires,
        };
        let row = owners.entry(entry.owner.to_lowercase()).or_insert(first);
        row.lines += 1;
        row.expired += usize::from(entry.state == ExpiryState::Expired);
        row.due += usize::from(entry.state == ExpiryState::Due);
    }
    let mut rows: Vec<_> = owners.into_values().collect();
    rows.sort_by_key(|row| Reverse((row.expired, row.due, row.lines)));
    rows
}
