//! A local registry, and Buildah to build images for it or for the node.

use serde_json::json;

use super::node::Node;
use crate::support::{http::Client, wait_until};

/// Each test has its own network namespace, so the port is free.
pub const REGISTRY: &str = "localhost:5000";
/// Buildah with its storage in the test's working directory.
pub const BUILDAH: &str =
    "buildah --root \"$PWD/buildah\" --runroot /run/buildah --storage-driver vfs";

impl Node {
    pub fn with_registry(mut self) -> Self {
        let storage = json!({"filesystem": {"rootdirectory": self.path("registry")}});
        let config = json!({"version": "0.1", "http": {"addr": REGISTRY}, "storage": storage});
        self.write("registry.yaml", config.to_string());
        self.start_daemon("docker-registry", "serve registry.yaml");
        let client = Client::new(format!("http://{REGISTRY}"), "");
        wait_until("the registry is ready", || client.get("/v2/").is_success());
        self
    }

    /// Pushes a new build of the sleeper image as `image`, and returns its digest.
    pub fn push_image(&self, image: &str, build_label: &str) -> String {
        self.run_shell(&format!(
            "{BUILDAH} build --isolation chroot --label build={build_label} --tag {image} sleeper
             {BUILDAH} push --tls-verify=false --digestfile digest {image}"
        ))
        .assert_success();
        self.read("digest")
    }
}
