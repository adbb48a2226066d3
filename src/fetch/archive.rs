//! Extracts an untrusted tar archive, optionally gzip-compressed.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::symlink,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use flate2::bufread::MultiGzDecoder;
use tar::{Archive, EntryType};

use crate::util::path::resolve_path;

const DEFAULT_LIMITS: Limits = Limits {
    max_bytes: 1 << 30,
    max_entry_count: 200_000,
};
pub(super) const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("cannot extract the archive")]
    Io(#[source] Arc<io::Error>),
    #[error("the archive entry {0:?} points outside the archive")]
    Escape(PathBuf),
    #[error("the archive entry {0:?} is not a file, directory or link")]
    UnsupportedEntry(PathBuf),
    #[error("the archive exceeds the limit of {} MiB unpacked", .0 >> 20)]
    TooLarge(u64),
    #[error("the archive exceeds the limit of {0} entries")]
    TooManyEntries(usize),
    #[error("the chart archive has no Chart.yaml in its top-level directory")]
    MissingChartFile,
}

impl From<io::Error> for ArchiveError {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Tree,
    /// The first component of each path is dropped, as Helm does.
    Chart,
}

#[derive(Clone, Copy)]
struct Limits {
    max_bytes: u64,
    max_entry_count: usize,
}

/// `root` must be an empty directory with a canonical path.
pub(super) fn extract_archive(
    content: &[u8],
    root: &Path,
    layout: Layout,
) -> Result<(), ArchiveError> {
    if content.starts_with(&GZIP_MAGIC) {
        extract_tar(MultiGzDecoder::new(content), root, layout)
    } else {
        extract_tar(content, root, layout)
    }
}

/// Like [`extract_archive`], for an uncompressed stream.
pub(super) fn extract_tar(
    reader: impl Read,
    root: &Path,
    layout: Layout,
) -> Result<(), ArchiveError> {
    extract_with_limits(reader, root, layout, DEFAULT_LIMITS)?;
    if layout == Layout::Chart && !root.join("Chart.yaml").is_file() {
        return Err(ArchiveError::MissingChartFile);
    }
    Ok(())
}

fn extract_with_limits(
    reader: impl Read,
    root: &Path,
    layout: Layout,
    limits: Limits,
) -> Result<(), ArchiveError> {
    let mut reader = reader.take(limits.max_bytes);
    let result = extract_entries(&mut reader, root, layout, limits);
    // Reading to the end verifies the gzip checksum.
    let result = result.and_then(|()| Ok(io::copy(&mut reader, &mut io::sink())?));
    match reader.limit() {
        0 => Err(ArchiveError::TooLarge(limits.max_bytes)),
        _ => result.map(drop),
    }
}

fn extract_entries(
    reader: impl Read,
    root: &Path,
    layout: Layout,
    limits: Limits,
) -> Result<(), ArchiveError> {
    let mut symlinks = Vec::new();
    let mut total_bytes = 0_u64;
    for (index, entry) in Archive::new(reader).entries()?.enumerate() {
        let mut entry = entry?;
        let entry_type = entry.header().entry_type();
        if index >= limits.max_entry_count {
            return Err(ArchiveError::TooManyEntries(limits.max_entry_count));
        }
        if entry_type == EntryType::XGlobalHeader {
            continue;
        }
        let name = entry.path()?.into_owned();
        let path = join_entry_path(root, &name, layout)?;
        if path == root {
            continue;
        }
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        // A hard link counts as a copy, because the cache reads it again to hash the tree.
        total_bytes = total_bytes.saturating_add(match entry_type {
            EntryType::Link => fs::metadata(join_entry_path(root, &target, layout)?)?.len(),
            _ => entry.size(),
        });
        if total_bytes > limits.max_bytes {
            return Err(ArchiveError::TooLarge(limits.max_bytes));
        }
        match entry_type {
            EntryType::Directory => fs::create_dir_all(path)?,
            EntryType::Regular | EntryType::Continuous => {
                if io::copy(&mut entry, &mut File::create(path)?)? != entry.size() {
                    return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
                }
            }
            EntryType::Link => fs::hard_link(join_entry_path(root, &target, layout)?, path)?,
            EntryType::Symlink => symlinks.push((name, path, target)),
            _ => return Err(ArchiveError::UnsupportedEntry(name)),
        }
    }
    // Symlinks come last, so nothing is written through one. One can redirect another, so they are
    // checked only when all exist.
    for (_, path, target) in &symlinks {
        symlink(target, path)?;
    }
    for (name, path, target) in symlinks {
        if target.is_absolute() || !resolve_path(&path)?.starts_with(root) {
            return Err(ArchiveError::Escape(name));
        }
    }
    Ok(())
}

