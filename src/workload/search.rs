//! Finds images in an untyped tree, so that custom kinds need no per-kind paths.

use super::pod_spec::{ContainerImage, ImageSlot};
use crate::{image::ImageReference, yaml::Node};

/// Lists whose items are containers, as in Tekton's kinds.
const STEP_LISTS: [&str; 2] = ["steps", "sidecars"];

/// One value of `image`, `image.reference` or `image.repository`.
pub struct ImageMatch<'n, 'a> {
    pub slot: ImageSlot,
    /// The container or volume name, or the path for `ImageSlot::Field`.
    pub name: String,
    pub image: &'n Node<'a>,
    /// The sibling `tag` or `version`. If set, only the operator can compose the full reference.
    pub tag: Option<&'n Node<'a>>,
    /// Whether `image` is only the `repository` of an `image` map, as in Helm values.
    pub is_repository: bool,
    /// Whether the match is in a list of containers or steps, where it is always a full reference.
    pub is_in_container: bool,
    /// The enclosing pod template.
    pub template: Option<&'n Node<'a>>,
}

impl ImageMatch<'_, '_> {
    pub fn is_full_reference(&self) -> bool {
        self.tag.is_none() && !self.is_repository
    }

    pub fn get_key(&self) -> (ImageSlot, &str, &str) {
        (self.slot, &self.name, self.image.text().trim())
    }

    pub fn to_container_image(&self) -> ContainerImage {
        ContainerImage {
            line: self.image.line,
            ..ContainerImage::new(self.slot, &self.name, self.image.text())
        }
    }
}

/// The images under `root`, excluding metadata and selectors. `name` is the first segment of each path.
pub fn find_images<'n, 'a>(name: &'n str, root: &'n Node<'a>) -> Vec<ImageMatch<'n, 'a>> {
    let mut search = ImageSearch {
        path: vec![name],
        image_matches: Vec::new(),
    };
    search.visit_node(root, None);
    search.image_matches
}

struct ImageSearch<'n, 'a> {
    /// The map keys from the root to the current node. List items add no segment.
    path: Vec<&'n str>,
    image_matches: Vec<ImageMatch<'n, 'a>>,
}

impl<'n, 'a> ImageSearch<'n, 'a> {
    fn visit_node(&mut self, node: &'n Node<'a>, template: Option<&'n Node<'a>>) {
        for entry in node.items() {
            self.visit_node(entry, template);
        }
        let is_template = !node["spec"]["containers"].items().is_empty();
        let template = if is_template { Some(node) } else { template };
        for (key, value) in node.entries() {
            if key == "image" {
                self.record_image(node, template);
            }
            if !value.is_leaf()
                && key != "metadata"
                && !key.ends_with("elector")
                && key != "matchLabels"
            {
                self.path.push(key);
                self.visit_node(value, template);
                self.path.pop();
            }
        }
    }

    /// `parent_map` has the key `image`.
    fn record_image(&mut self, parent_map: &'n Node<'a>, template: Option<&'n Node<'a>>) {
        let value = &parent_map["image"];
        let candidates = [
            (value, parent_map, false),
            (&value["reference"], value, false),
            (&value["repository"], value, true),
        ];
        let Some((image, parent, is_repository)) =
            candidates.into_iter().find(|(image, ..)| image.is_string())
        else {
            return;
        };
        let list_key = self.path.last().copied().unwrap_or_default();
        let slot = ImageSlot::from_list_key(list_key).unwrap_or(ImageSlot::Field);
        let name = match parent_map["name"].text() {
            name if slot != ImageSlot::Field => name.to_owned(),
            "" => format!("{}.image", self.path.join(".")),
            name => format!("{}[{name}].image", self.path.join(".")),
        };
        // Beside an image that has its own tag, `version` only describes it.
        let has_own_tag = !is_repository && !ImageReference::parse(image.text()).tag.is_empty();
        let tag = [&parent["tag"], &parent["version"]]
            .into_iter()
            .find(|tag| !tag.is_null() && !has_own_tag);
        let is_in_container = slot != ImageSlot::Field || STEP_LISTS.contains(&list_key);
        self.image_matches.push(ImageMatch {
            slot,
            name,
            image,
            tag,
            is_repository,
            is_in_container,
            template,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_images_outside_metadata_and_selectors() {
        let text = "
image: redis
exporter: {image: agent, tag: '1'}
cache: {image: 'cache:latest', version: '7'}
nodeSelector: {image: ubuntu}
model: {image: {reference: 'm:1'}}
jobs:
- template:
    metadata: {labels: {image: label}}
    spec: {containers: [{name: app, image: 'app:2'}]}
";
        let document = crate::yaml::parser::parse_documents(text)
            .unwrap()
            .remove(0);
        let matches = find_images("spec", &document);
        let summarize_match = |image_match: &ImageMatch| {
            (
                image_match.to_container_image().to_string(),
                image_match.is_full_reference(),
                image_match.template.is_some(),
            )
        };
        assert_eq!(
            matches.iter().map(summarize_match).collect::<Vec<_>>(),
            [
                ("field spec.image uses redis".into(), true, false),
                ("field spec.exporter.image uses agent".into(), false, false),
                (
                    "field spec.cache.image uses cache:latest".into(),
                    true,
                    false
                ),
                ("field spec.model.image uses m:1".into(), true, false),
                ("container app uses app:2".into(), true, true),
            ]
        );
    }
}
