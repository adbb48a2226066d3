//! `clusters.NAME.limit`.

use serde_json::json;

use crate::support::{
    assert_contains_all, format_active_entry,
    objects::{build_deployment, format_yaml_stream},
    server::Server,
    wait_until,
    workdir::Workdir,
};

/// The debt is 3 in prod, 4 in staging, and 5 in total.
fn write_repository(limit: usize, prod_limit: usize) -> Workdir {
    let dir = Workdir::new();
    write_settings(&dir, limit, prod_limit);
    let ledger = format_active_entry("shop", "web") + &format_active_entry("staging/shop", "debug");
    dir.write("exceptions.txt", ledger);
    for (cluster, names) in [
        ("prod", &["web", "shared", "batch"][..]),
        ("staging", &["web", "shared", "debug", "preview"]),
    ] {
        let objects: Vec<_> = names
            .iter()
            .map(|name| build_deployment("shop", name, "app"))
            .collect();
        dir.write(&format!("{cluster}/all.yaml"), format_yaml_stream(&objects));
    }
    dir
}

fn write_settings(dir: &Workdir, limit: usize, prod_limit: usize) {
    let clusters = json!({
        "prod": {"from": ["prod"], "limit": prod_limit},
        "staging": {"from": ["staging"]},
    });
    let settings = json!({"limit": limit, "clusters": clusters});
    dir.write("polexc.yaml", settings.to_string());
}

#[test]
fn each_cluster_is_compared_with_its_own_limit() {
    let command = "debt --from . --format json";
    write_repository(5, 3).run_polexc(command).assert_success();

    let dir = write_repository(5, 2);
    let report = dir.run_polexc(command).assert_exit_code(1).parse_json();
    assert_eq!(report["debt"], 5);
    assert_eq!(
        report["clusters"],
        json!([
            {"cluster": "prod", "debt": 3, "limit": 2},
            {"cluster": "staging", "debt": 4, "limit": null},
        ])
    );
    assert_eq!(
        report["failures"],
        json!(["the cluster prod has a debt of 3, over its limit of 2"])
    );
    for (flags, row) in [
        ("--details", "  CLUSTER prod 3, limit 2\n"),
        ("--format markdown", "| `prod` | 3 | 2 **over** |\n"),
    ] {
        let output = dir.run_polexc(&format!("debt --from . {flags}"));
        assert_contains_all(&output.stdout, &[row]);
    }
}

#[test]
fn a_report_on_one_cluster_uses_the_lower_limit() {
    for (limit, prod_limit, flags, expected_debt, expected_limit) in [
        (5, 2, "--cluster-name prod", 3, 2),
        (2, 9, "--cluster-name prod", 3, 2),
        (5, 2, "--cluster-name prod --limit 3", 3, 3),
        (5, 2, "--cluster-name staging", 4, 5),
    ] {
        let report = write_repository(limit, prod_limit)
            .run_polexc(&format!("debt --from . --format json {flags}"))
            .assert_exit_code(i32::from(expected_debt > expected_limit))
            .parse_json();
        assert_eq!(
            [&report["debt"], &report["limit"]],
            [expected_debt, expected_limit],
            "{flags}"
        );
    }
}

#[test]
fn the_server_reloads_the_limit_of_its_cluster() {
    let dir = write_repository(5, 2);
    let server = Server::start(&dir, "--from prod --cluster-name prod");
    server.http.get("/debt").assert_status(409);
    assert_eq!(server.get_metric("polexc_debt_limit"), Some(2.0));

    write_settings(&dir, 5, 3);
    wait_until("the server has the new limit", || {
        server.get_metric("polexc_debt_limit") == Some(3.0)
    });
    server.http.get("/debt").assert_status(200);
}

#[test]
fn values_has_the_limits_and_warns_without_a_cluster_name() {
    let dir = write_repository(5, 2);
    assert_eq!(
        dir.run_polexc("values --cluster-name prod").parse_json()["clusters"],
        json!({"prod": {"limit": 2}})
    );
    dir.run_polexc("values")
        .assert_stderr_contains(&["ignored the limits under clusters"]);
}
