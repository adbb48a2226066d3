//! The lower bound for a webhook on axum and rustls: it reads the body and echoes the uid.

use axum::{Router, body::Bytes, extract::DefaultBodyLimit, routing::post};
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};

/// polexc's allocator, so that the lower bound is comparable.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub const PORT_VARIABLE: &str = "FLOOR_PORT";

#[tokio::main]
pub async fn run_server(port: u16) {
    let config = RustlsConfig::from_pem_file("certs/tls.crt", "certs/tls.key")
        .await
        .unwrap();
    let mut tls = (*config.get_inner()).clone();
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];
    tls.send_tls13_tickets = 0;
    let acceptor =
        RustlsAcceptor::new(RustlsConfig::from_config(tls.into())).acceptor(NoDelayAcceptor::new());
    let routes = Router::new()
        .route("/validate", post(admit_review))
        .layer(DefaultBodyLimit::disable());
    let server = axum_server::bind(std::net::SocketAddr::from(([127, 0, 0, 1], port)))
        .acceptor(acceptor)
        .http1_only();
    server.serve(routes.into_make_service()).await.unwrap();
}

/// In every review here, the first uid is the request's.
async fn admit_review(body: Bytes) -> ([(&'static str, &'static str); 1], String) {
    let rest = &body[memchr::memmem::find(&body, br#""uid":""#).unwrap() + 7..];
    let uid = String::from_utf8_lossy(&rest[..memchr::memchr(b'"', rest).unwrap()]);
    let review = format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true}}}}"#
    );
    ([("content-type", "application/json")], review)
}
