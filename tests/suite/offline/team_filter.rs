//! `--team` for the commands that are not reports.

use crate::support::{
    format_active_entry, format_entry,
    objects::{build_deployment, format_yaml_stream},
    workdir::Workdir,
};

fn write_teams() -> Workdir {
    let dir = Workdir::new();
    dir.write(
        "polexc.yaml",
        "teams: {shop: {namespaces: [shop, 'pr-*']}, pay: {namespaces: [pay]}}",
    );
    dir
}

#[test]
fn check_judges_only_the_namespaces_of_the_team() {
    let dir = write_teams();
    let objects = [
        ("shop", "app:1"),
        ("pr-1", "app:1"),
        ("pay", "app"),
        ("unowned", "app"),
    ]
    .map(|(namespace, image)| build_deployment(namespace, "web", image));
    dir.write("all.yaml", format_yaml_stream(&objects));
    for (team, exit_code, message) in [
        ("shop", 0, "2 workloads checked, none refused"),
        ("pay", 1, "1 of 1 workload would be refused"),
        ("shpo", 2, "the teams are pay, shop"),
    ] {
        dir.run_polexc(&format!("check . --team {team}"))
            .assert_exit_code(exit_code)
            .assert_stderr_contains(&[message]);
    }
    dir.write("broken/kustomization.yaml", "resources: [missing.yaml]");
    dir.run_polexc("check . --team shop").assert_exit_code(2);
}

#[test]
fn retire_changes_only_the_lines_of_the_team() {
    let dir = write_teams();
    let format_expired = |namespace| format_entry(namespace, "old", "2020-01-01");
    let remaining = format_expired("pay") + &format_active_entry("shop", "web");
    let ledger = format_expired("shop") + &remaining;
    dir.write("exceptions.txt", &ledger);
    for (arguments, message) in [
        ("--expired --team shpo", "the teams are pay, shop"),
        (
            "--expired pay/old --team shop",
            "pay/old is not a line of the team shop",
        ),
    ] {
        dir.run_polexc(&format!("retire {arguments}"))
            .assert_exit_code(2)
            .assert_stderr_contains(&[message]);
        assert_eq!(dir.read("exceptions.txt"), ledger);
    }
    assert_eq!(
        dir.run_polexc("retire --expired --team shop")
            .assert_success(),
        "RETIRE shop/old\n"
    );
    assert_eq!(dir.read("exceptions.txt"), remaining);
}
