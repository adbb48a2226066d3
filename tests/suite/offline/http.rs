//! The HTTP listeners and routes.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::json;

use super::snapshot::{assert_text, format_cases};
use crate::support::{assert_contains_all, http::Client, lab::serve_lab, objects::*, wait_until};

#[test]
fn the_status_code_is_the_gate_result() {
    let (_dir, server) = serve_lab("--limit 4");
    assert_contains_all(
        &server.http.get("/debt?date=&limit=").assert_status(409),
        &["DEBT 5\nGATE FAIL\n"],
    );
    assert_contains_all(
        &server.http.get("/debt?limit=5").assert_status(200),
        &["GATE OK"],
    );
    server
        .http
        .get("/debt?date=2026-10-01&limit=9")
        .assert_status(409);
    server
        .http
        .get("/expiry?date=2026-10-01")
        .assert_status(409);
    server
        .http
        .get("/expiry?date=2026-10-01&owner=team-billing")
        .assert_status(200);
}

#[test]
fn the_accept_header_selects_json() {
    let (_dir, server) = serve_lab("");
    assert_eq!(
        server
            .http
            .with_header("accept", "application/json")
            .get("/scan?namespace=polexc-pay")
            .parse_json()["namespaces"][0]["mode"],
        "on"
    );
}

#[test]
fn an_invalid_parameter_is_a_400_that_names_it() {
    let (_dir, server) = serve_lab("");
    let cases = [
        ("debt?date=soon", "date"),
        ("debt?limit=-1", "limit"),
        ("debt?limt=5", "limt"),
        ("debt?limit=1&limit=9", "limit"),
        ("debt?namespace=typo", "typo"),
        ("expiry?namespace=typo", "typo"),
        ("scan?date=2026-10-01", "date"),
        ("expiry?format=html", "format"),
    ];
    assert_text!(format_cases(cases.map(|(path, expected_name)| {
        let body = server.http.get(&format!("/{path}")).assert_status(400);
        assert_contains_all(&body, &[expected_name]);
        (path, body)
    })));
    assert_contains_all(
        &server.http.get("/?date=soon").assert_status(400),
        &["date"],
    );
    assert_contains_all(
        server.http.get("/debt?format=json&date=x").parse_json()["error"]
            .as_str()
            .unwrap(),
        &["date"],
    );
}

#[test]
fn reports_over_https_require_a_token() {
    let (_dir, server) = serve_lab("");
    for path in [
        "/",
        "/debt",
        "/scan",
        "/expiry",
        "/metrics",
        "/openapi.json",
    ] {
        server.https.get(path).assert_status(401);
        server
            .https
            .with_bearer_token("anything")
            .get(path)
            .assert_status(503);
    }
    server.https.get("/readyz").assert_status(200);
}

#[test]
fn the_plain_listener_does_not_serve_admission() {
    let (_dir, server) = serve_lab("");
    server
        .http
        .send_json("POST", "/validate", &json!({}))
        .assert_status(404);
}

#[test]
fn a_malformed_review_is_a_400() {
    let (_dir, server) = serve_lab("");
    for body in [
        "",
        "{",
        "{}",
        r#"{"apiVersion":"admission.k8s.io/v1","request":{}}"#,
    ] {
        assert_contains_all(
            &server
                .https
                .send("POST", "/validate", body)
                .assert_status(400),
            &["AdmissionReview"],
        );
    }
}

#[test]
fn an_unknown_namespace_is_enforced() {
    let (_dir, server) = serve_lab("");
    let response = server.send_review(&build_review(
        &build_deployment("nowhere", "web", "app"),
        None,
        "dev",
    ));
    assert_eq!(response["status"]["code"], 403);
}

#[test]
fn routes_and_commands_give_the_same_reports() {
    let (dir, server) = serve_lab("--limit 5");
    let run_cli = |arguments: &str| {
        let flags = match arguments.split(' ').next() {
            Some("scan") => "--from cluster.yaml",
            Some("expiry") => "--date 2026-09-01",
            _ => "--from cluster.yaml --date 2026-09-01 --limit 5",
        };
        dir.run_polexc(&format!("{arguments} --scope scope.txt {flags}"))
            .assert_success()
    };
    for (report, format) in [
        ("debt", "text"),
        ("debt", "json"),
        ("debt", "markdown"),
        ("debt", "html"),
        ("scan", "json"),
        ("expiry", "text"),
    ] {
        assert_eq!(
            server
                .http
                .get(&format!("/{report}?format={format}"))
                .assert_status(200),
            run_cli(&format!("{report} --format {format}"))
        );
    }
}

