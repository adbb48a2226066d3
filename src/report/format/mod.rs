//! Report formats, one per file.

pub mod markdown;
pub mod policy_report;
pub mod table;
pub mod text;

use chrono::{DateTime, Utc};
use serde::Serialize;
use strum::{EnumString, VariantNames};

use self::table::TableLayout;
use super::{ReportQuery, expiry::Expiry, scan::Scan};
use crate::policy::Policy;

/// The formats that every report has.
#[derive(Debug, Clone, Copy, Default, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// The formats of a report that can also be rendered as a document.
#[derive(Debug, Clone, Copy, Default, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum DocumentFormat {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
}

/// The inputs of a debt report, for formats that show more than its figures.
pub struct ReportContext<'a> {
    pub policy: &'a Policy,
    pub query: &'a ReportQuery,
    /// Decides which thaws are active, independently of the report's date.
    pub now: DateTime<Utc>,
    /// Some remediations apply only to a cluster.
    pub is_from_manifests: bool,
}

impl From<Format> for DocumentFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => Self::Text,
            Format::Json => Self::Json,
        }
    }
}

pub fn format_json(report: &impl Serialize) -> String {
    serde_json::to_string(report).expect("reports have only string keys") + "\n"
}

impl Expiry<'_> {
    pub fn format_report(&self, format: Format, details: bool) -> String {
        match format {
            Format::Text => text::format_expiry(self, details, TableLayout::Plain),
            Format::Json => format_json(self),
        }
    }
}

impl Scan<'_> {
    pub fn format_report(&self, format: Format, details: bool) -> String {
        match format {
            Format::Text => text::format_scan(self, details, TableLayout::Plain),
            Format::Json => format_json(self),
        }
    }
}
