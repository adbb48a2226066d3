//! The manifests, settings and ledger of a company: 300 namespaces, 40 teams, 1,000 lines and 1,000
//! unmanaged violations.

use chrono::{Days, NaiveDate};
use serde_json::json;

use super::{
    objects::{build_deployment, format_yaml_stream},
    server::Server,
    workdir::Workdir,
};

const NAMESPACE_COUNT: usize = 300;
const TEAM_COUNT: usize = 40;
/// The number of unmanaged violations in `ns-0`.
pub const NS_0_VIOLATION_COUNT: usize = 134;

/// `ns-N` belongs to `team-M`, where M is N modulo 40. Ten lines are expired on the server's date.
pub fn serve_company() -> (Workdir, Server) {
    let dir = Workdir::new();
    let first_expiry: NaiveDate = "2026-08-22".parse().unwrap();
    let mut ledger = String::new();
    let mut objects = Vec::new();
    for index in 0..1000 {
        let namespace_index = index % NAMESPACE_COUNT;
        let team = namespace_index % TEAM_COUNT;
        let expires = first_expiry + Days::new(index as u64);
        ledger += &format!(
            "ns-{namespace_index}|old-{index}|team-{team}|{expires}|OPS-{index}|vendor ships only latest\n"
        );
        objects.push(build_deployment(
            &format!("ns-{namespace_index}"),
            &format!("old-{index}"),
            &format!("vendor.example/legacy-{index}:latest"),
        ));
        let namespace_index = if index < NS_0_VIOLATION_COUNT {
            0
        } else {
            1 + index % (NAMESPACE_COUNT - 1)
        };
        objects.push(build_deployment(
            &format!("ns-{namespace_index}"),
            &format!("new-{index}"),
            &format!("registry.example/app-{index}:latest"),
        ));
    }
    let build_team = |team| {
        let namespace_indexes = (team..NAMESPACE_COUNT).step_by(TEAM_COUNT);
        let namespaces: Vec<_> = namespace_indexes
            .map(|namespace_index| format!("ns-{namespace_index}"))
            .collect();
        (
            format!("team-{team}"),
            json!({"namespaces": namespaces, "limit": 60}),
        )
    };
    let teams: serde_json::Map<_, _> = (0..TEAM_COUNT).map(build_team).collect();
    dir.write(
        "polexc.yaml",
        json!({"limit": 2000, "teams": teams}).to_string(),
    );
    dir.write("exceptions.txt", ledger);
    dir.write("all.yaml", format_yaml_stream(&objects));
    let server = Server::start(&dir, "--from all.yaml --date 2026-09-01");
    (dir, server)
}
