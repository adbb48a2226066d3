//! Collects the files of a chart, and those of the dependencies that it does not contain.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use ignore::WalkBuilder;
use regex::bytes::Regex;
use serde_json::Value;

use super::CHART_FILE;
use crate::{
    fetch::{SourceRef, VersionRange, parse_version},
    gitops::{
        error::RenderError,
        json::ValueExt,
        paths::join_lexically,
        render::{RenderContext, inputs::Inputs},
        source::{Storage, Tree},
        spec::Source,
    },
};

/// The chart's directory among the staged inputs.
pub const STAGED_CHART: &str = "chart";
const MAX_DEPENDENCY_DEPTH: usize = 16;
const MAX_ENTRY_COUNT: usize = 50_000;
/// A path through many symlinks is slow to resolve, so a symlink diamond needs a lower limit.
const MAX_DIRECTORY_SYMLINK_COUNT: usize = 256;

static UPGRADE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\.Is(Upgrade|Install)\b|Release\.Revision").expect("the pattern is valid")
});

#[derive(Default)]
pub struct Chart {
    pub inputs: Inputs,
    /// The local `Chart.yaml` and `values.yaml` files, the parent's first.
    pub local_files: Vec<PathBuf>,
    /// Whether an upgrade can render differently from an install.
    pub detects_upgrade: bool,
    entry_count: usize,
    directory_symlink_count: usize,
}

impl RenderContext<'_> {
    /// `directory` is canonical.
    pub(super) fn load_chart(
        &self,
        source: &Source,
        directory: &Path,
    ) -> Result<Arc<Chart>, RenderError> {
        self.charts
            .get_or_compute((source.clone(), directory.to_owned()), || {
                let mut chart = Chart::default();
                let tree = self.resolver.resolve_source(source)?;
                self.add_chart(&mut chart, &tree, directory, Path::new(STAGED_CHART))?;
                Ok(Arc::new(chart))
            })
    }

    fn add_chart(
        &self,
        chart: &mut Chart,
        tree: &Tree,
        directory: &Path,
        staged: &Path,
    ) -> Result<(), RenderError> {
        if staged.components().count() > 2 * MAX_DEPENDENCY_DEPTH {
            return Err(RenderError::Cycle(
                tree.format_path(&directory.join(CHART_FILE)),
            ));
        }
        let bundled_names = add_files(chart, tree, directory, staged)?;
        let read_dependencies = |names: [&str; 2]| {
            let mut dependencies = Vec::new();
            for name in names {
                if let Some(file) = tree.find_file(&directory.join(name))? {
                    dependencies.extend_from_slice(file.read_value()?["dependencies"].get_items());
                }
            }
            Ok::<_, RenderError>(dependencies)
        };
        let locks = read_dependencies(["Chart.lock", "requirements.lock"])?;
        let mut added = Vec::new();
        for dependency in read_dependencies([CHART_FILE, "requirements.yaml"])? {
            let name = dependency["name"].get_text().to_owned();
            let identity = (name.clone(), select_version(&dependency, &locks));
            let repository = dependency["repository"].get_text();
            // With no repository, Helm reports the missing subchart.
            if bundled_names.contains(&name) || added.contains(&identity) || repository.is_empty() {
                continue;
            }
            let staged = staged.join(format!("charts/dependency-{}", added.len()));
            if let Some(path) = repository.strip_prefix("file://") {
                self.add_chart(
                    chart,
                    tree,
                    &tree.open_directory(&join_lexically(directory, path))?,
                    &staged,
                )?;
            } else {
                let tree =
                    self.resolver
                        .resolve_source(&Source::Fetched(SourceRef::HelmChart {
                            repository_url: repository.to_owned(),
                            chart: name,
                            version: identity.1.clone(),
                            is_insecure: false,
                        }))?;
                self.add_chart(chart, &tree, &tree.root, &staged)?;
            }
            added.push(identity);
        }
        Ok(())
    }
}

