//! `pin` with Pods that pull from a registry, in which a tag is then moved.

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use super::{
    node::{FLOATING_IMAGE, Node},
    registry::BUILDAH,
};
use crate::support::{
    assert_contains_all,
    custom::{ROLLOUT, build_child},
    format_active_entry,
    mesh::start_sidecar_injector,
    objects::{build_workload, format_yaml_stream, get_pod_spec_mut},
    wait_until, wait_until_with_timeout,
};

const CART_IMAGE: &str = "localhost:5000/cart";
const WEB_IMAGE: &str = "localhost:5000/web:1.2";

fn build_pulling_workload(
    kind: BuiltInKind,
    name: &str,
    image: &str,
    edit_pod_spec: impl FnOnce(&mut Value),
) -> Value {
    let mut object = build_workload(kind, "shop", name, &[image]);
    let pod_spec = get_pod_spec_mut(&mut object);
    pod_spec["containers"][0]["imagePullPolicy"] = json!("Always");
    edit_pod_spec(pod_spec);
    object
}

fn wait_for_deployment(node: &Node, name: &str) {
    node.run_kubectl(&format!(
        "rollout status deployment/{name} -n shop --timeout 120s"
    ))
    .assert_success();
}

#[test]
#[ignore = "needs a node"]
fn pin_uses_the_running_digest_and_a_moved_tag_is_reported_as_mixed() {
    let node = Node::start().with_registry();
    node.create_namespace("shop", "off");
    assert_pinning_an_overlay_removes_the_debt(&node);
    assert_moved_tag_is_mixed(&node);
    assert_rollout_between_tags_is_not_mixed(&node);
    assert_unpinnable_images_are_explained(&node);
    assert_different_builds_are_pinned_separately(&node);
}

fn assert_pinning_an_overlay_removes_the_debt(node: &Node) {
    let first_digest = node.push_image(CART_IMAGE, "first");
    let version_image = format!("{CART_IMAGE}:2.4.1");
    node.run_shell(&format!(
        "{BUILDAH} push --tls-verify=false {CART_IMAGE} {version_image}"
    ))
    .assert_success();
    node.write(
        "repo/base/cart.yaml",
        format_yaml_stream(&[build_pulling_workload(
            BuiltInKind::DEPLOYMENT,
            "cart",
            &format!("{CART_IMAGE}:latest"),
            |_| {},
        )]),
    );
    node.write("repo/base/kustomization.yaml", "resources: [cart.yaml]\n");
    let format_overlay =
        |namespace| format!("# ours\r\nnamespace: '{namespace}'\r\nresources: [../base]\r\n");
    node.write("repo/shop/kustomization.yaml", format_overlay("shop"));
    node.write("repo/dev/kustomization.yaml", format_overlay("dev"));
    node.write(
        "exceptions.txt",
        format_active_entry("shop", &format!("deployment/cart@{CART_IMAGE}")),
    );
    node.run_kubectl("apply -k repo/shop").assert_success();
    wait_for_deployment(node, "cart");
    assert_ne!(node.push_image(CART_IMAGE, "second"), first_digest);

    let pinned = format!("{version_image}@{first_digest}");
    assert_contains_all(
        &node
            .run_polexc("pin shop/deployment/cart --write repo")
            .assert_success(),
        &["PIN shop/deployment/cart", &pinned, "the tag has moved"],
    );
    let edited = node.read("repo/shop/kustomization.yaml");
    assert!(
        edited.starts_with(&format_overlay("shop"))
            && edited.ends_with(&format!("{first_digest}\r\n")),
        "{edited}"
    );
    node.run_polexc("pin shop/deployment/cart --write repo")
        .assert_success();
    assert_eq!(node.read("repo/shop/kustomization.yaml"), edited);
    assert_eq!(
        node.read("repo/dev/kustomization.yaml"),
        format_overlay("dev")
    );

    node.run_kubectl("apply -k repo/shop").assert_success();
    wait_for_deployment(node, "cart");
    wait_until("only a Pod with the first digest remains", || {
        matches!(&node.list_objects(BuiltInKind::POD, "shop")[..], [pod]
            if pod["spec"]["containers"][0]["image"] == pinned && pod["status"]["containerStatuses"][0]["imageID"] == format!("{CART_IMAGE}@{first_digest}"))
    });
    node.run_polexc("check repo/shop --ledger /dev/null")
        .assert_success();
    assert_contains_all(&node.run_polexc("debt").assert_success(), &["DEBT 1"]);
    assert_contains_all(
        &node.run_polexc("retire --unused").assert_success(),
        &["shop/deployment/cart"],
    );
    assert_contains_all(&node.run_polexc("debt").assert_success(), &["DEBT 0"]);
}

fn assert_moved_tag_is_mixed(node: &Node) {
    let get_mixed_workloads = || node.run_polexc("scan --format json").parse_json()["mixed"].take();
    let old_digest = node.push_image(WEB_IMAGE, "old");
    node.write(
        "web.json",
        build_pulling_workload(BuiltInKind::DEPLOYMENT, "web", WEB_IMAGE, |_| {}).to_string(),
    );
    node.run_kubectl("apply -f web.json").assert_success();
    wait_for_deployment(node, "web");
    let new_digest = node.push_image(WEB_IMAGE, "new");
    node.run_kubectl("scale deployment/web -n shop --replicas 2")
        .assert_success();
    wait_until_with_timeout(120, "web is mixed", || {
        get_mixed_workloads()[0]["workload"] == "deployment/web"
    });
    assert_contains_all(
        &get_mixed_workloads().to_string(),
        &[&old_digest, &new_digest],
    );
    let server = node.start_server(&node.read("exceptions.txt"), "");
    wait_until("the mixed-workload metric exists", || {
        server
            .http
            .get("/metrics")
            .body
            .contains("polexc_mixed_workload{")
    });

    node.run_kubectl("rollout restart deployment/web -n shop")
        .assert_success();
    wait_for_deployment(node, "web");
    wait_until_with_timeout(120, "all Pods of web have the same digest", || {
        get_mixed_workloads() == json!([])
    });
    wait_until("the metric is gone", || {
        !server
            .http
            .get("/metrics")
            .body
            .contains("polexc_mixed_workload{")
    });
}

