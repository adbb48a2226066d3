//! Kubernetes objects, reduced to the fields that the policy needs.

pub mod ancestry;
pub mod custom_object;
pub mod id;
pub mod inventory;
pub mod judged_kinds;
pub mod kind;
mod list;
pub mod managed_fields;
pub mod metadata;
pub mod names;
pub mod namespace;
pub mod object;
pub mod pod_spec;
pub mod protobuf;
pub mod search;
pub mod snapshot;
pub mod status;
pub mod update;
