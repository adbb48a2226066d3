//! The CPU time of `history` and `diff` for 1,000 and 10,000 prefix lines.

use crate::{
    measure::{print_row, print_table_header, sample_median},
    support::{format_entry, git::Repo},
};

const LINE_COUNTS: [usize; 2] = [1000, 10_000];

/// Half of the lines share one namespace and one repository.
fn format_ledger(line_count: usize, name: &str, expires: &str) -> String {
    let format_line = |index: usize| {
        let namespace = format!("team-{}", index % 2 * index);
        let workload = format!("job/{name}-{index}-*@registry.example/{namespace}");
        format_entry(&namespace, &workload, expires)
    };
    (0..line_count).map(format_line).collect()
}

/// The second commit renews every line, the third renames every workload, and the working tree renews them again.
fn create_repo(line_count: usize) -> Repo {
    let repo = Repo::new();
    for (date, name, expires) in [
        ("2026-01-01", "run", "2026-03-01"),
        ("2026-02-01", "run", "2026-06-01"),
        ("2026-03-01", "task", "2026-06-01"),
    ] {
        repo.commit_file(
            date,
            "exceptions.txt",
            format_ledger(line_count, name, expires),
        );
    }
    repo.write(
        "exceptions.txt",
        format_ledger(line_count, "task", "2026-09-01"),
    );
    repo
}

/// Returns the user and system time of polexc and its child processes.
fn measure_cpu_millis(repo: &Repo, arguments: &str) -> f64 {
    let script = format!("TIMEFORMAT='%3U %3S'; time polexc {arguments} &> /dev/null");
    let stderr = repo.run_shell(&script).assert_exit_code(0).stderr;
    let seconds = stderr
        .split_whitespace()
        .map(|it| it.parse::<f64>().unwrap());
    seconds.sum::<f64>() * 1000.0
}

pub fn run_benchmark(_seed: u64) {
    let repos = LINE_COUNTS.map(create_repo);
    print_table_header(
        "CPU time for prefix lines",
        &["", "1,000 lines", "10,000 lines", "times"],
    );
    for (label, arguments) in [
        ("`history`", "history"),
        ("`diff`", "diff main --date 2026-04-01"),
    ] {
        let [small, large] = repos
            .each_ref()
            .map(|repo| sample_median(3, || measure_cpu_millis(repo, arguments)));
        print_row(
            label,
            [
                format!("{small:.0} ms"),
                format!("{large:.0} ms"),
                format!("{:.1}", large / small),
            ],
        );
    }
}
