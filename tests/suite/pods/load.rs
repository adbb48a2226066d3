//! Continuous dry-run requests, sent while a test disrupts the installation.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use super::node::{FLOATING_IMAGE, Node};
use crate::support::objects::*;

/// Runs `disrupt` during continuous exempt and violating dry runs. Returns the errors of failed webhook calls, and
/// panics on a wrong verdict.
pub fn run_under_load(node: &Node, disrupt: impl FnOnce()) -> Vec<String> {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_finished = AtomicBool::new(false);
    let send_requests = |name: &str| {
        let mut response_count = 0;
        let mut failed_calls = Vec::new();
        while !is_finished.load(Relaxed) {
            let response = node.dry_run_create(&build_deployment("shop", name, FLOATING_IMAGE));
            if response.body.contains("failed calling webhook") {
                failed_calls.push(response.body);
            } else {
                assert!(
                    if name == "web" {
                        response.is_success()
                    } else {
                        response.is_denied()
                    },
                    "{name}: {response:?}"
                );
                response_count += 1;
            }
            std::thread::sleep(Duration::from_millis(15));
        }
        assert!(response_count > 100, "only {response_count} dry runs");
        failed_calls
    };
    std::thread::scope(|scope| {
        let workers =
            ["web", "web", "other", "other"].map(|name| scope.spawn(move || send_requests(name)));
        let stop = StopOnDrop(&is_finished);
        disrupt();
        drop(stop);
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    })
}
