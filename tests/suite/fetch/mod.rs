//! The fetcher, the cache and the sandbox, through the library API and servers on loopback.

mod cache;
mod git;
mod helm_repository;
mod http;
mod oci;
#[cfg(target_os = "linux")]
mod pin;
mod sandbox;
mod version_range;

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use polexc::{
    cache::Cache,
    fetch::{FetchOptions, Fetcher, ResolvedSource, SourceRef, UserConfig},
};
use tempfile::TempDir;

/// A cache directory and settings. Each resolution through it is a separate run.
struct Fixture {
    directory: TempDir,
    options: FetchOptions,
    user_config: UserConfig,
}

impl Fixture {
    fn new() -> Self {
        Self {
            directory: TempDir::new().unwrap(),
            options: FetchOptions {
                mirrors: Vec::new(),
                is_offline: false,
                timeout: Duration::from_secs(30),
            },
            user_config: UserConfig::default(),
        }
    }

    fn create_fetcher(&self) -> Fetcher {
        let cache = Arc::new(Cache::new(Some(self.directory.path().join("cache"))));
        Fetcher::with_user_config(cache, self.options.clone(), self.user_config.clone())
    }

    #[track_caller]
    fn resolve_source(&self, source: &SourceRef) -> Arc<ResolvedSource> {
        match self.create_fetcher().resolve_source(source) {
            Ok(resolved) => resolved,
            Err(error) => panic!("{}", error.format_cause()),
        }
    }

    #[track_caller]
    fn assert_error(&self, source: &SourceRef, expected: &str) {
        let cause = self
            .create_fetcher()
            .resolve_source(source)
            .unwrap_err()
            .format_cause();
        assert!(
            cause.contains(expected) && !cause.contains("secret"),
            "{cause}"
        );
    }

    fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }
}

fn create_chart_source(repository_url: &str, version: &str) -> SourceRef {
    SourceRef::HelmChart {
        repository_url: repository_url.into(),
        chart: "app".into(),
        version: version.into(),
        is_insecure: false,
    }
}

#[track_caller]
fn read_source_file(source: &ResolvedSource, name: &str) -> String {
    fs::read_to_string(source.path.join(name)).unwrap()
}
