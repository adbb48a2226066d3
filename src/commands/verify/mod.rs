//! `polexc verify`: tests enforcement with server-side dry runs, which persist nothing.

mod diagnosis;
mod modes;
mod probe;
mod report;

use std::sync::Arc;

use futures_util::{
    StreamExt,
    future::{try_join, try_join_all},
    stream,
};
use kube::{Api, api::PostParams};
use serde::Serialize;
use serde_json::Value;
use strum::Display;

pub use self::report::{VerifyReport, verify_enforcement};
use self::{
    diagnosis::WebhookRegistration,
    probe::{Probe, Resource},
};
use crate::{
    admission::response::MESSAGE_PREFIX,
    kubernetes::{
        Cluster, ClusterError, client::build_collection_request,
        connection_limiter::ConnectionLimiter, install::InstalledConfig, labels::CONCURRENT_WRITES,
    },
    policy::Policy,
    report::{ReportQuery, format_qualified_namespace},
    util::text::truncate_text,
    workload::{
        judged_kinds::JudgedKinds,
        kind::BuiltInKind,
        namespace::{ENFORCE_LABEL, Mode, Namespace},
    },
};

/// The status of a dry run.
#[derive(Debug, Clone, Copy, PartialEq, Display, Serialize)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum ProbeStatus {
    Ok,
    Hole,
    Unproven,
}

/// One dry run and its result.
#[derive(Debug, Serialize)]
pub struct ProbeResult {
    pub result: ProbeStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub namespace: String,
    pub probe: String,
    pub detail: String,
}

impl ProbeResult {
    pub fn format_namespace(&self) -> String {
        format_qualified_namespace(self.cluster.as_deref(), &self.namespace)
    }
}

impl Cluster {
    /// Probes every enforced namespace that `query` selects. Also returns the mode of each selected namespace.
    pub async fn run_probes(
        &self,
        policy: &Policy,
        query: &ReportQuery,
        install: Option<InstalledConfig>,
    ) -> Result<(Vec<ProbeResult>, Vec<(String, Mode)>), ClusterError> {
        let limiter = ConnectionLimiter::default();
        let (snapshot, resources) = try_join(
            limiter.run_call(self.list_namespaces(&query.namespaces)),
            self.list_served_resources(&policy.config.kinds, &limiter),
        )
        .await?;
        let is_selected = |namespace: &&Namespace| {
            namespace.deletion_timestamp.is_none()
                && query.matches_name_and_team(&namespace.name, policy.find_team(&namespace.name))
        };
        let selected = snapshot
            .namespaces
            .values()
            .map(Arc::as_ref)
            .filter(is_selected);
        // A requested namespace that the user may not read is probed regardless of its mode.
        let is_unread = |namespace: &Namespace| namespace.uid.is_empty();
        // From the labels, because the cluster may not have this scope yet.
        let modes = selected
            .clone()
            .filter(|namespace| {
                !is_unread(namespace) && !policy.config.is_excluded(&namespace.name)
            })
            .map(|namespace| {
                (
                    namespace.name.clone(),
                    namespace.get_labelled_mode().unwrap_or(Mode::Off),
                )
            })
            .collect();
        let enforced = selected.filter(|namespace| {
            policy.get_effective_mode(namespace) == Mode::On || is_unread(namespace)
        });
        // The webhook configurations only explain a hole, so they are optional.
        let registration = WebhookRegistration::new(install.map(|install| install.configurations));
        let probes =
            enforced.flat_map(|namespace| Probe::list_probes(namespace, &resources, policy));
        let results = stream::iter(probes).map(|probe| self.run_probe(probe, &registration));
        let results: Vec<_> = results.buffered(CONCURRENT_WRITES).collect().await;
        let mut results: Vec<_> = results.into_iter().flatten().collect();
        if !results.is_empty() {
            results.extend(
                registration
                    .list_update_gaps(&resources)
                    .into_iter()
                    .map(|resource| ProbeResult {
                        result: ProbeStatus::Hole,
                        cluster: None,
                        namespace: "*".into(),
                        probe: format!("UPDATE of {resource}"),
                        detail: "missing from the webhook's rules".into(),
                    }),
            );
        }
        Ok((results, modes))
    }

