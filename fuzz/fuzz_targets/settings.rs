#![no_main]

use polexc::{config::Settings, util::source_file::SourceFile};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let source = SourceFile {
        name: "f".into(),
        bytes: bytes.to_vec(),
    };
    let Ok(Settings {
        teams: Some(teams), ..
    }) = Settings::parse(&source)
    else {
        return;
    };
    // An exact namespace name takes precedence over the patterns of other teams.
    for (name, team) in teams.iter() {
        for namespace in team
            .namespaces
            .iter()
            .filter_map(|pattern| pattern.as_exact())
        {
            assert_eq!(
                teams
                    .find_by_namespace(namespace, false)
                    .map(|team_name| &**team_name),
                Some(name)
            );
        }
    }
});
