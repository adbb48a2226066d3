//! The apiserver client, lists, watches and cache.

pub mod authorization;
pub mod client;
pub mod connection_limiter;
pub mod events;
pub mod health;
pub mod install;
mod kubeconfig;
pub mod labels;
pub mod lease;
mod list;
mod object_name;
pub mod object_watch;
pub mod policy_reports;
pub mod readers;
mod revisions;
mod snapshot;
pub mod store;
mod thaw;
mod transport;
mod watch;
pub mod watches;
pub mod wire;

pub use self::client::{Cluster, ClusterError, FIELD_MANAGER, get_own_namespace};
pub use self::object_name::ObjectName;
