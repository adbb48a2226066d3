//! Compares the workloads that polexc renders with those that Argo CD applies. `SEED` selects the generated cases.

use std::{collections::BTreeMap, sync::Arc};

use polexc::{
    cache::Cache,
    fetch::{FetchOptions, Fetcher},
    gitops::{RepositoryRequest, request::ClusterRequest},
    workload::kind::BuiltInKind,
};
use serde_json::json;

use super::{
    corpus::Corpus,
    fixtures::add_fixtures,
    generated::add_generated_cases,
    sources::{
        add_destination_cases, add_hydrator_cases, add_oci_artifact_cases, add_oci_chart_cases,
        build_user_config,
    },
    templates::add_template_cases,
};
use crate::support::{
    argocd::{ArgoCd, build_cluster_secret, run_in_network_namespace},
    control_plane::ControlPlane,
    objects::{format_yaml_stream, get_name, get_pod_spec_mut},
    oci_registry::OciRegistry,
    workdir::Workdir,
};

/// The cluster that is another control plane. `west` is a second name for the one that Argo CD runs in.
const REMOTE_CLUSTER: &str = "east";

/// Each namespace with one sorted line for each workload. A workload that is rendered twice has two lines.
#[derive(Default)]
struct Workloads(BTreeMap<String, Vec<String>>);

impl Workloads {
    fn add_workload(&mut self, is_remote: bool, namespace: &str, id: &str, mut images: Vec<&str>) {
        images.sort();
        let cluster = if is_remote { "remote" } else { "local" };
        let lines = self.0.entry(namespace.to_owned()).or_default();
        lines.push(format!("{cluster} {id}: {}", images.join(" ")));
        lines.sort();
    }
}

fn add_applied_workloads(workloads: &mut Workloads, plane: &ControlPlane, is_remote: bool) {
    for kind in BuiltInKind::ALL {
        let prefix = match kind.api_version() {
            "v1" => "api",
            _ => "apis",
        };
        let plural = format!("{}s", kind.name().to_lowercase());
        for mut object in plane.list_items(&format!("/{prefix}/{}/{plural}", kind.api_version())) {
            object["kind"] = kind.name().into();
            object["apiVersion"] = kind.api_version().into();
            let pod_spec = get_pod_spec_mut(&mut object).clone();
            let images = ["initContainers", "containers"]
                .iter()
                .filter_map(|key| pod_spec[key].as_array())
                .flatten()
                .map(|container| container["image"].as_str().unwrap());
            let namespace = object["metadata"]["namespace"].as_str().unwrap();
            let id = format!("{}/{}", kind.name(), get_name(&object));
            workloads.add_workload(is_remote, namespace, &id, images.collect());
        }
    }
}

/// Reads the clone in `dir`. Returns its workloads and error messages.
fn render_workloads(dir: &Workdir, registry: &OciRegistry) -> (Workloads, Vec<String>) {
    let mut request = RepositoryRequest::new(vec![dir.path("clone/argocd")]);
    request.cache = Arc::new(Cache::new(Some(dir.path("cache"))));
    let options = FetchOptions {
        mirrors: Vec::new(),
        is_offline: false,
        timeout: request.timeouts.fetch,
    };
    request.fetcher = Arc::new(Fetcher::with_user_config(
        request.cache.clone(),
        options,
        build_user_config(registry),
    ));
    for name in [REMOTE_CLUSTER, "west"] {
        let cluster = ClusterRequest {
            roots: Vec::new(),
            capabilities: Default::default(),
        };
        request.clusters.insert(name.to_owned(), cluster);
    }
    let repository = request.read_repository().unwrap();
    let mut workloads = Workloads::default();
    for unit in &repository.units {
        for object in repository.iter_workloads(unit) {
            let images = object.images.iter().map(|it| it.image.as_str()).collect();
            let id = format!("{}/{}", object.id.kind.name(), object.id.name);
            let is_remote = unit.get_cluster() == Some(REMOTE_CLUSTER);
            workloads.add_workload(is_remote, &object.namespace, &id, images);
        }
    }
    let errors = repository.list_errors();
    (workloads, errors.iter().map(ToString::to_string).collect())
}

