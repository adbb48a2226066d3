//! A ledger that is a directory, with a file for each team.

use super::snapshot::{assert_output, assert_outputs};
use crate::support::{
    EMPTY_LEDGER, assert_contains_all, format_active_entry, format_entry,
    objects::{build_deployment, format_yaml_stream},
    server::Server,
    workdir::Workdir,
};

const SETTINGS: &str = "
limit: 10
teams:
  shop: {namespaces: [shop, 'shop-*'], limit: 1}
  pay: {namespaces: [pay, shop-pay], limit: 5}
  platform: {namespaces: ['*']}
";

/// A floating workload in each of four namespaces, and no ledger yet.
fn create_company() -> Workdir {
    let dir = Workdir::new();
    dir.write("polexc.yaml", SETTINGS);
    let namespaces = ["shop", "shop-eu", "shop-pay", "tools"];
    let objects = namespaces.map(|namespace| build_deployment(namespace, "web", "app"));
    dir.write("apps.yaml", format_yaml_stream(&objects));
    dir
}

fn create_company_with_ledgers(shop_ledger: &str, pay_ledger: &str) -> Workdir {
    let dir = create_company();
    dir.write("exceptions/shop.txt", shop_ledger);
    dir.write("exceptions/pay.txt", pay_ledger);
    dir.write("exceptions/platform.txt", EMPTY_LEDGER);
    dir
}

#[test]
fn each_team_has_its_own_debt_limit() {
    let dir = create_company_with_ledgers(
        &format_active_entry("shop", "web"),
        &format_active_entry("shop-pay", "web"),
    );
    let cases = [
        ("debt", 1),
        ("debt --team shop", 1),
        ("debt --team shop --limit 2", 0),
        ("debt --team pay", 0),
    ];
    assert_outputs!(cases.map(|(arguments, exit_code)| {
        (
            arguments,
            dir.run_polexc(&format!("{arguments} --from apps.yaml"))
                .assert_exit_code(exit_code),
        )
    }));
}

#[test]
fn scan_and_expiry_filter_by_team() {
    let dir = create_company_with_ledgers(
        &format_active_entry("shop", "web"),
        &format_active_entry("shop-pay", "web"),
    );
    assert_eq!(
        dir.run_polexc("scan --team platform --from apps.yaml")
            .assert_success(),
        "tools 1 0 1\n"
    );
    assert_eq!(
        dir.run_polexc("expiry --team pay").assert_success(),
        "OK shop-pay/web 2999-01-01 team-a OPS-1\n"
    );
}

#[test]
fn an_unknown_team_is_an_error_that_lists_the_teams() {
    let dir = create_company_with_ledgers(EMPTY_LEDGER, EMPTY_LEDGER);
    assert_output!(
        dir.run_polexc("debt --team shpo --from apps.yaml")
            .assert_exit_code(2)
    );
}

#[test]
fn the_server_reports_and_labels_by_team() {
    let dir = create_company_with_ledgers(
        &format_active_entry("shop", "web"),
        &format_active_entry("shop-pay", "web"),
    );
    let server = Server::start(&dir, "--from apps.yaml");
    let get_route = |path| server.http.get(path);
    assert_contains_all(&get_route("/debt").assert_status(409), &["DEBT 4\n"]);
    assert_contains_all(
        &get_route("/debt?team=shop").assert_status(409),
        &["DEBT 2\n"],
    );
    assert_contains_all(
        &get_route("/debt?team=pay").assert_status(200),
        &["DEBT 1\n"],
    );
    assert_eq!(
        get_route("/scan?team=platform").assert_status(200),
        "tools 1 0 1\n"
    );
    assert_eq!(get_route("/expiry?team=platform").assert_status(200), "");
    assert_contains_all(
        &get_route("/debt?team=shpo").assert_status(400),
        &["pay", "platform", "shop"],
    );
    assert_contains_all(
        &get_route("/metrics").assert_status(200),
        &[
            "polexc_violations{namespace=\"shop-eu\",status=\"unmanaged\",team=\"shop\"} 1\n",
            "{namespace=\"shop-pay\",workload=\"web\",owner=\"team-a\",ticket=\"OPS-1\",team=\"pay\"}",
            "polexc_team_debt{team=\"shop\"} 2\n",
            "polexc_team_debt_limit{team=\"shop\"} 1\n",
        ],
    );
}

