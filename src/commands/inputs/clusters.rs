//! Connects to the selected clusters, and merges the settings of each install into the policy.

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;

use super::ClusterSnapshot;
use crate::{
    commands::{Reporter, block_on, config::ResolvedConfig},
    config::SETTINGS_FILE,
    kubernetes::{Cluster, install::InstalledConfig},
    policy::Policy,
    report::ReportQuery,
};

/// A client for one cluster, and the policy that applies to it.
pub struct ClusterConnection {
    /// `None` unless the settings list clusters.
    pub name: Option<String>,
    pub cluster: Cluster,
    pub policy: Policy,
    /// `None` if the user may not list webhook configurations.
    pub install: Option<InstalledConfig>,
}

#[derive(Clone, Copy)]
struct SelectedCluster<'a> {
    /// The key in the settings' `clusters`.
    name: Option<&'a str>,
    /// The kubeconfig context.
    context: Option<&'a str>,
}

fn select_clusters(config: &ResolvedConfig) -> Result<Vec<SelectedCluster<'_>>> {
    let requested_context = config
        .overrides
        .context
        .as_deref()
        .filter(|context| !context.is_empty());
    if config.settings.clusters.is_empty() {
        return Ok(vec![SelectedCluster {
            name: None,
            context: requested_context,
        }]);
    }
    let mut selected = Vec::new();
    for (name, cluster) in &config.settings.clusters {
        let context = cluster.context.as_deref().unwrap_or(name);
        let is_selected = match &config.overrides.cluster_name {
            Some(requested_name) => requested_name == name,
            None => requested_context.is_none_or(|requested| requested == context),
        };
        if is_selected {
            selected.push(SelectedCluster {
                name: Some(name),
                context: requested_context.or(Some(context)),
            });
        }
    }
    ensure!(
        !selected.is_empty(),
        "no cluster in {SETTINGS_FILE} has the context of --context; select one with --cluster-name"
    );
    Ok(selected)
}

/// Returns the name and a client of the selected cluster. Fails if several are selected.
pub fn connect_to_single_cluster(config: &ResolvedConfig) -> Result<(Option<&str>, Cluster)> {
    match select_clusters(config)?[..] {
        [SelectedCluster { name, context }] => Ok((name, connect_to_context(config, context)?)),
        _ => bail!("{SETTINGS_FILE} lists several clusters; choose one with --cluster-name"),
    }
}

pub fn connect_by_name(config: &ResolvedConfig, name: Option<&str>) -> Result<Cluster> {
    let selected = select_clusters(config)?
        .into_iter()
        .find(|cluster| cluster.name == name);
    connect_to_context(config, selected.and_then(|cluster| cluster.context))
}

fn connect_to_context(config: &ResolvedConfig, context: Option<&str>) -> Result<Cluster> {
    Ok(Cluster::connect(
        config.overrides.kubeconfig.as_deref(),
        context,
        config.overrides.timeouts,
    )?)
}

/// Runs `operation` on all selected clusters concurrently, and fails on the first error.
pub fn run_on_each_cluster<T>(
    config: &ResolvedConfig,
    policy: &Policy,
    reporter: &dyn Reporter,
    operation: impl AsyncFn(ClusterConnection) -> Result<T>,
) -> Result<Vec<T>> {
    let run_on_cluster = async |selected: SelectedCluster| {
        let result =
            async { operation(open_connection(config, selected, policy, reporter).await?).await }
                .await;
        match selected.name {
            Some(name) => result.with_context(|| format!("cluster {name}")),
            None => result,
        }
    };
    block_on(try_join_all(
        select_clusters(config)?.into_iter().map(run_on_cluster),
    ))
}

/// Lists each selected cluster, after `validate` has accepted its connection.
pub fn read_snapshots(
    config: &ResolvedConfig,
    policy: &Policy,
    query: &ReportQuery,
    reporter: &dyn Reporter,
    validate: impl Fn(&ClusterConnection) -> Result<()>,
) -> Result<Vec<ClusterSnapshot>> {
    let team = query.team.as_ref().and_then(|team| policy.teams.get(team));
    let namespaces = team
        .filter(|_| query.namespaces.is_empty())
        .map_or(&query.namespaces, |team| &team.namespaces);
    let _progress = reporter.start_progress("listing the cluster");
    run_on_each_cluster(config, policy, reporter, async |connection| {
        validate(&connection)?;
        let snapshot = connection
            .cluster
            .read_snapshot(&connection.policy.config.kinds, namespaces)
            .await?;
        Ok(ClusterSnapshot {
            name: connection.name,
            policy: connection.policy,
            snapshot,
        })
    })
}

/// Settings that are not configured default to the install's, so the CLI and the server agree.
async fn open_connection(
    config: &ResolvedConfig,
    SelectedCluster { name, context }: SelectedCluster<'_>,
    policy: &Policy,
    reporter: &dyn Reporter,
) -> Result<ClusterConnection> {
    let cluster = connect_to_context(config, context)?;
    let install = cluster.read_installed_config().await?;
    let mut policy_config = policy.config.clone();
    policy_config.cluster = name.map(str::to_owned).or(policy_config.cluster);
    if let Some(install) = &install {
        policy_config.floating_tags.0 = config
            .get_floating_tags()
            .unwrap_or_else(|| install.floating_tags.clone());
        if config.get_excluded_namespaces().is_none() && !install.excluded_namespaces.is_empty() {
            policy_config
                .excluded_namespaces
                .clone_from(&install.excluded_namespaces);
        }
        policy_config
            .excluded_namespaces
            .extend(install.own_namespaces.iter().cloned());
        policy_config
            .kinds
            .add_kinds(install.custom_kinds.iter().cloned());
        policy_config.cluster = policy_config
            .cluster
            .or_else(|| install.cluster_name.clone());
    } else if config.get_floating_tags().is_none() || config.get_excluded_namespaces().is_none() {
        let prefix = name.map(|name| format!("{name}: ")).unwrap_or_default();
        reporter.report_note(&format!(
                "{prefix}you may not list webhook configurations, so the install's floating tags and exclusions are \
                 unknown; {SETTINGS_FILE} can set them"
            ));
    }
    Ok(ClusterConnection {
        name: name.map(str::to_owned),
        cluster,
        policy: policy.with_config(policy_config),
        install,
    })
}
