//! `polexc demo`.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result};
use chrono::NaiveDate;
use clap::Args;

use super::{
    Outcome, certs, output,
    serve::{ListenArgs, LogFormat},
};
use crate::{
    commands::{block_on, inputs::manifests::read_directory_snapshot},
    config::files::PolicyFiles,
    policy::Policy,
    server::{
        self, Addresses,
        options::{CertificateSource, ObjectSource, PolicySource, ServerOptions},
    },
    util::{clock::Clock, timeouts::Timeouts},
};

const DATE: NaiveDate = NaiveDate::from_ymd_opt(2026, 10, 1).unwrap();
const LIMIT: usize = 5;
const FILES: [(&str, &str); 5] = [
    ("pods.yaml", include_str!("../../examples/demo/pods.yaml")),
    (
        "cluster.yaml",
        include_str!("../../examples/lab/cluster.yaml"),
    ),
    (
        "exceptions.txt",
        include_str!("../../examples/lab/exceptions.txt"),
    ),
    (
        "review.json",
        include_str!("../../examples/lab/review.json"),
    ),
    (
        "scope.txt",
        "polexc-pay on\npolexc-legacy on\npolexc-sandbox\n",
    ),
];

/// Run the server on a built-in example, without a cluster, and print commands to try
#[derive(Args)]
#[command(
    after_help = "Examples:\n  polexc demo\n  polexc demo --listen 127.0.0.1:0 --http-listen 127.0.0.1:0"
)]
pub struct DemoCommand {
    #[command(flatten)]
    listen: ListenArgs,
}

impl DemoCommand {
    pub fn run(self) -> Result<Outcome> {
        anyhow::ensure!(
            self.listen.http_listen.is_some(),
            "demo does not accept --http-listen off"
        );
        let temporary_directory = tempfile::Builder::new()
            .prefix("polexc-demo-")
            .tempdir()
            .context("cannot create a temporary directory in TMPDIR")?;
        let directory = temporary_directory.path();
        FILES
            .iter()
            .try_for_each(|(name, content)| fs::write(directory.join(name), content))?;
        certs::write_certificates(directory, &[])?;
        let snapshot = read_directory_snapshot(directory)?;
        let files = PolicyFiles {
            ledger: Some(directory.join("exceptions.txt")),
            scope: Some(directory.join("scope.txt")),
            settings: None,
        };
        let options = ServerOptions {
            base_policy: Policy {
                limit: Some(LIMIT),
                ..Policy::default()
            },
            policy_source: PolicySource::Files(files),
            clock: Clock::Pinned(DATE),
            certificate: CertificateSource::Directory(directory.to_owned()),
            lease: None,
            timeouts: Timeouts::default(),
            policy_reports: false,
            requires_limit: false,
            listen: self.listen.listen,
            http_listen: self.listen.http_listen,
            shutdown_delay: Duration::ZERO,
        };
        let program = std::env::current_exe()?;
        let print_guide =
            |addresses| _ = output::print_raw(&format_guide(addresses, directory, &program));
        LogFormat::Text.init_logging();
        block_on(async {
            Ok(server::serve(
                options,
                ObjectSource::Manifests(snapshot, None),
                print_guide,
            )
            .await?)
        })?;
        Ok(Outcome::Passed)
    }
}

fn format_guide(addresses: Addresses, directory: &Path, program: &Path) -> String {
    let quote_path = |path: &Path| shell_words::quote(&path.to_string_lossy()).into_owned();
    let [ca, review, ledger] =
        ["ca.crt", "review.json", "exceptions.txt"].map(|name| quote_path(&directory.join(name)));
    let https = addresses.https;
    let http = addresses.http.unwrap_or(addresses.https);
    let program = quote_path(program);
    let cluster = quote_path(directory);
    let debt = format!("curl -s --fail-with-body 'http://{http}/debt?date={DATE}&limit={LIMIT}'");
    format!(
        "
polexc is serving a small example as of {DATE}. Try these in another terminal; Ctrl-C here ends it.

# The webhook refuses a Deployment that uses :latest
curl -s --cacert {ca} -H 'Content-Type: application/json' --data-binary @{review} https://{https}/validate

# The Pods of pay-api are MIXED: its tag was moved, so they run different builds
curl -s 'http://{http}/scan?details=true'

# The way out of an exception: pin the image to the build that runs
{program} pin polexc-pay/pay-batch --offline --from {cluster}

# One of three exceptions has expired, so the gate fails
curl -s http://{http}/expiry
{debt}

# Retire that line. The server reloads the ledger, and the gate passes
{program} retire --expired --date {DATE} --ledger {ledger} && sleep 1
{debt}

# The dashboard is at http://{http}/

"
    )
}
