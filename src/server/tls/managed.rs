//! The self-managed certificate. Every replica serves the certificate in the Secret; the leader renews it and syncs the
//! webhook configuration's `caBundle`.

use std::time::{Duration, Instant};

use k8s_openapi::{
    ByteString,
    api::{admissionregistration::v1::ValidatingWebhookConfiguration, core::v1::Secret},
};
use kube::{
    Api,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::json;
use time::OffsetDateTime;

use super::{
    TlsIdentity,
    rotation::{self, CertificateSecretData, RotationInputs},
};
use crate::{
    kubernetes::{
        self, Cluster, FIELD_MANAGER, ObjectName, client::build_patch_params, health::WatchHealth,
        object_watch::ObjectWatch,
    },
    server::options::ManagedCertificate,
};

const RECONCILE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum RenewalError {
    #[error(transparent)]
    Cluster(#[from] kubernetes::ClusterError),
    #[error(transparent)]
    Tls(#[from] super::TlsError),
}

pub async fn run_certificate_controller(
    managed: &ManagedCertificate,
    identity: &TlsIdentity,
    is_leader: impl Fn() -> bool,
    cluster: &Cluster,
) -> ! {
    let secret = ObjectWatch::default();
    let configuration = ObjectWatch::default();
    let health = ["secrets", "validatingwebhookconfigurations"]
        .map(|resource| WatchHealth::new(resource, cluster.timeouts));
    let controller = CertificateController {
        managed,
        cluster,
        in_use: None,
        published: None,
    };
    tokio::select! {
        never = secret.watch_object(cluster, Some(&managed.secret.namespace), &managed.secret.name, &health[0]) => never,
        never = configuration.watch_object(cluster, None, &managed.webhook_configuration, &health[1]) => never,
        never = controller.run_reconcile_loop(identity, is_leader, &secret, &configuration) => never,
    }
}

struct CertificateController<'a> {
    managed: &'a ManagedCertificate,
    cluster: &'a Cluster,
    in_use: Option<CertificateSecretData>,
    /// The bundle in the webhook configuration, and when it was first observed there.
    published: Option<(Vec<u8>, Instant)>,
}

impl CertificateController<'_> {
    async fn run_reconcile_loop(
        mut self,
        identity: &TlsIdentity,
        is_leader: impl Fn() -> bool,
        secret: &ObjectWatch<Secret>,
        configuration: &ObjectWatch<ValidatingWebhookConfiguration>,
    ) -> ! {
        let started = Instant::now();
        let mut secrets = secret.0.subscribe();
        let mut configurations = configuration.0.subscribe();
        let mut last_failure = None;
        loop {
            tokio::select! {
                _ = secrets.changed() => {}
                _ = configurations.changed() => {}
                () = tokio::time::sleep(RECONCILE_INTERVAL) => {}
            }
            let Some(secret) = secrets.borrow_and_update().clone() else {
                continue;
            };
            let stored = secret
                .as_ref()
                .and_then(|secret| CertificateSecretData::from_secret(secret.data.as_ref()?));
            if let Some(stored) = &stored {
                let previous = self.in_use.replace(stored.clone());
                if previous.is_none_or(|previous| previous.current != stored.current) {
                    identity.reload_certificate(Ok(stored.current.clone()));
                }
            }
            let configuration = configurations.borrow_and_update().clone();
            // After a change of `tls.mode`, the leader is an old replica that will never create the Secret.
            let is_secret_overdue =
                self.in_use.is_none() && started.elapsed() > self.cluster.timeouts.ca_bundle;
            if !is_leader() && !is_secret_overdue {
                self.published = None;
                continue;
            }
            let mut result = self.renew_secret(secret, stored.as_ref()).await;
            if let Some((stored, configuration)) = stored.zip(configuration) {
                result = result.and(self.publish_ca_bundle(&stored.bundle, configuration).await);
            }
            let failure = result.err().filter(
                |error| !matches!(error, RenewalError::Cluster(cause) if cause.has_code(409)),
            );
            let failure = failure.map(|error| error.to_string());
            if failure.is_some() && failure != last_failure {
                tracing::error!(
                    error = failure,
                    "cannot renew the certificate or publish its caBundle"
                );
            }
            last_failure = failure;
        }
    }

    async fn renew_secret(
        &self,
        secret: Option<Secret>,
        stored: Option<&CertificateSecretData>,
    ) -> Result<(), RenewalError> {
        let published = self.published.as_ref().zip(stored);
        let inputs = RotationInputs {
            hosts: &self.managed.hosts,
            now: OffsetDateTime::now_utc(),
            in_use: self.in_use.as_ref(),
            is_bundle_settled: published.is_some_and(|((bundle, published_at), stored)| {
                *bundle == stored.bundle && published_at.elapsed() > self.cluster.timeouts.ca_bundle
            }),
        };
        let Some(secret_data) = rotation::plan_rotation(stored, &inputs)? else {
            return Ok(());
        };
        let ObjectName { namespace, name } = &self.managed.secret;
        let secrets = Api::namespaced(self.cluster.client.clone(), namespace);
        let data = Some(secret_data.into_secret());
        match secret {
            Some(secret) => {
                let params = PostParams {
                    field_manager: Some(FIELD_MANAGER.into()),
                    dry_run: false,
                };
                self.cluster
                    .call_api(secrets.replace(name, &params, &Secret { data, ..secret }))
                    .await?
            }
            // RBAC can restrict a create to one name only through server-side apply. A unique field manager per attempt
            // makes a concurrent attempt conflict, as a plain create would.
            None => {
                let metadata = ObjectMeta {
                    name: Some(name.clone()),
                    ..ObjectMeta::default()
                };
                let secret = Secret {
                    metadata,
                    data,
                    type_: Some("kubernetes.io/tls".into()),
                    ..Secret::default()
                };
                let params = PatchParams::apply(&format!(
                    "{FIELD_MANAGER}-{}",
                    inputs.now.unix_timestamp_nanos()
                ));
                self.cluster
                    .call_api(secrets.patch(name, &params, &Patch::Apply(secret)))
                    .await?
            }
        };
        tracing::info!(secret = %self.managed.secret, "wrote the certificate Secret");
        Ok(())
    }

    /// A missing `configuration`, as after break-glass, counts as published.
    async fn publish_ca_bundle(
        &mut self,
        bundle: &[u8],
        configuration: Option<ValidatingWebhookConfiguration>,
    ) -> Result<(), RenewalError> {
        let configuration = configuration.unwrap_or_default();
        let desired_bundle = ByteString(bundle.to_vec());
        let outdated_webhooks =
            configuration.webhooks.iter().flatten().filter(|webhook| {
                webhook.client_config.ca_bundle.as_ref() != Some(&desired_bundle)
            });
        let entries: Vec<_> = outdated_webhooks
            .map(|webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": desired_bundle}}))
            .collect();
        if entries.is_empty() {
            let unchanged = self
                .published
                .take()
                .filter(|(published, _)| published == bundle);
            self.published = unchanged.or_else(|| Some((desired_bundle.0, Instant::now())));
            return Ok(());
        }
        self.published = None;
        let patch = json!({"metadata": {"resourceVersion": configuration.metadata.resource_version}, "webhooks": entries});
        let params = build_patch_params();
        let configurations =
            Api::<ValidatingWebhookConfiguration>::all(self.cluster.client.clone());
        let name = &self.managed.webhook_configuration;
        self.cluster
            .call_api(configurations.patch(name, &params, &Patch::Strategic(patch)))
            .await?;
        tracing::info!(configuration = name, "patched the caBundle");
        Ok(())
    }
}