fn list_differences(corpus: &Corpus, expected: &Workloads, actual: &Workloads) -> Vec<String> {
    let mut namespaces = Vec::from_iter(expected.0.keys().chain(actual.0.keys()));
    namespaces.sort();
    namespaces.dedup();
    namespaces.retain(|it| expected.0.get(*it) != actual.0.get(*it));
    let format_difference = |namespace: &String| {
        let mut cases = corpus.cases.iter();
        let case = cases.rfind(|(name, _)| namespace.starts_with(*name));
        format!(
            "namespace {namespace}\n  Argo CD: {:?}\n  polexc:  {:?}\n  spec: {}",
            expected.0.get(namespace),
            actual.0.get(namespace),
            case.map_or_else(String::new, |(_, object)| object["spec"].to_string())
        )
    };
    namespaces.into_iter().map(format_difference).collect()
}

fn is_rejected(name: &str) -> bool {
    name.starts_with("rejected-")
}

/// Returns a message for each rejected case that none of `errors` names, and for each other error.
fn compare_errors(corpus: &Corpus, program: &str, mut errors: Vec<String>) -> Vec<String> {
    let mut failures = Vec::new();
    for name in corpus.cases.keys().filter(|name| is_rejected(name)) {
        if errors.extract_if(.., |it| it.contains(name)).count() == 0 {
            failures.push(format!("{program} accepts {name}"));
        }
    }
    failures.extend(errors.iter().map(|error| format!("{program}: {error}")));
    failures
}

#[test]
#[ignore = "needs Argo CD"]
fn rendered_workloads_equal_those_that_argo_cd_applies() {
    run_in_network_namespace(|| {
        let seed = std::env::var("SEED").map_or(1, |it| it.parse().expect("SEED is not a u64"));
        let (mut argocd, remote) = (ArgoCd::start(), ControlPlane::start());
        let (mut corpus, registry) = (Corpus::new(), OciRegistry::start_secured());
        argocd.start_commit_server();
        argocd.add_registry(&registry, "charts");
        argocd.create_namespace("other-instance", "");
        let mut secrets = [
            build_cluster_secret(
                &remote,
                REMOTE_CLUSTER,
                "127.0.0.1",
                json!({"tier": "prod"}),
            ),
            build_cluster_secret(&argocd, "west", "localhost", json!({"tier": "test"})),
            build_cluster_secret(&remote, "ignored", "localhost", json!({"tier": "prod"})),
        ];
        secrets[2]["metadata"]["namespace"] = "other-instance".into();
        add_destination_cases(&mut corpus, &secrets[0]);
        let secrets = format_yaml_stream(&secrets);
        argocd.apply_manifests(&secrets).assert_success();
        corpus.add_file("argocd/cluster-secrets.yaml", secrets);
        add_fixtures(&mut corpus);
        add_oci_chart_cases(&mut corpus, &registry);
        add_oci_artifact_cases(&mut corpus, &registry);
        add_hydrator_cases(&mut corpus);
        add_template_cases(&mut corpus, seed);
        add_generated_cases(&mut corpus, seed);
        corpus.commit_files();
        argocd
            .apply_manifests(&format_yaml_stream(corpus.cases.values()))
            .assert_success();

        let dir = Workdir::new();
        dir.run_program("git", &format!("clone {} clone", corpus.repository.url))
            .assert_success();
        let (cold, polexc_errors) = render_workloads(&dir, &registry);
        let argocd_errors = argocd.wait_for_sync(is_rejected);
        let mut expected = Workloads::default();
        add_applied_workloads(&mut expected, &argocd, false);
        add_applied_workloads(&mut expected, &remote, true);
        let mut failures = list_differences(&corpus, &expected, &cold);
        failures.extend(compare_errors(&corpus, "polexc", polexc_errors));
        failures.extend(compare_errors(&corpus, "Argo CD", argocd_errors));
        let empty_cases = corpus.cases.keys().filter(|name| {
            !is_rejected(name) && !expected.0.keys().any(|it| it.starts_with(*name))
        });
        failures.extend(empty_cases.map(|name| format!("{name} deploys no workload")));
        assert!(failures.is_empty(), "SEED={seed}\n{}", failures.join("\n"));

        let differences =
            list_differences(&corpus, &expected, &render_workloads(&dir, &registry).0);
        assert!(
            differences.is_empty(),
            "SEED={seed}, with a warm cache\n{}",
            differences.join("\n")
        );
        println!(
            "{} cases are equal in {} namespaces",
            corpus.cases.len(),
            expected.0.len()
        );
    });
}
