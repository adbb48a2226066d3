//! Formats a `DiffReport` as text, Markdown or GitHub annotations.

use strum::{EnumString, VariantNames};

use super::{ChangeRow, DiffReport, format_location, limits::DebtChange};
use crate::{
    commands::check::{
        github::{format_annotation, format_error, format_notice},
        rule::Level,
    },
    report::{
        debt::Gate,
        format::{
            format_json,
            markdown::{
                format_code, format_limit, format_notes, format_table, format_truncated_code,
            },
        },
    },
    util::{diagnostic::Diagnostic, text::escape_control_characters},
};

/// Longer than other cells, because a failure message ends with its remediation.
const MAX_FAILURE_CHARS: usize = 600;

/// The formats of `diff`.
#[derive(Debug, Clone, Copy, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum DiffFormat {
    Text,
    Json,
    Markdown,
    Github,
}

impl DiffReport {
    pub fn format_report(&self, format: DiffFormat) -> String {
        match format {
            DiffFormat::Text => self.format_text(),
            DiffFormat::Json => format_json(self),
            DiffFormat::Markdown => self.format_markdown(),
            DiffFormat::Github => self.format_annotations() + &self.format_summary(),
        }
    }

    /// A row takes one line, and each of its remediations an indented one.
    fn format_text(&self) -> String {
        let mut lines = Vec::new();
        for row in &self.rows {
            lines.push(format!(
                "{} {} {} {}",
                row.action,
                row.id,
                row.format_location(),
                row.detail
            ));
            lines.extend(row.remediations.iter().map(|it| format!("  {it}")));
        }
        let lines = lines
            .iter()
            .map(|line| format!("{}\n", escape_control_characters(line)));
        lines.chain([self.format_summary()]).collect()
    }

    fn format_summary(&self) -> String {
        let DebtChange { before, after, .. } = self.debts.total;
        format!("DEBT {before} -> {after}\nGATE {}\n", self.gate)
    }

    fn format_annotations(&self) -> String {
        let annotate_row = |level, title: &str, row: &ChangeRow, prefix: String| {
            let message = prefix + &row.list_statements().join("\n");
            format_annotation(level, &row.file, row.line.unwrap_or(1), title, &message)
        };
        let refusals = self
            .iter_failed_rows()
            .map(|row| annotate_row(Level::Error, "diff", row, String::new()));
        let errors = self
            .errors
            .iter()
            .map(|it| format_error(it, "unreadable-file"));
        let failures = self
            .get_limit_failures()
            .iter()
            .map(|it| format_error(it, "diff"));
        let warnings = self.iter_rows_to_review().map(|row| {
            let title = row.action.to_string().to_lowercase();
            annotate_row(
                Level::Warning,
                &title,
                row,
                format!("{} {}: ", row.action, row.id),
            )
        });
        let notes = self.notes.iter().map(|note| format_notice(note));
        errors
            .chain(refusals)
            .chain(failures)
            .chain(warnings)
            .chain(notes)
            .collect()
    }

    fn iter_failed_rows(&self) -> impl Iterator<Item = &ChangeRow> {
        self.rows.iter().filter(|row| row.action.is_failure())
    }

    fn iter_rows_to_review(&self) -> impl Iterator<Item = &ChangeRow> {
        let rows = self.rows.iter();
        rows.filter(|row| row.needs_review && !row.action.is_failure())
    }

    fn format_markdown(&self) -> String {
        let DebtChange {
            before,
            after,
            limit,
            ..
        } = self.debts.total;
        let mut text = format!(
            "## Floating images: GATE {}\n\nDebt: {before} → **{after}** (limit: {})\n",
            self.gate,
            format_limit(limit)
        );
        if self.rows.is_empty() && self.gate == Gate::Ok {
            text += "\nThis change touches no exception or setting, and adds no refusal.\n";
        }
        let format_failure = |location: String, statements: Vec<&str>| {
            let statements = statements
                .iter()
                .map(|it| format_truncated_code(it, MAX_FAILURE_CHARS));
            [
                format_code(&location),
                Vec::from_iter(statements).join("<br>"),
            ]
        };
        let format_diagnostic =
            |it: &Diagnostic| format_failure(format_location(&it.file, it.line), vec![&it.message]);
        let refusals = self
            .iter_failed_rows()
            .map(|row| format_failure(row.format_location(), row.list_statements()));
        let failures = self.errors.iter().map(format_diagnostic).chain(refusals);
        let failures = failures.chain(self.get_limit_failures().iter().map(format_diagnostic));
        text += &format_table("Why it fails", ["Where", "Cause"], failures);

        let to_review = self.iter_rows_to_review().map(|row| {
            let [action, id, detail, location] = format_cells(row);
            let justification = row.exception.as_ref().map(|exception| {
                let texts = [&exception.owner, &exception.ticket, &exception.reason];
                texts.map(|text| format_code(text)).join(", ")
            });
            [
                format!("**{action}**"),
                id,
                detail,
                justification.unwrap_or_default(),
                location,
            ]
        });
        let header = ["Change", "What", "How", "Owner, ticket, reason", "Where"];
        text += &format_table("To review", header, to_review);

        let others = self
            .rows
            .iter()
            .filter(|row| !row.needs_review)
            .map(format_cells);
        text += &format_table("Other changes", ["Change", "What", "How", "Where"], others);
        for (title, column, debts) in [
            ("Teams", "Team", &self.debts.teams),
            ("Clusters", "Cluster", &self.debts.clusters),
        ] {
            let changed = debts.iter().filter(|debt| debt.before != debt.after);
            let rows = changed.map(|debt| {
                [
                    format_code(debt.get_name()),
                    format!("{} → {}", debt.before, debt.after),
                    format_limit(debt.limit),
                ]
            });
            text += &format_table(title, [column, "Debt", "Limit"], rows);
        }
        text + &format_notes(&self.notes)
    }
}

fn format_cells(row: &ChangeRow) -> [String; 4] {
    let parts: Vec<_> = row
        .detail
        .split("; ")
        .filter(|part| !part.is_empty())
        .map(format_code)
        .collect();
    [
        row.action.to_string(),
        format_code(&row.id),
        parts.join("<br>"),
        format_code(&row.format_location()),
    ]
}
