#![no_main]

use std::io::Cursor;

use polexc::{
    gitops::manifests::{self, HookPolicy, ReadOptions, Stream},
    workload::judged_kinds::JudgedKinds,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = ReadOptions {
        trial: None,
        kinds: &JudgedKinds::default(),
        keeps_documents: true,
        keeps_data: true,
        hooks: HookPolicy::WarnOnTests,
    };
    let stream = Stream::from_output(Cursor::new(bytes.to_vec()));
    let parsed = manifests::read_stream("f", stream, options);
    assert_eq!(parsed.workloads.len(), parsed.documents.len());
});
