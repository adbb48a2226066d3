//! Teams and the mapping from namespaces to them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::validation;
use crate::util::pattern::{NamePattern, PatternMap};

/// The settings of one team.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Team {
    #[serde(deserialize_with = "validation::deserialize_namespaces")]
    pub namespaces: Vec<NamePattern>,
    pub limit: Option<usize>,
    pub max_age_days: Option<u32>,
}

/// Every team, by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Teams {
    by_name: BTreeMap<String, Team>,
    #[serde(skip)]
    by_namespace: PatternMap<Arc<str>>,
}

impl Teams {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&Team> {
        self.by_name.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Team)> {
        self.by_name
            .iter()
            .map(|(name, team)| (name.as_str(), team))
    }

    /// The team with the most specific match for `namespace`.
    pub fn find_by_namespace(&self, namespace: &str, is_excluded: bool) -> Option<&Arc<str>> {
        self.by_namespace.find_best_match(namespace, is_excluded)
    }

    /// The team that owns the namespaces under `prefix`, ignoring more specific patterns within it.
    pub fn find_by_prefix(&self, prefix: &str) -> Option<&Arc<str>> {
        self.by_namespace.find_prefix_matches(prefix).next()
    }
}

impl<'de> Deserialize<'de> for Teams {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let by_name = validation::deserialize_named_map::<D, Team>(input)?;
        let mut by_namespace = PatternMap::default();
        for (name, team) in &by_name {
            // `scope.txt` and `retired.txt` are reserved ConfigMap keys.
            if name == "scope" || name == "retired" {
                return Err(D::Error::custom(format!(
                    "the team name {name} is reserved"
                )));
            }
            for pattern in &team.namespaces {
                let existing_team: &Arc<str> = by_namespace
                    .entry(pattern)
                    .or_insert_with(|| name.as_str().into());
                if **existing_team != **name {
                    return Err(D::Error::custom(format!(
                        "both {existing_team} and {name} claim {pattern}"
                    )));
                }
            }
        }
        Ok(Self {
            by_name,
            by_namespace,
        })
    }
}
