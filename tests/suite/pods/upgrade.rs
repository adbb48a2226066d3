//! `make e2e-upgrade` builds 0.2.0 into target/previous, and runs this.

use super::{
    load::run_under_load,
    node::{FLOATING_IMAGE, Node},
    registry::BUILDAH,
};
use crate::support::{
    EMPTY_LEDGER, ROOT, chart, format_active_entry, format_entry, objects::build_deployment,
    process::CommandOutput, wait_until,
};

/// `shop` is pinned to `on`, `tools` follows the default, and `manual` has a label of its own.
fn write_policy(node: &Node) {
    for (namespace, mode) in [("shop", ""), ("tools", ""), ("manual", "warn")] {
        node.create_namespace(namespace, mode);
    }
    node.write(
        "polexc.yaml",
        "{scopePath: scope.txt, limit: 5, teams: {shop: {namespaces: [shop], limit: 3}, platform: {namespaces: ['*']}}}",
    );
    node.write("scope.txt", "shop on\n* audit\n");
    node.write(
        "exceptions/shop.txt",
        format_active_entry("shop", "web") + &format_entry("shop", "cart", "2020-01-01"),
    );
    node.write("exceptions/platform.txt", EMPTY_LEDGER);
}

fn install_previous_release(node: &Node) {
    let previous = format!("{ROOT}/target/previous");
    node.run_shell(&format!(
        "mkdir previous; cp '{previous}/polexc' '{previous}/Dockerfile' previous/
         {BUILDAH} build \
           --isolation chroot --build-context binary=previous \
           --tag docker-archive:previous.tar:localhost/polexc:0.2.0 previous
         ctr -n k8s.io images import previous.tar
         previous/polexc values | helm install polexc '{previous}/charts/polexc' -n polexc \
           --create-namespace --set image.tag=0.2.0 -f -"
    ))
    .assert_success();
    node.wait_for_rollout();
    assert_eq!(get_running_version(node), "polexc 0.2.0\n");
    node.wait_for_label("shop", "enforce", Some("on"));
    node.wait_for_label("shop", "exempt-web", Some("OPS-1"));
    node.wait_for_label("tools", "enforce", Some("audit"));
    node.wait_for_denial("shop");
}

fn get_running_version(node: &Node) -> String {
    node.run_kubectl("exec deployment/polexc -n polexc -- /polexc --version")
        .assert_success()
}

fn dry_run_cart_update(node: &Node) -> CommandOutput {
    node.run_kubectl("set env deployment/cart -n shop HOTFIX=1 --dry-run=server")
}

fn thaw_cart_with_previous_release(node: &Node) {
    dry_run_cart_update(node)
        .assert_exit_code(1)
        .assert_stderr_contains(&["denied the request"]);
    node.run_shell("previous/polexc thaw shop/deployment/cart --ticket INC-42")
        .assert_success();
    dry_run_cart_update(node).assert_success();
}

fn read_persistent_state(node: &Node) -> Vec<String> {
    let objects = [
        "configmap polexc-ledger -n polexc -o 'jsonpath={.data}'",
        "namespace shop tools manual -o 'jsonpath={.items[*].metadata.labels}'",
        "deployment cart -n shop -o 'jsonpath={.metadata.annotations.polexc\\.io/thawed}'",
        "secret polexc-tls -n polexc -o 'jsonpath={.data.ca\\.crt}'",
        "secret polexc-tls -n polexc -o 'jsonpath={.data.tls\\.crt}'",
    ];
    let read_object = |arguments| {
        let value = node
            .run_kubectl(&format!("get {arguments}"))
            .assert_success();
        assert!(!value.is_empty(), "{arguments}");
        value
    };
    objects.into_iter().map(read_object).collect()
}

#[test]
#[ignore = "needs a node and a build of 0.2.0"]
fn upgrade_from_the_previous_release_fails_no_call_and_preserves_state() {
    let node = Node::start();
    write_policy(&node);
    node.create_object(&build_deployment("shop", "cart", FLOATING_IMAGE))
        .assert_success();
    install_previous_release(&node);
    thaw_cart_with_previous_release(&node);
    let before = read_persistent_state(&node);

    // The worst case for a chart: `--reuse-values` leaves every new key without a value.
    let failed_calls = run_under_load(&node, || {
        chart::run_helm(&node, "upgrade", "--reuse-values --set image.tag=dev").assert_success();
        node.wait_for_rollout();
    });
    assert_eq!(failed_calls, [""; 0]);
    for replica in node.list_replicas() {
        assert_eq!(
            replica["spec"]["containers"][0]["image"],
            "localhost/polexc:dev"
        );
    }
    assert_eq!(
        get_running_version(&node),
        format!("polexc {}\n", env!("CARGO_PKG_VERSION"))
    );
    assert_eq!(read_persistent_state(&node), before);
    dry_run_cart_update(&node).assert_success();
    node.run_polexc("verify").assert_success();

    node.write("exceptions/shop.txt", format_active_entry("shop", "api"));
    node.write("scope.txt", "shop on\n* on\n");
    node.run_shell(&format!(
        "polexc values | helm upgrade polexc '{ROOT}/charts/polexc' -n polexc -f -"
    ))
    .assert_success();
    node.wait_for_label("shop", "exempt-web", None);
    node.wait_for_label("tools", "enforce", Some("on"));
    node.wait_for_denial("tools");
    wait_until("the new entry is in effect", || {
        node.dry_run_create(&build_deployment("shop", "api", "app"))
            .is_success()
    });
    assert_eq!(node.get_label("manual", "enforce").as_deref(), Some("warn"));
}
