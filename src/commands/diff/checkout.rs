//! Fails if the checkout lacks files that the gate needs, because they would seem to be deleted.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{base::MergeBase, evaluation::Evaluation};
use crate::{
    commands::inputs::manifests::build_exclusions,
    git::AbsentPaths,
    gitops::{
        absent_paths::{SPARSE_CHECKOUT_HINT, SUBMODULE_HINT},
        paths::{canonicalize_path, format_relative_path},
        walk::has_manifest_extension,
    },
    util::text::format_list,
};

const MAX_LISTED_PATHS: usize = 3;

impl Evaluation<'_> {
    /// A file is needed if the base deploys it or reads its policy from it, or if the change edits it.
    pub(super) fn check_checkout(&self, absent: &AbsentPaths, base: &MergeBase) -> Result<()> {
        if absent.sparse_files.is_empty() && absent.submodules.is_empty() {
            return Ok(());
        }
        let export = &base.tree.export;
        let exclusions = build_exclusions(&self.comparison.head.config)?;
        let mut needed_paths = self.base.list_deployed_paths();
        let files = base.revision.config.get_policy_files(true);
        let policy_paths = [files.ledger, files.scope, files.settings]
            .into_iter()
            .flatten();
        needed_paths
            .extend(policy_paths.map(|it| export.to_working_tree_path(&canonicalize_path(&it))));
        let is_included = |path: &Path| exclusions.find_glob(path).is_none();
        let is_changed =
            |path: &Path| base.tree.changed_files.iter().any(|it| it == path) && is_included(path);
        let format_paths = |names: &[PathBuf], is_selected: &dyn Fn(&Path) -> bool| {
            let paths = names.iter().map(|name| export.working_tree.join(name));
            let names = paths
                .filter(|path| is_selected(path))
                .map(|it| format_relative_path(&it));
            Some(format_list(names, MAX_LISTED_PATHS)).filter(|it| !it.is_empty())
        };
        let is_needed = |path: &Path| {
            path.ancestors().any(|it| needed_paths.contains(it))
                || (has_manifest_extension(path) && is_changed(path))
        };
        if let Some(names) = format_paths(&absent.sparse_files, &is_needed) {
            bail!("this sparse checkout hides {names}; {SPARSE_CHECKOUT_HINT}");
        }
        if let Some(names) = format_paths(&absent.submodules, &is_changed) {
            bail!(
                "this change updates the submodule {names}, which is not checked out; {SUBMODULE_HINT}"
            );
        }
        Ok(())
    }
}
