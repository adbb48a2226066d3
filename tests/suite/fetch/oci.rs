use polexc::{
    fetch::{OciReference, SourceRef},
    registry::compute_digest,
};
use serde_json::json;

use super::{Fixture, create_chart_source, read_source_file};
use crate::support::{
    http_server::{HttpResponse, HttpServer, build_archive, build_chart},
    oci_registry::OciRegistry,
};

fn create_artifact_source(
    host: &str,
    reference: OciReference,
    media_type: Option<&str>,
) -> SourceRef {
    SourceRef::OciArtifact {
        url: format!("oci://{}/app", host.trim_start_matches("http://")),
        reference,
        layer_media_type: media_type.map(Into::into),
        is_insecure: false,
    }
}

/// Serves the tag `1.0.0` of `app` without `Docker-Content-Digest`, and returns the layer's path.
fn add_artifact(server: &HttpServer) -> String {
    let layer = build_archive(&[("file", "content")]);
    let manifest = json!({"layers": [{"digest": compute_digest(&layer)}]}).to_string();
    let layer_path = format!("/v2/app/blobs/{}", compute_digest(&layer));
    server.set_file(&layer_path, layer);
    server.set_file("/v2/app/manifests/1.0.0", manifest.clone());
    server.set_file("/v2/app/manifests/sha256:", manifest);
    layer_path
}

#[test]
#[ignore = "needs docker-registry"]
fn artifacts_resolve_by_tag_range_and_digest() {
    let (mut fixture, registry) = (Fixture::new(), OciRegistry::start());
    let second_layer = build_archive(&[("file", "second")]);
    let digests = ["1.0.0", "v1.1.0", "1.2"].map(|tag| {
        registry.push_artifact(
            "app",
            tag,
            &[
                ("a/first", &build_archive(&[("file", tag)])),
                ("a/second", &second_layer),
            ],
        )
    });
    let create_range = |filter: Option<&str>| OciReference::SemVer {
        range: "1.x".into(),
        filter: filter.map(Into::into),
    };
    for (reference, media_type, expected) in [
        (OciReference::Tag("1.2".into()), None, "1.2"),
        (OciReference::Tag("1.2".into()), Some("a/second"), "second"),
        (create_range(None), None, "v1.1.0"),
        (create_range(Some("^1")), None, "1.0.0"),
    ] {
        let resolved = fixture.resolve_source(&create_artifact_source(
            &registry.host,
            reference,
            media_type,
        ));
        assert_eq!(read_source_file(&resolved, "file"), expected);
    }
    fixture.assert_error(
        &create_artifact_source(&registry.host, OciReference::Tag("x".into()), None),
        "has no tag \"x\"",
    );
    fixture.options.is_offline = true;
    let source = create_artifact_source(
        &registry.host,
        OciReference::Digest(digests[0].clone()),
        None,
    );
    assert_eq!(
        read_source_file(&fixture.resolve_source(&source), "file"),
        "1.0.0"
    );
}

#[test]
#[ignore = "needs docker-registry"]
fn a_secured_registry_needs_its_ca_and_credentials() {
    let (mut fixture, registry) = (Fixture::new(), OciRegistry::start_secured());
    let digest = registry.push_chart(
        "charts/app",
        "1.0.0+build",
        &build_chart("app", "1.0.0+build", &[]),
    );
    let source = create_chart_source(&format!("oci://{}/charts", registry.host), "1.0.0");
    fixture.assert_error(&source, "SSL_CERT_FILE");
    fixture.user_config.ca_file = Some(registry.ca_file.clone());
    fixture.assert_error(&source, "docker login");
    fixture.user_config.registry_config_paths = vec![registry.docker_config_path.clone()];
    registry.token_server.take_requests();
    let resolved = fixture.resolve_source(&source);
    assert_eq!(
        (resolved.version.as_str(), &resolved.digest),
        ("1.0.0+build", &Some(digest))
    );
    assert!(resolved.path.join("Chart.yaml").is_file());
    assert_eq!(registry.token_server.take_requests().len(), 1);
}

#[test]
fn tag_lists_follow_link_headers() {
    let (fixture, server) = (Fixture::new(), HttpServer::start());
    add_artifact(&server);
    let first_page = HttpResponse::new(200, r#"{"tags": ["0.1.0"]}"#)
        .with_header("link", "</page2>; rel=\"next\"");
    server.set_response("/v2/app/tags/list", first_page.clone());
    server.set_file("/page2", r#"{"tags": ["1.0.0"]}"#);
    let source = create_artifact_source(
        &server.url,
        OciReference::SemVer {
            range: "*".into(),
            filter: None,
        },
        None,
    );
    assert_eq!(fixture.resolve_source(&source).version, "1.0.0");
    server.set_response("/page2", first_page);
    fixture.assert_error(&source, "invalid tag list pagination");
}

#[test]
fn a_redirected_blob_is_verified_and_receives_no_credentials() {
    let (mut fixture, server, storage) = (Fixture::new(), HttpServer::start(), HttpServer::start());
    server.require_basic_auth("user", "secret");
    server.set_response(
        &add_artifact(&server),
        HttpResponse::new(307, "").with_header("location", &storage.url),
    );
    storage.set_file("/", "other content");
    let config = json!({"auths": {&server.url: {"username": "user", "password": "secret"}}});
    fixture.user_config.registry_config_paths =
        vec![fixture.write_file("config.json", config.to_string())];
    fixture.assert_error(
        &create_artifact_source(&server.url, OciReference::Tag("1.0.0".into()), None),
        "the downloaded content has digest",
    );
    assert!(
        !storage.take_requests()[0]
            .headers
            .contains_key("authorization")
    );
}

#[test]
fn a_token_realm_on_another_host_receives_no_credentials() {
    let (mut fixture, server, realm) = (Fixture::new(), HttpServer::start(), HttpServer::start());
    let challenge = format!(
        "Bearer realm=\"{}\"",
        realm.url.replace("127.0.0.1", "localhost")
    );
    server.set_response(
        "/",
        HttpResponse::new(401, "").with_header("www-authenticate", &challenge),
    );
    realm.set_file("/", r#"{"access_token": "anonymous"}"#);
    let config = json!({"auths": {&server.url: {"username": "user", "password": "secret"}}});
    fixture.user_config.registry_config_paths =
        vec![fixture.write_file("config.json", config.to_string())];
    fixture.assert_error(
        &create_artifact_source(&server.url, OciReference::Tag("1.0.0".into()), None),
        "denied access",
    );
    let requests = realm.take_requests();
    assert!(
        !requests.is_empty()
            && requests
                .iter()
                .all(|it| !it.headers.contains_key("authorization"))
    );
}
