//! Reads the manifests of `serve --from` again when a file changes.

use std::{collections::BTreeSet, mem, path::PathBuf};

use anyhow::{Context, Result};

use super::{
    ClusterSnapshot,
    manifests::{build_snapshots, read_manifests},
};
use crate::{
    commands::{Reporter, config::ResolvedConfig},
    gitops::fingerprint::compute_fingerprint,
    policy::Policy,
};

/// The paths of `--from`, and their fingerprint at the last read.
pub struct ManifestReloader {
    config: ResolvedConfig,
    input_paths: BTreeSet<PathBuf>,
    fingerprint: u64,
}

impl ManifestReloader {
    pub fn new(config: &ResolvedConfig) -> Self {
        let mut config = config.clone();
        // The server contacts no registry or git host.
        config.overrides.manifests.is_offline = true;
        Self {
            input_paths: BTreeSet::new(),
            fingerprint: compute_fingerprint(&config.manifests().paths, &BTreeSet::new()),
            config,
        }
    }

    /// False if a path can be read only once, such as a pipe.
    pub fn can_reload(&self) -> bool {
        let is_rereadable =
            |path: &PathBuf| path.is_dir() || path.is_file() && !path.starts_with("/dev");
        self.config.manifests().paths.iter().all(is_rereadable)
    }

    /// Returns whether a file changed since the previous call.
    pub fn update_fingerprint(&mut self) -> bool {
        let fingerprint = compute_fingerprint(&self.config.manifests().paths, &self.input_paths);
        mem::replace(&mut self.fingerprint, fingerprint) != fingerprint
    }

    pub fn read_snapshot(
        &mut self,
        policy: &Policy,
        reporter: &dyn Reporter,
    ) -> Result<ClusterSnapshot> {
        let repository = read_manifests(&self.config, reporter)?;
        self.input_paths = repository.list_input_paths();
        let mut clusters = build_snapshots(&self.config, policy, &repository);
        clusters
            .pop()
            .filter(|_| clusters.is_empty())
            .context("the manifests belong to several clusters; choose one with --cluster-name")
    }
}
