//! The scan route, policy reports, metrics, alerts and the Grafana dashboard.

use serde_json::{Value, json};

use crate::support::{
    ROOT, assert_contains_all, assert_stays_true,
    control_plane::ControlPlane,
    custom::Crd,
    format_entry,
    http::Client,
    objects::*,
    process::{Daemon, free_port},
    server::Server,
    wait_until, wait_until_with_timeout,
};

const OPEN_REPORTS_PATH: &str = "/apis/openreports.io/v1alpha1/reports";
const LEGACY_REPORTS_PATH: &str = "/apis/wgpolicyk8s.io/v1alpha2/policyreports";

/// Installs the published CRD from the directory `REPORT_CRDS` if that variable is set, and otherwise a schemaless one.
fn install_crd(
    plane: &ControlPlane,
    group: &'static str,
    version: &str,
    kind: &'static str,
    plural: &'static str,
) {
    match std::env::var("REPORT_CRDS") {
        Ok(directory) => {
            _ = plane
                .run_kubectl(&format!("create -f {directory}/{group}_{plural}.yaml"))
                .assert_success()
        }
        Err(_) => Crd::new(group, kind, plural).install_version(plane, version),
    }
}

fn find_report(plane: &ControlPlane, path: &str, namespace: &str) -> Value {
    plane
        .list_items(path)
        .into_iter()
        .find(|report| report["metadata"]["namespace"] == namespace)
        .unwrap_or_default()
}

#[test]
#[ignore = "needs a control plane"]
fn scan_tracks_namespace_creation_update_and_deletion() {
    let plane = ControlPlane::acquire();
    let server = plane.start_server("", "");
    let assert_mode = |mode: Option<&str>| {
        wait_until(&format!("shop's mode is {mode:?}"), || {
            let scan = server.http.get("/scan?format=json").parse_json();
            let row = scan["namespaces"]
                .as_array()
                .unwrap()
                .iter()
                .find(|row| row["namespace"] == "shop");
            row.and_then(|row| row["mode"].as_str()) == mode
        });
        assert_eq!(
            server.http.get("/scan").assert_status(200),
            plane.run_polexc("scan").assert_success()
        );
    };
    plane.create_namespace("shop", "warn");
    assert_mode(Some("warn"));
    plane
        .set_label("shop", "enforce", Some("on"))
        .assert_success();
    assert_mode(Some("on"));
    plane.delete_namespace("shop");
    assert_mode(None);
}

/// Creates one violation of each status in `shop`, 510 in `big` and none in `clean`. Returns the ledger.
fn create_report_fixtures(plane: &ControlPlane) -> String {
    install_crd(
        plane,
        "wgpolicyk8s.io",
        "v1alpha2",
        "PolicyReport",
        "policyreports",
    );
    ["shop", "big", "clean"]
        .iter()
        .for_each(|name| plane.create_namespace(name, ""));
    for name in ["due", "exempt", "expired", "unmanaged"] {
        plane
            .create_object(&build_deployment("shop", name, "app"))
            .assert_success();
    }
    for index in 0..510 {
        plane
            .create_object(&build_deployment("big", &format!("w{index}"), "app"))
            .assert_success();
    }
    let ledger = [
        ("due", "2026-10-20"),
        ("exempt", "2027-01-01"),
        ("expired", "2026-09-01"),
    ]
    .map(|(name, expires)| format_entry("shop", name, expires));
    ledger.concat()
}