/// Returns the names of the subcharts in the chart's `charts` directory.
fn add_files(
    chart: &mut Chart,
    tree: &Tree,
    directory: &Path,
    staged: &Path,
) -> Result<Vec<String>, RenderError> {
    tree.open_file(&directory.join(CHART_FILE))?;
    let mut walk = WalkBuilder::new(directory);
    // Descending order puts `values.yaml` before the subcharts in `charts`.
    walk.standard_filters(false)
        .follow_links(true)
        .sort_by_file_name(|left, right| right.cmp(left));
    let filter = tree.build_entry_filter();
    walk.filter_entry(move |entry| filter.is_included(entry));
    let mut bundled_names = Vec::new();
    // A dangling or cyclic symlink is skipped. Helm then reports a template that needs it.
    for entry in walk
        .build()
        .filter(|it| !it.as_ref().is_err_and(is_broken_symlink))
    {
        let entry = entry.map_err(RenderError::from_spec_error)?;
        chart.entry_count += 1;
        if chart.entry_count > MAX_ENTRY_COUNT {
            return Err(RenderError::InvalidSpec(format!(
                "the chart has more than {MAX_ENTRY_COUNT} files"
            )));
        }
        if entry.path_is_symlink() && entry.file_type().is_some_and(|kind| kind.is_dir()) {
            chart.directory_symlink_count += 1;
        }
        if chart.directory_symlink_count > MAX_DIRECTORY_SYMLINK_COUNT {
            return Err(RenderError::InvalidSpec(format!(
                "the chart has more than {MAX_DIRECTORY_SYMLINK_COUNT} paths that are symlinks to directories"
            )));
        }
        let Some(file) = tree.find_file(entry.path())? else {
            continue;
        };
        let relative = entry.path().trim_prefix(directory);
        chart.inputs.add_file(staged.join(relative), &file)?;
        let names: Vec<_> = relative.iter().map(OsStr::to_string_lossy).collect();
        match &names[..] {
            [first, archive] if first == "charts" && archive.ends_with(".tgz") => {
                bundled_names.push(parse_archive_name(archive).to_owned());
                chart.detects_upgrade = true;
            }
            [first, _, last] if first == "charts" && last == CHART_FILE => {
                bundled_names.push(file.read_value()?["name"].get_text().to_owned());
            }
            _ if !chart.detects_upgrade && names.iter().any(|name| name == "templates") => {
                chart.detects_upgrade = UPGRADE_PATTERN.is_match(&file.read_bytes()?);
            }
            _ => {}
        }
        if file.storage == Storage::Local
            && (relative.ends_with(CHART_FILE) || relative.ends_with("values.yaml"))
        {
            chart.local_files.push(file.path);
        }
    }
    Ok(bundled_names)
}

fn is_broken_symlink(error: &ignore::Error) -> bool {
    error
        .io_error()
        .is_none_or(|error| error.kind() == std::io::ErrorKind::NotFound)
}

/// Returns the chart name in `NAME-VERSION.tgz`.
fn parse_archive_name(file_name: &str) -> &str {
    let stem = file_name.trim_suffix(".tgz");
    let is_version = |text: &str| {
        text.split('-').next().is_some_and(|it| it.contains('.')) && parse_version(text).is_some()
    };
    let mut separators = stem.match_indices('-').map(|(index, _)| index);
    &stem[..separators
        .find(|index| is_version(&stem[index + 1..]))
        .unwrap_or(stem.len())]
}

/// Prefers the locked version, unless the dependency's range has moved past it.
fn select_version(dependency: &Value, locks: &[Value]) -> String {
    let range_text = dependency["version"].format_scalar();
    let range = range_text.parse::<VersionRange>().ok();
    let same_name = locks
        .iter()
        .filter(|lock| lock["name"] == dependency["name"]);
    let is_in_range = |text: &String| {
        let version = parse_version(text);
        range
            .as_ref()
            .is_none_or(|range| version.is_some_and(|it| range.matches(&it)))
    };
    let mut versions = same_name.map(|lock| lock["version"].format_scalar());
    versions.find(is_in_range).unwrap_or(range_text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_archive_name_ends_before_its_version() {
        assert_eq!(
            parse_archive_name("kube-state-metrics-5.1.0-rc.1.tgz"),
            "kube-state-metrics"
        );
        assert_eq!(parse_archive_name("k8s-1-agent-v1.2.0.tgz"), "k8s-1-agent");
    }

    #[test]
    fn a_lock_applies_only_within_the_range() {
        let locks = [json!({"name": "web", "version": "1.0.3"})];
        assert_eq!(
            select_version(&json!({"name": "web", "version": "~1.0"}), &locks),
            "1.0.3"
        );
        assert_eq!(
            select_version(&json!({"name": "web", "version": "2.x"}), &locks),
            "2.x"
        );
    }
}
