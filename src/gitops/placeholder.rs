//! Text in a manifest that a later step replaces.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
};

use super::flux::substitute::substitute_variables;
use crate::image::{FloatingTags, ImageReference, normalize_repository};

/// Replaces each variable that has a default, as in `${NAME:=x}`, by that default.
pub fn apply_defaults(text: &str) -> Cow<'_, str> {
    substitute_variables(text, &BTreeMap::new())
}

/// Whether an image is neither floating nor pinned yet. `built` holds the repositories that Skaffold builds.
pub fn is_unresolved(image: &str, built: &HashSet<String>, tags: &FloatingTags) -> bool {
    let ImageReference { name, tag, .. } = ImageReference::parse(image);
    let last_part = name.rsplit('/').next().unwrap_or(name);
    let is_uppercase_placeholder =
        last_part.contains(char::is_uppercase) && !last_part.contains(char::is_lowercase);
    let is_placeholder = has_placeholder(image)
        || is_uppercase_placeholder
        || image.starts_with("ko://")
        || image.starts_with("ENC[")
        || (!built.is_empty() && built.contains(&normalize_repository(image)));
    let shows_floating_tag = !tag.is_empty()
        && !has_placeholder(tag)
        && !image.starts_with("ENC[")
        && tags.is_floating(image);
    is_placeholder && !shows_floating_tag
}

pub fn has_placeholder(text: &str) -> bool {
    let is_enclosed = |part: &str| {
        [('<', '>'), ('{', '}'), ('%', '%')]
            .iter()
            .any(|(open, close)| part.starts_with(*open) && part.ends_with(*close))
    };
    text.contains('$') || text.contains("{{") || text.split(['/', ':']).any(is_enclosed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_is_unresolved_unless_a_floating_tag_is_written() {
        let built = HashSet::from(["cart".to_owned()]);
        let unresolved = |image| is_unresolved(image, &built, &FloatingTags::default());
        for image in [
            "${IMAGE}",
            "app:$(TAG)",
            "{{ .Image }}",
            "ko://example/app",
            "cart",
            "APP_IMAGE",
            "app:<TAG>",
            "ENC[AES,data:x]",
        ] {
            assert!(unresolved(image), "{image}");
        }
        for image in ["${REGISTRY}/app:latest", "cart:latest", "app", "app:V1"] {
            assert!(!unresolved(image), "{image}");
        }
    }
}
