use std::{fs, thread};

use polexc::{fetch::Mirror, registry::compute_digest};

use super::{Fixture, create_chart_source, read_source_file};
use crate::support::http_server::{HttpResponse, HttpServer, build_archive, build_chart};

fn start_repository(versions: &[&str]) -> HttpServer {
    let server = HttpServer::start();
    for version in versions {
        server.add_chart("app", version, &build_chart("app", version, &[]));
    }
    server
}

fn take_paths(server: &HttpServer) -> Vec<String> {
    server
        .take_requests()
        .into_iter()
        .map(|request| request.path)
        .collect()
}

#[test]
fn concurrent_sources_share_one_index_request_and_one_download() {
    let (fixture, server) = (
        Fixture::new(),
        start_repository(&["1.0.0", "1.1.0", "2.0.0-rc.1"]),
    );
    let fetcher = fixture.create_fetcher();
    thread::scope(|scope| {
        for range in ["", "*", "1.1.0", "^1", "^1"] {
            scope.spawn(|| {
                let resolved = fetcher
                    .resolve_source(&create_chart_source(&server.url, range))
                    .unwrap();
                assert!(read_source_file(&resolved, "Chart.yaml").contains("version: 1.1.0"));
            });
        }
    });
    assert_eq!(take_paths(&server), ["/index.yaml", "/app-1.1.0.tgz"]);
    fixture.resolve_source(&create_chart_source(&server.url, "^1"));
    assert_eq!(take_paths(&server), ["/index.yaml"]);
}

#[test]
fn an_offline_run_uses_the_last_resolution_without_a_request() {
    let (mut fixture, server) = (Fixture::new(), start_repository(&["1.0.0"]));
    let source = create_chart_source(&server.url, "^1");
    fixture.resolve_source(&source);
    server.add_chart("app", "1.1.0", &build_chart("app", "1.1.0", &[]));
    server.take_requests();
    fixture.options.is_offline = true;
    assert_eq!(fixture.resolve_source(&source).version, "1.0.0");
    fixture.resolve_source(&create_chart_source(&server.url, "1.0.0"));
    fixture.assert_error(&create_chart_source(&server.url, "1.1.0"), "--offline");
    assert!(server.take_requests().is_empty());
    fixture.options.is_offline = false;
    assert_eq!(fixture.resolve_source(&source).version, "1.1.0");
}

#[test]
fn credentials_go_only_to_the_repository_origin() {
    let (mut fixture, server, storage) = (
        Fixture::new(),
        start_repository(&[]),
        start_repository(&["1.0.0", "2.0.0"]),
    );
    server.require_basic_auth("user", "secret");
    let index = format!(
        "entries:\n  app:\n  - {{version: 1.0.0, urls: [{}/app-1.0.0.tgz]}}\n  - {{version: 2.0.0, urls: [moved]}}\n",
        storage.url
    );
    server.set_file("/index.yaml", index);
    server.set_response(
        "/moved",
        HttpResponse::new(302, "")
            .with_header("location", &format!("{}/app-2.0.0.tgz", storage.url)),
    );
    fixture.assert_error(&create_chart_source(&server.url, ""), "helm repo add");
    let config = format!(
        "repositories:\n- {{name: a, url: {}/, username: user, password: secret, caFile: \"\"}}\n",
        server.url
    );
    fixture.user_config.helm_repositories_path =
        Some(fixture.write_file("repositories.yaml", config));
    fixture.resolve_source(&create_chart_source(&server.url, "1.0.0"));
    fixture.resolve_source(&create_chart_source(&server.url, "2.0.0"));
    let requests = storage.take_requests();
    assert_eq!(requests.len(), 2);
    assert!(
        requests
            .iter()
            .all(|it| !it.headers.contains_key("authorization"))
    );
}

