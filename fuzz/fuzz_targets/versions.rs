#![no_main]

use polexc::fetch::{VersionRange, parse_version, select_version};

// The first line is a range, and the others are versions.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let Some(Ok(range)) = lines.next().map(str::parse::<VersionRange>) else {
        return;
    };
    let selected = select_version(&range, lines.clone()).and_then(parse_version);
    assert!(selected.iter().all(|it| range.matches(it)));
    for version in lines.filter_map(parse_version) {
        let is_below = |selected| version.cmp_precedence(selected).is_le();
        assert!(!range.matches(&version) || selected.as_ref().is_some_and(is_below));
        let exact: VersionRange = format!("={version}").parse().unwrap();
        assert!(exact.matches(&version), "{version}");
    }
});
