use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use polexc::fetch::SourceRef;

use super::Fixture;
use crate::support::{
    http_server::{HttpResponse, HttpServer},
    process::free_port,
};

fn create_file_source(base_url: &str, path: &str) -> SourceRef {
    SourceRef::HttpFile {
        url: format!("{base_url}{path}"),
    }
}

#[test]
fn a_file_is_revalidated_on_each_run() {
    let (fixture, server) = (Fixture::new(), HttpServer::start());
    for content in ["first", "first", "second"] {
        server.set_file("/a", content);
        let resolved = fixture.resolve_source(&create_file_source(&server.url, "/a"));
        assert_eq!(fs::read_to_string(&resolved.path).unwrap(), content);
    }
    assert!(
        server.take_requests()[1]
            .headers
            .contains_key("if-none-match")
    );
}

#[test]
fn a_retry_waits_for_retry_after() {
    let (fixture, server) = (Fixture::new(), HttpServer::start());
    let is_first_request = AtomicBool::new(true);
    server.set_handler("/a", move |_| {
        match is_first_request.swap(false, Ordering::Relaxed) {
            true => HttpResponse::new(429, "").with_header("retry-after", "1"),
            false => HttpResponse::new(200, "content"),
        }
    });
    let start = Instant::now();
    fixture.resolve_source(&create_file_source(&server.url, "/a"));
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[test]
fn bad_responses_are_reported_without_credentials() {
    let (fixture, server) = (Fixture::new(), HttpServer::start());
    let source = create_file_source(
        &server.url.replace("//", "//user:secret@"),
        "/a?token=secret",
    );
    let create_response =
        |status, name, value| HttpResponse::new(status, "x").with_header(name, value);
    for (response, expected) in [
        (HttpResponse::new(401, ""), "denied access with HTTP 401"),
        (HttpResponse::new(404, ""), "/a returned HTTP 404"),
        (
            create_response(429, "retry-after", "3600"),
            "is unavailable: HTTP 429",
        ),
        (
            create_response(302, "location", "/a"),
            "more than 10 redirects",
        ),
        (
            create_response(302, "location", "file:///nonexistent"),
            "must be http or https",
        ),
        (
            create_response(200, "content-length", "999999999"),
            "download limit of 256 MiB",
        ),
    ] {
        server.set_response("/a", response);
        fixture.assert_error(&source, expected);
    }
}

#[test]
fn a_host_that_hangs_is_contacted_once() {
    for response in [
        HttpResponse::new(0, ""),
        HttpResponse::new(200, "x").with_header("content-length", "2"),
    ] {
        let (mut fixture, server) = (Fixture::new(), HttpServer::start());
        fixture.options.timeout = Duration::from_millis(500);
        server.set_response("/", response);
        let fetcher = fixture.create_fetcher();
        let causes = ["/a", "/b"].map(|path| {
            fetcher
                .resolve_source(&create_file_source(&server.url, path))
                .unwrap_err()
                .format_cause()
        });
        assert_eq!(causes[0], causes[1]);
        assert!(causes[0].contains("--timeout fetch="), "{}", causes[0]);
        assert_eq!(server.take_requests().len(), 1);
    }
}

#[test]
fn a_closed_port_is_reported_by_host() {
    let host = format!("127.0.0.1:{}", free_port());
    Fixture::new().assert_error(
        &create_file_source(&format!("http://{host}"), "/a"),
        &format!("cannot connect to {host}: "),
    );
}