fn assert_report_contents(plane: &ControlPlane) {
    let shop = find_report(plane, LEGACY_REPORTS_PATH, "shop");
    let rows = shop["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| format!("{} {}", row["resources"][0]["name"], row["result"]));
    assert_eq!(
        rows.collect::<Vec<_>>().join(", ").replace('"', ""),
        "expired fail, unmanaged fail, due warn, exempt skip"
    );
    assert_eq!(shop["results"][0]["severity"], "medium");
    assert!(shop["results"][0]["timestamp"]["seconds"].as_i64() > Some(1_700_000_000));
    let big = find_report(plane, LEGACY_REPORTS_PATH, "big");
    assert_eq!(
        (
            &big["summary"]["fail"],
            big["results"].as_array().unwrap().len()
        ),
        (&json!(510), 500)
    );
}

#[test]
#[ignore = "needs a control plane"]
fn policy_reports_are_rewritten_only_when_violations_or_the_api_change() {
    let plane = ControlPlane::start_with_audit_log();
    let ledger = create_report_fixtures(&plane);
    let server = plane.start_server(&ledger, "--date 2026-10-01");
    wait_until("both reports exist", || {
        plane.list_items(LEGACY_REPORTS_PATH).len() == 2
    });
    assert_report_contents(&plane);
    let shop = find_report(&plane, LEGACY_REPORTS_PATH, "shop");

    drop(server);
    let writes = plane.count_polexc_writes();
    let _server = plane.start_server(&ledger, "--date 2026-10-02 --timeout resync=2");
    plane
        .create_object(&build_deployment("shop", "pinned", "app:1"))
        .assert_success();
    assert_stays_true(
        4,
        "neither a restart nor a new date rewrites the reports",
        || plane.count_polexc_writes() == writes,
    );

    install_crd(&plane, "openreports.io", "v1alpha1", "Report", "reports");
    wait_until_with_timeout(60, "the reports move to the newer API", || {
        plane.list_items(OPEN_REPORTS_PATH).len() == 2
            && plane.list_items(LEGACY_REPORTS_PATH).is_empty()
    });
    let strip_timestamps = |mut report: Value| {
        for result in report["results"].as_array_mut().unwrap() {
            result["timestamp"].take();
        }
        report["results"].take()
    };
    assert_eq!(
        strip_timestamps(find_report(&plane, OPEN_REPORTS_PATH, "shop")),
        strip_timestamps(shop)
    );
    plane
        .run_kubectl("delete deployment -n shop due exempt expired unmanaged")
        .assert_success();
    wait_until("the report is deleted with its last violation", || {
        find_report(&plane, OPEN_REPORTS_PATH, "shop").is_null()
    });
}

/// Contains every character that a label value or an alert template must escape.
const OWNER: &str = "team \"a\" \\ {b}";

/// Starts two replicas with data for every dashboard panel: a team, an expired entry, a thaw and a tag with two digests.
fn start_replicas(plane: &ControlPlane) -> [Server; 2] {
    plane.create_namespace("shop", "");
    plane.write(
        "polexc.yaml",
        "{limit: 9, teams: {shop: {namespaces: [shop], limit: 5}}}",
    );
    plane
        .create_object(&with_thaw(
            build_deployment("shop", "web", "app"),
            2,
            "INC-7",
        ))
        .assert_success();
    for (index, digest) in [DIGEST, &DIGEST.replace('0', "f")].iter().enumerate() {
        let pod = build_running_pod("shop", "cache", index, "app:1", digest);
        plane.create_object(&pod).assert_success();
        let status = format!("{}/status", get_object_path(&pod));
        plane.api.send_json("PUT", &status, &pod).assert_success();
    }

    let first = plane.start_server(
        &format_entry("shop", "web", "2020-01-01").replace("team-a", OWNER),
        "",
    );
    let second = Server::start(plane, "--kubeconfig polexc.kubeconfig");
    first.send_review(&build_review(
        &build_deployment("shop", "web", "app:1"),
        None,
        "dev",
    ));
    [first, second]
}

fn start_prometheus(plane: &ControlPlane, servers: &[Server; 2]) -> (Daemon, Client) {
    plane
        .run_kubectl("create clusterrolebinding reader --clusterrole polexc-reader --user dev")
        .assert_success();
    let targets = servers
        .each_ref()
        .map(|server| format!("127.0.0.1:{}", server.port));
    let job = json!({
        "job_name": "polexc", "scheme": "https", "authorization": {"credentials": "dev"},
        "tls_config": {"ca_file": "certs/ca.crt"}, "static_configs": [{"targets": targets}],
    });
    let rules = format!("{ROOT}/charts/polexc/files/alerts.yaml");
    let config = json!({"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": [rules], "scrape_configs": [job]});
    plane.write("prometheus.yml", config.to_string());
    let address = format!("127.0.0.1:{}", free_port());
    let prometheus = Daemon::start(
        &mut plane.build_command(
            "prometheus",
            &format!("--config.file prometheus.yml --storage.tsdb.path data --web.listen-address {address}"),
        ),
        &plane.path("prometheus.log"),
    );
    (
        prometheus,
        Client::new(format!("http://{address}/api/v1"), ""),
    )
}

/// Returns no series while Prometheus is starting.
fn query_prometheus(api: &Client, expression: &str) -> Vec<Value> {
    let encoded =
        percent_encoding::utf8_percent_encode(expression, percent_encoding::NON_ALPHANUMERIC);
    let response = api.get(&format!("/query?query={encoded}"));
    if !response.is_success() {
        return Vec::new();
    }
    response.parse_json()["data"]["result"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
#[ignore = "needs a control plane and Prometheus"]
fn prometheus_scrapes_two_replicas_with_a_token_and_alerts_once() {
    let plane = ControlPlane::acquire();
    let servers = start_replicas(&plane);
    let (_prometheus, api) = start_prometheus(&plane, &servers);
    let query = |expression: &str| query_prometheus(&api, expression);
    wait_until_with_timeout(60, "both replicas are scraped and the alerts fire", || {
        query("polexc_debt").len() == 2 && query("ALERTS{alertstate=\"firing\"}").len() == 2
    });
    let alerts = api.get("/alerts").parse_json()["data"]["alerts"].clone();
    let firing: Vec<_> = alerts
        .as_array()
        .unwrap()
        .iter()
        .filter(|alert| alert["state"] == "firing")
        .filter(|alert| alert["labels"]["alertname"] != "PolexcWorkloadThawed")
        .collect();
    assert_eq!(
        (firing.len(), &firing[0]["labels"]["owner"]),
        (1, &json!(OWNER))
    );
    assert_contains_all(
        firing[0]["annotations"]["summary"].as_str().unwrap(),
        &["has 1 expired"],
    );
}

#[test]
#[ignore = "needs a control plane and Prometheus"]
fn every_grafana_panel_query_returns_data() {
    let plane = ControlPlane::acquire();
    let servers = start_replicas(&plane);
    let (_prometheus, api) = start_prometheus(&plane, &servers);
    let dashboard =
        std::fs::read_to_string(format!("{ROOT}/charts/polexc/files/dashboard.json")).unwrap();
    for panel in serde_json::from_str::<Value>(&dashboard).unwrap()["panels"]
        .as_array()
        .unwrap()
    {
        for target in panel["targets"].as_array().unwrap() {
            let expression = target["expr"].as_str().unwrap().replace("$team", "shop");
            wait_until_with_timeout(60, &expression, || {
                !query_prometheus(&api, &expression).is_empty()
            });
        }
    }
}
