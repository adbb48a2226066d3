//! The dashboard in a browser, served from a real apiserver.

use polexc::workload::kind::BuiltInKind;
use serde_json::json;

use super::browser::{Browser, ENTER};
use crate::support::{
    control_plane::ControlPlane,
    format_active_entry, format_entry,
    objects::*,
    proxy::{Fault, FaultProxy},
    server::Server,
    wait_until, wait_until_with_timeout,
};

const IMAGE: &str = "mirror.example/app";

/// Reloads the page until the elements that match `selector` have the `expected` texts.
#[track_caller]
fn reload_until(browser: &Browser, selector: &str, expected: &[&str]) {
    wait_until_with_timeout(90, &format!("{selector} is {expected:?}"), || {
        browser.send_command("/refresh", json!({}));
        browser.read_texts(selector) == expected
    });
}

#[test]
#[ignore = "needs a control plane, Chromium and ChromeDriver"]
fn applying_the_suggested_pin_leaves_an_unused_line() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let cart = build_workload(BuiltInKind::STATEFUL_SET, "shop", "cart", &[IMAGE]);
    let cart = plane.create_object(&cart).assert_success().parse_json();
    let mut pod = build_running_pod("shop", "cart", 0, IMAGE, DIGEST);
    pod["metadata"]["ownerReferences"][0]["uid"] = cart["metadata"]["uid"].clone();
    plane.create_object(&pod).assert_success();
    plane.patch_status(&pod, pod["status"].clone());
    let server = plane.start_server(&format_active_entry("shop", "cart"), "");
    let browser = Browser::start(&plane);
    browser.open_url(&server.http.base_url);
    reload_until(
        &browser,
        "#exempt-table textarea",
        &[&format!("{IMAGE}:latest@{DIGEST}")],
    );
    assert!(browser.read_texts("#unused-table").is_empty());

    browser.click_element("#exempt-table textarea");
    let selection = browser.evaluate_script("getSelection().toString()");
    let pinned_image = selection.as_str().unwrap();
    plane
        .run_kubectl(&format!(
            "-n shop set image statefulset/cart pod/cart-0 c0={pinned_image}"
        ))
        .assert_success();
    reload_until(
        &browser,
        "#unused-table :is(.lead, .tag), #exempt-table",
        &["shop/cart", "UNUSED"],
    );
    assert_eq!(
        browser.read_texts("#gate, #debt, #unmanaged"),
        ["GATE OK", "1", "0"]
    );
}

#[test]
#[ignore = "needs a control plane, Chromium and ChromeDriver"]
fn a_stale_view_shows_a_banner_and_no_gate_until_it_recovers() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    plane.write("exceptions.txt", format_active_entry("shop", "cart"));
    let proxy = FaultProxy::start(&plane, "proxy.kubeconfig", &plane.install_chart_rbac());
    let browser = Browser::start(&plane);
    let server = Server::start(&plane, "--kubeconfig proxy.kubeconfig --timeout stale=12");
    browser.open_url(&server.http.base_url);
    reload_until(&browser, "[role=alert], #gate, #debt", &["GATE OK", "1"]);

    proxy.set_fault(Fault::Status(503, "deployments"));
    plane
        .create_object(&build_deployment("shop", "web", "app"))
        .assert_success();
    // The proxy closes the watch asynchronously, so the server may still receive the new Deployment.
    reload_until(&browser, "#gate, #exceptions", &["Unknown", "1"]);
    assert!(browser.read_texts(".gate.OK").is_empty());
    assert_eq!(browser.read_texts("[role=alert]").len(), 1);

    // A search must not scroll past the banner.
    browser.set_screen_width(390);
    browser.fill_field("q", &format!("cart{ENTER}"));
    wait_until("the search has loaded", || {
        browser.evaluate_script("location.search.includes('cart') && document.readyState")
            == "complete"
    });
    assert_eq!(browser.evaluate_script("scrollY"), 0);

    proxy.set_fault(Fault::None);
    reload_until(&browser, "[role=alert], #gate, #debt", &["GATE OK", "2"]);
}

#[test]
#[ignore = "needs a control plane, Chromium and ChromeDriver"]
fn thawed_workloads_and_namespaces_are_listed_and_do_not_pass_the_gate() {
    let plane = ControlPlane::acquire();
    let mut ledger = String::new();
    for namespace in ["shop", "bank"] {
        plane.create_namespace(namespace, "on");
        plane
            .create_object(&build_deployment(namespace, "cart", "app"))
            .assert_success();
        ledger += &format_entry(namespace, "cart", "2020-01-01");
    }
    let server = plane.start_server(&ledger, "");
    let browser = Browser::start(&plane);
    browser.open_url(&server.http.base_url);
    assert!(browser.read_texts("#thawed-table").is_empty());

    for arguments in [
        "shop/deployment/cart --ticket INC-1 --for 1h",
        "bank --ticket INC-2 --for 2h",
    ] {
        plane
            .run_polexc(&format!("thaw {arguments}"))
            .assert_success();
    }
    let cells = "#thawed-table :is(.lead, [data-label=Ticket])";
    reload_until(
        &browser,
        cells,
        &["shop/deployment/cart", "INC-1", "bank", "INC-2"],
    );
    assert_eq!(browser.read_texts("#gate, #expired"), ["GATE FAIL", "2"]);
    browser.fill_field("q", &format!("shop/cart{ENTER}"));
    wait_until("the search selects the workload", || {
        browser.read_texts(cells) == ["shop/deployment/cart", "INC-1"]
    });
}

#[test]
#[ignore = "needs a control plane, Chromium and ChromeDriver"]
fn https_shows_the_page_only_to_an_authorized_token() {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    let server = plane.start_server(&format_active_entry("shop", "cart"), "");
    let browser = Browser::start(&plane);
    // The server's CA is not in the browser's trust store.
    browser.send_devtools_command(
        "Security.setIgnoreCertificateErrors",
        json!({"ignore": true}),
    );
    browser.send_devtools_command("Network.enable", json!({}));
    let open_with_token = |token: Option<&str>| {
        let headers = token.map_or(
            json!({}),
            |token| json!({"Authorization": format!("Bearer {token}")}),
        );
        browser.send_devtools_command("Network.setExtraHTTPHeaders", json!({"headers": headers}));
        browser.open_url(&server.https.base_url);
        browser.read_texts("body").concat()
    };
    for (token, message) in [
        (None, "send a Kubernetes token"),
        (Some("unknown"), "does not accept this token"),
        (Some("dev"), "dev may not get /debt"),
    ] {
        let text = open_with_token(token);
        assert!(text.contains(message) && !text.contains("cart"), "{text}");
    }
    plane
        .run_kubectl("create clusterrolebinding dashboard --clusterrole polexc-reader --user dev")
        .assert_success();
    reload_until(&browser, "#lines-table .lead", &["shop/cart"]);
    browser.fill_field("q", &format!("absent{ENTER}"));
    wait_until("the form submits over HTTPS", || {
        browser.read_texts("#results > section") == ["No row matches this view."]
    });
}
