//! One ledger for many teams and several clusters.

use std::{fs, ops::RangeInclusive};

use serde_json::{Value, json};

use crate::support::{
    ROOT, assert_contains_all, chart,
    control_plane::ControlPlane,
    format_active_entry,
    objects::build_deployment,
    process::{CommandOutput, free_port},
    server::Server,
    wait_until,
};

const LEDGER_PATH: &str = "/api/v1/namespaces/polexc/configmaps/polexc-ledger";

/// Gives each team a namespace with the team's name and one ledger entry.
fn write_teams(plane: &ControlPlane, numbers: RangeInclusive<usize>) {
    _ = fs::remove_dir_all(plane.path("exceptions"));
    let mut teams = json!({});
    let mut files = vec!["polexc.yaml".to_owned()];
    for team in numbers.map(|number| format!("team-{number}")) {
        let file = format!("exceptions/{team}.txt");
        plane.write(&file, format_active_entry(&team, "web"));
        files.push(file);
        teams[&team] = json!({"namespaces": [team], "limit": 1});
    }
    plane.write("polexc.yaml", json!({"teams": teams}).to_string());
    let generator = json!({"name": "polexc-ledger", "files": files, "options": {"disableNameSuffixHash": true}});
    let kustomization = json!({"namespace": "polexc", "configMapGenerator": [generator]});
    plane.write("kustomization.yaml", kustomization.to_string());
}

fn deploy_with_helm(plane: &ControlPlane) -> CommandOutput {
    plane.run_shell(&format!(
        "polexc values | helm upgrade --install polexc '{ROOT}/charts/polexc' -n polexc -f install.yaml -f -"
    ))
}

fn deploy_with_kustomize(plane: &ControlPlane) -> CommandOutput {
    plane.run_shell("kubectl kustomize . | kubectl apply -f -")
}

fn write_entry_for_other_team(plane: &ControlPlane) {
    plane.write(
        "exceptions/team-1.txt",
        format_active_entry("team-1", "web") + &format_active_entry("team-2", "api"),
    );
}

#[track_caller]
fn wait_for_entry_count(server: &Server, count: usize) {
    wait_until(&format!("the server has {count} entries"), || {
        let response = server.http.get("/expiry");
        response.is_success() && response.body.lines().count() == count
    });
}

/// Installs the chart with 12 teams, and starts a server that watches its ConfigMap.
fn install_twelve_teams() -> (ControlPlane, Server) {
    // The installed webhook has no endpoints. With this flag, calls to it fail immediately without a connection attempt.
    let plane = ControlPlane::start_on("127.0.0.1", "--enable-aggregator-routing");
    for namespace in ["polexc", "team-11", "team-12"] {
        plane.create_namespace(namespace, "");
    }
    plane.write("install.yaml", "replicaCount: 1\n");
    write_teams(&plane, 1..=12);
    deploy_with_helm(&plane).assert_success();

    let token = plane
        .run_kubectl("create token polexc -n polexc")
        .assert_success();
    plane.write_kubeconfig("polexc.kubeconfig", &plane.api.base_url, &token);
    let server = Server::start(
        &plane,
        "--kubeconfig polexc.kubeconfig --config /dev/null --config-map polexc/polexc-ledger",
    );
    wait_for_entry_count(&server, 12);
    (plane, server)
}

#[test]
#[ignore = "needs a control plane"]
fn helm_deploys_valid_team_files_without_a_restart() {
    let (plane, server) = install_twelve_teams();
    let get_pod_template = || {
        plane
            .run_kubectl("get deployment polexc -n polexc -o jsonpath={.spec.template}")
            .assert_success()
    };
    let initial_template = get_pod_template();
    plane.wait_for_label("team-12", "exempt-web", Some("OPS-1"));
    assert_eq!(
        server.get_metric("polexc_team_debt_limit{team=\"team-12\"}"),
        Some(1.0)
    );

    write_teams(&plane, 1..=11);
    deploy_with_helm(&plane).assert_success();
    wait_for_entry_count(&server, 11);
    plane.wait_for_label("team-12", "exempt-web", None);
    assert_eq!(get_pod_template(), initial_template);

    let deployed = plane.api.get(LEDGER_PATH).assert_status(200);
    write_entry_for_other_team(&plane);
    deploy_with_helm(&plane)
        .assert_exit_code(1)
        .assert_stderr_contains(&["exceptions/team-1.txt:2: "]);
    assert_eq!(plane.api.get(LEDGER_PATH).assert_status(200), deployed);
    chart::run_helm(&plane, "upgrade", "--set ledger=")
        .assert_exit_code(1)
        .assert_stderr_contains(&["is empty"]);
}

#[test]
#[ignore = "needs a control plane"]
fn kustomize_deploys_valid_team_files() {
    let (plane, server) = install_twelve_teams();
    plane.wait_for_label("team-11", "exempt-web", Some("OPS-1"));

    chart::run_helm(&plane, "upgrade", "--set existingConfigMap=polexc-ledger").assert_success();
    write_teams(&plane, 1..=12);
    deploy_with_kustomize(&plane).assert_success();
    wait_for_entry_count(&server, 12);
    write_teams(&plane, 1..=10);
    deploy_with_kustomize(&plane).assert_success();
    wait_for_entry_count(&server, 10);
    plane.wait_for_label("team-11", "exempt-web", None);

    plane.register_webhook(&chart::render_webhook(&plane, server.port, ""));
    let dry_run_patch = |data: Value| {
        plane.api.send_json(
            "PATCH",
            &format!("{LEDGER_PATH}?dryRun=All"),
            &json!({"data": data}),
        )
    };
    wait_until("the ledger webhook denies an empty file", || {
        dry_run_patch(json!({"team-1.txt": ""})).is_denied()
    });
    assert_contains_all(
        &dry_run_patch(json!({"team-1.txt": null})).assert_denied(),
        &["team-1 has no ledger file"],
    );
    write_entry_for_other_team(&plane);
    deploy_with_kustomize(&plane)
        .assert_exit_code(1)
        .assert_stderr_contains(&["team-1.txt:2: team-2 belongs to the team team-2"]);
}

