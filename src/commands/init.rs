//! `polexc init`: drafts a ledger entry for each unmanaged violation.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use chrono::Days;
use same_file::Handle;

use super::{Reporter, config::ResolvedConfig, inputs::ReportInput};
use crate::{
    config::{
        files::{is_ledger_directory, read_for_editing},
        sources::{LEDGER_FILE, PolicySources, is_blank},
    },
    ledger::{
        HEADER, LedgerFile,
        draft::{EntryDraft, UNKNOWN_OWNER},
    },
    policy::{Policy, config::PolicyConfig},
    report::{
        ReportQuery,
        scan::{Scan, ViolationRow},
    },
    util::{
        file_writer::{FileChange, FileWriter},
        source_file::{SourceFile, detect_line_ending},
        text::format_count,
    },
};

/// Expiry dates are spread over this range, so that no entry starts as `DUE` and they do not expire
/// together.
const MIN_EXPIRY_DAYS: usize = 60;
const MAX_EXPIRY_DAYS: usize = 180;
const DRAFT_REASON: &str = "already running when polexc was adopted";

pub struct InitOptions {
    /// Defaults to the team of each namespace.
    pub owner: Option<String>,
    pub ticket: String,
    /// Whether to append the entries to the ledger instead of returning them.
    pub write: bool,
    pub query: ReportQuery,
}

pub struct InitReport {
    /// The text to append to the ledger. Empty if the entries were written.
    pub text: String,
    pub notes: Vec<String>,
}

pub fn draft_ledger(
    config: &ResolvedConfig,
    options: InitOptions,
    reporter: &dyn Reporter,
) -> Result<InitReport> {
    let mut ledger = LoadedLedger::load(config)?;
    for file in ledger
        .get_files()
        .iter()
        .filter(|file| options.write || is_standard_output(&file.name))
    {
        // Appending to a UTF-16 ledger would mix two encodings.
        read_for_editing(Path::new(&*file.name))?;
    }
    // Listing a cluster is slow, so it is done before the lock is taken.
    let mut input = ReportInput::load(config, &ledger.policy, options.query, reporter)?;
    let writer = options
        .write
        .then(|| lock_ledger(config, ledger.get_files()))
        .transpose()?;
    if writer.is_some() {
        let current = LoadedLedger::load(config)?;
        if current.contents != ledger.contents {
            input = reevaluate_input(config, input, &current.policy);
            ledger = current;
        }
    }
    let files = ledger.get_files();
    let scan = Scan::new(&input.policy, &input.index, &input.query)?;
    let drafts = build_drafts(&input, &scan, reporter);
    let mut texts: BTreeMap<&str, String> = BTreeMap::new();
    for (index, draft) in drafts.iter().enumerate() {
        let days = MIN_EXPIRY_DAYS + index * (MAX_EXPIRY_DAYS - MIN_EXPIRY_DAYS) / drafts.len();
        let team = input
            .policy
            .find_pattern_team(&draft.namespace_selector.namespace)
            .map(Arc::as_ref);
        let owner = options.owner.as_deref().or(team).unwrap_or(UNKNOWN_OWNER);
        let entry = draft.format_entry(
            owner,
            input.query.date + Days::new(days as u64),
            &options.ticket,
            DRAFT_REASON,
        );
        *texts
            .entry(draft.file.map_or("", |file| &file.name))
            .or_default() += &(entry + "\n");
    }
    let text = if let Some(writer) = writer {
        writer.replace_files(&plan_changes(&ledger, &texts)?)?;
        String::new()
    } else {
        let is_new = files
            .iter()
            .all(|file| !fs::metadata(&*file.name).is_ok_and(|file| file.len() > 0));
        // An existing ledger may lack a trailing newline.
        let prefix = if is_new {
            format!("# {HEADER}\n")
        } else {
            "\n".to_owned()
        };
        texts
            .into_values()
            .fold(prefix, |joined, text| joined + &text)
    };
    let mut notes = scan.notes.clone();
    notes.push(format!(
        "drafted {}; review the owner, date and reason of each",
        format_count(drafts.len(), "line")
    ));
    Ok(InitReport { text, notes })
}

fn is_standard_output(path: &str) -> bool {
    Path::new(path).is_file() && Handle::stdout().ok() == Handle::from_path(path).ok()
}

/// A policy, and the bytes that its ledger was parsed from.
struct LoadedLedger {
    policy: Policy,
    /// By file name. A missing file has no entry.
    contents: BTreeMap<String, Vec<u8>>,
}

impl LoadedLedger {
    fn load(config: &ResolvedConfig) -> Result<Self> {
        let path = config.get_ledger_path();
        let mut sources = config
            .get_policy_files(path.is_file() || is_ledger_directory(&path))
            .read_sources()?;
        let files = sources.ledger.files.iter();
        let contents = files
            .map(|file| (file.name.clone(), file.bytes.clone()))
            .collect();
        add_new_files(config, &mut sources);
        let policy = config.build_base_policy().load_sources(&sources)?;
        Ok(Self { policy, contents })
    }

    fn get_files(&self) -> &[LedgerFile] {
        self.policy.ledger().map_or(&[], |ledger| &ledger.files)
    }
}

fn lock_ledger(config: &ResolvedConfig, files: &[LedgerFile]) -> Result<FileWriter> {
    let boundary = config.find_ledger_boundary()?;
    let mut paths: Vec<_> = files
        .iter()
        .map(|file| PathBuf::from(&*file.name))
        .collect();
    for path in &paths {
        boundary.create_parent_directory(path)?;
    }
    paths.push(config.get_ledger_path());
    Ok(FileWriter::lock_directories(paths, Some(boundary))?)
}

