//! The error type of all routes.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::report::QueryError;

/// An error response.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Failure)]
pub struct HttpError {
    pub error: String,
    #[serde(skip)]
    pub status: StatusCode,
    #[serde(skip)]
    pub as_json: bool,
}

impl HttpError {
    pub fn new(status: StatusCode, error: impl ToString) -> Self {
        Self {
            status,
            error: error.to_string(),
            as_json: false,
        }
    }

    pub fn bad_request(error: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }

    pub fn unavailable(error: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<QueryError> for HttpError {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::ScopeIsMissing => Self::unavailable(error),
            QueryError::UnknownNamespace(_) | QueryError::UnknownTeam(..) => {
                Self::bad_request(error)
            }
        }
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let status = self.status;
        let mut response = if self.as_json {
            Json(self).into_response()
        } else {
            format!("error: {}\n", self.error).into_response()
        };
        *response.status_mut() = status;
        if status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
