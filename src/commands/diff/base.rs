//! Reads the settings, the ledger and its history at the merge base. What is invalid there becomes a note,
//! because the change may fix it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{Baseline, export::ExportedTree, revision::Revision};
use crate::{
    commands::{
        config::{ConfigOverrides, ResolvedConfig},
        history::{
            ledger_history::LedgerHistory, read_ledger_history,
            replay::locations::has_active_entries,
        },
    },
    config::{SETTINGS_FILE, Settings, files::read_source, sources::LEDGER_DIRECTORY},
    git::Git,
    gitops::{
        paths::{canonicalize_path, read_text},
        walk::has_manifest_extension,
    },
    policy::Policy,
    util::diagnostic::Diagnostics,
    yaml::parse_json_value,
};

pub struct MergeBase {
    pub revision: Revision,
    pub baseline: Baseline,
    pub history: LedgerHistory,
    pub notes: Vec<String>,
    pub tree: ExportedTree,
}

impl MergeBase {
    pub fn read(git: &Git, commit: &str, head: &Revision) -> Result<Self> {
        let tree = ExportedTree::new(git, commit, &head.config)?;
        let mut notes = Vec::new();
        let config = resolve_config(&tree, &head.config, &mut notes)?;
        let history = read_ledger_history(
            &config,
            git,
            &tree.export.root,
            commit,
            head.policy.entries(),
        )?;
        let has_ledger = config.get_ledger_path().exists();
        let mut policy = load_policy(&tree, &config, false, true).unwrap_or_else(|errors| {
            notes.push(format!(
                "the base's scope is invalid, so this change's is used: {}",
                tree.format_first_error(&errors)
            ));
            head.replace_entries([])
        });
        let (mut baseline, mut waiver, mut entries) = (Baseline::Valid, None, Vec::new());
        match load_policy(&tree, &config, has_ledger, false) {
            Ok(_) if !has_ledger && head.config.has_ledger() => {
                (baseline, waiver) = (Baseline::Absent, Some("the base has no ledger".to_owned()));
            }
            Ok(loaded) => {
                policy = Policy {
                    scope: policy.scope,
                    ..loaded
                }
            }
            Err(errors) => {
                let error = tree.format_first_error(&errors);
                entries = Vec::from_iter(history.iter_entries().cloned());
                entries.sort_by_cached_key(|entry| entry.format_id());
                match entries.is_empty() {
                    true => {
                        (baseline, waiver) = (
                            Baseline::Invalid,
                            Some(format!("the base is invalid ({error})")),
                        )
                    }
                    false => notes.push(format!(
                        "the base is invalid ({error}), so its last valid ledger is used"
                    )),
                }
            }
        }
        notes
            .extend(waiver.map(|it| format!("a rise in the debt does not fail this change: {it}")));
        let mut settings_file = config
            .settings_path
            .as_deref()
            .map(read_source)
            .transpose()?;
        if let Some(file) = &mut settings_file {
            file.name = tree.to_working_tree_name(&file.name);
        }
        let mut revision = Revision {
            config,
            settings_file,
            scope_file: head.scope_file.clone(),
            policy,
            export: Some(tree.export.clone()),
        };
        if !entries.is_empty() {
            revision.policy = revision.replace_entries(entries);
        }
        Ok(Self {
            revision,
            baseline,
            history,
            notes,
            tree,
        })
    }
}

