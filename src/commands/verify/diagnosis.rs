//! Explains from the webhook configurations why a floating image was admitted.

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingWebhook, ValidatingWebhookConfiguration,
};
use kube::core::{Selector, SelectorExt};

use super::probe::Resource;
use crate::workload::{
    kind::{BuiltInKind, get_api_group},
    namespace::{ENFORCE_LABEL, Labels},
};

/// polexc's webhook entries, or `None` if they cannot be read.
pub struct WebhookRegistration(Option<Vec<ValidatingWebhook>>);

impl WebhookRegistration {
    pub fn new(configurations: Option<Vec<ValidatingWebhookConfiguration>>) -> Self {
        let select_polexc_webhooks = |configuration: ValidatingWebhookConfiguration| {
            let is_polexc = configuration
                .metadata
                .name
                .is_some_and(|name| name.contains("polexc"));
            configuration
                .webhooks
                .into_iter()
                .flatten()
                .filter(move |entry| is_polexc || entry.name.contains("polexc"))
        };
        Self(configurations.map(|all| all.into_iter().flat_map(select_polexc_webhooks).collect()))
    }

    pub fn explain_admission(&self, resource: &Resource, namespace_labels: &Labels) -> String {
        let Some(entries) = &self.0 else {
            return "the webhook configurations cannot be read, so the cause is unknown".into();
        };
        if entries.is_empty() {
            return "there is no webhook configuration for polexc".into();
        }
        let (kind, plural) = resource;
        let matching_webhooks: Vec<_> = entries
            .iter()
            .filter(|entry| selects_namespace(entry, namespace_labels) && judges_workloads(entry))
            .collect();
        let mut candidates = entries
            .iter()
            .filter(|entry| selects_namespace(entry, namespace_labels));
        let matching_webhook =
            candidates.find(|entry| has_rule(entry, "CREATE", kind.group(), plural));
        match matching_webhook.filter(|_| !matching_webhooks.is_empty()) {
            None if matching_webhooks.is_empty() && !namespace_labels.contains_key(ENFORCE_LABEL) => {
                format!("the scope pins this namespace, but its {ENFORCE_LABEL} label has not been written")
            }
            None if matching_webhooks.is_empty() => {
                "no entry's namespaceSelector matches this namespace: it is excluded, or an exemption covers the whole namespace".into()
            }
            None => format!("{plural} are missing from the webhook's rules"),
            Some(entry) if entry.failure_policy.as_deref() == Some("Ignore") => {
                format!("{} has failurePolicy: Ignore, which admits everything while the server is down", entry.name)
            }
            Some(entry) => format!(
                "an exemption covers the whole namespace; look at the matchConditions and objectSelector of {}, at \
                 --trust-user, and at the mode in the server's scope",
                entry.name
            ),
        }
    }

    /// Whether creating the resource in an enforced namespace calls polexc. `None` if unknown.
    pub fn has_rule(&self, (kind, plural): &Resource) -> Option<bool> {
        self.0
            .as_ref()
            .map(|_| self.is_intercepted("CREATE", kind.group(), plural))
    }

    fn is_intercepted(&self, operation: &str, group: &str, resource: &str) -> bool {
        let enforced = Labels::from([(ENFORCE_LABEL.to_owned(), "on".to_owned())]);
        self.0.iter().flatten().any(|entry| {
            selects_namespace(entry, &enforced) && has_rule(entry, operation, group, resource)
        })
    }

    /// Returns the resources whose updates bypass polexc. These come from the rules, because a dry
    /// run cannot update a nonexistent object.
    pub fn list_update_gaps(&self, resources: &[Resource]) -> Vec<String> {
        let mut gaps = Vec::new();
        for (kind, plural) in resources
            .iter()
            .filter(|resource| self.has_rule(resource) == Some(true))
        {
            let subresource = kind
                .is_kind(BuiltInKind::POD)
                .then(|| format!("{plural}/ephemeralcontainers"));
            let updated = [plural.clone()].into_iter().chain(subresource);
            gaps.extend(
                updated.filter(|resource| !self.is_intercepted("UPDATE", kind.group(), resource)),
            );
        }
        gaps
    }
}

fn selects_namespace(entry: &ValidatingWebhook, labels: &Labels) -> bool {
    let selector = Selector::try_from(entry.namespace_selector.clone().unwrap_or_default());
    selector.is_ok_and(|selector| selector.matches(labels))
}

fn judges_workloads(entry: &ValidatingWebhook) -> bool {
    BuiltInKind::ALL.iter().any(|kind| {
        has_rule(
            entry,
            "CREATE",
            get_api_group(kind.api_version()),
            kind.plural(),
        )
    })
}

fn has_rule(entry: &ValidatingWebhook, operation: &str, group: &str, resource: &str) -> bool {
    let contains_any = |list: &Option<Vec<String>>, expected: &[&str]| {
        list.iter()
            .flatten()
            .any(|item| expected.contains(&&**item))
    };
    let wildcard = resource
        .split_once('/')
        .map_or("*".to_owned(), |(parent, _)| format!("{parent}/*"));
    entry.rules.iter().flatten().any(|rule| {
        contains_any(&rule.operations, &[operation, "*"])
            && contains_any(&rule.api_groups, &[group, "*"])
            && contains_any(&rule.resources, &[resource, &wildcard, "*/*"])
    })
}
