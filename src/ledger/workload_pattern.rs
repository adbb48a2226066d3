//! The ledger's workload field: `[KIND/]NAME[@REPOSITORY[+REPOSITORY…]]`.

use std::{fmt, str::FromStr};

use crate::{
    image::{is_repository, normalize_repository},
    util::{pattern::NamePattern, text::quote_text},
    workload::{
        id::{Workload, WorkloadKind, normalize_kind_name},
        kind::{BuiltInKind, is_custom_group},
        names::is_object_name,
    },
};

/// The workloads and repositories that an entry covers.
#[derive(Debug, Clone, PartialEq)]
pub struct WorkloadPattern {
    text: String,
    /// `None` matches every built-in kind.
    pub kind: Option<KindPattern>,
    pub name: NamePattern,
    /// An empty list matches every repository.
    pub repositories: Vec<String>,
}

/// The kind component of a workload pattern.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct KindPattern {
    pub lowercase_name: String,
    /// `None` matches a custom kind of any group.
    group: Option<String>,
}

impl KindPattern {
    fn new(text: &str) -> Self {
        let (kind, group) = text.split_once('.').unwrap_or((text, ""));
        // kubectl also accepts a version, as in `rollout.v1alpha1.argoproj.io`.
        let is_version = |part: &str| {
            part.strip_prefix('v')
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        let group = match group.split_once('.') {
            Some((version, rest))
                if is_version(version)
                    && (is_custom_group(rest) || BuiltInKind::from_alias(kind).is_some()) =>
            {
                rest
            }
            _ => group,
        };
        Self {
            lowercase_name: normalize_kind_name(kind, group),
            group: is_custom_group(group).then(|| group.to_owned()),
        }
    }

    pub fn matches(&self, kind: &WorkloadKind) -> bool {
        self.lowercase_name == kind.lowercase_name()
            && self
                .group
                .as_ref()
                .is_none_or(|group| group == kind.group())
    }

    pub fn as_built_in(&self) -> Option<BuiltInKind> {
        BuiltInKind::from_alias(&self.lowercase_name)
    }
}

impl WorkloadPattern {
    pub fn matches_kind(&self, kind: &WorkloadKind) -> bool {
        self.kind
            .as_ref()
            .map_or(kind.is_built_in(), |pattern| pattern.matches(kind))
    }

    pub fn matches_workload(&self, workload: &Workload) -> bool {
        self.name.matches(&workload.name) && self.matches_kind(&workload.kind)
    }

    pub fn matches_repository(&self, repository: &str) -> bool {
        self.repositories.is_empty()
            || self
                .repositories
                .iter()
                .any(|candidate| candidate == repository)
    }

    /// Whether both patterns match the same workloads, ignoring repositories.
    pub fn has_same_target(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }

    /// Both are required when the name or the namespace is a prefix.
    pub fn has_kind_and_repository(&self) -> bool {
        self.kind.is_some() && !self.repositories.is_empty()
    }

    /// Whether `self` matches every workload that `other` matches, ignoring repositories.
    pub fn includes_target(&self, other: &Self) -> bool {
        self.includes_kind(other) && self.name.includes(&other.name)
    }

    /// Whether at least one workload matches both patterns.
    pub fn overlaps(&self, other: &Self) -> bool {
        (self.includes_kind(other) || other.includes_kind(self)) && self.name.overlaps(&other.name)
    }

    fn includes_kind(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (Some(self_kind), Some(other_kind)) => {
                self_kind.lowercase_name == other_kind.lowercase_name
                    && (self_kind.group.is_none() || self_kind.group == other_kind.group)
            }
            (None, Some(other_kind)) => other_kind.as_built_in().is_some(),
            (self_kind, None) => self_kind.is_none(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Both patterns must have non-empty `repositories`.
    pub fn add_repositories(&mut self, other: &Self) {
        for repository in &other.repositories {
            if !self.matches_repository(repository) {
                self.text += &format!("+{repository}");
                self.repositories.push(repository.clone());
            }
        }
    }

    /// Parses `text` for a lookup, without requiring a kind and a repository for a prefix.
    pub fn parse_target(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let (target, images) = match text.split_once('@') {
            Some((target, images)) => (target, Some(images)),
            None => (&*text, None),
        };
        let (kind, name) = match target.split_once('/') {
            Some((kind, name)) => (Some(kind), NamePattern::new(name)),
            None => (None, NamePattern::new(target)),
        };
        if let Some(kind) = kind.filter(|kind| !is_object_name(kind)) {
            return Err(format!(
                "{} is not a kind; write one word, such as deployment or rollout",
                quote_text(kind)
            ));
        }
        if name.matches_all() {
            return Err("a * needs a prefix before it, as in pod/runner-*@REPOSITORY".into());
        }
        if !(is_object_name(&name.stem)
            || name.is_prefix && is_object_name(&format!("{}0", name.stem)))
        {
            return Err(format!(
                "{} is not a workload name: up to 253 of a-z, 0-9, - and .",
                quote_text(&name.stem)
            ));
        }
        let repositories = images
            .into_iter()
            .flat_map(|list| list.split('+'))
            .map(parse_repository);
        let repositories = repositories.collect::<Result<_, _>>()?;
        Ok(Self {
            kind: kind.map(KindPattern::new),
            name,
            repositories,
            text,
        })
    }
}

fn parse_repository(text: &str) -> Result<String, String> {
    if is_repository(text) {
        return Ok(normalize_repository(text));
    }
    Err(format!(
        "{} is not a repository; write the image without its tag or digest",
        quote_text(text)
    ))
}

impl FromStr for WorkloadPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let pattern = Self::parse_target(text)?;
        if pattern.name.is_prefix && !pattern.has_kind_and_repository() {
            return Err(format!(
                "{} needs both a kind and a repository, as in KIND/PREFIX*@REPOSITORY",
                quote_text(text)
            ));
        }
        Ok(pattern)
    }
}

impl fmt::Display for WorkloadPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_pattern(text: &str) -> WorkloadPattern {
        text.parse().unwrap()
    }

    #[test]
    fn pattern_with_a_group_matches_only_that_group() {
        let [argo, other] = ["argoproj.io/v1", "rollouts.kruise.io/v1"].map(|api_version| {
            Workload::new(WorkloadKind::new_custom(api_version, "Rollout"), "web")
        });
        for text in [
            "rollout.argoproj.io/web",
            "rollout.v1alpha1.argoproj.io/web",
        ] {
            assert!(
                parse_pattern(text).matches_workload(&argo)
                    && !parse_pattern(text).matches_workload(&other)
            );
        }
        assert!(parse_pattern("rollout/web").matches_workload(&other));
        assert!(
            parse_pattern("deployment.v1.apps/web").has_same_target(&parse_pattern("deploy/web"))
        );
    }

    #[test]
    fn pattern_without_a_kind_overlaps_only_built_in_kinds() {
        assert!(
            parse_pattern("web").overlaps(&parse_pattern("job/w*@app"))
                && parse_pattern("web").includes_target(&parse_pattern("job/web"))
        );
        assert!(
            !parse_pattern("web").overlaps(&parse_pattern("rollout/web"))
                && !parse_pattern("job/web").includes_target(&parse_pattern("web"))
        );
    }
}
