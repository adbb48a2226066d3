//! Proposes the keys of a chart that may set an image, and where in a release to write them.

use std::path::Path;

use serde_json::Value;

use super::{
    candidates::{
        Candidate, FileValue, MAX_SITE_COUNT, Proposer, is_chart_file, list_argo_sources,
    },
    sites::{Query, Role, Site, SiteIndex, iter_keys},
};
use crate::{
    gitops::{Target, Unit, manifests::ResourceKind},
    yaml::{
        edit::{Edit, Segment},
        parse_json_value,
    },
};

const MAX_ROOT_COUNT: usize = 3;
/// The document index and the `values` key, which precede each path in the merged values.
const PATH_PREFIX_LENGTH: usize = 2;

/// Keys of one map, each with its new value.
type Assignments = Vec<(String, String)>;

#[derive(Default)]
pub struct ValueCandidates {
    /// These replace a tag that the release's own values have.
    pub replacements: Vec<Candidate>,
    /// These add a key to the release's values, or edit the chart's defaults.
    pub additions: Vec<Candidate>,
}

/// One map of the merged values that may describe the image.
#[derive(PartialEq)]
struct ImageMap<'s> {
    path: &'s [Segment],
    /// The ways to write the pin. The first sets only the tag.
    alternatives: Vec<Assignments>,
    /// Its `registry` and `repository`, if they spell the image's name. Renovate reads a tag only beside them.
    name_keys: Assignments,
}

impl Proposer<'_> {
    /// `values` has the sites of the release's merged values, and `specs` are those of its deployer.
    pub(super) fn list_value_candidates(
        &self,
        unit: &Unit,
        specs: &[FileValue],
        values: &SiteIndex,
        query: &Query,
    ) -> ValueCandidates {
        // Helm replaces a list as a whole, and copies `global` into each subchart.
        let is_assignable = |site: &Site| {
            let keys = Vec::from_iter(iter_keys(&site.path));
            keys.len() + 1 == site.path.len() && !keys.iter().skip(2).any(|it| *it == "global")
        };
        let mut matches = Vec::from_iter(
            values
                .iter_matches(query, is_assignable)
                .map(|(site, role)| ((), site, role)),
        );
        query.rank_matches(&mut matches);
        let mut maps = Vec::new();
        for (_, site, role) in matches {
            let map = ImageMap {
                path: &site.path[PATH_PREFIX_LENGTH..site.path.len() - 1],
                alternatives: list_assignments(site, role, query),
                name_keys: list_name_keys(site, query),
            };
            if !map.alternatives.is_empty() && !maps.contains(&map) && maps.len() < MAX_SITE_COUNT {
                maps.push(map);
            }
        }
        let mut candidates = ValueCandidates::default();
        let own_roots = self.list_value_roots(unit, specs);
        for map in &maps {
            let mut roots = Vec::from_iter(&own_roots);
            roots.sort_by_key(|root| map.find_value(root).is_null());
            for root in roots.into_iter().take(MAX_ROOT_COUNT) {
                let mut own_candidates = map.list_candidates(root, query).into_iter();
                let has_tag = map.find_value(root)[&map.alternatives[0][0].0] == query.old.tag;
                if has_tag {
                    candidates.replacements.extend(own_candidates.next());
                }
                candidates.additions.extend(own_candidates);
            }
        }
        if let Some(root) = self.find_chart_root(unit) {
            candidates.additions.extend(
                maps.iter()
                    .flat_map(|map| map.list_candidates(&root, query)),
            );
        }
        candidates
    }

    /// Returns the release's inline values and value files. Inline values that do not exist yet are last.
    fn list_value_roots(&self, unit: &Unit, specs: &[FileValue]) -> Vec<FileValue> {
        let inline_roots: Vec<_> = match unit.deployer.as_ref().map(|it| it.get_resource().kind) {
            Some(ResourceKind::HelmRelease) => {
                specs.iter().map(|it| it.get_child("values")).collect()
            }
            _ => specs
                .iter()
                .flat_map(list_argo_sources)
                .map(|it| find_argo_root(&it.get_child("helm")))
                .collect(),
        };
        let is_values_file = |file: &&Path| {
            !is_chart_file(file)
                && !file
                    .file_name()
                    .is_some_and(|it| it.as_encoded_bytes().starts_with(b".argocd-source"))
        };
        let files = unit.list_files().into_iter().filter(is_values_file);
        let (missing, mut roots): (Vec<_>, Vec<_>) =
            inline_roots.into_iter().partition(|it| it.value.is_null());
        roots.extend(
            files
                .filter_map(|file| self.read_document(file, 0))
                .chain(missing),
        );
        roots
    }

    fn find_chart_root(&self, unit: &Unit) -> Option<FileValue> {
        let Target::Chart(Some(directory)) = unit.get_target() else {
            return None;
        };
        let file = directory.join("values.yaml");
        self.read_document(&file, 0)
            .filter(|_| unit.list_files().contains(&&*file))
    }
}

