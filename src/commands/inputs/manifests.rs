//! Reads manifests. This is the only module that builds a `RepositoryRequest`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};

use super::ClusterSnapshot;
use crate::{
    cache::Cache,
    commands::{
        Reporter,
        config::{DEFAULT_NAMESPACE, ResolvedConfig},
    },
    config::ChartSettings,
    fetch::{FetchOptions, Fetcher, Mirror},
    gitops::{
        Capabilities, Repository, RepositoryRequest, Unit,
        paths::{canonicalize_path, find_working_tree},
        request::{ClusterRequest, ListedChart, ListedCommand},
        walk::Exclusions,
    },
    policy::{Policy, config::PolicyConfig},
    util::{diagnostic::Diagnostic, text::format_count},
    workload::snapshot::Snapshot,
};

/// Reads `paths`, or each cluster's `from` if `paths` is empty.
pub fn read_repository(config: &ResolvedConfig, paths: &[PathBuf]) -> Result<Repository> {
    Ok(build_request(config, paths)?.read_repository()?)
}

pub fn build_request(config: &ResolvedConfig, paths: &[PathBuf]) -> Result<RepositoryRequest> {
    let (options, settings_directory) = (config.manifests(), config.get_settings_directory());
    let resolve_path = |path: &PathBuf| canonicalize_path(&settings_directory.join(path));
    let clusters = config.settings.clusters.iter().map(|(name, cluster)| {
        let capabilities = Capabilities {
            kube_version: cluster.kube_version.clone(),
            api_versions: cluster.api_versions.clone(),
        };
        (
            name.clone(),
            ClusterRequest {
                roots: cluster.from.iter().map(resolve_path).collect(),
                capabilities,
            },
        )
    });
    let manifest_settings = config.settings.manifests.clone().unwrap_or_default();
    let commands = manifest_settings
        .commands
        .iter()
        .map(|command| ListedCommand {
            path: resolve_path(&command.path),
            arguments: command.run.clone(),
            cluster: command.cluster.clone(),
        });
    let mut allowed_paths: Vec<_> = options
        .allowed_paths
        .iter()
        .map(|it| canonicalize_path(it))
        .collect();
    allowed_paths.extend(
        config
            .settings_path
            .iter()
            .map(|_| find_working_tree(&resolve_path(&PathBuf::new()))),
    );
    let policy_config = config.build_policy_config();
    let cache = Arc::new(Cache::new(options.cache_directory.clone()));
    let mut request = RepositoryRequest {
        paths: paths.to_vec(),
        is_complete: paths.is_empty(),
        default_namespace: options.default_namespace.clone(),
        floating_tags: policy_config.floating_tags,
        kinds: policy_config.kinds,
        exclusions: build_exclusions(config)?,
        charts: manifest_settings
            .charts
            .iter()
            .map(|it| resolve_chart(config, it))
            .collect(),
        commands: commands.collect(),
        allows_commands: options.allows_commands,
        settings_directory: resolve_path(&PathBuf::new()),
        allowed_paths,
        clusters: clusters.collect(),
        selected_cluster: config.overrides.cluster_name.clone(),
        timeouts: config.overrides.timeouts,
        trial: None,
        keeps_documents: false,
        base_revision: None,
        export: None,
        fetcher: Arc::new(Fetcher::new(cache.clone(), build_fetch_options(config))),
        cache,
    };
    // A cluster's `from` is a root even if another kustomization references it.
    let is_requested = |root: &&PathBuf| {
        paths.is_empty()
            || paths
                .iter()
                .any(|path| root.starts_with(canonicalize_path(path)))
    };
    let cluster_roots = request.clusters.iter().flat_map(|(name, cluster)| {
        let is_required = request.is_selected(Some(name));
        cluster
            .roots
            .iter()
            .filter(move |root| is_required || root.exists())
    });
    let cluster_roots: Vec<_> = cluster_roots.filter(is_requested).cloned().collect();
    request.paths.extend(cluster_roots);
    ensure!(
        !request.paths.is_empty(),
        "name the manifests to check: files, directories, or - for standard input"
    );
    Ok(request)
}

pub fn build_fetch_options(config: &ResolvedConfig) -> FetchOptions {
    let mirrors = config
        .settings
        .mirrors
        .iter()
        .flatten()
        .map(|(prefix, target)| {
            let directory = canonicalize_path(&config.get_settings_directory().join(target));
            let mirror = match target.starts_with(['.', '/']) || directory.is_dir() {
                true => Mirror::Directory(directory),
                false => Mirror::Url(target.clone()),
            };
            (prefix.clone(), mirror)
        });
    FetchOptions {
        mirrors: mirrors.collect(),
        is_offline: config.manifests().is_offline,
        timeout: config.overrides.timeouts.fetch,
    }
}

