//! The routers of the HTTP and HTTPS listeners.

mod auth;
mod body;
mod dashboard;
mod failure;
mod openapi;
mod params;
mod reports;
mod validate;

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{HeaderValue, StatusCode, header},
    middleware,
    response::Response,
    routing::{get, post},
};
use tower::ServiceBuilder;

use self::failure::HttpError;
use super::app::App;

pub fn build_https_router(app: &Arc<App>) -> Router {
    let auth_layer = middleware::from_fn_with_state(
        Arc::new(auth::TokenCache::new(app.cluster.clone())),
        auth::require_token,
    );
    let admission = Router::new()
        .route("/validate", post(validate::validate_labelled))
        .route("/validate/unlabelled", post(validate::validate_unlabelled))
        .with_state(Arc::new(validate::Webhook::new(app.clone())));
    build_report_router()
        .route_layer(auth_layer)
        .merge(build_probe_router())
        .merge(admission)
        .with_state(app.clone())
}

pub fn build_http_router(app: &Arc<App>) -> Router {
    build_report_router()
        .merge(build_probe_router())
        .with_state(app.clone())
}

fn build_report_router() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(dashboard::get_dashboard))
        .route("/expiry", get(reports::get_expiry))
        .route("/scan", get(reports::get_scan))
        .route("/debt", get(reports::get_debt))
        .route("/metrics", get(reports::get_metrics))
        .route("/openapi.json", get(openapi::build_document))
        .route_layer(ServiceBuilder::new().map_response(add_report_headers))
}

/// Prevents a cached response from passing a gate, and a browser from sniffing a text report as HTML.
fn add_report_headers(mut response: Response) -> Response {
    response
        .headers_mut()
        .insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    response
}

fn build_probe_router() -> Router<Arc<App>> {
    let not_found_message =
        "no such route; try /, /expiry, /scan, /debt or /metrics, and POST /validate over HTTPS";
    Router::new()
        .route("/healthz", get(healthz))
        .route("/readyz", get(readyz))
        .fallback(async move || HttpError::new(StatusCode::NOT_FOUND, not_found_message))
}

/// Whether the process serves requests.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "The process is serving", body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether ledger, namespaces and certificate are loaded.
#[utoipa::path(get, path = "/readyz", security(()), responses(
    (status = 200, description = "The server is ready", body = String),
    (status = 503, description = "Why the server is not ready", body = String),
))]
async fn readyz(State(app): State<Arc<App>>) -> Result<&'static str, HttpError> {
    app.check_readiness()
        .map(|()| "ok\n")
        .map_err(HttpError::unavailable)
}
