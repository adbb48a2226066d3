//! `check` on the Applications of an ApplicationSet, beside Argo CD's own comparison of them.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    flux::{
        CHECK_ARGUMENTS, format_chart_name, generate_values, parse_workload_count, publish_charts,
    },
    measure::{
        compute_median, measure_millis, measure_with_cache, print_row, print_table_header,
        sample_median,
    },
    support::{
        EMPTY_LEDGER,
        argocd::{API_PATH, ArgoCd, is_in_network_namespace, rerun_in_network_namespace},
        git_server::GitServer,
        http_server::HttpServer,
        wait_until_with_timeout,
        workdir::Workdir,
    },
};

const APPLICATION_COUNT: usize = 100;

pub fn run_benchmark(seed: u64) {
    if !is_in_network_namespace() {
        return rerun_in_network_namespace(&[], &[("ONLY", "argocd")]);
    }
    let (server, remote, dir) = (HttpServer::start(), GitServer::start(), Workdir::new());
    publish_charts(&server, &dir);
    let application_set = build_application_set(&server.url, &remote.url).to_string();
    let mut random = Rng::with_seed(seed);
    let configs = Vec::from_iter((0..APPLICATION_COUNT).map(|index| {
        let mut config = generate_values(&mut random);
        config["chart"] = format_chart_name(index).into();
        (format!("apps/app-{index}/config.json"), config.to_string())
    }));
    let mut files = vec![
        ("applications.json", &*application_set),
        ("exceptions.txt", EMPTY_LEDGER),
    ];
    files.extend(configs.iter().map(|(path, config)| (&**path, &**config)));
    remote.commit_files(&files);
    let clone = Workdir::new();
    clone
        .run_program("git", &format!("clone {} .", remote.url))
        .assert_success();
    let measure_check = |cache: &Workdir| {
        let (elapsed_millis, report) = measure_with_cache(&clone, CHECK_ARGUMENTS, cache);
        assert_eq!(parse_workload_count(&report), APPLICATION_COUNT);
        elapsed_millis
    };

    let rounds = [(); 3].map(|()| {
        [
            measure_comparison(&application_set),
            measure_check(&Workdir::new()),
        ]
    });
    let [argocd, cold] = std::array::from_fn(|index| compute_median(&rounds.map(|it| it[index])));
    let cache = Workdir::new();
    measure_check(&cache);
    let cached = sample_median(7, || measure_check(&cache));

    print_table_header(
        "100 Applications of five charts, from an ApplicationSet",
        &["", "ms"],
    );
    print_row("Argo CD, until each is compared", [format!("{argocd:.0}")]);
    for (label, millis) in [
        ("`check`, cold", cold),
        ("`check`, cached, with sources resolved again", cached),
    ] {
        print_row(
            label,
            [format!("{millis:.0} ({:.3} of Argo CD)", millis / argocd)],
        );
    }
}

/// The Applications have no sync policy, so Argo CD only renders and compares them.
fn build_application_set(chart_repository_url: &str, repository_url: &str) -> Value {
    let name = "{{ .path.basename }}";
    json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet",
        "metadata": {"name": "apps", "namespace": "argocd"},
        "spec": {
            "goTemplate": true,
            "generators": [{"git": {"repoURL": repository_url, "revision": "HEAD", "files": [{"path": "apps/*/config.json"}]}}],
            "template": {
                "metadata": {"name": name},
                "spec": {
                    "project": "default",
                    "destination": {"name": "in-cluster", "namespace": name},
                    "source": {
                        "repoURL": chart_repository_url, "chart": "{{ .chart }}", "targetRevision": "1.x",
                        "helm": {"valuesObject": {"image": {"tag": "{{ .image.tag }}"}}},
                    },
                },
            },
        },
    })
}

/// Measures a new instance, whose caches have no source. Its start and its first read of the cluster are not measured.
fn measure_comparison(application_set: &str) -> f64 {
    let argocd = ArgoCd::start();
    let mut warm_up: Value = serde_json::from_str(application_set).unwrap();
    let empty_repository = GitServer::start();
    empty_repository.commit_files(&[("empty/README", "")]);
    warm_up["metadata"]["name"] = "warm-up".into();
    warm_up["spec"]["generators"] =
        json!([{"list": {"elements": [{"path": {"basename": "warm-up"}}]}}]);
    warm_up["spec"]["template"]["spec"]["source"] =
        json!({"repoURL": empty_repository.url, "path": "empty"});
    argocd
        .apply_manifests(&warm_up.to_string())
        .assert_success();
    argocd.wait_for_sync(|_| false);

    let is_compared = |name: &str| {
        let application = argocd
            .api
            .get(&format!("{API_PATH}/applications/{name}"))
            .parse_json();
        let status = &application["status"];
        assert!(status["conditions"].is_null(), "{application}");
        status["sync"]["status"] == "OutOfSync"
    };
    measure_millis(|| {
        let path = format!("{API_PATH}/applicationsets");
        argocd
            .api
            .send_json(
                "POST",
                &path,
                &serde_json::from_str(application_set).unwrap(),
            )
            .assert_success();
        // Polling one Application at a time takes little CPU from the controllers.
        for index in 0..APPLICATION_COUNT {
            wait_until_with_timeout(300, "the Application is compared", || {
                is_compared(&format!("app-{index}"))
            });
        }
    })
}
