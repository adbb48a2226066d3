//! `serve --from` follows changes to its manifests.

use crate::support::{
    EMPTY_LEDGER, repository::format_deployment_yaml, server::Server, wait_until, workdir::Workdir,
};

#[track_caller]
fn wait_for_scan(server: &Server, status: u16, expected: &str) {
    wait_until(expected, || {
        let reply = server.http.get("/scan");
        reply.status == status && reply.body.contains(expected)
    });
}

#[test]
fn edited_added_and_removed_manifests_are_reloaded() {
    let dir = Workdir::new();
    dir.write("exceptions.txt", EMPTY_LEDGER);
    dir.write(
        "apps/web.yaml",
        format_deployment_yaml("shop", "web", "app:latest"),
    );
    let server = Server::start(&dir, "--from apps");
    wait_for_scan(&server, 200, "shop 1 0 1");

    dir.write(
        "apps/web.yaml",
        format_deployment_yaml("shop", "web", "app:1.2.34"),
    );
    wait_for_scan(&server, 200, "shop 0 0 0");
    dir.write(
        "apps/new/api.yaml",
        format_deployment_yaml("shop", "api", "app"),
    );
    wait_for_scan(&server, 200, "shop 1 0 1");
    std::fs::remove_file(dir.path("apps/new/api.yaml")).unwrap();
    wait_for_scan(&server, 200, "shop 0 0 0");
}

#[test]
fn reports_are_unavailable_while_a_manifest_is_invalid() {
    let dir = Workdir::new();
    dir.write("exceptions.txt", EMPTY_LEDGER);
    let manifest = format_deployment_yaml("shop", "web", "app");
    dir.write("web.yaml", &manifest);
    let server = Server::start(&dir, "--from web.yaml");

    dir.write("web.yaml", format!("{manifest}  - [unclosed\n"));
    wait_for_scan(&server, 503, "web.yaml:");
    dir.write("web.yaml", manifest);
    wait_for_scan(&server, 200, "shop 1 0 1");
}

#[test]
#[ignore = "needs kustomize"]
fn a_base_outside_the_path_is_reloaded() {
    let dir = Workdir::with_base("app");
    dir.write("exceptions.txt", EMPTY_LEDGER);
    dir.write_overlay("shop", "");
    let server = Server::start(&dir, "--from shop");
    wait_for_scan(&server, 200, "shop 1 0 1");

    dir.write("base/api.yaml", format_deployment_yaml("", "api", "app:1"));
    wait_for_scan(&server, 200, "shop 0 0 0");
}
