//! The latency from a ledger change to the labels of 1,000 namespaces.

use std::{self, time::Duration};

use serde_json::json;

use crate::{
    inputs::Fleet,
    measure::{compute_median, compute_percentile, measure_millis, print_row, print_table_header},
    scale::{NAMESPACE_COUNT, for_each_namespace},
    support::{control_plane::ControlPlane, format_active_entry, server::Server, wait_until},
};

pub fn run_benchmark(plane: &ControlPlane, fleet: &Fleet) {
    print_table_header("The sync, at 1,000 namespaces", &["", "ms"]);
    let server = plane.start_server("", "");
    let rounds = ["OPS-2", "OPS-3", "OPS-4", "OPS-5", "OPS-1"]
        .map(|ticket| measure_relabelling(plane, fleet, &server, ticket));
    let [raw, synced] = [0, 1].map(|index| compute_median(&rounds.map(|round| round[index])));
    print_row("1,000 patches, sent raw", [format!("{raw:.0}")]);
    print_row(
        "A sync of 1,000 changed lines",
        [format!("{synced:.0} ({:.2} of raw)", synced / raw)],
    );

    let measure_propagation = |label: &str, change: &dyn Fn(&str), value: Option<&str>| {
        let sample = |round: u64| {
            let name = format!("{}-{round}", label.len());
            std::thread::sleep(Duration::from_millis(round * 37));
            measure_millis(|| {
                change(&name);
                plane.wait_for_label(
                    &Fleet::format_namespace(500),
                    &format!("exempt-{name}"),
                    value,
                );
            })
        };
        let samples: Vec<_> = (0..10).map(sample).collect();
        print_row(
            label,
            [format!(
                "{:.0}, at worst {:.0}",
                compute_median(&samples),
                compute_percentile(&samples, 1.0)
            )],
        );
    };
    let format_edited_ledger = |name: &str| {
        fleet.generate_ledger() + &format_active_entry(&Fleet::format_namespace(500), name)
    };
    measure_propagation(
        "A ledger file's edit, to its label",
        &|name| plane.write("exceptions.txt", format_edited_ledger(name)),
        Some("OPS-1"),
    );
    server.set_ledger(plane, &fleet.generate_ledger());
    let add_manual_label = |name: &str| {
        _ = plane
            .set_label(
                &Fleet::format_namespace(500),
                &format!("exempt-{name}"),
                Some("MANUAL"),
            )
            .assert_success()
    };
    measure_propagation("A hand-made label, to its removal", &add_manual_label, None);
    drop(server);

    plane
        .run_kubectl("create configmap polexc-ledger -n polexc --from-file exceptions.txt")
        .assert_success();
    let _server = Server::start(plane, "--config-map polexc/polexc-ledger");
    let path = "/api/v1/namespaces/polexc/configmaps/polexc-ledger";
    let patch = |name: &str| {
        _ = plane
            .api
            .send_json(
                "PATCH",
                path,
                &json!({"data": {"exceptions.txt": format_edited_ledger(name)}}),
            )
            .assert_success()
    };
    measure_propagation("A ConfigMap edit, to its label", &patch, Some("OPS-1"));
}

/// Returns the milliseconds to label every namespace with direct patches, and through the sync loop.
fn measure_relabelling(
    plane: &ControlPlane,
    fleet: &Fleet,
    server: &Server,
    ticket: &str,
) -> [f64; 2] {
    let patch = |index| {
        _ = plane
            .set_label(&Fleet::format_namespace(index), "raw", Some(ticket))
            .assert_success()
    };
    let raw = measure_millis(|| for_each_namespace(patch));
    let count_log_matches = |text| server.daemon.read_log().matches(text).count();
    let load_count = count_log_matches("loaded the ledger");
    let grant_count = count_log_matches("ExceptionGranted");
    plane.write(
        "exceptions.txt",
        fleet.generate_ledger().replace("OPS-1", ticket),
    );
    wait_until("the ledger is loaded", || {
        count_log_matches("loaded the ledger") > load_count
    });
    let synced = measure_millis(|| {
        wait_until("every namespace has its label", || {
            count_log_matches("ExceptionGranted") == grant_count + NAMESPACE_COUNT
        })
    });
    // The Events follow the labels, and must not slow the next raw round.
    std::thread::sleep(Duration::from_secs(3));
    [raw, synced]
}