/// Writes a kubeconfig with a context for each control plane to the directory of `prod`.
fn write_contexts(prod: &ControlPlane, staging: &ControlPlane, staging_url: &str) {
    let build_cluster = |name: &str, plane: &ControlPlane, url: &str| {
        let ca = plane.path("apiserver/ca.crt");
        json!({"name": name, "cluster": {"server": url, "certificate-authority": ca}})
    };
    let build_context =
        |name: &str| json!({"name": name, "context": {"cluster": name, "user": "admin"}});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "prod-eu",
        "clusters": [build_cluster("prod-eu", prod, &prod.api.base_url), build_cluster("staging", staging, staging_url)],
        "contexts": [build_context("prod-eu"), build_context("staging")],
        "users": [{"name": "admin", "user": {"token": "admin"}}],
    });
    prod.write("kubeconfig", config.to_string());
}

/// The entries that a floating workload uses in at least one cluster.
fn format_used_entries() -> String {
    [
        format_active_entry("staging/shop", "deployment/debug"),
        format_active_entry("shop", "deployment/both"),
        format_active_entry("shop", "deployment/lagging"),
    ]
    .concat()
}

fn format_shared_ledger() -> String {
    format_used_entries() + &format_active_entry("shop", "deployment/fixed")
}

/// Creates four Deployments in `shop`. Those in `floating_names` have a floating image.
fn acquire_cluster(floating_names: &[&str]) -> ControlPlane {
    let plane = ControlPlane::acquire();
    plane.create_namespace("shop", "on");
    for name in ["debug", "both", "lagging", "fixed"] {
        let image = if floating_names.contains(&name) {
            "app"
        } else {
            "app:1"
        };
        plane
            .create_object(&build_deployment("shop", name, image))
            .assert_success();
    }
    plane
}

#[test]
#[ignore = "needs a control plane"]
fn entry_for_a_named_cluster_applies_only_there() {
    let ledger = format_shared_ledger();

    for (name, is_exempt) in [("prod", false), ("staging", true)] {
        let plane = acquire_cluster(&["debug", "both"]);
        let server = plane.start_server(&ledger, &format!("--cluster-name {name}"));
        plane.enable_webhook(&server, "shop", "");
        let restart = plane.run_kubectl("rollout restart -n shop deployment/debug");
        assert_eq!(
            restart.stderr.contains("denied the request"),
            !is_exempt,
            "{restart:?}"
        );
        restart.assert_exit_code(i32::from(!is_exempt));
        plane.wait_for_label("shop", "exempt-both", Some("OPS-1"));
        assert_eq!(plane.get_label("shop", "exempt-debug").is_some(), is_exempt);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn server_without_a_cluster_name_ignores_entries_for_named_clusters() {
    let plane = acquire_cluster(&["debug", "both", "lagging"]);
    let unnamed = plane.start_server(&format_shared_ledger(), "");
    let note = "ignored 1 line for a named cluster";
    assert_contains_all(
        &unnamed.http.get("/debt?details=true").assert_status(200),
        &["UNMANAGED 1\n", note],
    );
    assert_contains_all(&unnamed.daemon.read_log(), &[note]);
}

#[test]
#[ignore = "needs a control plane"]
fn commands_combine_all_clusters_and_fail_if_one_is_unreachable() {
    let prod = acquire_cluster(&["debug", "both"]);
    let staging = acquire_cluster(&["debug", "both", "lagging"]);
    let ledger = format_shared_ledger();
    prod.write("exceptions.txt", &ledger);

    write_contexts(&prod, &staging, &staging.api.base_url);
    prod.write(
        "polexc.yaml",
        "clusters: {prod: {context: prod-eu}, staging: {}}",
    );
    assert_eq!(
        prod.run_polexc("scan -n shop").assert_success(),
        "prod/shop 2 1 1\nstaging/shop 3 3 0\n"
    );
    assert_contains_all(
        &prod.run_polexc("debt").assert_success(),
        &["EXCEPTIONS 4\n", "UNMANAGED 1\n"],
    );
    assert_contains_all(
        &prod
            .run_polexc("debt --cluster-name staging")
            .assert_success(),
        &["UNMANAGED 0\n"],
    );
    assert_eq!(
        prod.run_polexc("retire --unused --cluster-name prod")
            .assert_success(),
        ""
    );
    assert_eq!(
        prod.run_polexc("retire --unused").assert_success(),
        "RETIRE shop/deployment/fixed\n"
    );
    assert_eq!(prod.read("exceptions.txt"), format_used_entries());

    write_contexts(
        &prod,
        &staging,
        &format!("https://127.0.0.1:{}", free_port()),
    );
    prod.write("exceptions.txt", &ledger);
    for command in ["debt", "retire --unused"] {
        prod.run_polexc(command)
            .assert_exit_code(2)
            .assert_stderr_contains(&["cluster staging"]);
    }
    assert_eq!(prod.read("exceptions.txt"), ledger);
}
