//! Records what each source last resolved to, for offline runs.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{FetchError, Fetcher, GitRevision, OciReference, ResolvedSource, SourceRef};

const RESOLUTION_BUCKET: &str = "resolutions";
/// Directory entries, keyed by content. The key of each starts with how it was extracted.
pub(super) const SOURCE_BUCKET: &str = "sources";
/// The name of a downloaded file in its directory entry.
pub(super) const FILE_NAME: &str = "file";

/// A resolved source whose content is in the cache.
#[derive(Clone)]
pub(super) struct Resolution {
    pub directory: PathBuf,
    pub record: Record,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    /// The key in [`SOURCE_BUCKET`].
    pub key: String,
    pub digest: String,
    pub version: String,
}

impl Resolution {
    pub fn into_source(self) -> ResolvedSource {
        ResolvedSource {
            path: self.directory,
            digest: Some(self.record.digest),
            version: self.record.version,
        }
    }
}

impl Fetcher {
    /// Returns the content for `record`, calling `populate` on a cache miss.
    pub(super) fn ensure_content(
        &self,
        record: Record,
        populate: impl FnOnce(&std::path::Path) -> Result<(), FetchError>,
    ) -> Result<Resolution, FetchError> {
        let directory = self
            .cache
            .ensure_directory(SOURCE_BUCKET, &record.key, populate)?;
        Ok(Resolution { directory, record })
    }

    pub(super) fn read_resolution(&self, source: &SourceRef) -> Option<Resolution> {
        let content = self
            .cache
            .read_entry(RESOLUTION_BUCKET, &self.format_resolution_key(source))?;
        let record: Record = serde_json::from_slice(&content).ok()?;
        let directory = self.cache.find_directory(SOURCE_BUCKET, &record.key)?;
        Some(Resolution { directory, record })
    }

    /// Also records the exact version, so that pinning a range to its result works offline.
    pub(super) fn write_resolution(
        &self,
        source: &SourceRef,
        record: &Record,
    ) -> Result<(), FetchError> {
        let content = serde_json::to_vec(record).expect("a record has only string fields");
        for source in [source]
            .into_iter()
            .chain(&pin_source(source, &record.version))
        {
            let key = self.format_resolution_key(source);
            if self.cache.read_entry(RESOLUTION_BUCKET, &key).as_ref() != Some(&content) {
                self.cache.write_entry(RESOLUTION_BUCKET, &key, &content)?;
            }
        }
        Ok(())
    }

    /// Includes the mirror, so a resolution is not reused after `mirrors` changes. The cache
    /// stores only a hash of the key.
    fn format_resolution_key(&self, source: &SourceRef) -> String {
        let mirror = match source {
            SourceRef::HelmChart {
                repository_url,
                chart,
                ..
            } => self.find_mirror(&format!("{repository_url}/{chart}")),
            SourceRef::Git { url, .. }
            | SourceRef::OciArtifact { url, .. }
            | SourceRef::HttpFile { url } => self.find_mirror(url),
        };
        format!("{source:?} {mirror:?}")
    }
}

/// Returns `source` with its range replaced by `resolved_version`, if that differs from `source`.
fn pin_source(source: &SourceRef, resolved_version: &str) -> Option<SourceRef> {
    let mut pinned = source.clone();
    match &mut pinned {
        SourceRef::HelmChart { version, .. } => *version = resolved_version.into(),
        SourceRef::OciArtifact {
            reference: reference @ OciReference::SemVer { .. },
            ..
        } => *reference = OciReference::Tag(resolved_version.into()),
        SourceRef::Git {
            revision: revision @ GitRevision::SemVer(_),
            ..
        } => *revision = GitRevision::Tag(resolved_version.into()),
        _ => {}
    }
    (pinned != *source).then_some(pinned)
}
