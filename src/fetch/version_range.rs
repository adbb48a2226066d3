//! Version ranges in the syntax of Masterminds/semver, which Helm, Flux and Argo CD use.

use std::{cmp::Ordering, str::FromStr};

use semver::{BuildMetadata, Prerelease, Version};

/// Two-character operators come first, because the first matching prefix is used.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::NotEqual),
    (">=", Operator::GreaterOrEqual),
    ("=>", Operator::GreaterOrEqual),
    ("<=", Operator::LessOrEqual),
    ("=<", Operator::LessOrEqual),
    ("~>", Operator::Tilde),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("=", Operator::Equal),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

#[derive(Clone, Debug, thiserror::Error)]
#[error("invalid version range {0:?}")]
pub struct InvalidVersionRange(String);

/// Alternatives separated by `||`, each a list of comparators that must all match.
#[derive(Clone, Debug)]
pub struct VersionRange(Vec<Vec<Comparator>>);

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    Tilde,
    Caret,
}

#[derive(Clone, Debug)]
struct Comparator {
    operator: Operator,
    /// Omitted and wildcard components are 0.
    version: Version,
    /// The number of leading numeric components: 0 for `*`, 1 for `1.x`, 3 for `1.2.3`.
    precision: usize,
}

impl FromStr for VersionRange {
    type Err = InvalidVersionRange;

    /// The empty string is equivalent to `*`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = if text.trim().is_empty() { "*" } else { text };
        let alternatives = range
            .split("||")
            .map(parse_comparators)
            .collect::<Option<_>>();
        alternatives
            .map(Self)
            .ok_or_else(|| InvalidVersionRange(text.into()))
    }
}

impl VersionRange {
    /// A prerelease matches only an alternative in which some comparator has a prerelease.
    pub fn matches(&self, version: &Version) -> bool {
        self.0.iter().any(|comparators| {
            (version.pre.is_empty() || comparators.iter().any(|it| !it.version.pre.is_empty()))
                && comparators.iter().all(|it| it.matches(version))
        })
    }
}

impl Comparator {
    fn matches(&self, version: &Version) -> bool {
        let base = &self.version;
        let ordering = version.cmp_precedence(base);
        let compare_prefix = |count: usize| {
            [version.major, version.minor, version.patch][..count]
                .cmp(&[base.major, base.minor, base.patch][..count])
        };
        let is_compatible = |count| ordering.is_ge() && compare_prefix(count).is_eq();
        // Masterminds compares with `*` as with 0.0.0, except for equality.
        let partial_ordering = match self.precision {
            1 | 2 => compare_prefix(self.precision),
            _ => ordering,
        };
        match (self.operator, self.precision) {
            (Operator::Equal, 3) => ordering.is_eq(),
            (Operator::Equal, count) => is_compatible(count),
            (Operator::NotEqual, 2) => partial_ordering.is_ne() || version.pre != base.pre,
            (Operator::NotEqual, _) => partial_ordering.is_ne(),
            (Operator::Greater, _) => partial_ordering == Ordering::Greater,
            (Operator::GreaterOrEqual, _) => ordering.is_ge(),
            (Operator::Less, _) => ordering.is_lt(),
            (Operator::LessOrEqual, 0) => compare_prefix(2).is_le(),
            (Operator::LessOrEqual, _) => partial_ordering.is_le(),
            (Operator::Tilde, 3) if (base.major, base.minor, base.patch) == (0, 0, 0) => {
                ordering.is_ge()
            }
            (Operator::Tilde, count) => is_compatible(count.min(2)),
            (Operator::Caret, count) if base.major > 0 || count == 1 => is_compatible(1),
            (Operator::Caret, count) if base.minor > 0 || count == 2 => is_compatible(2),
            (Operator::Caret, _) => is_compatible(3),
        }
    }
}

