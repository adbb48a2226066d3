//! examples/gitops, without a cluster. `argocd::delivery` runs the Argo CD example.

use serde_json::Value;

use crate::support::{
    ROOT, assert_contains_all,
    flux::parse_workloads,
    format_active_entry,
    gitops_example::{GitOpsExample, SETTINGS_PATH},
    process::CommandOutput,
    workdir::Workdir,
};

const DEPLOYERS: [&str; 2] = ["argocd", "flux"];
/// Nothing connects to it, because it is the copy's own remote.
const REMOTE_URL: &str = "http://127.0.0.1:1/gitops.git";

fn run_with_registry(example: &GitOpsExample, command: &str) -> CommandOutput {
    example.run_shell(&format!("{} {command}", example.format_environment()))
}

#[test]
#[ignore = "needs kustomize and helm"]
fn both_examples_pass_in_this_repository() {
    for deployer in DEPLOYERS {
        let arguments = format!("--config {SETTINGS_PATH} --date 2027-01-01");
        let output = Workdir::new().run_shell(&format!(
            "cd '{ROOT}/examples/gitops/{deployer}'; polexc lint {arguments}; polexc check . --offline --strict {arguments}"
        ));
        output
            .assert_exit_code(0)
            .assert_stderr_contains(&["2 workloads checked"]);
    }
}

#[test]
#[ignore = "needs kustomize, helm and docker-registry"]
fn a_team_file_that_the_generator_lacks_fails_check_and_diff() {
    for deployer in DEPLOYERS {
        let example = GitOpsExample::create(deployer, REMOTE_URL);
        example.replace_text(
            SETTINGS_PATH,
            "teams:\n",
            "teams:\n  pay: {namespaces: [pay]}\n",
        );
        example.write("policy/exceptions/pay.txt", "# none\n");
        let commands = ["polexc check . --strict", "polexc diff HEAD ."];
        for command in commands {
            run_with_registry(&example, command)
                .assert_exit_code(2)
                .assert_stderr_contains(&[
                    "policy/kustomization.yaml:",
                    "lacks the ledger file",
                    "pay.txt",
                ]);
        }
        example.replace_text(
            "policy/kustomization.yaml",
            "- scope.txt\n",
            "- scope.txt\n      - exceptions/pay.txt\n",
        );
        for command in commands {
            run_with_registry(&example, command).assert_success();
        }
    }
}

#[test]
#[ignore = "needs flux-local, flux, kustomize, helm and docker-registry"]
fn under_flux_a_ledger_change_alters_only_the_config_map() {
    let example = GitOpsExample::create("flux", REMOTE_URL);
    example.write("kubeconfig", "");
    let build_objects = || -> Vec<Value> {
        let command = format!(
            "flux-local build all --enable-helm --registry-config '{}' cluster",
            example.registry.docker_config_path.display()
        );
        let stream = run_with_registry(&example, &command).assert_success();
        let workloads = parse_workloads(&stream);
        assert_eq!(workloads.len(), 2, "{stream}");
        assert_contains_all(
            &stream,
            &[
                "--config-map=polexc/image-exceptions",
                "--floating-tag=main",
            ],
        );
        serde_saphyr::from_multiple(&stream).unwrap()
    };
    let old_objects = build_objects();
    example.write(
        "policy/exceptions/shop.txt",
        format_active_entry("shop", "deployment/cart"),
    );
    example.replace_text(SETTINGS_PATH, "limit: 5", "limit: 6");
    let mut changed = build_objects();
    changed.retain(|it| !old_objects.contains(it));
    let [config_map] = &changed[..] else {
        panic!("expected one changed object: {changed:#?}");
    };
    assert_eq!(config_map["metadata"]["name"], "image-exceptions");
    assert_contains_all(
        &config_map["data"].to_string(),
        &["deployment/cart", "limit: 6"],
    );
}
