//! Validates values during deserialization, so that errors include a line number.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::Error};

use crate::{
    image::parse_tag,
    util::{pattern::NamePattern, text::quote_text},
    workload::{
        judged_kinds::JudgedKind,
        names::is_object_name,
        namespace::{parse_namespaces, parse_namespaces_or_all},
    },
};

fn deserialize_list<'de, D, Raw, T, E: std::fmt::Display>(
    input: D,
    validate: impl Fn(Raw) -> Result<T, E>,
) -> Result<Option<Vec<T>>, D::Error>
where
    D: Deserializer<'de>,
    Raw: Deserialize<'de>,
{
    let raw = Option::<Vec<Raw>>::deserialize(input)?;
    raw.map(|raw| raw.into_iter().map(validate).collect::<Result<_, _>>())
        .transpose()
        .map_err(D::Error::custom)
}

pub fn deserialize_tags<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Vec<String>>, D::Error> {
    deserialize_list(input, |text: String| parse_tag(&text))
}

pub fn deserialize_exclusions<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Vec<NamePattern>>, D::Error> {
    deserialize_list(input, |text: String| parse_namespaces(&text))
}

pub fn deserialize_namespaces<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Vec<NamePattern>, D::Error> {
    deserialize_list(input, |text: String| parse_namespaces_or_all(&text))
        .map(Option::unwrap_or_default)
}

pub fn deserialize_kinds<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Vec<JudgedKind>>, D::Error> {
    deserialize_list(input, |kind: JudgedKind| {
        kind.validate_names().map(|()| kind)
    })
}

/// Keys must be DNS names: a team name is used as a file name and a metric label, and a cluster name in ledger entries.
pub fn deserialize_named_map<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<BTreeMap<String, T>, D::Error> {
    let map = Option::<BTreeMap<String, T>>::deserialize(input)?.unwrap_or_default();
    match map.keys().find(|name| !is_object_name(name)) {
        Some(name) => Err(D::Error::custom(format!(
            "{} is not a name of a-z, 0-9, - and .",
            quote_text(name)
        ))),
        None => Ok(map),
    }
}