/// Settings or a ledger that the change moved are looked up among the files that it deletes.
fn resolve_config(
    tree: &ExportedTree,
    head: &ResolvedConfig,
    notes: &mut Vec<String>,
) -> Result<ResolvedConfig> {
    // Only the directory is resolved, because the change may have replaced the file with a symlink.
    let map_path = |path: &PathBuf| {
        let path = canonicalize_path("".as_ref()).join(path);
        let resolved = path
            .parent()
            .zip(path.file_name())
            .map(|(parent, name)| canonicalize_path(parent).join(name));
        tree.export
            .to_exported_path(&resolved.unwrap_or(canonicalize_path(&path)))
    };
    let deleted = tree.changed_files.iter().filter(|path| !path.exists());
    let deleted = Vec::from_iter(deleted.map(|path| tree.export.to_exported_path(path)));
    let directory = tree.to_exported_path(Path::new(""))?;
    let expected_path = head
        .settings_path
        .as_ref()
        .map_or(directory.join(SETTINGS_FILE), map_path);
    let moved = deleted.iter().filter(|path| is_settings_file(path));
    let moved = moved.filter(|_| head.settings_path.is_some());
    let settings_path = [&expected_path]
        .into_iter()
        .chain(moved)
        .find(|path| path.is_file())
        .cloned();
    if let Some(path) = &settings_path
        && let Err(error) = Settings::parse(&read_source(path)?)
    {
        let error = tree.format_first_error(&error.into());
        notes.push(format!(
            "the base's settings are invalid, so this change's are used: {error}"
        ));
        let replacement = head.settings_path.as_ref().map(fs::read).transpose()?;
        // Remove the file first, so that a symlink is not followed.
        fs::remove_file(path)?;
        fs::write(path, replacement.unwrap_or_default())?;
    }
    let overrides = ConfigOverrides {
        settings_path,
        date: Some(head.date),
        ledger_path: head.overrides.ledger_path.as_ref().map(map_path),
        scope_path: head
            .overrides
            .scope_path
            .as_ref()
            .map(map_path)
            .filter(|path| path.exists()),
        // Skip validation of the name, because the base's settings may not list the cluster.
        cluster_name: None,
        ..head.overrides.clone()
    };
    let mut config = ResolvedConfig::resolve_in_directory(directory, overrides)?;
    config.overrides.cluster_name = head.overrides.cluster_name.clone();
    if !config.get_ledger_path().exists() {
        let head_ledger = Some(map_path(&head.get_ledger_path())).filter(|path| path.exists());
        config.overrides.ledger_path = head_ledger
            .or_else(|| find_moved_ledger(&deleted))
            .or_else(|| {
                Some(config.get_default_ledger_path())
                    .filter(|it| deleted.iter().any(|file| file.starts_with(it)))
            })
            .or(config.overrides.ledger_path);
    }
    Ok(config)
}

/// The ledger and the scope are loaded separately, so that an error in one does not discard the other.
fn load_policy(
    tree: &ExportedTree,
    config: &ResolvedConfig,
    includes_ledger: bool,
    includes_scope: bool,
) -> Result<Policy, Diagnostics> {
    let mut files = config.get_policy_files(includes_ledger);
    files.scope.take_if(|_| !includes_scope);
    let mut sources = files.read_sources()?;
    for file in &mut sources.ledger.files {
        file.name = tree.to_working_tree_name(&file.name);
    }
    config.build_base_policy().load_sources(&sources)
}

/// No other YAML file parses as settings, because they permit no unknown key.
fn is_settings_file(path: &Path) -> bool {
    let has_settings = || {
        let is_valid = read_source(path).is_ok_and(|source| Settings::parse(&source).is_ok());
        is_valid
            && parse_json_value(&read_text(path))
                .is_ok_and(|it| it.as_object().is_some_and(|keys| !keys.is_empty()))
    };
    path.ends_with(SETTINGS_FILE) || (has_manifest_extension(path) && has_settings())
}

fn find_moved_ledger(deleted: &[PathBuf]) -> Option<PathBuf> {
    let is_ledger = |path: &&PathBuf| {
        read_source(path).is_ok_and(|source| has_active_entries(path, &source.bytes))
    };
    let file = deleted.iter().find(is_ledger)?;
    let directory = file.parent()?;
    let mut siblings = deleted
        .iter()
        .filter(|path| *path != file && path.parent() == Some(directory));
    let is_directory =
        directory.ends_with(LEDGER_DIRECTORY) || siblings.any(|path| is_ledger(&path));
    Some(if is_directory { directory } else { file }.to_owned())
}
