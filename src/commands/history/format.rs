//! Formats a `HistoryReport` as text or Markdown, and computes its trend.

use super::{AgeRow, GrantRow, HistoryReport, months::MonthRow, page::HistoryPage};
use crate::{
    git::log::CommitSummary,
    report::format::{
        DocumentFormat, format_json,
        markdown::{format_code, format_notes, format_table},
    },
    util::text::{escape_control_characters, format_count},
};

/// The trend compares the report's date with the end of the month this many months earlier.
const TREND_MONTHS: usize = 6;
const SHORT_ID_LENGTH: usize = 12;

impl HistoryReport {
    pub fn format_report(&self, format: DocumentFormat, details: bool) -> String {
        match format {
            DocumentFormat::Text => self.format_text(details),
            DocumentFormat::Json => format_json(self),
            DocumentFormat::Markdown => self.format_markdown(details),
            DocumentFormat::Html => HistoryPage {
                history: self,
                shows_commits: details,
            }
            .to_string(),
        }
    }

    /// For the text without details, whose monthly totals do not distinguish a lapse from progress.
    pub fn describe_lapses(&self) -> Option<String> {
        let count = count_lapses(&self.months);
        (count > 0).then(|| {
            format!(
                "{} left the ledger only after expiry; --details shows in which months",
                format_count(count, "line")
            )
        })
    }

    fn format_text(&self, details: bool) -> String {
        let mut text = String::new();
        for row in &self.lines {
            text += &format!(
                "LINE {} {} {}{} {} {}\n",
                row.id,
                row.age.first_day,
                row.age_days,
                row.get_age_suffix(),
                row.renewals,
                row.expires
            );
            for grant in row.commits.iter().filter(|_| details) {
                text += &format!("  {}\n", grant.format_text());
            }
        }
        for row in &self.months {
            text += &format!("MONTH {} {}\n", row.format_month(), row.lines);
            if details {
                text += &format!(
                    "  {} added, {} retired live, {} retired after expiry\n",
                    row.added, row.retired_live, row.retired_expired
                );
            }
        }
        text
    }

    fn format_markdown(&self, details: bool) -> String {
        let mut text = format!(
            "## Exceptions on {}: {}\n\n{}: {}.\n",
            self.date,
            format_count(self.lines.len(), "line"),
            self.compute_trend().word,
            self.compute_trend().detail
        );
        text += &format_notes(&self.notes);
        let lines = self.lines.iter().map(|row| {
            [
                format_code(&row.id),
                row.age.first_day.to_string(),
                format!("{}{}", row.age_days, row.get_age_suffix()),
                row.renewals.to_string(),
                row.expires.to_string(),
                format_code(&row.owner),
                format_code(&row.ticket),
            ]
        });
        let header = [
            "Workload",
            "First day",
            "Days",
            "Renewals",
            "Expires",
            "Owner",
            "Ticket",
        ];
        text += &format_table("Oldest first", header, lines);
        if details {
            let grants = self.lines.iter().flat_map(|row| {
                row.commits
                    .iter()
                    .map(|grant| grant.format_markdown_cells(&row.id))
            });
            let header = [
                "Workload",
                "Action",
                "Date",
                "Until",
                "Commit",
                "Author",
                "Committer",
                "Subject",
            ];
            text += &format_table("Commits", header, grants);
        }
        let months = self.months.iter().rev().map(|row| {
            let [lines, added, live, expired] =
                [row.lines, row.added, row.retired_live, row.retired_expired]
                    .map(|count| count.to_string());
            [row.format_month(), lines, added, live, expired]
        });
        let header = [
            "Month",
            "Lines",
            "Added",
            "Retired live",
            "Retired after expiry",
        ];
        text + &format_table("Month by month", header, months)
    }

    pub(super) fn compute_trend(&self) -> Trend {
        let line_count = self.lines.len();
        let start = self.months.len().saturating_sub(TREND_MONTHS + 1);
        let Some((earlier, later_months @ [_, ..])) = self.months[start..].split_first() else {
            return Trend {
                word: "No trend yet".into(),
                class: "",
                detail: "git shows no earlier month".into(),
            };
        };
        let lapse_count = count_lapses(later_months);
        let (word, class) = match line_count.abs_diff(earlier.lines) {
            0 => ("Level".into(), ""),
            rise if line_count > earlier.lines => (format!("Up by {rise}"), "FAIL"),
            // The workload of a lapsed line may still float, so a fall that is mostly lapses is not progress.
            fall => (
                format!("Down by {fall}"),
                if 2 * lapse_count < fall { "OK" } else { "" },
            ),
        };
        let month = earlier.month.format("%B %Y");
        let mut detail = format!(
            "from {} at the end of {month} to {line_count} on {}",
            earlier.lines, self.date
        );
        if lapse_count > 0 {
            detail += &format!(", with {lapse_count} retired only after expiry");
        }
        Trend {
            word,
            class,
            detail,
        }
    }
}

fn count_lapses(months: &[MonthRow]) -> usize {
    months.iter().map(|row| row.retired_expired).sum()
}

impl AgeRow {
    /// Returns `+` if the age is only a lower bound.
    pub(super) fn get_age_suffix(&self) -> &'static str {
        if self.age.may_be_older { "+" } else { "" }
    }
}

impl GrantRow {
    pub(super) fn format_text(&self) -> String {
        let grant = &self.grant;
        let origin = grant
            .commit
            .as_deref()
            .map_or("the working tree".to_owned(), describe_commit);
        let mut text = format!(
            "{} {} until {} in {origin}",
            self.action, grant.date, grant.expires
        );
        if let Some(merge) = &grant.merge {
            text += &format!("; merged in {} by {}", get_short_id(merge), merge.author);
        }
        escape_control_characters(&text).into_owned()
    }

    fn format_markdown_cells(&self, id: &str) -> [String; 8] {
        let grant = &self.grant;
        let [commit, author, committer, subject] = match &grant.commit {
            Some(it) => [get_short_id(it), &it.author, &it.committer, &it.subject].map(format_code),
            None => ["uncommitted", "", "", ""].map(str::to_owned),
        };
        let [date, expires] = [grant.date, grant.expires].map(|date| date.to_string());
        [
            format_code(id),
            self.action.to_string(),
            date,
            expires,
            commit,
            author,
            committer,
            subject,
        ]
    }
}

fn get_short_id(commit: &CommitSummary) -> &str {
    commit.id.get(..SHORT_ID_LENGTH).unwrap_or(&commit.id)
}

fn describe_commit(commit: &CommitSummary) -> String {
    let CommitSummary {
        author,
        committer,
        subject,
        ..
    } = commit;
    format!(
        "{}, author {author}, committer {committer}: {subject}",
        get_short_id(commit)
    )
}

/// The change in the number of entries.
pub(super) struct Trend {
    pub word: String,
    /// The CSS class of a passing or failing gate.
    pub class: &'static str,
    pub detail: String,
}
