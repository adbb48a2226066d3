//! `polexc retire`: moves ledger entries to the retired file.

mod manifests;
mod team;
mod unused;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use chrono::NaiveDate;

use self::unused::{find_unused_entries, get_entry_key};
use super::{Reporter, config::ResolvedConfig, target::Target};
use crate::{
    config::{
        files::read_for_editing,
        sources::{RETIRED_DIRECTORY, RETIRED_FILE},
    },
    ledger::{
        HEADER, Ledger, LedgerSources,
        entry::LedgerEntry,
        retire::{parse_retired_entries, retire_entries},
    },
    report::validate_team,
    util::{
        file_writer::{FileChange, FileWriter, WriteError},
        text::format_list,
    },
};

/// Selects the entries to retire. The selections are combined.
pub struct RetireOptions {
    pub targets: Vec<Target>,
    pub expired: bool,
    pub unused: bool,
    /// Restricts every selection to the entries of this team.
    pub team: Option<String>,
    pub dry_run: bool,
}

pub struct RetireReport {
    pub entry_ids: Vec<String>,
    pub notes: Vec<String>,
}

pub fn retire_selected_entries(
    config: &ResolvedConfig,
    options: &RetireOptions,
    reporter: &dyn Reporter,
) -> Result<RetireReport> {
    config.warn_if_date_is_not_today(reporter);
    let date = config.date;
    let team = options.team.as_deref();
    let unused_keys = if options.unused {
        find_unused_entries(config, &config.load_policy()?, team, reporter)?
    } else {
        HashSet::new()
    };

    // Read the ledger again under the lock, because it may have changed while the cluster was
    // listed.
    let writer = lock_ledger(config)?;
    let sources = config.get_policy_files(true).read_sources()?;
    let policy = config.build_base_policy().load_sources(&sources)?;
    let ledger = policy.ledger().context("there is no ledger")?;
    options
        .targets
        .iter()
        .try_for_each(|target| ensure_target_exists(target, ledger, reporter))?;
    validate_team(&policy, team)?;
    let is_in_team = |entry: &LedgerEntry| team.is_none() || policy.find_entry_team(entry) == team;
    for target in &options.targets {
        let mut entries = ledger.entries().iter();
        ensure!(
            entries.all(|entry| !target.matches_entry(entry) || is_in_team(entry)),
            "{target} is not a line of the team {}",
            team.unwrap_or_default()
        );
    }
    let is_expired = |entry: &LedgerEntry| {
        options.expired && !entry.is_live_on(date) && is_in_selected_cluster(config, entry)
    };
    let is_selected = |entry: &&LedgerEntry| {
        is_expired(entry)
            || unused_keys.contains(&get_entry_key(entry))
            || options
                .targets
                .iter()
                .any(|target| target.matches_entry(entry))
    };
    let entries: Vec<_> = ledger
        .entries()
        .iter()
        .filter(|entry| is_in_team(entry))
        .filter(is_selected)
        .collect();
    if entries.is_empty() {
        reporter.report_note("nothing to retire");
    } else if options.dry_run {
        reporter.report_note("nothing was written");
    } else {
        writer.replace_files(&plan_changes(ledger, &sources.ledger, &entries, date)?)?;
    }
    let note = entries.iter().any(|entry| is_expired(entry)).then_some("a workload that an expired line covered becomes unmanaged: it stays frozen, and counts as debt until it is pinned");
    Ok(RetireReport {
        entry_ids: entries.iter().map(|entry| entry.format_id()).collect(),
        notes: Vec::from_iter(note.map(str::to_owned)),
    })
}

fn is_in_selected_cluster(config: &ResolvedConfig, entry: &LedgerEntry) -> bool {
    config.overrides.cluster_name.is_none()
        || entry
            .namespace_selector
            .is_in_cluster(config.overrides.cluster_name.as_deref())
}

/// Locks the directories of the ledger files and of their retired files.
fn lock_ledger(config: &ResolvedConfig) -> Result<FileWriter> {
    let ledger = config.get_policy_files(true).read_sources()?.ledger;
    let mut paths = vec![config.get_ledger_path()];
    for file in &ledger.files {
        paths.extend([
            PathBuf::from(&file.name),
            get_retired_path(ledger.is_directory, &file.name),
        ]);
    }
    Ok(FileWriter::lock_directories(
        paths,
        Some(config.find_ledger_boundary()?),
    )?)
}

fn get_retired_path(is_directory: bool, file: &str) -> PathBuf {
    let path = Path::new(file);
    match path.file_name().filter(|_| is_directory) {
        Some(name) => path.with_file_name(RETIRED_DIRECTORY).join(name),
        None => path.with_file_name(RETIRED_FILE),
    }
}

fn plan_changes(
    ledger: &Ledger,
    sources: &LedgerSources,
    entries: &[&LedgerEntry],
    date: NaiveDate,
) -> Result<Vec<FileChange>> {
    let mut changes = Vec::new();
    for source in &sources.files {
        let file_entries: Vec<_> = entries
            .iter()
            .copied()
            .filter(|entry| *entry.file == source.name)
            .collect();
        if file_entries.is_empty() {
            continue;
        }
        let path = Path::new(&source.name);
        let retired_path = get_retired_path(ledger.is_directory, &source.name);
        ensure!(
            !same_file::is_same_file(path, &retired_path).unwrap_or(false),
            "the ledger cannot be {RETIRED_FILE} itself"
        );
        let text = read_for_editing(path)?;
        // The line numbers in `file_entries` are valid only for `source.bytes`.
        if text.as_bytes() != source.bytes {
            bail!(WriteError::Modified {
                path: path.to_owned()
            });
        }
        let retired_text = read_for_editing(&retired_path)?;
        let mut updated = retire_entries(&text, &retired_text, &file_entries, date);
        // An empty file is not a valid ledger.
        if updated
            .ledger
            .trim_start_matches('\u{feff}')
            .trim()
            .is_empty()
        {
            updated.ledger += &format!("# {HEADER}\n");
        }
        // In this order, a kill between the writes leaves the entry in both files, which the next
        // run repairs.
        changes.extend([
            FileChange::edit_file(&retired_path, retired_text, updated.retired),
            FileChange::edit_file(path, text, updated.ledger),
        ]);
    }
    Ok(changes)
}

fn ensure_target_exists(target: &Target, ledger: &Ledger, reporter: &dyn Reporter) -> Result<()> {
    if ledger
        .entries()
        .iter()
        .any(|entry| target.matches_entry(entry))
    {
        return Ok(());
    }
    for file in &ledger.files {
        let retired = read_for_editing(&get_retired_path(ledger.is_directory, &file.name))?;
        if parse_retired_entries(&retired, file.layout)
            .iter()
            .any(|entry| target.matches_entry(entry))
        {
            reporter.report_note(&format!("{target} is already retired"));
            return Ok(());
        }
    }
    match format_list(
        ledger
            .entries()
            .iter()
            .filter(|entry| target.has_same_name(entry))
            .map(LedgerEntry::format_id),
        5,
    ) {
        similar if similar.is_empty() => bail!("the ledger has no line {target}"),
        similar => bail!("the ledger has no line {target}; it has {similar}"),
    }
}
