//! The HTTP routes of a server that reads manifests.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};

use super::{Golden, fixtures::*, redact::*};
use crate::support::{server::Server, wait_until, workdir::Workdir};

fn start_server() -> (Workdir, Server) {
    let dir = create_inventory();
    let arguments =
        format!("--from cluster.yaml --start-at {DATE}T00:00:00Z --restore-user backup");
    let server = Server::start(&dir, &arguments);
    (dir, server)
}

#[test]
fn report_routes_are_stable() {
    let (_dir, server) = start_server();
    let mut golden = Golden::default();
    for path in [
        "/healthz",
        "/readyz",
        "/scan?details=true",
        "/scan?format=json&namespace=staging",
        "/expiry",
        "/expiry?format=json&owner=team-b",
        "/expiry?team=platform",
        "/debt?format=json",
        "/debt?namespace=staging&limit=1&date=2026-01-01",
        "/debt?format=markdown",
        "/debt?format=html",
        "/debt?format=json&date=invalid",
        "/debt?date=invalid",
        "/unknown",
    ] {
        let reply = server.http.get(path);
        let content_type = reply
            .headers
            .get("content-type")
            .map_or("no content type", |value| value.to_str().unwrap());
        let is_report = ["/scan", "/expiry", "/debt"]
            .iter()
            .any(|route| path.starts_with(route));
        let body = if content_type.starts_with("application/json") {
            redact_json(&reply.body)
        } else if is_report && reply.status != 400 && !path.contains("format=") {
            redact_rows(&reply.body)
        } else {
            String::new()
        };
        golden.add_section(
            &format!("GET {path} ({}, {content_type})", reply.status),
            &body,
        );
    }
    golden.assert_matches_file("routes");
}

#[test]
fn dashboard_table_names_are_stable() {
    let (_dir, server) = start_server();
    let id_regex = Regex::new(r#"id="([a-z-]+-table)""#).unwrap();
    let mut golden = Golden::default();
    for table in [
        "teams",
        "thawed",
        "lines",
        "unmanaged",
        "mixed",
        "exempt",
        "unused",
        "owners",
        "namespaces",
    ] {
        let path = format!("/?table={table}&page=1&q=");
        let page = server.http.get(&path).assert_status(200);
        let ids: Vec<_> = id_regex
            .captures_iter(&page)
            .map(|groups| groups[1].to_owned())
            .collect();
        golden.add_section(&format!("GET {path}"), &ids.join("\n"));
    }
    golden.assert_matches_file("dashboard");
}

/// Replaces each `$ref` with its schema. `openapi_names_are_stable` covers the component names.
fn inline_references(value: &mut Value, document: &Value) {
    if let Some(reference) = value.get("$ref").and_then(Value::as_str) {
        *value = document.pointer(&reference[1..]).unwrap().clone();
    }
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| inline_references(item, document)),
        Value::Object(fields) => {
            // Descriptions and summaries are prose, and `openapi_names_are_stable` covers the operation IDs.
            fields.retain(|key, field| {
                !(["description", "summary", "operationId"].contains(&key.as_str())
                    && field.is_string())
            });
            fields
                .values_mut()
                .for_each(|field| inline_references(field, document));
        }
        _ => {}
    }
}

#[test]
fn openapi_document_is_stable() {
    let (_dir, server) = start_server();
    let document = server.http.get("/openapi.json").parse_json();
    let mut inlined = document.clone();
    inlined["components"]
        .as_object_mut()
        .unwrap()
        .remove("schemas");
    inline_references(&mut inlined, &document);
    let mut golden = Golden::default();
    golden.add_section("GET /openapi.json", &redact_json(&inlined.to_string()));
    golden.assert_matches_file("openapi");
}

/// Client generators derive type and method names from these, so renaming a Rust type or handler must not change them.
#[test]
fn openapi_names_are_stable() {
    let (_dir, server) = start_server();
    let document = server.http.get("/openapi.json").parse_json();
    let mut golden = Golden::default();
    for (section, components) in document["components"].as_object().unwrap() {
        let names: Vec<_> = components.as_object().unwrap().keys().cloned().collect();
        golden.add_section(&format!("components.{section}"), &names.join("\n"));
    }
    let mut operations = String::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let operation_id = operation["operationId"].as_str().unwrap();
            operations += &format!("{} {path} {operation_id}\n", method.to_uppercase());
        }
    }
    golden.add_section("operationIds", &operations);
    golden.assert_matches_file("openapi_names");
}

#[test]
fn metrics_are_stable() {
    let (_dir, server) = start_server();
    server.send_review(&build_review(
        &build_deployment("shop", "web", "app"),
        None,
        "dev",
    ));
    let reply = server.http.get("/metrics");
    let title = format!("GET /metrics ({:?})", reply.headers["content-type"]);
    let mut golden = Golden::default();
    golden.add_section(&title, &redact_metrics(&reply.assert_status(200)));
    golden.assert_matches_file("metrics");
}

fn with_field(object: &Value, section: &str, key: &str, value: Value) -> Value {
    let mut object = object.clone();
    object[section][key] = value;
    object
}

