//! `check` and `diff` on Flux HelmReleases, beside flux-local and bare `helm template` runs.

use std::{fs, thread, time::Duration};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    measure::{
        build_polexc_command, compute_median, measure_millis, measure_with_cache, print_row,
        print_table_header, sample_median,
    },
    support::{
        EMPTY_LEDGER,
        flux::{build_helm_release, format_documents, parse_workloads},
        git::Repo,
        http_server::{HttpServer, build_chart},
        process::Daemon,
        workdir::Workdir,
    },
};

const RELEASE_COUNT: usize = 100;
const LARGE_RELEASE_COUNT: usize = 1000;
const CHART_COUNT: usize = 5;
pub const CHECK_ARGUMENTS: &str = "check . --format json";
const DIFF_ARGUMENTS: &str = "diff HEAD .";

const VALUES: &str = "replicas: 1\nport: 8080\nimage: {repository: reg.example/app, tag: v1}\n";
const HELPERS: &str = r#"{{- define "labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}
"#;
const DEPLOYMENT: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "labels" . | nindent 8 }}
    spec:
      containers:
      - name: app
        image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
        ports:
        - containerPort: {{ .Values.port }}
"#;
const SERVICE: &str = r#"apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- include "labels" . | nindent 4 }}
  ports:
  - port: {{ .Values.port }}
"#;

pub fn run_benchmark(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (server, helm_directory) = (HttpServer::start(), Workdir::new());
    publish_charts(&server, &helm_directory);
    let repo = create_repository(&server, &mut random, RELEASE_COUNT);
    write_helm_arguments(&helm_directory, &mut random);
    write_release(&repo, &mut random, 0);

    // Each round runs every contender, so that a change in the machine's load affects all of them.
    let rounds = [(); 3].map(|()| {
        let mut stream = String::new();
        let flux_local = measure_millis(|| stream = repo.run_flux_local());
        let (check, report) = measure_with_cache(&repo, CHECK_ARGUMENTS, &Workdir::new());
        assert_eq!(
            [
                parse_workloads(&stream).len(),
                parse_workload_count(&report)
            ],
            [RELEASE_COUNT; 2],
            "the workload counts of flux-local and polexc"
        );
        let diff = measure_with_cache(&repo, DIFF_ARGUMENTS, &Workdir::new()).0;
        [
            flux_local,
            measure_helm_templates(&helm_directory),
            check,
            diff,
        ]
    });
    let [flux_local, helm, cold_check, cold_diff] =
        std::array::from_fn(|index| compute_median(&rounds.map(|round| round[index])));

    let cache = Workdir::new();
    measure_with_cache(&repo, DIFF_ARGUMENTS, &cache);
    let cached_check = sample_median(7, || {
        server.take_requests();
        let (elapsed_millis, report) = measure_with_cache(&repo, CHECK_ARGUMENTS, &cache);
        assert_eq!(parse_workload_count(&report), RELEASE_COUNT);
        let requests = server.take_requests();
        assert!(
            requests.iter().any(|request| request.path == "/index.yaml"),
            "the cached run did not resolve its sources again"
        );
        elapsed_millis
    });
    let cached_diff = sample_median(7, || {
        write_release(&repo, &mut random, 0);
        measure_with_cache(&repo, DIFF_ARGUMENTS, &cache).0
    });

    print_table_header("100 HelmReleases of five charts", &["", "ms"]);
    let print_duration = |label: &str, millis: f64, baselines: &[(f64, &str)]| {
        let ratios = baselines
            .iter()
            .map(|(baseline, name)| format!("{:.3} of {name}", millis / baseline));
        let cell = match baselines {
            [] => format!("{millis:.0}"),
            _ => format!("{millis:.0} ({})", Vec::from_iter(ratios).join(", ")),
        };
        print_row(label, [cell]);
    };
    let (peer_baseline, cold_baseline) =
        ((flux_local, "flux-local"), (cold_check, "a cold `check`"));
    print_duration("`flux-local build all --enable-helm`", flux_local, &[]);
    print_duration(
        "`helm template` on each, two at a time, with `GOGC=off`",
        helm,
        &[],
    );
    print_duration(
        "`check`, cold",
        cold_check,
        &[peer_baseline, (helm, "`helm template`")],
    );
    print_duration(
        "`check`, cached, with sources resolved again",
        cached_check,
        &[peer_baseline],
    );
    print_duration(
        "`diff`, cached, with one changed",
        cached_diff,
        &[cold_baseline],
    );
    print_duration(
        "`diff`, cold, with one changed",
        cold_diff,
        &[cold_baseline],
    );

    let large_repo = create_repository(&server, &mut random, LARGE_RELEASE_COUNT);
    let (large_check, peak_mib) = measure_large_check(&large_repo);
    let ratio = large_check / cold_check;
    print_row(
        "`check`, cold, on 1,000 releases",
        [format!(
            "{large_check:.0} ({ratio:.1} times 100 releases), {peak_mib:.0} MiB without the renderers"
        )],
    );
}

