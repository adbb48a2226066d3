//! Turns a verdict into a response: resolves the mode, and queries the apiserver when necessary.
//!
//! A pinned, exempt or unconditionally denied write is decided from memory.

use std::sync::Arc;

use futures_util::future::join3;
use k8s_openapi::api::authentication::v1::UserInfo;

use super::{
    response::{AdmissionResponse, Decision, Reason},
    review::WorkloadWrite,
};
use crate::{
    policy::{
        Policy,
        config::is_service_account,
        request::{EvaluationContext, Evidence},
        rollback::{Revision, RevisionQuery},
        thaw::Thaw,
    },
    util::{clock::EvaluationTime, text::truncate_text},
    workload::{
        inventory::Inventory,
        namespace::{Labels, Mode, Namespace},
        object::Owner,
    },
};

/// The cluster lookups that an admission decision needs.
pub trait ClusterReader: Sync {
    type Error: std::error::Error + Send;

    fn get_cached_namespace(&self, name: &str) -> Option<Arc<Namespace>>;
    fn is_cache_stale(&self) -> bool;
    fn read_namespace(
        &self,
        name: &str,
    ) -> impl Future<Output = Result<Namespace, Self::Error>> + Send;
    /// The cached workloads of `namespace`. It waits briefly for `owner`, which may be newer than the cache.
    fn read_inventory(
        &self,
        namespace: &str,
        owner: Option<&Owner>,
    ) -> impl Future<Output = Inventory> + Send;
    fn list_revisions(
        &self,
        namespace: &str,
        query: &RevisionQuery,
    ) -> impl Future<Output = Result<Vec<Revision>, Self::Error>> + Send;
    fn may_thaw(
        &self,
        user: UserInfo,
        namespace: &str,
    ) -> impl Future<Output = Result<bool, Self::Error>> + Send;
}

/// Why the `thaw` permission of a user is unknown.
#[derive(Debug, thiserror::Error)]
pub enum ThawCheckError<E> {
    #[error("the right to thaw could not be checked: invalid userInfo: {}", truncate_text(&.0.to_string(), 300))]
    UserInfo(serde_json::Error),
    #[error("the right to thaw could not be checked: {0}")]
    Lookup(E),
}

/// Whether `user`, as parsed from a review, has the verb `thaw` in `namespace`.
pub async fn check_thaw_permission<R: ClusterReader>(
    cluster_reader: &R,
    user: serde_json::Result<UserInfo>,
    namespace: &str,
) -> Result<bool, ThawCheckError<R::Error>> {
    let user = user.map_err(ThawCheckError::UserInfo)?;
    let result = cluster_reader.may_thaw(user, namespace).await;
    result.map_err(ThawCheckError::Lookup)
}

/// The webhook entry that the apiserver matched.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WebhookEntry {
    /// The namespace has a mode label.
    Labelled,
    /// The namespace has no mode label yet, but the scope may assign a mode.
    Unlabelled,
}

/// One write and all inputs of its response.
pub struct AdmissionContext<'a, S> {
    pub write: &'a WorkloadWrite<'a>,
    pub user: &'a str,
    pub webhook_entry: WebhookEntry,
    pub policy: &'a Policy,
    pub now: EvaluationTime,
    pub cluster_reader: &'a S,
}

