//! Paths in a repository. They are held canonical, so that equal files have equal paths.

use std::{
    env, fs,
    path::{Component, Path, PathBuf},
    sync::LazyLock,
};

use crate::{
    config::files::read_source,
    git::ignored::find_git_root,
    util::{once_map::OnceMap, source_file::decode_text},
};

pub use crate::util::path::join_lexically;

static WORKING_DIRECTORY: LazyLock<PathBuf> =
    LazyLock::new(|| env::current_dir().unwrap_or_default());

/// A path that does not exist is only made absolute.
pub fn canonicalize_path(path: &Path) -> PathBuf {
    let absolute = WORKING_DIRECTORY.join(path);
    fs::canonicalize(&absolute).unwrap_or(absolute)
}

/// Formats `path` for a message: relative to the working directory if it is inside it.
pub fn format_relative_path(path: &Path) -> String {
    match path.strip_prefix(&*WORKING_DIRECTORY) {
        Ok(relative) if relative == Path::new("") => ".".to_owned(),
        Ok(relative) => relative.display().to_string(),
        Err(_) => path.display().to_string(),
    }
}

/// Makes a result of [`format_relative_path`] relative to its git top level, as CI systems expect.
pub fn format_top_level_path(name: &str) -> String {
    // A file can have thousands of findings.
    static TOP_LEVELS: LazyLock<OnceMap<PathBuf, Option<PathBuf>>> =
        LazyLock::new(OnceMap::default);
    let path = WORKING_DIRECTORY.join(name);
    let find_root = || Some(find_git_root(&path).filter(|_| path.exists())?.to_owned());
    let root = TOP_LEVELS.get_or_compute(path.clone(), find_root);
    match root.and_then(|root| path.strip_prefix(root).ok()) {
        Some(relative) if relative != Path::new("") => relative.display().to_string(),
        _ => name.to_owned(),
    }
}

/// Returns the git top level of the canonical `path`. Outside git, returns the working directory if
/// it contains `path`, or else the directory of `path`.
pub fn find_working_tree(path: &Path) -> PathBuf {
    let fallback = match path.parent() {
        _ if path.is_relative() || path.starts_with(&*WORKING_DIRECTORY) => &WORKING_DIRECTORY,
        Some(parent) if !path.is_dir() => parent,
        _ => path,
    };
    find_git_root(&WORKING_DIRECTORY.join(path))
        .unwrap_or(fallback)
        .to_owned()
}

pub fn count_common_components(left: &Path, right: &Path) -> usize {
    let pairs = left.components().zip(right.components());
    pairs.take_while(|(left, right)| left == right).count()
}

/// Returns the path from `directory` to `target`, which are both absolute and normalized.
pub fn compute_relative_path(directory: &Path, target: &Path) -> PathBuf {
    let common_count = count_common_components(directory, target);
    let ascent = directory
        .components()
        .skip(common_count)
        .map(|_| Component::ParentDir);
    let descent = target.components().skip(common_count);
    [Component::CurDir]
        .into_iter()
        .chain(ascent)
        .chain(descent)
        .collect()
}

/// Returns `""` for a file that cannot be read. Use it only where a render reports that error.
pub fn read_text(path: &Path) -> String {
    let source = path.is_file().then(|| read_source(path).ok()).flatten();
    let text = source.and_then(|it| Some(decode_text(&it.name, &it.bytes).ok()?.into_owned()));
    text.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_path_joins_back_to_its_target() {
        for (directory, target) in [
            ("/a/b", "/a/c/d"),
            ("/a", "/a/b"),
            ("/a/b", "/a"),
            ("/a", "/a"),
        ] {
            let relative = compute_relative_path(directory.as_ref(), target.as_ref());
            assert_eq!(
                join_lexically(directory.as_ref(), relative),
                Path::new(target)
            );
        }
    }
}
