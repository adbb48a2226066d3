//! Finds a chart in a directory mirror of a Helm repository.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;

use super::index::{ChartIndex, compact_index};
use crate::{
    fetch::{
        FetchError, Fetcher, ResolvedSource, location::Location, parse_version,
        version_range::select_chart_version,
    },
    registry::verify_digest,
};

#[derive(Deserialize)]
struct ChartFile {
    version: String,
}

impl Fetcher {
    /// Uses `index.yaml` if `directory` has one, or else `CHART-VERSION.tgz` files and `CHART/`.
    pub(super) fn find_mirrored_chart(
        &self,
        directory: &Path,
        chart: &str,
        version: &str,
    ) -> Result<ResolvedSource, FetchError> {
        if directory.join("index.yaml").is_file() {
            return self.find_indexed_chart(directory, chart, version);
        }
        let mut candidates = Vec::from_iter(read_unpacked_chart(&directory.join(chart))?);
        candidates.extend(list_archives(directory, chart)?);
        self.select_candidate(&candidates, directory, chart, version)
    }

    /// `directory` mirrors one chart: it is the unpacked chart, or it holds the chart's archives.
    pub(super) fn find_single_chart(
        &self,
        directory: &Path,
        chart: &str,
        version: &str,
    ) -> Result<ResolvedSource, FetchError> {
        match read_unpacked_chart(directory)? {
            Some(candidate) => self.select_candidate(&[candidate], directory, chart, version),
            None => self.find_mirrored_chart(directory, chart, version),
        }
    }

    /// Each candidate is a version, with the path of an archive or of an unpacked chart.
    fn select_candidate(
        &self,
        candidates: &[(String, PathBuf)],
        directory: &Path,
        chart: &str,
        version: &str,
    ) -> Result<ResolvedSource, FetchError> {
        let selected = select_chart_version(version, candidates.iter().map(|it| it.0.as_str()))?;
        let Some((version, path)) = candidates.iter().find(|it| Some(it.0.as_str()) == selected)
        else {
            return Err(FetchError::NotFound {
                location: format!("the mirror {}", directory.display()),
                item: format!("version of chart {chart:?} that matches {version:?}"),
            });
        };
        if path.is_dir() {
            return Ok(ResolvedSource {
                path: path.clone(),
                digest: None,
                version: version.clone(),
            });
        }
        Ok(self.store_chart(&read_file(path)?, version)?.into_source())
    }

    fn find_indexed_chart(
        &self,
        directory: &Path,
        chart: &str,
        version: &str,
    ) -> Result<ResolvedSource, FetchError> {
        let index_path = directory.join("index.yaml");
        let location = index_path.display().to_string();
        let index = self.chart_indexes.get_or_compute(location.clone(), || {
            let content = compact_index(&read_file(&index_path)?, &location)?;
            ChartIndex::parse_compact(&content, &location).map(Arc::new)
        })?;
        let entry = index.find_entry(chart, version)?;
        // A copied index can have absolute URLs, so the longest path suffix that exists is used.
        let url = format!("mirror/{}", entry.url.replace("://", "/"));
        let segments = Location::parse_url(&url).segments;
        let mut paths =
            (0..segments.len()).map(|start| directory.join(segments[start..].join("/")));
        let path = paths
            .find(|path| path.is_file())
            .unwrap_or_else(|| directory.join(segments.last().unwrap_or(&"")));
        let content = read_file(&path)?;
        if let Some(digest) = &entry.digest {
            verify_digest(&content, digest)?;
        }
        Ok(self.store_chart(&content, &entry.version)?.into_source())
    }
}

fn read_unpacked_chart(directory: &Path) -> Result<Option<(String, PathBuf)>, FetchError> {
    let path = directory.join("Chart.yaml");
    if !path.is_file() {
        return Ok(None);
    }
    let options = serde_saphyr::options! { with_snippet: false };
    let chart: ChartFile = serde_saphyr::from_slice_with_options(&read_file(&path)?, options)
        .map_err(|error| wrap_error(&path, io::Error::other(error)))?;
    Ok(Some((chart.version, directory.into())))
}

fn list_archives(directory: &Path, chart: &str) -> Result<Vec<(String, PathBuf)>, FetchError> {
    let prefix = format!("{chart}-");
    let entries = fs::read_dir(directory).map_err(|error| wrap_error(directory, error))?;
    let mut archives: Vec<_> = entries
        .filter_map(|entry| {
            let path = entry.ok()?.path();
            let version = path
                .file_name()?
                .to_str()?
                .strip_prefix(&prefix)?
                .strip_suffix(".tgz")?;
            parse_version(version).map(|_| (version.to_owned(), path.clone()))
        })
        .collect();
    archives.sort();
    Ok(archives)
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>, FetchError> {
    fs::read(path).map_err(|error| wrap_error(path, error))
}

fn wrap_error(path: &Path, error: io::Error) -> FetchError {
    FetchError::MirrorRead {
        path: path.into(),
        source: Arc::new(error),
    }
}
