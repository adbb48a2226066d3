//! Compares `polexc.yaml` with the settings that a running server cannot reload.

use std::collections::BTreeSet;

use super::config::PolicyConfig;
use crate::{config::Settings, workload::judged_kinds::JudgedKinds};

/// A key of `polexc.yaml` whose configured value differs from the effective one.
#[derive(Debug, PartialEq)]
pub struct SettingsDrift {
    pub key: &'static str,
    pub configured: Vec<String>,
    pub effective: Vec<String>,
}

impl PolicyConfig {
    /// Keys that `settings` omits are not compared. `own_namespace` is always excluded, so it is ignored.
    pub fn find_drift(
        &self,
        settings: &Settings,
        own_namespace: Option<&str>,
    ) -> Vec<SettingsDrift> {
        let kinds = settings.custom_kinds.clone().map(|added| {
            let mut kinds = JudgedKinds::default();
            kinds.add_kinds(added);
            kinds
        });
        let comparisons = [
            (
                "floatingTags",
                settings
                    .floating_tags
                    .as_ref()
                    .map(|tags| sort_values(tags, Some("latest"))),
                sort_values(&self.floating_tags.0, Some("latest")),
            ),
            (
                "excludeNamespaces",
                settings
                    .exclude_namespaces
                    .as_ref()
                    .map(|names| sort_values(names, own_namespace)),
                sort_values(&self.excluded_namespaces, own_namespace),
            ),
            (
                "customKinds",
                kinds.map(|kinds| sort_values(kinds.iter_added(), None)),
                sort_values(self.kinds.iter_added(), None),
            ),
        ];
        let to_drift = |(key, configured, effective): (_, Option<_>, _)| {
            let configured = configured.filter(|configured| *configured != effective)?;
            Some(SettingsDrift {
                key,
                configured,
                effective,
            })
        };
        comparisons.into_iter().filter_map(to_drift).collect()
    }
}

/// Also removes duplicates and `implied`, which applies whether or not it is listed.
fn sort_values(values: impl IntoIterator<Item: ToString>, implied: Option<&str>) -> Vec<String> {
    let values: BTreeSet<_> = values.into_iter().map(|value| value.to_string()).collect();
    values
        .into_iter()
        .filter(|value| Some(&**value) != implied)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        image::FloatingTags,
        util::{pattern::NamePattern, source_file::SourceFile},
    };

    fn list_drifted_keys(text: &str) -> Vec<&'static str> {
        let config = PolicyConfig {
            floating_tags: FloatingTags(vec!["main".into(), "dev".into()]),
            excluded_namespaces: ["kube-system", "polexc"].map(NamePattern::new).into(),
            ..PolicyConfig::default()
        };
        let source = SourceFile {
            name: "polexc.yaml".into(),
            bytes: text.into(),
        };
        let drift = config.find_drift(&Settings::parse(&source).unwrap(), Some("polexc"));
        drift.iter().map(|drift| drift.key).collect()
    }

    #[test]
    fn order_omitted_keys_and_implied_values_are_not_drift() {
        for text in [
            "limit: 3",
            "floatingTags: [dev, latest, main]",
            "excludeNamespaces: [kube-system]",
            "customKinds: [{group: argoproj.io, kind: Rollout, resource: rollouts}]",
        ] {
            assert_eq!(list_drifted_keys(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn each_differing_key_is_reported() {
        let text = "
floatingTags: []
excludeNamespaces: [kube-system, lab]
customKinds: [{group: db.example, kind: Redis, resource: redises}]
";
        assert_eq!(
            list_drifted_keys(text),
            ["floatingTags", "excludeNamespaces", "customKinds"]
        );
    }
}