    async fn list_served_resources(
        &self,
        kinds: &JudgedKinds,
        limiter: &ConnectionLimiter,
    ) -> Result<Vec<Resource>, ClusterError> {
        let served = try_join_all(
            kinds
                .iter()
                .map(|kind| limiter.run_call(self.find_served_kind(kind))),
        )
        .await?;
        let custom = served
            .into_iter()
            .zip(kinds.iter())
            .filter_map(|(served, kind)| Some((served?, kind.resource.clone())));
        Ok(BuiltInKind::ALL
            .iter()
            .map(|kind| ((*kind).into(), kind.plural().to_owned()))
            .chain(custom)
            .collect())
    }

    /// Returns `None` if a custom kind rejects the probe and the webhook rules are unreadable.
    async fn run_probe(
        &self,
        probe: Probe<'_>,
        registration: &WebhookRegistration,
    ) -> Option<ProbeResult> {
        let (kind, plural) = probe.resource;
        let params = PostParams {
            dry_run: true,
            field_manager: None,
        };
        let request =
            build_collection_request(kind.api_version(), plural, Some(&probe.namespace.name))
                .create(&params, probe.build_manifest());
        let response = self.send_request::<Value>(request).await;
        let refusal = match &response {
            Err(ClusterError::Api(status)) => status
                .message
                .split_once(&format!("denied the request: {MESSAGE_PREFIX}")),
            _ => None,
        };
        let contains_image = |stored: &Value| {
            kind.is_built_in() || stored["spec"].to_string().contains(&probe.image)
        };
        let (result, detail) = match (&response, refusal) {
            (_, Some(_)) if probe.is_floating => (ProbeStatus::Ok, "refused".to_owned()),
            (_, Some((_, reason))) => (
                ProbeStatus::Hole,
                format!("refused, although pinned: {}", truncate_text(reason, 300)),
            ),
            (Ok(_), _) if !probe.is_floating => (ProbeStatus::Ok, "admitted".to_owned()),
            (Ok(stored), _) if contains_image(stored) => (
                ProbeStatus::Hole,
                format!(
                    "admitted: {}",
                    self.explain_hole(&probe, registration).await
                ),
            ),
            // The CRD's schema or its operator rejected or pruned the probe.
            (Ok(_) | Err(ClusterError::Api(_)), _) if !kind.is_built_in() => {
                match registration.has_rule(probe.resource)? {
                    true => (
                        ProbeStatus::Ok,
                        "in the webhook's rules; no dry run fits this kind".to_owned(),
                    ),
                    false => (
                        ProbeStatus::Hole,
                        format!("{plural} are missing from the webhook's rules"),
                    ),
                }
            }
            (Err(ClusterError::Api(status)), _) => (
                ProbeStatus::Unproven,
                format!(
                    "refused by another admission check: {}",
                    truncate_text(&status.message, 400)
                ),
            ),
            _ => (ProbeStatus::Unproven, response.err()?.to_string()),
        };
        Some(ProbeResult {
            result,
            cluster: None,
            namespace: probe.namespace.name.clone(),
            probe: probe.description,
            detail,
        })
    }

    async fn explain_hole(&self, probe: &Probe<'_>, registration: &WebhookRegistration) -> String {
        if let Some(mode) = probe
            .namespace
            .get_labelled_mode()
            .filter(|mode| *mode != Mode::On)
        {
            return format!(
                "the scope enforces this namespace, but its {ENFORCE_LABEL} label is still {mode}"
            );
        }
        // A selector may match any label, but a snapshot keeps only polexc's.
        let namespaces = Api::<k8s_openapi::api::core::v1::Namespace>::all(self.client.clone());
        match self
            .call_api(namespaces.get_metadata(&probe.namespace.name))
            .await
        {
            Ok(namespace) => registration.explain_admission(
                probe.resource,
                &namespace.metadata.labels.unwrap_or_default(),
            ),
            Err(_) => "the namespace's labels cannot be read, so the cause is unknown".into(),
        }
    }
}
