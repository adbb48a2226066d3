//! Scope lines that name a cluster.

use crate::support::{
    EMPTY_LEDGER, assert_contains_all, format_active_entry,
    objects::{build_deployment, format_yaml_stream},
    server::Server,
    workdir::Workdir,
};

/// Both clusters have a floating Deployment in each of `shop` and `pay`.
fn write_repository(scope: &str) -> Workdir {
    let dir = Workdir::new();
    dir.write(
        "polexc.yaml",
        "{scopePath: scope.txt, clusters: {prod: {from: [apps]}, staging: {from: [apps]}}}",
    );
    dir.write("scope.txt", scope);
    dir.write("exceptions.txt", EMPTY_LEDGER);
    let objects = ["shop", "pay"].map(|namespace| build_deployment(namespace, "web", "app"));
    dir.write("apps/all.yaml", format_yaml_stream(&objects));
    dir
}

const STAGED_SCOPE: &str = "shop warn\npay warn\nstaging/shop on\n";

#[test]
fn check_enforces_only_the_named_cluster() {
    let dir = write_repository(STAGED_SCOPE);
    dir.run_polexc("check --cluster-name prod").assert_success();
    dir.run_polexc("check --cluster-name staging")
        .assert_exit_code(1)
        .assert_stderr_contains(&["1 of 2 workloads"]);
    dir.run_polexc("check")
        .assert_exit_code(1)
        .assert_stderr_contains(&["1 of 4 workloads"]);
}

#[test]
fn the_server_enforces_only_the_lines_of_its_cluster() {
    let dir = write_repository(STAGED_SCOPE);
    for (cluster, is_admitted) in [("prod", true), ("staging", false)] {
        let server = Server::start(&dir, &format!("--from apps --cluster-name {cluster}"));
        assert_eq!(server.is_admitted("shop", "web"), is_admitted, "{cluster}");
    }
}

#[test]
fn reports_and_apply_use_the_scope_of_each_cluster() {
    let dir = write_repository("shop warn\nstaging/pay on\nprod/gone\ngone\n");
    assert_eq!(
        dir.run_polexc("scan --from apps").assert_success(),
        "prod/shop 1 0 1\nprod/gone 0 0 0\nstaging/shop 1 0 1\nstaging/pay 1 0 1\nstaging/gone 0 0 0\n"
    );
    let notes = dir
        .run_polexc("apply --from apps")
        .assert_exit_code(0)
        .stderr;
    assert_contains_all(&notes, &["staging/pay: set polexc.io/enforce=on"]);
    assert!(!notes.contains("prod/pay"), "{notes}");
}

#[test]
fn values_warns_about_scope_lines_without_a_cluster_name() {
    write_repository(STAGED_SCOPE)
        .run_polexc("values")
        .assert_stderr_contains(&["ignored 1 scope line for a named cluster"]);
}

#[test]
fn lint_checks_each_line_in_its_cluster() {
    let dir = write_repository(
        "staging/shop on\n# namespace mode\nstaging/pay\nstagng/shop on\nprod/gone\n",
    );
    let ledger = ["pay", "staging/pay", "prod/pay"]
        .map(|namespace| format_active_entry(namespace, "web"))
        .concat();
    dir.write("exceptions.txt", ledger);
    let output = dir.run_polexc("lint --from apps --max-days 999999");
    assert_eq!(
        output.assert_exit_code(1).stdout,
        "exceptions.txt:3: prod/pay/web is outside the scope; add pay to it\n\
         scope.txt: there is no cluster stagng; the clusters are prod, staging\n\
         scope.txt:1: this line is above the header, so it is a title; move it below the header\n\
         scope.txt: prod/gone is in the scope but missing from the cluster\n"
    );
}
