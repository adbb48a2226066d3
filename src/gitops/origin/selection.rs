//! Selects the scalar that sets an image, among those of all inputs.

use std::{cmp::Reverse, collections::HashMap, path::PathBuf};

use super::{Location, scalars::Scalar};
use crate::{image::ImageReference, workload::pod_spec::ContainerImage};

/// The keys beside a tag that name its repository, in descending precedence.
const REPOSITORY_KEYS: [&str; 4] = ["newName", "repository", "image", "name"];
/// The keys of the maps that define Flux variables.
const VARIABLE_KEYS: [&str; 3] = ["substitute", "data", "stringData"];

/// In ascending certainty.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It names the repository, and the tag is absent or set by a template.
    Repository,
    /// It has the tag, and no input says for which repository.
    Tag,
    Image,
}

/// `layers` is in descending precedence, and `id` is the workload's `kind/name`.
pub fn select_origin(
    layers: &[(PathBuf, Vec<Scalar>)],
    id: &str,
    image: &ContainerImage,
) -> Option<Location> {
    // Helm values merge across layers, so the first scalar at a path overrides the rest.
    let mut values: HashMap<&[String], &Scalar> = HashMap::new();
    for scalar in layers
        .iter()
        .flat_map(|(_, scalars)| scalars)
        .filter(|it| it.is_value)
    {
        values.entry(&scalar.keys).or_insert(scalar);
    }
    let mut candidates = Vec::new();
    for (index, (path, scalars)) in layers.iter().enumerate() {
        for scalar in scalars
            .iter()
            .filter(|it| !it.is_value || std::ptr::eq(values[&*it.keys], *it))
        {
            let find_sibling = |key: &str| {
                let keys = [
                    &scalar.keys[..scalar.keys.len().saturating_sub(1)],
                    &[key.to_owned()],
                ]
                .concat();
                match scalar.is_value {
                    true => values.get(&*keys).copied(),
                    false => scalars.iter().find(|it| *it.keys == keys),
                }
            };
            let evidence = classify_scalar(scalar, image, || {
                REPOSITORY_KEYS.into_iter().find_map(find_sibling)
            });
            candidates.extend(evidence.map(|evidence| (evidence, index, path, scalar)));
        }
    }
    // Several components can share one image, and their workloads are usually named after them.
    let is_named = |scalar: &Scalar| {
        scalar
            .keys
            .iter()
            .any(|key| id.ends_with(&format!("-{key}")))
    };
    let has_named_value = candidates
        .iter()
        .any(|(.., scalar)| scalar.is_value && is_named(scalar));
    let best = candidates
        .into_iter()
        .min_by_key(|(evidence, index, _, scalar)| {
            let is_other_component = has_named_value && scalar.is_value && !is_named(scalar);
            let has_container_name = scalar.keys.contains(&image.name);
            (
                Reverse(*evidence),
                is_other_component,
                Reverse(scalar.document_score),
                *index,
                !has_container_name,
            )
        });
    best.map(|(.., path, scalar)| {
        locate_variable(layers, &scalar.text, image)
            .unwrap_or_else(|| Location::new(path, scalar.line))
    })
}

/// Returns the definition of a Flux variable in `text` whose value is `image` or its tag.
fn locate_variable(
    layers: &[(PathBuf, Vec<Scalar>)],
    text: &str,
    image: &ContainerImage,
) -> Option<Location> {
    let is_delimiter = |character: char| !character.is_ascii_alphanumeric() && character != '_';
    let expressions = text.split("${").skip(1);
    let names = Vec::from_iter(expressions.filter_map(|it| it.split(is_delimiter).next()));
    let tag = ImageReference::parse(&image.image).tag;
    let is_definition = |scalar: &&Scalar| {
        matches!(&scalar.keys[..], [.., parent, name]
            if VARIABLE_KEYS.contains(&&**parent) && names.contains(&&**name))
            && (*scalar.text == *image.image || (!tag.is_empty() && *scalar.text == *tag))
    };
    layers.iter().find_map(|(path, scalars)| {
        Some(Location::new(
            path,
            scalars.iter().find(is_definition)?.line,
        ))
    })
}

