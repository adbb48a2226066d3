//! Compares `diff` with `debt --from` and `check` on generated repositories and changes. `SEED` selects them.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::support::flux::{build_bootstrap_reference, build_helm_release, format_documents};

const CASE_COUNT: usize = 10;
const WORKLOAD_COUNT: usize = 6;

/// How a workload gets its image.
#[derive(Debug, Clone, Copy)]
enum Delivery {
    Absent,
    Plain,
    ImagesEntry,
    /// A component copies the tag from a ConfigMap, so no file contains the image.
    Replacement,
    /// The chart has random output.
    HelmRelease,
}

#[derive(Debug, Clone, Copy)]
struct Workload {
    delivery: Delivery,
    tag: &'static str,
    expires: Option<&'static str>,
}

impl Workload {
    fn generate_workload(random: &mut Rng) -> Self {
        use Delivery::*;
        Self {
            delivery: random
                .choice([Absent, Plain, ImagesEntry, Replacement, HelmRelease])
                .unwrap(),
            tag: random.choice(["v1", "v2", "latest", "latest"]).unwrap(),
            expires: random
                .choice([None, Some(LIVE_DATE), Some(EXPIRED_DATE)])
                .unwrap(),
        }
    }

    fn mutate_field(&mut self, random: &mut Rng) {
        let other = Self::generate_workload(random);
        match random.usize(..3) {
            0 => self.delivery = other.delivery,
            1 => self.tag = other.tag,
            _ => self.expires = other.expires,
        }
    }
}

fn write_workloads(change: &Change, workloads: &[Workload]) {
    change.run_script("rm -rf apps");
    change.write(LEDGER, EMPTY_LEDGER);
    for (
        index,
        Workload {
            delivery,
            tag,
            expires,
        },
    ) in workloads.iter().enumerate()
    {
        let namespace = format!("team-{index}");
        let write_file =
            |name: &str, text: String| change.write(&format!("apps/{namespace}/{name}.yaml"), text);
        let overlay = format!("resources: [../../base]\nnamespace: {namespace}\n");
        match delivery {
            Delivery::Absent => {}
            Delivery::Plain => write_file(
                "web",
                format_deployment_yaml(&namespace, "app-web", &format!("reg.example/web:{tag}")),
            ),
            Delivery::ImagesEntry => write_file(
                "kustomization",
                format!("{overlay}images: [{{name: reg.example/web, newTag: {tag}}}]\n"),
            ),
            Delivery::Replacement => write_file(
                "kustomization",
                format!(
                    "{overlay}components: [../../component]\nconfigMapGenerator: [{{name: version, literals: [tag={tag}]}}]\n"
                ),
            ),
            Delivery::HelmRelease => {
                let mut release = build_helm_release(&namespace, "app", "./chart");
                release["spec"]["chart"]["spec"]["sourceRef"] = build_bootstrap_reference();
                release["spec"]["values"] = json!({"image": {"tag": tag}});
                write_file("release", format_documents(&[release]));
            }
        }
        if let Some(expires) = expires {
            change.append_text(LEDGER, &format_entry(&namespace, "app-web", expires));
        }
    }
}

fn create_repository() -> Change {
    let change = Change::new("");
    change.write(
        "base/web.yaml",
        format_deployment_yaml("", "app-web", "reg.example/web:v0"),
    );
    change.write("base/kustomization.yaml", "resources: [web.yaml]\n");
    let component = json!({
        "apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component",
        "replacements": [{
            "source": {"kind": "ConfigMap", "name": "version", "fieldPath": "data.tag"},
            "targets": [{
                "select": {"kind": "Deployment"},
                "fieldPaths": ["spec.template.spec.containers.0.image"],
                "options": {"delimiter": ":", "index": 1},
            }],
        }],
    });
    change.write("component/kustomization.yaml", component.to_string());
    change.write_chart("chart", "v0");
    change.append_text(
        "chart/templates/web.yaml",
        "        args: [{{ randAlphaNum 8 | quote }}]\n",
    );
    change.write("template.yaml", "not: [a manifest\n");
    change
}

/// Returns the debt, and the namespaces of the workloads that `check` refuses.
fn evaluate_tree(change: &Change) -> (Value, BTreeSet<String>) {
    let run_command = |command: &str| {
        change
            .run_polexc(&format!(
                "{command} --date {TODAY} --format json --cache-dir .git/reference"
            ))
            .parse_json()
    };
    let check = run_command("check .");
    assert_eq!(check["errors"], json!([]));
    let findings = check["findings"].as_array().unwrap().iter();
    let refused = findings
        .filter(|it| it["level"] == "error")
        .map(|it| it["namespace"].to_string());
    (
        run_command("debt --from .")["debt"].clone(),
        refused.collect(),
    )
}

#[test]
#[ignore = "needs helm and kustomize"]
fn the_gate_agrees_with_debt_and_check() {
    let seed = std::env::var("SEED").map_or(1, |it| it.parse().expect("SEED is not a u64"));
    let mut random = Rng::with_seed(seed);
    let change = create_repository();
    let mut workloads: [_; WORKLOAD_COUNT] =
        std::array::from_fn(|_| Workload::generate_workload(&mut random));
    write_workloads(&change, &workloads);
    let mut before = evaluate_tree(&change);
    let mut exit_codes = BTreeSet::new();
    for case in 0..CASE_COUNT {
        change.commit_base();
        change.write("README.md", case.to_string());
        change.run_script("rm -rf .git/cache");
        let mut context = format!("SEED={seed}, case {case}\nbase: {workloads:?}");
        let untouched = change.run_diff("");
        assert_eq!(untouched.exit_code, 0, "{context}\n{}", untouched.stdout);

        for _ in 0..random.usize(1..4) {
            workloads[random.usize(..WORKLOAD_COUNT)].mutate_field(&mut random);
        }
        write_workloads(&change, &workloads);
        context += &format!("\nhead: {workloads:?}");
        let cached = change.run_diff("--format json");
        change.run_script("rm -rf .git/cache");
        assert_eq!(
            change.run_diff("--format json").stdout,
            cached.stdout,
            "{context}"
        );

        let (after, debt) = (evaluate_tree(&change), &cached.parse_json()["debt"]);
        assert_eq!(
            [&debt["before"], &debt["after"]],
            [&before.0, &after.0],
            "{context}"
        );
        assert!(
            cached.exit_code == 1 || (cached.exit_code == 0 && after.1.is_subset(&before.1)),
            "{context}\n{}",
            cached.stdout
        );
        exit_codes.insert(cached.exit_code);
        before = after;
    }
    assert_eq!(
        exit_codes.len(),
        2,
        "SEED={seed} gives changes of one outcome only"
    );
}
