//! Removes unused entries, and the staging files of killed runs.

use std::{
    fs::{self, File},
    io,
    path::Path,
    time::{Duration, SystemTime},
};

use super::STAGING_BUCKET;

const PRUNE_INTERVAL: Duration = Duration::from_hours(24);
const MAX_ENTRY_AGE: Duration = Duration::from_hours(30 * 24);
/// Longer than any run, so the staging directory of a live process is never removed.
const MAX_STAGING_AGE: Duration = Duration::from_hours(24);

pub(super) fn prune_if_due(root: &Path, now: SystemTime) -> io::Result<()> {
    let marker_path = root.join("last-prune");
    if get_age(&marker_path, now).is_some_and(|age| age < PRUNE_INTERVAL) {
        return Ok(());
    }
    File::create(marker_path)?.set_modified(now)?;
    for bucket in fs::read_dir(root)?.flatten() {
        let is_staging = bucket.file_name() == STAGING_BUCKET;
        let max_age = if is_staging {
            MAX_STAGING_AGE
        } else {
            MAX_ENTRY_AGE
        };
        for entry in fs::read_dir(bucket.path()).into_iter().flatten().flatten() {
            let path = entry.path();
            // A partly removed directory fails verification, so removal need not be atomic.
            if get_age(&path, now).is_some_and(|age| age > max_age) {
                _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            }
        }
    }
    Ok(())
}

fn get_age(path: &Path, now: SystemTime) -> Option<Duration> {
    now.duration_since(path.symlink_metadata().ok()?.modified().ok()?)
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::Cache;

    #[test]
    fn staging_directories_expire_after_a_day_and_entries_after_30() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(directory.path().into()));
        cache.write_entry("bucket", "key", b"content").unwrap();
        let staging_path = cache.create_staging_directory().unwrap().keep();
        let prune_after = |hour_count| {
            let now = SystemTime::now() + Duration::from_hours(hour_count);
            prune_if_due(cache.get_root().unwrap(), now).unwrap();
        };
        prune_after(12);
        prune_after(30);
        assert!(
            staging_path.exists(),
            "the second call is within the prune interval"
        );
        prune_after(48);
        assert!(!staging_path.exists());
        assert!(cache.read_entry("bucket", "key").is_some());
        prune_after(31 * 24);
        assert!(cache.read_entry("bucket", "key").is_none());
    }

    #[test]
    fn reading_an_entry_resets_its_age() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(directory.path().into()));
        cache.write_entry("bucket", "key", b"content").unwrap();
        let file = File::open(cache.get_entry_path("bucket", "key").unwrap()).unwrap();
        file.set_modified(SystemTime::now() - 2 * MAX_ENTRY_AGE)
            .unwrap();
        cache.read_entry("bucket", "key").unwrap();
        cache.prune_unused();
        assert!(cache.read_entry("bucket", "key").is_some());
    }
}
