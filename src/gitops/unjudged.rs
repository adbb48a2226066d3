//! What a repository would deploy that polexc could not judge.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::util::text::{escape_control_characters, format_list};

const MAX_NAMED: usize = 3;

/// Why something was not judged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    UnresolvedImage,
    UnknownValue,
    NotApplied,
    Excluded,
}

impl Cause {
    fn get_heading(self) -> &'static str {
        match self {
            Self::UnresolvedImage => "images that a later step fills in",
            Self::UnknownValue => "values that are encrypted or only in the cluster",
            Self::NotApplied => "fields that polexc does not know",
            Self::Excluded => "excluded",
        }
    }
}

/// The names of what was not judged, by cause.
#[derive(Debug, Clone, Default)]
pub struct Unjudged(BTreeMap<Cause, BTreeSet<String>>);

impl Unjudged {
    pub fn add(&mut self, cause: Cause, name: impl Into<String>) {
        self.0.entry(cause).or_default().insert(name.into());
    }

    /// Without the exclusions, which the user requested.
    pub fn count(&self) -> usize {
        let included = self
            .0
            .iter()
            .filter(|(cause, _)| **cause != Cause::Excluded);
        included.map(|(_, names)| names.len()).sum()
    }

    /// One sentence for each cause.
    pub fn format_summary(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(cause, names)| {
            let sample = format_list(
                names.iter().map(|name| escape_control_characters(name)),
                MAX_NAMED,
            );
            format!(
                "not judged: {} ({}): {sample}",
                cause.get_heading(),
                names.len()
            )
        })
    }
}

impl Serialize for Unjudged {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let row = |(cause, names): (_, &BTreeSet<_>)| json!({"cause": cause, "count": names.len(), "items": names});
        serializer.collect_seq(self.0.iter().map(row))
    }
}
