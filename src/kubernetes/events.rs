//! Kubernetes Events about a namespace. kube's recorder is not used, because it merges Events that differ only in their
//! note.

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};

use super::{Cluster, ClusterError, FIELD_MANAGER};
use crate::{
    policy::{label_plan::LabelChange, thaw::Thaw},
    util::text::{format_sha256, truncate_text},
    workload::{id::Workload, namespace::Namespace},
};

const MAX_MESSAGE_CHARS: usize = 1000;

/// A message about a namespace, written to the log and as an Event.
pub struct NamespaceEvent {
    /// A deterministic name, which deduplicates an Event that may be recorded twice.
    unique_name: Option<String>,
    namespace: String,
    uid: String,
    reason: &'static str,
    is_warning: bool,
    message: String,
}

impl NamespaceEvent {
    pub fn from_label_change(namespace: &Namespace, change: &LabelChange) -> Self {
        let (reason, is_warning) = match change {
            LabelChange::Grant(_) => ("ExceptionGranted", false),
            LabelChange::Expire(_) => ("ExceptionExpired", true),
            LabelChange::Revoke { .. } => ("ExceptionRevoked", false),
            LabelChange::Pin(_) | LabelChange::SetDefault(_) => ("ModePinned", false),
        };
        Self {
            is_warning,
            ..Self::new_warning(namespace, reason, &change.to_string())
        }
    }

    pub fn new_warning(namespace: &Namespace, reason: &'static str, message: &str) -> Self {
        let message = truncate_text(message, MAX_MESSAGE_CHARS).into_owned();
        Self {
            unique_name: None,
            namespace: namespace.name.clone(),
            uid: namespace.uid.clone(),
            reason,
            is_warning: true,
            message,
        }
    }

    /// Each new leader observes an active thaw again, so the Event name is derived from the thaw.
    pub fn from_thaw(namespace: &Namespace, workload: Option<&Workload>, thaw: &Thaw) -> Self {
        let (subject, reason) = match workload {
            Some(workload) => (workload.to_string(), "WorkloadThawed"),
            None => (format!("namespace {}", namespace.name), "NamespaceThawed"),
        };
        let message = format!(
            "{subject} is thawed until {} (ticket {})",
            thaw.format_end(),
            thaw.ticket
        );
        let unique_name = Some(format!(
            "{}.polexc-{}",
            namespace.name,
            format_sha256(&message, 12)
        ));
        Self {
            unique_name,
            ..Self::new_warning(namespace, reason, &message)
        }
    }

    pub fn write_log(&self) {
        let Self {
            namespace,
            reason,
            message,
            ..
        } = self;
        if self.is_warning {
            tracing::warn!(namespace, reason, "{message}");
        } else {
            tracing::info!(namespace, reason, "{message}");
        }
    }
}

impl Cluster {
    pub async fn record_event(&self, namespace_event: NamespaceEvent) -> Result<(), ClusterError> {
        let now = Time(Timestamp::now());
        let event = Event {
            metadata: ObjectMeta {
                name: namespace_event.unique_name,
                generate_name: Some(format!("{}.polexc-", namespace_event.namespace)),
                ..Default::default()
            },
            involved_object: ObjectReference {
                api_version: Some("v1".into()),
                kind: Some("Namespace".into()),
                name: Some(namespace_event.namespace),
                uid: Some(namespace_event.uid),
                ..Default::default()
            },
            type_: Some(
                if namespace_event.is_warning {
                    "Warning"
                } else {
                    "Normal"
                }
                .into(),
            ),
            reason: Some(namespace_event.reason.into()),
            message: Some(namespace_event.message),
            source: Some(EventSource {
                component: Some(FIELD_MANAGER.into()),
                host: None,
            }),
            count: Some(1),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            ..Default::default()
        };
        // The apiserver accepts an Event about a cluster-scoped object only in `default`.
        let events = Api::namespaced(self.client.clone(), "default");
        self.call_api(events.create(&PostParams::default(), &event))
            .await
            .map(drop)
    }
}
