//! The same inputs at 1 and 10 times the size, read from manifests, with a worst-case ledger for the index.

use fastrand::Rng;

use crate::{
    inputs::Fleet,
    measure::{
        REPORT_PATHS, compute_median, measure_command, measure_millis, measure_report_millis,
        print_row, print_table_header, read_peak_mib, run_load_test,
    },
    support::{
        format_entry, objects::*, process::get_polexc_path, server::Server, workdir::Workdir,
    },
};

/// Generates as many entries as there are namespaces: a fifth are in `team-0`, and half have a name prefix.
fn generate_ledger(fleet: &Fleet) -> String {
    let rng = &mut Rng::with_seed(fleet.seed);
    let generate_entry = |index: usize| {
        let (namespace, name) = if index.is_multiple_of(5) {
            (0, format!("{}{index}", "job-".repeat(index % 12)))
        } else {
            (index, "app-0".into())
        };
        let namespace = Fleet::format_namespace(namespace);
        let workload = if index.is_multiple_of(2) {
            format!("deployment/{name}*@registry.example/{namespace}/app-0")
        } else {
            name
        };
        format_entry(&namespace, &workload, &Fleet::generate_expiry(rng))
    };
    (0..fleet.namespace_count).map(generate_entry).collect()
}

fn write_inputs(fleet: &Fleet) -> Workdir {
    let dir = Workdir::new();
    fleet.write_manifests(&dir);
    dir.write("exceptions.txt", generate_ledger(fleet));
    dir
}

/// Prints a row of medians, alternating between the two sizes. `sample` returns a value and optionally the peak memory
/// in MiB.
fn compare_sizes(
    label: &str,
    unit: &str,
    round_count: usize,
    mut sample: impl FnMut(usize) -> (f64, Option<f64>),
) {
    let samples: Vec<_> = (0..round_count).map(|_| [0, 1].map(&mut sample)).collect();
    let get_median =
        |size: usize| compute_median(&Vec::from_iter(samples.iter().map(|round| round[size].0)));
    let format_cell = |size: usize| match samples[0][size].1 {
        Some(peak) => format!("{:.0} {unit}, {peak:.0} MiB", get_median(size)),
        None => format!("{:.2} {unit}", get_median(size)),
    };
    print_row(
        label,
        [
            format_cell(0),
            format_cell(1),
            format!("{:.1}", get_median(1) / get_median(0)),
        ],
    );
}

pub fn run_benchmark(seed: u64) {
    let dirs = [1000, 10_000].map(|namespaces| {
        write_inputs(&Fleet {
            seed,
            namespace_count: namespaces,
        })
    });
    print_table_header(
        "Ten times the size",
        &[
            "",
            "20,000 workloads, 1,000 lines",
            "200,000 workloads, 10,000 lines",
            "times",
        ],
    );
    for (arguments, exit_code) in [
        ("check manifests", 1),
        ("debt --from manifests", 0),
        ("lint", 0),
        ("apply -A --from manifests", 0),
    ] {
        compare_sizes(&format!("`{arguments}`"), "ms", 3, |size| {
            let (elapsed_millis, peak, _) =
                measure_command(&dirs[size], &get_polexc_path(), arguments, exit_code);
            (elapsed_millis, Some(peak))
        });
    }
    let mut servers = Vec::new();
    compare_sizes("`serve --from`, to the first scan", "ms", 1, |size| {
        let elapsed_millis =
            measure_millis(|| servers.push(Server::start(&dirs[size], "--from manifests")));
        (elapsed_millis, Some(read_peak_mib(&servers[size].daemon)))
    });
    for path in REPORT_PATHS {
        compare_sizes(&format!("`{path}`"), "ms", 21, |size| {
            (measure_report_millis(&servers[size].http, path, 5), None)
        });
    }
    let workload = build_deployment(
        "team-0",
        &format!("{}10-a", "job-".repeat(10)),
        "registry.example/team-0/app-0",
    );
    let review = build_review(&workload, None, "dev").to_string();
    compare_sizes(
        "CPU for a review in the crowded namespace",
        "µs",
        3,
        |size| {
            let Server { daemon, https, .. } = &servers[size];
            (
                run_load_test(
                    &dirs[size],
                    daemon,
                    &format!("{}/validate", https.base_url),
                    &review,
                    "keep-alive",
                )
                .cpu_micros,
                None,
            )
        },
    );
}
