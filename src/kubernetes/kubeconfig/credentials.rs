//! Builds an authenticated client from a configuration's credentials.

use std::{fs, io};

use axum::http::{HeaderValue, Request, header};
use kube::{
    Client, Config,
    client::{AuthError, Body},
};

use crate::{kubernetes::transport, util::text::quote_text};

/// Why the credentials of a configuration are unusable.
#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    #[error("the token file {path}: {cause}")]
    TokenFile { path: String, cause: io::Error },
    #[error(
        "cannot run the kubeconfig's exec plugin {}: {cause}",
        quote_text(plugin)
    )]
    ExecPlugin { plugin: String, cause: io::Error },
    #[error(
        "the client certificate is X.509 version 1, and polexc needs version 3; \
         issue it again with an extension such as extendedKeyUsage=clientAuth"
    )]
    CertificateVersion(Box<kube::Error>),
    #[error(transparent)]
    Client(Box<kube::Error>),
}

pub fn build_client(mut config: Config) -> Result<Client, CredentialsError> {
    let plugin = config
        .auth_info
        .exec
        .as_ref()
        .and_then(|exec| exec.command.clone());
    // kube includes a token file's trailing newline, which is invalid in a header.
    let token_file = config.auth_info.token_file.take();
    if let Some(path) = &token_file {
        read_bearer_header(path).map_err(|cause| CredentialsError::TokenFile {
            path: path.clone(),
            cause,
        })?;
    }
    let add_token = move |mut request: Request<Body>| {
        if let Some(Ok(token)) = token_file.as_deref().map(read_bearer_header) {
            request.headers_mut().insert(header::AUTHORIZATION, token);
        }
        request
    };
    transport::build_client(config, add_token).map_err(|error| classify_error(error, plugin))
}

/// Called for each request, because the kubelet rotates the token every hour.
fn read_bearer_header(path: &str) -> io::Result<HeaderValue> {
    let token = fs::read_to_string(path)?;
    let mut value =
        HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(io::Error::other)?;
    value.set_sensitive(true);
    Ok(value)
}

fn classify_error(error: kube::Error, plugin: Option<String>) -> CredentialsError {
    match (error, plugin) {
        (kube::Error::Auth(AuthError::AuthExecStart(cause)), Some(plugin)) => {
            CredentialsError::ExecPlugin { plugin, cause }
        }
        (error, _) if format!("{error:?}").contains("UnsupportedCertVersion") => {
            CredentialsError::CertificateVersion(error.into())
        }
        (error, _) => CredentialsError::Client(error.into()),
    }
}
