//! `retire --unused` for one team, and with manifests that are not deployed yet.

use serde_json::json;

use crate::support::{
    control_plane::ControlPlane,
    format_active_entry,
    objects::{build_deployment, format_yaml_stream},
    wait_until,
};

/// Each of `lines` is a namespace and the name of a Deployment.
fn format_ledger(lines: &[(&str, &str)]) -> String {
    let format_line = |(namespace, name): &(&str, &str)| {
        format_active_entry(namespace, &format!("deployment/{name}@app"))
    };
    lines.iter().map(format_line).collect()
}

fn create_deployments(plane: &ControlPlane, namespace: &str, deployments: &[(&str, &str)]) {
    plane.create_namespace(namespace, "");
    for (name, image) in deployments {
        plane
            .create_object(&build_deployment(namespace, name, image))
            .assert_success();
    }
}

/// Lets the user `dev` list everything in `namespace`.
fn grant_list(plane: &ControlPlane, namespace: &str) {
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]);
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role",
        "metadata": {"name": "dev", "namespace": namespace}, "rules": rules,
    });
    plane.apply_manifests(&role.to_string()).assert_success();
    plane
        .run_kubectl(&format!(
            "create rolebinding dev -n {namespace} --role dev --user dev"
        ))
        .assert_success();
    wait_for_permission(plane, &format!("pods -n {namespace}"));
}

fn wait_for_permission(plane: &ControlPlane, resource: &str) {
    wait_until("the binding is in effect", || {
        plane
            .run_kubectl(&format!("auth can-i list {resource} --as dev"))
            .exit_code
            == 0
    });
}

#[test]
#[ignore = "needs a control plane"]
fn a_team_needs_permissions_only_in_its_namespaces() {
    let plane = ControlPlane::start();
    create_deployments(&plane, "shop", &[("fixed", "app:1"), ("web", "app")]);
    create_deployments(&plane, "pr-1", &[("fixed", "app:1"), ("web", "app:1")]);
    create_deployments(&plane, "pr-pay", &[("web", "app")]);
    create_deployments(&plane, "pay", &[("fixed", "app:1")]);
    plane.write(
        "polexc.yaml",
        "{floatingTags: [], teams: {shop: {namespaces: [shop, 'shop-*', 'pr-*']}, pay: {namespaces: [pay, pr-pay]}}}",
    );
    let remaining = [
        ("shop", "web"),
        ("shop-dev", "web"),
        ("pr-*", "web"),
        ("pay", "fixed"),
    ];
    let retired = [("shop", "fixed"), ("shop", "gone"), ("pr-1*", "fixed")];
    plane.write(
        "exceptions.txt",
        format_ledger(&remaining) + &format_ledger(&retired),
    );
    plane.write_kubeconfig("dev", &plane.api.base_url, "dev");
    let run_retire =
        |flags: &str| plane.run_polexc(&format!("retire --unused --kubeconfig dev {flags}"));

    grant_list(&plane, "shop");
    grant_list(&plane, "pr-1");
    for flags in ["", "--team pay"] {
        run_retire(flags)
            .assert_exit_code(2)
            .assert_stderr_contains(&["forbidden"]);
    }
    let output = run_retire("--team shop").assert_stderr_contains(&[
        "shop-dev/deployment/web@app stays, because you may not list",
        "pr-1*/deployment/fixed@app stays, because you may not list",
    ]);
    assert_eq!(
        output.assert_success(),
        "RETIRE shop/deployment/fixed@app\nRETIRE shop/deployment/gone@app\n"
    );

    // In a single ledger file, `pr-*` also applies to `pr-pay`, where another team needs it.
    for command in [
        "clusterrole namespaces --verb list --resource namespaces",
        "clusterrolebinding namespaces --clusterrole namespaces --user dev",
    ] {
        plane
            .run_kubectl(&format!("create {command}"))
            .assert_success();
    }
    wait_for_permission(&plane, "namespaces");
    let output = run_retire("--team shop")
        .assert_stderr_contains(&["pr-*/deployment/web@app stays, because you may not list"]);
    assert_eq!(
        output.assert_success(),
        "RETIRE pr-1*/deployment/fixed@app\n"
    );
    assert_eq!(plane.read("exceptions.txt"), format_ledger(&remaining));
}

#[test]
#[ignore = "needs a control plane"]
fn lines_that_the_manifests_need_are_kept() {
    let plane = ControlPlane::acquire();
    let deployed = ["fixed", "reverted", "variable"].map(|name| (name, "app:1"));
    create_deployments(&plane, "shop", &deployed);
    let context = plane.run_kubectl("config current-context").assert_success();
    let settings = json!({"clusters": {"prod": {"context": context.trim(), "from": ["apps"]}}});
    plane.write("polexc.yaml", settings.to_string());
    let objects = [
        ("fixed", "app:1"),
        ("reverted", "app"),
        ("merged", "app"),
        ("variable", "app:${TAG}"),
        ("unknown", "app:${TAG}"),
    ]
    .map(|(name, image)| build_deployment("shop", name, image));
    plane.write("apps/all.yaml", format_yaml_stream(&objects));
    let remaining = format_ledger(&["reverted", "merged", "unknown"].map(|name| ("shop", name)));
    let ledger = remaining.clone()
        + &format_ledger(&["fixed", "gone", "variable"].map(|name| ("shop", name)))
        + &format_active_entry("shop", "rollout/gone");
    plane.write("exceptions.txt", &ledger);

    plane.write(
        "apps/broken/kustomization.yaml",
        "resources: [missing.yaml]",
    );
    plane
        .run_polexc("retire --unused")
        .assert_exit_code(2)
        .assert_stderr_contains(&["nothing was retired", "broken"]);
    assert_eq!(plane.read("exceptions.txt"), ledger);

    std::fs::remove_dir_all(plane.path("apps/broken")).unwrap();
    plane
        .run_polexc("retire --unused")
        .assert_exit_code(0)
        .assert_stderr_contains(&[
            "merged@app stays, because a workload in the manifests needs it",
            "unknown@app stays, because it may be for something that the manifests leave unjudged",
        ]);
    assert_eq!(plane.read("exceptions.txt"), remaining);
}
