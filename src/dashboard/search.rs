//! The search, which selects rows without changing the figures.

use crate::{
    util::pattern::NamePattern,
    workload::{id::Workload, kind::BuiltInKind},
};

/// Case-insensitive words that a row must all match.
pub struct Search(Vec<String>);

/// The parts of the ID of a workload or of a ledger entry.
pub struct WorkloadPath<'a> {
    pub cluster: Option<&'a str>,
    pub namespace: NamePattern,
    /// `None` for an entry that covers every built-in kind.
    pub kind: Option<&'a str>,
    pub name: NamePattern,
}

impl Search {
    pub fn new(text: &str) -> Self {
        Self(text.split_whitespace().map(str::to_lowercase).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Calls `format_text` only if there is a search word.
    pub fn matches_row(&self, format_text: impl FnOnce() -> String) -> bool {
        self.matches_workload_row(format_text, || None)
    }

    /// A word with a `/` also matches if it abbreviates the row's path, as `shop/cart` and `deploy/cart` do.
    pub fn matches_workload_row<'a>(
        &self,
        format_text: impl FnOnce() -> String,
        build_path: impl Fn() -> Option<WorkloadPath<'a>>,
    ) -> bool {
        if self.is_empty() {
            return true;
        }
        let text = format_text().to_lowercase();
        self.0.iter().all(|word| {
            text.contains(word)
                || word.rsplit_once('/').is_some_and(|(qualifiers, name)| {
                    build_path().is_some_and(|path| path.matches_parts(qualifiers, name))
                })
        })
    }
}

impl<'a> WorkloadPath<'a> {
    pub fn from_workload(
        cluster: Option<&'a str>,
        namespace: &str,
        workload: &'a Workload,
    ) -> Self {
        Self {
            cluster,
            namespace: NamePattern::new(namespace),
            kind: Some(workload.kind.lowercase_name()),
            name: NamePattern::new(&workload.name),
        }
    }

    /// `workload` is the ledger's field, `[KIND/]NAME[@REPOSITORIES]`.
    pub fn from_entry(
        cluster: Option<&'a str>,
        namespace: &NamePattern,
        workload: &'a str,
    ) -> Self {
        let target = workload
            .split_once('@')
            .map_or(workload, |(target, _)| target);
        let (kind, name) = target.split_once('/').unzip();
        Self {
            cluster,
            namespace: namespace.clone(),
            kind,
            name: NamePattern::new(name.unwrap_or(target)),
        }
    }

    /// `name` may be incomplete, and each of the `/`-separated `qualifiers` is the cluster, the namespace or the kind.
    fn matches_parts(&self, qualifiers: &str, name: &str) -> bool {
        (self.name.stem.starts_with(name) || self.name.matches(name))
            && qualifiers.split('/').all(|qualifier| {
                self.cluster == Some(qualifier)
                    || self.namespace.matches(qualifier)
                    || self.matches_kind(qualifier)
            })
    }

    fn matches_kind(&self, alias: &str) -> bool {
        let (expected, actual) = (strip_group(alias), self.kind.map(strip_group));
        match BuiltInKind::from_alias(expected) {
            Some(kind) => actual.is_none_or(|actual| BuiltInKind::from_alias(actual) == Some(kind)),
            None => actual == Some(expected),
        }
    }
}

fn strip_group(kind: &str) -> &str {
    kind.split_once('.').map_or(kind, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn word_with_a_slash_matches_any_spelling_of_the_path() {
        let namespace = NamePattern::new("shop");
        for (workload, word, expected) in [
            ("deployment/cart@vendor.example/app", "shop/cart", true),
            ("deployment/cart", "Deploy/ca", true),
            ("deploy/cart", "prod/shop/deployment.apps/cart", true),
            ("cart", "sts/cart", true),
            ("job/run-*@app", "shop/run-17", true),
            ("rollout.argoproj.io/cart", "rollout/cart", true),
            ("cart", "rollout/cart", false),
            ("deployment/cart", "sts/cart", false),
            ("deployment/cart", "bank/cart", false),
            ("deployment/cart", "shop/web", false),
        ] {
            let build_path = || Some(WorkloadPath::from_entry(Some("prod"), &namespace, workload));
            let is_match = Search::new(word).matches_workload_row(String::new, build_path);
            assert_eq!(is_match, expected, "{word} against {workload}");
        }
    }
}
