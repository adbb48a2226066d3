//! The golden test of the output that needs a cluster. See `crate::golden`.

use std::collections::BTreeSet;

use indoc::indoc;
use serde_json::{Value, json};

use crate::{
    golden::{Golden, fixtures::*, redact::*, routes::send_review},
    support::{
        chart, control_plane::ControlPlane, custom::Crd, process::CommandOutput, server::Server,
        wait_until,
    },
};

const LEDGER: &str = indoc! {"
    eu/shop|exempt|team-a|2027-01-01|OPS-1|no fixed tag
    shop|due|team-a|2026-10-10|OPS-2|no fixed tag
    shop|expired|team-a|2026-09-01|OPS-3|no fixed tag
"};
const REPORTS_PATH: &str = "/apis/openreports.io/v1alpha1/reports";

fn run_polexc(plane: &ControlPlane, arguments: &str) -> CommandOutput {
    plane.run_polexc(&crate::golden::append_date(arguments, DATE))
}

fn get_namespace_labels(plane: &ControlPlane) -> String {
    let namespace = plane.api.get("/api/v1/namespaces/shop").parse_json();
    redact_json(&namespace["metadata"]["labels"].to_string())
}

fn record_apply(plane: &ControlPlane, golden: &mut Golden) {
    plane
        .set_label("shop", "exempt-stray", Some("OPS-9"))
        .assert_success();
    for (arguments, redact) in [
        (
            "apply --cluster-name eu --dry-run --format json",
            redact_json as fn(&str) -> String,
        ),
        ("apply --cluster-name eu", redact_rows),
    ] {
        golden.add_output(arguments, &run_polexc(plane, arguments), redact);
    }
    golden.add_section("labels after apply", &get_namespace_labels(plane));
}

/// Probe names are prose, and their number depends on the Kubernetes version, so only distinct rows are kept.
fn record_verify(plane: &ControlPlane, golden: &mut Golden, exit_code: i32) {
    wait_until(&format!("verify exits with {exit_code}"), || {
        run_polexc(plane, "verify").exit_code == exit_code
    });
    golden.add_output("verify", &run_polexc(plane, "verify"), |text| {
        let rows = replace_patterns(text, &[(r"^(\S+ \S+) .*$", "$1 [prose]")]);
        Vec::from_iter(BTreeSet::from_iter(rows.lines())).join("\n")
    });
    let arguments = "verify --format json";
    golden.add_output(arguments, &run_polexc(plane, arguments), |text| {
        let mut report: Value = serde_json::from_str(&redact_json(text)).unwrap();
        let trials = report["trials"].as_array_mut().unwrap();
        trials.sort_by_key(Value::to_string);
        trials.dedup();
        format!("{report:#}")
    });
}

fn record_policy_report(plane: &ControlPlane, golden: &mut Golden) {
    wait_until("the policy report exists", || {
        !plane.list_items(REPORTS_PATH).is_empty()
    });
    let mut report = plane.list_items(REPORTS_PATH).remove(0);
    let metadata = report["metadata"].as_object_mut().unwrap();
    metadata
        .retain(|key, _| ["name", "namespace", "labels", "annotations"].contains(&key.as_str()));
    let text = redact_json(&report.to_string());
    let rules = [
        (r#""seconds": \d+"#, r#""seconds": [number]"#),
        // The digest covers the messages.
        (r#"/digest": "[0-9a-f]{16}""#, r#"/digest": "[digest]""#),
    ];
    golden.add_section("policy report", &replace_patterns(&text, &rules));
}

fn record_events(plane: &ControlPlane, golden: &mut Golden) {
    let get_events = || -> BTreeSet<String> {
        let events = plane.list_items("/api/v1/events?fieldSelector=source=polexc");
        let format_event = |event: &Value| {
            let object = &event["involvedObject"];
            json!([
                event["reason"],
                event["type"],
                event["metadata"]["namespace"],
                object["kind"],
                object["name"]
            ])
            .to_string()
        };
        events.iter().map(format_event).collect()
    };
    wait_until("removing a label repeatedly makes it contested", || {
        plane.set_label("shop", "exempt-due", None).assert_success();
        get_events()
            .iter()
            .any(|event| event.contains("LabelsContested"))
    });
    wait_until("there are 6 distinct Events", || get_events().len() >= 6);
    golden.add_section("Events", &Vec::from_iter(get_events()).join("\n"));
}

fn record_cluster_metrics(server: &Server, golden: &mut Golden) {
    let exposition = server.http.get("/metrics").assert_status(200);
    let series: BTreeSet<_> = exposition
        .lines()
        .filter(|line| {
            ["leader", "last_sync", "contested", "watch_age"]
                .iter()
                .any(|name| line.starts_with(&format!("polexc_{name}")))
        })
        .map(|line| line.rsplit_once(' ').unwrap().0)
        .collect();
    golden.add_section("metrics", &Vec::from_iter(series).join("\n"));
}

fn record_ledger_reviews(plane: &ControlPlane, golden: &mut Golden) {
    let build_config_map = |ledger: &str| {
        let metadata = json!({"name": "ledger", "namespace": "polexc"});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"exceptions.txt": ledger}})
    };
    let valid = build_config_map("# no exceptions\n");
    plane
        .api
        .send_json("POST", "/api/v1/namespaces/polexc/configmaps", &valid)
        .assert_success();
    let server = Server::start(
        plane,
        "--config-map polexc/ledger --no-policy-reports --cluster-name eu",
    );
    for (title, config_map) in [
        ("valid ledger", valid),
        ("invalid ledger", build_config_map("invalid\n")),
    ] {
        golden.add_section(
            title,
            &send_review(
                &server,
                "/validate",
                &build_review(&config_map, None, "dev"),
            ),
        );
    }
}

