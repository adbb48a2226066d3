//! Parses an AdmissionReview, skipping the fields that the verdict does not need.

use std::borrow::Cow;

use k8s_openapi::api::authentication::v1::UserInfo;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    envelope::{MalformedReview, Operation, RawRequest, parse_request, parse_user_info},
    response::AdmissionResponse,
};
use crate::{
    config::config_map::ConfigMapFiles,
    policy::{
        Policy,
        request::{EvaluationContext, OldObject, WriteRequest},
        rollback::RevisionQuery,
    },
    workload::{
        custom_object::CustomObject,
        id::WorkloadKind,
        inventory::Inventory,
        judged_kinds::JudgedKinds,
        kind::BuiltInKind,
        metadata::Metadata,
        namespace::{Namespace, NamespaceObject},
        object::{BuiltInObject, WorkloadObject},
        update::Update,
    },
    yaml::Node,
};

/// One admission request from the apiserver.
pub struct Review<'a> {
    pub uid: Cow<'a, str>,
    pub user: Cow<'a, str>,
    pub is_dry_run: bool,
    pub request: ReviewRequest<'a>,
    body: &'a [u8],
}

/// The object of a review, by type.
pub enum ReviewRequest<'a> {
    Workload(Box<WorkloadWrite<'a>>),
    Namespace {
        new: Box<Namespace>,
        old: Option<Namespace>,
    },
    ConfigMap {
        namespace: String,
        name: String,
        files: ConfigMapFiles,
    },
    NotJudged,
}

/// The creation or update of an object of a judged kind.
pub struct WorkloadWrite<'a> {
    pub object: WorkloadObject,
    body: &'a [u8],
    /// The metadata of the stored object. Set only for an update.
    old_metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct PartialObject {
    #[serde(default)]
    metadata: Metadata,
}

impl<'a> Review<'a> {
    pub fn parse(body: &'a [u8], kinds: &JudgedKinds) -> Result<Self, MalformedReview> {
        // Most reviews are for built-in workloads, so that type is tried first.
        match parse_request::<BuiltInObject, PartialObject>(body) {
            Ok(mut raw) => {
                let object = raw.object.take().ok_or(ObjectError::Missing);
                Self::classify_request(body, raw, object, kinds)
            }
            Err(error) => Self::classify_request(
                body,
                parse_request::<IgnoredAny, _>(body)?,
                Err(error.into()),
                kinds,
            ),
        }
    }

    pub fn read_user_info(&self) -> serde_json::Result<UserInfo> {
        parse_user_info(self.body)
    }

    fn classify_request<New>(
        body: &'a [u8],
        mut raw: RawRequest<'a, New, PartialObject>,
        object: Result<BuiltInObject, ObjectError>,
        kinds: &JudgedKinds,
    ) -> Result<Self, MalformedReview> {
        let group = &*raw.kind.group;
        let kind = &*raw.kind.kind;
        let is_write = matches!(raw.operation, Operation::Create | Operation::Update);
        let has_pod_spec = matches!(&*raw.sub_resource, "" | "ephemeralcontainers");
        let request = if !is_write {
            ReviewRequest::NotJudged
        } else if has_pod_spec && let Some(kind) = BuiltInKind::from_group_and_name(group, kind) {
            let object = object.map(|object| object.into_workload(kind));
            WorkloadWrite::build_request(body, kind.into(), &mut raw, object)
        } else if has_pod_spec && kinds.contains(group, kind) {
            let kind = WorkloadKind::new_custom(&format!("{group}/{}", raw.kind.version), kind);
            let object = parse_request::<CustomObject, IgnoredAny>(body)
                .map_err(ObjectError::from)
                .and_then(|raw| raw.object.ok_or(ObjectError::Missing));
            let object = object.map(|object| object.into_workload(kind.clone()));
            WorkloadWrite::build_request(body, kind, &mut raw, object)
        } else if (group, kind) == ("", "Namespace") {
            let raw_request = parse_request::<NamespaceObject, NamespaceObject>(body)?;
            let old = raw_request.old_object.map(|object| object.metadata);
            raw_request
                .object
                .map_or(ReviewRequest::NotJudged, |new| ReviewRequest::Namespace {
                    new: Box::new(new.metadata),
                    old,
                })
        } else if (group, kind) == ("", "ConfigMap") {
            let files = parse_request::<_, IgnoredAny>(body)?
                .object
                .unwrap_or_default();
            ReviewRequest::ConfigMap {
                namespace: raw.namespace.into_owned(),
                name: raw.name.into_owned(),
                files,
            }
        } else {
            ReviewRequest::NotJudged
        };
        Ok(Self {
            uid: raw.uid,
            user: raw.user_info.username,
            is_dry_run: raw.dry_run == Some(true),
            request,
            body,
        })
    }
}

/// Why the object of an otherwise valid review is unreadable.
#[derive(Debug, thiserror::Error)]
enum ObjectError {
    #[error("the review holds no object")]
    Missing,
    #[error(transparent)]
    Json(serde_json::Error),
    #[error(transparent)]
    Review(MalformedReview),
}

impl From<MalformedReview> for ObjectError {
    fn from(error: MalformedReview) -> Self {
        match error {
            MalformedReview::Json(error) => Self::Json(error),
            error => Self::Review(error),
        }
    }
}

impl<'a> WorkloadWrite<'a> {
    fn build_request<New>(
        body: &'a [u8],
        kind: WorkloadKind,
        raw: &mut RawRequest<New, PartialObject>,
        object: Result<WorkloadObject, ObjectError>,
    ) -> ReviewRequest<'a> {
        let mut object = object.unwrap_or_else(|error| WorkloadObject {
            read_error: Some(error.to_string().into()),
            ..WorkloadObject::new(kind, Metadata::default())
        });
        if !raw.namespace.is_empty() && object.namespace != raw.namespace {
            object.namespace = raw.namespace.to_string();
        }
        if object.id.name.is_empty() {
            object.id.name = raw.name.to_string();
        }
        let old = raw
            .old_object
            .take()
            .filter(|_| raw.operation == Operation::Update);
        ReviewRequest::Workload(Box::new(Self {
            object,
            body,
            old_metadata: old.map(|old| old.metadata),
        }))
    }

    /// Parses both objects in full. Most verdicts do not need them, so the body is parsed again on demand.
    fn parse_update(&self) -> Option<Update<'a>> {
        let raw = parse_request::<Node, Node>(self.body).ok()?;
        Some(Update {
            kind: self.object.id.kind.clone(),
            old: raw.old_object?,
            new: raw.object?,
        })
    }

    pub fn get_revision_query(&self, inventory: &Inventory) -> Option<RevisionQuery> {
        self.old_metadata.as_ref()?;
        RevisionQuery::new(&self.object, &self.parse_update()?, inventory)
    }

    pub fn read_user_info(&self) -> serde_json::Result<UserInfo> {
        parse_user_info(self.body)
    }

    /// The response for an enforced namespace.
    pub fn evaluate_request(
        &self,
        user: &str,
        policy: &Policy,
        context: EvaluationContext,
    ) -> AdmissionResponse {
        let parse_update = || self.parse_update();
        let old_object = self.old_metadata.as_ref().map(|metadata| OldObject {
            is_being_deleted: metadata.deletion_timestamp.is_some(),
            thaw_annotation: metadata.get_thaw_annotation(),
            parse_update: &parse_update,
        });
        let write = WriteRequest {
            object: &self.object,
            user,
            old_object,
        };
        AdmissionResponse::from_verdict(
            write,
            &policy.evaluate_write(write, context),
            policy,
            context.now.date,
        )
    }
}