fn assert_rollout_between_tags_is_not_mixed(node: &Node) {
    let next_image = "localhost:5000/web:1.3";
    let digest = node.push_image(next_image, "next");
    // The new Pod never becomes available, so the old Pods keep running.
    node.run_kubectl(r#"patch deployment/web -n shop -p '{"spec": {"minReadySeconds": 500}}'"#)
        .assert_success();
    node.run_kubectl(&format!("set image deployment/web -n shop c0={next_image}"))
        .assert_success();
    wait_until_with_timeout(120, "both tags run", || {
        let running = node
            .run_kubectl("get pods -n shop -o jsonpath={..containerStatuses}")
            .assert_success();
        running.contains(&digest) && running.contains(WEB_IMAGE)
    });
    assert_eq!(
        node.run_polexc("scan --format json").parse_json()["mixed"],
        json!([])
    );
}

fn assert_unpinnable_images_are_explained(node: &Node) {
    let digest = node.push_image(CART_IMAGE, "third");
    let with_init = |pod_spec: &mut Value| {
        pod_spec["initContainers"] =
            json!([{"name": "setup", "image": CART_IMAGE, "command": ["/busybox", "true"]}])
    };
    let _injector = start_sidecar_injector(node, FLOATING_IMAGE);
    ROLLOUT.install(node);
    let mut replica_set =
        build_pulling_workload(BuiltInKind::REPLICA_SET, "canary-1", CART_IMAGE, |_| {});
    let rollout = ROLLOUT
        .create_object(node, "canary", replica_set["spec"].clone())
        .assert_success();
    replica_set = build_child(&rollout.parse_json(), replica_set);
    let objects = [
        replica_set,
        build_pulling_workload(BuiltInKind::DEPLOYMENT, "meshed", WEB_IMAGE, |_| {}),
        build_pulling_workload(BuiltInKind::DEPLOYMENT, "init", WEB_IMAGE, with_init),
        build_pulling_workload(
            BuiltInKind::DEPLOYMENT,
            "loaded",
            FLOATING_IMAGE,
            |pod_spec| pod_spec["containers"][0]["imagePullPolicy"] = json!("Never"),
        ),
        build_pulling_workload(BuiltInKind::DEPLOYMENT, "idle", CART_IMAGE, |pod_spec| {
            pod_spec["nodeSelector"] = json!({"no": "node"})
        }),
        build_pulling_workload(BuiltInKind::CRON_JOB, "nightly", CART_IMAGE, |pod_spec| {
            pod_spec["containers"][0]["command"] = json!(["/busybox", "true"])
        }),
    ];
    node.write("more.yaml", format_yaml_stream(&objects));
    node.run_kubectl("apply -f more.yaml").assert_success();
    node.run_kubectl("create job once -n shop --from cronjob/nightly")
        .assert_success();
    node.run_kubectl("wait job/once -n shop --for condition=Complete --timeout 120s")
        .assert_success();
    wait_for_deployment(node, "init");
    wait_for_deployment(node, "loaded");
    wait_for_deployment(node, "meshed");
    node.run_kubectl(
        "wait replicaset/canary-1 -n shop --for jsonpath={.status.readyReplicas}=1 --timeout 120s",
    )
    .assert_success();
    assert_contains_all(
        &node.run_polexc("pin -n shop").assert_exit_code(1).stdout,
        &[
            &format!("PIN shop/cronjob/nightly c0 {CART_IMAGE}:latest@{digest}"),
            &format!("PIN shop/deployment/init setup {CART_IMAGE}:latest@{digest}"),
            &format!("PIN shop/rollout/canary c0 {CART_IMAGE}:latest@{digest}"),
            &format!("UNKNOWN shop/deployment/meshed proxy {FLOATING_IMAGE} (no template has it"),
            "no registry knows its digest",
            &format!("PIN shop/deployment/idle c0 {CART_IMAGE}:latest@{digest} (registry)"),
        ],
    );
}

fn assert_different_builds_are_pinned_separately(node: &Node) {
    let names = ["early", "late"];
    let digests = names.map(|name| {
        let digest = node.push_image(CART_IMAGE, name);
        let file = format!("shared/{name}.yaml");
        node.write(
            &file,
            format_yaml_stream([&build_pulling_workload(
                BuiltInKind::DEPLOYMENT,
                name,
                CART_IMAGE,
                |_| {},
            )]),
        );
        node.run_kubectl(&format!("apply -f {file}"))
            .assert_success();
        wait_for_deployment(node, name);
        digest
    });
    let kustomization = "resources: [early.yaml, late.yaml]\n";
    node.write("shared/kustomization.yaml", kustomization);
    node.run_polexc("pin shop/early shop/late --write shared")
        .assert_success();
    for (name, digest) in names.iter().zip(digests) {
        assert_contains_all(&node.read(&format!("shared/{name}.yaml")), &[&digest]);
    }
    assert_eq!(node.read("shared/kustomization.yaml"), kustomization);
}
