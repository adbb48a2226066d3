//! The cost of one review, with no apiserver in between.

use fastrand::Rng;
use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::{
    inputs::{generate_word, generate_workload},
    measure::{
        LoadResult, compute_median, print_row, print_table_header, read_peak_mib, run_load_test,
    },
    peers::Peer,
    support::{
        control_plane::ControlPlane, format_active_entry, http::Client, objects::build_review,
    },
};

const ROUND_COUNT: usize = 3;
/// Container count, environment variables per container, and the `Connection` header.
const CASES: [(usize, usize, &str); 4] = [
    (1, 6, "keep-alive"),
    (4, 43, "keep-alive"),
    (1, 6, "close"),
    (10, 350, "keep-alive"),
];

pub fn run_benchmark(seed: u64) {
    let plane = ControlPlane::start();
    let rng = &mut Rng::with_seed(seed);
    let ledger = write_company(&plane, rng) + &format_active_entry("shop", "web");
    plane.create_namespace("shop", "on");
    let server = plane.start_server(&ledger, "");
    let floor = Peer::start_floor(&plane);
    let opa = Peer::start_opa(&plane, &ledger);
    let polexc_url = format!("{}/validate", server.https.base_url);
    let contenders = [
        (&floor.daemon, &floor.url),
        (&opa.daemon, &opa.url),
        (&server.daemon, &polexc_url),
    ];
    // The apiserver fills in the defaults and managed fields that a real review carries.
    let mut build_update_review = |name: &str, container_count, variable_count| {
        let mut object = generate_workload(
            rng,
            BuiltInKind::DEPLOYMENT,
            "registry.example/app:latest",
            container_count,
            variable_count,
        );
        object["metadata"] = json!({"namespace": "shop", "name": name});
        let old: Value = plane.dry_run_create(&object).assert_success().parse_json();
        let mut new = old.clone();
        new["metadata"]["annotations"] = json!({"deployed": "again"});
        serialize_uid_first(&build_review(&new, Some(&old), "dev"))
    };
    let violation = build_update_review("other", 1, 0);
    for (_, url) in &contenders[1..] {
        let response = Client::new(url.to_string(), &plane.read("certs/ca.crt"))
            .send("POST", "", &violation)
            .parse_json();
        assert_eq!(response["response"]["allowed"], false);
    }

    let columns = ["Review", "floor", "OPA", "polexc", "floors", "OPA / polexc"];
    print_table_header(
        "Direct HTTPS, an exempt update: µs of CPU a review; reviews a second; p99 ms; peak MiB so far",
        &columns,
    );
    for (container_count, variable_count, connection) in CASES {
        let review = build_update_review("web", container_count, variable_count);
        let rounds = [(); ROUND_COUNT].map(|()| {
            contenders.map(|(daemon, url)| run_load_test(&plane, daemon, url, &review, connection))
        });
        let compute_metric = |index: usize, select_metric: fn(&LoadResult) -> f64| {
            compute_median(&rounds.each_ref().map(|round| select_metric(&round[index])))
        };
        let get_cpu = |index| compute_metric(index, |load| load.cpu_micros);
        let format_cell = |index: usize| {
            let rate = compute_metric(index, |load| load.requests_per_second);
            let p99 = compute_metric(index, |load| load.p99_millis);
            format!(
                "{:.0}; {rate:.0}; {p99:.1}; {:.0}",
                get_cpu(index),
                read_peak_mib(contenders[index].0)
            )
        };
        let label = format!(
            "{:.1} kB{}",
            review.len() as f64 / 1000.0,
            if connection == "close" {
                ", new connection"
            } else {
                ""
            }
        );
        print_row(
            &label,
            (0..3).map(format_cell).chain([
                format!("{:.2}", get_cpu(2) / get_cpu(0)),
                format!("{:.1}", get_cpu(1) / get_cpu(2)),
            ]),
        );
    }
}

/// Writes settings with 40 teams, and returns 10,000 ledger entries. Half have a name prefix, a tenth have a namespace
/// pattern, and a fortieth belong to `shop`, the namespace of the reviews.
fn write_company(plane: &ControlPlane, rng: &mut Rng) -> String {
    let names: Vec<_> = (1..40)
        .map(|team| format!("team-{team}"))
        .chain(["shop".into()])
        .collect();
    let build_team = |name: &String| {
        (
            name.clone(),
            json!({"namespaces": [name, format!("{name}-*")], "limit": 500}),
        )
    };
    let teams: serde_json::Map<_, _> = names.iter().map(build_team).collect();
    plane.write("polexc.yaml", json!({"teams": teams}).to_string());
    let generate_entry = |index: usize| {
        let namespace = &names[index % names.len()];
        let name = format!("{}{index}", generate_word(rng, 3..20));
        match rng.u8(..10) {
            0 => format_active_entry(&format!("{namespace}-*"), &format!("deployment/{name}@app")),
            1..5 => format_active_entry(namespace, &name),
            _ => format_active_entry(namespace, &format!("deployment/{name}*@app")),
        }
    };
    (0..10_000).map(generate_entry).collect()
}

/// The apiserver serializes the request's uid first, so the floor server finds it without scanning the whole body.
fn serialize_uid_first(review: &Value) -> String {
    review
        .to_string()
        .replacen(r#""uid":"the-uid","#, "", 1)
        .replacen(r#""request":{"#, r#""request":{"uid":"the-uid","#, 1)
}