fn classify_scalar<'s>(
    scalar: &Scalar,
    image: &ContainerImage,
    find_repository: impl FnOnce() -> Option<&'s Scalar>,
) -> Option<Evidence> {
    let (key, text) = (scalar.keys.last()?.to_lowercase(), &*scalar.text);
    let reference = ImageReference::parse(&image.image);
    let is_repository = |text: &str| {
        !text.is_empty()
            && (text.contains('$')
                || reference.name.ends_with(text)
                || reference.name.starts_with(text))
    };
    if key.ends_with("tag") && !text.is_empty() && (text == reference.tag || text.contains('$')) {
        return match find_repository() {
            Some(repository) => is_repository(&repository.text).then_some(Evidence::Image),
            None => Some(Evidence::Tag),
        };
    }
    // An overlay or a variable can change the name in a container, and leave its tag.
    let is_container = key == "image" && scalar.keys.contains(&image.name) && !scalar.is_value;
    let is_same_tag = ImageReference::parse(text).tag == reference.tag || text.contains('$');
    let has_image_key =
        key.ends_with("image") || key == "value" || scalar.keys.iter().any(|it| it == "images");
    if (is_container && is_same_tag)
        || (has_image_key && key != "name" && text.rsplit('=').next() == Some(&image.image))
    {
        return Some(Evidence::Image);
    }
    (["newname", "repository", "image"].contains(&&*key)
        && !text.contains('$')
        && is_repository(text))
    .then_some(Evidence::Repository)
}

#[cfg(test)]
mod tests {
    use super::{super::scalars::list_scalars, *};
    use crate::{workload::pod_spec::ImageSlot, yaml::parser::parse_documents};

    const DEFAULTS: &str = "\
api:
  image: {repository: acme/app, tag: latest}
worker:
  image: {repository: acme/app, tag: latest}
web:
  image: acme/web
  tag: '1.0'
cache:
  image: {repository: redis, tag: ''}
proxy:
  image: envoy:latest
";

    fn locate_image(overrides: &str, component: &str, image: &str) -> Option<String> {
        let layers = [("overrides", overrides), ("defaults", DEFAULTS)].map(|(name, text)| {
            let documents = parse_documents(text).unwrap();
            (
                name.into(),
                documents.iter().flat_map(list_scalars).collect(),
            )
        });
        let image = ContainerImage::new(ImageSlot::Container, "main", image);
        let location = select_origin(&layers, &format!("deployment/shop-{component}"), &image)?;
        Some(format!("{}:{}", location.path.display(), location.line))
    }

    #[test]
    fn components_that_share_an_image_each_get_their_own_line() {
        assert_eq!(
            locate_image("", "api", "acme/app:latest").unwrap(),
            "defaults:2"
        );
        assert_eq!(
            locate_image("", "worker", "acme/app:latest").unwrap(),
            "defaults:4"
        );
    }

    #[test]
    fn an_override_applies_only_to_its_own_component() {
        let overrides = "worker:\n  image: {tag: latest}\nweb:\n  tag: latest\n";
        assert_eq!(
            locate_image(overrides, "worker", "acme/app:latest").unwrap(),
            "overrides:2"
        );
        assert_eq!(
            locate_image(overrides, "web", "acme/web:latest").unwrap(),
            "overrides:4"
        );
        assert_eq!(
            locate_image(overrides, "api", "acme/app:latest").unwrap(),
            "defaults:2"
        );
        assert_eq!(
            locate_image(overrides, "proxy", "envoy:latest").unwrap(),
            "defaults:11"
        );
    }

    #[test]
    fn a_global_tag_wins_over_a_repository_without_a_tag() {
        assert_eq!(
            locate_image("global:\n  imageTag: latest", "cache", "redis:latest").unwrap(),
            "overrides:2"
        );
        assert_eq!(
            locate_image("", "cache", "redis:latest").unwrap(),
            "defaults:9"
        );
        assert_eq!(locate_image("", "other", "other:main"), None);
    }

    #[test]
    fn values_in_a_block_scalar_keep_their_line() {
        let config_map = "apiVersion: v1\ndata:\n  values.yaml: |\n    web:\n      tag: latest\n";
        assert_eq!(
            locate_image(config_map, "web", "acme/web:latest").unwrap(),
            "overrides:5"
        );
    }
}
