//! `pin --offline`, with a dump of Pods instead of a cluster.

use indoc::{formatdoc, indoc};
use serde_json::{Value, json};

use super::snapshot::{assert_output, assert_outputs};
use crate::support::{
    objects::format_yaml_stream, process::CommandOutput, repository::format_deployment_yaml,
    workdir::Workdir,
};

pub const IMAGE: &str = "reg.example/api";

pub fn build_digest(digit: char) -> String {
    format!("sha256:{}", digit.to_string().repeat(64))
}

/// A Deployment, its ReplicaSet, and one Pod for each character of `digest_digits`.
pub fn build_running_deployment(namespace: &str, name: &str, digest_digits: &str) -> Vec<Value> {
    let spec = json!({"containers": [{"name": "app", "image": IMAGE}]});
    let build_object = |kind: &str, name: String, owner: Option<(&str, String)>| {
        let owners = Vec::from_iter(owner.map(|(kind, name)| json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true})));
        let metadata =
            json!({"name": name, "namespace": namespace, "uid": name, "ownerReferences": owners});
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": {"template": {"spec": spec}}})
    };
    let replica_set = format!("{name}-5d4f8c7b9");
    let mut objects = vec![
        build_object("Deployment", name.into(), None),
        build_object(
            "ReplicaSet",
            replica_set.clone(),
            Some(("Deployment", name.into())),
        ),
    ];
    objects.extend(digest_digits.chars().enumerate().map(|(index, digit)| {
        let mut pod = build_object("Pod", format!("{replica_set}-{index}"), Some(("ReplicaSet", replica_set.clone())));
        let status = json!({"name": "app", "containerID": "containerd://1", "imageID": format!("{IMAGE}@{}", build_digest(digit))});
        pod["apiVersion"] = json!("v1");
        pod["spec"] = spec.clone();
        pod["status"] = json!({"phase": "Running", "containerStatuses": [status]});
        pod
    }));
    objects
}

fn run_pin(dir: &Workdir, arguments: &str, cluster: &[Vec<Value>]) -> CommandOutput {
    dir.run_polexc_with_stdin(
        &format!("pin --offline --from - {arguments}"),
        format_yaml_stream(&cluster.concat()),
    )
}

fn build_cluster() -> [Vec<Value>; 3] {
    [
        build_running_deployment("shop", "idle", ""),
        build_running_deployment("shop", "one", "aa"),
        build_running_deployment("shop", "two", "abb"),
    ]
}

#[test]
fn each_image_is_pin_mixed_or_unknown() {
    assert_output!(run_pin(&Workdir::new(), "", &build_cluster()).assert_exit_code(1));
}

#[test]
fn the_digest_flag_selects_a_digest_of_a_mixed_workload() {
    let arguments = format!("shop/two --digest {}", build_digest('a'));
    assert_output!(run_pin(&Workdir::new(), &arguments, &build_cluster()).assert_exit_code(0));
}

#[test]
fn a_digest_that_no_pod_runs_is_an_error() {
    let arguments = format!("shop/one --digest {}", build_digest('b'));
    assert_output!(run_pin(&Workdir::new(), &arguments, &build_cluster()).assert_exit_code(2));
}

/// Has a byte order mark, CRLF line endings, quotes and comments, all of which an edit must preserve.
fn format_manifest(image: &str) -> String {
    let manifest = format_deployment_yaml("shop", "api", &format!("'{image}' # ours"));
    format!("\u{feff}# café\n{manifest}").replace('\n', "\r\n")
}

#[test]
fn a_dry_run_prints_a_diff_and_writes_nothing() {
    let dir = Workdir::new();
    dir.write("api.yaml", format_manifest(IMAGE));
    assert_output!(
        run_pin(
            &dir,
            "--write . --dry-run",
            &[build_running_deployment("shop", "api", "a")]
        )
        .assert_exit_code(0)
    );
    assert_eq!(dir.read("api.yaml"), format_manifest(IMAGE));
}

#[test]
fn write_changes_only_the_image_and_is_idempotent() {
    let dir = Workdir::new();
    dir.write("api.yaml", format_manifest(IMAGE));
    let expected = format_manifest(&format!("{IMAGE}:latest@{}", build_digest('a')));
    assert_outputs!(["first run", "second run"].map(|label| {
        let output = run_pin(
            &dir,
            "--write .",
            &[build_running_deployment("shop", "api", "a")],
        )
        .assert_exit_code(0);
        assert_eq!(dir.read("api.yaml"), expected, "{label}");
        (label, output)
    }));
    dir.run_polexc("check .").assert_success();
}

