//! The example in examples/lab, served from its manifests or installed in a cluster.

use serde_json::json;

use super::{control_plane::ControlPlane, server::Server, wait_until, workdir::Workdir};

/// Serves the lab from its manifests, with `polexc-pay` enforced.
pub fn serve_lab(arguments: &str) -> (Workdir, Server) {
    let dir = Workdir::with_lab();
    dir.write(
        "scope.txt",
        "polexc-pay on\npolexc-legacy warn\npolexc-sandbox\n",
    );
    let server = Server::start(
        &dir,
        &format!("--from cluster.yaml --scope scope.txt --date 2026-09-01 {arguments}"),
    );
    (dir, server)
}

pub fn install_lab(plane: &ControlPlane) {
    plane.copy_lab();
    plane.run_kubectl("apply -f cluster.yaml").assert_success();
    plane
        .run_kubectl("label ns polexc-pay polexc-legacy polexc.io/enforce=on")
        .assert_success();
}

#[track_caller]
pub fn wait_for_probe(plane: &ControlPlane, namespace: &str, name: &str, expect_admitted: bool) {
    let path = format!("/apis/apps/v1/namespaces/polexc-{namespace}/deployments/{name}?dryRun=All");
    wait_until(
        &format!("the probe of {name} has admitted = {expect_admitted}"),
        || {
            let response = plane.api.send_json(
                "PATCH",
                &path,
                &json!({"metadata": {"annotations": {"polexc.io/probe": "1"}}}),
            );
            if expect_admitted {
                response.is_success()
            } else {
                response.is_denied() || response.body.contains("image tag :latest is not allowed")
            }
        },
    );
}
