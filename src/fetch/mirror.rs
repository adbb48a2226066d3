//! Maps source URLs to mirrors by prefix.

use std::path::PathBuf;

use super::location::{Location, strip_git_suffix};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mirror {
    /// Without a scheme, it takes the scheme of the source.
    Url(String),
    Directory(PathBuf),
}

pub(super) struct MirrorMatch {
    /// The mirror with the rest of the URL appended.
    pub mirror: Mirror,
    /// Whether the prefix covers the whole path of the URL.
    pub is_exact: bool,
}

/// Applies the prefix with the most path segments. On a tie, a prefix with a scheme wins.
pub(super) fn match_mirror(mirrors: &[(String, Mirror)], url: &str) -> Option<MirrorMatch> {
    let location = Location::parse_url(url);
    let (prefix, mirror) = mirrors
        .iter()
        .map(|(prefix, mirror)| (Location::parse_url(prefix), mirror))
        .filter(|(prefix, _)| is_prefix(prefix, &location))
        .max_by_key(|(prefix, _)| {
            (
                prefix.segments.len(),
                prefix.scheme == location.scheme,
                prefix.scheme.is_some(),
            )
        })?;
    let rest = &location.segments[prefix.segments.len()..];
    let mirror = match mirror {
        Mirror::Directory(directory) => Mirror::Directory(
            rest.iter()
                .fold(directory.clone(), |path, it| path.join(it)),
        ),
        Mirror::Url(base) => Mirror::Url(build_mirror_url(base, rest, &location)),
    };
    Some(MirrorMatch {
        mirror,
        is_exact: rest.is_empty(),
    })
}

/// All schemes but `oci` are interchangeable, because a git repository has several URLs.
fn is_prefix(prefix: &Location, location: &Location) -> bool {
    let mut segment_pairs = prefix.segments.iter().zip(&location.segments);
    (prefix.scheme.is_none() || prefix.is_oci() == location.is_oci())
        && prefix.format_normalized_host() == location.format_normalized_host()
        && prefix.segments.len() <= location.segments.len()
        && segment_pairs.all(|(left, right)| strip_git_suffix(left) == strip_git_suffix(right))
}

/// The source's password and query are dropped: either can be a credential for the original host.
fn build_mirror_url(base: &str, rest: &[&str], source: &Location) -> String {
    let scheme = match (
        Location::parse_url(base).scheme,
        source.scheme,
        source.user_info,
    ) {
        (None, Some("ssh"), Some(user)) if !user.contains(':') => format!("ssh://{user}@"),
        (None, Some(scheme), _) => format!("{scheme}://"),
        _ => String::new(),
    };
    let path: String = rest.iter().flat_map(|segment| ["/", segment]).collect();
    format!("{scheme}{}{path}", base.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_matches_at_a_path_boundary() {
        let to_url = |url: &str| Mirror::Url(url.into());
        let to_directory = |path: &str| Mirror::Directory(path.into());
        let mirrors = [
            ("https://a.example/team/app".into(), to_directory("/app")),
            ("a.example/".into(), to_url("b.example/a/")),
        ];
        for (url, expected) in [
            ("git@a.example:team/app.git", Some(to_directory("/app"))),
            ("https://a.example/team/app/x", Some(to_directory("/app/x"))),
            (
                "https://u:p@a.example/team/apps?token=1",
                Some(to_url("https://b.example/a/team/apps")),
            ),
            (
                "oci://a.example/team/app",
                Some(to_url("oci://b.example/a/team/app")),
            ),
            (
                "git@a.example:x.git",
                Some(to_url("ssh://git@b.example/a/x.git")),
            ),
            (
                "https://a.example/team/app/../../../x",
                Some(to_url("https://b.example/a/x")),
            ),
            ("https://a.example.test/team/app", None),
            ("https://a.example:8443/team/app", None),
        ] {
            assert_eq!(
                match_mirror(&mirrors, url).map(|it| it.mirror),
                expected,
                "{url}"
            );
        }
    }
}
