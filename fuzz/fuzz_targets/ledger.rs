#![no_main]

use chrono::NaiveDate;
use polexc::ledger::{Ledger, retire::retire_entries};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (Ok(ledger), Ok(text)) = (Ledger::parse("f", bytes), str::from_utf8(bytes)) else {
        return;
    };
    let Some((first, others)) = ledger.entries().split_first() else {
        return;
    };
    let remaining = Ledger::parse(
        "f",
        retire_entries(text, "", &[first], NaiveDate::MIN)
            .ledger
            .as_bytes(),
    );
    let remaining = remaining.expect("retiring a line leaves a valid ledger");
    assert!(
        remaining
            .entries()
            .iter()
            .map(|entry| entry.format_summary())
            .eq(others.iter().map(|entry| entry.format_summary()))
    );
});
