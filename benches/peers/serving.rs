//! A server on a large cluster: startup, reports, idle cost, and admission latency under load.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    measure::{
        REPORT_PATHS, compute_median, compute_percentile, measure_command, measure_millis,
        measure_report_millis, read_cpu_millis, read_peak_mib, sample_median,
    },
    support::{
        control_plane::ControlPlane,
        http::HttpResponse,
        objects::*,
        process::get_polexc_path,
        proxy::{Fault, FaultProxy},
        server::Server,
        wait_until, wait_until_with_timeout,
    },
};

const IDLE_DURATION: Duration = Duration::from_secs(45);
const RELIST_REQUEST: &str = "deployments?&limit=2000";

/// Pairs of a row label and a formatted value.
pub type Measurements = Vec<(String, String)>;

/// `lists` holds the collection paths of every kind that has objects in the cluster.
pub fn measure_server(plane: &ControlPlane, token: &str, lists: &[&str]) -> Measurements {
    let first_scan = measure_first_scan(plane, lists);
    let proxy = FaultProxy::start(plane, "proxy.kubeconfig", token);
    let server = Server::spawn(plane, "--kubeconfig proxy.kubeconfig --lease polexc/polexc");
    wait_until_with_timeout(300, "/scan is available", || {
        server.http.get("/scan").is_success()
    });
    let reports = measure_reports(plane, &server);
    let idle = measure_idle_cost(&proxy, &server);
    [
        first_scan,
        reports,
        idle,
        measure_admission_under_load(&proxy, &server),
    ]
    .concat()
}

/// One sequential measurement of a raw list, a server start and a `scan` command.
struct Round {
    raw_list_millis: f64,
    raw_list_cpu_millis: f64,
    ready_millis: f64,
    first_scan_millis: f64,
    first_scan_cpu_millis: f64,
    peak_mib: f64,
    command_millis: f64,
    uncompressed_command_millis: f64,
}

impl Round {
    fn measure_once(plane: &ControlPlane, lists: &[&str]) -> Self {
        let plane_cpu = || plane.daemons.values().map(read_cpu_millis).sum::<f64>();
        let urls: String = lists
            .iter()
            .map(|path| format!(" -o /dev/null {}{path}", plane.api.base_url))
            .collect();
        // The apiserver indents its JSON for a client that calls itself curl, which makes it 2.5 times as large.
        let arguments = format!(
            "-sf --user-agent benchmark --cacert apiserver/ca.crt -H 'Authorization: Bearer admin'{urls}"
        );
        let before_raw = plane_cpu();
        let raw = measure_millis(|| plane.run_program("curl", &arguments).assert_success());
        let after_raw = plane_cpu();

        // Disables compression, as in a Pod and in the raw list.
        plane
            .run_kubectl(
                "config set clusters.test.disable-compression true --kubeconfig polexc.kubeconfig",
            )
            .assert_success();
        let start_time = Instant::now();
        let server = Server::spawn(plane, "--kubeconfig polexc.kubeconfig");
        let wait_for_path = |path: &str| {
            while !server.http.get(path).is_success() {
                assert!(
                    start_time.elapsed().as_secs() < 300,
                    "{path} does not answer"
                );
                sleep(Duration::from_millis(10));
            }
            start_time.elapsed().as_secs_f64() * 1000.0
        };
        let ready = wait_for_path("/readyz");
        let scanned = wait_for_path("/scan");
        let peak = read_peak_mib(&server.daemon);
        drop(server);
        let scanned_cpu = plane_cpu() - after_raw;
        let scan = |arguments| measure_command(plane, &get_polexc_path(), arguments, 0).0;
        Self {
            raw_list_millis: raw,
            raw_list_cpu_millis: after_raw - before_raw,
            ready_millis: ready,
            first_scan_millis: scanned,
            first_scan_cpu_millis: scanned_cpu,
            peak_mib: peak,
            command_millis: scan("scan"),
            uncompressed_command_millis: scan("scan --kubeconfig polexc.kubeconfig"),
        }
    }
}

fn measure_first_scan(plane: &ControlPlane, lists: &[&str]) -> Measurements {
    let [_warm_up, rounds @ ..] = [(); 6].map(|()| Round::measure_once(plane, lists));
    let compute_metric = |figure: fn(&Round) -> f64| compute_median(&rounds.each_ref().map(figure));
    let raw = compute_metric(|round| round.raw_list_millis);
    let format_with_ratio = |elapsed_millis: f64| {
        format!(
            "{elapsed_millis:.0} ms ({:.2} raw lists)",
            elapsed_millis / raw
        )
    };
    let cpu = compute_metric(|round| round.first_scan_cpu_millis)
        / compute_metric(|round| round.raw_list_cpu_millis);
    vec![
        ("Raw list".into(), format!("{raw:.0} ms")),
        (
            "Start to ready".into(),
            format!("{:.0} ms", compute_metric(|round| round.ready_millis)),
        ),
        (
            "Start to first scan".into(),
            format_with_ratio(compute_metric(|round| round.first_scan_millis)),
        ),
        (
            "The control plane's CPU for that scan".into(),
            format!("{cpu:.2} raw lists"),
        ),
        (
            "Peak memory at first scan".into(),
            format!("{:.0} MiB", compute_metric(|round| round.peak_mib)),
        ),
        (
            "`polexc scan`".into(),
            format_with_ratio(compute_metric(|round| round.command_millis)),
        ),
        (
            "The same, with `disable-compression`".into(),
            format_with_ratio(compute_metric(|round| round.uncompressed_command_millis)),
        ),
    ]
}

