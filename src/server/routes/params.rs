//! The query parameters of the reports. An empty value selects the default, and the error for an
//! invalid or unknown parameter names it.

use std::{fmt::Display, str::FromStr, sync::LazyLock};

use axum::{
    extract::Query as UrlQuery,
    http::{header, request::Parts},
};
use chrono::NaiveDate;
use serde::Deserialize;
use strum::VariantNames;
use utoipa::IntoParams;

use super::failure::HttpError;
use crate::{
    dashboard::paging::{PageChoice, Paging},
    ledger::date::parse_date,
    report::{ReportQuery, parse_limit},
    util::text::quote_text,
    workload::namespace::parse_namespaces,
};

/// A report's query string.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Params {
    /// The evaluation date. Defaults to today, UTC.
    #[param(value_type = Option<NaiveDate>)]
    date: Option<String>,
    /// The maximum debt. Defaults to the server's limit, if any.
    #[param(value_type = Option<u32>)]
    limit: Option<String>,
    /// Only these namespaces, separated by commas. Each may end in `*`.
    namespace: Option<String>,
    /// Only this team's namespaces and lines, against its own limit.
    team: Option<String>,
    /// Only this owner's lines.
    owner: Option<String>,
    /// `text` or `json`; for the debt also `markdown` or `html`. Defaults to the type in the Accept
    /// header, or text.
    format: Option<String>,
    /// Adds detail rows to the text format.
    #[param(value_type = Option<bool>)]
    details: Option<String>,
    /// Only the rows that contain all of these words, case-insensitively.
    #[serde(rename = "q")]
    search: Option<String>,
    /// Only this table: `teams`, `thawed`, `lines`, `unmanaged`, `mixed`, `exempt`, `unused`, `owners` or `namespaces`.
    table: Option<String>,
    /// The page of 100 rows, starting at 1, or `all`.
    page: Option<String>,
}

/// The name of each field of `Params` in a query string.
static PARAMETER_NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let parameters = Params::into_params(|| None).into_iter();
    parameters.map(|parameter| parameter.name).collect()
});

/// Returns the parameters that the route at `path` accepts. The OpenAPI document is filtered by the
/// same table.
pub fn list_accepted_names(path: &str) -> &'static [&'static str] {
    match path {
        "/" => &[
            "q",
            "date",
            "limit",
            "namespace",
            "team",
            "owner",
            "table",
            "page",
        ],
        "/expiry" => &["date", "namespace", "team", "owner", "format", "details"],
        "/scan" => &["namespace", "team", "format", "details"],
        "/debt" => &["date", "limit", "namespace", "team", "format", "details"],
        _ => &[],
    }
}

impl Params {
    pub fn from_request(request: &Parts) -> Result<Self, HttpError> {
        let accepted = list_accepted_names(request.uri.path());
        let pairs = parse_pairs(request)?;
        if let Some((unknown, _)) = pairs.iter().find(|(name, _)| !accepted.contains(&&**name)) {
            let message = format!(
                "unknown parameter {}; this route takes {}",
                quote_text(unknown),
                accepted.join(", ")
            );
            return Err(HttpError::bad_request(message));
        }
        Self::from_request_ignoring_unknown(request)
    }

    pub fn from_request_ignoring_unknown(request: &Parts) -> Result<Self, HttpError> {
        let pairs = parse_pairs(request)?;
        let count_values = |name: &str| pairs.iter().filter(|(key, _)| key == name).count();
        let mut names = PARAMETER_NAMES.iter();
        if let Some(name) = names.find(|name| count_values(name) > 1) {
            let message = format!(
                "parameter {name}: given {} times; give it once",
                count_values(name)
            );
            return Err(HttpError::bad_request(message));
        }
        let UrlQuery(mut params) =
            UrlQuery::<Self>::try_from_uri(&request.uri).map_err(HttpError::bad_request)?;
        params.format = select_format(request, &params).map(str::to_owned);
        Ok(params)
    }

    pub fn parse_query(&self, today: NaiveDate) -> Result<ReportQuery, HttpError> {
        let parse_namespace_list = |list: &str| {
            list.split(',')
                .filter(|name| !name.trim().is_empty())
                .map(parse_namespaces)
                .collect::<Result<Vec<_>, _>>()
        };
        Ok(ReportQuery {
            date: parse_parameter("date", &self.date, parse_date)?.unwrap_or(today),
            limit: parse_parameter("limit", &self.limit, parse_limit)?,
            namespaces: parse_parameter("namespace", &self.namespace, parse_namespace_list)?
                .unwrap_or_default(),
            team: get_non_empty(&self.team).map(str::to_lowercase),
            owner: get_non_empty(&self.owner).map(str::to_owned),
            spans_clusters: false,
        })
    }

    pub fn get_search_text(&self) -> &str {
        get_non_empty(&self.search).unwrap_or_default()
    }

    pub fn parse_paging(&self) -> Result<Paging, HttpError> {
        Ok(Paging {
            table: parse_parameter("table", &self.table, parse_variant)?,
            page: parse_parameter("page", &self.page, PageChoice::parse)?,
        })
    }

    pub fn parse_format<F: FromStr + VariantNames + Default>(&self) -> Result<F, HttpError> {
        Ok(parse_parameter("format", &self.format, parse_variant)?.unwrap_or_default())
    }

    pub fn parse_details(&self) -> Result<bool, HttpError> {
        let parse_boolean = |text: &str| match text {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(ParameterError::InvalidBoolean(text.to_owned())),
        };
        Ok(parse_parameter("details", &self.details, parse_boolean)?.unwrap_or(false))
    }
}

/// Returns every name and value without validation.
pub fn parse_pairs(request: &Parts) -> Result<Vec<(String, String)>, HttpError> {
    let UrlQuery(pairs) = UrlQuery::try_from_uri(&request.uri).map_err(HttpError::bad_request)?;
    Ok(pairs)
}

/// Works even if other parameters are invalid, so that the error has the requested format.
pub fn accepts_json(request: &Parts) -> bool {
    let params = UrlQuery::<Params>::try_from_uri(&request.uri).unwrap_or_default();
    select_format(request, &params).is_some_and(|format| format.eq_ignore_ascii_case("json"))
}

/// The `format` parameter overrides the Accept header.
fn select_format<'a>(request: &Parts, params: &'a Params) -> Option<&'a str> {
    let accept = request
        .headers
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok());
    get_non_empty(&params.format).or(accept
        .filter(|types| types.contains("application/json"))
        .map(|_| "json"))
}

fn get_non_empty(value: &Option<String>) -> Option<&str> {
    value
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

#[derive(Debug, thiserror::Error)]
enum ParameterError {
    #[error("{} is neither true nor false", quote_text(.0))]
    InvalidBoolean(String),
    #[error("{} is not one of {}", quote_text(.0), .1.join(", "))]
    UnknownVariant(String, &'static [&'static str]),
}

fn parse_variant<T: FromStr + VariantNames>(text: &str) -> Result<T, ParameterError> {
    text.parse()
        .map_err(|_| ParameterError::UnknownVariant(text.to_owned(), T::VARIANTS))
}

fn parse_parameter<T, E: Display>(
    name: &str,
    value: &Option<String>,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, HttpError> {
    get_non_empty(value)
        .map(parse)
        .transpose()
        .map_err(|message| HttpError::bad_request(format!("parameter {name}: {message}")))
}
