//! Latency through the apiserver. Each contender has its own namespace, and each round shuffles their order.

use fastrand::Rng;
use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::{
    inputs::generate_workload,
    measure::{compute_median, compute_percentile, measure_millis, print_row, print_table_header},
    peers::{Peer, bind_policy, build_namespace_selector, build_pinned_expressions},
    support::{
        chart, control_plane::ControlPlane, format_active_entry, http::HttpResponse, objects::*,
        wait_until,
    },
};

const CONTENDERS: [&str; 9] = [
    "none",
    "vap",
    "false-condition",
    "least-condition",
    "floor",
    "floor-conditions",
    "opa",
    "polexc-no-conditions",
    "polexc",
];
/// Kind, size label, container count, environment variables per container, and round count.
const SHAPES: [(BuiltInKind, &str, usize, usize, usize); 4] = [
    (BuiltInKind::DEPLOYMENT, "small", 1, 0, 1500),
    (BuiltInKind::DEPLOYMENT, "large", 4, 40, 700),
    (BuiltInKind::POD, "small", 1, 0, 1500),
    (BuiltInKind::CRON_JOB, "small", 1, 0, 1500),
];

pub fn run_pinned(seed: u64) {
    run_cases(seed, &[("pinned", "1.2")]);
}

pub fn run_floating(seed: u64) {
    run_cases(seed, &[("exempt", "latest"), ("refused", "latest")]);
}

/// `verdicts` pairs each expected verdict with the image tag that causes it.
fn run_cases(seed: u64, verdicts: &[(&str, &str)]) {
    let plane = ControlPlane::start();
    let rng = &mut Rng::with_seed(seed);
    let mut ledger = String::new();
    for namespace in CONTENDERS {
        plane.create_namespace(
            &format_namespace(namespace),
            if namespace.starts_with("polexc") {
                "on"
            } else {
                ""
            },
        );
        ledger.extend(
            [
                "exempt-small",
                "exempt-small-new",
                "exempt-large",
                "exempt-large-new",
            ]
            .map(|name| format_active_entry(&format_namespace(namespace), name)),
        );
    }
    let mut cases = Vec::new();
    for (kind, size, container_count, variable_count, round_count) in SHAPES {
        for (verdict, tag) in verdicts.iter().copied() {
            let object = generate_workload(
                rng,
                kind,
                &format!("registry.example/app:{tag}"),
                container_count,
                variable_count,
            );
            CONTENDERS.iter().for_each(|contender| {
                _ = plane
                    .create_object(&with_metadata(
                        &object,
                        contender,
                        &format!("{verdict}-{size}"),
                    ))
                    .assert_success()
            });
            // A pinned write has the smallest overhead, so it needs the most rounds.
            let round_count = match verdict {
                "pinned" => round_count * 2,
                "exempt" => round_count,
                _ => round_count / 5,
            };
            cases.push((object, size, verdict, tag, round_count));
        }
    }
    let server = plane.start_server(&ledger, "");
    let floor = Peer::start_floor(&plane);
    let opa = Peer::start_opa(&plane, &ledger);
    register_contenders(&plane, server.port, &floor, &opa);

    let columns = [
        &["Case", "none (total)"],
        &CONTENDERS[1..],
        &["against target peer"],
    ]
    .concat();
    print_table_header(
        "Through the apiserver: ms added to a dry run, median (p99 of the total)",
        &columns,
    );
    for (object, size, verdict, tag, round_count) in &cases {
        for operation in ["create", "update"] {
            let requests = CONTENDERS.map(|contender| {
                prepare_request(
                    &plane,
                    object,
                    contender,
                    &format!("{verdict}-{size}"),
                    operation,
                    tag,
                )
            });
            let is_expected = |index: usize, response: &HttpResponse| {
                let evaluates_images = ["vap", "opa", "polexc"]
                    .iter()
                    .any(|name| CONTENDERS[index].starts_with(name));
                if evaluates_images && *verdict == "refused" {
                    response.body.contains("floating image")
                } else {
                    response.is_success()
                }
            };
            for (index, request) in requests.iter().enumerate() {
                let description = format!(
                    "{} returns the expected result for the {verdict} {operation}",
                    CONTENDERS[index]
                );
                wait_until(&description, || is_expected(index, &request()));
            }
            let mut samples = CONTENDERS.map(|_| Vec::new());
            let mut order: Vec<_> = (0..CONTENDERS.len()).collect();
            for _ in 0..*round_count {
                rng.shuffle(&mut order);
                for &index in &order {
                    let mut response = HttpResponse::default();
                    samples[index].push(measure_millis(|| response = requests[index]()));
                    assert!(
                        is_expected(index, &response),
                        "{}: {response:?}",
                        CONTENDERS[index]
                    );
                }
            }
            let label = format!("{} {size}, {verdict}, {operation}", get_kind(object).name());
            print_row(&label, format_cells(&samples, verdict));
        }
    }
}

