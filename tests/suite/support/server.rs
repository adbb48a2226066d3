//! A running `polexc serve`.

use serde_json::Value;

use super::{
    http::Client,
    objects::{build_deployment, build_review},
    process::{Daemon, free_port, get_polexc_path},
    wait_until,
    workdir::Workdir,
};

pub struct Server {
    pub daemon: Daemon,
    pub port: u16,
    pub https: Client,
    pub http: Client,
}

impl Server {
    /// Returns once the server listens, whether or not it is ready.
    pub fn spawn(dir: &Workdir, arguments: &str) -> Self {
        let port = free_port();
        if !dir.path("certs").exists() {
            dir.run_polexc("certs").assert_success();
        }
        let http_port = free_port();
        let arguments = format!(
            "serve --listen 127.0.0.1:{port} --http-listen 127.0.0.1:{http_port} {arguments}"
        );
        let mut daemon = Daemon::start(
            &mut dir.build_command(&get_polexc_path(), &arguments),
            &dir.path(&format!("polexc-{http_port}.log")),
        );
        let http = Client::new(format!("http://127.0.0.1:{http_port}"), "");
        wait_until("polexc listens", || {
            assert_eq!(daemon.poll_exit_code(), None, "{}", daemon.read_log());
            http.get("/healthz").is_success()
        });
        Self {
            daemon,
            port,
            https: Client::new(
                format!("https://127.0.0.1:{port}"),
                &dir.read("certs/ca.crt"),
            ),
            http,
        }
    }

    /// Returns once the server is ready and has listed every kind.
    pub fn start(dir: &Workdir, arguments: &str) -> Self {
        let server = Self::spawn(dir, arguments);
        wait_until("polexc is ready", || {
            server.http.get("/readyz").is_success() && server.http.get("/scan").is_success()
        });
        server
    }

    /// Returns the `response` field of the resulting AdmissionReview.
    #[track_caller]
    pub fn send_review(&self, review: &Value) -> Value {
        let body = self
            .https
            .send_json("POST", "/validate?timeout=10s", review)
            .assert_success()
            .parse_json();
        assert_eq!(body["response"]["uid"], review["request"]["uid"]);
        body["response"].clone()
    }

    /// Whether a Deployment of this name with a floating image may be created.
    #[track_caller]
    pub fn is_admitted(&self, namespace: &str, name: &str) -> bool {
        self.send_review(&build_review(
            &build_deployment(namespace, name, "app"),
            None,
            "dev",
        ))["allowed"]
            == true
    }

    pub fn find_log_records(&self, predicate: impl Fn(&Value) -> bool) -> Vec<Value> {
        self.daemon
            .read_log()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .filter(predicate)
            .collect()
    }

    /// Returns the value of `series`, which must match the exposition text exactly.
    pub fn get_metric(&self, series: &str) -> Option<f64> {
        let exposition = self.http.get("/metrics").body;
        exposition
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// Waits until `expected_row` is the scan row of the namespace `shop`.
    #[track_caller]
    pub fn wait_for_scan(&self, expected_row: &str) {
        wait_until(&format!("the scan row is {expected_row:?}"), || {
            self.http.get("/scan?namespace=shop").body == format!("{expected_row}\n")
        });
    }

    /// Waits until the server has loaded `text` as its ledger.
    #[track_caller]
    pub fn wait_for_ledger(&self, text: &str) {
        let series = format!(
            "polexc_ledger_info{{hash=\"{}\"}}",
            polexc::util::text::format_sha256(text, 12)
        );
        wait_until("the ledger is loaded", || {
            self.get_metric(&series).is_some()
        });
    }

    #[track_caller]
    pub fn set_ledger(&self, dir: &Workdir, text: &str) {
        dir.write("exceptions.txt", text);
        self.wait_for_ledger(text);
    }
}
