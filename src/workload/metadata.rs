//! The part of an object's metadata that polexc reads.

use chrono::DateTime;
use prost::Message;
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::list::{ListEntry, deserialize_relevant_entries};

pub const THAWED_ANNOTATION: &str = "polexc.io/thawed";
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// Decodes from JSON, YAML and protobuf. Protobuf encodes an absent string as an empty one.
#[derive(Clone, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[prost(string, optional, tag = "1")]
    pub name: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub generate_name: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub namespace: Option<String>,
    #[prost(string, optional, tag = "5")]
    pub uid: Option<String>,
    #[prost(string, optional, tag = "6")]
    pub resource_version: Option<String>,
    #[prost(message, optional, tag = "8")]
    pub creation_timestamp: Option<Time>,
    #[prost(message, optional, tag = "9")]
    pub deletion_timestamp: Option<Time>,
    #[prost(message, repeated, tag = "12")]
    #[serde(deserialize_with = "deserialize_annotations")]
    annotations: Vec<Annotation>,
    #[prost(message, repeated, tag = "13")]
    #[serde(deserialize_with = "deserialize_relevant_entries")]
    owner_references: Vec<OwnerReference>,
}

impl Metadata {
    pub fn get_thaw_annotation(&self) -> Option<&str> {
        self.get_annotation(THAWED_ANNOTATION)
    }

    /// Whether the kubelet marked the object as the mirror of a static Pod.
    pub fn is_mirror(&self) -> bool {
        self.get_annotation(MIRROR_ANNOTATION).is_some()
    }

    fn get_annotation(&self, key: &str) -> Option<&str> {
        let mut annotations = self.annotations.iter();
        Some(&annotations.find(|annotation| annotation.key == key)?.value)
    }

    pub fn find_controller(&self) -> Option<&OwnerReference> {
        self.owner_references
            .iter()
            .find(|reference| reference.is_relevant())
    }
}

/// A Unix timestamp in seconds.
#[derive(Clone, Copy, Deserialize, Message)]
#[serde(from = "String")]
pub struct Time {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
}

impl From<String> for Time {
    fn from(text: String) -> Self {
        Self {
            seconds: DateTime::parse_from_rfc3339(&text).map_or(0, |time| time.timestamp()),
        }
    }
}

#[derive(Clone, Message)]
struct Annotation {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

/// The annotations that polexc reads.
#[derive(Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "polexc.io/thawed")]
    pub thawed: Option<String>,
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<IgnoredAny>,
}

fn deserialize_annotations<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Annotation>, D::Error> {
    let Annotations { thawed, mirror } = Option::deserialize(deserializer)?.unwrap_or_default();
    let values = [
        (THAWED_ANNOTATION, thawed),
        (MIRROR_ANNOTATION, mirror.map(|_| String::new())),
    ];
    let to_annotation = |(key, value): (&str, Option<String>)| {
        Some(Annotation {
            value: value?,
            key: key.into(),
        })
    };
    Ok(values.into_iter().filter_map(to_annotation).collect())
}

/// An unverified reference from an object to its owner.
#[derive(Clone, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, optional, tag = "4")]
    pub uid: Option<String>,
    #[prost(string, tag = "5")]
    pub api_version: String,
    #[prost(bool, optional, tag = "6")]
    controller: Option<bool>,
}

impl ListEntry for OwnerReference {
    fn is_relevant(&self) -> bool {
        self.controller == Some(true)
    }
}
