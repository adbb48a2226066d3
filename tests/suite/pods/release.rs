//! Installs the artifacts of the release workflow as a user would.

use super::{node::Node, registry::REGISTRY};
use crate::support::{
    ROOT, assert_contains_all, format_active_entry, objects::build_deployment, workdir::Workdir,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
#[ignore = "needs a node"]
fn the_published_chart_pulls_the_published_image() {
    let node = Node::start().with_registry();
    let repository = format!("{REGISTRY}/acme/polexc");
    node.run_shell(&format!(
        "export DIST=dist
         '{ROOT}/scripts/dist' image
         '{ROOT}/scripts/publish' {repository}"
    ))
    .assert_success();

    node.create_namespace("shop", "on");
    node.write("exceptions.txt", format_active_entry("shop", "web"));
    node.run_shell(&format!(
        "polexc values | helm install polexc oci://{repository}/charts/polexc --version {VERSION} \
           --plain-http -n polexc --create-namespace -f -"
    ))
    .assert_success();
    node.wait_for_rollout();
    assert_eq!(
        node.list_replicas()[0]["spec"]["containers"][0]["image"],
        format!("{repository}:{VERSION}")
    );
    node.wait_for_denial("shop");
    node.dry_run_create(&build_deployment("shop", "web", "app"))
        .assert_success();
}

#[test]
#[ignore = "needs the static binary"]
fn installer_accepts_only_an_archive_that_matches_its_checksum() {
    let dir = Workdir::new();
    dir.run_shell(&format!(
        "export DIST=v{VERSION}
         '{ROOT}/scripts/dist' cli '{ROOT}/target/image/polexc'
         '{ROOT}/scripts/dist' checksums"
    ))
    .assert_success();
    let archive = format!("v{VERSION}/*.tar.gz");
    assert_contains_all(
        &dir.run_shell(&format!("tar -tzf {archive}"))
            .assert_success(),
        &["/LICENSE", "/completions/polexc.bash"],
    );
    let run_installer = |directory: &str| {
        dir.run_shell(&format!(
            "POLEXC_RELEASES=file://$PWD '{ROOT}/scripts/install' {directory}"
        ))
    };
    run_installer("bin").assert_success();
    // The script that the pre-commit hooks run. It downloads into its checkout, so it runs in a copy.
    let hook = dir.run_shell(&format!(
        "mkdir clone; cp -R '{ROOT}/scripts' '{ROOT}/Cargo.toml' clone
         POLEXC_RELEASES=file://$PWD clone/scripts/released lint /dev/null"
    ));
    hook.assert_stderr_contains(&["no problems"])
        .assert_success();
    assert_eq!(
        dir.run_shell("bin/polexc --version").assert_success(),
        format!("polexc {VERSION}\n")
    );

    dir.run_shell(&format!("echo >>{archive}")).assert_success();
    run_installer("damaged")
        .assert_exit_code(2)
        .assert_stderr_contains(&["does not match"]);
    assert!(!dir.path("damaged/polexc").exists());
}
