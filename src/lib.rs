//! polexc rejects floating container images in a Kubernetes cluster, with a ledger of exceptions
//! that expire.
//!
//! Modules form layers that import in one direction only. docs/architecture.md lists them.

pub mod admission;
pub mod cache;
pub mod cli;
pub mod commands;
pub mod config;
pub mod dashboard;
pub mod fetch;
pub mod git;
pub mod gitops;
pub mod image;
pub mod kubernetes;
pub mod ledger;
pub mod policy;
pub mod registry;
pub mod report;
pub mod server;
pub mod util;
pub mod violations;
pub mod workload;
pub mod yaml;
