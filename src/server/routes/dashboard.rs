//! The route of the dashboard.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{StatusCode, request::Parts},
    response::Response,
};

use super::{
    failure::HttpError,
    params::{self, Params},
    reports::{build_report_context, build_response},
};
use crate::{
    dashboard::{Dashboard, DashboardRequest, form::Form},
    report::{ReportQuery, debt::Debt, format::DocumentFormat},
    server::{app::App, requirements::DataRequirement},
};

/// The dashboard. If the ledger is invalid or the cluster state is stale, it shows the last valid
/// figures under a banner, and no gate.
#[utoipa::path(get, path = "/", operation_id = "dashboard", params(Params), responses(
    (status = 200, description = "The page", body = String, content_type = "text/html"),
))]
pub async fn get_dashboard(State(app): State<Arc<App>>, request: Parts) -> Response {
    app.run_report(move |app| {
        // `render_page` parses the query string again, and reports the error.
        let pairs = params::parse_pairs(&request).unwrap_or_default();
        let form = Form::new(pairs, params::list_accepted_names("/"));
        match render_page(app, &request, &form) {
            Ok(page) => build_response(StatusCode::OK, DocumentFormat::Html, page),
            Err(error) => {
                let page = Dashboard::from_error(&form, error.error);
                build_response(error.status, DocumentFormat::Html, page.to_string())
            }
        }
    })
    .await
}

fn render_page(app: &App, request: &Parts, form: &Form) -> Result<String, HttpError> {
    let today = app.options.clock.today();
    let params = Params::from_request_ignoring_unknown(request)?;
    let query = params.parse_query(today)?;
    let paging = params.parse_paging()?;
    let policy = app
        .require_policy(&[DataRequirement::FirstLists])
        .map_err(HttpError::unavailable)?;
    let index = app.store.get_index(&policy);
    let overall_debt = Debt::evaluate_gate(&policy, &index, &ReportQuery::from_date(today))?;
    let requested_debt = if query.is_default_gate(today) {
        &overall_debt
    } else {
        &Debt::new(&policy, &index, &query)?
    };
    let errors = app
        .check_policy_source()
        .into_iter()
        .chain(app.check_requirement(DataRequirement::Workloads));
    let dashboard_request = DashboardRequest {
        form,
        search: params.get_search_text(),
        paging,
        overall_debt: &overall_debt,
        errors: errors.collect(),
        warning: app.options.clock.format_warning(),
    };
    Ok(Dashboard::from_request(
        requested_debt,
        &build_report_context(app, &policy, &query),
        dashboard_request,
    )
    .to_string())
}
