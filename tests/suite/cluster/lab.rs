//! The walkthrough in examples/lab/README.md, in its three variants.

use indoc::indoc;

use crate::support::{
    chart::{self, WEBHOOKS_PATH},
    control_plane::ControlPlane,
    lab::{install_lab, wait_for_probe},
    server::Server,
};

const PAY_GRANTS: &str = "GRANT polexc-pay/pay-batch OPS-2201\n";
const LEGACY_GRANTS: &str = indoc! {"
    GRANT polexc-legacy/billing-api OPS-2188
    GRANT polexc-legacy/report-gen OPS-2245
"};
const EXPIRED_ROW: &str = "EXPIRED polexc-pay/pay-batch 2026-09-10 team-pay OPS-2201\n";
const ACTIVE_ROWS: &str = indoc! {"
    DUE polexc-legacy/billing-api 2026-10-20 team-billing OPS-2188
    OK polexc-legacy/report-gen 2027-03-31 team-report OPS-2245
"};
const SCAN_ROWS: &str = indoc! {"
    polexc-pay 1 0 1
    polexc-legacy 3 2 1
    polexc-sandbox 1 0 1
"};
const DEBT_BEFORE: &str = indoc! {"
    EXCEPTIONS 3
    EXPIRED 1
    DUE 1
    UNMANAGED 2
    DEBT 5
    GATE FAIL
"};
const DEBT_AFTER: &str = indoc! {"
    EXCEPTIONS 2
    EXPIRED 0
    DUE 1
    UNMANAGED 3
    DEBT 5
    GATE OK
"};

fn run_step_1(plane: &ControlPlane, register: impl Fn(), unregister: impl Fn()) {
    register();
    wait_for_probe(plane, "pay", "pay-batch", false);
    unregister();
    wait_for_probe(plane, "pay", "pay-batch", true);
    wait_for_probe(plane, "legacy", "promo-web", true);
    register();
}

fn run_step_1_with_webhook(plane: &ControlPlane, server: &Server) {
    let unregister = || {
        _ = plane
            .api
            .send("DELETE", &format!("{WEBHOOKS_PATH}/polexc"), ())
            .assert_success()
    };
    run_step_1(
        plane,
        || plane.register_webhook(&chart::render_webhook(plane, server.port, "")),
        unregister,
    );
}

fn retire_twice(plane: &ControlPlane) {
    plane
        .run_polexc("retire --expired --date 2026-10-01")
        .assert_success();
    plane
        .run_polexc("retire --expired --date 2026-10-01")
        .assert_success();
    assert_eq!(
        plane
            .read("retired.txt")
            .matches("polexc-pay|pay-batch|")
            .count(),
        1
    );
}

#[track_caller]
fn run_apply(plane: &ControlPlane, arguments: &str) -> String {
    plane
        .run_polexc(&format!("apply exceptions.txt scope.txt {arguments}"))
        .assert_success()
}

fn assert_apply_is_idempotent(plane: &ControlPlane) {
    let list_resource_versions = || {
        plane
            .run_kubectl("get ns,events -A -o jsonpath={.items[*].metadata.resourceVersion}")
            .assert_success()
    };
    plane
        .run_kubectl("label ns polexc-legacy polexc.io/exempt-promo-web=MANUAL")
        .assert_success();
    let expected_first_apply =
        format!("{PAY_GRANTS}{LEGACY_GRANTS}REVOKE polexc-legacy/promo-web\n");
    assert_eq!(
        run_apply(plane, "--date 2026-09-01 --dry-run"),
        expected_first_apply
    );
    assert_eq!(run_apply(plane, "--date 2026-09-01"), expected_first_apply);
    let before = list_resource_versions();
    assert_eq!(
        run_apply(plane, "--date 2026-09-01"),
        format!("{PAY_GRANTS}{LEGACY_GRANTS}")
    );
    assert_eq!(list_resource_versions(), before);
}

fn run_steps_3_to_8_with_cli(plane: &ControlPlane) {
    assert_apply_is_idempotent(plane);
    wait_for_probe(plane, "legacy", "billing-api", true);
    wait_for_probe(plane, "pay", "pay-batch", true);
    wait_for_probe(plane, "legacy", "promo-web", false);
    let run_debt =
        |limit| plane.run_polexc(&format!("debt exceptions.txt scope.txt 2026-10-01 {limit}"));
    assert_eq!(
        plane
            .run_polexc("expiry exceptions.txt 2026-10-01")
            .assert_exit_code(1)
            .stdout,
        format!("{EXPIRED_ROW}{ACTIVE_ROWS}")
    );
    assert_eq!(run_debt(5).assert_exit_code(1).stdout, DEBT_BEFORE);

    retire_twice(plane);
    assert_eq!(
        run_apply(plane, "--date 2026-10-01"),
        format!("{LEGACY_GRANTS}REVOKE polexc-pay/pay-batch\n")
    );
    wait_for_probe(plane, "pay", "pay-batch", false);
    assert_eq!(
        plane
            .run_polexc("expiry exceptions.txt 2026-10-01")
            .assert_success(),
        ACTIVE_ROWS
    );
    assert_eq!(
        plane.run_polexc("scan scope.txt").assert_success(),
        SCAN_ROWS
    );
    assert_eq!(run_debt(5).assert_success(), DEBT_AFTER);
    assert_eq!(
        run_debt(4).assert_exit_code(1).stdout,
        DEBT_AFTER.replace("OK", "FAIL")
    );
}

#[test]
#[ignore = "needs a control plane"]
fn walkthrough_with_a_validating_admission_policy() {
    let plane = ControlPlane::start();
    install_lab(&plane);
    let run_kubectl = |verb: &str| {
        _ = plane
            .run_kubectl(&format!("{verb} -f policy.yaml -f binding.yaml"))
            .assert_success()
    };
    run_step_1(&plane, || run_kubectl("apply"), || run_kubectl("delete"));
    run_steps_3_to_8_with_cli(&plane);
}

#[test]
#[ignore = "needs a control plane"]
fn walkthrough_with_a_labels_only_server() {
    let plane = ControlPlane::acquire();
    install_lab(&plane);
    let server = Server::start(&plane, "--labels-only --scope scope.txt");
    run_step_1_with_webhook(&plane, &server);
    run_steps_3_to_8_with_cli(&plane);
    assert_eq!(server.http.get("/scan").assert_status(200), SCAN_ROWS);
    server.http.get("/expiry").assert_status(503);
    server.http.get("/debt").assert_status(503);
}

#[test]
#[ignore = "needs a control plane"]
fn walkthrough_with_the_sync_loop() {
    let plane = ControlPlane::acquire();
    install_lab(&plane);
    let server = plane.start_server(
        &plane.read("exceptions.txt"),
        "--scope scope.txt --date 2026-10-01",
    );
    run_step_1_with_webhook(&plane, &server);
    wait_for_probe(&plane, "pay", "pay-batch", false);
    plane
        .run_kubectl("label ns polexc-legacy polexc.io/exempt-promo-web=MANUAL")
        .assert_stderr_contains(&["grants nothing"])
        .assert_success();
    plane.wait_for_label("polexc-legacy", "exempt-promo-web", None);
    plane.wait_for_label("polexc-legacy", "exempt-billing-api", Some("OPS-2188"));
    assert_eq!(plane.get_label("polexc-pay", "exempt-pay-batch"), None);
    wait_for_probe(&plane, "legacy", "billing-api", true);
    wait_for_probe(&plane, "legacy", "promo-web", false);
    let get_report = |path: &str, status| server.http.get(path).assert_status(status);
    let get_debt =
        |limit, status| get_report(&format!("/debt?date=2026-10-01&limit={limit}"), status);
    assert_eq!(
        get_report("/expiry?date=2026-10-01", 409),
        format!("{EXPIRED_ROW}{ACTIVE_ROWS}")
    );
    assert_eq!(get_debt(5, 409), DEBT_BEFORE);

    retire_twice(&plane);
    server.wait_for_ledger(&plane.read("exceptions.txt"));
    assert_eq!(get_report("/expiry", 200), ACTIVE_ROWS);
    assert_eq!(get_report("/scan", 200), SCAN_ROWS);
    assert_eq!(get_debt(5, 200), DEBT_AFTER);
    assert_eq!(get_debt(4, 409), DEBT_AFTER.replace("OK", "FAIL"));
}
