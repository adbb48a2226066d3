//! Plans the copy operations of an ArtifactGenerator without accessing the file system.

use std::{
    collections::BTreeMap,
    ops::Bound,
    path::{Component, Path, PathBuf},
};

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;
use serde_json::Value;

/// Maps each artifact path to its `(alias, source path)` pairs, in merge order.
pub type CopyPlan = BTreeMap<PathBuf, Vec<(String, PathBuf)>>;

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("invalid copy operation: {0}")]
    InvalidOperation(String),
    #[error("copy strategy {0:?} is not supported")]
    UnsupportedStrategy(String),
    #[error("copy source {0:?} must be @ALIAS/PATH with a relative PATH inside the source")]
    InvalidSource(String),
    #[error("copy destination {0:?} must be @artifact/PATH with a relative PATH without \"..\"")]
    InvalidDestination(String),
    #[error("source alias {0:?} is not defined")]
    UnknownAlias(String),
    #[error("invalid copy pattern: {0}")]
    InvalidPattern(String),
    #[error("copy source {0:?} matches no files")]
    NoMatch(String),
    #[error("artifact path {0:?} is both a file and a directory")]
    PathConflict(PathBuf),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Operation {
    from: String,
    to: String,
    exclude: Option<Vec<String>>,
    strategy: Option<String>,
    optional: Option<bool>,
}

/// Applies `operations` in order to the relative file paths in `files_by_alias`.
pub fn plan_copies(
    operations: &[Value],
    files_by_alias: &BTreeMap<String, Vec<PathBuf>>,
) -> Result<CopyPlan, CopyError> {
    let mut plan = CopyPlan::new();
    for operation in operations {
        let operation = Operation::deserialize(operation)
            .map_err(|error| CopyError::InvalidOperation(error.to_string()))?;
        apply_operation(&mut plan, &operation, files_by_alias)?;
    }
    match plan.keys().find(|path| is_directory(&plan, path)) {
        Some(path) => Err(CopyError::PathConflict(path.clone())),
        None => Ok(plan),
    }
}

fn apply_operation(
    plan: &mut CopyPlan,
    operation: &Operation,
    files_by_alias: &BTreeMap<String, Vec<PathBuf>>,
) -> Result<(), CopyError> {
    let is_merge = match operation.strategy.as_deref().unwrap_or_default() {
        "" | "Overwrite" => false,
        "Merge" => true,
        other => return Err(CopyError::UnsupportedStrategy(other.to_owned())),
    };
    let invalid_source = || CopyError::InvalidSource(operation.from.clone());
    let (alias, pattern) = operation
        .from
        .strip_prefix('@')
        .and_then(|rest| rest.split_once('/'))
        .ok_or_else(invalid_source)?;
    let source = normalize_path(pattern).ok_or_else(invalid_source)?;
    let destination = operation
        .to
        .strip_prefix("@artifact/")
        .filter(|path| path.split('/').all(|part| part != ".."));
    let destination = destination
        .and_then(normalize_path)
        .ok_or_else(|| CopyError::InvalidDestination(operation.to.clone()))?;
    let files = files_by_alias
        .get(alias)
        .ok_or_else(|| CopyError::UnknownAlias(alias.to_owned()))?;
    let excludes = operation
        .exclude
        .iter()
        .flatten()
        .map(|pattern| compile_glob(pattern))
        .collect::<Result<Vec<_>, _>>()?;
    let glob = is_glob(pattern)
        .then(|| compile_source_glob(&source))
        .transpose()?;
    let base: PathBuf = source
        .iter()
        .take_while(|part| !is_glob(&part.to_string_lossy()))
        .collect();
    let depth = source.iter().count();

    let mut has_match = false;
    for file in files {
        // `entry` is the file or directory that `pattern` selects, and `nested` is below it.
        let entry: PathBuf = file.iter().take(depth).collect();
        let nested: PathBuf = file.iter().skip(depth).collect();
        let is_file = entry == *file;
        let entry_name = entry.file_name().unwrap_or_default();
        let target = match &glob {
            Some(glob) if !glob.is_match(&entry) || is_excluded(&entry, &base, &excludes) => {
                continue;
            }
            // Only a literal directory before `/**` is removed from the path.
            Some(_) if pattern.ends_with("/**") && source.parent() == entry.parent() => {
                destination.join(entry_name)
            }
            Some(_) => destination.join(&entry),
            None if entry != source => continue,
            None if is_file
                && !operation.to.ends_with('/')
                && !is_directory(plan, &destination) =>
            {
                destination.clone()
            }
            None => destination.join(entry_name),
        };
        has_match = true;
        let mut checked_paths = file.ancestors().take(nested.iter().count().max(1));
        if checked_paths.any(|path| is_excluded(path, &base, &excludes)) {
            continue;
        }
        let sources = plan
            .entry(target.iter().chain(&nested).collect())
            .or_default();
        // source-watcher overwrites the files inside a selected directory, even with Merge.
        if !(is_merge && is_file) {
            sources.clear();
        }
        sources.push((alias.to_owned(), file.clone()));
    }
    if !has_match && operation.optional != Some(true) {
        return Err(CopyError::NoMatch(operation.from.clone()));
    }
    Ok(())
}

