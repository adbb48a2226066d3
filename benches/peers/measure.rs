//! Timing, process statistics and Markdown output.

use std::{process::Command, time::Instant};

use crate::support::{
    http::Client,
    process::{Daemon, get_polexc_path, run_command},
    workdir::Workdir,
};

pub fn print_table_header(title: &str, columns: &[&str]) {
    println!(
        "\n### {title}\n\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
}

pub fn print_row(label: &str, cells: impl IntoIterator<Item = String>) {
    println!(
        "| {label} | {} |",
        cells.into_iter().collect::<Vec<_>>().join(" | ")
    );
}

pub fn measure_millis<T>(operation: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    operation();
    start.elapsed().as_secs_f64() * 1000.0
}

pub fn compute_percentile(samples: &[f64], quantile: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * quantile).round() as usize]
}

pub fn compute_median(samples: &[f64]) -> f64 {
    compute_percentile(samples, 0.5)
}

pub fn sample_median(sample_count: usize, sample: impl FnMut() -> f64) -> f64 {
    compute_median(
        &std::iter::repeat_with(sample)
            .take(sample_count)
            .collect::<Vec<_>>(),
    )
}

/// Returns user plus system CPU time, which Linux reports in ticks of 10 ms.
pub fn read_cpu_millis(daemon: &Daemon) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", daemon.pid())).unwrap();
    stat.split(' ')
        .skip(13)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() * 10.0)
        .sum()
}

pub fn read_peak_mib(daemon: &Daemon) -> f64 {
    daemon.read_proc_status("VmHWM") as f64 / 1024.0
}

/// Returns a command's duration in milliseconds, its peak memory in MiB and its stdout. Asserts `exit_code`.
pub fn measure_command(
    dir: &Workdir,
    program: &str,
    arguments: &str,
    exit_code: i32,
) -> (f64, f64, String) {
    let mut command = dir.build_command(
        "time",
        &format!("--quiet --format %M --output peak '{program}' {arguments}"),
    );
    let mut output = String::new();
    let elapsed_millis = measure_millis(|| {
        output = run_command(&mut command, "")
            .assert_exit_code(exit_code)
            .stdout
    });
    (
        elapsed_millis,
        dir.read("peak").trim().parse::<f64>().unwrap() / 1024.0,
        output,
    )
}

/// Returns the duration in milliseconds and the stdout of a successful polexc run. For a cold run, pass a new `cache`.
pub fn measure_with_cache(dir: &Workdir, arguments: &str, cache: &Workdir) -> (f64, String) {
    let mut command = build_polexc_command(dir, arguments, cache);
    let mut output = String::new();
    let elapsed_millis = measure_millis(|| output = run_command(&mut command, "").assert_success());
    (elapsed_millis, output)
}

pub fn build_polexc_command(dir: &Workdir, arguments: &str, cache: &Workdir) -> Command {
    let mut command = dir.build_command(&get_polexc_path(), arguments);
    command.env("POLEXC_CACHE_DIR", cache.path("polexc"));
    command
}

pub const REPORT_PATHS: [&str; 7] = [
    "/debt",
    "/scan",
    "/expiry",
    "/debt?format=json",
    "/",
    "/?q=app-1",
    "/metrics",
];

pub fn measure_report_millis(http: &Client, path: &str, sample_count: usize) -> f64 {
    sample_median(sample_count, || {
        measure_millis(|| assert!([200, 409].contains(&http.get(path).status)))
    })
}

pub struct LoadResult {
    pub cpu_micros: f64,
    pub requests_per_second: f64,
    pub p99_millis: f64,
}

/// Two seconds of `wrk` on 16 connections, after checking that the review is admitted.
pub fn run_load_test(
    dir: &Workdir,
    daemon: &Daemon,
    url: &str,
    review: &str,
    connection: &str,
) -> LoadResult {
    let response = Client::new(url.to_owned(), &dir.read("certs/ca.crt"))
        .send("POST", "", review)
        .parse_json();
    assert_eq!(response["response"]["allowed"], true, "{response}");
    dir.write("review.json", review);
    dir.write("post.lua", include_str!("post.lua"));
    let before = read_cpu_millis(daemon);
    let arguments = format!(
        "--threads 1 --connections 16 --duration 2s --timeout 10s --script post.lua --header 'Connection: {connection}' {url}"
    );
    let output = dir.run_program("wrk", &arguments).assert_success();
    let fields: Vec<f64> = output
        .lines()
        .last()
        .unwrap()
        .split(' ')
        .map(|word| word.parse().unwrap())
        .collect();
    let [requests, micros, p99, failures] = fields[..] else {
        panic!("{output}")
    };
    assert_eq!(failures, 0.0, "{output}");
    LoadResult {
        cpu_micros: (read_cpu_millis(daemon) - before) * 1000.0 / requests,
        requests_per_second: requests / micros * 1e6,
        p99_millis: p99 / 1000.0,
    }
}
