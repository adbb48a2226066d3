//! The name of a namespaced object, as passed in flags.

use std::{fmt, str::FromStr};

use crate::{
    util::text::quote_text,
    workload::names::{is_dns_label, is_object_name},
};

/// `NAMESPACE/NAME`.
#[derive(Debug, Clone)]
pub struct ObjectName {
    pub namespace: String,
    pub name: String,
}

/// The text is not a valid [`ObjectName`].
#[derive(Debug, thiserror::Error)]
#[error("{} is not NAMESPACE/NAME", quote_text(.0))]
pub struct InvalidObjectName(String);

impl FromStr for ObjectName {
    type Err = InvalidObjectName;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text
            .split_once('/')
            .filter(|(namespace, name)| is_dns_label(namespace) && is_object_name(name));
        let (namespace, name) = parts.ok_or_else(|| InvalidObjectName(text.to_owned()))?;
        Ok(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
