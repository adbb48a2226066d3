//! A mock of a service mesh's sidecar injector.

use std::net::SocketAddr;

use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use base64::{Engine, prelude::BASE64_STANDARD};
use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use super::{control_plane::ControlPlane, objects::*, process::free_port, wait_until};

/// Registers a mutating webhook that adds a sidecar with `image` to the Pods of the Deployment `meshed`.
pub fn start_sidecar_injector(
    plane: &ControlPlane,
    image: &'static str,
) -> tokio::runtime::Runtime {
    let inject = async move |Json(mut review): Json<Value>| {
        let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": image, "imagePullPolicy": "IfNotPresent"}}]);
        let patch = BASE64_STANDARD.encode(patch.to_string());
        review["response"] = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        Json(review)
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let tls = runtime.block_on(RustlsConfig::from_pem_file(
        plane.path("apiserver/tls.crt"),
        plane.path("apiserver/tls.key"),
    ));
    runtime.spawn(
        axum_server::bind_rustls(address, tls.unwrap())
            .serve(Router::new().fallback(inject).into_make_service()),
    );
    let mut meshed = build_workload(BuiltInKind::POD, "shop", "probe", &["app:1"]);
    meshed["metadata"]["labels"] =
        build_deployment("shop", "meshed", "app:1")["spec"]["selector"]["matchLabels"].take();
    let entry = json!({
        "name": "inject.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(plane.read("apiserver/ca.crt"))},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        "objectSelector": {"matchLabels": meshed["metadata"]["labels"]},
    });
    let configuration = json!({"metadata": {"name": "mesh"}, "webhooks": [entry]});
    plane
        .api
        .send_json(
            "POST",
            "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
            &configuration,
        )
        .assert_success();
    wait_until("sidecars are injected", || {
        plane.dry_run_create(&meshed).body.contains(image)
    });
    runtime
}
