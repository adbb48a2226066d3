//! The HTML page of a `HistoryReport`.

use std::cmp::Reverse;

use askama::Template;
use chrono::Datelike;

use super::{AgeRow, HistoryReport};
use crate::{
    dashboard::{
        bar_chart::{Bar, BarChart, LabelVisibility, Segment},
        html::{CONTENT_SECURITY_POLICY, STYLE},
    },
    ledger::entry::ExpiryState,
};

const MAX_CHART_MONTHS: usize = 36;
/// On a wide screen. A narrow one shows every second label.
const MAX_CHART_LABELS: usize = 12;
const MAX_RENEWED_ROWS: usize = 10;

#[derive(Template)]
#[template(path = "history.html")]
pub(super) struct HistoryPage<'a> {
    pub history: &'a HistoryReport,
    pub shows_commits: bool,
}

impl HistoryPage<'_> {
    fn build_chart(&self) -> BarChart {
        let months = &self.history.months;
        let months = &months[months.len().saturating_sub(MAX_CHART_MONTHS)..];
        let label_interval = months.len().div_ceil(MAX_CHART_LABELS);
        let mut bars = Vec::new();
        let mut last_year = None;
        for (index, row) in months.iter().enumerate() {
            // Counted from the last month, which therefore always has a label.
            let label_visibility = match (months.len() - 1 - index) % (2 * label_interval) {
                0 => LabelVisibility::Always,
                offset if offset == label_interval => LabelVisibility::WideScreen,
                _ => LabelVisibility::Never,
            };
            let year = row.month.year();
            let starts_year = label_visibility == LabelVisibility::Always
                && last_year.replace(year) != Some(year);
            bars.push(Bar {
                segments: vec![Segment {
                    state: ExpiryState::Ok,
                    count: row.lines,
                    tooltip: format!("{}: {}", row.format_month(), row.lines),
                }],
                label: row.month.format("%b").to_string(),
                year: starts_year
                    .then_some(year)
                    .map_or_default(|it| it.to_string()),
                label_visibility,
            });
        }
        let trend = self.history.compute_trend();
        BarChart {
            description: format!("Ledger lines by month. {}: {}", trend.word, trend.detail),
            max_bar_height: 146,
            min_slot_count: MAX_CHART_LABELS,
            shows_zero_totals: true,
            bars,
        }
    }

    fn count_renewed(&self) -> usize {
        let lines = self.history.lines.iter();
        lines.filter(|row| row.renewals > 0).count()
    }

    /// Among rows with equal renewals, the oldest comes first.
    fn list_most_renewed(&self) -> Vec<&AgeRow> {
        let mut rows = Vec::from_iter(self.history.lines.iter().filter(|row| row.renewals > 0));
        rows.sort_by_key(|row| Reverse(row.renewals));
        rows.truncate(MAX_RENEWED_ROWS);
        rows
    }

    fn get_percent_of_oldest(&self, row: &AgeRow) -> usize {
        let oldest = self.history.lines.first().map_or(0, |row| row.age_days);
        (row.age_days * 100).div_ceil(oldest.max(1))
    }
}