fn build_create_reviews() -> Vec<(&'static str, Value)> {
    let create = |object: &Value| build_review(object, None, "dev");
    let create_in = |namespace, name| create(&build_deployment(namespace, name, "app"));
    let floating = build_deployment("shop", "web", "app");
    let pod = build_workload("Pod", "shop", "cache-0", "app");
    let owner = json!([{"apiVersion": "databases.example/v1", "kind": "Redis", "name": "cache", "uid": "1", "controller": true}]);
    let operator_pod = with_field(&pod, "metadata", "ownerReferences", owner);
    let mirror_pod = with_field(
        &pod,
        "metadata",
        "annotations",
        json!({"kubernetes.io/config.mirror": "0f"}),
    );
    let controller = "system:serviceaccount:kube-system:replicaset-controller";
    vec![
        (
            "Service",
            create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}})),
        ),
        (
            "Pod from a controller",
            build_review(&pod, None, controller),
        ),
        (
            "Pod from an operator",
            build_review(&operator_pod, None, "system:serviceaccount:db:operator"),
        ),
        (
            "mirror Pod",
            build_review(&mirror_pod, None, "system:node:worker-1"),
        ),
        ("restore user", build_review(&floating, None, "backup")),
        (
            "pinned image",
            create(&build_deployment("shop", "web", "app:1")),
        ),
        ("live line", create_in("shop", "exempt")),
        ("due line", create_in("shop", "due")),
        ("expired line", create_in("shop", "expired")),
        ("mode on", create(&floating)),
        ("mode warn", create_in("staging", "web")),
        ("mode audit", create_in("lab", "web")),
        ("mode off", create_in("legacy", "web")),
        (
            "no pod spec",
            create(&with_field(&floating, "spec", "template", json!({}))),
        ),
        (
            "valid namespace label",
            create(&build_namespace("new", "on")),
        ),
        (
            "invalid namespace label",
            create(&build_namespace("new", "strict")),
        ),
    ]
}

fn build_update_reviews() -> Vec<(&'static str, Value)> {
    let update = |old: &Value, new: &Value| build_review(new, Some(old), "dev");
    let frozen = build_deployment("shop", "expired", "app");
    let with_thaw = |thaw| {
        with_field(
            &frozen,
            "metadata",
            "annotations",
            json!({"polexc.io/thawed": thaw}),
        )
    };
    let deleting = with_field(
        &frozen,
        "metadata",
        "deletionTimestamp",
        json!("2026-09-30T00:00:00Z"),
    );
    let mut rolling_out = build_deployment("shop", "expired", "app:1");
    rolling_out["metadata"]["generation"] = json!(2);
    rolling_out["status"] = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 1});
    vec![
        ("update during deletion", update(&deleting, &deleting)),
        (
            "scaling",
            update(&frozen, &with_field(&frozen, "spec", "replicas", json!(3))),
        ),
        (
            "rollback with no stored revision",
            update(&rolling_out, &frozen),
        ),
        ("active thaw", update(&with_thaw(THAW), &with_thaw(THAW))),
        ("malformed thaw", update(&frozen, &with_thaw("tomorrow"))),
        ("unauthorized thaw", update(&frozen, &with_thaw(THAW))),
    ]
}

fn get_review_samples(server: &Server) -> BTreeSet<String> {
    let exposition = server.http.get("/metrics").assert_status(200);
    let samples = exposition
        .lines()
        .filter(|line| line.starts_with("polexc_reviews_total"));
    samples.map(str::to_owned).collect()
}

/// Returns the series of `polexc_reviews_total` that `review` increments, and the redacted response.
pub fn send_review(server: &Server, path: &str, review: &Value) -> String {
    let samples_before = get_review_samples(server);
    let response = server
        .https
        .send_json("POST", path, review)
        .assert_status(200);
    let samples_after = get_review_samples(server);
    let series: String = samples_after
        .difference(&samples_before)
        .map(|sample| format!("{}\n", sample.rsplit_once(' ').unwrap().0))
        .collect();
    series + &redact_json(&response)
}

/// Covers every `decision`, and every `reason` except `ledger`, which needs a control plane.
#[test]
fn admission_responses_and_reasons_are_stable() {
    let (_dir, server) = start_server();
    let mut golden = Golden::default();
    for (title, review) in [build_create_reviews(), build_update_reviews()].concat() {
        golden.add_section(title, &send_review(&server, "/validate", &review));
    }
    let review = build_review(&build_deployment("shop", "web", "app"), None, "dev");
    golden.add_section(
        "unlabelled route",
        &send_review(&server, "/validate/unlabelled", &review),
    );
    golden.assert_matches_file("admission");
}

#[test]
fn violation_log_entry_is_stable() {
    let (_dir, server) = start_server();
    server.send_review(&build_review(
        &build_deployment("shop", "web", "app"),
        None,
        "dev",
    ));
    let get_entries = || server.find_log_records(|entry| entry["decision"].is_string());
    wait_until("the violation is logged", || !get_entries().is_empty());
    let mut entry = get_entries().remove(0);
    assert!(entry["timestamp"].take().is_string(), "{entry}");
    let mut golden = Golden::default();
    golden.add_section("violation", &redact_json(&entry.to_string()));
    golden.assert_matches_file("log");
}
