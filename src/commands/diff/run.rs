//! Reads the working tree and its merge base, and runs the gate under the settings of each.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use anyhow::{Context, Result, bail, ensure};

use super::{Comparison, DiffReport, base::MergeBase, evaluation::Evaluation, revision::Revision};
use crate::{
    cache::Cache,
    commands::{
        config::ResolvedConfig,
        inputs::manifests::{build_exclusions, build_no_manifests_error},
    },
    fetch::Fetcher,
    git::{Git, to_relative_path},
    gitops::{Repository, RepositoryRequest, paths::canonicalize_path},
};

/// What all reads of a comparison share.
struct Reader<'a> {
    paths: &'a [PathBuf],
    base_revision: &'a str,
    cache: Arc<Cache>,
    /// One fetcher gives both sides the same resolution of each tag, branch and range.
    fetcher: Arc<Fetcher>,
    /// Whether `fetcher` has the base's mirrors too.
    shares_mirrors: bool,
}

/// Compares the working tree with the merge base of `HEAD` and `base_revision`.
pub fn compare_with_base(
    config: &ResolvedConfig,
    base_revision: &str,
    paths: &[PathBuf],
) -> Result<DiffReport> {
    let paths = &[paths, &config.manifests().paths].concat();
    ensure!(
        paths.iter().all(|path| path.as_os_str() != "-"),
        "diff does not accept - as PATH: standard input has no git history; pass a file or directory"
    );
    let git = Git::open(config.overrides.timeouts.git)?;
    for path in paths {
        to_relative_path(&git.root, path)?;
    }
    let commit = git.find_merge_base(base_revision)?;
    let absent = &git.list_absent_paths()?;
    let explain_absence = |error: anyhow::Error| match absent.sparse_files.is_empty() {
        true => error,
        false => error.context("in a sparse checkout, which git sparse-checkout disable completes"),
    };
    let head = &Revision::read_working_tree(config).map_err(explain_absence)?;
    let request = head
        .build_request(head, paths)?
        .context("there is no path to compare")?;
    let mut reader = Reader {
        paths,
        base_revision,
        cache: request.cache.clone(),
        fetcher: request.fetcher.clone(),
        shares_mirrors: true,
    };
    // Only git runs for the base here. Its renders wait for the head's, which they mostly reuse.
    let (base, head_repository) = thread::scope(|scope| {
        let base = scope.spawn(|| MergeBase::read(&git, &commit, head));
        let head_repository = reader.read_repository(head, head);
        (base.join(), head_repository)
    });
    let base = base.unwrap_or_else(|payload| std::panic::resume_unwind(payload))?;
    reader.shares_mirrors = base.revision.config.settings.mirrors == config.settings.mirrors
        && !has_versioned_mirror(config, &git.root);
    let comparison = Comparison {
        base: &base.revision,
        head,
        baseline: base.baseline,
        history: &base.history,
        date: config.date,
    };
    let changes = comparison.list_entry_changes();
    let setting_rows = comparison.build_setting_rows();
    let evaluate_change = |rules: &Revision, head_repository: Repository| {
        base.tree.copy_ignored_files(&head_repository)?;
        let base_repository = reader.read_repository(&base.revision, rules)?;
        // A repository can hold a ledger alone, but a path or a missing ledger promises manifests.
        let expects_manifests = !paths.is_empty() || !config.has_ledger();
        if expects_manifests
            && rules.export.is_none()
            && head_repository.is_empty()
            && base_repository.is_empty()
        {
            bail!(build_no_manifests_error(&request.paths));
        }
        let evaluation = Evaluation {
            comparison: &comparison,
            rules,
            changes: &changes,
            setting_rows: &setting_rows,
            base: &base_repository,
            read_head_again: &|| reader.read_repository(head, rules),
        };
        evaluation.check_checkout(absent, &base)?;
        evaluation.build_report(head_repository, &base)
    };
    let mut report = evaluate_change(head, head_repository.map_err(explain_absence)?)?;
    // The change must be able to mend an invalid exclusion.
    if !setting_rows.is_empty() && build_exclusions(&base.revision.config).is_ok() {
        let head_repository = reader.read_repository(head, &base.revision);
        let base_report = head_repository.and_then(|it| evaluate_change(&base.revision, it));
        report.merge_base_report(base_report.context("under the base's settings")?);
    }
    report.base = commit;
    report.notes.splice(..0, base.notes.iter().cloned());
    report.finalize_rows(setting_rows);
    Ok(report)
}

impl Reader<'_> {
    fn read_repository(&self, revision: &Revision, rules: &Revision) -> Result<Repository> {
        let Some(request) = revision.build_request(rules, self.paths)? else {
            return Ok(Repository::default());
        };
        let shares_fetcher = self.shares_mirrors || revision.export.is_none();
        let request = RepositoryRequest {
            keeps_documents: true,
            base_revision: Some(self.base_revision.to_owned()),
            cache: self.cache.clone(),
            fetcher: if shares_fetcher {
                self.fetcher.clone()
            } else {
                request.fetcher
            },
            ..request
        };
        Ok(request.read_repository()?)
    }
}

/// Whether a mirror is a subdirectory of the working tree at `root`, of which the base has its own version.
fn has_versioned_mirror(config: &ResolvedConfig, root: &Path) -> bool {
    let targets = config.settings.mirrors.iter().flat_map(|it| it.values());
    targets
        .map(|target| canonicalize_path(&config.get_settings_directory().join(target)))
        .any(|path| path != root && path.starts_with(root) && path.is_dir())
}
