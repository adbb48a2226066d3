//! `/openapi.json`, generated from the handlers' attributes and types.

use axum::Json;
use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::{dashboard, failure::HttpError, params, reports, validate};

#[derive(OpenApi)]
#[openapi(
    paths(
        reports::get_debt, reports::get_expiry, reports::get_scan, dashboard::get_dashboard, reports::get_metrics, validate::validate_labelled,
        validate::validate_unlabelled,
        super::healthz, super::readyz, build_document,
    ),
    components(schemas(HttpError)),
    security(("kubernetes" = []), ()),
)]
struct ApiDocument;

/// The error responses of every route with parameters.
const ERROR_RESPONSES: [(&str, &str); 4] = [
    ("400", "A bad or unknown parameter"),
    ("401", "Over HTTPS, no valid token"),
    ("403", "Over HTTPS, RBAC does not allow `get` on this path"),
    (
        "503",
        "The ledger is invalid, or the cluster cache is incomplete or stale",
    ),
];

/// This document.
#[utoipa::path(get, path = "/openapi.json", operation_id = "document", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub async fn build_document() -> Json<openapi::OpenApi> {
    let mut api = ApiDocument::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components
        .get_or_insert_default()
        .add_security_scheme("kubernetes", bearer);
    for (path, item) in &mut api.paths.paths {
        let Some(operation) = &mut item.get else {
            continue;
        };
        let Some(parameters) = &mut operation.parameters else {
            continue;
        };
        parameters.retain(
            |parameter| matches!(parameter, openapi::RefOr::T(parameter) if params::list_accepted_names(path).contains(&&*parameter.name)),
        );
        for (status, description) in ERROR_RESPONSES {
            let json = Content::new(Some(Ref::from_schema_name("Failure")));
            let response = ResponseBuilder::new()
                .description(description)
                .content("application/json", json);
            let response = response.content(
                if path == "/" {
                    "text/html"
                } else {
                    "text/plain"
                },
                Content::default(),
            );
            operation
                .responses
                .responses
                .insert(status.to_owned(), response.build().into());
        }
    }
    Json(api)
}
