//! A control plane with one node that runs Pods and Services. It has no DNS, and reaches no registry but its own.

use std::ops::Deref;

use base64::prelude::{BASE64_STANDARD, Engine};
use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use super::registry::BUILDAH;
use crate::support::{
    ROOT, chart,
    control_plane::ControlPlane,
    http::Client,
    process::{CommandOutput, Daemon, free_port},
    wait_until, wait_until_with_timeout,
};

/// Both images are a busybox that sleeps.
pub const PINNED_IMAGE: &str = "localhost/sleeper:1";
pub const FLOATING_IMAGE: &str = "localhost/sleeper:latest";

pub struct Node(ControlPlane);

impl Deref for Node {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.0
    }
}

impl std::ops::DerefMut for Node {
    fn deref_mut(&mut self) -> &mut ControlPlane {
        &mut self.0
    }
}

impl Node {
    pub fn start() -> Self {
        let address = std::env::var("POLEXC_TEST_NODE_IP")
            .expect("a kubelet must not run on this machine's own network: use `make e2e`");
        let mut plane =
            ControlPlane::start_on(&address, "--kubelet-preferred-address-types InternalIP");
        let ipam = json!({"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
        let bridge = json!({"type": "bridge", "bridge": "pods", "isGateway": true, "ipam": ipam});
        plane.write(
            "cni/pods.conflist",
            json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}).to_string(),
        );
        let root = plane.path("containerd");
        let cni = plane.path("cni");
        plane.write(
            "containerd.toml",
            format!(
                "version = 2\nroot = {root:?}\n[plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = {PINNED_IMAGE:?}\n\
                 disable_apparmor = true\nrestrict_oom_score_adj = true\ncni = {{bin_dir = '/usr/lib/cni', conf_dir = {cni:?}}}\n"
            ),
        );
        plane.start_daemon("containerd", "--config containerd.toml");
        wait_until("containerd is ready", || {
            plane.run_program("ctr", "version").exit_code == 0
        });
        plane.write(
            "sleeper/Dockerfile",
            "FROM scratch\nCOPY busybox /\nENTRYPOINT [\"/busybox\", \"sleep\", \"100000\"]\n",
        );
        plane
            .run_shell(&format!(
                "cp \"$(command -v busybox)\" sleeper/
                 {BUILDAH} build --isolation chroot \
                   --tag docker-archive:sleeper.tar:{PINNED_IMAGE} sleeper
                 for archive in sleeper.tar '{ROOT}/target/polexc-image.tar'; do ctr -n k8s.io images import \"$archive\"; done
                 ctr -n k8s.io images tag {PINNED_IMAGE} {FLOATING_IMAGE}"
            ))
            .assert_success();

        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            // The kubelet shares the host, so it must not manage its memory, disk or cgroups.
            "failSwapOn": false, "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "oomScoreAdj": 0,
            "imageGCHighThresholdPercent": 100, "evictionHard": {"memory.available": "1Mi"},
        });
        plane.write("kubelet.json", kubelet.to_string());
        let identity = "--kubeconfig kubeconfig --hostname-override node";
        plane.start_daemon(
            "kubelet",
            &format!("{identity} --config kubelet.json --node-ip {address}"),
        );
        let conntrack = [
            "max-per-core",
            "tcp-timeout-established",
            "tcp-timeout-close-wait",
        ]
        .map(|setting| format!("--conntrack-{setting} 0"));
        plane.start_daemon(
            "kube-proxy",
            &format!(
                "{identity} --proxy-mode nftables --oom-score-adj 0 {}",
                conntrack.join(" ")
            ),
        );
        plane.start_daemon(
            "kube-scheduler",
            "--kubeconfig kubeconfig --secure-port 0 --leader-elect=false",
        );
        let node = Self(plane.with_controllers());
        wait_until_with_timeout(120, "the node is ready", || {
            node.run_kubectl("wait node/node --for condition=Ready --timeout 5s")
                .exit_code
                == 0
        });
        node
    }

    /// Installs the chart as documented, with the working directory's `exceptions.txt`.
    #[track_caller]
    pub fn install_chart(&self, values: &str) {
        chart::run_helm(
            self,
            "install",
            &format!("--create-namespace --set-file ledger=exceptions.txt {values}"),
        )
        .assert_success();
        self.wait_for_rollout();
    }

    pub fn upgrade_chart(&self, values: &str) -> CommandOutput {
        chart::run_helm(
            self,
            "upgrade",
            &format!("--set-file ledger=exceptions.txt {values}"),
        )
    }

    /// Waits until the rollout is complete and the old Pods are deleted.
    #[track_caller]
    pub fn wait_for_rollout(&self) {
        self.run_kubectl("rollout status deployment/polexc -n polexc --timeout 120s")
            .assert_success();
        let desired_count = self
            .run_kubectl("get deployment polexc -n polexc -o jsonpath={.spec.replicas}")
            .assert_success();
        wait_until("the old Pods are gone", || {
            self.list_replicas().len().to_string() == desired_count
        });
    }

    pub fn list_replicas(&self) -> Vec<Value> {
        self.list_objects(BuiltInKind::POD, "polexc")
    }

    pub fn get_leader_name(&self) -> String {
        let holder = self
            .run_kubectl("get lease polexc -n polexc -o jsonpath={.spec.holderIdentity}")
            .assert_success();
        holder.split('_').next().unwrap().to_owned()
    }

    pub fn read_secret(&self, name: &str, key: &str) -> String {
        let secret = self
            .api
            .get(&format!("/api/v1/namespaces/polexc/secrets/{name}"))
            .parse_json();
        String::from_utf8(
            BASE64_STANDARD
                .decode(secret["data"][key].as_str().unwrap_or_default())
                .unwrap(),
        )
        .unwrap()
    }

    pub fn forward_port(&self, target: &str) -> (Daemon, Client) {
        let port = free_port();
        let mut command = self.build_command(
            "kubectl",
            &format!("port-forward -n polexc {target} {port}:8080"),
        );
        let daemon = Daemon::start(&mut command, &self.path(&format!("forward-{port}.log")));
        let client = Client::new(format!("http://127.0.0.1:{port}"), "");
        wait_until("/scan is available", || client.get("/scan").is_success());
        (daemon, client)
    }
}
