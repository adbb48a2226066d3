//! Namespaces and the labels that polexc reads and writes on them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use super::{
    managed_fields::deserialize_mode_ownership, metadata::Annotations, names::is_dns_label,
};
use crate::util::{
    pattern::NamePattern,
    text::{format_sha256, quote_text},
};

pub const LABEL_PREFIX: &str = "polexc.io/";
pub const ENFORCE_LABEL: &str = "polexc.io/enforce";
pub const EXEMPT_PREFIX: &str = "polexc.io/exempt-";
pub const MODES: &str = "on, warn, audit or off";
/// The length limit of a label's name segment and of its value.
const MAX_LABEL_CHARS: usize = 63;
const MAX_UNHASHED_NAME_CHARS: usize = MAX_LABEL_CHARS - "exempt-".len();
const HASH_DIGITS: usize = 8;

/// How violations are handled in a namespace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    On,
    Warn,
    Audit,
    Off,
}

/// A namespace's labels, by key.
pub type Labels = BTreeMap<String, String>;
/// The namespaces of a cluster, by name.
pub type Namespaces = BTreeMap<String, Arc<Namespace>>;

/// Deserializes from a Namespace's `metadata`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Namespace {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub deletion_timestamp: Option<String>,
    /// Only the labels with the prefix `polexc.io/`.
    #[serde(deserialize_with = "deserialize_labels")]
    pub labels: Labels,
    #[serde(
        rename = "annotations",
        deserialize_with = "deserialize_thaw_annotation"
    )]
    pub thaw_annotation: Option<String>,
    /// Whether polexc, and no other field manager, set the mode label.
    #[serde(
        rename = "managedFields",
        deserialize_with = "deserialize_mode_ownership"
    )]
    pub is_mode_managed: bool,
}

/// The API representation of a Namespace.
#[derive(Debug, Clone, Deserialize)]
pub struct NamespaceObject {
    pub metadata: Namespace,
}

fn deserialize_labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    // In a manifest, an unrelated label may have an unquoted numeric value.
    let labels = Option::<BTreeMap<String, serde_json::Value>>::deserialize(deserializer)?;
    let polexc_labels = labels
        .into_iter()
        .flatten()
        .filter(|(key, _)| key.starts_with(LABEL_PREFIX));
    polexc_labels
        .map(|(key, value)| Ok((key, String::deserialize(value).map_err(D::Error::custom)?)))
        .collect()
}

fn deserialize_thaw_annotation<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<String>, D::Error> {
    Ok(
        Option::<Annotations>::deserialize(deserializer)?
            .and_then(|annotations| annotations.thawed),
    )
}

impl Namespace {
    /// An invalid value counts as `on`, so that a typo cannot disable enforcement.
    pub fn get_labelled_mode(&self) -> Option<Mode> {
        self.labels
            .get(ENFORCE_LABEL)
            .map(|value| value.parse().unwrap_or(Mode::On))
    }

    pub fn from_name(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    /// The key of each exempt label, with the workload name in it.
    pub fn iter_exempt_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels
            .keys()
            .filter_map(|key| Some((key.as_str(), key.strip_prefix(EXEMPT_PREFIX)?)))
    }
}

pub fn parse_namespace(text: &str) -> Result<String, String> {
    let name = text.trim().to_ascii_lowercase();
    if is_dns_label(&name) {
        return Ok(name);
    }
    Err(format!(
        "{} is not a namespace name: up to 63 of a-z, 0-9 and -",
        quote_text(text)
    ))
}

/// Parses `NAME`, `PREFIX*` or `*`.
pub fn parse_namespaces_or_all(text: &str) -> Result<NamePattern, String> {
    let pattern = NamePattern::new(&text.trim().to_ascii_lowercase());
    if pattern.is_prefix && is_dns_label(&format!("{}0", pattern.stem)) {
        return Ok(pattern);
    }
    parse_namespace(text).map(|_| pattern)
}

/// Parses `NAME` or `PREFIX*`.
pub fn parse_namespaces(text: &str) -> Result<NamePattern, String> {
    let pattern = parse_namespaces_or_all(text)?;
    if pattern.matches_all() {
        return Err("a * needs a prefix before it here, as in pr-*".into());
    }
    Ok(pattern)
}

pub fn build_exempt_label(name: &str) -> String {
    if name.len() <= MAX_UNHASHED_NAME_CHARS {
        return format!("{EXEMPT_PREFIX}{name}");
    }
    let truncated_name: String = name
        .chars()
        .take(MAX_UNHASHED_NAME_CHARS - HASH_DIGITS - 1)
        .collect();
    format!(
        "{EXEMPT_PREFIX}{truncated_name}-{}",
        format_sha256(name, HASH_DIGITS)
    )
}

/// Converts `ticket` to a valid label value, because one invalid value fails the namespace's whole patch.
pub fn sanitize_label_value(ticket: &str) -> String {
    let is_non_alphanumeric = |c: char| !c.is_ascii_alphanumeric();
    let sanitized = ticket
        .trim_start_matches(is_non_alphanumeric)
        .chars()
        .take(MAX_LABEL_CHARS);
    let sanitized: String = sanitized
        .map(|c| {
            if is_non_alphanumeric(c) && !"._".contains(c) {
                '-'
            } else {
                c
            }
        })
        .collect();
    match sanitized.trim_end_matches(is_non_alphanumeric) {
        "" => format_sha256(ticket, HASH_DIGITS),
        value => value.to_owned(),
    }
}
