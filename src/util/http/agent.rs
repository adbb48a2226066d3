//! Builds the connection pool for one origin: proxy, trusted CAs and address filter.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use hyper_util::client::proxy::matcher::Matcher;
use ureq::{
    Agent, Proxy,
    config::Config,
    http::Uri,
    tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem},
    unversioned::{
        resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
        transport::{DefaultConnector, NextTimeout},
    },
};
use url::Url;

use super::{HttpError, is_link_local, is_loopback_host};

/// The platform's CAs, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.
static SYSTEM_ROOTS: LazyLock<Vec<Certificate<'static>>> = LazyLock::new(|| {
    let certificates = rustls_native_certs::load_native_certs().certs;
    certificates
        .iter()
        .map(|der| Certificate::from_der(der).to_owned())
        .collect()
});

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TlsOptions {
    /// Trusted in addition to the system's CAs.
    pub ca_files: Vec<PathBuf>,
    /// The paths of a certificate chain and of its private key.
    pub client_identity: Option<(PathBuf, PathBuf)>,
    pub is_verification_disabled: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ResolveError {
    #[error("link-local address")]
    LinkLocal,
    #[error(transparent)]
    Lookup(io::Error),
}

/// Checks the same addresses that are then connected to, so DNS rebinding has no effect.
#[derive(Debug)]
struct FilteringResolver;

impl Resolver for FilteringResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let error = match DefaultResolver::default().resolve(uri, config, timeout) {
            Ok(addresses) if addresses.iter().any(|it| is_link_local(it.ip())) => {
                ResolveError::LinkLocal
            }
            Err(ureq::Error::Io(error)) => ResolveError::Lookup(error),
            result => return result,
        };
        Err(ureq::Error::Other(error.into()))
    }
}

pub(super) fn build_agent(url: &Url, tls: &TlsOptions) -> Result<Agent, HttpError> {
    let mut config = Agent::config_builder()
        .user_agent(concat!("polexc/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_connections(32)
        .max_idle_connections_per_host(32)
        .proxy(find_proxy(url)?);
    if url.scheme() == "https" || is_proxied(url) {
        config = config.tls_config(build_tls_config(tls)?);
    }
    Ok(Agent::with_parts(
        config.build(),
        DefaultConnector::default(),
        FilteringResolver,
    ))
}

/// As in Helm and Docker, loopback hosts bypass the proxy.
fn is_proxied(url: &Url) -> bool {
    let uri = url.origin().ascii_serialization().parse();
    !url.host_str().is_some_and(is_loopback_host)
        && uri.is_ok_and(|uri| Matcher::from_env().intercept(&uri).is_some())
}

/// ureq's own lookup ignores the scheme of `url`, and CIDR ranges in `NO_PROXY`.
fn find_proxy(url: &Url) -> Result<Option<Proxy>, HttpError> {
    if !is_proxied(url) {
        return Ok(None);
    }
    let names = [url.scheme(), "all"].map(|scheme| format!("{scheme}_proxy"));
    let mut names = names
        .into_iter()
        .flat_map(|name| [name.to_uppercase(), name]);
    let proxy = names.find_map(|name| {
        let value = env::var(&name).ok().filter(|value| !value.is_empty())?;
        Some(Proxy::new(&value).map_err(|error| HttpError::InvalidUrl {
            url: format!("in {name}"),
            reason: error.to_string(),
        }))
    });
    proxy.transpose()
}

fn build_tls_config(options: &TlsOptions) -> Result<TlsConfig, HttpError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = SYSTEM_ROOTS.clone();
    for path in &options.ca_files {
        roots.extend(load_pem_file(path, parse_certificates)?);
    }
    let mut client_certificate = None;
    if let Some((chain_path, key_path)) = &options.client_identity {
        let chain = load_pem_file(chain_path, parse_certificates)?;
        let key = load_pem_file(key_path, |pem| {
            // ureq panics on a key that is unusable or does not match the certificate.
            let der =
                rustls::pki_types::pem::PemObject::from_pem_slice(pem).map_err(io::Error::other)?;
            let chain = chain.iter().map(|it| it.der().to_vec().into()).collect();
            rustls::sign::CertifiedKey::from_der(chain, der, &provider)
                .map_err(io::Error::other)?;
            PrivateKey::from_pem(pem).map_err(ureq::Error::into_io)
        })?;
        client_certificate = Some(ClientCert::new_with_certs(&chain, key));
    }
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::from(roots))
        .client_cert(client_certificate)
        .disable_verification(options.is_verification_disabled)
        .build())
}

fn load_pem_file<T>(
    path: &Path,
    parse: impl FnOnce(&[u8]) -> io::Result<T>,
) -> Result<T, HttpError> {
    fs::read(path)
        .and_then(|pem| parse(&pem))
        .map_err(|error| HttpError::TlsFile {
            path: path.to_owned(),
            source: Arc::new(error),
        })
}

fn parse_certificates(pem: &[u8]) -> io::Result<Vec<Certificate<'static>>> {
    let mut certificates = Vec::new();
    for item in parse_pem(pem) {
        if let PemItem::Certificate(certificate) = item.map_err(ureq::Error::into_io)? {
            certificates.push(certificate);
        }
    }
    Ok(certificates)
}
