//! The text format, which scripts parse. Detail lines are indented to distinguish them from rows.

use super::table::{TableLayout, TableWriter};
use crate::{
    report::{
        debt::Debt,
        expiry::{EntryRow, Expiry},
        scan::{MixedRow, Scan, ViolationRow},
    },
    util::text::{escape_control_characters, format_count, format_list},
};

pub fn format_expiry(expiry: &Expiry, details: bool, layout: TableLayout) -> String {
    let mut table = TableWriter::new(["STATE", "WORKLOAD", "EXPIRES", "OWNER", "TICKET"], layout);
    for row in &expiry.lines {
        let reason = details.then(|| format!("  {}\n", row.reason));
        table.add_row(
            [
                &row.state,
                &row.format_id(),
                &row.expires,
                &row.owner,
                &row.ticket,
            ],
            reason.unwrap_or_default(),
        );
    }
    table.into_text()
}

pub fn format_scan(scan: &Scan, details: bool, layout: TableLayout) -> String {
    let mut table = TableWriter::new(["NAMESPACE", "VIOLATIONS", "EXEMPT", "UNMANAGED"], layout);
    for row in &scan.namespaces {
        let mut detail_lines = String::new();
        if details {
            detail_lines.extend(ViolationRow::iter_rows(row.found).map(format_violation_row));
            detail_lines.extend(MixedRow::iter_rows(row.found).map(format_mixed_row));
        }
        table.add_row(
            [
                &row.format_namespace(),
                &row.violations,
                &row.exempt,
                &row.unmanaged,
            ],
            detail_lines,
        );
    }
    table.into_text()
}

fn format_mixed_row(row: MixedRow) -> String {
    format!(
        "  MIXED {} {} {}\n",
        row.format_id(),
        escape_control_characters(row.image),
        format_list(row.builds, 20)
    )
}

pub fn format_debt(report: &Debt, details: bool) -> String {
    let Debt {
        exceptions,
        expired,
        due,
        unmanaged,
        debt,
        gate,
        ..
    } = report;
    let mut text = format!(
        "EXCEPTIONS {exceptions}\nEXPIRED {expired}\nDUE {due}\nUNMANAGED {unmanaged}\nDEBT {debt}\nGATE {gate}\n"
    );
    if details {
        for row in &report.lines {
            let usage = row.usage.unwrap_or_default();
            text += &format!(
                "  {} {}, covers {}\n",
                format_entry_row(row),
                usage.status,
                format_count(usage.workloads, "workload")
            );
        }
        text.extend(report.iter_unmanaged_rows().map(format_violation_row));
        for team in &report.teams {
            let limit = team
                .limit
                .map_or("no limit".to_owned(), |limit| format!("limit {limit}"));
            text += &format!("  TEAM {} {}, {limit}\n", team.team, team.debt);
        }
        for cluster in &report.clusters {
            if let Some(limit) = cluster.limit {
                text += &format!(
                    "  CLUSTER {} {}, limit {limit}\n",
                    cluster.cluster, cluster.debt
                );
            }
        }
        text.extend(
            report
                .failures
                .iter()
                .chain(&report.scan.notes)
                .map(|note| format!("  note: {note}\n")),
        );
    }
    text
}

fn format_entry_row(row: &EntryRow) -> String {
    format!(
        "{} {} {} {} {}",
        row.state,
        row.format_id(),
        row.expires,
        row.owner,
        row.ticket
    )
}

fn format_violation_row(row: ViolationRow) -> String {
    let (state, images) = if row.exempt {
        ("EXEMPT", row.images)
    } else {
        ("UNMANAGED", row.uncovered)
    };
    format!(
        "  {state} {} {}\n",
        row.format_id(),
        escape_control_characters(&images.join(" "))
    )
}
