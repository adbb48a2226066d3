//! The debt for a pull request comment or a CI summary.

use crate::{ledger::entry::ExpiryState, report::debt::Debt, util::text::truncate_text};

/// With `MAX_CELL_CHARS`, keeps a typical report under GitHub's comment limit of 65,536 characters.
const MAX_ROWS: usize = 50;
const MAX_CELL_CHARS: usize = 200;

pub fn format_debt(report: &Debt) -> String {
    let Debt {
        date,
        exceptions,
        expired,
        due,
        unmanaged,
        debt,
        gate,
        ..
    } = report;
    let limit = format_limit(report.limit);
    let mut text = format!(
        "## Floating-image debt on {date}: GATE {gate}\n\n\
         | Exceptions | Expired | Due | Unmanaged | Debt | Limit |\n|--:|--:|--:|--:|--:|--:|\n\
         | {exceptions} | {expired} | {due} | {unmanaged} | **{debt}** | {limit} |\n"
    );
    text.extend(
        report
            .failures
            .iter()
            .map(|failure| format!("\n**Failed:** {}\n", format_code(failure))),
    );
    text += &format_notes(&report.scan.notes);

    let teams = report
        .teams
        .iter()
        .filter(|team| team.debt > 0)
        .map(|team| {
            [
                format_code(team.team),
                team.exceptions.to_string(),
                team.unmanaged.to_string(),
                team.debt.to_string(),
                format_limit_cell(team.limit, team.is_over_limit()),
            ]
        });
    text += &format_table(
        "Teams",
        ["Team", "Exceptions", "Unmanaged", "Debt", "Limit"],
        teams,
    );
    let clusters = report.clusters.iter().filter(|row| row.limit.is_some());
    let clusters = clusters.map(|row| {
        [
            format_code(row.cluster),
            row.debt.to_string(),
            format_limit_cell(row.limit, row.is_over_limit()),
        ]
    });
    text += &format_table("Clusters", ["Cluster", "Debt", "Limit"], clusters);
    let mut expiring: Vec<_> = report
        .lines
        .iter()
        .filter(|row| row.state != ExpiryState::Ok)
        .collect();
    expiring.sort_by_key(|row| row.expires);
    let expiring = expiring.into_iter().map(|row| {
        let id = row.format_id();
        [
            row.state.to_string(),
            format_code(&id),
            row.expires.to_string(),
            format_code(row.owner),
            format_code(row.ticket),
            format_code(row.reason),
        ]
    });
    text += &format_table(
        "Expired and due",
        ["State", "Workload", "Expires", "Owner", "Ticket", "Reason"],
        expiring,
    );

    let unmanaged = report.iter_unmanaged_rows();
    let unmanaged = unmanaged.map(|row| {
        [
            format_code(&row.format_id()),
            format_code(&row.uncovered.join(" ")),
        ]
    });
    text += &format_table("Unmanaged violations", ["Workload", "Images"], unmanaged);

    let unused = report.iter_unused_entries();
    let unused = unused.map(|(row, status)| {
        [
            status.to_string(),
            format_code(&row.format_id()),
            format_code(row.owner),
        ]
    });
    text + &format_table("Lines to retire", ["Usage", "Workload", "Owner"], unused)
}

pub fn format_limit(limit: Option<usize>) -> String {
    limit.map_or("none".to_owned(), |limit| limit.to_string())
}

fn format_limit_cell(limit: Option<usize>, is_exceeded: bool) -> String {
    format_limit(limit) + if is_exceeded { " **over**" } else { "" }
}

pub fn format_notes(notes: &[String]) -> String {
    notes
        .iter()
        .map(|note| format!("\nNote: {}\n", format_code(note)))
        .collect()
}

pub fn format_table<const N: usize>(
    title: &str,
    header: [&str; N],
    mut rows: impl Iterator<Item = [String; N]>,
) -> String {
    let body: String = rows
        .by_ref()
        .take(MAX_ROWS)
        .map(|cells| format!("| {} |\n", cells.join(" | ")))
        .collect();
    if body.is_empty() {
        return body;
    }
    let omitted = match rows.count() {
        0 => String::new(),
        omitted => format!("\n…and {omitted} more.\n"),
    };
    format!(
        "\n### {title}\n\n| {} |\n|{}\n{body}{omitted}",
        header.join(" | "),
        "---|".repeat(N)
    )
}

/// Returns a code span, the only construct that disables markup, autolinks, @mentions and
/// #references.
pub fn format_code(text: &str) -> String {
    format_truncated_code(text, MAX_CELL_CHARS)
}

pub fn format_truncated_code(text: &str, max_chars: usize) -> String {
    let text = truncate_text(text, max_chars);
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    // A backslash in `text` must not cancel the backslash that escapes `|` in a cell.
    format!(
        "{fence}{padding}{}{padding}{fence}",
        text.replace("\\|", "\\ |").replace('|', "\\|")
    )
}
