//! `pin` with a registry on loopback, which is the mirror of `reg.example`.

use serde_json::{Value, json};

use crate::{
    offline::pin::{IMAGE, build_digest, build_running_deployment},
    support::{
        http_server::{HttpResponse, HttpServer},
        objects::format_yaml_stream,
        oci_registry::OciRegistry,
        process::{CommandOutput, free_port, get_polexc_path, run_command},
        repository::format_deployment_yaml,
        workdir::Workdir,
    },
};

fn create_workdir(mirror: &str) -> Workdir {
    let dir = Workdir::new();
    dir.write(
        "polexc.yaml",
        format!("mirrors: {{reg.example/: '{mirror}/'}}"),
    );
    dir
}

/// Returns a Deployment of `IMAGE` with one Pod for each of `image_ids`.
fn build_workload(name: &str, runtime: &str, image_ids: &[String]) -> Vec<Value> {
    let mut objects = build_running_deployment("shop", name, &"a".repeat(image_ids.len()));
    for (pod, image_id) in objects[2..].iter_mut().zip(image_ids) {
        pod["status"]["containerStatuses"][0] =
            json!({"name": "app", "imageID": image_id, "containerID": format!("{runtime}://1")});
    }
    objects
}

fn run_pin(dir: &Workdir, arguments: &str, objects: &[Value]) -> CommandOutput {
    dir.run_polexc_with_stdin(
        &format!("pin --from - {arguments}"),
        format_yaml_stream(objects),
    )
}

#[test]
#[ignore = "needs docker-registry"]
fn an_image_gets_the_most_specific_version_of_its_variant_with_token_authentication() {
    let registry = OciRegistry::start_secured();
    registry.push_build("api", &["2.4.0"]);
    registry.push_build("api", &["2.10.0", "3.0.0-rc1"]);
    let latest = registry.push_build("api", &["latest", "2", "2.4", "2.4.1"]);
    let alpine = registry.push_build("api", &["alpine", "3.2", "3.2-alpine"]);
    let nightly = registry.push_build("api", &["nightly"]);
    let dir = create_workdir(&registry.host);
    let run_pin = |arguments: &str, docker_config| {
        let mut command = dir.build_command(&get_polexc_path(), &format!("pin {arguments}"));
        run_command(
            command
                .env("SSL_CERT_FILE", &registry.ca_file)
                .env("DOCKER_CONFIG", docker_config),
            "",
        )
    };
    let docker_config = registry.docker_config_path.parent().unwrap().to_owned();
    for (arguments, expected) in [
        ("", format!("2.4.1@{latest}")),
        (" --keep-tag", format!("latest@{latest}")),
        (":2", format!("2@{latest}")),
        (":alpine", format!("3.2-alpine@{alpine}")),
        (":nightly", format!("nightly@{nightly}")),
    ] {
        let output = run_pin(
            &format!("--image {IMAGE}{arguments}"),
            docker_config.clone(),
        );
        assert_eq!(output.assert_success(), format!("{IMAGE}:{expected}\n"));
    }
    run_pin(&format!("--image {IMAGE}:absent"), docker_config)
        .assert_exit_code(1)
        .assert_stderr_contains(&["has no tag absent"]);
    let output =
        run_pin(&format!("--image {IMAGE}"), dir.path("no-credentials")).assert_exit_code(1);
    assert_eq!(output.stdout, "");
    output.assert_stderr_contains(&["denied access with HTTP 401"]);
}

#[test]
#[ignore = "needs docker-registry"]
fn the_registry_confirms_a_running_digest_and_reports_a_moved_tag() {
    let registry = OciRegistry::start();
    let old = registry.push_build("api", &["1.0.0"]);
    let new = registry.push_build("api", &["latest", "1.1.0"]);
    let objects = [
        build_workload(
            "current",
            "containerd",
            &[format!("other.example/copy@{new}")],
        ),
        build_workload("idle", "containerd", &[]),
        build_workload(
            "loaded",
            "containerd",
            &[format!("import-2027@{}", build_digest('b'))],
        ),
        build_workload("stale", "containerd", &[format!("{IMAGE}@{old}")]),
    ];
    let output =
        run_pin(&create_workdir(&registry.host), "", &objects.concat()).assert_exit_code(1);
    let expected = [
        format!("PIN shop/deployment/current app {IMAGE}:1.1.0@{new}"),
        format!("PIN shop/deployment/idle app {IMAGE}:1.1.0@{new} (registry)"),
        format!(
            "UNKNOWN shop/deployment/loaded app {IMAGE} (its imageID names another repository, and {}/api has no manifest with that digest)",
            registry.host
        ),
        format!(
            "PIN shop/deployment/stale app {IMAGE}:1.0.0@{old} (the tag has moved: the next restart would have changed the build)"
        ),
    ];
    assert_eq!(Vec::from_iter(output.stdout.lines()), expected);
}