fn record_thaw(plane: &ControlPlane, golden: &mut Golden) {
    let thaw = "thaw shop/deployment/unmanaged --ticket INC-1 --cluster-name eu";
    golden.add_output(thaw, &plane.run_polexc(thaw), redact_timestamps);
    let thawed = plane
        .api
        .get("/apis/apps/v1/namespaces/shop/deployments/unmanaged")
        .parse_json();
    golden.add_section(
        "thaw annotation",
        &redact_timestamps(&format!("{:#}", thawed["metadata"]["annotations"])),
    );

    // `thaw` uses the system clock, and the server's clock starts on `DATE`.
    plane
        .patch_object(
            &thawed,
            json!({"metadata": {"annotations": {"polexc.io/thawed": THAW}}}),
        )
        .assert_success();
}

/// Makes the server grant, revoke, expire and pin a label, each of which emits an Event.
fn desynchronize_labels(plane: &ControlPlane) {
    for (key, value) in [
        ("exempt-stray", Some("OPS-9")),
        ("exempt-expired", Some("OPS-3")),
        ("exempt-due", None),
        ("enforce", None),
    ] {
        plane.set_label("shop", key, value).assert_success();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn cluster_output_is_stable() {
    let plane = ControlPlane::start();
    let mut golden = Golden::default();
    let context = plane.run_kubectl("config current-context").assert_success();
    plane.write(
        "polexc.yaml",
        format!(
            "scopePath: scope.txt\nclusters: {{eu: {{context: {}}}}}\n",
            context.trim()
        ),
    );
    plane.write("scope.txt", "shop on\nabsent\n");
    plane.write("exceptions.txt", LEDGER);
    plane.create_namespace("shop", "");
    for name in ["exempt", "due", "expired", "unmanaged"] {
        plane
            .create_object(&build_deployment("shop", name, "app"))
            .assert_success();
    }
    Crd::new("openreports.io", "Report", "reports").install_version(&plane, "v1alpha1");
    record_apply(&plane, &mut golden);
    record_verify(&plane, &mut golden, 1);

    record_thaw(&plane, &mut golden);
    desynchronize_labels(&plane);
    let server = plane.start_server(
        LEDGER,
        &format!("--cluster-name eu --start-at {DATE}T00:00:00Z"),
    );
    record_policy_report(&plane, &mut golden);
    record_cluster_metrics(&server, &mut golden);
    plane.wait_for_label("shop", "enforce", Some("on"));
    plane.register_webhook(&chart::render_webhook(&plane, server.port, ""));
    record_verify(&plane, &mut golden, 0);
    record_events(&plane, &mut golden);
    drop(server);
    record_verify(&plane, &mut golden, 2);
    plane
        .run_kubectl("delete validatingwebhookconfigurations --all")
        .assert_success();
    record_ledger_reviews(&plane, &mut golden);
    golden.assert_matches_file("cluster");
}

fn redact_timestamps(text: &str) -> String {
    replace_patterns(text, &[(r"\d{4}-\d\d-\d\dT[\d:]+Z", "[timestamp]")])
}
