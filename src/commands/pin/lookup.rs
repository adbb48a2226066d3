//! Queries the registries of many images concurrently.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex, OnceLock, PoisonError},
    thread,
};

use crate::{
    cache::Cache,
    commands::{Reporter, config::ResolvedConfig, inputs::manifests::build_fetch_options},
    fetch::{FetchOptions, Fetcher, Mirror},
    image::{ImageReference, is_valid_reference, qualify_repository},
    registry::{Build, BuildQuery, RegistryError, Repository},
    util::{error::format_error_chain, http::HttpError},
};

const MAX_CONNECTIONS_PER_HOST: usize = 8;

/// One build to look up.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lookup<'a> {
    pub image: &'a str,
    /// `None` selects the build that the tag points to.
    pub digest: Option<&'a str>,
    pub is_per_platform: bool,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum LookupError {
    #[error("--offline disables the registry")]
    Offline,
    #[error("it is not a valid image reference")]
    InvalidReference,
    #[error("{repository} has no {reference}")]
    NotFound {
        repository: Repository,
        reference: String,
    },
    #[error(transparent)]
    Registry(#[from] RegistryError),
}

pub type LookupResults<'a> = HashMap<Lookup<'a>, Result<Build, LookupError>>;

struct Resolver {
    fetcher: Fetcher,
    keeps_tag: bool,
}

/// Reports each distinct registry error once, as a warning.
pub fn resolve_lookups<'a>(
    config: &ResolvedConfig,
    lookups: BTreeSet<Lookup<'a>>,
    keeps_tag: bool,
    reporter: &dyn Reporter,
) -> LookupResults<'a> {
    let options = FetchOptions {
        timeout: config.overrides.timeouts.registry,
        ..build_fetch_options(config)
    };
    let is_offline = options.is_offline;
    let resolver = Resolver {
        fetcher: Fetcher::new(Arc::new(Cache::new(None)), options),
        keeps_tag,
    };
    let mut results = LookupResults::new();
    let mut lookups_by_host: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for lookup in lookups {
        match resolver.find_repository(lookup.image) {
            _ if is_offline => _ = results.insert(lookup, Err(LookupError::Offline)),
            Ok(repository) => lookups_by_host
                .entry(repository.get_host().to_owned())
                .or_default()
                .push((lookup, repository)),
            Err(error) => _ = results.insert(lookup, Err(error)),
        }
    }
    let count_completion =
        reporter.start_counter("resolving", lookups_by_host.values().map(Vec::len).sum());
    let hosts = Vec::from_iter(
        lookups_by_host
            .into_values()
            .map(|it| (it.len(), Mutex::new(it), OnceLock::new())),
    );
    let results = Mutex::new(results);
    thread::scope(|scope| {
        for (lookup_count, queue, host_error) in &hosts {
            let run_worker = || {
                let take_lookup = || queue.lock().unwrap_or_else(PoisonError::into_inner).pop();
                while let Some((lookup, repository)) = take_lookup() {
                    let result = resolver.resolve_lookup(&lookup, repository, host_error);
                    results
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .insert(lookup, result);
                    count_completion();
                }
            };
            (0..MAX_CONNECTIONS_PER_HOST.min(*lookup_count))
                .for_each(|_| _ = scope.spawn(run_worker));
        }
    });
    drop(count_completion);
    let results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    let warnings = results.values().filter_map(|result| match result {
        Ok(build) => build.search_error.as_ref(),
        Err(LookupError::Registry(error)) => Some(error),
        Err(_) => None,
    });
    for message in BTreeSet::from_iter(warnings.map(|it| format_error_chain(it))) {
        reporter.report_warning(&format!(
            "cannot query a registry: {message}; `mirrors` can replace a host, such as docker.io/"
        ));
    }
    results
}

impl Resolver {
    fn find_repository(&self, image: &str) -> Result<Repository, LookupError> {
        if !is_valid_reference(image) {
            return Err(LookupError::InvalidReference);
        }
        let url = format!("oci://{}", qualify_repository(image));
        let url = match self.fetcher.find_mirror(&url) {
            Some(Mirror::Url(mirror_url)) => mirror_url,
            Some(Mirror::Directory(_)) | None => url,
        };
        Ok(Repository::parse_url(
            url.split_once("://").map_or(&url, |(_, rest)| rest),
            false,
        )?)
    }

    /// After a host is unavailable or rate-limited despite retries, `host_error` fails its remaining lookups at once.
    fn resolve_lookup(
        &self,
        lookup: &Lookup,
        repository: Repository,
        host_error: &OnceLock<RegistryError>,
    ) -> Result<Build, LookupError> {
        if let Some(error) = host_error.get() {
            return Err(error.clone().into());
        }
        let query = BuildQuery {
            tag: ImageReference::parse(lookup.image).get_effective_tag(),
            digest: lookup.digest,
            is_per_platform: lookup.is_per_platform,
            keeps_tag: self.keeps_tag,
        };
        let result = self
            .fetcher
            .get_registry()
            .resolve_build(&repository, &query);
        let error = result
            .as_ref()
            .map_or_else(Some, |build| build.as_ref()?.search_error.as_ref());
        if let Some(error @ RegistryError::Http(HttpError::Unavailable { .. })) = error {
            _ = host_error.set(error.clone());
        }
        let reference = query.digest.map_or_else(
            || format!("tag {}", query.tag),
            |_| "manifest with that digest".to_owned(),
        );
        result?.ok_or(LookupError::NotFound {
            repository,
            reference,
        })
    }
}
