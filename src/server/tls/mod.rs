//! Loads the serving certificate and replaces it without a restart.

pub mod issue;
pub mod managed;
mod rotation;

use std::{
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use self::issue::{CERTIFICATE_FILE, CertifiedKeyPem, KEY_FILE};
use super::poll::poll_changes;

/// Why a certificate could not be loaded or issued.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TlsError {
    #[error(transparent)]
    Read(FileReadError),
    #[error("{CERTIFICATE_FILE} holds no PEM certificate")]
    NoCertificate,
    #[error("{KEY_FILE} holds no PEM private key")]
    NoKey,
    #[error("{CERTIFICATE_FILE} and {KEY_FILE} are not a usable pair: {0}")]
    Mismatch(#[from] rustls::Error),
    #[error("cannot make a certificate: {0}")]
    Issue(rcgen::Error),
}

/// A certificate or key file is unreadable.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}; `polexc certs` makes a certificate", path.display())]
pub struct FileReadError {
    path: PathBuf,
    cause: io::Error,
}

/// `poll_changes` compares consecutive results, so that a persistent failure is logged once.
impl PartialEq for FileReadError {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.cause.kind() == other.cause.kind()
    }
}

/// The certificate that the server presents, which can be replaced while it runs.
pub struct TlsIdentity {
    config: arc_swap::ArcSwap<ServerConfig>,
    /// In Unix seconds, or 0 while the placeholder certificate is served.
    expiry: AtomicI64,
}

impl TlsIdentity {
    pub fn from_directory(directory: &Path) -> Result<Self, TlsError> {
        let identity = Self::new_pending()?;
        identity.set_certificate(&read_key_pair(directory)?)?;
        Ok(identity)
    }

    /// Serves a placeholder certificate until the real one is loaded, so that probes get a response with the reason.
    pub fn new_pending() -> Result<Self, TlsError> {
        let placeholder =
            issue::issue_certificate(&["pending.invalid".into()], time::OffsetDateTime::now_utc())?;
        Ok(Self {
            config: build_server_config(&placeholder.pair)?.into(),
            expiry: AtomicI64::new(0),
        })
    }

    pub fn get_server_config(&self) -> Arc<ServerConfig> {
        self.config.load_full()
    }

    pub fn get_expiry(&self) -> Option<i64> {
        Some(self.expiry.load(Relaxed)).filter(|expiry| *expiry != 0)
    }

    fn set_certificate(&self, pair: &CertifiedKeyPem) -> Result<(), TlsError> {
        let not_after = pair.parse_info().ok_or(TlsError::NoCertificate)?.not_after;
        self.config.store(build_server_config(pair)?);
        self.expiry.store(not_after.unix_timestamp(), Relaxed);
        Ok(())
    }

    fn reload_certificate(&self, pair: Result<CertifiedKeyPem, TlsError>) {
        match pair.and_then(|pair| self.set_certificate(&pair)) {
            Ok(()) => tracing::info!(expiry = self.get_expiry(), "loaded the certificate"),
            Err(error) => {
                tracing::error!(%error, "refused the certificate; the last good one stays in use")
            }
        }
    }

    pub async fn watch_directory(&self, directory: &Path) -> ! {
        poll_changes(
            || read_key_pair(directory),
            |pair| self.reload_certificate(pair),
        )
        .await
    }
}

fn read_key_pair(directory: &Path) -> Result<CertifiedKeyPem, TlsError> {
    let read_file = |name| {
        let path = directory.join(name);
        std::fs::read(&path).map_err(|cause| TlsError::Read(FileReadError { path, cause }))
    };
    Ok(CertifiedKeyPem {
        certificate: read_file(CERTIFICATE_FILE)?,
        key: read_file(KEY_FILE)?,
    })
}

fn build_server_config(pair: &CertifiedKeyPem) -> Result<Arc<ServerConfig>, TlsError> {
    let chain = CertificateDer::pem_slice_iter(&pair.certificate).collect::<Result<_, _>>();
    let key = PrivateKeyDer::from_pem_slice(&pair.key).map_err(|_| TlsError::NoKey)?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth();
    let mut config = builder.with_single_cert(chain.map_err(|_| TlsError::NoCertificate)?, key)?;
    // The apiserver speaks only HTTP/1.1 to a Service, and never resumes a session.
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}
