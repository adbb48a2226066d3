//! An index from a namespace pattern and a name pattern to the values whose patterns may overlap them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use crate::util::pattern::NamePattern;

/// Replaces the pairwise comparison of two sets of entries. Unlike `PatternMap`, it can be queried with a prefix.
pub struct OverlapIndex<T>(StemMap<StemMap<Vec<T>>>);

impl<T> Default for OverlapIndex<T> {
    fn default() -> Self {
        Self(StemMap::default())
    }
}

impl<T> OverlapIndex<T> {
    /// Returns the values whose patterns have the same stems as `namespace` and `name`.
    pub fn get_bucket(&mut self, namespace: &NamePattern, name: &NamePattern) -> &mut Vec<T> {
        self.0.get_or_insert(namespace).get_or_insert(name)
    }

    /// Returns a superset of the overlapping values, which the caller filters by the exact rule.
    pub fn iter_candidates<'a>(
        &'a self,
        namespace: &NamePattern,
        name: &NamePattern,
    ) -> impl Iterator<Item = &'a T> {
        let name_maps = self.0.iter_candidates(namespace);
        name_maps.flat_map(|names| names.iter_candidates(name).flatten())
    }

    pub fn iter_values(&self) -> impl Iterator<Item = &T> {
        let name_maps = self.0.values.values();
        name_maps.flat_map(|names| names.values.values().flatten())
    }
}

/// Stems are sorted, so those that start with a prefix form one range.
struct StemMap<T> {
    values: BTreeMap<String, T>,
    prefix_lengths: BTreeSet<usize>,
}

impl<T> Default for StemMap<T> {
    fn default() -> Self {
        Self {
            values: BTreeMap::new(),
            prefix_lengths: BTreeSet::new(),
        }
    }
}

impl<T: Default> StemMap<T> {
    fn get_or_insert(&mut self, pattern: &NamePattern) -> &mut T {
        if pattern.is_prefix {
            self.prefix_lengths.insert(pattern.stem.len());
        }
        self.values.entry(pattern.stem.clone()).or_default()
    }

    fn iter_candidates<'a>(&'a self, pattern: &NamePattern) -> impl Iterator<Item = &'a T> {
        let stem = pattern.stem.as_str();
        let lengths = self.prefix_lengths.range(..stem.len());
        let shorter = lengths.filter_map(|length| self.values.get(stem.get(..*length)?));
        let following = self
            .values
            .range::<str, _>((Bound::Included(stem), Bound::Unbounded));
        let matching = following.map_while(|(key, value)| pattern.matches(key).then_some(value));
        shorter.chain(matching)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn candidates_include_each_overlapping_pair_once() {
        let patterns = ["*", "a", "a*", "ab", "ab*", "abc", "ac*", "b"].map(NamePattern::new);
        let pairs = patterns
            .iter()
            .flat_map(|namespace| patterns.iter().map(move |name| (namespace, name)));
        let mut index = OverlapIndex::default();
        for pair in pairs.clone() {
            index.get_bucket(pair.0, pair.1).push(pair);
        }
        for (namespace, name) in pairs.clone() {
            let overlaps = |pair: &(&NamePattern, &NamePattern)| {
                pair.0.overlaps(namespace) && pair.1.overlaps(name)
            };
            let candidates = index.iter_candidates(namespace, name).copied();
            let mut actual = Vec::from_iter(candidates.filter(overlaps));
            actual.sort();
            assert_eq!(actual, Vec::from_iter(pairs.clone().filter(overlaps)));
        }
    }

    #[test]
    fn disjoint_prefixes_are_not_candidates() {
        let namespace = NamePattern::new("shop");
        let format_name = |number: usize| NamePattern::new(&format!("job-{number}-*"));
        let mut index = OverlapIndex::default();
        for number in 0..1000 {
            let bucket = index.get_bucket(&namespace, &format_name(number));
            bucket.push(number);
        }
        let name = format_name(7);
        assert!(index.iter_candidates(&namespace, &name).eq([&7]));
    }
}
