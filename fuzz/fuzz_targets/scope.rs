#![no_main]

use polexc::{ledger::scope::Scope, workload::names::is_dns_label};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(scope) = Scope::parse("f", bytes) else {
        return;
    };
    assert!(!scope.entries().is_empty());
    for (index, entry) in scope.entries().iter().enumerate() {
        if let Some(name) = entry.namespaces.as_exact() {
            assert!(is_dns_label(name), "{name:?}");
            let cluster = entry.cluster.as_deref();
            assert_eq!(
                scope.find_index(cluster, name, false),
                Some(index),
                "{name}"
            );
        }
    }
});
