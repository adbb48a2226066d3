//! The read-only routes, all served from memory.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};

use super::{
    failure::HttpError,
    params::{Params, accepts_json},
};
use crate::{
    dashboard::html::CONTENT_SECURITY_POLICY,
    policy::Policy,
    report::{
        ReportQuery,
        debt::{Debt, Gate},
        expiry::Expiry,
        format::{DocumentFormat, Format, ReportContext},
        scan::Scan,
    },
    server::{self, app::App, requirements::DataRequirement},
    util::pattern::NamePattern,
};

/// The state of each ledger line.
#[utoipa::path(get, path = "/expiry", operation_id = "expiry", params(Params), responses(
    (status = 200, description = "No line is expired", content((String = "text/plain"), (Expiry = "application/json"))),
    (status = 409, description = "A line is expired", content((String = "text/plain"), (Expiry = "application/json"))),
))]
pub async fn get_expiry(
    State(app): State<Arc<App>>,
    request: Parts,
) -> Result<Response, HttpError> {
    serve_report(app, request, |app, params| {
        let query = params.parse_query(app.options.clock.today())?;
        let format = params.parse_format::<Format>()?;
        let details = params.parse_details()?;
        let policy = app
            .require_policy(&[DataRequirement::Ledger])
            .map_err(HttpError::unavailable)?;
        let exists = |pattern: &NamePattern| {
            app.store
                .copy_namespaces()
                .keys()
                .any(|name| pattern.matches(name))
        };
        query.validate_filters(&policy, |pattern| {
            policy.references_namespace(&pattern.stem) || exists(pattern)
        })?;
        let expiry = Expiry::new(&policy, &[], &query);
        Ok(build_response(
            get_gate_status(expiry.expired == 0),
            format.into(),
            expiry.format_report(format, details),
        ))
    })
    .await
}

/// Violations by namespace.
#[utoipa::path(get, path = "/scan", operation_id = "scan", params(Params), responses(
    (status = 200, description = "The counts", content((String = "text/plain"), (Scan = "application/json"))),
))]
pub async fn get_scan(State(app): State<Arc<App>>, request: Parts) -> Result<Response, HttpError> {
    serve_report(app, request, |app, params| {
        let query = params.parse_query(app.options.clock.today())?;
        let format = params.parse_format::<Format>()?;
        let details = params.parse_details()?;
        let policy = app
            .require_policy(&[DataRequirement::Workloads])
            .map_err(HttpError::unavailable)?;
        let index = app.store.get_index(&policy);
        Ok(build_response(
            StatusCode::OK,
            format.into(),
            Scan::new(&policy, &index, &query)?.format_report(format, details),
        ))
    })
    .await
}

/// The gate: ledger lines plus unmanaged violations, compared with a limit.
#[utoipa::path(get, path = "/debt", operation_id = "debt", params(Params), responses(
    (status = 200, description = "GATE OK", content((String = "text/plain"), (Debt = "application/json"))),
    (status = 409, description = "GATE FAIL", content((String = "text/plain"), (Debt = "application/json"))),
))]
pub async fn get_debt(State(app): State<Arc<App>>, request: Parts) -> Result<Response, HttpError> {
    serve_report(app, request, |app, params| {
        let query = params.parse_query(app.options.clock.today())?;
        let format = params.parse_format()?;
        let details = params.parse_details()?;
        let policy = app
            .require_policy(&[DataRequirement::Ledger, DataRequirement::Workloads])
            .map_err(HttpError::unavailable)?;
        let index = app.store.get_index(&policy);
        let debt = Debt::evaluate_gate(&policy, &index, &query)?;
        Ok(build_response(
            get_gate_status(debt.gate == Gate::Ok),
            format,
            debt.format_report(format, details, &build_report_context(app, &policy, &query)),
        ))
    })
    .await
}

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", operation_id = "metrics", responses(
    (status = 200, description = "The exposition", body = String, content_type = "application/openmetrics-text"),
))]
pub async fn get_metrics(State(app): State<Arc<App>>) -> impl IntoResponse {
    let exposition = app
        .clone()
        .run_report(move |_| server::metrics::render_metrics(app))
        .await;
    (
        [(header::CONTENT_TYPE, server::metrics::CONTENT_TYPE)],
        exposition,
    )
}

async fn serve_report(
    app: Arc<App>,
    request: Parts,
    report: impl FnOnce(&App, Params) -> Result<Response, HttpError> + Send + 'static,
) -> Result<Response, HttpError> {
    let params = Params::from_request(&request);
    let result = app.run_report(move |app| report(app, params?)).await;
    result.map_err(|error| HttpError {
        as_json: accepts_json(&request),
        ..error
    })
}

fn get_gate_status(is_passed: bool) -> StatusCode {
    if is_passed {
        StatusCode::OK
    } else {
        StatusCode::CONFLICT
    }
}

pub fn build_report_context<'a>(
    app: &App,
    policy: &'a Policy,
    query: &'a ReportQuery,
) -> ReportContext<'a> {
    ReportContext {
        policy,
        query,
        now: app.options.clock.now().instant,
        is_from_manifests: app.cluster.is_none(),
    }
}

pub fn build_response(status: StatusCode, format: DocumentFormat, body: String) -> Response {
    let content_type = match format {
        DocumentFormat::Text => "text/plain; charset=utf-8",
        DocumentFormat::Json => "application/json",
        DocumentFormat::Markdown => "text/markdown; charset=utf-8",
        DocumentFormat::Html => "text/html; charset=utf-8",
    };
    let policy = format!("{}; frame-ancestors 'none'", *CONTENT_SECURITY_POLICY);
    (
        status,
        [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, &policy),
        ],
        body,
    )
        .into_response()
}
