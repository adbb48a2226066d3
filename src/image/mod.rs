//! Image references: floating tag detection and repository normalization.

use std::sync::LazyLock;

use regex::Regex;

use crate::util::text::quote_text;

/// Patterns of mutable tags, in which `*` matches any text. `latest` is always floating.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FloatingTags(pub Vec<String>);

impl FloatingTags {
    pub fn is_floating(&self, image: &str) -> bool {
        let image = image.trim();
        // Both are placeholders, replaced later by Istio's injector and OpenShift's image triggers respectively.
        if image == "auto" || image.is_empty() {
            return false;
        }
        let ImageReference { tag, digest, .. } = ImageReference::parse(image);
        digest.is_empty()
            && (tag.is_empty()
                || tag == "latest"
                || self.0.iter().any(|pattern| matches_tag(pattern, tag)))
    }
}

fn matches_tag(pattern: &str, tag: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == tag;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let infix = tag
        .strip_prefix(start)
        .and_then(|rest| rest.strip_suffix(end));
    let skip_past_part = |text, part| Some(str::split_once(text, part)?.1);
    infix
        .and_then(|infix| middle.split('*').try_fold(infix, skip_past_part))
        .is_some()
}

/// The components of an image reference. An absent component is empty.
pub struct ImageReference<'a> {
    pub name: &'a str,
    pub tag: &'a str,
    pub digest: &'a str,
}

impl<'a> ImageReference<'a> {
    pub fn parse(image: &'a str) -> Self {
        let (tagged, digest) = image.split_once('@').unwrap_or((image, ""));
        let (name, tag) = tagged
            .rsplit_once(':')
            .filter(|(_, tag)| !tag.contains('/'))
            .unwrap_or((tagged, ""));
        Self { name, tag, digest }
    }

    /// Returns the tag that a runtime pulls if there is no digest.
    pub fn get_effective_tag(&self) -> &'a str {
        if self.tag.is_empty() {
            "latest"
        } else {
            self.tag
        }
    }
}

/// Returns the repository of `image` as `HOST/PATH`.
pub fn qualify_repository(image: &str) -> String {
    match normalize_repository(image) {
        name if starts_with_host(&name) => name,
        name if name.contains('/') => format!("docker.io/{name}"),
        name => format!("docker.io/library/{name}"),
    }
}

/// The repository of `image` in its shortest form, so that equal repositories compare equal as strings.
pub fn normalize_repository(image: &str) -> String {
    let name = ImageReference::parse(image.trim())
        .name
        .to_ascii_lowercase();
    let hub_path = ["docker.io/", "index.docker.io/"]
        .iter()
        .find_map(|host| name.strip_prefix(host));
    let path = hub_path
        .filter(|path| !starts_with_host(path))
        .unwrap_or(&name);
    let short_path = path
        .strip_prefix("library/")
        .filter(|rest| !rest.contains('/'))
        .unwrap_or(path);
    if short_path.len() == name.len() {
        name
    } else {
        short_path.to_owned()
    }
}

/// Whether a container runtime can parse `image`, by the grammar of the distribution project.
pub fn is_valid_reference(image: &str) -> bool {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        let host = r"(?:[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(?::[0-9]+)?";
        let component = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
        let tag = "[a-zA-Z0-9_][a-zA-Z0-9_.-]*";
        let digest = "[a-zA-Z][a-zA-Z0-9+._-]*:[0-9a-fA-F]+";
        let pattern =
            format!("^(?:{host}/)?{component}(?:/{component})*(?::{tag})?(?:@{digest})?$");
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let ImageReference { tag, digest, .. } = ImageReference::parse(image);
    let has_valid_digest = digest
        .strip_prefix("sha256:")
        .is_none_or(|hex| hex.len() == 64);
    tag.len() <= 128 && has_valid_digest && REFERENCE.is_match(image)
}

fn starts_with_host(path: &str) -> bool {
    path.split_once('/')
        .is_some_and(|(first, _)| first == "localhost" || first.contains(['.', ':']))
}

/// Whether `text` is valid as a repository in a ledger entry: no tag, digest or ledger delimiter.
pub fn is_repository(text: &str) -> bool {
    ImageReference::parse(text).name == text
        && text.split('/').all(|part| !part.is_empty())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-/:[]".contains(c))
}

/// The text is neither an image tag nor a tag pattern.
#[derive(Debug, thiserror::Error)]
#[error("{} is not an image tag", quote_text(.0))]
pub struct InvalidTag(String);

/// Validates a tag or a tag pattern.
pub fn parse_tag(text: &str) -> Result<String, InvalidTag> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-*".contains(c);
    if (1..=128).contains(&text.len()) && text.chars().all(is_allowed) {
        return Ok(text.to_owned());
    }
    Err(InvalidTag(text.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcard_in_a_floating_tag_matches_any_text() {
        let is_floating =
            |pattern: &str, image| FloatingTags(vec![pattern.into()]).is_floating(image);
        assert!(
            is_floating("*-latest", "app:1-latest") && !is_floating("*-latest", "app:1-latest-2")
        );
        assert!(is_floating("a*b*c", "app:a.b.c") && !is_floating("ab*ba", "app:aba"));
        assert!(
            is_floating("*", "app:1.2")
                && !is_floating("*", "app:1.2@sha256:ab")
                && !is_floating("*", "auto")
        );
    }

    #[test]
    fn docker_hub_repositories_normalize_to_one_name() {
        for image in [
            "nginx:1",
            "library/nginx",
            "Docker.io/library/nginx@sha256:ab",
        ] {
            assert_eq!(normalize_repository(image), "nginx");
        }
        assert_eq!(
            normalize_repository("reg:5000/library/nginx"),
            "reg:5000/library/nginx"
        );
    }
}
