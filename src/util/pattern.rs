//! Name patterns with an optional trailing `*`, and a map keyed by them.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
};

use serde::{Serialize, Serializer};

/// An exact name, or every name with a prefix.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NamePattern {
    /// The name or prefix, without the `*`.
    pub stem: String,
    pub is_prefix: bool,
}

impl NamePattern {
    pub fn new(text: &str) -> Self {
        let stem = text.strip_suffix('*');
        Self {
            stem: stem.unwrap_or(text).to_owned(),
            is_prefix: stem.is_some(),
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        if self.is_prefix {
            name.starts_with(&self.stem)
        } else {
            name == self.stem
        }
    }

    /// Whether `self` matches every name that `other` matches.
    pub fn includes(&self, other: &Self) -> bool {
        self.matches(&other.stem) && (self.is_prefix || !other.is_prefix)
    }

    /// Whether at least one name matches both patterns.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.includes(other) || other.includes(self)
    }

    /// Returns `None` for a prefix pattern.
    pub fn as_exact(&self) -> Option<&str> {
        (!self.is_prefix).then_some(&self.stem)
    }

    pub fn matches_all(&self) -> bool {
        self.is_prefix && self.stem.is_empty()
    }
}

impl fmt::Display for NamePattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.stem)?;
        if self.is_prefix {
            f.write_str("*")
        } else {
            Ok(())
        }
    }
}

impl Serialize for NamePattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_exact() {
            Some(name) => serializer.serialize_str(name),
            None => serializer.collect_str(self),
        }
    }
}

/// A map keyed by pattern. A lookup costs one hash probe per distinct prefix length, independent of the pattern count.
#[derive(Debug, Clone, PartialEq)]
pub struct PatternMap<T> {
    exact: HashMap<String, T>,
    prefixes: HashMap<String, T>,
    prefix_lengths: BTreeSet<usize>,
}

impl<T> Default for PatternMap<T> {
    fn default() -> Self {
        Self {
            exact: HashMap::new(),
            prefixes: HashMap::new(),
            prefix_lengths: BTreeSet::new(),
        }
    }
}

impl<T> PatternMap<T> {
    pub fn entry(
        &mut self,
        pattern: &NamePattern,
    ) -> std::collections::hash_map::Entry<'_, String, T> {
        if !pattern.is_prefix {
            return self.exact.entry(pattern.stem.clone());
        }
        self.prefix_lengths.insert(pattern.stem.len());
        self.prefixes.entry(pattern.stem.clone())
    }

    /// Looks up `pattern` as a key, without prefix matching.
    pub fn get(&self, pattern: &NamePattern) -> Option<&T> {
        if pattern.is_prefix {
            self.prefixes.get(&pattern.stem)
        } else {
            self.exact.get(&pattern.stem)
        }
    }

    /// The values whose patterns match `name`: the exact match first, then prefixes by descending length.
    pub fn find_matches<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a T> {
        self.exact
            .get(name)
            .into_iter()
            .chain(self.find_prefix_matches(name))
    }

    pub fn find_prefix_matches<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a T> {
        let lengths = self.prefix_lengths.range(..=name.len()).rev();
        lengths.filter_map(|length| self.prefixes.get(name.get(..*length)?))
    }

    /// The most specific match for `name`. If `is_excluded`, only an exact match counts.
    pub fn find_best_match(&self, name: &str, is_excluded: bool) -> Option<&T> {
        if is_excluded {
            self.exact.get(name)
        } else {
            self.find_matches(name).next()
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.exact.values().chain(self.prefixes.values())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_name_precedes_the_longest_prefix() {
        let mut map = PatternMap::default();
        for text in ["*", "pr-*", "pr-1*", "pr-12", "pr-123"] {
            map.entry(&NamePattern::new(text)).or_insert(text);
        }
        assert_eq!(
            map.find_matches("pr-12").copied().collect::<Vec<_>>(),
            ["pr-12", "pr-1*", "pr-*", "*"]
        );
        assert_eq!(
            (
                map.find_best_match("pr-2", false),
                map.find_best_match("pr-2", true)
            ),
            (Some(&"pr-*"), None)
        );
    }

    #[test]
    fn exact_name_does_not_include_the_prefix_with_the_same_stem() {
        let [name, prefix, other] = ["web", "web*", "api*"].map(NamePattern::new);
        assert!(prefix.includes(&name) && !name.includes(&prefix));
        assert!(name.overlaps(&prefix) && !other.overlaps(&prefix));
    }
}
