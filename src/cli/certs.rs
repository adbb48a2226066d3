//! `polexc certs`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;

use super::{Outcome, output};
use crate::{
    server::tls::issue::{CA_FILE, CERTIFICATE_FILE, KEY_FILE, LIFETIME, issue_certificate},
    util::file_writer::{FileChange, FileWriter},
};

const LOOPBACK_HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// Write ca.crt, tls.crt and tls.key for serve --certs
#[derive(Args)]
#[command(
    after_help = "Examples:\n  polexc certs\n  polexc certs /etc/polexc --host polexc.polexc.svc"
)]
pub struct CertsCommand {
    /// The output directory
    #[arg(value_name = "DIR", default_value = "certs")]
    directory: PathBuf,
    /// A DNS name or IP address for the certificate, in addition to the loopback ones
    #[arg(long, value_name = "NAME", num_args = 1.., value_parser = parse_host)]
    host: Vec<String>,
}

pub fn parse_host(text: &str) -> Result<String> {
    rustls::pki_types::ServerName::try_from(text.trim_prefix("*."))
        .context("expected a DNS name or an IP address")?;
    Ok(text.to_owned())
}

impl CertsCommand {
    pub fn run(self) -> Result<Outcome> {
        let replaces_ca = self.directory.join(CA_FILE).exists();
        write_certificates(&self.directory, &self.host)?;
        output::print_note(format!(
            "wrote a certificate for {} days to {}",
            LIFETIME.whole_days(),
            self.directory.display()
        ));
        if replaces_ca {
            output::print_diagnostic(
                "warning",
                format!("the CA is new; put {CA_FILE} in the webhook configuration's caBundle"),
            );
        }
        Ok(Outcome::Passed)
    }
}

pub fn write_certificates(directory: &Path, hosts: &[String]) -> Result<()> {
    let hosts = [hosts, &LOOPBACK_HOSTS.map(str::to_owned)].concat();
    let issued = issue_certificate(&hosts, time::OffsetDateTime::now_utc())?;
    let files = [
        (CA_FILE, issued.ca, 0o644),
        (CERTIFICATE_FILE, issued.pair.certificate, 0o644),
        (KEY_FILE, issued.pair.key, 0o600),
    ];
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot write to {}", directory.display()))?;
    let changes = files.map(|(name, content, mode)| {
        FileChange::overwrite_file(&directory.join(name), content, mode)
    });
    let paths = [CA_FILE, CERTIFICATE_FILE, KEY_FILE].map(|name| directory.join(name));
    Ok(FileWriter::lock_directories(paths, None)?.replace_files(&changes)?)
}