/// Evaluates the objects of `input` against `policy`, without listing them again.
fn reevaluate_input(
    config: &ResolvedConfig,
    mut input: ReportInput,
    policy: &Policy,
) -> ReportInput {
    for cluster in &mut input.clusters {
        cluster.policy = policy.with_config(PolicyConfig::clone(&cluster.policy.config));
    }
    ReportInput::from_snapshots(config, policy, input.clusters, input.query)
}

/// Adds each ledger file that is missing, or that the shell has just truncated, as a file with no
/// lines.
fn add_new_files(config: &ResolvedConfig, sources: &mut PolicySources) {
    let path = config.get_ledger_path();
    let teams = config.settings.teams.clone().unwrap_or_default();
    sources.ledger.is_directory = match path.metadata() {
        Ok(metadata) => metadata.is_dir(),
        Err(_) => path.extension().is_none() && !teams.is_empty(),
    };
    let mut expected_paths: Vec<_> = teams
        .iter()
        .map(|(team, _)| path.join(format!("{team}.txt")))
        .collect();
    if !sources.ledger.is_directory {
        expected_paths = vec![path];
    } else if teams.is_empty() && sources.ledger.files.is_empty() {
        expected_paths = vec![path.join(LEDGER_FILE)];
    }
    sources.ledger.files.retain(|file| !is_blank(file));
    for name in expected_paths.iter().map(|path| path.display().to_string()) {
        if sources.ledger.files.iter().all(|file| file.name != name) {
            sources.ledger.files.push(SourceFile {
                name,
                bytes: b"#".into(),
            });
        }
    }
}

/// Returns one draft per required entry. A workload that floats in several clusters gets one entry
/// without a cluster.
fn build_drafts<'a>(
    input: &'a ReportInput,
    scan: &Scan,
    reporter: &dyn Reporter,
) -> Vec<EntryDraft<'a>> {
    let mut workload_groups: Vec<Vec<ViolationRow>> = Vec::new();
    let mut group_indexes = HashMap::new();
    for row in scan.violations.iter().filter(|row| !row.exempt) {
        let index = *group_indexes
            .entry(row.violation.identity_hash)
            .or_insert(workload_groups.len());
        workload_groups.resize_with(workload_groups.len().max(index + 1), Vec::new);
        workload_groups[index].push(row);
    }
    let mut drafts: Vec<EntryDraft> = Vec::new();
    let mut draft_indexes = HashMap::new();
    for rows in workload_groups {
        let clusters: BTreeSet<_> = rows
            .iter()
            .map(|row| row.cluster.or(input.policy.config.cluster.as_deref()))
            .collect();
        let is_shared = clusters.contains(&None) || clusters.len() > 1;
        for cluster in if is_shared {
            BTreeSet::from([None])
        } else {
            clusters
        } {
            let images = rows
                .iter()
                .flat_map(|row| row.uncovered)
                .map(String::as_str);
            let draft = input.policy.draft_entry(
                cluster,
                rows[0].namespace,
                rows[0].violation.get_entry_target(),
                images,
            );
            let Some(draft) = validate_draft(draft, &rows[0], reporter) else {
                continue;
            };
            // Runs of one owner share a name prefix, and therefore an entry.
            let key = (
                draft.namespace_selector.clone(),
                draft.workload.kind.clone(),
                draft.workload.name.clone(),
            );
            match draft_indexes
                .get(&key)
                .map(|index: &usize| &mut drafts[*index])
            {
                Some(existing) => existing.workload.add_repositories(&draft.workload),
                None => {
                    draft_indexes.insert(key, drafts.len());
                    drafts.push(draft);
                }
            }
        }
    }
    drafts
}

/// Returns `draft` if it can be appended, and otherwise reports a warning.
fn validate_draft<'a>(
    draft: Option<EntryDraft<'a>>,
    row: &ViolationRow,
    reporter: &dyn Reporter,
) -> Option<EntryDraft<'a>> {
    let id = row.format_id();
    let warning = match draft.filter(|draft| draft.workload.has_kind_and_repository()) {
        None => format!("a ledger line cannot name {id} and its images; pin them"),
        Some(EntryDraft {
            replaced_entry: Some(entry),
            workload,
            ..
        }) => {
            format!(
                "to cover {id}, change the workload on line {} of {} to {workload}",
                entry.line_number, entry.file
            )
        }
        Some(EntryDraft { file: None, .. }) => {
            format!("no team has the namespace of {id}, so its line has no ledger file")
        }
        Some(draft) => return Some(draft),
    };
    reporter.report_warning(&warning);
    None
}

/// Creates missing files, so that every team has one.
fn plan_changes(
    ledger: &LoadedLedger,
    additions: &BTreeMap<&str, String>,
) -> Result<Vec<FileChange>> {
    let mut changes = Vec::new();
    for file in ledger.get_files() {
        let path = Path::new(&*file.name);
        let bytes = ledger
            .contents
            .get(&*file.name)
            .cloned()
            .unwrap_or_default();
        let before =
            String::from_utf8(bytes).with_context(|| format!("{} is not UTF-8", path.display()))?;
        let newline = detect_line_ending(&before);
        let mut text = if before.trim().is_empty() {
            format!("# {HEADER}\n")
        } else {
            before.clone()
        };
        if let Some(lines) = additions.get(&*file.name) {
            text += if text.ends_with('\n') { "" } else { newline };
            text += &lines.replace('\n', newline);
        }
        if text != before {
            changes.push(FileChange::edit_file(path, before, text));
        }
    }
    Ok(changes)
}
