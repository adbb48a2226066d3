//! Reads the installed settings from the cluster's webhook configurations.

use std::collections::BTreeSet;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::{Api, ResourceExt};

use super::{Cluster, ClusterError};
use crate::{util::pattern::NamePattern, workload::judged_kinds::JudgedKind};

/// The settings of the cluster's polexc installation. The chart writes each as an annotation.
#[derive(Debug, Default)]
pub struct InstalledConfig {
    pub floating_tags: Vec<String>,
    pub excluded_namespaces: Vec<NamePattern>,
    /// The namespaces that polexc runs in, which are always excluded.
    pub own_namespaces: Vec<NamePattern>,
    pub custom_kinds: Vec<JudgedKind>,
    pub cluster_name: Option<String>,
    /// All configurations in the cluster, including those of other webhooks.
    pub configurations: Vec<ValidatingWebhookConfiguration>,
}

impl Cluster {
    async fn list_webhook_configurations(
        &self,
    ) -> Result<Vec<ValidatingWebhookConfiguration>, ClusterError> {
        Ok(self
            .call_api(Api::all(self.client.clone()).list(&Default::default()))
            .await?
            .items)
    }

    /// Returns an empty config if polexc is not installed, and `None` if listing is forbidden.
    pub async fn read_installed_config(&self) -> Result<Option<InstalledConfig>, ClusterError> {
        let configurations = match self.list_webhook_configurations().await {
            Err(error) if error.has_code(403) => return Ok(None),
            result => result?,
        };
        let iter_annotation_values = |name: &str| {
            let key = format!("polexc.io/{name}");
            let lists = configurations
                .iter()
                .filter_map(move |configuration| configuration.annotations().get(&key));
            lists
                .flat_map(|list| list.split(','))
                .filter(|value| !value.is_empty())
        };
        let polexc_configurations = configurations.iter().filter(|configuration| {
            configuration
                .annotations()
                .contains_key("polexc.io/exclude-namespaces")
        });
        let services = polexc_configurations
            .flat_map(|configuration| configuration.webhooks.iter().flatten())
            .filter_map(|webhook| webhook.client_config.service.as_ref());
        let own_namespaces: BTreeSet<_> =
            services.map(|service| service.namespace.as_str()).collect();
        Ok(Some(InstalledConfig {
            own_namespaces: own_namespaces.into_iter().map(NamePattern::new).collect(),
            floating_tags: iter_annotation_values("floating-tags")
                .map(str::to_owned)
                .collect(),
            excluded_namespaces: iter_annotation_values("exclude-namespaces")
                .map(NamePattern::new)
                .collect(),
            custom_kinds: iter_annotation_values("custom-kinds")
                .map(str::parse)
                .collect::<Result<_, _>>()
                .map_err(ClusterError::InvalidCustomKinds)?,
            cluster_name: iter_annotation_values("cluster-name")
                .next()
                .map(str::to_owned),
            configurations,
        }))
    }
}
