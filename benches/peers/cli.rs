//! `check` compared with conftest, and the commands that need no cluster.

use crate::{
    inputs::Fleet,
    measure::{measure_command, print_row, print_table_header, sample_median},
    peers::write_rego,
    support::{process::get_polexc_path, workdir::Workdir},
};

/// Formats a command's median duration and peak memory. The ledger is restored after each run, because `retire` edits
/// it.
pub fn format_command_cost(
    dir: &Workdir,
    arguments: &str,
    exit_code: i32,
    sample_count: usize,
) -> String {
    let ledger = dir.read("exceptions.txt");
    let mut peak_mib = 0.0;
    let elapsed_millis = sample_median(sample_count, || {
        let elapsed_millis;
        (elapsed_millis, peak_mib, _) =
            measure_command(dir, &get_polexc_path(), arguments, exit_code);
        dir.write("exceptions.txt", &ledger);
        _ = std::fs::remove_file(dir.path("retired.txt"));
        elapsed_millis
    });
    format!("{elapsed_millis:.0} ms, {peak_mib:.0} MiB")
}

pub fn run_benchmark(seed: u64) {
    let large = Workdir::new();
    let fleet = Fleet {
        seed,
        namespace_count: 1000,
    };
    fleet.write_manifests(&large);
    large.write("exceptions.txt", fleet.generate_ledger());
    write_rego(&large, &fleet.generate_ledger());
    large
        .run_shell("cat manifests/* > stream.yaml")
        .assert_success();

    print_table_header("check", &["Input", "conftest", "polexc", "times faster"]);
    let inputs = [
        ("20 Deployments, 1 file", "manifests/team-0.yaml", 1),
        ("20,000 Deployments, 1,000 files", "manifests", 1000),
        ("20,000 Deployments, 1 file", "stream.yaml", 1000),
    ];
    for (label, path, violation_count) in inputs {
        let conftest = format!("test --no-color --namespace system --data exempt.json {path}");
        let contenders = [
            ("conftest".to_owned(), conftest),
            (get_polexc_path(), format!("check {path}")),
        ];
        let rounds = [(); 3].map(|()| {
            contenders
                .each_ref()
                .map(|(program, arguments)| measure_command(&large, program, arguments, 1))
        });
        assert!(
            rounds[0]
                .iter()
                .all(|(.., output)| output.matches("floating image").count() == violation_count)
        );
        let get_millis = |index: usize| {
            crate::measure::compute_median(&rounds.each_ref().map(|round| round[index].0))
        };
        let format_cell =
            |index: usize| format!("{:.0} ms, {:.0} MiB", get_millis(index), rounds[0][index].1);
        print_row(
            label,
            [
                format_cell(0),
                format_cell(1),
                format!("{:.1}", get_millis(0) / get_millis(1)),
            ],
        );
    }

    large.write("scope.txt", "*");
    let lab = Workdir::with_lab();
    lab.write("manifests/cluster.yaml", lab.read("cluster.yaml"));
    print_table_header(
        "Commands with no cluster",
        &["Command", "The lab", "20,000 Deployments, 1,000 lines"],
    );
    let commands = [
        ("expiry --date 2020-01-01", 0),
        ("lint --max-days 9999", 0),
        ("retire --expired --date 2999-01-01", 0),
        ("check manifests --format sarif", 1),
        ("debt --from manifests --limit 0", 1),
        ("init --from manifests", 0),
        ("values --scope scope.txt", 0),
        ("certs", 0),
    ];
    for (arguments, exit_code) in commands {
        print_row(
            &format!("`{arguments}`"),
            [
                format_command_cost(&lab, arguments, exit_code, 11),
                format_command_cost(&large, arguments, exit_code, 3),
            ],
        );
    }
}