/// Adds the charts to `server`, and writes their archives to `helm_directory`.
pub fn publish_charts(server: &HttpServer, helm_directory: &Workdir) {
    let files = [
        ("values.yaml", VALUES),
        ("templates/_helpers.tpl", HELPERS),
        ("templates/deployment.yaml", DEPLOYMENT),
        ("templates/service.yaml", SERVICE),
    ];
    for index in 0..CHART_COUNT {
        let name = format_chart_name(index);
        let archive = build_chart(&name, "1.0.0", &files);
        server.add_chart(&name, "1.0.0", &archive);
        helm_directory.write(&format!("{name}.tgz"), archive);
    }
}

pub fn format_chart_name(release_index: usize) -> String {
    format!("chart-{}", release_index % CHART_COUNT)
}

pub fn generate_values(random: &mut Rng) -> Value {
    json!({"image": {"tag": format!("v{}", random.u32(..))}})
}

fn create_repository(server: &HttpServer, random: &mut Rng, release_count: usize) -> Repo {
    let repo = Repo::with_helm_repository(&server.url);
    for index in 0..release_count {
        write_release(&repo, random, index);
    }
    repo.commit_file("2030-01-01", "exceptions.txt", EMPTY_LEDGER);
    repo
}

/// Each call writes a new image tag, so the release is in no cache.
fn write_release(repo: &Repo, random: &mut Rng, index: usize) {
    let name = format!("app-{index}");
    let mut release =
        build_helm_release(&format!("team-{index}"), &name, &format_chart_name(index));
    release["spec"]["chart"]["spec"]["version"] = "1.x".into();
    release["spec"]["values"] = generate_values(random);
    repo.write(&format!("apps/{name}.yaml"), format_documents(&[release]));
}

/// Writes `arguments.txt`, with one line of `helm template` arguments for each release.
fn write_helm_arguments(helm_directory: &Workdir, random: &mut Rng) {
    let lines = (0..RELEASE_COUNT).map(|index| {
        helm_directory.write(
            &format!("values-{index}.yaml"),
            generate_values(random).to_string(),
        );
        let chart = format_chart_name(index);
        format!("app-{index} {chart}.tgz --namespace team-{index} --values values-{index}.yaml\n")
    });
    helm_directory.write("arguments.txt", String::from_iter(lines));
}

fn measure_helm_templates(helm_directory: &Workdir) -> f64 {
    let script = "GOGC=off xargs -P 2 -L 1 helm template < arguments.txt > /dev/null";
    measure_millis(|| helm_directory.run_shell(script).assert_success())
}

pub fn parse_workload_count(report: &str) -> usize {
    let report: Value = serde_json::from_str(report).unwrap();
    report["workloads"].as_u64().unwrap() as usize
}

/// Returns the duration in milliseconds and the peak memory in MiB of a cold `check`.
///
/// GNU time reports the maximum over a process and its children, so this polls polexc's own `VmHWM`.
fn measure_large_check(repo: &Repo) -> (f64, f64) {
    let (cache, mut peak_kib) = (Workdir::new(), 0);
    let mut command = build_polexc_command(repo, CHECK_ARGUMENTS, &cache);
    let mut process = Daemon::start(&mut command, &cache.path("output"));
    let elapsed_millis = measure_millis(|| {
        while process.poll_exit_code().is_none() {
            peak_kib = read_peak_kib(process.pid()).unwrap_or(peak_kib);
            thread::sleep(Duration::from_millis(5));
        }
    });
    assert_eq!(process.poll_exit_code(), Some(0));
    // The log has stdout and stderr.
    let output = process.read_log();
    let report = output.lines().find(|line| line.starts_with('{')).unwrap();
    assert_eq!(parse_workload_count(report), LARGE_RELEASE_COUNT);
    (elapsed_millis, peak_kib as f64 / 1024.0)
}

/// Returns `None` if the process has exited.
fn read_peak_kib(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    value.split_whitespace().next()?.parse().ok()
}
