//! Resolves OCI artifacts and OCI Helm charts, and extracts one layer.

use regex::Regex;

use super::{
    FetchError, Fetcher, OciReference,
    archive::{Layout, extract_archive},
    download::MAX_DOWNLOAD_BYTES,
    parse_tag_version, parse_version,
    resolution::{Record, Resolution},
    select_version,
};
use crate::registry::{Descriptor, RegistryError, Repository, validate_digest};

/// Matches each type of tar archive, compressed or not.
pub const ANY_TAR_MEDIA_TYPE: &str = "*/*.tar";
const CHART_MEDIA_TYPE: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
/// Helm used this type before 3.7.
const LEGACY_CHART_MEDIA_TYPE: &str = "application/tar+gzip";

impl Fetcher {
    pub(super) fn fetch_artifact(
        &self,
        repository: &Repository,
        reference: &OciReference,
        media_type: Option<&str>,
    ) -> Result<Resolution, FetchError> {
        let is_chart = media_type == Some(CHART_MEDIA_TYPE);
        let version = match reference {
            OciReference::Digest(digest) => {
                return self.fetch_layer(repository, digest, digest, media_type);
            }
            OciReference::Tag(tag) => tag.clone(),
            OciReference::Name(name) => {
                let tag = OciReference::Tag(name.clone());
                let range = name.parse().ok().filter(|_| parse_version(name).is_none());
                let is_valid_tag = name
                    .chars()
                    .all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
                let Some(range) = range else {
                    return self.fetch_artifact(repository, &tag, media_type);
                };
                match is_valid_tag.then(|| self.fetch_artifact(repository, &tag, media_type)) {
                    None | Some(Err(FetchError::NotFound { .. })) => {}
                    Some(result) => return result,
                }
                let tags = self.registry.list_tags(repository)?;
                let versions = Vec::from_iter(tags.iter().map(|it| it.replace('_', "+")));
                select_version(&range, versions.iter().map(String::as_str))
                    .ok_or_else(|| {
                        create_not_found(repository, format!("tag that matches {name:?}"))
                    })?
                    .to_owned()
            }
            OciReference::SemVer { range, filter } => {
                self.select_tag(repository, range, filter.as_deref(), is_chart)?
            }
        };
        // A tag cannot contain `+`, so Helm stores it as `_`.
        let digest = match self
            .registry
            .resolve_tag(repository, &version.replace('+', "_"))
        {
            Err(RegistryError::Http(error)) if error.is_not_found() => {
                return Err(create_not_found(repository, format!("tag {version:?}")));
            }
            result => result?,
        };
        self.fetch_layer(repository, &digest, &version, media_type)
    }

    /// An exact `version` is tried as a tag first, which avoids listing the tags.
    pub(super) fn fetch_oci_chart(
        &self,
        repository: &Repository,
        version: &str,
    ) -> Result<Resolution, FetchError> {
        let fetch_chart =
            |reference| self.fetch_artifact(repository, &reference, Some(CHART_MEDIA_TYPE));
        if parse_tag_version(version).is_some() {
            match fetch_chart(OciReference::Tag(version.into())) {
                Err(FetchError::NotFound { .. }) => {}
                result => return result,
            }
        }
        fetch_chart(OciReference::SemVer {
            range: version.into(),
            filter: None,
        })
    }

    fn select_tag(
        &self,
        repository: &Repository,
        range: &str,
        filter: Option<&str>,
        is_chart: bool,
    ) -> Result<String, FetchError> {
        let parsed_range = range.parse()?;
        let filter = filter.map(Regex::new).transpose()?;
        let tags = self.registry.list_tags(repository)?;
        let versions: Vec<_> = tags
            .iter()
            .filter(|tag| filter.as_ref().is_none_or(|filter| filter.is_match(tag)))
            .map(|tag| {
                if is_chart {
                    tag.replace('_', "+")
                } else {
                    tag.clone()
                }
            })
            .filter(|version| parse_tag_version(version).is_some())
            .collect();
        select_version(&parsed_range, versions.iter().map(String::as_str))
            .map(Into::into)
            .ok_or_else(|| create_not_found(repository, format!("tag that matches {range:?}")))
    }

    fn fetch_layer(
        &self,
        repository: &Repository,
        digest: &str,
        version: &str,
        media_type: Option<&str>,
    ) -> Result<Resolution, FetchError> {
        validate_digest(digest)?;
        let record = Record {
            key: format!("layer {digest} {}", media_type.unwrap_or_default()),
            digest: digest.into(),
            version: version.into(),
        };
        self.ensure_content(record, |directory| {
            let layer = self.find_layer(repository, digest, media_type)?;
            let content =
                self.registry
                    .fetch_blob(repository, &layer.digest, MAX_DOWNLOAD_BYTES)?;
            let is_chart = [media_type, Some(&layer.media_type)].contains(&Some(CHART_MEDIA_TYPE));
            let layout = if is_chart {
                Layout::Chart
            } else {
                Layout::Tree
            };
            Ok(extract_archive(&content, directory, layout)?)
        })
    }

    fn find_layer(
        &self,
        repository: &Repository,
        digest: &str,
        media_type: Option<&str>,
    ) -> Result<Descriptor, FetchError> {
        let mut manifest = self.registry.fetch_manifest(repository, digest)?;
        if let Some(child) = manifest.manifests.iter().flatten().next() {
            manifest = self.registry.fetch_manifest(repository, &child.digest)?;
        }
        let is_selected = |layer: &Descriptor| match media_type {
            Some(CHART_MEDIA_TYPE) if layer.media_type == LEGACY_CHART_MEDIA_TYPE => true,
            Some(ANY_TAR_MEDIA_TYPE) => ["tar", "tar+gzip", "tar.gzip"]
                .iter()
                .any(|it| layer.media_type.ends_with(it)),
            _ => media_type.is_none_or(|it| it == layer.media_type),
        };
        manifest
            .layers
            .into_iter()
            .flatten()
            .find(is_selected)
            .ok_or_else(|| {
                let condition = media_type
                    .map(|it| format!(" of type {it}"))
                    .unwrap_or_default();
                create_not_found(repository, format!("layer{condition} in {digest}"))
            })
    }
}

fn create_not_found(repository: &Repository, item: String) -> FetchError {
    FetchError::NotFound {
        location: format!("oci://{repository}"),
        item,
    }
}
