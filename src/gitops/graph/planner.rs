//! What a deployer can look up while its specs are built.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use super::{Root, ownership::RootState};
use crate::gitops::{
    RepositoryRequest,
    error::RenderError,
    json::ValueExt,
    manifests::{Resource, ResourceKind},
    paths::count_common_components,
    spec::{RenderSpec, Source},
    unit::{Destination, ResourceRef},
    unjudged::Cause,
};

/// The confidence of a plan whose references all resolve under its own root.
pub const EXACT: usize = usize::MAX;
const COPY_ANNOTATION: &str = "fluxcd.controlplane.io/copyFrom";

/// Each rendered resource with its root, by kind, namespace and name.
pub type ResourceIndex =
    HashMap<ResourceKind, BTreeMap<(String, String), Vec<(usize, ResourceRef)>>>;

/// One spec of a deployer.
pub struct Deployment {
    pub spec: RenderSpec,
    /// A `None` cluster is the deployer's own.
    pub destination: Destination,
}

pub struct Planner<'a> {
    pub request: &'a RepositoryRequest,
    pub deployer: &'a ResourceRef,
    pub(super) index: &'a ResourceIndex,
    pub(super) roots: &'a [Root],
    pub(super) states: &'a [RootState],
    pub(super) root: usize,
    /// The lowest proximity of the objects that were looked up, or 0 if one is missing. A plan with
    /// a lower confidence waits, because a closer object can still be rendered.
    pub(super) confidence: usize,
    pub(super) data_sources: Vec<ResourceRef>,
    pub(super) unjudged: Vec<(Cause, String)>,
}

