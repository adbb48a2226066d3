#![no_main]

use polexc::{
    image::normalize_repository,
    ledger::Ledger,
    policy::{ExemptionSource, Policy},
    workload::{id::Workload, kind::BuiltInKind},
};

libfuzzer_sys::fuzz_target!(|image: &str| {
    let policy = Policy {
        exemption_source: ExemptionSource::Ledger(Ledger::default().into()),
        ..Policy::default()
    };
    if !policy.config.floating_tags.is_floating(image) {
        return;
    }
    let web = Workload::new(BuiltInKind::POD, "web");
    let draft = policy.draft_entry(None, "shop", &web, [image]).unwrap();
    let line = draft.format_entry("owner", "2999-01-01", "T-1", "reason");
    let ledger = Ledger::parse("f", line.as_bytes()).expect("a draft is a valid line");
    let entry = ledger.iter_workload_entries("shop", &web).next();
    let pattern = &entry.expect("it names the workload").workload;
    assert!(
        pattern.matches_repository(&normalize_repository(image)),
        "{line}"
    );
});
