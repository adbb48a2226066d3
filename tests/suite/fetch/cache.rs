use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::SystemTime,
};

use polexc::cache::{Cache, CacheError};
use tempfile::TempDir;

#[test]
fn the_directory_is_private_and_created_on_first_use() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("cache");
    let cache = Cache::new(Some(path.clone()));
    cache.prune_unused();
    assert!(!path.exists());
    cache.write_entry("bucket", "key", b"content").unwrap();
    assert_eq!(
        fs::metadata(path).unwrap().permissions().mode() & 0o777,
        0o700
    );
}

#[test]
fn a_truncated_entry_is_a_miss() {
    let directory = TempDir::new().unwrap();
    let cache = Cache::new(Some(directory.path().into()));
    cache.write_entry("bucket", "key", b"content").unwrap();
    assert_eq!(cache.read_entry("bucket", "key").unwrap(), b"content");
    let entry = fs::read_dir(directory.path().join("v1/bucket"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    File::options()
        .write(true)
        .open(entry.path())
        .unwrap()
        .set_len(35)
        .unwrap();
    assert_eq!(cache.read_entry("bucket", "key"), None);
}

#[test]
fn a_directory_is_populated_once_and_again_only_if_its_content_changes() {
    let directory = TempDir::new().unwrap();
    let call_count = AtomicUsize::new(0);
    let ensure_file = || {
        let cache = Cache::new(Some(directory.path().into()));
        let result = cache.ensure_directory::<CacheError>("bucket", "key", |path| {
            call_count.fetch_add(1, Ordering::Relaxed);
            fs::write(path.join("file"), "content").map_err(|error| CacheError::new(path, error))
        });
        result.unwrap().join("file")
    };
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(ensure_file)));
    File::open(ensure_file())
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();
    let path = ensure_file();
    assert_eq!(call_count.load(Ordering::Relaxed), 1);
    fs::write(path, "corrupt data").unwrap();
    assert_eq!(fs::read(ensure_file()).unwrap(), b"content");
}

#[test]
fn the_first_inserted_entry_wins() {
    let directory = TempDir::new().unwrap();
    let cache = Cache::new(Some(directory.path().into()));
    let insert_entry = |content: &[u8]| cache.insert_entry("bucket", "key", content.into());
    assert_eq!(insert_entry(b"first").unwrap(), b"first");
    assert_eq!(insert_entry(b"second").unwrap(), b"first");
    assert_eq!(cache.read_entry("bucket", "key").unwrap(), b"first");
}