impl<'a> Planner<'a> {
    pub fn get_namespace(&self) -> &'a str {
        self.get_resource_namespace(self.deployer)
    }

    pub fn get_resource_namespace(&self, resource: &'a ResourceRef) -> &'a str {
        resource.get_namespace(&self.request.default_namespace)
    }

    /// The repository that the root was found in.
    pub fn get_working_tree(&self) -> PathBuf {
        match &self.roots[self.root].spec.source {
            Source::Local(root) => root.clone(),
            _ => PathBuf::new(),
        }
    }

    /// Does not lower the confidence. For an object that has a known default.
    pub fn peek_resource(
        &self,
        kind: ResourceKind,
        namespace: &str,
        name: &str,
    ) -> Option<(usize, &'a ResourceRef)> {
        self.select_closest(
            self.index
                .get(&kind)?
                .get(&(namespace.to_owned(), name.to_owned()))?,
        )
    }

    pub fn find_resource(
        &mut self,
        kind: ResourceKind,
        namespace: &str,
        name: &str,
    ) -> Option<&'a ResourceRef> {
        let found = self.peek_resource(kind, namespace, name);
        self.confidence = self
            .confidence
            .min(found.map_or(0, |(proximity, _)| proximity));
        Some(found?.1)
    }

    pub fn require_resource(
        &mut self,
        kind: ResourceKind,
        namespace: &str,
        name: &str,
    ) -> Result<&'a ResourceRef, RenderError> {
        self.find_resource(kind, namespace, name)
            .ok_or_else(|| RenderError::MissingObject(kind.format_id(namespace, name)))
    }

    /// Returns the resources of `kind` that pass `predicate`, the closest first.
    pub fn list_resources(
        &mut self,
        kind: ResourceKind,
        predicate: impl Fn(&str, &Resource) -> bool,
    ) -> Vec<&'a ResourceRef> {
        let mut resources = Vec::new();
        for ((namespace, _), candidates) in self.index.get(&kind).into_iter().flatten() {
            let matching = candidates
                .iter()
                .filter(|(_, it)| predicate(namespace, it.get_resource()));
            resources.extend(self.select_closest(matching));
        }
        resources.sort_by_key(|(proximity, _)| std::cmp::Reverse(*proximity));
        // A later render can add to the list.
        self.confidence = self.confidence.min(usize::from(!resources.is_empty()));
        resources
            .into_iter()
            .map(|(_, resource)| resource)
            .collect()
    }

    /// Returns the entries of the ConfigMap or Secret that `reference` names. A missing object, unless
    /// it is optional, and an encrypted value that passes `is_used` are recorded as unknown.
    pub fn read_data(
        &mut self,
        reference: &serde_json::Value,
        is_used: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, String>, RenderError> {
        let kind = reference["kind"]
            .get_text()
            .parse::<ResourceKind>()
            .ok()
            .filter(|it| it.is_data());
        let kind = kind.ok_or_else(|| {
            RenderError::InvalidSpec(format!("{} is not ConfigMap or Secret", reference["kind"]))
        })?;
        let (mut namespace, mut name) = (self.get_namespace(), reference["name"].get_text());
        let mut found = self.find_resource(kind, namespace, name);
        let original = found.and_then(|it| {
            it.get_resource().object["metadata"]["annotations"][COPY_ANNOTATION]
                .get_text()
                .split_once('/')
        });
        if let Some(original) = original {
            (namespace, name) = original;
            found = self.find_resource(kind, namespace, name);
        }
        let mut is_unknown = found.is_none() && reference["optional"] != true;
        let mut data = BTreeMap::new();
        for (key, value) in found.iter().flat_map(|it| it.get_resource().iter_data()) {
            is_unknown |= value.is_none() && is_used(key);
            data.extend(value.map(|value| (key.clone(), value)));
        }
        if is_unknown {
            self.add_unknown_value(kind.format_id(namespace, name));
        }
        self.data_sources.splice(..0, found.cloned());
        Ok(data)
    }

    pub fn add_unknown_value(&mut self, name: String) {
        self.unjudged.push((Cause::UnknownValue, name));
    }

    pub fn has_unknown_value(&self) -> bool {
        self.unjudged
            .iter()
            .any(|(cause, _)| *cause == Cause::UnknownValue)
    }

    /// Records each field of `resource` that `known_fields` lacks. An entry is a path of keys below
    /// `spec`, in which `*` is each list element, and the names that are known there.
    pub fn check_fields(&mut self, resource: &ResourceRef, known_fields: &[(&str, &str)]) {
        for (path, names) in known_fields {
            let mut values = vec![&resource.get_resource().object["spec"]];
            for key in path.split('.').filter(|key| !key.is_empty()) {
                values = match key {
                    "*" => values.into_iter().flat_map(ValueExt::get_items).collect(),
                    _ => values.into_iter().map(|value| &value[key]).collect(),
                };
            }
            for (key, _) in values.into_iter().flat_map(ValueExt::iter_entries) {
                if !names.split_whitespace().any(|name| name == key) {
                    let id = resource.format_id(&self.request.default_namespace);
                    let field = ["spec", path, key].into_iter().filter(|it| !it.is_empty());
                    self.unjudged.push((
                        Cause::NotApplied,
                        format!("{id} ({})", Vec::from_iter(field).join(".")),
                    ));
                }
            }
        }
    }

    /// Without clusters in the settings, the directory layout tells which objects belong together.
    fn select_closest(
        &self,
        candidates: impl IntoIterator<Item = &'a (usize, ResourceRef)>,
    ) -> Option<(usize, &'a ResourceRef)> {
        let own_cluster = self.deployer.unit.get_cluster();
        let compute_proximity = |(root, resource): &'a (usize, ResourceRef)| {
            let is_other_cluster = own_cluster
                .zip(resource.unit.get_cluster())
                .is_some_and(|(own, other)| own != other);
            match (self.states[self.root], self.states[*root]) {
                _ if is_other_cluster => None,
                _ if *root == self.root => Some((EXACT, resource)),
                (_, RootState::Owned) => None,
                // Each bootstrap is a cluster of its own.
                (RootState::Bootstrap, RootState::Bootstrap) if own_cluster.is_none() => None,
                _ => Some((
                    1 + count_common_components(
                        &self.roots[self.root].file,
                        &self.roots[*root].file,
                    ),
                    resource,
                )),
            }
        };
        // On a tie the last one wins, which is the one that a deployer rendered from a bootstrap root.
        candidates
            .into_iter()
            .filter_map(compute_proximity)
            .max_by_key(|(proximity, _)| *proximity)
    }
}
