//! Orders a repository's version tags by how likely each is to be what a floating tag points to.

use std::cmp::Reverse;

/// Words of a floating tag that name a release channel, and not a variant of the image.
const CHANNEL_WORDS: [&str; 5] = ["latest", "stable", "lts", "current", "mainline"];

/// A tag of the form `[v]N[.N…][-SUFFIX]`.
struct VersionTag<'a> {
    numbers: Vec<u64>,
    suffix: &'a str,
}

impl<'a> VersionTag<'a> {
    fn parse_tag(tag: &'a str) -> Option<Self> {
        let (version, suffix) = tag.split_once(['-', '_']).unwrap_or((tag, ""));
        let numbers = version
            .trim_prefix("v")
            .split('.')
            .map(|it| it.parse().ok());
        Some(Self {
            numbers: numbers.collect::<Option<_>>()?,
            suffix,
        })
    }
}

pub fn is_version_tag(tag: &str) -> bool {
    VersionTag::parse_tag(tag).is_some()
}

/// Returns the version tags to compare with `floating_tag`, the highest first. `2.4.1` precedes
/// `2.4`, so the first match is the most specific. If the repository has versions of the floating
/// tag's variant, such as `3.2-alpine` for `alpine`, no others are returned, because an update tool
/// would follow their variant.
pub fn rank_version_tags<'t>(tags: &'t [String], floating_tag: &str) -> Vec<&'t str> {
    let words = floating_tag
        .split('-')
        .filter(|it| !CHANNEL_WORDS.contains(it));
    let variant = Vec::from_iter(words).join("-");
    let mut versions = Vec::from_iter(
        tags.iter()
            .filter_map(|tag| Some((tag.as_str(), VersionTag::parse_tag(tag)?))),
    );
    if versions.iter().any(|(_, it)| it.suffix.contains(&variant)) {
        versions.retain(|(_, it)| it.suffix.contains(&variant));
    }
    // A single number can also be a date, a build number or a commit.
    versions.sort_by_cached_key(|(tag, it)| {
        (
            it.suffix != variant && !it.suffix.is_empty(),
            it.numbers.len() == 1,
            Reverse(it.numbers.clone()),
            Reverse(*tag),
        )
    });
    versions.into_iter().map(|(tag, _)| tag).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank_tags(floating_tag: &str) -> String {
        let tags = "latest alpine 2 2.4 2.4.1 v2.10.0 20240101 3.0.0-rc1 2.4-alpine 2.4.1-alpine 2.4.1-alpine3.20 sha256-ab.sig";
        rank_version_tags(
            &Vec::from_iter(tags.split(' ').map(String::from)),
            floating_tag,
        )
        .join(" ")
    }

    #[test]
    fn plain_versions_are_first_for_a_channel_or_a_branch() {
        let expected =
            "v2.10.0 2.4.1 2.4 20240101 2 3.0.0-rc1 2.4.1-alpine3.20 2.4.1-alpine 2.4-alpine";
        assert_eq!([rank_tags("latest"), rank_tags("main")], [expected; 2]);
    }

    #[test]
    fn a_variant_gets_only_its_own_versions() {
        let expected = "2.4.1-alpine 2.4-alpine 2.4.1-alpine3.20";
        assert_eq!(
            [rank_tags("alpine"), rank_tags("stable-alpine")],
            [expected; 2]
        );
    }
}
