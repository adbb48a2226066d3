//! The fields of an AdmissionReview other than its two objects.
//!
//! serde_json skips ignored fields without recursion, and limits the depth of the others.

use std::borrow::Cow;

use serde::Deserialize;

use crate::util::text::{quote_text, truncate_text};

pub const API_VERSION: &str = "admission.k8s.io/v1";

/// Why a request body is not a valid AdmissionReview.
#[derive(Debug, thiserror::Error)]
pub enum MalformedReview {
    #[error("not an {API_VERSION} AdmissionReview: {}", truncate_text(&.0.to_string(), 300))]
    Json(serde_json::Error),
    #[error("not an {API_VERSION} AdmissionReview: {0}")]
    Encoding(std::str::Utf8Error),
    #[error("not an {API_VERSION} AdmissionReview: its apiVersion is {}", quote_text(.0))]
    ApiVersion(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a, New, Old> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    request: RawRequest<'a, New, Old>,
}

/// A review's request, with `object` deserialized as `New` and `oldObject` as `Old`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RawRequest<'a, New, Old> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: GroupVersionKind<'a>,
    #[serde(borrow, default)]
    pub sub_resource: Cow<'a, str>,
    #[serde(borrow, default)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow, default)]
    pub name: Cow<'a, str>,
    pub operation: Operation,
    #[serde(borrow, default)]
    pub user_info: UserInfo<'a>,
    pub dry_run: Option<bool>,
    pub object: Option<New>,
    pub old_object: Option<Old>,
}

/// The kind of a review's objects.
#[derive(Deserialize)]
pub struct GroupVersionKind<'a> {
    #[serde(borrow, default)]
    pub group: Cow<'a, str>,
    #[serde(borrow, default)]
    pub version: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
}

/// The user who made the request.
#[derive(Default, Deserialize)]
pub struct UserInfo<'a> {
    #[serde(borrow, default)]
    pub username: Cow<'a, str>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

/// Parses `body` in a single pass.
pub fn parse_request<'a, New, Old>(
    body: &'a [u8],
) -> Result<RawRequest<'a, New, Old>, MalformedReview>
where
    New: Deserialize<'a>,
    Old: Deserialize<'a>,
{
    // Validating the whole body once is faster than validating each key and string.
    let text = str::from_utf8(body).map_err(MalformedReview::Encoding)?;
    let envelope = serde_json::from_str(text).map_err(MalformedReview::Json);
    let Envelope {
        api_version,
        request,
    } = envelope?;
    if api_version != API_VERSION {
        return Err(MalformedReview::ApiVersion(api_version.into_owned()));
    }
    Ok(request)
}

/// Parses the full user info for an RBAC check. It is rarely needed, so `body` is parsed again on demand.
pub fn parse_user_info(
    body: &[u8],
) -> serde_json::Result<k8s_openapi::api::authentication::v1::UserInfo> {
    #[derive(Deserialize)]
    struct Review {
        request: Request,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Request {
        user_info: k8s_openapi::api::authentication::v1::UserInfo,
    }
    serde_json::from_slice(body).map(|review: Review| review.request.user_info)
}