#[test]
fn init_writes_each_draft_to_its_teams_file() {
    let dir = create_company();
    let init = "init --write --ticket OPS-1 --from apps.yaml --date 2026-10-01";
    let commands = [init, "lint --from apps.yaml --date 2026-10-01", init];
    assert_outputs!(
        commands.map(|arguments| (arguments, dir.run_polexc(arguments).assert_exit_code(0)))
    );
    for (team, namespace) in [
        ("shop", "shop"),
        ("shop", "shop-eu"),
        ("pay", "shop-pay"),
        ("platform", "tools"),
    ] {
        assert_contains_all(
            &dir.read(&format!("exceptions/{team}.txt")),
            &[&format!("\n{namespace}|deployment/web@app|{team}|")],
        );
    }
}

#[test]
fn retire_writes_one_retired_file_per_team() {
    let kept = format_active_entry("shop", "web");
    let shop_expired = format_entry("shop-eu", "web", "2020-01-01");
    let pay_expired = format_entry("pay", "api", "2020-01-01");
    let dir = create_company_with_ledgers(&format!("{kept}{shop_expired}"), &pay_expired);
    let commands = ["retire --expired", "retire pay/api", "expiry"];
    assert_outputs!(
        commands.map(|arguments| (arguments, dir.run_polexc(arguments).assert_exit_code(0)))
    );
    assert_eq!(dir.read("exceptions/shop.txt"), kept);
    assert_contains_all(&dir.read("exceptions/retired/shop.txt"), &[&shop_expired]);
    assert_contains_all(&dir.read("exceptions/retired/pay.txt"), &[&pay_expired]);
}

#[test]
fn a_file_may_name_only_its_own_teams_namespaces() {
    let dir = create_company_with_ledgers(
        &(format_active_entry("shop", "web") + &format_active_entry("shop-pay", "web")),
        EMPTY_LEDGER,
    );
    assert_outputs!([
        ("lint", dir.run_polexc("lint").assert_exit_code(1)),
        ("values", dir.run_polexc("values").assert_exit_code(2))
    ]);
}

#[test]
fn a_namespace_pattern_matches_only_namespaces_of_the_same_team() {
    let dir = create_company_with_ledgers(
        &format_active_entry("shop-*", "deployment/web@app"),
        EMPTY_LEDGER,
    );
    assert_eq!(
        dir.run_polexc("scan --from apps.yaml --namespace 'shop-*'")
            .assert_success(),
        "shop-eu 1 1 0\nshop-pay 1 0 1\n"
    );
}

#[test]
fn lint_rejects_a_file_name_that_is_not_a_config_map_key() {
    let dir = Workdir::new();
    dir.write("exceptions/Shop_EU.txt", EMPTY_LEDGER);
    dir.run_polexc("lint").assert_success();
    dir.write("exceptions/shop copy.txt", EMPTY_LEDGER);
    assert_output!(dir.run_polexc("lint").assert_exit_code(1));
}

#[test]
fn moving_a_ledger_and_its_retired_file_into_a_directory_keeps_the_debt() {
    let dir = Workdir::with_lab();
    dir.write(
        "retired.txt",
        "# retired 2026-08-01\n".to_owned() + &format_active_entry("polexc-legacy", "promo-web"),
    );
    let run_debt = || {
        dir.run_polexc("debt --from cluster.yaml --scope scope.txt --date 2026-10-01")
            .assert_exit_code(1)
            .stdout
    };
    let expected = "EXCEPTIONS 3\nEXPIRED 1\nDUE 1\nUNMANAGED 2\nDEBT 5\nGATE FAIL\n";
    assert_eq!(run_debt(), expected);
    assert_output!(
        dir.run_polexc("retire polexc-legacy/promo-web")
            .assert_exit_code(0)
    );
    dir.run_shell(
        "mkdir exceptions; mv exceptions.txt retired.txt exceptions; cp scope.txt exceptions",
    )
    .assert_success();
    assert_eq!(run_debt(), expected);
}
