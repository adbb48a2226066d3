//! `polexc verify` against correct and misconfigured installations.

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::support::{
    assert_contains_all, chart, control_plane::ControlPlane, format_active_entry,
    process::free_port, server::Server, wait_until,
};

/// A server that enforces `shop`, which has two entries, and `strict`, which has the restricted Pod Security profile.
struct Installation {
    server: Server,
    plane: ControlPlane,
}

impl Installation {
    fn start() -> Self {
        let plane = ControlPlane::acquire();
        let server = plane.start_server(
            &(format_active_entry("shop", "web") + &format_active_entry("shop", "pod/run-*@app")),
            "",
        );

        plane.create_namespace("shop", "on");
        plane.create_namespace("strict", "on");
        plane
            .run_kubectl("label ns strict pod-security.kubernetes.io/enforce=restricted")
            .assert_success();
        plane.wait_for_label("shop", "exempt-web", Some("OPS-1"));
        Self { server, plane }
    }

    /// Registers the chart's webhooks with `edit` applied to the first, and waits for the expected result of `verify`.
    #[track_caller]
    fn assert_verify_result(&self, edit: impl Fn(&mut Value), exit_code: i32, expected: &str) {
        let Self { server, plane } = self;
        let mut webhook = chart::render_webhook(plane, server.port, "");
        edit(&mut webhook["webhooks"][0]);
        plane.register_webhook(&webhook);
        wait_until(expected, || {
            let output = plane.run_polexc("verify");
            output.exit_code == exit_code && output.stdout.contains(expected)
        });
        for namespace in ["shop", "strict"] {
            for kind in BuiltInKind::ALL {
                let objects = plane.list_objects(*kind, namespace);
                assert!(objects.is_empty(), "verify stored {objects:?}");
            }
        }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn fails_if_no_namespace_is_enforced() {
    let plane = ControlPlane::acquire();
    plane.write("exceptions.txt", format_active_entry("shop", "web"));
    plane
        .run_polexc("verify")
        .assert_exit_code(1)
        .assert_stderr_contains(&["nothing is enforced"]);
}

#[test]
#[ignore = "needs a control plane"]
fn reports_a_missing_webhook_configuration() {
    let installation = Installation::start();
    assert_contains_all(
        &installation
            .plane
            .run_polexc("verify")
            .assert_exit_code(1)
            .stdout,
        &["HOLE shop floating Pod: admitted: there is no webhook configuration"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn passes_a_correct_installation() {
    // Two probes for each of the 8 built-in kinds and the 5 installed default custom kinds, and two for the ledger of `shop`.
    Installation::start().assert_verify_result(
        |_| {},
        0,
        "OK shop 28 dry runs\nOK strict 26 dry runs\n",
    );
}

#[test]
#[ignore = "needs a control plane"]
fn reports_an_unlabelled_namespace() {
    let installation = Installation::start();
    installation.assert_verify_result(|_| {}, 0, "OK shop");
    let plane = &installation.plane;
    plane.create_namespace("unlabelled", "");
    plane.write("scope.txt", "unlabelled on\n");
    assert_contains_all(
        &plane
            .run_polexc("verify --scope scope.txt")
            .assert_exit_code(1)
            .stdout,
        &["label has not been written"],
    );
    assert!(
        !plane
            .run_polexc("verify -n unlabelled")
            .assert_exit_code(1)
            .assert_stderr_contains(&["not enforced: unlabelled"])
            .stderr
            .contains("nothing")
    );
}

#[test]
#[ignore = "needs a control plane"]
fn reports_a_missing_resource_or_operation() {
    let installation = Installation::start();
    installation.assert_verify_result(
        |entry| entry["rules"][1]["resources"] = json!(["jobs"]),
        1,
        "HOLE shop floating CronJob: admitted: cronjobs are missing",
    );
    installation.assert_verify_result(
        |entry| entry["rules"][1]["operations"] = json!(["CREATE"]),
        1,
        "UPDATE of jobs: missing",
    );
}

#[test]
#[ignore = "needs a control plane"]
fn reports_an_unreachable_webhook_by_its_failure_policy() {
    let installation = Installation::start();
    let unreachable_url = json!(format!("https://127.0.0.1:{}/validate", free_port()));
    installation.assert_verify_result(
        |entry| entry["clientConfig"]["url"] = unreachable_url.clone(),
        2,
        "UNPROVEN shop floating Job: refused by another admission check",
    );
    let fail_open = |entry: &mut Value| {
        entry["clientConfig"]["url"] = unreachable_url.clone();
        entry["failurePolicy"] = json!("Ignore");
    };
    installation.assert_verify_result(fail_open, 1, "failurePolicy: Ignore");
}

#[test]
#[ignore = "needs a control plane"]
fn reports_a_selector_that_exempts_a_whole_namespace() {
    let installation = Installation::start();
    let requirement = json!({"key": "polexc.io/exempt-web", "operator": "DoesNotExist"});
    installation.assert_verify_result(
        |entry| entry["namespaceSelector"]["matchExpressions"][0] = requirement.clone(),
        1,
        "HOLE shop neighbour of web: admitted: no entry's",
    );
    wait_until("only shop has a hole", || {
        let report = installation.plane.run_polexc("verify").stdout;
        report.contains("covers the whole namespace") && report.contains("OK strict")
    });
}

#[test]
#[ignore = "needs a control plane"]
fn probe_denied_by_another_admission_plugin_is_unproven() {
    let installation = Installation::start();
    installation
        .plane
        .run_kubectl("delete serviceaccount default -n strict")
        .assert_success();
    installation.assert_verify_result(|_| {}, 2, "UNPROVEN strict floating Pod");
}
