//! The kind and name that identify a workload in a ledger entry.

use std::{fmt, sync::Arc};

use serde::{Serialize, Serializer};

use super::kind::{BuiltInKind, get_api_group, is_custom_group};
use crate::util::text::truncate_text;

/// A built-in or custom workload kind.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum WorkloadKind {
    BuiltIn(BuiltInKind),
    Custom(Arc<CustomKind>),
}

/// The kind of a custom resource. Equality ignores the API version.
#[derive(Debug, Eq)]
pub struct CustomKind {
    api_version: String,
    name: String,
    lowercase_name: String,
}

impl CustomKind {
    fn get_group_and_name(&self) -> (&str, &str) {
        (get_api_group(&self.api_version), &self.name)
    }
}

impl PartialEq for CustomKind {
    fn eq(&self, other: &Self) -> bool {
        self.get_group_and_name() == other.get_group_and_name()
    }
}

impl std::hash::Hash for CustomKind {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.get_group_and_name().hash(state);
    }
}

/// The ledger form of `kind`: lower case, and singular if built in. A custom kind with a built-in name keeps its
/// `group`; otherwise an entry for a Deployment would cover any Pod that claims a custom owner of that kind name.
pub fn normalize_kind_name(kind: &str, group: &str) -> String {
    let lowercase_name = kind.to_ascii_lowercase();
    match BuiltInKind::from_alias(&lowercase_name) {
        Some(kind) if is_custom_group(group) => format!("{}.{group}", kind.lowercase_name()),
        Some(kind) => kind.lowercase_name().to_owned(),
        None => lowercase_name,
    }
}

impl WorkloadKind {
    /// Returns `None` for a built-in kind that is not a workload, such as the Node that owns a static Pod.
    pub fn from_api_version(api_version: &str, name: &str) -> Option<Self> {
        let group = get_api_group(api_version);
        if is_custom_group(group) {
            return Some(Self::new_custom(api_version, name));
        }
        BuiltInKind::from_group_and_name(group, name).map(Self::BuiltIn)
    }

    pub fn new_custom(api_version: &str, name: &str) -> Self {
        let lowercase_name = normalize_kind_name(name, get_api_group(api_version));
        Self::Custom(Arc::new(CustomKind {
            api_version: api_version.to_owned(),
            name: name.to_owned(),
            lowercase_name,
        }))
    }

    pub fn lowercase_name(&self) -> &str {
        match self {
            Self::BuiltIn(kind) => kind.lowercase_name(),
            Self::Custom(custom) => &custom.lowercase_name,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::BuiltIn(kind) => kind.name(),
            Self::Custom(custom) => &custom.name,
        }
    }

    pub fn api_version(&self) -> &str {
        match self {
            Self::BuiltIn(kind) => kind.api_version(),
            Self::Custom(custom) => &custom.api_version,
        }
    }

    pub fn group(&self) -> &str {
        get_api_group(self.api_version())
    }

    pub fn as_built_in(&self) -> Option<BuiltInKind> {
        match self {
            Self::BuiltIn(kind) => Some(*kind),
            Self::Custom(_) => None,
        }
    }

    pub fn is_built_in(&self) -> bool {
        self.as_built_in().is_some()
    }

    pub fn is_kind(&self, kind: BuiltInKind) -> bool {
        self.as_built_in() == Some(kind)
    }

    pub fn is_child(&self) -> bool {
        self.as_built_in().is_some_and(BuiltInKind::is_child)
    }
}

impl From<BuiltInKind> for WorkloadKind {
    fn from(kind: BuiltInKind) -> Self {
        Self::BuiltIn(kind)
    }
}

/// Identifies a workload within a namespace. Displayed as `kind/name`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub name: String,
}

impl Workload {
    pub fn new(kind: impl Into<WorkloadKind>, name: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            name: name.into(),
        }
    }

    /// A workload of the same kind, named `prefix` followed by `*`.
    pub fn to_prefix_pattern(&self, prefix: &str) -> Self {
        Self::new(self.kind.clone(), format!("{prefix}*"))
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}/{}",
            truncate_text(self.kind.lowercase_name(), 253),
            truncate_text(&self.name, 254)
        )
    }
}

impl Serialize for Workload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
