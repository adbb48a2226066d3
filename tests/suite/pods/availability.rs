//! Admission during outages, upgrades, certificate rotation and leader changes.

use polexc::workload::kind::BuiltInKind;
use serde_json::json;

use super::node::{FLOATING_IMAGE, Node, PINNED_IMAGE};
use crate::{
    pods::load::run_under_load,
    support::{
        assert_contains_all, format_active_entry, objects::*, wait_until, wait_until_with_timeout,
    },
};

fn start_with_chart() -> Node {
    let node = Node::start();
    node.create_namespace("shop", "on");
    node.write("exceptions.txt", format_active_entry("shop", "web"));
    node.install_chart("");
    node.wait_for_denial("shop");
    node
}

#[test]
#[ignore = "needs a node"]
fn outage_blocks_only_floating_images() {
    let node = start_with_chart();
    let run_kubectl = |arguments: &str| {
        node.run_kubectl(&format!("-n shop {arguments}"))
            .assert_success()
    };
    node.create_object(&build_deployment("shop", "web", FLOATING_IMAGE))
        .assert_success();
    run_kubectl("rollout status deployment/web --timeout 60s");
    node.set_label("polexc", "enforce", Some("on"))
        .assert_success();
    node.run_kubectl("scale deployment polexc -n polexc --replicas 0")
        .assert_success();
    wait_until("polexc has no Pods", || node.list_replicas().is_empty());

    run_kubectl("delete pods --all --timeout 60s");
    wait_until("the Pod is replaced", || {
        node.list_objects(BuiltInKind::POD, "shop")
            .iter()
            .any(|pod| pod["status"]["phase"] == "Running")
    });
    node.patch_object(
        &build_deployment("shop", "web", FLOATING_IMAGE),
        json!({"spec": {"replicas": 2}}),
    )
    .assert_success();
    for kind in BuiltInKind::ALL {
        let mut pinned = build_workload(
            *kind,
            "shop",
            &format!("pinned-{}", kind.lowercase_name()),
            &[PINNED_IMAGE],
        );
        if *kind == BuiltInKind::JOB {
            get_pod_spec_mut(&mut pinned)["containers"][0]["command"] = json!(["/busybox", "true"]);
        }
        node.create_object(&pinned).assert_success();
        assert_contains_all(
            &node
                .dry_run_create(&build_workload(
                    *kind,
                    "shop",
                    "floating",
                    &[FLOATING_IMAGE],
                ))
                .assert_status(500),
            &["enforce.polexc.io"],
        );
    }
    run_kubectl("wait job/pinned-job --for condition=Complete --timeout 90s");
    run_kubectl("rollout status deployment/pinned-deployment --timeout 90s");
    run_kubectl("delete deployment web --cascade=foreground --timeout 90s");
    node.run_kubectl("delete namespace shop --timeout 120s")
        .assert_success();

    node.run_kubectl("scale deployment polexc -n polexc --replicas 2")
        .assert_success();
    node.wait_for_rollout();
    node.create_namespace("shop", "on");
    node.wait_for_denial("shop");
    node.dry_run_create(&build_deployment("shop", "web", FLOATING_IMAGE))
        .assert_success();
}

#[test]
#[ignore = "needs a node"]
fn verdicts_stay_correct_during_upgrades_rotation_and_leader_failure() {
    let node = start_with_chart();
    let roll_out = |round: &str| {
        node.upgrade_chart(&format!("--set podAnnotations.round={round}"))
            .assert_success();
        node.wait_for_rollout();
    };
    let failed_calls = run_under_load(&node, || {
        roll_out("one");
        let certificate = node.read_secret("polexc-tls", "tls.crt");
        let bundle = node.read_secret("polexc-tls", "ca.crt");
        node.run_kubectl("delete secret polexc-tls -n polexc")
            .assert_success();
        wait_until("the certificate is new", || {
            ![&*certificate, ""].contains(&&*node.read_secret("polexc-tls", "tls.crt"))
        });
        assert!(
            node.read_secret("polexc-tls", "ca.crt")
                .strip_prefix(&bundle)
                .is_some_and(|added| !added.is_empty())
        );
        // New Pods force new TLS handshakes, which use the new certificate.
        roll_out("two");
    });
    assert_eq!(failed_calls, [""; 0]);

    run_under_load(&node, || {
        let get_lease_holder = || {
            node.run_kubectl("get lease polexc -n polexc -o jsonpath={.spec.holderIdentity}")
                .assert_success()
        };
        wait_until("a replica is the leader", || {
            node.list_replicas()
                .iter()
                .any(|pod| pod["metadata"]["name"] == node.get_leader_name())
        });
        let killed_holder = get_lease_holder();
        let leader = node.get_leader_name();
        let container = node
            .run_kubectl(&format!("get pod {leader} -n polexc -o jsonpath={{.status.containerStatuses[0].containerID}}"))
            .assert_success();
        node.run_program(
            "ctr",
            &format!(
                "-n k8s.io tasks kill --signal KILL {}",
                container.trim_prefix("containerd://")
            ),
        )
        .assert_success();
        wait_until_with_timeout(20, "another replica is the leader", || {
            get_lease_holder() != killed_holder
        });
        node.set_label("shop", "exempt-stray", Some("MANUAL"))
            .assert_success();
        node.wait_for_label("shop", "exempt-stray", None);
    });
}

#[test]
#[ignore = "needs a node"]
fn leader_partitioned_from_the_apiserver_steps_down() {
    let node = start_with_chart();
    let leader = node.get_leader_name();
    let address = node
        .run_kubectl(&format!(
            "get pod {leader} -n polexc -o jsonpath={{.status.podIP}}"
        ))
        .assert_success();
    let port = node.api.base_url.rsplit(':').next().unwrap();
    let rule =
        format!("type filter hook input priority 0; ip saddr {address} tcp dport {port} drop;");
    node.write(
        "cut.nft",
        format!("table inet cut {{\n chain input {{ {rule} }}\n}}\n"),
    );
    let failed_calls = run_under_load(&node, || {
        node.run_program("nft", "--file cut.nft").assert_success();
        wait_until_with_timeout(20, "another replica is the leader", || {
            node.get_leader_name() != leader
        });
        let read_log = || {
            node.run_kubectl(&format!("logs {leader} -n polexc"))
                .assert_success()
        };
        wait_until("the old leader has stepped down", || {
            read_log().contains("no longer leading")
        });
        node.set_label("shop", "exempt-stray", Some("MANUAL"))
            .assert_success();
        node.wait_for_label("shop", "exempt-stray", None);
    });
    assert_eq!(failed_calls, [""; 0]);
}