fn join_entry_path(root: &Path, name: &Path, layout: Layout) -> Result<PathBuf, ArchiveError> {
    let components = name.components().filter(|it| *it != Component::CurDir);
    if !components
        .clone()
        .all(|it| matches!(it, Component::Normal(_)))
    {
        return Err(ArchiveError::Escape(name.into()));
    }
    let mut path = root.to_owned();
    path.extend(components.skip(usize::from(layout == Layout::Chart)));
    Ok(path)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use EntryType::{Char, Fifo, Link, Regular, Symlink};

    use super::*;

    /// The third field of an entry is a file's content or a link's target.
    fn build_tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for &(entry_type, name, text) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(entry_type);
            let content = if entry_type == Regular { text } else { "" };
            if entry_type != Regular {
                header.set_link_name_literal(text).unwrap();
            }
            header.set_size(content.len() as u64);
            header.set_cksum();
            builder.append(&header, content.as_bytes()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    fn extract_bytes(content: &[u8]) -> Result<(), ArchiveError> {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap().join("root");
        let limits = Limits {
            max_bytes: 8192,
            max_entry_count: 3,
        };
        let result = extract_with_limits(content, &root, Layout::Tree, limits);
        assert!(!root.with_file_name("outside").exists());
        result
    }

    #[test]
    fn links_within_the_archive_are_extracted() {
        let entries = [
            (Regular, "./a", "1"),
            (Symlink, "b/c", "../a"),
            (Link, "d", "a"),
        ];
        extract_bytes(&build_tar(&entries)).unwrap();
    }

    #[test]
    fn entries_and_links_that_escape_are_rejected() {
        for entries in [
            &[(Regular, "../outside", "1")][..],
            &[(Symlink, "a", "../outside")],
            &[(Link, "a", "../outside")],
            &[(Symlink, "a", "b/.."), (Symlink, "b", ".")],
        ] {
            assert_matches!(
                extract_bytes(&build_tar(entries)),
                Err(ArchiveError::Escape(_))
            );
        }
        assert!(
            extract_bytes(&build_tar(&[
                (Symlink, "a", ".."),
                (Regular, "a/outside", "1")
            ]))
            .is_err()
        );
    }

    #[test]
    fn special_files_are_rejected() {
        for entry_type in [Fifo, Char] {
            assert_matches!(
                extract_bytes(&build_tar(&[(entry_type, "a", "")])),
                Err(ArchiveError::UnsupportedEntry(_))
            );
        }
    }

    #[test]
    fn oversized_and_truncated_archives_are_rejected() {
        let large_archive = build_tar(&[(Regular, "a", &"x".repeat(9000))]);
        assert_matches!(
            extract_bytes(&large_archive),
            Err(ArchiveError::TooLarge(_))
        );
        assert_matches!(
            extract_bytes(&build_tar(&[(Regular, "a", ""); 4])),
            Err(ArchiveError::TooManyEntries(3))
        );
        assert_matches!(
            extract_bytes(&build_tar(&[(Regular, "a", "123")])[..513]),
            Err(ArchiveError::Io(_))
        );
    }
}
