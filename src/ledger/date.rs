//! Parses dates in common manual and spreadsheet formats, and rejects ambiguous ones.

use chrono::{Datelike, NaiveDate};

use crate::util::text::quote_text;

const FORMATS: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d. %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%Y-%B-%d",
    "%Y %B %d",
    "%A, %B %d, %Y",
];

pub fn parse_date(text: &str) -> Result<NaiveDate, String> {
    let text = text.trim();
    let parsed = FORMATS
        .iter()
        .filter_map(|format| NaiveDate::parse_and_remainder(text, format).ok())
        .filter(|(date, _)| (1000..=9999).contains(&date.year()))
        .find(|(_, remainder)| remainder.is_empty() || remainder.starts_with([' ', 'T']));
    let message = match parsed {
        Some((date, remainder))
            if remainder.is_empty() || is_midnight_utc(remainder[1..].trim()) =>
        {
            return Ok(date);
        }
        Some(_) => "has more than a date (a line lasts through its whole day, UTC)",
        None if is_all_numbers_without_leading_year(text) => {
            "is ambiguous: day, month and year could be in any order"
        }
        None => "is not a calendar date",
    };
    Err(format!(
        "{} {message}; write it as YYYY-MM-DD",
        quote_text(text)
    ))
}

fn is_midnight_utc(time: &str) -> bool {
    let time = ["Z", "UTC", "+00:00", "+0000"]
        .iter()
        .find_map(|zone| time.strip_suffix(zone))
        .unwrap_or(time)
        .trim();
    let zeros = match time.strip_suffix("AM") {
        Some(twelve_hour) => twelve_hour.trim().strip_prefix("12").unwrap_or_default(),
        None => time,
    };
    zeros.contains(":00") && zeros.chars().all(|c| "0:.".contains(c))
}

fn is_all_numbers_without_leading_year(text: &str) -> bool {
    let parts: Vec<_> = text
        .split(' ')
        .next()
        .unwrap_or_default()
        .split(['/', '.', '-'])
        .collect();
    parts.len() == 3 && parts[0].len() <= 2 && parts.iter().all(|part| part.parse::<u16>().is_ok())
}
