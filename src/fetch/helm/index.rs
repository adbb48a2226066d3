//! Parses a Helm repository's `index.yaml`, and converts it to a compact form for the cache.

use std::{borrow::Cow, collections::BTreeMap, error::Error, io::Read, sync::Arc};

use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::fetch::{
    FetchError, archive::GZIP_MAGIC, download::MAX_DOWNLOAD_BYTES,
    version_range::select_chart_version,
};

#[derive(Deserialize)]
struct IndexFile {
    entries: Option<BTreeMap<String, Option<Vec<Option<IndexEntry>>>>>,
}

#[derive(Deserialize)]
struct IndexEntry {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

/// One version of a chart.
#[derive(Serialize, Deserialize)]
pub(super) struct ChartEntry {
    pub version: String,
    /// Absolute, or relative to the repository.
    pub url: String,
    /// `sha256:HEX` of the archive.
    pub digest: Option<String>,
}

/// Maps a chart name to a JSON array of [`ChartEntry`], which is parsed only on lookup.
pub(in crate::fetch) struct ChartIndex {
    location: String,
    charts: BTreeMap<String, Box<RawValue>>,
}

impl ChartIndex {
    /// `content` is the result of [`compact_index`]. `location` is used in error messages.
    pub(super) fn parse_compact(content: &[u8], location: &str) -> Result<Self, FetchError> {
        let charts =
            serde_json::from_slice(content).map_err(|error| wrap_error(location, error))?;
        Ok(Self {
            location: location.into(),
            charts,
        })
    }

    pub(super) fn find_entry(&self, chart: &str, version: &str) -> Result<ChartEntry, FetchError> {
        let create_error = |item| FetchError::NotFound {
            location: self.location.clone(),
            item,
        };
        let json = self
            .charts
            .get(chart)
            .ok_or_else(|| create_error(format!("chart {chart:?}")))?;
        let entries: Vec<ChartEntry> =
            serde_json::from_str(json.get()).map_err(|error| wrap_error(&self.location, error))?;
        let selected = select_chart_version(version, entries.iter().map(|it| it.version.as_str()))?
            .map(str::to_owned);
        let entry = entries
            .into_iter()
            .find(|it| Some(&it.version) == selected.as_ref());
        entry.ok_or_else(|| {
            create_error(format!(
                "version of chart {chart:?} that matches {version:?}"
            ))
        })
    }
}

/// Keeps the version, first URL and digest of each entry. `content` may be gzip-compressed.
pub(super) fn compact_index(content: &[u8], location: &str) -> Result<Vec<u8>, FetchError> {
    let content = decompress_index(content).map_err(|error| wrap_error(location, error))?;
    // The default budget is too small for real indexes. The limits on aliases remain.
    let options = serde_saphyr::options! {
        with_snippet: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: MAX_DOWNLOAD_BYTES as usize,
        },
    };
    let index: IndexFile = serde_saphyr::from_slice_with_options(&content, options)
        .map_err(|error| wrap_error(location, error))?;
    let charts: BTreeMap<_, Vec<_>> = index
        .entries
        .into_iter()
        .flatten()
        .map(|(name, entries)| {
            (
                name,
                entries
                    .into_iter()
                    .flatten()
                    .flatten()
                    .filter_map(convert_entry)
                    .collect(),
            )
        })
        .collect();
    serde_json::to_vec(&charts).map_err(|error| wrap_error(location, error))
}

fn decompress_index(content: &[u8]) -> std::io::Result<Cow<'_, [u8]>> {
    if !content.starts_with(&GZIP_MAGIC) {
        return Ok(content.into());
    }
    let mut text = Vec::new();
    let mut reader = MultiGzDecoder::new(content).take(MAX_DOWNLOAD_BYTES);
    reader.read_to_end(&mut text)?;
    match reader.limit() {
        0 => Err(std::io::ErrorKind::FileTooLarge.into()),
        _ => Ok(text.into()),
    }
}

fn convert_entry(entry: IndexEntry) -> Option<ChartEntry> {
    let digest = entry
        .digest
        .map(|it| it.trim_start_matches("sha256:").to_ascii_lowercase());
    Some(ChartEntry {
        version: entry.version?,
        url: entry.urls?.into_iter().next()?,
        // Some generators write a placeholder instead of a SHA-256.
        digest: digest
            .filter(|hex| hex.len() == 64)
            .map(|hex| format!("sha256:{hex}")),
    })
}

fn wrap_error(location: &str, error: impl Error + Send + Sync + 'static) -> FetchError {
    FetchError::InvalidIndex {
        location: location.into(),
        source: Arc::new(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn incomplete_entries_are_skipped_and_numeric_versions_keep_their_text() {
        let yaml = "entries:\n  empty:\n  app:\n  - null\n  - {version: 2.0.0}\n  - {version: 1.10, urls: [a.tgz], digest: none}\n";
        let index =
            ChartIndex::parse_compact(&compact_index(yaml.as_bytes(), "").unwrap(), "").unwrap();
        let entry = index.find_entry("app", "*").unwrap();
        assert_eq!((entry.version.as_str(), entry.digest), ("1.10", None));
    }
}
