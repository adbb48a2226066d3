//! One side of a change, and how it is read under either side's settings.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use ignore::Walk;

use crate::{
    commands::{
        config::ResolvedConfig,
        inputs::manifests::{build_exclusions, build_request},
    },
    config::ClusterSettings,
    gitops::{
        RepositoryRequest,
        paths::{canonicalize_path, join_lexically},
        request::Export,
        walk::has_manifest_extension,
    },
    ledger::{Ledger, entry::LedgerEntry},
    policy::{ExemptionSource, Policy},
    util::source_file::SourceFile,
};

/// The working tree, or the export of the merge base.
pub struct Revision {
    pub config: ResolvedConfig,
    pub settings_file: Option<SourceFile>,
    pub scope_file: Option<String>,
    pub policy: Policy,
    /// `None` for the working tree.
    pub export: Option<Export>,
}

impl Revision {
    pub fn read_working_tree(config: &ResolvedConfig) -> Result<Self> {
        let policy = config.load_policy_or(ExemptionSource::default())?;
        let sources = config.get_policy_files(false).read_sources()?;
        Ok(Self {
            config: config.clone(),
            settings_file: sources.settings,
            scope_file: sources.scope.map(|scope| scope.name),
            policy,
            export: None,
        })
    }

    /// Returns the request that reads this revision with the exclusions, tags and kinds of `rules`. The settings that
    /// say where and how to render stay its own. `paths` are in the working tree.
    ///
    /// Returns `None` if the revision has none of the paths.
    pub fn build_request(
        &self,
        rules: &Self,
        paths: &[PathBuf],
    ) -> Result<Option<RepositoryRequest>> {
        let mut paths = paths.to_vec();
        // The working tree is also read wherever the base was, so dropping a path hides nothing.
        let reads_base_paths = self.export.is_none() && rules.export.is_some();
        let reads_everything = |it: &Self| !has_cluster_paths(&it.config.settings.clusters);
        if paths.is_empty()
            && (reads_everything(self) || (reads_base_paths && reads_everything(rules)))
        {
            paths.push(".".into());
        }
        if self.export.is_none() && !reads_base_paths {
            return build_request(&self.config, &paths).map(Some);
        }
        let mut config = self.config.clone();
        let (settings, rule_settings) = (&mut config.settings, rules.config.settings.clone());
        settings.floating_tags = rule_settings.floating_tags;
        settings.custom_kinds = rule_settings.custom_kinds;
        settings.clusters = self.resolve_clusters();
        if reads_base_paths {
            self.add_dropped_paths(rules, &mut settings.clusters);
        }
        for cluster in settings.clusters.values_mut() {
            cluster.from.retain(|path| path.exists());
        }
        let reads_clusters = paths.is_empty() && has_cluster_paths(&settings.clusters);
        if let Some(export) = &self.export {
            let exported = paths
                .iter()
                .map(|it| export.to_exported_path(&canonicalize_path(it)));
            paths = exported.filter(|path| path.exists()).collect();
        }
        if paths.is_empty() && !reads_clusters {
            return Ok(None);
        }
        let exclusions = build_exclusions(&rules.config)?;
        Ok(Some(RepositoryRequest {
            exclusions: exclusions.map_directories(|path| self.map_path(rules, path)),
            export: self.export.clone(),
            ..build_request(&config, &paths)?
        }))
    }

    /// Adds each `from` of `base` that still has manifests, and that none of `clusters` contains.
    fn add_dropped_paths(&self, base: &Self, clusters: &mut BTreeMap<String, ClusterSettings>) {
        let own_paths = Vec::from_iter(clusters.values().flat_map(|it| it.from.clone()));
        let has_manifest = |path: &Path| {
            Walk::new(path)
                .flatten()
                .any(|it| has_manifest_extension(it.path()))
        };
        for (name, cluster) in base.resolve_clusters() {
            let mut paths = Vec::from_iter(cluster.from.iter().map(|it| self.map_path(base, it)));
            paths.retain(|path| {
                !own_paths.iter().any(|it| path.starts_with(it)) && has_manifest(path)
            });
            if !paths.is_empty() {
                let new_cluster = ClusterSettings {
                    from: Vec::new(),
                    ..cluster
                };
                clusters
                    .entry(name)
                    .or_insert(new_cluster)
                    .from
                    .extend(paths);
            }
        }
    }

    /// Returns the clusters with absolute paths.
    fn resolve_clusters(&self) -> BTreeMap<String, ClusterSettings> {
        let directory = canonicalize_path(self.config.get_settings_directory());
        let mut clusters = self.config.settings.clusters.clone();
        for path in clusters.values_mut().flat_map(|it| &mut it.from) {
            *path = canonicalize_path(&join_lexically(&directory, &*path));
        }
        clusters
    }

    /// Maps an absolute `path` of `origin` to this revision.
    fn map_path(&self, origin: &Self, path: &Path) -> PathBuf {
        match (&origin.export, &self.export) {
            (Some(export), None) => export.to_working_tree_path(path),
            (None, Some(export)) => export.to_exported_path(path),
            _ => path.to_owned(),
        }
    }

    /// Returns the policy that judges its workloads under `rules`. The teams stay its own, because they determine
    /// what its ledger covers.
    pub fn build_policy(&self, rules: &Self) -> Policy {
        Policy {
            exemption_source: self.policy.exemption_source.clone(),
            teams: self.policy.teams.clone(),
            ..rules.policy.clone()
        }
    }

    /// Returns a copy of its `entry` that belongs to the team which `rules` has for the entry's namespaces.
    pub fn assign_team(&self, rules: &Self, entry: &LedgerEntry) -> LedgerEntry {
        let namespaces = &entry.namespace_selector.namespace;
        let own_team = entry.team.as_ref().and_then(|it| self.policy.teams.get(it));
        // A pattern in a team's file covers only that team's namespaces.
        let team = own_team
            .filter(|_| namespaces.is_prefix)
            .and_then(|own_team| {
                let covered = own_team
                    .namespaces
                    .iter()
                    .find(|it| namespaces.includes(it));
                let kept_team = entry
                    .team
                    .as_ref()
                    .filter(|it| rules.policy.teams.get(it).is_some());
                kept_team.or_else(|| {
                    rules
                        .policy
                        .find_pattern_team(covered.unwrap_or(namespaces))
                })
            });
        LedgerEntry {
            team: team.cloned(),
            ..entry.clone()
        }
    }

    /// Returns its own policy with `entries` as the ledger.
    pub fn replace_entries(&self, entries: impl IntoIterator<Item = LedgerEntry>) -> Policy {
        Policy {
            exemption_source: ExemptionSource::Ledger(Arc::new(Ledger::from_entries(entries))),
            ..self.policy.clone()
        }
    }
}

fn has_cluster_paths(clusters: &BTreeMap<String, ClusterSettings>) -> bool {
    clusters.values().any(|cluster| !cluster.from.is_empty())
}