fn parse_comparators(text: &str) -> Option<Vec<Comparator>> {
    let is_separator = |character: char| character == ',' || character.is_whitespace();
    let mut tokens = text
        .split(is_separator)
        .filter(|it| !it.is_empty())
        .peekable();
    let mut comparators = Vec::new();
    while let Some(token) = tokens.next() {
        if tokens.next_if_eq(&"-").is_some() {
            comparators.push(parse_comparator(Operator::GreaterOrEqual, token)?);
            comparators.push(parse_comparator(Operator::LessOrEqual, tokens.next()?)?);
            continue;
        }
        let (operator, operand) = OPERATORS
            .iter()
            .find_map(|&(prefix, operator)| Some((operator, token.strip_prefix(prefix)?)))
            .unwrap_or((Operator::Equal, token));
        let operand = if operand.is_empty() {
            tokens.next()?
        } else {
            operand
        };
        comparators.push(parse_comparator(operator, operand)?);
    }
    (!comparators.is_empty()).then_some(comparators)
}

fn parse_comparator(operator: Operator, text: &str) -> Option<Comparator> {
    let (version, precision, _) = parse_partial_version(text)?;
    Some(Comparator {
        operator,
        version,
        precision,
    })
}

/// Returns the version, its number of leading numeric components, and whether it has a wildcard.
fn parse_partial_version(text: &str) -> Option<(Version, usize, bool)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, ""));
    let (text, prerelease) = text.split_once('-').unwrap_or((text, ""));
    let (mut numbers, mut precision, mut has_wildcard) = ([0; 3], 0, false);
    for (index, component) in text.split('.').enumerate() {
        let number = numbers.get_mut(index)?;
        if matches!(component, "x" | "X" | "*") {
            has_wildcard = true;
        } else if let (value, false) = (component.parse().ok()?, has_wildcard) {
            *number = value;
            precision += 1;
        }
    }
    let [major, minor, patch] = numbers;
    let (pre, build) = (
        Prerelease::new(prerelease).ok()?,
        BuildMetadata::new(build).ok()?,
    );
    Some((
        Version {
            major,
            minor,
            patch,
            pre,
            build,
        },
        precision,
        has_wildcard,
    ))
}

/// Parses as Helm parses a chart version: a leading `v` and omitted components are allowed.
pub fn parse_version(text: &str) -> Option<Version> {
    let (version, _, has_wildcard) = parse_partial_version(text)?;
    (!has_wildcard).then_some(version)
}

/// Parses as Flux parses a tag: a leading `v` is allowed, and all three components are required.
pub fn parse_tag_version(tag: &str) -> Option<Version> {
    tag.strip_prefix('v').unwrap_or(tag).parse().ok()
}

/// Returns the highest candidate in `range`, and the first among candidates of equal precedence.
pub fn select_version<'a>(
    range: &VersionRange,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    candidates
        .into_iter()
        .filter_map(|text| Some((parse_version(text).filter(|it| range.matches(it))?, text)))
        .min_by(|(left, _), (right, _)| right.cmp_precedence(left))
        .map(|(_, text)| text)
}

/// Returns the candidate equal to `requested`, or else the highest in the range `requested`.
pub(super) fn select_chart_version<'a>(
    requested: &str,
    candidates: impl Iterator<Item = &'a str> + Clone,
) -> Result<Option<&'a str>, InvalidVersionRange> {
    match candidates
        .clone()
        .find(|it| *it == requested && !it.is_empty())
    {
        Some(exact) => Ok(Some(exact)),
        None => Ok(select_version(&requested.parse()?, candidates)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_matching_version_is_selected() {
        let candidates = [
            "0.1.0",
            "0.1.5",
            "v1.2.3",
            "1.2.9",
            "1.3",
            "2.0.0-rc.1",
            "latest",
        ];
        for (range, expected) in [
            ("", Some("1.3")),
            ("1.2.3", Some("v1.2.3")),
            ("~1.2", Some("1.2.9")),
            ("^0.1.0", Some("0.1.5")),
            (">= 1, < 1.2.9 || 0.x", Some("v1.2.3")),
            ("0.1 - 1.2", Some("1.2.9")),
            (">=1.0.0-0", Some("2.0.0-rc.1")),
            (">1", None),
        ] {
            assert_eq!(
                select_version(&range.parse().unwrap(), candidates),
                expected,
                "{range}"
            );
        }
    }

    #[test]
    fn malformed_ranges_are_rejected() {
        for range in ["main", ">=", "1.2.3.4", "1 ||", "1 -", "1..2", "${VERSION}"] {
            assert!(range.parse::<VersionRange>().is_err(), "{range}");
        }
    }
}