impl<S: ClusterReader> AdmissionContext<'_, S> {
    pub async fn decide_response(&self) -> AdmissionResponse {
        let name = self.get_namespace_name();
        if self.policy.config.is_excluded(name) {
            return AdmissionResponse::allow(Reason::Unenforced);
        }
        let is_labels_only = self.policy.ledger().is_none();
        let cached = is_labels_only
            .then(|| self.cluster_reader.get_cached_namespace(name))
            .flatten();
        let response = self.evaluate_write(cached.as_deref(), &Evidence::default());
        let depends_on_stale_label = is_labels_only
            && response.reason == Reason::Exempt
            && self.cluster_reader.is_cache_stale();
        if response.decision == Decision::Allow && !depends_on_stale_label {
            return response;
        }
        // Boxing keeps this future small on the common path.
        Box::pin(self.decide_with_evidence(response.reason)).await
    }

    fn get_namespace_name(&self) -> &str {
        &self.write.object.namespace
    }

    fn evaluate_write(
        &self,
        namespace: Option<&Namespace>,
        evidence: &Evidence,
    ) -> AdmissionResponse {
        let no_labels = Labels::new();
        let context = EvaluationContext {
            now: self.now,
            labels: namespace.map_or(&no_labels, |namespace| &namespace.labels),
            evidence,
        };
        self.write.evaluate_request(self.user, self.policy, context)
    }

    /// `reason` comes from the evaluation without evidence, and selects the lookups that could change the result.
    async fn decide_with_evidence(&self, reason: Reason) -> AdmissionResponse {
        let (namespace, mode, mut notes) = match self.resolve_namespace().await {
            Ok(namespace) => (
                Some(namespace.clone()),
                self.policy.get_effective_mode(&namespace),
                Vec::new(),
            ),
            Err(error) => {
                let name = truncate_text(self.get_namespace_name(), 63);
                (
                    None,
                    Mode::On,
                    vec![format!(
                        "namespace {name} could not be read, so it counts as enforced: {error}"
                    )],
                )
            }
        };
        if mode == Mode::Off {
            return AdmissionResponse::allow(Reason::Unenforced);
        }
        let evidence = self.collect_evidence(reason, &mut notes).await;
        let response = self.evaluate_write(namespace.as_deref(), &evidence);
        notes
            .iter()
            .fold(response, |response, note| response.with_note(note))
            .apply_mode(mode)
    }

    /// A failed lookup appends to `notes` and contributes no evidence, so it cannot admit a write.
    async fn collect_evidence(&self, reason: Reason, notes: &mut Vec<String>) -> Evidence {
        let Self {
            cluster_reader,
            write,
            ..
        } = self;
        let namespace = self.get_namespace_name();
        let owner = write
            .object
            .owner
            .as_deref()
            .filter(|_| is_service_account(self.user));
        let inventory = cluster_reader.read_inventory(namespace, owner).await;
        let query = write.get_revision_query(&inventory);
        let list_revisions = async {
            match &query {
                Some(query) => cluster_reader.list_revisions(namespace, query).await,
                None => Ok(Vec::new()),
            }
        };
        let check_permission = async {
            match reason {
                Reason::NoThawRight => {
                    check_thaw_permission(*cluster_reader, write.read_user_info(), namespace).await
                }
                _ => Ok(false),
            }
        };
        let (revisions, may_thaw, namespace_thaw) = join3(
            list_revisions,
            check_permission,
            self.read_namespace_thaw(reason),
        )
        .await;
        notes.extend(
            revisions
                .as_ref()
                .err()
                .map(|error| format!("earlier revisions could not be listed: {error}")),
        );
        notes.extend(may_thaw.as_ref().err().map(ToString::to_string));
        Evidence {
            inventory,
            revisions: revisions.unwrap_or_default(),
            namespace_thaw,
            may_thaw: may_thaw.unwrap_or(false),
        }
    }

    /// For `Reason::Expired`, reads the namespace live so that a write directly after `polexc thaw` succeeds. Falls
    /// back to the cache if that read fails.
    async fn read_namespace_thaw(&self, reason: Reason) -> Option<Thaw> {
        let name = self.get_namespace_name();
        let live = match reason {
            Reason::Expired => self
                .cluster_reader
                .read_namespace(name)
                .await
                .ok()
                .map(Arc::new),
            _ => None,
        };
        let namespace = live.or_else(|| self.cluster_reader.get_cached_namespace(name))?;
        Thaw::parse(namespace.thaw_annotation.as_deref()?)
    }

    /// A cached mode is sufficient to deny. Admitting a violation requires a live read, because enforcement may just
    /// have been enabled.
    async fn resolve_namespace(&self) -> Result<Arc<Namespace>, S::Error> {
        let name = self.get_namespace_name();
        if self.webhook_entry == WebhookEntry::Unlabelled
            || self.policy.get_pinned_mode(name).is_some()
        {
            return Ok(Namespace::from_name(name).into());
        }
        let cached = self.cluster_reader.get_cached_namespace(name);
        let get_cached_with_mode = |modes: &[Mode]| {
            cached
                .clone()
                .filter(|namespace| modes.contains(&self.policy.get_effective_mode(namespace)))
        };
        if let Some(enforced) =
            get_cached_with_mode(&[Mode::On]).filter(|_| !self.cluster_reader.is_cache_stale())
        {
            return Ok(enforced);
        }
        match self.cluster_reader.read_namespace(name).await {
            Ok(live) => Ok(live.into()),
            Err(error) => get_cached_with_mode(&[Mode::Warn, Mode::Audit]).ok_or(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::{
        admission::review::{Review, ReviewRequest},
        policy::tests::build_policy,
    };

    /// `cached` and `live` are values of the mode label.
    #[derive(Default)]
    struct FakeClusterReader {
        cached: Option<&'static str>,
        live: Option<&'static str>,
        is_stale: bool,
    }

    fn build_namespace(mode: &str) -> Namespace {
        Namespace {
            labels: [("polexc.io/enforce".into(), mode.into())].into(),
            ..Namespace::from_name("shop")
        }
    }

    impl ClusterReader for FakeClusterReader {
        type Error = std::io::Error;

        async fn read_inventory(&self, _: &str, _: Option<&Owner>) -> Inventory {
            Inventory::default()
        }
        async fn list_revisions(
            &self,
            _: &str,
            _: &RevisionQuery,
        ) -> Result<Vec<Revision>, Self::Error> {
            Ok(Vec::new())
        }
        fn get_cached_namespace(&self, _: &str) -> Option<Arc<Namespace>> {
            self.cached.map(|mode| build_namespace(mode).into())
        }
        fn is_cache_stale(&self) -> bool {
            self.is_stale
        }
        async fn read_namespace(&self, _: &str) -> Result<Namespace, Self::Error> {
            self.live
                .map(build_namespace)
                .ok_or(std::io::ErrorKind::TimedOut.into())
        }
        async fn may_thaw(&self, _: UserInfo, _: &str) -> Result<bool, Self::Error> {
            Ok(false)
        }
    }

    fn get_decision(
        scope: &str,
        webhook_entry: WebhookEntry,
        cluster_reader: &FakeClusterReader,
    ) -> Decision {
        let body = json!({"apiVersion": "admission.k8s.io/v1", "request": {
            "uid": "u", "kind": {"kind": "Pod"}, "namespace": "shop", "operation": "CREATE",
            "object": {"spec": {"containers": [{"image": "app"}]}},
        }});
        let body = body.to_string();
        let policy = &build_policy(&[], scope);
        let review = Review::parse(body.as_bytes(), &policy.config.kinds).unwrap();
        let ReviewRequest::Workload(write) = &review.request else {
            panic!("not a workload")
        };
        let now = EvaluationTime {
            date: Default::default(),
            instant: Default::default(),
        };
        let context = AdmissionContext {
            write,
            user: "dev",
            webhook_entry,
            policy,
            now,
            cluster_reader,
        };
        context.decide_response().now_or_never().unwrap().decision
    }

    #[test]
    fn cached_namespace_can_deny_but_admission_requires_a_live_read() {
        for (cached, is_stale, live, decision) in [
            (Some("on"), false, Some("off"), Decision::Deny),
            (Some("on"), true, Some("off"), Decision::Allow),
            (Some("off"), false, Some("on"), Decision::Deny),
            (None, false, Some("audit"), Decision::Audit),
            (Some("off"), false, None, Decision::Deny),
            (Some("warn"), false, None, Decision::Warn),
        ] {
            let cluster_reader = FakeClusterReader {
                cached,
                live,
                is_stale,
            };
            assert_eq!(
                get_decision("*", WebhookEntry::Labelled, &cluster_reader),
                decision,
                "{cached:?} {live:?}"
            );
        }
    }

    #[test]
    fn pinned_mode_overrides_the_label_and_unlabelled_needs_no_read() {
        let labelled_off = FakeClusterReader {
            live: Some("off"),
            ..FakeClusterReader::default()
        };
        assert_eq!(
            get_decision("shop on", WebhookEntry::Labelled, &labelled_off),
            Decision::Deny
        );
        assert_eq!(
            get_decision("* on", WebhookEntry::Labelled, &labelled_off),
            Decision::Allow
        );
        for (scope, decision) in [
            ("shop on", Decision::Deny),
            ("* on", Decision::Deny),
            ("ci on", Decision::Allow),
        ] {
            assert_eq!(
                get_decision(
                    scope,
                    WebhookEntry::Unlabelled,
                    &FakeClusterReader::default()
                ),
                decision,
                "{scope}"
            );
        }
    }
}