fn measure_reports(plane: &ControlPlane, server: &Server) -> Measurements {
    let measure_path = |path| {
        (
            format!("`{path}`"),
            format!("{:.2} ms", measure_report_millis(&server.http, path, 51)),
        )
    };
    let mut measurements: Measurements = REPORT_PATHS.map(measure_path).into();
    let mut measure_after = |change_label: &str, change: &dyn Fn(&str) -> HttpResponse| {
        let elapsed_millis = sample_median(11, || {
            change(&format!("churn-{}", fastrand::u32(..))).assert_success();
            sleep(Duration::from_millis(50));
            measure_report_millis(&server.http, "/debt", 1)
        });
        measurements.push((
            format!("`/debt`, the first after a new {change_label}"),
            format!("{elapsed_millis:.2} ms"),
        ));
    };
    measure_after("workload", &|name| {
        plane.create_object(&build_deployment("team-20", name, "app"))
    });
    measure_after("label", &|name| {
        plane.set_label("team-20", "note", Some(name))
    });
    // They have no Pods, so `pin` would fail on them.
    for object in plane.list_objects(polexc::workload::kind::BuiltInKind::DEPLOYMENT, "team-20") {
        let name = object["metadata"]["name"].as_str().unwrap();
        if name.starts_with("churn-") {
            plane
                .api
                .send(
                    "DELETE",
                    &get_object_path(&build_deployment("team-20", name, "app")),
                    (),
                )
                .assert_success();
        }
    }
    measurements
}

fn measure_idle_cost(proxy: &FaultProxy, server: &Server) -> Measurements {
    let read_counters = || {
        [
            read_cpu_millis(&server.daemon),
            proxy.count_requests("") as f64,
            proxy.count_requests("/leases") as f64,
        ]
    };
    let before = read_counters();
    sleep(IDLE_DURATION);
    let after = read_counters();
    let [cpu, calls, leases] =
        [0, 1, 2].map(|index| (after[index] - before[index]) / IDLE_DURATION.as_secs_f64());
    vec![
        ("Idle CPU".into(), format!("{cpu:.1} millicores")),
        (
            "Idle API calls a minute".into(),
            format!(
                "{:.0}, {:.0} of them for the Lease",
                calls * 60.0,
                leases * 60.0
            ),
        ),
    ]
}

fn measure_admission_under_load(proxy: &FaultProxy, server: &Server) -> Measurements {
    let idle_latency = measure_admission_latency(server);
    let lists = proxy.count_requests(RELIST_REQUEST);
    proxy.set_fault(Fault::Status(410, "watch=true"));
    wait_until("the server relists", || {
        proxy.count_requests(RELIST_REQUEST) > lists
    });
    proxy.set_fault(Fault::None);
    let is_finished = &AtomicBool::new(false);
    let loaded_latency = std::thread::scope(|scope| {
        for path in REPORT_PATHS.iter().cycle().take(12) {
            scope.spawn(move || {
                while !is_finished.load(Relaxed) {
                    server.http.get(path);
                }
            });
        }
        let figure = scope.spawn(|| measure_admission_latency(server)).join();
        is_finished.store(true, Relaxed);
        figure.unwrap()
    });
    let watches = proxy.count_requests("deployments?&watch");
    wait_until_with_timeout(300, "the relist ends", || {
        proxy.count_requests("deployments?&watch") > watches
    });
    vec![
        ("A review, at rest".into(), idle_latency),
        (
            "A review, during a relist and 12 clients' reports".into(),
            loaded_latency,
        ),
        (
            "Peak memory after that".into(),
            format!("{:.0} MiB", read_peak_mib(&server.daemon)),
        ),
    ]
}

fn measure_admission_latency(server: &Server) -> String {
    let sample = |_| {
        sleep(Duration::from_millis(1));
        measure_millis(|| assert!(server.is_admitted("team-0", "app-0")))
    };
    let samples: Vec<_> = (0..1500).map(sample).collect();
    format!(
        "{:.2} ms, p99 {:.2} ms",
        compute_median(&samples),
        compute_percentile(&samples, 0.99)
    )
}
