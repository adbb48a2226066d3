//! `POST /validate`: parses a review, decides it, and logs and counts the response.

use std::{sync::Arc, time::Instant};

use axum::{
    body::Body,
    extract::State,
    http::{HeaderValue, header},
    response::Response,
};

use super::{body::BodyLimiter, failure::HttpError};
use crate::{
    admission::{
        decision::{AdmissionContext, WebhookEntry, check_thaw_permission},
        guard,
        response::{AdmissionResponse, Decision, Reason},
        review::{Review, ReviewRequest},
    },
    server::{
        app::App, cluster_reader::LOOKUP_TIMEOUT, options::PolicySource,
        requirements::DataRequirement,
    },
    util::text::truncate_text,
    workload::namespace::Namespace,
};

/// Parsing a larger body takes milliseconds, so it runs in `block_in_place` to free the worker's other connections.
const BLOCKING_PARSE_BYTES: usize = 2 << 20;

/// The state of the admission routes.
pub struct Webhook {
    app: Arc<App>,
    body_limiter: BodyLimiter,
}

/// The admission webhook. It is served only over HTTPS.
#[utoipa::path(
    post, path = "/validate", operation_id = "validate", security(()),
    request_body(content = Object, description = "An admission.k8s.io/v1 AdmissionReview"),
    responses(
        (status = 200, description = "The AdmissionReview with its response", body = Object),
        (status = 400, description = "Not an AdmissionReview", body = String),
        (status = 413, description = "Over 32 MiB", body = String),
    ),
)]
pub async fn validate_labelled(
    State(webhook): State<Arc<Webhook>>,
    body: Body,
) -> Result<Response, HttpError> {
    webhook.handle_review(body, WebhookEntry::Labelled).await
}

/// The admission webhook for a namespace without a mode label, whose mode can come only from the scope.
#[utoipa::path(
    post, path = "/validate/unlabelled", security(()),
    request_body(content = Object, description = "An admission.k8s.io/v1 AdmissionReview"),
    responses((status = 200, description = "The AdmissionReview with its response", body = Object)),
)]
pub async fn validate_unlabelled(
    State(webhook): State<Arc<Webhook>>,
    body: Body,
) -> Result<Response, HttpError> {
    webhook.handle_review(body, WebhookEntry::Unlabelled).await
}

impl Webhook {
    pub fn new(app: Arc<App>) -> Self {
        Self {
            app,
            body_limiter: BodyLimiter::default(),
        }
    }

    async fn handle_review(
        &self,
        body: Body,
        webhook_entry: WebhookEntry,
    ) -> Result<Response, HttpError> {
        let start = Instant::now();
        let options = &self.app.options;
        let body = self
            .body_limiter
            .read_body(body, options.timeouts.review)
            .await?;
        let parse = || Review::parse(&body.bytes, &options.base_policy.config.kinds);
        let review = if body.bytes.len() > BLOCKING_PARSE_BYTES {
            tokio::task::block_in_place(parse)
        } else {
            parse()
        };
        let review = review.map_err(HttpError::bad_request)?;
        let admission = self.decide_review(&review, webhook_entry).await;
        if admission.decision != Decision::Allow || admission.reason == Reason::Thawed {
            log_review(&review, &admission);
        }
        let mut response = Response::new(admission.to_review(&review.uid).into());
        response.headers_mut().insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        );
        if self.app.is_draining() {
            response
                .headers_mut()
                .insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        self.app.counters.record_review(&admission, start.elapsed());
        Ok(response)
    }