#[test]
fn the_dashboard_and_the_metrics_match_the_debt_report() {
    let (_dir, server) = serve_lab("--limit 5");
    let debt = server.http.get("/debt?format=json").parse_json();
    let page = server.http.get("/").assert_status(200);
    for key in ["debt", "exceptions", "expired", "due", "unmanaged"] {
        assert_contains_all(&page, &[&format!("id=\"{key}\">{}<", debt[key])]);
    }
    assert_eq!(server.get_metric("polexc_debt"), debt["debt"].as_f64());
    assert_eq!(
        server.get_metric("polexc_exceptions{state=\"due\"}"),
        debt["due"].as_f64()
    );
    assert_eq!(
        server.get_metric("polexc_violations{namespace=\"polexc-legacy\",status=\"exempt\"}"),
        Some(2.0)
    );
}

#[test]
fn a_review_is_counted_without_labels_from_the_request() {
    let (_dir, server) = serve_lab("");
    assert!(!server.is_admitted("polexc-pay", "name-from-request"));
    assert_eq!(
        server.get_metric("polexc_reviews_total{decision=\"deny\",reason=\"floating\"}"),
        Some(1.0)
    );
    assert!(
        !server
            .http
            .get("/metrics")
            .body
            .contains("name-from-request")
    );
}

#[test]
fn each_route_accepts_its_openapi_parameters() {
    let (_dir, server) = serve_lab("");
    let document = server.http.get("/openapi.json").parse_json();
    for (path, item) in document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, item)| item["get"].is_object())
    {
        let parameters = item["get"]["parameters"].as_array().into_iter().flatten();
        let query: String = parameters
            .map(|it| format!("{}=&", it["name"].as_str().unwrap()))
            .collect();
        server
            .http
            .get(&format!("{path}?{query}"))
            .assert_status(200);
    }
    assert_eq!(
        document["paths"]["/scan"]["get"]["parameters"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
}

#[test]
fn every_openapi_reference_resolves() {
    let (_dir, server) = serve_lab("");
    let document = server.http.get("/openapi.json").parse_json();
    assert_contains_all(&document.to_string(), &["#/components/schemas/"]);
    for reference in document.to_string().split("#/components/schemas/").skip(1) {
        assert!(
            document["components"]["schemas"][reference.split('"').next().unwrap()].is_object(),
            "{reference}"
        );
    }
}

#[test]
fn an_invalid_or_mismatched_certificate_keeps_the_previous_one_in_use() {
    let (dir, server) = serve_lab("");
    let is_served = |ca: &str| {
        Client::new(server.https.base_url.clone(), &dir.read(ca))
            .get("/healthz")
            .is_success()
    };
    dir.run_polexc("certs new").assert_success();
    fs::copy(dir.path("new/tls.crt"), dir.path("certs/tls.crt")).unwrap();
    wait_until("the mismatch is logged", || {
        server.daemon.read_log().contains("not a usable pair")
    });
    assert!(is_served("certs/ca.crt"));
    fs::copy(dir.path("new/tls.key"), dir.path("certs/tls.key")).unwrap();
    wait_until("the new pair is served", || is_served("new/ca.crt"));
    dir.write("certs/tls.crt", "garbage");
    wait_until("the invalid certificate is logged", || {
        server
            .daemon
            .read_log()
            .contains("holds no PEM certificate")
    });
    assert!(is_served("new/ca.crt"));
}

#[test]
fn shutdown_completes_in_flight_requests() {
    let (_dir, mut server) = serve_lab("--shutdown-delay 2");
    let https = server.https.clone();
    let http = server.http.clone();
    let mut incomplete_request = TcpStream::connect(http.base_url.trim_prefix("http://")).unwrap();
    incomplete_request
        .write_all(b"GET /scan HTTP/1.1\r\nHost: x\r\n")
        .unwrap();
    std::thread::scope(|scope| {
        let exit = scope.spawn(|| server.daemon.terminate());
        wait_until("/readyz returns 503", || http.get("/readyz").status == 503);
        let reply = https
            .send_json(
                "POST",
                "/validate",
                &build_review(&build_deployment("a", "b", "app:1"), None, "dev"),
            )
            .assert_success();
        assert_eq!(reply.headers["connection"], "close");
        wait_until("the listener is closed", || {
            TcpStream::connect(http.base_url.trim_prefix("http://")).is_err()
        });
        incomplete_request.write_all(b"\r\n").unwrap();
        let mut response = String::new();
        incomplete_request.read_to_string(&mut response).unwrap();
        assert_contains_all(&response, &["200 OK", "polexc-pay 1 1 0"]);
        assert_eq!(exit.join().unwrap(), 0);
    });
}
