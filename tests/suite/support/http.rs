//! A blocking HTTP client for one server.

use std::time::Duration;

use serde_json::Value;
use ureq::{
    Agent,
    http::{HeaderMap, Request},
    tls::{PemItem, RootCerts, TlsConfig, parse_pem},
};

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    pub base_url: String,
    headers: Vec<(String, String)>,
}

/// `status` is 0 after a transport error, and `body` is then the error message.
#[derive(Debug, Default)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Client {
    pub fn new(base: String, ca: &str) -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let roots = parse_pem(ca.as_bytes()).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        });
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::from(roots.collect::<Vec<_>>()))
            .build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .http_status_as_error(false);
        let config = config
            .timeout_global(Some(Duration::from_secs(60)))
            .max_idle_connections_per_host(16);
        Self {
            agent: config.build().into(),
            base_url: base,
            headers: Vec::new(),
        }
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let other_headers = self
            .headers
            .iter()
            .filter(|(existing_name, _)| existing_name != name)
            .cloned();
        Self {
            headers: other_headers.chain([(name.into(), value.into())]).collect(),
            ..self.clone()
        }
    }

    pub fn with_bearer_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {}", token.trim()))
    }

    pub fn get(&self, path: &str) -> HttpResponse {
        self.send("GET", path, ())
    }

    /// Returns a binary response body.
    pub fn get_bytes(&self, path: &str, media_type: &str) -> Vec<u8> {
        let request = self
            .agent
            .get(format!("{}{path}", self.base_url))
            .header("accept", media_type);
        let request = self.headers.iter().fold(request, |request, (name, value)| {
            request.header(name, value)
        });
        request.call().unwrap().body_mut().read_to_vec().unwrap()
    }

    pub fn send_json(&self, method: &str, path: &str, body: &Value) -> HttpResponse {
        let content_type = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        self.with_header("content-type", content_type)
            .send(method, path, body.to_string())
    }

    pub fn send(&self, method: &str, path: &str, body: impl ureq::AsSendBody) -> HttpResponse {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.base_url));
        let request = self.headers.iter().fold(request, |request, (name, value)| {
            request.header(name, value)
        });
        let send_request = || {
            let (head, mut body) = self.agent.run(request.body(body)?)?.into_parts();
            let body = body.with_config().limit(u64::MAX).read_to_string()?;
            Ok(HttpResponse {
                status: head.status.as_u16(),
                headers: head.headers,
                body,
            })
        };
        send_request().unwrap_or_else(|error: ureq::Error| HttpResponse {
            body: error.to_string(),
            ..HttpResponse::default()
        })
    }
}

impl HttpResponse {
    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    #[track_caller]
    pub fn assert_status(self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert!(self.is_success(), "{self:?}");
        self
    }

    pub fn is_denied(&self) -> bool {
        self.status == 403 && self.body.contains("denied the request: polexc: ")
    }

    /// Classifies the admission result of a write. `call_failed` means that the webhook was called and is unreachable.
    pub fn classify_admission(&self) -> &'static str {
        match self.status {
            200 | 201 => "admitted",
            422 => "invalid",
            _ if self.is_denied() => "denied",
            _ if self.body.contains("failed calling webhook") => "call_failed",
            _ => panic!("unexpected response, possibly a matchCondition error: {self:?}"),
        }
    }

    #[track_caller]
    pub fn assert_denied(self) -> String {
        assert!(self.is_denied(), "{self:?}");
        self.parse_json()["message"].as_str().unwrap().to_owned()
    }
}