impl ImageMap<'_> {
    fn find_value<'r>(&self, root: &'r FileValue) -> &'r Value {
        iter_keys(self.path).fold(&root.value, |parent, key| &parent[key])
    }

    fn list_candidates(&self, root: &FileValue, query: &Query) -> Vec<Candidate> {
        let missing_keys = self
            .name_keys
            .iter()
            .filter(|(key, _)| self.find_value(root)[key].is_null());
        let mut alternatives = self.alternatives.clone();
        // With a separate digest key, Renovate would update the tag and leave the digest.
        alternatives[0].extend(missing_keys.cloned());
        Vec::from_iter(
            alternatives
                .iter()
                .map(|it| build_candidate(root, self.path, it, query)),
        )
    }
}

fn list_name_keys(site: &Site, query: &Query) -> Assignments {
    let find_key = |name: &str| {
        site.siblings
            .iter()
            .find(|(key, text)| key == name && !text.is_empty())
            .cloned()
    };
    let keys = Vec::from_iter(["registry", "repository"].into_iter().filter_map(find_key));
    let name = Vec::from_iter(keys.iter().map(|(_, text)| text.as_str())).join("/");
    if name == query.old.name {
        keys
    } else {
        Vec::new()
    }
}

/// Argo CD ignores `values` if there is a `valuesObject`.
fn find_argo_root(helm: &FileValue) -> FileValue {
    match helm.value["values"]
        .as_str()
        .filter(|_| helm.value["valuesObject"].is_null())
    {
        Some(text) => helm
            .get_child("values")
            .build_child(Segment::Embedded, &Value::Null)
            .build_child(
                Segment::Index(0),
                &parse_json_value(text).unwrap_or_default(),
            ),
        None => helm.get_child("valuesObject"),
    }
}

/// Returns the ways to write the pin beside `site`. `tag: TAG@DIGEST` is first, because Renovate updates both parts.
fn list_assignments(site: &Site, role: Role, query: &Query) -> Vec<Assignments> {
    let tag_key = match role {
        Role::Repository => match site
            .find_sibling(&["tag"])
            .or(site.find_sibling(&["version"]))
        {
            Some((key, text)) if text.is_empty() || text == query.old.tag => key,
            None if site.get_key() != "name" || site.find_sibling(&["registry"]).is_some() => "tag",
            _ => return Vec::new(),
        },
        _ => site.get_key(),
    };
    let value = query
        .rewrite_site(site, role)
        .unwrap_or_else(|| query.format_version());
    let mut alternatives = vec![vec![(tag_key.to_owned(), value)]];
    if let Some((digest_key, _)) = site.find_sibling(&["digest", "sha"]) {
        let digest = query.new.digest;
        let spellings =
            [digest, digest.trim_prefix("sha256:")].map(|it| (digest_key.clone(), it.to_owned()));
        if query.new.tag != query.old.tag && role != Role::Reference {
            let tag = (tag_key.to_owned(), query.new.tag.to_owned());
            alternatives.extend(spellings.iter().map(|it| vec![tag.clone(), it.clone()]));
        }
        alternatives.extend(spellings.map(|it| vec![it]));
    }
    alternatives
}

fn build_candidate(
    root: &FileValue,
    parent_path: &[Segment],
    assignments: &Assignments,
    query: &Query,
) -> Candidate {
    let edits = assignments.iter().map(|(key, value)| Edit {
        path: [&root.path, parent_path, &[key.as_str().into()]].concat(),
        value: value.as_str().into(),
    });
    Candidate {
        file: root.file.clone(),
        edits: edits.collect(),
        digest: query.new.digest.to_owned(),
    }
}
