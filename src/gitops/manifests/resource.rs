//! The objects that deploy other manifests, and those that they refer to.

use serde_json::Value;
use strum::{EnumString, IntoStaticStr};

use crate::gitops::json::ValueExt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
pub enum ResourceKind {
    Kustomization,
    HelmRelease,
    GitRepository,
    #[strum(serialize = "OCIRepository")]
    OciRepository,
    HelmRepository,
    HelmChart,
    ArtifactGenerator,
    ResourceSet,
    ResourceSetInputProvider,
    FluxInstance,
    Application,
    ApplicationSet,
    ConfigMap,
    Secret,
}

#[derive(Debug, Clone)]
pub struct Resource {
    pub kind: ResourceKind,
    /// In the stream that it was read from.
    pub line: u32,
    pub object: Value,
}

impl ResourceKind {
    pub fn from_group_and_name(group: &str, name: &str) -> Option<Self> {
        name.parse::<Self>()
            .ok()
            .filter(|kind| kind.get_group() == group)
    }

    fn get_group(self) -> &'static str {
        match self {
            Self::Kustomization => "kustomize.toolkit.fluxcd.io",
            Self::HelmRelease => "helm.toolkit.fluxcd.io",
            Self::GitRepository | Self::OciRepository | Self::HelmRepository | Self::HelmChart => {
                "source.toolkit.fluxcd.io"
            }
            Self::ArtifactGenerator => "source.extensions.fluxcd.io",
            Self::ResourceSet | Self::ResourceSetInputProvider | Self::FluxInstance => {
                "fluxcd.controlplane.io"
            }
            Self::Application | Self::ApplicationSet => "argoproj.io",
            Self::ConfigMap | Self::Secret => "",
        }
    }

    pub fn is_deployer(self) -> bool {
        use ResourceKind::*;
        matches!(
            self,
            Kustomization | HelmRelease | ResourceSet | FluxInstance | Application | ApplicationSet
        )
    }

    pub fn is_data(self) -> bool {
        matches!(self, Self::ConfigMap | Self::Secret)
    }

    /// Formats `NAMESPACE/KIND/NAME`, as for a workload.
    pub fn format_id(self, namespace: &str, name: &str) -> String {
        format!("{namespace}/{}/{name}", <&str>::from(self).to_lowercase())
    }
}

impl Resource {
    pub fn get_name(&self) -> &str {
        self.object["metadata"]["name"].get_text()
    }

    pub fn get_namespace(&self) -> &str {
        self.object["metadata"]["namespace"].get_text()
    }

    /// Returns each entry of a ConfigMap or Secret. A value is `None` if it is encrypted.
    pub fn iter_data(&self) -> impl Iterator<Item = (&String, Option<String>)> {
        use base64::{Engine, prelude::BASE64_STANDARD};

        let fields = ["data", "stringData"].into_iter();
        fields.flat_map(move |field| {
            self.object[field].iter_entries().map(move |(key, value)| {
                let text = Some(value.format_scalar()).filter(|text| !text.starts_with("ENC["));
                let decode = |text: String| {
                    let bytes = BASE64_STANDARD
                        .decode(text.replace(char::is_whitespace, ""))
                        .ok()?;
                    Some(String::from_utf8_lossy(&bytes).into_owned())
                };
                match (self.kind, field) {
                    (ResourceKind::Secret, "data") => (key, text.and_then(decode)),
                    _ => (key, text),
                }
            })
        })
    }
}