#[test]
#[ignore = "needs kustomize"]
fn only_the_overlay_that_deploys_the_workload_changes() {
    let dir = Workdir::with_base(IMAGE);
    dir.write_overlay("dev", "");
    dir.write_overlay("prod", "# live\n");
    let cluster = [
        build_running_deployment("dev", "api", "a"),
        build_running_deployment("prod", "api", "b"),
    ];
    run_pin(&dir, "prod/deployment/api --write .", &cluster).assert_success();
    let entry = formatdoc! {r#"
        # live
        images:
        - name: {IMAGE}
          newTag: latest@{}
        "#,
        build_digest('b')
    };
    assert!(dir.read("prod/kustomization.yaml").ends_with(&entry));
    dir.run_polexc("check prod").assert_success();
    assert_eq!(dir.list_finding_locations("dev", 1), ["base/api.yaml:9"]);
}

#[test]
#[ignore = "needs kustomize"]
fn workloads_of_one_kustomization_each_get_their_own_digest() {
    let dir = Workdir::with_base(IMAGE);
    let format_manifests = |images: [String; 2]| {
        let manifests = ["api", "worker"]
            .iter()
            .zip(images)
            .map(|(name, image)| format_deployment_yaml("", name, &image));
        Vec::from_iter(manifests).join("---\n")
    };
    dir.write(
        "base/api.yaml",
        format_manifests([IMAGE; 2].map(String::from)),
    );
    dir.write_overlay("shop", "");
    let cluster = [
        build_running_deployment("shop", "api", "a"),
        build_running_deployment("shop", "worker", "b"),
        build_running_deployment("shop", "stray", "a"),
    ];
    run_pin(&dir, "shop/api --write shop", &cluster)
        .assert_exit_code(1)
        .assert_stderr_contains(&["is shared with shop/deployment/worker"]);
    assert_output!(run_pin(&dir, "--write .", &cluster).assert_exit_code(1));
    let pinned = ['a', 'b'].map(|digit| format!("{IMAGE}:latest@{}", build_digest(digit)));
    assert_eq!(dir.read("base/api.yaml"), format_manifests(pinned));
    assert!(!dir.read("shop/kustomization.yaml").contains("images"));
}

#[test]
#[ignore = "needs kustomize"]
fn only_the_floating_one_of_two_tags_of_a_repository_changes() {
    let dir = Workdir::with_base(&format!(
        "{IMAGE}:latest\n      - {{name: helper, image: '{IMAGE}:cli-2'}}"
    ));
    dir.write_overlay("shop", "");
    dir.write_overlay("dev", "");
    let cluster = json!([build_running_deployment("shop", "api", "a")]).to_string();
    let cluster: Vec<_> =
        serde_json::from_str(&cluster.replace(&format!("{IMAGE}\""), &format!("{IMAGE}:latest\"")))
            .unwrap();
    run_pin(&dir, "--write .", &cluster).assert_success();
    let entry = format!(
        "images:\n- name: {IMAGE}:latest\n  newTag: latest@{}\n",
        build_digest('a')
    );
    assert!(dir.read("shop/kustomization.yaml").ends_with(&entry));
    assert_eq!(dir.list_finding_locations(".", 1), ["base/api.yaml:9"]);
}

/// Asserts that both a dry run and a real run fail with `reason`, and that neither has an edit.
#[track_caller]
fn assert_not_edited(dir: &Workdir, arguments: &str, reason: &str) {
    let read_files = || {
        dir.run_shell("find . -name '*.yaml' | sort | xargs cat")
            .assert_success()
    };
    let before = read_files();
    for flag in ["--dry-run", ""] {
        let cluster = [build_running_deployment("shop", "api", "a")];
        let output =
            run_pin(dir, &format!("{arguments} --write . {flag}"), &cluster).assert_exit_code(1);
        assert!(!output.stdout.contains("+++"), "{output:?}");
        output.assert_stderr_contains(&[reason]);
    }
    assert_eq!(read_files(), before);
}

