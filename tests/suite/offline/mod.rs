//! Tests that need no cluster.

mod ages;
mod check;
mod cli;
mod cluster_limits;
mod counting;
mod dashboard;
mod diff;
mod docs;
mod example;
mod file_writes;
pub mod generators;
mod history;
mod http;
mod layers;
mod ledger;
mod limits;
mod manifest_reload;
mod pin;
mod properties;
mod rendering;
mod reports;
mod repository;
mod retire;
mod settings;
mod snapshot;
mod teams;
mod verdict;
