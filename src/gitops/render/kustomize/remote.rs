//! Parses the URL of a remote kustomize resource.

use std::path::Path;

use crate::{fetch::GitRevision, gitops::walk::has_manifest_extension};

const GIT_HOSTS: [&str; 3] = ["github.com/", "gitlab.com/", "bitbucket.org/"];

#[derive(Debug, PartialEq)]
pub enum RemoteResource {
    File,
    Git {
        url: String,
        revision: GitRevision,
        path: String,
    },
}

/// Returns `None` for a local path.
pub fn parse_remote_resource(entry: &str) -> Option<RemoteResource> {
    let (location, query) = entry.split_once('?').unwrap_or((entry, ""));
    let mut location = location.trim_prefix("git::").to_owned();
    if location.starts_with("github.com/") || location.starts_with("github.com:") {
        location.replace_range(.."github.com/".len(), "https://github.com/");
    }
    let path_start = match location.split_once("://") {
        Some((scheme, rest)) => scheme.len() + 3 + rest.find('/')? + 1,
        None => {
            location
                .find(':')
                .filter(|index| location[..*index].contains('@'))?
                + 1
        }
    };
    let (host, path) = location.split_at(path_start);
    let mut parameters = query.split('&').filter_map(|it| it.split_once('='));
    let revision = parameters.find(|(name, _)| ["ref", "version"].contains(name));
    let after_segments = |start: usize, count: usize| {
        let separator = path[start..].match_indices('/').nth(count - 1);
        separator.map_or(path.len(), |(index, _)| start + index)
    };
    let repository_end = (path.find("_git/").map(|index| after_segments(index, 2)))
        .or(path.find("//"))
        .or(format!("{path}/")
            .find(".git/")
            .map(|index| index + ".git".len()));
    let has_git_syntax = repository_end.is_some()
        || revision.is_some()
        || GIT_HOSTS.iter().any(|it| host.ends_with(it));
    if host.starts_with("http") && (!has_git_syntax || has_manifest_extension(Path::new(path))) {
        return Some(RemoteResource::File);
    }
    let (repository, path) = path.split_at(repository_end.unwrap_or_else(|| after_segments(0, 2)));
    let decode = |text| {
        percent_encoding::percent_decode_str(text)
            .decode_utf8_lossy()
            .into_owned()
    };
    Some(RemoteResource::Git {
        url: format!("{host}{repository}"),
        revision: match revision {
            None | Some((_, "HEAD" | "")) => GitRevision::DefaultBranch,
            Some((_, name)) => GitRevision::Name(decode(name)),
        },
        path: path.trim_start_matches('/').to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_url_is_split_into_repository_path_and_revision() {
        for (entry, url) in [
            (
                "https://git.example/a/b/c//deploy/base?ref=v1&timeout=9",
                "https://git.example/a/b/c",
            ),
            (
                "https://git.example/a.git/deploy/base?version=v1",
                "https://git.example/a.git",
            ),
            (
                "github.com/a/b/deploy/base?ref=v1",
                "https://github.com/a/b",
            ),
            (
                "git@git.example:a/b/deploy/base?ref=v1",
                "git@git.example:a/b",
            ),
            (
                "https://git.example/a/b/_git/c/deploy/base?ref=v1",
                "https://git.example/a/b/_git/c",
            ),
        ] {
            let expected = RemoteResource::Git {
                url: url.to_owned(),
                revision: GitRevision::Name("v1".to_owned()),
                path: "deploy/base".to_owned(),
            };
            assert_eq!(parse_remote_resource(entry), Some(expected), "{entry}");
        }
    }

    #[test]
    fn a_manifest_url_is_a_file_and_a_path_is_local() {
        let url = "https://github.com/a/b/releases/download/v1/install.yaml";
        assert_eq!(parse_remote_resource(url), Some(RemoteResource::File));
        assert_eq!(parse_remote_resource("../base/web@2.yaml"), None);
    }
}