#[test]
#[ignore = "needs kustomize"]
fn an_edit_that_makes_a_label_invalid_is_rejected() {
    let dir = Workdir::with_base(IMAGE);
    let replacements = indoc! {"
        replacements:
        - source: {kind: Deployment, fieldPath: spec.template.spec.containers.0.image, options: {delimiter: /, index: 1}}
          targets: [{select: {kind: Deployment}, fieldPaths: [metadata.labels.build], options: {create: true}}]
    "};
    dir.write_overlay("shop", replacements);
    assert_not_edited(
        &dir,
        "",
        "would make metadata.labels.build of shop/deployment/api invalid",
    );
}

#[test]
fn an_edit_that_changes_an_alias_in_an_env_value_is_rejected() {
    let dir = Workdir::new();
    let image = format!("&image {IMAGE}\n        env: [{{name: IMAGE, value: *image}}]");
    dir.write("api.yaml", format_deployment_yaml("shop", "api", &image));
    assert_not_edited(
        &dir,
        "",
        "would also change spec.template.spec.containers.0.env.0.value of shop/deployment/api",
    );
}

#[test]
fn a_file_that_another_cluster_shares_is_not_edited() {
    let dir = Workdir::new();
    dir.write(
        "apps/api.yaml",
        format_deployment_yaml("shop", "api", IMAGE),
    );
    dir.write(
        "polexc.yaml",
        "clusters: {prod: {from: [apps]}, staging: {from: [apps]}}",
    );
    assert_not_edited(
        &dir,
        "--cluster-name prod",
        "is shared with staging/shop/deployment/api",
    );
}

#[test]
fn a_rewritten_pod_image_is_pinned_and_a_local_import_is_unknown() {
    let mut rewritten = build_running_deployment("shop", "rewritten", "a");
    rewritten[2]["spec"]["containers"][0]["image"] = json!("mirror.example/api");
    let mut imported = build_running_deployment("shop", "imported", "a");
    for (objects, repository) in [
        (&mut rewritten, "mirror.example/api"),
        (&mut imported, "import-2027"),
    ] {
        objects[2]["status"]["containerStatuses"][0]["imageID"] =
            json!(format!("{repository}@{}", build_digest('a')));
    }
    assert_output!(run_pin(&Workdir::new(), "", &[rewritten, imported]).assert_exit_code(1));
}

#[test]
fn a_pinned_and_a_missing_target_have_different_notes() {
    let dir = Workdir::new();
    dir.write(
        "web.yaml",
        format_deployment_yaml("shop", "web", "nginx:1.27"),
    );
    dir.run_polexc("pin --offline --from . shop/web shop/api")
        .assert_stderr_contains(&[
            "workload shop/web has no floating image",
            "workload shop/api not found",
        ]);
}

#[test]
fn a_rollout_is_pinned_and_its_injected_sidecar_is_unknown() {
    let dir = Workdir::new();
    let mut objects = build_running_deployment("shop", "api", "a");
    let kind_and_group = json!({"kind": "Rollout", "apiVersion": "argoproj.io/v1alpha1"});
    for field in ["kind", "apiVersion"] {
        objects[0][field] = kind_and_group[field].clone();
        objects[1]["metadata"]["ownerReferences"][0][field] = kind_and_group[field].clone();
    }
    let sidecar = json!({"name": "proxy", "image": "mesh/proxy"});
    objects[2]["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(sidecar);
    assert_output!(run_pin(&dir, "", &[objects]).assert_exit_code(1));
}

#[test]
fn a_rollout_between_two_tags_is_not_mixed() {
    let dir = Workdir::new();
    let mut objects = build_running_deployment("shop", "api", "ab");
    let get_mixed_rows = |objects: &[Value]| {
        dir.run_polexc_with_stdin("scan --from - --format json", format_yaml_stream(objects))
            .parse_json()["mixed"]
            .take()
    };
    assert_eq!(get_mixed_rows(&objects)[0]["workload"], "deployment/api");
    objects[3]["spec"]["containers"][0]["image"] = json!(format!("{IMAGE}:2"));
    assert_eq!(get_mixed_rows(&objects), json!([]));
}

#[test]
fn a_write_that_fails_changes_no_file() {
    let dir = Workdir::new();
    let cluster = [
        build_running_deployment("shop", "a", "a"),
        build_running_deployment("shop", "b", "b"),
    ];
    for name in ["a", "b"] {
        dir.write(
            &format!("{name}.yaml"),
            format_deployment_yaml("shop", name, IMAGE),
        );
    }
    // A directory at the temporary path of `b.yaml` makes its write fail.
    dir.write(".b.yaml.polexc/keep", "");
    assert_output!(run_pin(&dir, "--write .", &cluster).assert_exit_code(2));
    for name in ["a", "b"] {
        assert_eq!(
            dir.read(&format!("{name}.yaml")),
            format_deployment_yaml("shop", name, IMAGE)
        );
    }
}

#[test]
fn a_workload_in_two_directories_requires_a_narrower_path() {
    let dir = Workdir::new();
    let cluster = [build_running_deployment("shop", "api", "a")];
    let manifest = format_deployment_yaml("shop", "api", IMAGE);
    dir.write("prod/api.yaml", &manifest);
    dir.write("staging/api.yaml", &manifest);
    assert_output!(run_pin(&dir, "--write .", &cluster).assert_exit_code(1));
    assert_eq!(dir.read("prod/api.yaml"), manifest);
    run_pin(&dir, "--write prod", &cluster).assert_success();
    assert_eq!(dir.list_finding_locations(".", 1), ["staging/api.yaml:9"]);
}

#[test]
fn only_the_clusters_that_deploy_a_named_workload_are_contacted() {
    let dir = Workdir::new();
    dir.write(
        "polexc.yaml",
        "clusters: {eu: {from: [eu]}, us: {from: [us]}}",
    );
    dir.write("eu/web.yaml", format_deployment_yaml("shop", "web", IMAGE));
    dir.write("us/api.yaml", format_deployment_yaml("shop", "api", IMAGE));
    // There is no kubeconfig, so the error names the first cluster that is contacted.
    for (workload, cluster) in [("web", "cluster eu"), ("api", "cluster us")] {
        dir.run_polexc(&format!("pin --offline shop/{workload} --write ."))
            .assert_exit_code(2)
            .assert_stderr_contains(&[cluster]);
    }
}
