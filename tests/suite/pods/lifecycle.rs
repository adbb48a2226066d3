//! `make e2e` runs this on Helm 3 and on Helm 4.

use super::node::Node;
use crate::support::{
    ROOT, chart::WEBHOOKS_PATH, format_active_entry, objects::build_deployment, wait_until,
};

#[test]
#[ignore = "needs a node"]
fn install_upgrade_rollback_break_glass_and_uninstall() {
    let node = Node::start();
    node.create_namespace("shop", "on");
    let wait_for_verdicts = |admitted: &str, denied: &str| {
        let dry_run = |name| node.dry_run_create(&build_deployment("shop", name, "app"));
        wait_until(&format!("only {admitted} is admitted"), || {
            dry_run(admitted).is_success() && dry_run(denied).is_denied()
        });
    };
    node.write("exceptions.txt", format_active_entry("shop", "first"));
    node.run_program("helm", &format!("package '{ROOT}/charts/polexc'"))
        .assert_success();
    let package = format!("polexc-{}.tgz", env!("CARGO_PKG_VERSION"));
    node.run_program(
        "helm",
        &format!("install polexc {package} -n polexc --create-namespace --set-file ledger=exceptions.txt --wait"),
    )
    .assert_success();
    wait_for_verdicts("first", "second");

    node.write("exceptions.txt", format_active_entry("shop", "second"));
    node.upgrade_chart("--set floatingTags={main}")
        .assert_success();
    node.wait_for_rollout();
    wait_for_verdicts("second", "first");
    node.dry_run_create(&build_deployment("shop", "other", "app:main"))
        .assert_denied();
    node.run_program("helm", "rollback polexc 1 -n polexc")
        .assert_success();
    node.wait_for_rollout();
    wait_for_verdicts("first", "second");

    node.run_kubectl("delete validatingwebhookconfiguration polexc")
        .assert_success();
    wait_until("the webhook is no longer called", || {
        node.dry_run_create(&build_deployment("shop", "other", "app"))
            .is_success()
    });
    node.upgrade_chart("").assert_success();
    wait_for_verdicts("second", "first");

    node.wait_for_label("shop", "exempt-second", Some("OPS-1"));
    node.run_program("helm", "uninstall polexc -n polexc --wait")
        .assert_success();
    assert!(node.list_items(WEBHOOKS_PATH).is_empty());
    node.run_shell("polexc apply /dev/null --all-namespaces; kubectl label namespaces --all polexc.io/enforce-").assert_success();
    assert_eq!(
        (
            node.get_label("shop", "exempt-second"),
            node.get_label("shop", "enforce")
        ),
        (None, None)
    );
}
