//! `polexc check`: evaluates manifests as admission would evaluate their creation in an enforced
//! namespace.

mod checker;
pub mod github;
pub mod junit;
pub mod rule;
mod run;
pub mod sarif;
pub mod shared_workloads;
pub mod validation;

use std::{collections::HashMap, sync::Arc};

use serde::Serialize;
use strum::{EnumString, VariantNames};

use self::rule::{Level, Rule};
pub use self::{
    checker::Checker,
    run::{check_manifests, evaluate_result},
};
use crate::{
    gitops::unjudged::Unjudged,
    report::format::format_json,
    util::{
        diagnostic::{Diagnostic, Diagnostics},
        text::{escape_control_characters, format_list},
    },
};

const MAX_LISTED_DUPLICATES: usize = 3;

/// One violation or warning, with its file and line.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: usize,
    pub level: Level,
    pub rule: Rule,
    pub namespace: String,
    pub workload: String,
    pub container: String,
    pub image: String,
    pub message: String,
    /// Other workloads that get the same image from the same line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    /// The statements that `message` ends with.
    #[serde(skip)]
    pub remediations: Arc<[String]>,
    /// The index of the unit that produced the finding.
    #[serde(skip)]
    unit: usize,
}

/// The report of `polexc check`.
#[derive(Debug, Default, Serialize)]
pub struct CheckReport {
    pub workloads: usize,
    pub refused: usize,
    pub findings: Vec<Finding>,
    /// What could not be read or rendered.
    pub errors: Vec<Diagnostic>,
    /// The same for standard error: grouped, and with the renderers' messages.
    #[serde(skip)]
    pub private_errors: Option<Diagnostics>,
    pub unjudged: Unjudged,
}

impl CheckReport {
    /// Merges equal findings of different units, such as an image in a base of many overlays.
    pub fn merge_reports(unit_reports: Vec<Self>) -> Self {
        let mut merged = Self::default();
        let mut first_indexes = HashMap::new();
        for (unit, report) in unit_reports.into_iter().enumerate() {
            merged.workloads += report.workloads;
            merged.refused += report.refused;
            for finding in report.findings {
                let Finding {
                    file,
                    line,
                    rule,
                    level,
                    image,
                    container,
                    ..
                } = &finding;
                let key = format!("{file}:{line} {rule} {level} {container} {image}");
                let first = *first_indexes.entry(key).or_insert(merged.findings.len());
                match merged
                    .findings
                    .get_mut(first)
                    .filter(|first| first.unit != unit)
                {
                    Some(first) => first.add_duplicate(&finding),
                    None => merged.findings.push(Finding { unit, ..finding }),
                }
            }
        }
        for finding in merged
            .findings
            .iter_mut()
            .filter(|finding| !finding.also.is_empty())
        {
            let others = format_list(
                finding.also.iter().map(|id| escape_control_characters(id)),
                MAX_LISTED_DUPLICATES,
            );
            finding.message = format!("this line also serves {others}; {}", finding.message);
        }
        merged
    }
}

impl Finding {
    /// Returns `message` without its remediations.
    pub fn get_cause(&self) -> &str {
        self.message
            .trim_suffix(&self.remediations.join(" "))
            .trim_end()
    }

    fn add_duplicate(&mut self, duplicate: &Self) {
        let id = format!("{}/{}", duplicate.namespace, duplicate.workload);
        let is_same =
            (&duplicate.namespace, &duplicate.workload) == (&self.namespace, &self.workload);
        if !is_same && !self.also.contains(&id) {
            self.also.push(id);
        }
    }
}

/// The formats of `check`.
#[derive(Debug, Clone, Copy, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum CheckFormat {
    Text,
    Json,
    Sarif,
    Junit,
    Github,
}

impl CheckReport {
    pub fn format_report(&self, format: CheckFormat) -> String {
        match format {
            CheckFormat::Text => format_text(self),
            CheckFormat::Json => format_json(self),
            CheckFormat::Sarif => sarif::format_check_report(self),
            CheckFormat::Junit => junit::format_check_report(self),
            CheckFormat::Github => github::format_check_report(self),
        }
    }
}

fn format_text(report: &CheckReport) -> String {
    let findings = report.findings.iter();
    findings
        .map(|finding| {
            format!(
                "{}:{}: {}: {}\n",
                escape_control_characters(&finding.file),
                finding.line,
                finding.level,
                finding.message
            )
        })
        .collect()
}
