//! The HTTP stack of the apiserver client.

use axum::http::Request;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ClientBuilder, ConfigExt, retry::RetryPolicy},
};
use tower::{BoxError, ServiceBuilder, retry::RetryLayer, util::MapRequestLayer};
use tower_http::decompression::DecompressionLayer;

/// `prepare` is applied to each request before it is sent.
///
/// kube's connector leaves Nagle's algorithm enabled, so the first request on each connection waits 40 ms for an ACK.
/// It is used only for proxies, which it supports.
pub fn build_client(
    config: Config,
    prepare: impl FnMut(Request<Body>) -> Request<Body> + Clone + Send + 'static,
) -> kube::Result<Client> {
    let prepare = MapRequestLayer::new(prepare);
    if config.proxy_url.is_some() {
        return Ok(ClientBuilder::try_from(config)?
            .with_layer(&prepare)
            .build());
    }
    let authentication = config.auth_layer()?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let connections = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(prepare)
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .layer(RetryLayer::new(RetryPolicy::server_retry()))
        .option_layer(authentication)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(connections);
    Ok(Client::new(service, config.default_namespace))
}