#[test]
#[ignore = "needs docker-registry"]
fn the_manifests_of_different_platforms_resolve_to_their_index() {
    let registry = OciRegistry::start();
    let push_version = |name: &str, tags: &[&str]| {
        let platforms =
            ["amd64", "arm64"].map(|it| registry.push_build("api", &[&format!("{name}-{it}")]));
        let objects = build_workload(
            name,
            "cri-o",
            &platforms.clone().map(|it| format!("{IMAGE}@{it}")),
        );
        (registry.push_index("api", tags, &platforms), objects)
    };
    let (old_index, old_objects) = push_version("old", &["1.0.0"]);
    let (new_index, new_objects) = push_version("new", &["latest", "1.1.0"]);
    let output = run_pin(
        &create_workdir(&registry.host),
        "--format json",
        &[new_objects, old_objects].concat(),
    );
    let pins = output.assert_exit_code(0).parse_json()["pins"].take();
    let summaries = [0, 1].map(|index| {
        json!([
            pins[index]["pinned"],
            pins[index]["moved"],
            pins[index]["cause"]
        ])
    });
    let expected = [
        json!([format!("{IMAGE}:1.1.0@{new_index}"), false, null]),
        json!([format!("{IMAGE}:1.0.0@{old_index}"), true, null]),
    ];
    assert_eq!(summaries, expected);
}

#[test]
fn the_version_search_sends_a_bounded_number_of_head_requests() {
    let server = HttpServer::start();
    let tags = Vec::from_iter((0..900).map(|index| format!("1.0.{index}")));
    server.set_response(
        "/v2/",
        HttpResponse::new(200, json!({"tags": tags}).to_string()),
    );
    server.set_handler("/v2/api/manifests/", |request| {
        let is_match = request.path.ends_with("/latest") || request.path.ends_with("/1.0.0");
        HttpResponse::new(200, "").with_header(
            "docker-content-digest",
            &build_digest(if is_match { 'a' } else { 'b' }),
        )
    });
    let output = create_workdir(&server.url).run_polexc(&format!("pin --image {IMAGE}"));
    assert_eq!(
        output.assert_success(),
        format!("{IMAGE}:latest@{}\n", build_digest('a'))
    );
    let requests = server
        .take_requests()
        .into_iter()
        .filter(|it| it.path.contains("/manifests/"));
    assert_eq!(Vec::from_iter(requests.map(|it| it.method)), ["HEAD"; 101]);
}

#[test]
fn a_failing_registry_gives_one_warning_and_only_trusted_running_digests() {
    let dead_port = free_port();
    let rate_limited = HttpResponse::new(429, "").with_header("retry-after", "3600");
    for (response, timeout_seconds, expected_error) in [
        (None, 60, "cannot connect to"),
        (
            Some(HttpResponse::new(0, "")),
            1,
            "did not finish within 1 s",
        ),
        (
            Some(HttpResponse::new(403, "")),
            60,
            "denied access with HTTP 403",
        ),
        (Some(rate_limited), 60, "is unavailable: HTTP 429"),
    ] {
        let server = HttpServer::start();
        let dir = match response {
            Some(response) => {
                server.set_response("/v2/", response);
                create_workdir(&server.url)
            }
            None => create_workdir(&format!("127.0.0.1:{dead_port}")),
        };
        let digest = build_digest('a');
        let objects = [
            build_workload(
                "foreign",
                "containerd",
                &[format!("other.example/copy@{digest}")],
            ),
            build_workload("own", "containerd", &[format!("{IMAGE}@{digest}")]),
        ];
        dir.write("cluster.yaml", format_yaml_stream(&objects.concat()));
        let manifests = (0..40).map(|index| {
            format_deployment_yaml(
                "shop",
                &format!("idle-{index}"),
                &format!("{IMAGE}-{index}"),
            )
        });
        dir.write("idle.yaml", Vec::from_iter(manifests).join("---\n"));
        let output = dir
            .run_polexc(&format!(
                "pin --from . --timeout registry={timeout_seconds}"
            ))
            .assert_exit_code(1);
        let (pinned, unknown): (Vec<_>, Vec<_>) =
            output.stdout.lines().partition(|it| it.starts_with("PIN "));
        assert_eq!(
            pinned,
            [format!(
                "PIN shop/deployment/own app {IMAGE}:latest@{digest}"
            )]
        );
        assert_eq!(
            unknown
                .iter()
                .filter(|it| it.contains(expected_error))
                .count(),
            41
        );
        assert_eq!(
            output.stderr.matches(expected_error).count(),
            1,
            "{output:?}"
        );
        let request_count = server.take_requests().len();
        assert!(
            expected_error.contains("403") || request_count <= 9,
            "{request_count}"
        );
    }
}

#[test]
#[ignore = "needs docker-registry"]
fn a_named_workload_that_the_cluster_lacks_is_pinned_from_the_repository() {
    let registry = OciRegistry::start();
    let digest = registry.push_build("api", &["latest", "1.1.0"]);
    let dir = create_workdir(&registry.host);
    dir.write("new.yaml", format_deployment_yaml("shop", "new", IMAGE));
    let cluster = build_workload("other", "containerd", &[]);
    let pinned = format!("{IMAGE}:1.1.0@{digest}");
    let output = run_pin(&dir, "shop/deployment/new --write .", &cluster).assert_success();
    assert_eq!(
        output,
        format!("PIN shop/deployment/new app {pinned} (registry)\n")
    );
    assert_eq!(
        dir.read("new.yaml"),
        format_deployment_yaml("shop", "new", &pinned)
    );
}
