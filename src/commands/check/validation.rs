//! Finds invalid images, and validates a rendered ledger ConfigMap as the webhook would.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use crate::{
    commands::config::ResolvedConfig,
    config::{SETTINGS_FILE, config_map::ConfigMapFiles, sources::is_ledger_file},
    gitops::Repository,
    util::{diagnostic::Diagnostic, text::quote_text},
};

/// Returns what rendered but is invalid. It fails a gate, and leaves the counts of a report right.
pub fn list_validation_errors(
    config: &ResolvedConfig,
    repository: &Repository,
) -> Result<Vec<Diagnostic>> {
    Ok([
        repository.invalid_images.clone(),
        validate_ledger_config_maps(config, repository)?,
    ]
    .concat())
}

/// A ConfigMap is the ledger's if it has a `.txt` key, and either the settings or a ledger file's content.
fn validate_ledger_config_maps(
    config: &ResolvedConfig,
    repository: &Repository,
) -> Result<Vec<Diagnostic>> {
    if repository.iter_config_maps().next().is_none() {
        return Ok(Vec::new());
    }
    let ledger_files = config
        .get_policy_files(config.has_ledger())
        .read_sources()?
        .ledger
        .files;
    let get_key = |name: &str| {
        Path::new(name)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let mut errors = Vec::new();
    for (object, locate_object) in repository.iter_config_maps() {
        let data = &object["data"];
        let has_ledger_key = data
            .as_object()
            .is_some_and(|it| it.keys().any(|key| is_ledger_file(key)));
        let has_ledger_content = || {
            ledger_files.iter().any(|file| {
                !file.bytes.is_empty()
                    && data[get_key(&file.name)].as_str().map(str::as_bytes) == Some(&file.bytes)
            })
        };
        if !has_ledger_key || !(data[SETTINGS_FILE].is_string() || has_ledger_content()) {
            continue;
        }
        let files = ConfigMapFiles::deserialize(object)?;
        let mut messages = Vec::new();
        let keys = ledger_files.iter().map(|file| get_key(&file.name));
        // A single file may be stored under another key.
        for key in keys.filter(|key| {
            ledger_files.len() > 1
                && !files.data.contains_key(key)
                && !files.binary_data.contains_key(key)
        }) {
            messages.push(format!("lacks the ledger file {}", quote_text(&key)));
        }
        let policy = files
            .to_sources(true)
            .and_then(|sources| config.build_base_policy().load_sources(&sources));
        messages.extend(
            policy
                .err()
                .and_then(|it| it.0.into_iter().next())
                .map(|it| format!("would be rejected: {it}")),
        );
        for message in messages {
            let (location, name) = (
                locate_object(),
                quote_text(object["metadata"]["name"].as_str().unwrap_or_default()),
            );
            errors.push(Diagnostic::new(
                &location.format_file(),
                Some(location.line),
                format!("the ConfigMap {name} {message}"),
            ));
        }
    }
    Ok(errors)
}
