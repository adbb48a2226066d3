//! Runs `docker-registry` on loopback, optionally with TLS and token authentication.

use std::{
    fs,
    net::TcpStream,
    path::PathBuf,
    process::Command,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use polexc::registry::compute_digest;
use rcgen::{CertifiedKey, KeyPair, SigningKey};
use serde_json::json;
use tempfile::TempDir;
use ureq::{
    Agent,
    tls::{Certificate, RootCerts, TlsConfig},
};

use super::http_server::{HttpResponse, HttpServer};
use crate::support::process::{Daemon, free_port};

pub const CHART_MEDIA_TYPE: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
pub const REGISTRY_USERNAME: &str = "user";
pub const REGISTRY_PASSWORD: &str = "registry-secret";
const MANIFEST_MEDIA_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX_MEDIA_TYPE: &str = "application/vnd.oci.image.index.v1+json";

pub struct OciRegistry {
    /// `127.0.0.1:PORT`.
    pub host: String,
    /// The registry's certificate, for `SSL_CERT_FILE`.
    pub ca_file: PathBuf,
    /// A `config.json` with valid credentials. Its parent is the value for `DOCKER_CONFIG`.
    pub docker_config_path: PathBuf,
    pub token_server: HttpServer,
    base_url: String,
    /// Serves TLS and signs tokens.
    identity: Arc<CertifiedKey<KeyPair>>,
    agent: Agent,
    _daemon: Daemon,
    _directory: TempDir,
}

impl OciRegistry {
    /// Uses plain HTTP and no authentication.
    pub fn start() -> Self {
        Self::start_daemon(false)
    }

    /// Uses TLS, and issues tokens only for [`REGISTRY_USERNAME`] and [`REGISTRY_PASSWORD`].
    pub fn start_secured() -> Self {
        Self::start_daemon(true)
    }

    fn start_daemon(is_secured: bool) -> Self {
        let directory = TempDir::new().unwrap();
        let write_file = |name, content: String| {
            fs::write(directory.path().join(name), content).unwrap();
            directory.path().join(name)
        };
        let host = format!("127.0.0.1:{}", free_port());
        let signing_key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let parameters = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
        let cert = parameters.self_signed(&signing_key).unwrap();
        let identity = Arc::new(CertifiedKey { cert, signing_key });
        let ca_file = write_file("ca.pem", identity.cert.pem());
        let token_server = start_token_server(Arc::clone(&identity));
        let mut config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": directory.path().join("data")}},
            "http": {"addr": host},
        });
        if is_secured {
            let key_file = write_file("key.pem", identity.signing_key.serialize_pem());
            config["http"]["tls"] = json!({"certificate": ca_file, "key": key_file});
            config["auth"] = json!({"token": {
                "realm": format!("{}/token", token_server.url),
                "service": "registry", "issuer": "test", "rootcertbundle": ca_file,
            }});
        }
        let mut command = Command::new("docker-registry");
        command
            .arg("serve")
            .arg(write_file("registry.yaml", config.to_string()));
        let daemon = Daemon::start(&mut command, &directory.path().join("registry.log"));
        let start = Instant::now();
        while TcpStream::connect(&host).is_err() {
            assert!(
                start.elapsed().as_secs() < 40,
                "the registry is not listening on {host}"
            );
            thread::sleep(Duration::from_millis(10));
        }
        let auths = json!({"auths": {&host: {"username": REGISTRY_USERNAME, "password": REGISTRY_PASSWORD}}});
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(
                rustls::crypto::aws_lc_rs::default_provider(),
            ))
            .root_certs(RootCerts::from([Certificate::from_der(
                identity.cert.der(),
            )
            .to_owned()]));
        Self {
            base_url: format!("{}://{host}", if is_secured { "https" } else { "http" }),
            docker_config_path: write_file("config.json", auths.to_string()),
            agent: Agent::config_builder()
                .proxy(None)
                .tls_config(tls.build())
                .build()
                .into(),
            host,
            ca_file,
            token_server,
            identity,
            _daemon: daemon,
            _directory: directory,
        }
    }

    /// Pushes `layers`, each a media type with its content, and returns the manifest's digest.
    pub fn push_artifact(&self, repository: &str, tag: &str, layers: &[(&str, &[u8])]) -> String {
        let authorization = format!("Bearer {}", sign_token(&self.identity, repository));
        let url = format!("{}/v2/{repository}", self.base_url);
        let push_blob = |&(media_type, content): &(&str, &[u8])| {
            let digest = compute_digest(content);
            let request = self.agent.post(format!("{url}/blobs/uploads/"));
            let response = request
                .header("authorization", &authorization)
                .send_empty()
                .unwrap();
            let location = response.headers()["location"].to_str().unwrap();
            let request = self.agent.put(format!("{location}&digest={digest}"));
            request
                .header("authorization", &authorization)
                .send(content)
                .unwrap();
            json!({"mediaType": media_type, "digest": digest, "size": content.len()})
        };
        let config_media_type = match layers.iter().any(|(it, _)| *it == CHART_MEDIA_TYPE) {
            true => "application/vnd.cncf.helm.config.v1+json",
            false => "application/vnd.oci.image.config.v1+json",
        };
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_MEDIA_TYPE,
            "config": push_blob(&(config_media_type, b"{}")),
            "layers": Vec::from_iter(layers.iter().map(push_blob)),
        })
        .to_string();
        self.push_manifest(repository, tag, MANIFEST_MEDIA_TYPE, &manifest)
    }

    /// Pushes one build that differs from any with other `tags`, and returns its digest.
    pub fn push_build(&self, repository: &str, tags: &[&str]) -> String {
        let content = tags.join(" ");
        let layers = [("application/octet-stream", content.as_bytes())];
        let push_tag = |_, tag: &&str| self.push_artifact(repository, tag, &layers);
        tags.iter().fold(String::new(), push_tag)
    }

    /// Pushes an index of the manifests `digests`, and returns its digest.
    pub fn push_index(&self, repository: &str, tags: &[&str], digests: &[String]) -> String {
        let manifests = digests
            .iter()
            .map(|it| json!({"mediaType": MANIFEST_MEDIA_TYPE, "digest": it, "size": 1}));
        let index = json!({"schemaVersion": 2, "mediaType": INDEX_MEDIA_TYPE, "manifests": Vec::from_iter(manifests)});
        let push_tag = |_, tag: &&str| {
            self.push_manifest(repository, tag, INDEX_MEDIA_TYPE, &index.to_string())
        };
        tags.iter().fold(String::new(), push_tag)
    }

    fn push_manifest(
        &self,
        repository: &str,
        tag: &str,
        media_type: &str,
        manifest: &str,
    ) -> String {
        self.agent
            .put(format!("{}/v2/{repository}/manifests/{tag}", self.base_url))
            .content_type(media_type)
            .header(
                "authorization",
                format!("Bearer {}", sign_token(&self.identity, repository)),
            )
            .send(manifest)
            .unwrap();
        compute_digest(manifest.as_bytes())
    }

    /// Pushes a chart archive as `helm push` does, and returns the manifest's digest.
    pub fn push_chart(&self, repository: &str, version: &str, archive: &[u8]) -> String {
        self.push_artifact(
            repository,
            &version.replace('+', "_"),
            &[(CHART_MEDIA_TYPE, archive)],
        )
    }
}

