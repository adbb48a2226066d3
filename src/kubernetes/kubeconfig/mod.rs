//! Selects the cluster, credentials and proxy as kubectl does.
//!
//! kube's loader is not used, because it fails on a missing file in `KUBECONFIG`, and on values of `HTTPS_PROXY` and
//! `NO_PROXY` that kubectl accepts.

mod credentials;
mod proxy;

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use axum::http::{Uri, uri::InvalidUri};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::{
    Config,
    config::{self, Kubeconfig},
};
use rustls::pki_types::{
    CertificateDer,
    pem::{self, PemObject},
};
use secrecy::ExposeSecret;

pub use self::credentials::{CredentialsError, build_client};
use self::proxy::find_proxy;
use crate::util::text::quote_text;

/// Why no cluster configuration could be loaded.
#[derive(Debug, thiserror::Error)]
pub enum KubeconfigError {
    #[error(transparent)]
    Load(config::KubeconfigError),
    /// Omits the parser's error, which quotes lines and values of the file and so could expose a token.
    #[error("cannot parse the kubeconfig {}{}", path.display(), format_position(*position))]
    Parse {
        path: PathBuf,
        position: Option<(u64, u64)>,
    },
    #[error("the kubeconfig has no current context")]
    NoCurrentContext,
    #[error("no kubeconfig has a current context, and the in-cluster configuration failed: {0}")]
    InCluster(config::InClusterError),
    #[error("the kubeconfig has no context {}", quote_text(.0))]
    UnknownContext(String),
    #[error("the kubeconfig has no cluster {}", quote_text(.0))]
    UnknownCluster(String),
    #[error("the kubeconfig has no server for {}", quote_text(.0))]
    NoServer(String),
    #[error("cannot load the kubeconfig's certificate authority: {0}")]
    CertificateAuthority(CertificateAuthorityError),
    /// Omits the URL, because that of a proxy may contain a password.
    #[error("the address of the server or its proxy is invalid: {0}")]
    InvalidUrl(InvalidUri),
}

/// Why the CA certificates of a kubeconfig cluster could not be loaded.
#[derive(Debug, thiserror::Error)]
pub enum CertificateAuthorityError {
    #[error(transparent)]
    Base64(#[from] base64::DecodeError),
    #[error("{path}: {cause}")]
    Read { path: String, cause: io::Error },
    #[error(transparent)]
    Pem(#[from] pem::Error),
}

fn format_position(position: Option<(u64, u64)>) -> String {
    position.map_or_default(|(line, column)| format!(" at line {line}, column {column}"))
}

/// Precedence: `path` and `context`, `KUBECONFIG`, `~/.kube/config`, then the Pod's service account.
pub fn load_config(path: Option<&Path>, context: Option<&str>) -> Result<Config, KubeconfigError> {
    let file = match path {
        Some(path) => read_file(path)?,
        None => read_default_files()?,
    };
    let mut names = [context, file.current_context.as_deref()]
        .into_iter()
        .flatten();
    match names.find(|name| !name.is_empty()) {
        Some(name) => build_context_config(&file, name),
        None if path.is_some() => Err(KubeconfigError::NoCurrentContext),
        // In a cluster, compression costs more in apiserver CPU than it saves in bandwidth.
        None => Config::incluster()
            .map(|mut config| {
                config.disable_compression = true;
                config
            })
            .map_err(KubeconfigError::InCluster),
    }
}

fn read_file(path: &Path) -> Result<Kubeconfig, KubeconfigError> {
    Kubeconfig::read_from(path).map_err(|error| match error {
        config::KubeconfigError::Parse(error) => KubeconfigError::Parse {
            path: path.to_owned(),
            position: error
                .location()
                .map(|location| (location.line(), location.column())),
        },
        error => KubeconfigError::Load(error),
    })
}

fn read_default_files() -> Result<Kubeconfig, KubeconfigError> {
    let paths: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    let mut files = paths
        .iter()
        .filter(|path| path.exists())
        .map(|path| read_file(path));
    files.try_fold(Kubeconfig::default(), |merged, file| {
        merged.merge(file?).map_err(KubeconfigError::Load)
    })
}

fn build_context_config(file: &Kubeconfig, name: &str) -> Result<Config, KubeconfigError> {
    let context = file.contexts.iter().find(|named| named.name == name);
    let context = context
        .and_then(|named| named.context.as_ref())
        .ok_or_else(|| KubeconfigError::UnknownContext(name.to_owned()))?;
    let cluster = file
        .clusters
        .iter()
        .find(|named| named.name == context.cluster);
    let cluster = cluster.and_then(|named| named.cluster.as_ref());
    let cluster =
        cluster.ok_or_else(|| KubeconfigError::UnknownCluster(context.cluster.clone()))?;
    let user = file
        .auth_infos
        .iter()
        .find(|named| Some(&named.name) == context.user.as_ref());

    let server = cluster
        .server
        .as_deref()
        .ok_or_else(|| KubeconfigError::NoServer(context.cluster.clone()))?;
    let mut config = Config::new(parse_url(server, "https")?);
    config.root_cert =
        load_ca_certificates(cluster).map_err(KubeconfigError::CertificateAuthority)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name.clone();
    config.proxy_url = match cluster
        .proxy_url
        .as_deref()
        .filter(|proxy| !proxy.is_empty())
    {
        Some(proxy) => Some(parse_url(proxy, "http")?),
        None => find_proxy(&config.cluster_url, |name| env::var(name).ok())?,
    };
    config.auth_info = user
        .and_then(|named| named.auth_info.clone())
        .unwrap_or_default();
    // kube would send an empty token instead of the exec plugin's.
    config
        .auth_info
        .token
        .take_if(|token| token.expose_secret().is_empty());
    config.auth_info.token_file.take_if(|path| path.is_empty());
    Ok(config)
}

fn load_ca_certificates(
    cluster: &config::Cluster,
) -> Result<Option<Vec<Vec<u8>>>, CertificateAuthorityError> {
    let pem = match (
        &cluster.certificate_authority_data,
        &cluster.certificate_authority,
    ) {
        (Some(data), _) if !data.is_empty() => {
            BASE64_STANDARD.decode(data.replace(char::is_whitespace, ""))?
        }
        (_, Some(path)) if !path.is_empty() => {
            fs::read(path).map_err(|cause| CertificateAuthorityError::Read {
                path: path.clone(),
                cause,
            })?
        }
        _ => return Ok(None),
    };
    let certificates = CertificateDer::pem_slice_iter(&pem).map(|der| der.map(|der| der.to_vec()));
    Ok(Some(certificates.collect::<Result<_, _>>()?))
}

fn parse_url(text: &str, default_scheme: &str) -> Result<Uri, KubeconfigError> {
    let url = if text.contains("://") {
        text.to_owned()
    } else {
        format!("{default_scheme}://{text}")
    };
    url.parse().map_err(KubeconfigError::InvalidUrl)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::temp_dir::TempDir;

    #[test]
    fn parse_error_reports_the_position_without_file_content() {
        let directory = TempDir::new("polexc-test-").unwrap();
        let path = directory.path().join("kubeconfig");
        for text in [
            "kind: Config\nusers: [{user: {token: s3cret}]\n",
            "kind: Config\npreferences: {colors: s3cret}\n",
        ] {
            fs::write(&path, text).unwrap();
            let error = load_config(Some(&path), None).unwrap_err();
            let output = format!("{error} {error:?}");
            assert!(output.contains("kubeconfig at line 2, column "), "{output}");
            assert!(!output.contains("s3cret"), "{output}");
        }
    }
}
