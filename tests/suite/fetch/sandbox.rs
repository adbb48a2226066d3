use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command, time::Duration};

use polexc::util::sandbox::Sandbox;

use super::Fixture;
use crate::support::http_server::HttpServer;

const TEMPLATE: &str = "kind: ConfigMap\ndata: {file: {{ .Files.Get \"link\" | quote }} }\n";

/// Returns the chart's directory, and a sandbox that can read only that.
fn create_chart(fixture: &Fixture) -> (PathBuf, Sandbox) {
    fixture.write_file(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: app\nversion: 1.0.0\n",
    );
    fixture.write_file("chart/templates/a.yaml", TEMPLATE);
    let directory = fixture.directory.path().join("chart");
    let sandbox = Sandbox {
        readable_paths: vec![directory.clone()],
        timeout: Duration::from_secs(60),
        max_memory_bytes: 512 << 20,
        max_output_bytes: 1 << 20,
    };
    (directory, sandbox)
}

/// Returns stdout, or stderr if `command` fails.
fn run_sandboxed(sandbox: &Sandbox, command: &mut Command) -> Result<String, String> {
    let output = sandbox.run_command(command).unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8_lossy_owned(output.stdout)),
        false => Err(String::from_utf8_lossy_owned(output.stderr)),
    }
}

fn create_helm_command(fixture: &Fixture) -> Command {
    let mut command = Command::new("helm");
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", "/nonexistent");
    command
        .arg("template")
        .arg(fixture.directory.path().join("chart"));
    command
}

#[test]
fn only_readable_paths_are_readable_and_none_is_writable() {
    let fixture = Fixture::new();
    let (directory, sandbox) = create_chart(&fixture);
    let outside_path = fixture.write_file("outside", "content");
    let run_script = |script| {
        run_sandboxed(
            &sandbox,
            Command::new("sh")
                .args(["-c", script])
                .current_dir(&directory),
        )
    };
    assert!(run_script("cat Chart.yaml >/dev/null").is_ok());
    for script in [
        "cat ../outside",
        "echo >Chart.yaml",
        "echo >new",
        "rm Chart.yaml",
    ] {
        assert!(
            run_script(script)
                .unwrap_err()
                .contains("Permission denied"),
            "{script}"
        );
    }
    assert!(
        fs::read(outside_path).is_ok(),
        "the caller is not restricted"
    );
}

#[test]
fn a_missing_program_is_reported_as_not_found() {
    let (_, sandbox) = create_chart(&Fixture::new());
    assert!(
        sandbox
            .run_command(&mut Command::new("polexc-missing"))
            .unwrap_err()
            .is_not_found()
    );
}

#[test]
#[ignore = "needs helm"]
fn helm_renders_a_chart_but_cannot_read_through_a_symlink() {
    let fixture = Fixture::new();
    let (directory, sandbox) = create_chart(&fixture);
    assert!(
        run_sandboxed(&sandbox, &mut create_helm_command(&fixture))
            .unwrap()
            .contains("ConfigMap")
    );
    symlink(
        fixture.write_file("outside", "content"),
        directory.join("link"),
    )
    .unwrap();
    assert!(
        create_helm_command(&fixture)
            .output()
            .unwrap()
            .status
            .success()
    );
    let stderr = run_sandboxed(&sandbox, &mut create_helm_command(&fixture)).unwrap_err();
    assert!(stderr.contains("permission denied"), "{stderr}");
}

#[test]
#[ignore = "needs helm"]
fn helm_cannot_fetch_a_schema_reference() {
    let (fixture, server) = (Fixture::new(), HttpServer::start());
    let (_, sandbox) = create_chart(&fixture);
    server.set_file("/schema.json", "{}");
    fixture.write_file(
        "chart/values.schema.json",
        format!(r#"{{"$ref": "{}/schema.json"}}"#, server.url),
    );
    assert!(run_sandboxed(&sandbox, &mut create_helm_command(&fixture)).is_err());
    assert!(server.take_requests().is_empty());
    create_helm_command(&fixture).output().unwrap();
    assert!(
        !server.take_requests().is_empty(),
        "unrestricted, helm requests the schema"
    );
}

#[test]
#[ignore = "needs helm"]
fn helm_cannot_exceed_the_memory_limit() {
    let fixture = Fixture::new();
    let (_, sandbox) = create_chart(&fixture);
    for template in [
        r#"{{ $all := list }}{{ range until 12 }}{{ $all = append $all (repeat 100000000 "x") }}{{ end }}"#,
        r#"size: {{ repeat 3000000000 "x" | len }}"#,
    ] {
        fixture.write_file("chart/templates/a.yaml", template);
        let stderr = run_sandboxed(&sandbox, &mut create_helm_command(&fixture)).unwrap_err();
        assert!(
            stderr.contains("out of memory") || stderr.contains("cannot allocate memory"),
            "{stderr}"
        );
    }
}
