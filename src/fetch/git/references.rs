//! Looks up branches and tags in the output of `git ls-remote`.

use std::collections::BTreeMap;

use crate::fetch::{VersionRange, parse_tag_version, select_version};

/// Maps a full reference name to a commit ID.
pub(in crate::fetch) struct References(BTreeMap<String, String>);

/// A commit to fetch.
pub(super) struct Target {
    pub commit: String,
    /// A reference that pointed to `commit`, for a server that does not serve commits by ID.
    pub reference: Option<String>,
    pub version: String,
}

impl References {
    pub(super) fn parse_listing(listing: &str) -> Self {
        // The commit of an annotated tag follows the tag as `NAME^{}`, and replaces it.
        let mut references = BTreeMap::new();
        for (id, name) in listing.lines().filter_map(|line| line.split_once('\t')) {
            references.insert(name.trim_end_matches("^{}").into(), id.into());
        }
        Self(references)
    }

    pub(super) fn find_target(&self, prefix: &str, name: &str) -> Option<Target> {
        let reference = format!("{prefix}{name}");
        let commit = self.0.get(&reference)?.clone();
        Some(Target {
            commit,
            reference: Some(reference),
            version: name.into(),
        })
    }

    pub(super) fn select_tag(&self, range: &VersionRange) -> Option<Target> {
        let tags = self
            .0
            .keys()
            .filter_map(|name| name.strip_prefix("refs/tags/"));
        let tag = select_version(range, tags.filter(|tag| parse_tag_version(tag).is_some()))?;
        self.find_target("refs/tags/", tag)
    }
}
