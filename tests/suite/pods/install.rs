//! The documented installation procedures.

use chrono::{Days, Utc};
use polexc::workload::kind::BuiltInKind;

use super::node::Node;
use crate::support::{
    ROOT, assert_contains_all, chart, format_active_entry, lab, objects::build_deployment,
    wait_until,
};

#[test]
#[ignore = "needs a node"]
fn lab_walkthrough_with_the_chart() {
    let node = Node::start();
    lab::install_lab(&node);
    // The chart cannot set the date, so the lab's expiry dates are shifted relative to today.
    let format_future_date = |days| (Utc::now().date_naive() + Days::new(days)).to_string();
    let ledger = node
        .read("exceptions.txt")
        .replace("2026-09-10", "2020-01-01")
        .replace("2027-03-31", &format_future_date(181));
    let ledger = ledger.replace("2026-10-20", &format_future_date(19));
    node.write("exceptions.txt", &ledger);
    node.run_kubectl("create namespace polexc").assert_success();
    node.run_kubectl("label namespace polexc pod-security.kubernetes.io/enforce=restricted")
        .assert_success();
    node.install_chart("--set-file scope=scope.txt");
    for (namespace, name, expect_admitted) in [
        ("pay", "pay-batch", false),
        ("legacy", "promo-web", false),
        ("legacy", "billing-api", true),
        ("pay", "pay-api", true),
    ] {
        lab::wait_for_probe(&node, namespace, name, expect_admitted);
    }
    node.wait_for_label("polexc-legacy", "exempt-billing-api", Some("OPS-2188"));
    node.run_polexc("verify").assert_success();

    let debt = "EXCEPTIONS 3\nEXPIRED 1\nDUE 1\nUNMANAGED 2\nDEBT 5\nGATE FAIL\n";
    let get_container_ids = || {
        node.run_kubectl("get pods -n polexc -o jsonpath={..containerID}")
            .assert_success()
    };
    let names = node
        .run_kubectl("get pods -n polexc -o name")
        .assert_success();
    let replicas: Vec<_> = names.lines().map(|pod| node.forward_port(pod)).collect();
    assert_eq!(replicas.len(), 2);
    for (_, http) in &replicas {
        assert_eq!(
            node.run_program(
                "curl",
                &format!("-s --fail-with-body {}/debt?limit=5", http.base_url)
            )
            .assert_exit_code(22)
            .stdout,
            debt
        );
    }
    node.write("ca.crt", node.read_secret("polexc-tls", "ca.crt"));
    node.run_kubectl("create serviceaccount pipeline")
        .assert_success();
    let token = node.run_kubectl("create token pipeline").assert_success();
    let address = node
        .run_kubectl("get service polexc -n polexc -o jsonpath={.spec.clusterIP}")
        .assert_success();
    let run_curl = |token: &str| {
        let route = format!(
            "--cacert ca.crt --resolve polexc.polexc.svc:443:{address} https://polexc.polexc.svc/debt?limit=5"
        );
        node.run_program(
            "curl",
            &format!(
                "-s -w %{{http_code}} -H 'Authorization: Bearer {}' {route}",
                token.trim()
            ),
        )
        .assert_success()
    };
    assert!(run_curl("").ends_with("401") && run_curl(&token).ends_with("403"));
    node.run_kubectl("create clusterrolebinding pipeline --clusterrole polexc-reader --serviceaccount default:pipeline")
        .assert_success();
    wait_until("the token is authorized", || {
        run_curl(&token) == format!("{debt}409")
    });

    let initial_container_ids = get_container_ids();
    node.write(
        "exceptions.txt",
        ledger.clone() + &format_active_entry("polexc-legacy", "promo-web"),
    );
    node.upgrade_chart("--set-file scope=scope.txt")
        .assert_success();
    let upgrade_time = std::time::Instant::now();
    wait_until("every replica has the new entry", || {
        replicas
            .iter()
            .all(|(_, http)| http.get("/expiry").body.contains("promo-web"))
    });
    println!(
        "every replica had the ledger {:?} after helm returned",
        upgrade_time.elapsed()
    );
    lab::wait_for_probe(&node, "legacy", "promo-web", true);
    node.write("exceptions.txt", ledger + "oops\n");
    node.upgrade_chart("--set-file scope=scope.txt")
        .assert_exit_code(1)
        .assert_stderr_contains(&["exceptions.txt:5: expected 6 fields"]);
    lab::wait_for_probe(&node, "legacy", "promo-web", true);
    assert_eq!(get_container_ids(), initial_container_ids);
}

#[test]
#[ignore = "needs a node"]
fn install_with_a_custom_secret_and_host_network_then_upgrade_to_labels_only() {
    let node = Node::start();
    node.create_namespace("shop", "on");
    node.create_namespace("polexc", "");
    node.write("exceptions.txt", format_active_entry("shop", "web"));
    node.run_polexc("certs --host polexc.polexc.svc")
        .assert_success();
    node.run_kubectl("create secret tls mine -n polexc --cert certs/tls.crt --key certs/tls.key")
        .assert_success();
    let values = "--set tls.mode=secret,tls.secretName=mine,hostNetwork=true,port=9443,replicaCount=1 --set-file tls.caBundle=certs/ca.crt";
    node.install_chart(values);
    node.wait_for_denial("shop");
    node.wait_for_label("shop", "exempt-web", Some("OPS-1"));
    assert!(
        std::net::TcpStream::connect("127.0.0.1:8080").is_err(),
        "the node must have no unauthenticated listener"
    );

    // All other values revert to their defaults, so this also switches to a self-managed certificate.
    chart::run_helm(&node, "upgrade", "--set labelsOnly=true").assert_success();
    node.wait_for_rollout();
    node.wait_for_denial("shop");
    node.set_label("shop", "exempt-by-hand", Some("MANUAL"))
        .assert_success();
    for name in ["web", "by-hand"] {
        wait_until("the label exempts the workload", || {
            node.dry_run_create(&build_deployment("shop", name, "app"))
                .is_success()
        });
    }
}

#[test]
#[ignore = "needs a node"]
fn adoption_guide_commands_succeed() {
    let node = Node::start();
    node.create_namespace("shop", "");
    node.write(
        "manifests/cart.json",
        build_deployment("shop", "cart", "vendor.example/cart").to_string(),
    );
    node.run_kubectl("apply -f manifests").assert_success();
    std::os::unix::fs::symlink(format!("{ROOT}/charts"), node.path("charts")).unwrap();
    let guide = std::fs::read_to_string(format!("{ROOT}/docs/adoption.md")).unwrap();
    let mut output = String::new();
    for block in guide
        .split("```sh\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap())
    {
        output += &node
            .run_shell(&format!("IMAGE=localhost/polexc TAG=dev\n{block}"))
            .assert_success();
        // Models the pause between a user's steps, in which Service endpoints and the ledger propagate.
        std::thread::sleep(std::time::Duration::from_secs(3));
        if block.contains("--replicas 0") {
            wait_until("the last floating Pod is gone", || {
                node.list_objects(BuiltInKind::POD, "shop").is_empty()
            });
        }
    }
    assert_contains_all(
        &output,
        &[
            "shop 1 0 1",
            "UNMANAGED 0\nDEBT 1",
            "OK shop",
            "RETIRE shop/deployment/cart",
            "DEBT 0",
        ],
    );
    node.dry_run_create(&build_deployment("shop", "cart", "vendor.example/cart"))
        .assert_denied();
}