/// Returns `None` if `text` is absolute or escapes its root.
fn normalize_path(text: &str) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for component in Path::new(text).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some(path)
}

fn is_directory(plan: &CopyPlan, path: &Path) -> bool {
    let mut following = plan.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
    path.as_os_str().is_empty()
        || following
            .next()
            .is_some_and(|(next, _)| next.starts_with(path))
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', ']'])
}

fn compile_glob(pattern: &str) -> Result<GlobMatcher, CopyError> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    Ok(glob
        .map_err(|error| CopyError::InvalidPattern(error.to_string()))?
        .compile_matcher())
}

/// `from` follows Go's `fs.Glob`: `**` matches one path segment, and braces are literal.
fn compile_source_glob(source: &Path) -> Result<GlobMatcher, CopyError> {
    let mut characters: Vec<_> = source.to_string_lossy().chars().collect();
    characters.dedup_by(|next, previous| (*next, *previous) == ('*', '*'));
    compile_glob(
        &String::from_iter(characters)
            .replace('{', r"\{")
            .replace('}', r"\}"),
    )
}

/// Matches `path`, `path` relative to `base`, and for a pattern without `/` the file name.
fn is_excluded(path: &Path, base: &Path, excludes: &[GlobMatcher]) -> bool {
    let relative = path
        .strip_prefix(base)
        .ok()
        .filter(|relative| !relative.as_os_str().is_empty());
    excludes.iter().any(|exclude| {
        let name = path
            .file_name()
            .filter(|_| !exclude.glob().glob().contains('/'));
        [Some(path), relative, name.map(Path::new)]
            .into_iter()
            .flatten()
            .any(|candidate| exclude.is_match(candidate))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plan_operations(operations: &[Value]) -> Result<CopyPlan, CopyError> {
        let files = ["app/a.yaml", "app/sub/b.md", "c.yaml"].map(PathBuf::from);
        plan_copies(operations, &[("repo".to_owned(), files.to_vec())].into())
    }

    #[test]
    fn computes_destinations() {
        for (from, to, exclude, expected) in [
            ("app/**", "", "none", "a.yaml sub/b.md"),
            ("**", "", "app", "c.yaml"),
            ("", "x", "*.md", "x/app/a.yaml x/c.yaml"),
            ("app/", "x/", "sub", "x/app/a.yaml"),
            ("app/**", "", "sub/**", "a.yaml"),
            ("**/*.yaml", "x", "none", "x/app/a.yaml"),
            ("c.yaml", "x", "none", "x"),
            ("./c.yaml", "x/", "none", "x/c.yaml"),
        ] {
            let operation = json!({"from": format!("@repo/{from}"), "to": format!("@artifact/{to}"), "exclude": [exclude]});
            let plan = plan_operations(&[operation]).unwrap();
            let paths: Vec<_> = plan.keys().map(|path| path.to_str().unwrap()).collect();
            assert_eq!(paths.join(" "), expected, "{from}");
        }
    }

    #[test]
    fn merge_keeps_earlier_sources() {
        for (strategy, expected_count) in [("Merge", 2), ("Overwrite", 1)] {
            let plan = plan_operations(&[
                json!({"from": "@repo/app/**", "to": "@artifact/"}),
                json!({"from": "@repo/absent", "to": "@artifact/", "optional": true}),
                json!({"from": "@repo/c.yaml", "to": "@artifact/a.yaml", "strategy": strategy}),
            ]);
            assert_eq!(plan.unwrap()[Path::new("a.yaml")].len(), expected_count);
        }
    }

    #[test]
    fn errors_name_the_invalid_value() {
        for (field, value) in [
            ("from", "@repo/../x"),
            ("from", "@repo//etc"),
            ("from", "@repo/*.absent"),
            ("to", "@artifact/a/../b"),
            ("to", "@artifact//a"),
            ("strategy", "Extract"),
            ("rename", "rename"),
        ] {
            let mut operation = json!({"from": "@repo/c.yaml", "to": "@artifact/"});
            operation[field] = value.into();
            assert!(
                plan_operations(&[operation])
                    .unwrap_err()
                    .to_string()
                    .contains(value),
                "{value}"
            );
        }
    }
}