/// `samples` is in the order of `CONTENDERS`, with one duration per round for each.
fn format_cells(samples: &[Vec<f64>], verdict: &str) -> Vec<String> {
    let get_samples = |name: &str| {
        &samples[CONTENDERS
            .iter()
            .position(|contender| *contender == name)
            .unwrap()]
    };
    let compute_overhead = |name: &str| {
        if name == "none" {
            return compute_median(get_samples(name));
        }
        // Differences are paired by round, so a temporary slowdown of the machine affects both terms.
        let differences = get_samples(name)
            .iter()
            .zip(get_samples("none"))
            .map(|(with, without)| with - without);
        compute_median(&differences.collect::<Vec<_>>())
    };
    let format_ratio = |peer: &str| {
        format!(
            "{:.2} of {peer}",
            compute_overhead("polexc") / compute_overhead(peer)
        )
    };
    let ratio = match verdict {
        "pinned" => format_ratio("vap"),
        "exempt" => format_ratio("floor-conditions"),
        // A denial ends the request early, so it is not comparable with an admission.
        _ => String::new(),
    };
    let format_cell = |name| {
        format!(
            "{:.2} ({:.1})",
            compute_overhead(name),
            compute_percentile(get_samples(name), 0.99)
        )
    };
    CONTENDERS
        .map(format_cell)
        .into_iter()
        .chain([ratio])
        .collect()
}

fn with_metadata(object: &Value, contender: &str, name: &str) -> Value {
    let mut object = object.clone();
    object["metadata"] = json!({"namespace": format_namespace(contender), "name": name});
    object
}

/// `polexc` is the server's own namespace, which the chart excludes.
fn format_namespace(contender: &str) -> String {
    format!("in-{contender}")
}

/// An update changes the first image to another with the same `tag`.
fn prepare_request(
    plane: &ControlPlane,
    object: &Value,
    contender: &str,
    name: &str,
    operation: &str,
    tag: &str,
) -> impl Fn() -> HttpResponse + use<> {
    let (method, content_type, path, body) = if operation == "create" {
        let new = with_metadata(object, contender, &format!("{name}-new"));
        ("POST", "application/json", get_collection_path(&new), new)
    } else {
        let mut patch = json!({"kind": object["kind"]});
        get_pod_spec_mut(&mut patch)["containers"] =
            build_containers("c", &[&format!("registry.example/next:{tag}")]);
        (
            "PATCH",
            "application/strategic-merge-patch+json",
            get_object_path(&with_metadata(object, contender, name)),
            patch,
        )
    };
    let api = plane.api.with_header("content-type", content_type);
    let path = path + "?dryRun=All";
    let body = body.to_string();
    move || api.send(method, &path, &body)
}

fn register_contenders(plane: &ControlPlane, port: u16, floor: &Peer, opa: &Peer) {
    bind_policy(plane, &format_namespace("vap"));
    let chart = chart::render_webhook(
        plane,
        port,
        &format!(
            "--set excludeNamespaces={{{}}}",
            format_namespace("polexc-no-conditions")
        ),
    );
    plane.register_webhook(&chart);
    let polexc_url = format!("https://127.0.0.1:{port}/validate");
    let build_webhook = |contender: &str, url: &str| {
        let mut entry = chart["webhooks"][0].clone();
        entry["clientConfig"]["url"] = url.into();
        entry["namespaceSelector"] = build_namespace_selector(&format_namespace(contender));
        entry
    };
    for (kind, rule, is_pinned) in build_pinned_expressions() {
        let mut entry = build_webhook("least-condition", &floor.url);
        entry["rules"] = json!([rule]);
        entry["matchConditions"][0]["expression"] = json!(format!("!({is_pinned})"));
        plane.register_webhook(
            &json!({"metadata": {"name": kind.lowercase_name()}, "webhooks": [entry]}),
        );
    }
    for (contender, url) in [
        ("false-condition", &floor.url),
        ("floor", &floor.url),
        ("floor-conditions", &floor.url),
        ("opa", &opa.url),
        ("polexc-no-conditions", &polexc_url),
    ] {
        let mut entry = build_webhook(contender, url);
        match contender {
            "floor-conditions" => {}
            "false-condition" => entry["matchConditions"][0]["expression"] = json!("false"),
            _ => entry["matchConditions"] = json!([]),
        }
        plane.register_webhook(&json!({"metadata": {"name": contender}, "webhooks": [entry]}));
    }
}
