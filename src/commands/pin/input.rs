//! Loads the workloads for `pin`, from as few clusters and namespaces as possible.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{PinOptions, write::WriteTarget};
use crate::{
    commands::{
        Reporter,
        config::ResolvedConfig,
        inputs::{
            ClusterSnapshot, ReportInput,
            manifests::{build_snapshots, read_repository},
        },
        target::Target,
    },
    gitops::Repository,
    policy::Policy,
    report::ReportQuery,
};

/// Listing a namespace takes one request per kind. Above this count, the whole cluster is listed.
const MAX_NAMESPACED_LISTS: usize = 20;

pub fn load_workloads(
    config: &ResolvedConfig,
    policy: &Policy,
    options: &PinOptions,
    repository: Option<&WriteTarget>,
    reporter: &dyn Reporter,
) -> Result<ReportInput> {
    // A part of the repository that does not render must not block the pin of a named workload.
    if config.is_from_manifests() && !options.targets.is_empty() && repository.is_some() {
        let manifests = read_repository(config, &config.manifests().paths)?;
        if manifests.object_count == 0 {
            manifests.ensure_complete()?;
        }
        let clusters = build_snapshots(config, policy, &manifests);
        return Ok(ReportInput::from_snapshots(
            config,
            policy,
            clusters,
            ReportQuery::default(),
        ));
    }
    let query = build_list_query(config, options, repository);
    let config = repository.map_or_else(
        || config.clone(),
        |it| select_deploying_clusters(config, &options.targets, it),
    );
    // During an incident, a user who may not list a custom kind must still be able to pin the others.
    let input = ReportInput::load_listable_kinds(&config, policy, query, reporter)?;
    for cluster in &input.clusters {
        reporter.report_notes(&cluster.snapshot.unread_kinds);
    }
    Ok(input)
}

/// Returns what `repository` deploys to the clusters that `running` has in full. In any other, a
/// workload that seems absent can run a build that the registry's tag no longer points to.
pub fn index_declared_workloads(
    config: &ResolvedConfig,
    policy: &Policy,
    repository: &Repository,
    running: &ReportInput,
) -> ReportInput {
    let mut clusters = build_snapshots(config, policy, repository);
    clusters.retain(|declared| {
        let is_same = |it: &&ClusterSnapshot| declared.name.is_none() || it.name == declared.name;
        let mut matches = running.clusters.iter().filter(is_same).peekable();
        matches.peek().is_some() && matches.all(|it| it.snapshot.unread_kinds.is_empty())
    });
    ReportInput::from_snapshots(config, policy, clusters, ReportQuery::default())
}

/// Returns `config` without the clusters that deploy none of `targets`, which then need no access.
fn select_deploying_clusters(
    config: &ResolvedConfig,
    targets: &[Target],
    repository: &WriteTarget,
) -> ResolvedConfig {
    let editor = &repository.editor;
    let clusters: BTreeSet<_> = editor
        .images
        .iter()
        .map(|image| (editor.get_unit(image).get_cluster(), image))
        .filter(|(cluster, image)| {
            targets
                .iter()
                .any(|it| it.matches_workload(*cluster, &image.namespace, &image.workload))
        })
        .map(|(cluster, _)| cluster)
        .collect();
    let mut selected = config.clone();
    selected
        .settings
        .clusters
        .retain(|name, _| clusters.contains(&Some(name)));
    let is_chosen = config.overrides.cluster_name.is_some() || config.overrides.context.is_some();
    match is_chosen
        || config.is_from_manifests()
        || clusters.contains(&None)
        || selected.settings.clusters.is_empty()
    {
        true => config.clone(),
        false => selected,
    }
}

/// Selects as few namespaces as possible, so that permissions in one namespace are sufficient.
fn build_list_query(
    config: &ResolvedConfig,
    options: &PinOptions,
    repository: Option<&WriteTarget>,
) -> ReportQuery {
    let is_cluster = |name: &str| config.settings.clusters.contains_key(name);
    let mut namespaces: BTreeSet<_> = options
        .targets
        .iter()
        .flat_map(|target| target.iter_namespaces(is_cluster))
        .collect();
    if namespaces.is_empty() && repository.is_none() {
        return options.query.clone();
    }
    if namespaces.is_empty() {
        namespaces.extend(options.query.namespaces.iter().cloned());
    }
    if let Some(repository) = repository {
        // An edit may affect other namespaces, so their running digests are needed too.
        namespaces.extend(repository.list_affected_namespaces(&namespaces));
    }
    if namespaces.len() > MAX_NAMESPACED_LISTS {
        namespaces.clear();
    }
    ReportQuery {
        namespaces: namespaces.into_iter().collect(),
        ..ReportQuery::from_date(options.query.date)
    }
}

/// Explains why `target` selects no row. Returns `None` if there is no such workload.
pub fn describe_unmatched_target(
    input: &ReportInput,
    target: &Target,
    query: &ReportQuery,
) -> Option<String> {
    let mut is_found = false;
    for cluster in &input.clusters {
        let policy = &cluster.policy;
        for namespace in cluster.snapshot.namespaces.keys() {
            for object in cluster.snapshot.inventory.iter_objects(namespace) {
                if !target.matches_workload(
                    cluster.name.as_deref(),
                    namespace,
                    &object.to_workload(),
                ) {
                    continue;
                }
                is_found = true;
                if policy.config.is_excluded(namespace)
                    || !query.matches_name_and_team(namespace, policy.find_team(namespace))
                {
                    return Some(format!(
                        "workload {target} is in an excluded namespace, or outside --namespace or --team"
                    ));
                }
                if object
                    .record
                    .images()
                    .iter()
                    .any(|image| policy.is_floating(image))
                {
                    return Some(format!(
                        "workload {target} is not listed on its own; pin its owner"
                    ));
                }
            }
        }
    }
    is_found.then(|| format!("workload {target} has no floating image"))
}
