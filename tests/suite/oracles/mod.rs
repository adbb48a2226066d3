//! Differential tests: polexc and another tool must find the same images in a generated repository.
//! `SEED` selects other repositories.

mod flux_build;
mod flux_local;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fastrand::Rng;
use polexc::{
    cache::Cache,
    fetch::{FetchOptions, Fetcher, UserConfig},
    gitops::RepositoryRequest,
};

use crate::support::{
    flux::{CLUSTER_DIRECTORY, parse_workloads},
    workdir::Workdir,
};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct DeployedImage {
    namespace: String,
    /// `KIND/NAME`, in lowercase.
    workload: String,
    container: String,
    image: String,
}

fn create_generator() -> Rng {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    Rng::with_seed(seed)
}

/// Returns the images in an oracle's YAML `stream`.
fn parse_images(stream: &str) -> Vec<DeployedImage> {
    let mut images = Vec::new();
    for (object, pod_spec) in parse_workloads(stream) {
        let get_text = |pointer| object.pointer(pointer).unwrap().as_str().unwrap();
        let lists = ["initContainers", "containers"].map(|key| pod_spec[key].as_array());
        images.extend(
            lists
                .into_iter()
                .flatten()
                .flatten()
                .map(|container| DeployedImage {
                    namespace: get_text("/metadata/namespace").into(),
                    workload: format!("{}/{}", get_text("/kind"), get_text("/metadata/name"))
                        .to_lowercase(),
                    container: container["name"].as_str().unwrap().into(),
                    image: container["image"].as_str().unwrap().into(),
                }),
        );
    }
    images
}

/// Returns the images that polexc renders from `dir`, with an empty cache. Asserts that it judges everything.
fn render_images(dir: &Workdir) -> Vec<DeployedImage> {
    let cache_directory = Workdir::new();
    let mut request = RepositoryRequest::new(vec![dir.path(CLUSTER_DIRECTORY)]);
    request.cache = Arc::new(Cache::new(Some(cache_directory.path("polexc"))));
    let options = FetchOptions {
        mirrors: Vec::new(),
        is_offline: false,
        timeout: Duration::from_secs(60),
    };
    let fetcher = Fetcher::with_user_config(request.cache.clone(), options, UserConfig::default());
    request.fetcher = Arc::new(fetcher);
    let repository = request.read_repository().unwrap();
    repository.ensure_complete().unwrap();
    assert_eq!(
        Vec::from_iter(repository.unjudged.format_summary()),
        [""; 0]
    );
    let mut images = Vec::new();
    for object in repository
        .units
        .iter()
        .flat_map(|unit| repository.iter_workloads(unit))
    {
        images.extend(object.images.iter().map(|container| DeployedImage {
            namespace: object.namespace.clone(),
            workload: object.id.to_string(),
            container: container.name.clone(),
            image: container.image.clone(),
        }));
    }
    images
}

/// Asserts that polexc renders each of `expected` from `dir` exactly once, and nothing else.
#[track_caller]
fn assert_same_images(dir: &Workdir, expected: &[DeployedImage]) {
    let actual = render_images(dir);
    let [actual_set, expected_set] = [&actual, expected].map(BTreeSet::from_iter);
    assert!(
        actual_set == expected_set,
        "only polexc renders {:#?}\nonly the oracle renders {:#?}",
        Vec::from_iter(actual_set.difference(&expected_set)),
        Vec::from_iter(expected_set.difference(&actual_set)),
    );
    assert_eq!(actual.len(), expected.len(), "a workload is rendered twice");
}
