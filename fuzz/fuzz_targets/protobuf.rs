#![no_main]

use polexc::workload::{kind::BuiltInKind, protobuf::decode_object};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for &kind in BuiltInKind::ALL {
        _ = decode_object(kind, bytes).map(|object| object.into_workload(kind));
    }
});
