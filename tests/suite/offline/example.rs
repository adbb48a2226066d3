//! The examples, run as their READMEs say.

use crate::support::{
    ROOT, assert_contains_all, chart, oci_registry::OciRegistry, workdir::Workdir,
};

fn copy_example() -> Workdir {
    let dir = Workdir::new();
    dir.run_shell(&format!("cp -R '{ROOT}/examples/company/.' ."))
        .assert_success();
    dir
}

/// Returns each `(command, expected output)` in the `console` blocks of `readme`.
fn parse_console_blocks(readme: &str) -> Vec<(&str, &str)> {
    readme
        .split("```console\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .flat_map(|block| block.split("$ ").skip(1))
        .map(|step| step.split_once('\n').unwrap())
        .collect()
}

#[test]
#[ignore = "needs kustomize and helm"]
fn each_command_prints_what_the_readme_shows() {
    let dir = copy_example();
    let readme = dir.read("README.md");
    let steps = parse_console_blocks(&readme);
    assert!(!steps.is_empty());
    for (command, expected) in steps {
        let output = dir.run_shell(&format!("{command} 2>&1"));
        assert_eq!(output.stdout, expected, "{command}");
        output.assert_exit_code(i32::from(expected.contains("failed: ")));
    }
}

#[test]
#[ignore = "needs helm"]
fn chart_values_contain_the_cluster_name_and_every_team_file() {
    let dir = copy_example();
    for cluster in ["prod", "staging"] {
        let values = dir
            .run_polexc(&format!("values --cluster-name {cluster}"))
            .assert_success();
        dir.write("polexc-values.json", values);
        assert_contains_all(
            &chart::run_helm(&dir, "template", "-f polexc-values.json").assert_success(),
            &[
                &format!("--cluster-name={cluster}\n"),
                "--floating-tag=main\n",
                "  payments.txt: ",
                "  platform.txt: ",
                "  shop.txt: ",
            ],
        );
    }
}

#[test]
#[ignore = "needs docker-registry"]
fn the_quickstart_prints_what_the_main_readme_shows() {
    let registry = OciRegistry::start();
    registry.push_build("library/nginx", &["latest", "1.29", "1.29.1"]);
    let dir = Workdir::new();
    dir.run_shell(&format!("cp -R '{ROOT}/examples/quickstart/.' ."))
        .assert_success();
    dir.write(
        "polexc.yaml",
        format!("mirrors: {{docker.io/: '{}/'}}\n", registry.host),
    );
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let steps = parse_console_blocks(&readme);
    assert_eq!(steps[0].0, "cd examples/quickstart");
    for (command, expected) in &steps[1..] {
        let output = dir.run_shell(&format!("{command} 2>&1"));
        assert_contains_all(
            &output.stdout,
            &Vec::from_iter(expected.trim_end().split('…')),
        );
        output.assert_exit_code(i32::from(expected.contains("error: ")));
    }
}
