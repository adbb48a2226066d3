//! The ledger, the scope and the settings on disk.

use std::{
    fs,
    fs::File,
    io,
    io::Read,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use super::sources::{PolicySources, is_ledger_file};
use crate::{
    ledger::LedgerSources,
    util::{
        diagnostic::{Diagnostic, Diagnostics},
        source_file::{MAX_FILE_BYTES, SourceFile},
    },
};

/// The paths of the policy files.
#[derive(Default)]
pub struct PolicyFiles {
    /// A file or a directory.
    pub ledger: Option<PathBuf>,
    pub scope: Option<PathBuf>,
    pub settings: Option<PathBuf>,
}

impl PolicyFiles {
    pub fn read_sources(&self) -> Result<PolicySources, Diagnostics> {
        Ok(PolicySources {
            ledger: self
                .ledger
                .as_deref()
                .map(read_ledger)
                .transpose()?
                .unwrap_or_default(),
            scope: self.scope.as_deref().map(read_source).transpose()?,
            settings: self.settings.as_deref().map(read_source).transpose()?,
        })
    }
}

fn read_ledger(path: &Path) -> Result<LedgerSources, Diagnostic> {
    if !path.is_dir() {
        let mut files = vec![read_source(path)?];
        // An empty file may be a truncated ledger, but /dev/null is an explicitly empty one.
        let is_device = path
            .metadata()
            .is_ok_and(|metadata| metadata.file_type().is_char_device());
        files.retain(|file| !(is_device && file.bytes.is_empty()));
        return Ok(LedgerSources {
            files,
            is_directory: false,
        });
    }
    let entries = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| build_read_error(path, &error))?;
    let has_wrong_case = |path: &PathBuf| {
        path.extension()
            .is_some_and(|extension| extension != "txt" && extension.eq_ignore_ascii_case("txt"))
    };
    if let Some(file) = entries.iter().map(fs::DirEntry::path).find(has_wrong_case) {
        let message = "the extension of a ledger file must be .txt, in lower case";
        return Err(Diagnostic::new(&file.display().to_string(), None, message));
    }
    let ledger_files = entries
        .iter()
        .filter(|entry| is_ledger_file(&entry.file_name().to_string_lossy()));
    let mut files = ledger_files
        .map(|entry| read_source(&entry.path()))
        .collect::<Result<Vec<_>, _>>()?;
    if files.is_empty() {
        return Err(Diagnostic::new(
            &path.display().to_string(),
            None,
            "the directory has no NAME.txt",
        ));
    }
    files.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(LedgerSources {
        files,
        is_directory: true,
    })
}

pub fn is_ledger_directory(path: &Path) -> bool {
    let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.any(|entry| is_ledger_file(&entry.file_name().to_string_lossy()))
}

/// Reads at most `MAX_FILE_BYTES + 1` bytes, which is enough for the parser to reject an oversized file.
pub fn read_source(path: &Path) -> Result<SourceFile, Diagnostic> {
    let mut bytes = Vec::new();
    let result = File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    result.map_err(|error| build_read_error(path, &error))?;
    Ok(SourceFile {
        name: path.display().to_string(),
        bytes,
    })
}

/// Reads a UTF-8 file for in-place editing. A missing file yields an empty string.
pub fn read_for_editing(path: &Path) -> Result<String, Diagnostic> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        result => result.map_err(|error| build_read_error(path, &error))?,
    };
    let build_encoding_error = |_| {
        Diagnostic::new(
            &path.display().to_string(),
            None,
            "polexc edits only UTF-8 files; save it as UTF-8",
        )
    };
    String::from_utf8(bytes).map_err(build_encoding_error)
}

fn build_read_error(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(
        &path.display().to_string(),
        None,
        format!("cannot read the file: {error}"),
    )
}