fn start_token_server(identity: Arc<CertifiedKey<KeyPair>>) -> HttpServer {
    let server = HttpServer::start();
    server.require_basic_auth(REGISTRY_USERNAME, REGISTRY_PASSWORD);
    server.set_handler("/token", move |request| {
        let mut parameters = url::form_urlencoded::parse(request.query.as_bytes());
        let scope = parameters
            .find(|(name, _)| name == "scope")
            .unwrap_or_default()
            .1;
        let token = sign_token(&identity, scope.split(':').nth(1).unwrap_or_default());
        HttpResponse::new(200, json!({"token": token}).to_string())
    });
    server
}

/// Returns an ES256 JSON Web Token that grants pull and push access to `repository`.
fn sign_token(identity: &CertifiedKey<KeyPair>, repository: &str) -> String {
    let header =
        json!({"typ": "JWT", "alg": "ES256", "x5c": [BASE64_STANDARD.encode(identity.cert.der())]});
    let claims = json!({
        "iss": "test", "aud": "registry", "exp": u32::MAX,
        "access": [{"type": "repository", "name": repository, "actions": ["pull", "push"]}],
    });
    let message = [header, claims]
        .map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()))
        .join(".");
    // The signature is a DER sequence of two integers. A token has each as 32 bytes.
    let der = identity.signing_key.sign(message.as_bytes()).unwrap();
    let (first, second) = der[4..].split_at(der[3].into());
    let signature =
        [first, &second[2..]].map(|integer| [&[0; 32], integer].concat().split_off(integer.len()));
    format!(
        "{message}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(signature.concat())
    )
}
