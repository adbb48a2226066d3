//! `polexc serve`.

use std::{io::IsTerminal, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use clap::{Args, ValueEnum};
use tracing_subscriber::EnvFilter;

use super::{
    Outcome,
    args::{DateArgs, InputArgs, LimitArgs, PolicyArgs, resolve_config},
    certs::parse_host,
    output::StderrReporter,
};
use crate::{
    commands::{
        block_on,
        config::ResolvedConfig,
        inputs::{clusters::connect_to_single_cluster, reload::ManifestReloader},
    },
    kubernetes::{ObjectName, get_own_namespace},
    policy::{ExemptionSource, Policy},
    server::{
        self,
        options::{
            CertificateSource, ManagedCertificate, ManifestSource, ObjectSource, PolicySource,
            ServerOptions,
        },
    },
    util::{clock::Clock, pattern::NamePattern},
    workload::snapshot::Snapshot,
};

/// Run the webhook, the sync loop and the reports
#[derive(Args)]
#[command(after_help = "\
Examples:
  polexc certs && polexc serve --scope scope.txt
  polexc serve --config-map polexc/polexc-ledger --lease polexc/polexc --listen 0.0.0.0:10250
  polexc serve --from manifests/")]
pub struct ServeCommand {
    #[command(flatten)]
    listen: ListenArgs,
    /// Watch the ledger, scope.txt and polexc.yaml in this ConfigMap
    #[arg(long, value_name = "NS/NAME")]
    config_map: Option<ObjectName>,
    /// Take exemptions from namespace labels only, and write no labels
    #[arg(long)]
    labels_only: bool,
    /// Admit this user's Pods, ReplicaSets and Jobs like those of a built-in controller
    #[arg(long, value_name = "USERNAME")]
    trust_user: Vec<String>,
    /// Allow this user to create and update any workload, for restores from a backup; empty for no
    /// user [default: Velero's]
    #[arg(long, value_name = "USERNAME")]
    restore_user: Vec<String>,
    /// A URL to include in each refusal
    #[arg(long, value_name = "URL")]
    help_url: Option<String>,
    /// The directory with tls.crt and tls.key
    #[arg(long, value_name = "DIR", default_value = "certs")]
    certs: PathBuf,
    /// Issue and renew the certificate in this Secret, instead of reading --certs
    #[arg(long, value_name = "NS/NAME", requires_all = ["webhook_configuration", "host"], conflicts_with = "certs")]
    cert_secret: Option<ObjectName>,
    /// The ValidatingWebhookConfiguration whose caBundle is updated from --cert-secret
    #[arg(long, value_name = "NAME", requires = "cert_secret")]
    webhook_configuration: Option<String>,
    /// A subject alternative name for the certificate of --cert-secret
    #[arg(long, value_name = "NAME", requires = "cert_secret", value_parser = parse_host)]
    host: Vec<String>,
    /// Write only while holding this Lease; needed with more than one replica
    #[arg(long, value_name = "NS/NAME")]
    lease: Option<ObjectName>,
    /// Write no policy reports, even where their CRD is installed
    #[arg(long)]
    no_policy_reports: bool,
    /// Answer reports with 503 while polexc.yaml sets no limit
    #[arg(long)]
    require_limit: bool,
    /// Start the clock at this instant, to test an expiry
    #[arg(long, value_name = "RFC3339")]
    start_at: Option<DateTime<Utc>>,
    /// Keep serving this long after SIGTERM, while the Service stops sending requests
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    shutdown_delay: u64,
    /// The format of the log on standard error; POLEXC_LOG sets its level
    #[arg(long, value_enum, default_value_t = LogFormat::Json)]
    log_format: LogFormat,
    #[command(flatten)]
    date: DateArgs,
    #[command(flatten)]
    limit: LimitArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    input: InputArgs,
}

/// The listen addresses of the server.
#[derive(Args)]
pub struct ListenArgs {
    /// HTTPS: admission, and reports for a Kubernetes bearer token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8443")]
    pub listen: SocketAddr,
    /// Plain HTTP: reports without authentication. `off` disables it
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080", value_parser = parse_optional_address)]
    pub http_listen: OptionalAddress,
}

/// An alias, so that clap treats `None` as a parsed value and not as a missing flag.
type OptionalAddress = Option<SocketAddr>;

fn parse_optional_address(text: &str) -> Result<Option<SocketAddr>, std::net::AddrParseError> {
    (text != "off").then(|| text.parse()).transpose()
}

/// The format of the server's log.
#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

impl LogFormat {
    pub fn init_logging(self) {
        // Only this crate by default, because kube logs the whole body of a response that it cannot
        // parse.
        let filter =
            EnvFilter::try_from_env("POLEXC_LOG").unwrap_or_else(|_| EnvFilter::new("polexc=info"));
        let log = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_target(false)
            .with_writer(std::io::stderr);
        let log = log.log_internal_errors(false);
        match self {
            Self::Json => log.json().flatten_event(true).init(),
            Self::Text if std::io::stderr().is_terminal() => log.init(),
            Self::Text => log.with_ansi(false).init(),
        }
    }
}

impl ServeCommand {
    pub fn run(self) -> Result<Outcome> {
        let config = &resolve_config(&[&self.date, &self.limit, &self.policy, &self.input])?;
        let overrides = config.overrides();
        let needs_cluster =
            self.config_map.is_some() || self.cert_secret.is_some() || self.lease.is_some();
        ensure!(
            !needs_cluster || !config.is_from_manifests(),
            "--config-map, --cert-secret and --lease cannot be used with --from"
        );
        let has_file_flags = overrides.ledger_path.is_some() || overrides.scope_path.is_some();
        ensure!(
            self.config_map.is_none() || !has_file_flags,
            "--config-map cannot be used with --ledger or --scope"
        );
        ensure!(
            overrides.date.is_none() || self.start_at.is_none(),
            "--date cannot be used with --start-at"
        );
        self.log_format.init_logging();
        let base = self.build_base_policy(config);
        let certificate = match self.cert_secret.zip(self.webhook_configuration) {
            Some((secret, webhook_configuration)) => {
                CertificateSource::Managed(ManagedCertificate {
                    secret,
                    webhook_configuration,
                    hosts: self.host,
                })
            }
            None => CertificateSource::Directory(self.certs),
        };
        let mut options = ServerOptions {
            policy_source: match self.config_map {
                Some(name) => PolicySource::ConfigMap(name),
                None => PolicySource::Files(config.get_policy_files(base.ledger().is_some())),
            },
            base_policy: base,
            clock: overrides
                .date
                .map(Clock::Pinned)
                .or(self.start_at.map(Clock::starting_at))
                .unwrap_or(Clock::SYSTEM),
            certificate,
            lease: self.lease,
            timeouts: overrides.timeouts,
            policy_reports: !self.no_policy_reports,
            requires_limit: self.require_limit,
            listen: self.listen.listen,
            http_listen: self.listen.http_listen,
            shutdown_delay: Duration::from_secs(self.shutdown_delay),
        };
        block_on(async {
            let (name, objects) = open_object_source(config, &options.base_policy)?;
            options.base_policy.config.cluster = name.or(options.base_policy.config.cluster);
            server::serve(options, objects, drop).await?;
            Ok(Outcome::Passed)
        })
    }

    fn build_base_policy(&self, config: &ResolvedConfig) -> Policy {
        let mut base = config.build_base_policy();
        if self.labels_only {
            base.exemption_source = ExemptionSource::Labels;
        }
        let policy_config = &mut base.config;
        if config.overrides().excluded_namespaces.is_empty() {
            policy_config
                .excluded_namespaces
                .extend(get_own_namespace().as_deref().map(NamePattern::new));
        }
        if !self.trust_user.is_empty() {
            policy_config.trusted_users.clone_from(&self.trust_user);
        }
        if !self.restore_user.is_empty() {
            policy_config.restore_users = self
                .restore_user
                .iter()
                .filter(|user| !user.is_empty())
                .cloned()
                .collect();
        }
        policy_config.help_url = self.help_url.clone().or(policy_config.help_url.take());
        base
    }
}

/// Returns the cluster's name in the settings, and the source of its objects.
fn open_object_source(
    config: &ResolvedConfig,
    base_policy: &Policy,
) -> Result<(Option<String>, ObjectSource)> {
    if !config.is_from_manifests() {
        let (name, cluster) = connect_to_single_cluster(config)?;
        return Ok((name.map(str::to_owned), ObjectSource::Cluster(cluster)));
    }
    let mut reloader = ManifestReloader::new(config);
    let cluster = reloader.read_snapshot(base_policy, &StderrReporter)?;
    let source = reloader.can_reload().then(|| Box::new(reloader) as _);
    Ok((
        cluster.name,
        ObjectSource::Manifests(cluster.snapshot, source),
    ))
}

impl ManifestSource for ManifestReloader {
    fn read_if_changed(&mut self) -> Option<Result<Snapshot>> {
        self.update_fingerprint().then(|| {
            Ok(self
                .read_snapshot(&Policy::default(), &StderrReporter)?
                .snapshot)
        })
    }
}
