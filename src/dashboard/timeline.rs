//! The expiry chart: one bar for expired entries, one for each of 12 months, and one for later dates.

use chrono::{Datelike, Months, NaiveDate};

use super::bar_chart::{Bar, BarChart, LabelVisibility, Segment};
use crate::{ledger::entry::ExpiryState, report::expiry::EntryRow};

const MONTH_COUNT: usize = 12;
const BAR_COUNT: usize = MONTH_COUNT + 2;
const STATES: [ExpiryState; 3] = [ExpiryState::Expired, ExpiryState::Due, ExpiryState::Ok];

pub fn build_chart(entries: &[&EntryRow], date: NaiveDate) -> BarChart {
    let to_month_number = |date: NaiveDate| date.year() as usize * 12 + date.month0() as usize;
    let mut counts = [[0; STATES.len()]; BAR_COUNT];
    for entry in entries {
        let bar_index = match entry.state {
            ExpiryState::Expired => 0,
            _ => 1 + (to_month_number(entry.expires) - to_month_number(date)).min(MONTH_COUNT),
        };
        counts[bar_index][entry.state as usize] += 1;
    }
    let bars = counts.into_iter().enumerate().map(|(index, counts)| {
        let (label, year) = format_labels(index, date);
        let segments = STATES
            .into_iter()
            .zip(counts)
            .map(|(state, count)| Segment {
                state,
                count,
                tooltip: format!("{label}: {count} {state}"),
            });
        Bar {
            segments: segments.collect(),
            label,
            year,
            label_visibility: LabelVisibility::Always,
        }
    });
    BarChart {
        description: "Ledger lines by month of expiry; the table below lists them".into(),
        max_bar_height: 116,
        min_slot_count: BAR_COUNT,
        shows_zero_totals: false,
        bars: bars.collect(),
    }
}

fn format_labels(index: usize, date: NaiveDate) -> (String, String) {
    match index {
        0 => ("Past".into(), String::new()),
        1..=MONTH_COUNT => {
            let month = date + Months::new(index as u32 - 1);
            let year = (index == 1 || month.month() == 1).then(|| month.year().to_string());
            (month.format("%b").to_string(), year.unwrap_or_default())
        }
        _ => ("Later".into(), String::new()),
    }
}
