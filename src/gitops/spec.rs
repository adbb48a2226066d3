//! Describes one render completely, so that equal specs share one result.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::Value;

use super::{
    argocd::{ApplicationSource, application_set::Cluster},
    json::ValueExt,
};
use crate::fetch::{GitRevision, SourceRef};

/// A tree of files.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Source {
    /// The root of a working tree.
    Local(PathBuf),
    /// A repository that can turn out to be the one at `working_tree`.
    Git {
        url: String,
        revision: GitRevision,
        working_tree: PathBuf,
        /// Flux is bootstrapped from it, so it is that repository whatever its URL.
        is_bootstrap: bool,
    },
    Fetched(SourceRef),
    /// `source` without what `.sourceignore` files and the `ignore` patterns match.
    Filtered {
        source: Box<Source>,
        ignore: String,
    },
    /// The result of ArtifactGenerator copy operations on sources with aliases.
    Artifact {
        sources: Vec<(String, Source)>,
        operations: Vec<Value>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RenderSpec {
    pub source: Source,
    /// Relative to the root of `source`, or absolute.
    pub path: PathBuf,
    pub renderer: Renderer,
    pub capabilities: Capabilities,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Renderer {
    Stdin,
    File {
        /// Found in a directory, so it need not be a manifest.
        is_discovered: bool,
    },
    Directory(Box<DirectoryOptions>),
    Kustomize(Box<KustomizeOptions>),
    Helm(Box<HelmOptions>),
    /// The program and arguments of an entry in `manifests.commands`.
    Command(Vec<String>),
    /// Manifests that a deployer generates from its own spec.
    Text {
        manifests: String,
        patches: Vec<Value>,
    },
    /// The renderer depends on the files in the source.
    Application(Box<ApplicationSource>),
    ApplicationSet(Box<(Value, Vec<Cluster>)>),
}

/// What a chart can ask about the cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Capabilities {
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct DirectoryOptions {
    pub is_recursive: bool,
    pub include_glob: String,
    pub exclude_glob: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct KustomizeOptions {
    /// Kustomization fields that the deployer merges into the file before the build.
    pub edits: Value,
    /// Entries of `images`, applied as `kustomize edit set image` does.
    pub image_overrides: Vec<Value>,
    /// As in Flux: a missing kustomization is generated, and the spec owns its whole directory.
    pub is_flux: bool,
    pub ignores_missing_components: bool,
    /// Substituted in the output. With `None`, the output is unchanged.
    pub variables: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct HelmOptions {
    pub release: String,
    pub namespace: String,
    /// Merged to replace the chart's `values.yaml`. Relative to the root of the source.
    pub default_values_files: Vec<String>,
    pub ignores_missing_files: bool,
    /// In ascending precedence.
    pub values: Vec<ValuesLayer>,
    /// Further arguments for `helm template`, each as `--FLAG=VALUE`.
    pub arguments: Vec<String>,
    /// Kustomization fields, applied to the output in order.
    pub post_renderers: Vec<Value>,
    pub post_renders_hooks: bool,
    /// The hook events that the deployer never runs. `None` if no deployer is known.
    pub skipped_hooks: Option<Vec<&'static str>>,
    /// Whether the deployer also renders the chart as an upgrade.
    pub renders_upgrade: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ValuesLayer {
    Inline(String),
    File {
        source: Source,
        /// Relative to the root of `source`, or absolute.
        path: PathBuf,
        /// Sets this key to the file's content, as `--set-file` does.
        key: Option<String>,
    },
}

impl Capabilities {
    /// Applies the `kubeVersion` and `apiVersions` fields of `options`.
    pub fn apply_overrides(&mut self, options: &Value) {
        if let Some(version) = options["kubeVersion"].find_text() {
            self.kube_version = Some(version.to_owned());
        }
        self.api_versions
            .extend(options["apiVersions"].list_strings());
    }
}

impl RenderSpec {
    pub fn new(source: Source, path: impl Into<PathBuf>, renderer: Renderer) -> Self {
        Self {
            source,
            path: path.into(),
            renderer,
            capabilities: Capabilities::default(),
        }
    }
}