    async fn decide_review(
        &self,
        review: &Review<'_>,
        webhook_entry: WebhookEntry,
    ) -> AdmissionResponse {
        let options = &self.app.options;
        match (&review.request, &options.policy_source) {
            (ReviewRequest::Workload(write), _) => {
                let loaded_policy = self.app.get_policy();
                let policy = loaded_policy.as_deref().unwrap_or(&options.base_policy);
                let context = AdmissionContext {
                    write,
                    user: &review.user,
                    webhook_entry,
                    policy,
                    now: options.clock.now(),
                    cluster_reader: &*self.app,
                };
                let admission = context.decide_response().await;
                if loaded_policy.is_some() {
                    admission
                } else {
                    admission.with_note("polexc has no ledger loaded, so no exception counts")
                }
            }
            // Velero skips the contents of a Namespace that is denied. The sync corrects the labels.
            (ReviewRequest::Namespace { .. }, _)
                if options.base_policy.config.is_restore_user(&review.user) =>
            {
                AdmissionResponse::allow(Reason::Restore)
            }
            // Boxing keeps this future small on the common path.
            (ReviewRequest::Namespace { new, old }, _) => {
                Box::pin(self.review_namespace(review, new, old.as_ref())).await
            }
            (
                ReviewRequest::ConfigMap {
                    namespace,
                    name,
                    files,
                },
                PolicySource::ConfigMap(ledger_name),
            ) if (namespace, name) == (&ledger_name.namespace, &ledger_name.name) => {
                tokio::task::block_in_place(|| guard::check_config_map(files, &options.base_policy))
            }
            _ => AdmissionResponse::allow(Reason::NotJudged),
        }
    }

    async fn review_namespace(
        &self,
        review: &Review<'_>,
        new: &Namespace,
        old: Option<&Namespace>,
    ) -> AdmissionResponse {
        let labels_admission = self.review_labels(new, old).await;
        let check_thaw = |may_thaw| {
            guard::check_namespace_thaw(new, old, may_thaw, self.app.options.clock.now().instant)
        };
        let Some(mut admission) =
            check_thaw(false).filter(|_| labels_admission.decision == Decision::Allow)
        else {
            return labels_admission;
        };
        if admission.reason == Reason::NoThawRight {
            let user = review.read_user_info();
            admission = match check_thaw_permission(&*self.app, user, &new.name).await {
                Ok(may_thaw) => check_thaw(may_thaw).unwrap_or(admission),
                Err(error) => admission.with_note(&error.to_string()),
            };
        }
        admission.warnings.extend(labels_admission.warnings);
        admission
    }

    async fn review_labels(&self, new: &Namespace, old: Option<&Namespace>) -> AdmissionResponse {
        let Some(policy) = self.app.get_policy() else {
            return AdmissionResponse::allow(Reason::NotJudged);
        };
        let date = self.app.options.clock.today();
        let mut admission = guard::check_namespace_labels(new, old, &policy, date);
        if admission.decision != Decision::Allow || !guard::turns_enforcement_on(new, old) {
            return admission;
        }
        if policy.config.is_excluded(&new.name) {
            admission.warnings.push(format!(
                "{} is an excluded namespace, so this label enforces nothing",
                new.name
            ));
            return admission;
        }
        let namespace = new.clone();
        let warning = self.app.clone().run_report(move |app| {
            match app.find_unmet_requirement(DataRequirement::Workloads) {
                // The error may contain the apiserver's address, and the caller is unauthenticated.
                Some(_) => Some("existing violations cannot be counted now; see /scan".to_owned()),
                None => guard::format_frozen_warning(
                    &namespace.name,
                    app.store.count_frozen(&namespace, &policy, date),
                ),
            }
        });
        let build_timeout_warning =
            || Some("existing violations could not be counted in time; see /scan".to_owned());
        admission.warnings.extend(
            tokio::time::timeout(LOOKUP_TIMEOUT, warning)
                .await
                .unwrap_or_else(|_| build_timeout_warning()),
        );
        admission
    }
}

fn log_review(review: &Review, admission: &AdmissionResponse) {
    let decision: &str = admission.decision.into();
    let reason: &str = admission.reason.into();
    let user = truncate_text(&review.user, 300);
    let detail = truncate_text(&admission.message, 2000);
    tracing::info!(
        decision,
        reason,
        user = &*user,
        dry_run = review.is_dry_run,
        detail = &*detail,
        "violation"
    );
}
