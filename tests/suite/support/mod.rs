//! The harness, shared by the tests and the benchmark.

pub mod argocd;
pub mod chart;
pub mod company;
pub mod control_plane;
pub mod custom;
pub mod flux;
pub mod git;
pub mod git_server;
pub mod gitops_example;
pub mod http;
pub mod http_server;
pub mod lab;
pub mod mesh;
pub mod objects;
pub mod oci_registry;
pub mod pool;
pub mod process;
pub mod proxy;
pub mod repository;
pub mod server;
pub mod workdir;

use std::time::{Duration, Instant};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// A ledger with no entries.
pub const EMPTY_LEDGER: &str = "# none\n";

/// Polls `condition`. The timeout is long because tests share their cores; the benchmark measures convergence time.
#[track_caller]
pub fn wait_until(description: &str, condition: impl FnMut() -> bool) {
    wait_until_with_timeout(40, description, condition);
}

#[track_caller]
pub fn wait_until_with_timeout(
    seconds: u64,
    description: &str,
    mut condition: impl FnMut() -> bool,
) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed().as_secs() < seconds,
            "timed out after {seconds} s waiting until: {description}"
        );
        std::thread::sleep(
            (start.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(250)),
        );
    }
}

#[track_caller]
pub fn assert_stays_true(seconds: u64, description: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed().as_secs() < seconds {
        assert!(
            condition(),
            "condition became false after {:?}: {description}",
            start.elapsed()
        );
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[track_caller]
pub fn assert_contains_all(text: &str, substrings: &[&str]) {
    for substring in substrings {
        assert!(text.contains(substring), "{substring:?} is not in:\n{text}");
    }
}

/// Formats a ledger entry with a fixed owner, ticket and reason.
pub fn format_entry(namespace: &str, workload: &str, expires: &str) -> String {
    format!("{namespace}|{workload}|team-a|{expires}|OPS-1|vendor ships only latest\n")
}

/// Formats a ledger entry that expires in 2999.
pub fn format_active_entry(namespace: &str, workload: &str) -> String {
    format_entry(namespace, workload, "2999-01-01")
}

/// Prepends a byte order mark. `encode_unit` selects the byte order.
pub fn encode_utf16(text: &str, encode_unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(encode_unit)
        .collect()
}