pub fn build_exclusions(config: &ResolvedConfig) -> Result<Exclusions> {
    let mut exclusions = Exclusions::default();
    exclusions
        .add_globs(&config.working_directory, &config.manifests().exclude_globs)
        .context("--exclude")?;
    if let Some(manifests) = &config.settings.manifests {
        exclusions
            .add_globs(config.get_settings_directory(), &manifests.exclude)
            .context("manifests.exclude")?;
    }
    Ok(exclusions)
}

fn resolve_chart(config: &ResolvedConfig, chart: &ChartSettings) -> ListedChart {
    let resolve_path =
        |path: &PathBuf| canonicalize_path(&config.get_settings_directory().join(path));
    let directory = resolve_path(&chart.path);
    let directory_name = directory
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    ListedChart {
        release: chart.release.clone().unwrap_or(directory_name),
        namespace: chart
            .namespace
            .as_ref()
            .unwrap_or(&config.manifests().default_namespace)
            .clone(),
        values_files: chart.values.iter().map(resolve_path).collect(),
        cluster: chart.cluster.clone(),
        directory,
    }
}

/// Reads the paths of `--from`. Fails on any unreadable file, which would otherwise lower the debt.
pub fn read_manifests(config: &ResolvedConfig, reporter: &dyn Reporter) -> Result<Repository> {
    let options = config.manifests();
    let repository = read_repository(config, &options.paths)?;
    repository.ensure_complete()?;
    ensure!(
        !repository.is_empty(),
        build_no_manifests_error(&options.paths)
    );
    if repository.defaulted_count > 0 && options.default_namespace == DEFAULT_NAMESPACE {
        let count = format_count(repository.defaulted_count, "workload");
        reporter.report_note(&format!(
            "{count} without a namespace assigned to default; --default-namespace selects another"
        ));
    }
    reporter.report_notes(&Vec::from_iter(repository.unjudged.format_summary()));
    let unjudged_count = repository.unjudged.count();
    ensure!(
        !options.is_strict || unjudged_count == 0,
        "{unjudged_count} not judged, and --strict allows none"
    );
    Ok(repository)
}

/// Reads `directory` with the default options, ignoring any `polexc.yaml`.
pub fn read_directory_snapshot(directory: &Path) -> Result<Snapshot> {
    let repository = read_repository(&ResolvedConfig::default(), &[directory.to_owned()])?;
    Ok(repository.build_snapshot(|_| true))
}

/// Returns one snapshot for each cluster that `repository` deploys to.
pub fn build_snapshots(
    config: &ResolvedConfig,
    policy: &Policy,
    repository: &Repository,
) -> Vec<ClusterSnapshot> {
    let mut names: Vec<_> = repository
        .units
        .iter()
        .map(|unit| get_unit_cluster(config, unit))
        .collect();
    names.sort();
    names.dedup();
    let build_snapshot = |name: Option<&str>| ClusterSnapshot {
        name: name
            .filter(|_| !config.settings.clusters.is_empty())
            .map(str::to_owned),
        policy: build_cluster_policy(policy, name),
        snapshot: repository.build_snapshot(|unit| get_unit_cluster(config, unit) == name),
    };
    let mut clusters: Vec<_> = names.into_iter().map(build_snapshot).collect();
    // Files without manifests, such as polexc.yaml, must not add an unnamed cluster.
    if clusters.len() > 1 {
        clusters
            .retain(|cluster| cluster.name.is_some() || !cluster.snapshot.namespaces.is_empty());
    }
    clusters
}

/// Falls back to `--cluster-name` for a unit outside every cluster's `from`.
pub fn get_unit_cluster<'a>(config: &'a ResolvedConfig, unit: &'a Unit) -> Option<&'a str> {
    unit.get_cluster()
        .or(config.overrides.cluster_name.as_deref())
}

/// Returns `policy` as it applies to `cluster`.
pub fn build_cluster_policy(policy: &Policy, cluster: Option<&str>) -> Policy {
    policy.with_config(PolicyConfig {
        cluster: cluster.map(str::to_owned),
        ..PolicyConfig::clone(&policy.config)
    })
}

pub fn build_no_manifests_error(paths: &[PathBuf]) -> Diagnostic {
    let paths: Vec<_> = paths
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    Diagnostic::new(&paths.join(", "), None, "no Kubernetes manifest found")
}
