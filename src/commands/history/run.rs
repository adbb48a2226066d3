//! Reads the git history of the configured ledger.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use chrono::NaiveDate;

use super::{
    HistoryReport,
    ledger_history::LedgerHistory,
    replay::{Replay, ReplayQuery, replay_ledger},
};
use crate::{
    commands::config::ResolvedConfig,
    config::SETTINGS_FILE,
    git::{Git, to_relative_path},
    gitops::paths::format_relative_path,
    ledger::{comparison::get_target, entry::LedgerEntry},
    util::{
        clock::Clock,
        path::{normalize_path, resolve_path},
        text::quote_text,
    },
};

/// Describes the working tree, or for a date before today the last commit of that day.
pub fn build_history_report(config: &ResolvedConfig, git: &Git) -> Result<HistoryReport> {
    let policy = config.load_policy()?;
    let (tip, date) = (git.resolve_head()?, config.date);
    if date >= Clock::SYSTEM.today() {
        let history = read_ledger_history(config, git, &git.root, &tip, policy.entries())?;
        return Ok(HistoryReport::new(&history, policy.entries(), date));
    }
    let query = ReplayQuery {
        end_date: date,
        ..build_query(config, git, &git.root, &tip, policy.entries())?
    };
    let replay = replay_ledger(git, &query)?;
    if let Some(gap) = replay.history.gap.as_ref().filter(|gap| gap.date > date) {
        bail!(
            "{}, which hides the ledger of {date}; {}",
            gap.cause,
            gap.remediation
        );
    }
    Ok(build_past_report(&replay, &git.root, date))
}

fn build_past_report(replay: &Replay, root: &Path, date: NaiveDate) -> HistoryReport {
    let mut entries = Vec::new();
    let mut notes = Vec::new();
    let mut paths_by_target = HashMap::new();
    for ((_, path), version) in &replay.files {
        let name = format_relative_path(&root.join(path));
        if version.is_outdated {
            notes.push(format!(
                "{} was invalid on {date}, so its last valid version is shown",
                quote_text(&name)
            ));
        }
        // An entry in both a ledger and its copy counts once, but two teams' files can have the same namespace pattern.
        entries.extend(version.parse_entries(&name).into_iter().filter(|entry| {
            let first_path = *paths_by_target.entry(get_target(entry)).or_insert(path);
            first_path == path
                || entry.namespace_selector.namespace.is_prefix
                    && first_path.parent() == path.parent()
        }));
    }
    if replay.files.is_empty() {
        notes.push(format!("git has no ledger on or before {date}"));
    }
    let mut report = HistoryReport::new(&replay.history, &entries, date);
    report.notes.extend(notes);
    report
}

/// Reads the history up to the commit `tip`, followed by the change to `working_entries`. `root` is the root of the tree
/// that `config` was resolved in.
pub fn read_ledger_history(
    config: &ResolvedConfig,
    git: &Git,
    root: &Path,
    tip: &str,
    working_entries: &[LedgerEntry],
) -> Result<LedgerHistory> {
    let query = build_query(config, git, root, tip, working_entries)?;
    let mut history = replay_ledger(git, &query)?.history;
    history.record_working_tree(working_entries, config.date);
    Ok(history)
}

fn build_query<'a>(
    config: &ResolvedConfig,
    git: &Git,
    root: &Path,
    tip: &'a str,
    working_entries: &'a [LedgerEntry],
) -> Result<ReplayQuery<'a>> {
    let ledger_path = to_relative_path(root, &config.get_ledger_path())?;
    // `--ledger` may select a different ledger than the settings, whose history is then irrelevant.
    let is_default_ledger = to_relative_path(root, &config.get_default_ledger_path())
        .is_ok_and(|path| path == ledger_path);
    let settings_name = config.settings_path.as_deref().and_then(Path::file_name);
    let settings_path = to_relative_path(root, config.get_settings_directory())
        .ok()
        .filter(|_| is_default_ledger)
        .map(|directory| directory.join(settings_name.unwrap_or(SETTINGS_FILE.as_ref())));

    let mut ledger_paths = BTreeSet::from([ledger_path]);
    let unresolved_path = normalize_path(&config.get_ledger_path())?;
    ledger_paths.extend(unresolved_path.strip_prefix(root).map(Path::to_owned));
    Ok(ReplayQuery {
        tip,
        ledger_paths,
        settings_path,
        working_entries,
        nested_roots: locate_working_files(git, root, working_entries)?,
        today: config.date.max(Clock::SYSTEM.today()),
        end_date: NaiveDate::MAX,
    })
}

/// Returns the nested repositories that contain a file of `entries`. Fails for a file that git can have no history of.
fn locate_working_files(
    git: &Git,
    root: &Path,
    entries: &[LedgerEntry],
) -> Result<BTreeSet<PathBuf>> {
    let mut nested_roots = BTreeSet::new();
    let mut superproject_files = Vec::new();
    for name in BTreeSet::from_iter(entries.iter().map(|entry| &*entry.file)) {
        let file = to_relative_path(&git.root, Path::new(name))?;
        if root != git.root
            && let Ok(link) = normalize_path(Path::new(name))?.strip_prefix(&git.root)
        {
            // Both sides of a comparison would read the working tree's file.
            ensure!(
                resolve_path(&root.join(link)).ok() != Some(git.root.join(&file)),
                "{} is reached through an absolute symlink, so its committed version cannot be read; make the symlink relative",
                quote_text(name)
            );
        }
        let is_nested_root =
            |path: &&Path| path.parent().is_some() && git.root.join(path).join(".git").exists();
        let roots = Vec::from_iter(file.ancestors().filter(is_nested_root).map(Path::to_owned));
        if roots.is_empty() {
            superproject_files.push(file);
        }
        nested_roots.extend(roots);
    }
    if let Some(file) = git.find_ignored_file(&superproject_files)? {
        bail!(
            "git ignores {}, so its lines have no age; track it with git add --force",
            quote_text(&file.to_string_lossy())
        );
    }
    Ok(nested_roots)
}
