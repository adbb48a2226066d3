use std::process::Command;

use polexc::fetch::{VersionRange, parse_version};

use super::Fixture;
use crate::support::http_server::{HttpServer, build_chart};

const VERSIONS: [&str; 16] = [
    "0.0.0",
    "0.0.3",
    "0.0.4",
    "0.2.3",
    "0.2.9",
    "0.3.0",
    "1.0.0",
    "1.2.0-rc.1",
    "1.2.0",
    "v1.2.3",
    "1.2.4+build",
    "1.2.5-beta",
    "1.3.0",
    "1.10",
    "2.0.0-alpha",
    "2.1.0",
];
const OPERATORS: [&str; 8] = ["", "!=", ">", "<", ">= ", "<=", "~", "^"];
const OPERANDS: [&str; 9] = [
    "*", "0", "0.0", "0.0.0", "0.0.3", "0.2.3", "1.x", "v1.2", "1.2.x-0",
];
const COMPOUND_RANGES: [&str; 7] = [
    "1.2.4",
    "1 - 1.2",
    "0.2.3 - 1.2.3",
    ">=1.0.0-0 <2",
    ">1, <2 || ~0.2",
    "~>1.2.3",
    "=<1.2.3",
];

#[test]
#[ignore = "needs helm"]
fn ranges_match_the_same_versions_as_helm() {
    let (fixture, server) = (Fixture::new(), HttpServer::start());
    for version in VERSIONS {
        server.add_chart("app", version, &build_chart("app", version, &[]));
    }
    let run_helm = |arguments: &[&str]| {
        let mut command = Command::new("helm");
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        let output = command
            .env("HOME", fixture.directory.path())
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "{arguments:?}: {output:?}");
        output.stdout
    };
    run_helm(&["repo", "add", "test", &server.url]);
    let simple_ranges = OPERATORS
        .iter()
        .flat_map(|operator| OPERANDS.map(|it| format!("{operator}{it}")));
    let mut differences = Vec::new();
    for text in simple_ranges.chain(COMPOUND_RANGES.map(Into::into)) {
        let output = run_helm(&[
            "search",
            "repo",
            "--versions",
            "--output=json",
            "--version",
            &text,
        ]);
        let rows: Vec<serde_json::Value> = serde_json::from_slice(&output).unwrap();
        let range: VersionRange = text.parse().unwrap();
        for version in VERSIONS {
            let expected = rows.iter().any(|row| row["version"] == version);
            if range.matches(&parse_version(version).unwrap()) != expected {
                differences.push(format!("{text} on {version}: expected {expected}"));
            }
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