#[test]
fn a_wrong_digest_is_an_error_and_is_not_cached() {
    let (fixture, server) = (Fixture::new(), start_repository(&["1.0.0"]));
    let source = create_chart_source(&server.url, "1.0.0");
    server.set_file("/app-1.0.0.tgz", build_chart("app", "9.9.9", &[]));
    fixture.assert_error(&source, "the downloaded content has digest");
    server.set_file("/app-1.0.0.tgz", build_chart("app", "1.0.0", &[]));
    assert!(read_source_file(&fixture.resolve_source(&source), "Chart.yaml").contains("1.0.0"));
}

#[test]
fn bad_archives_indexes_and_versions_are_reported() {
    let (fixture, server) = (Fixture::new(), start_repository(&[]));
    let archive = build_chart("app", "1.0.0", &[]);
    server.add_chart("app", "1.0.0", &archive[..archive.len() - 4]);
    server.add_chart("app", "2.0.0", &build_archive(&[("app/values.yaml", "")]));
    for (version, expected) in [
        ("1.0.0", "cannot extract the archive"),
        ("2.0.0", "no Chart.yaml"),
        (
            "3.x",
            "has no version of chart \"app\" that matches \"3.x\"",
        ),
        ("latest", "invalid version range"),
    ] {
        fixture.assert_error(&create_chart_source(&server.url, version), expected);
    }
    server.set_file("/index.yaml", "<html></html>");
    fixture.assert_error(
        &create_chart_source(&server.url, ""),
        "invalid Helm repository index",
    );
    fixture.assert_error(
        &create_chart_source("file:///nonexistent", ""),
        "must be http or https",
    );
}

#[test]
fn a_url_mirror_replaces_the_repository() {
    let (mut fixture, original, mirror) = (
        Fixture::new(),
        start_repository(&[]),
        start_repository(&["1.0.0"]),
    );
    fixture.options.mirrors = vec![(
        original.url.replace("http://", ""),
        Mirror::Url(mirror.url.clone()),
    )];
    for url in [original.url.clone(), original.url.replace("http:", "oci:")] {
        assert_eq!(
            fixture
                .resolve_source(&create_chart_source(&url, ""))
                .version,
            "1.0.0"
        );
    }
    assert!(original.take_requests().is_empty());
}

#[test]
fn a_directory_mirror_holds_unpacked_charts_archives_or_an_index() {
    let mut fixture = Fixture::new();
    let chart_file = fixture.write_file("mirror/app/Chart.yaml", "name: app\nversion: 1.0.0\n");
    let archive = build_chart("app", "2.0.0", &[]);
    fixture.write_file("mirror/app-2.0.0.tgz", &archive);
    fixture.options.is_offline = true;
    fixture.options.mirrors = vec![(
        "charts.example/".into(),
        Mirror::Directory(fixture.directory.path().join("mirror")),
    )];
    let resolve_range =
        |range| fixture.resolve_source(&create_chart_source("https://charts.example", range));
    assert_eq!(resolve_range("1.x").path, chart_file.parent().unwrap());
    assert_eq!(resolve_range("1.x").digest, None);
    assert_eq!(resolve_range("*").digest, Some(compute_digest(&archive)));
    fs::remove_file(chart_file).unwrap();
    fixture.write_file(
        "mirror/index.yaml",
        "entries: {app: [{version: 3.0.0, urls: [https://cdn.example/x/app-2.0.0.tgz]}]}",
    );
    assert_eq!(resolve_range("*").version, "3.0.0");
}

#[test]
fn an_index_may_exceed_the_default_yaml_budget() {
    let (fixture, server) = (Fixture::new(), start_repository(&["1.0.0"]));
    let keywords = "a,".repeat(30);
    let entries: String = (0..10_000)
        .map(|patch| {
            format!("  - {{version: 1.0.{patch}, urls: [app-1.0.0.tgz], keywords: [{keywords}]}}\n")
        })
        .collect();
    server.set_file("/index.yaml", format!("entries:\n  app:\n{entries}"));
    assert_eq!(
        fixture
            .resolve_source(&create_chart_source(&server.url, ""))
            .version,
        "1.0.9999"
    );
}
