//! The state of one cluster at one point in time.

use super::{inventory::Inventory, namespace::Namespaces};

/// The namespaces and workloads of a cluster or a set of manifests.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub namespaces: Namespaces,
    pub inventory: Inventory,
    /// One message for each judged kind that has a CRD but could not be listed.
    pub unread_kinds: Vec<String>,
    /// Messages about other data that could not be read.
    pub notes: Vec<String>,
}
