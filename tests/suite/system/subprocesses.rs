//! Timeouts, signals and failures of git and the renderers. Process state is read from procfs.

use std::{
    fs,
    os::unix::{fs::MetadataExt, process::ExitStatusExt},
    path::Path,
    process::{Child, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{
    EMPTY_LEDGER,
    git::Repo,
    objects::{build_deployment, format_yaml_stream},
    process::{get_polexc_path, run_command},
    wait_until,
    workdir::Workdir,
};

/// Starts a descendant and blocks. It writes no file, which the sandbox of a renderer forbids.
const BLOCKING_SCRIPT: &str = "sleep 50; exit";

/// A repository in which `apps/ignored.yaml` is tracked, ignored and has a floating image.
fn create_repository() -> Repo {
    let repository = Repo::new();
    repository.write("exceptions.txt", EMPTY_LEDGER);
    repository.write(".gitignore", "/apps/ignored.yaml\n/bin\n/tmp\n");
    repository.write(
        "apps/pinned.yaml",
        format_yaml_stream([&build_deployment("a", "pinned", "app:1.0")]),
    );
    repository.write(
        "apps/ignored.yaml",
        format_yaml_stream([&build_deployment("a", "web", "nginx")]),
    );
    repository
        .run_shell("mkdir tmp; git add -f apps")
        .assert_success();
    repository.commit_all("2026-01-01");
    repository
}

fn install_stub(directory: &Workdir, program: &str, script: &str) {
    directory.write(&format!("bin/{program}"), format!("#!/bin/sh\n{script}\n"));
    directory.run_shell("chmod +x bin/*").assert_success();
}

/// Installs a `git` that runs `script` if its arguments contain `subcommand`.
fn install_git_stub(directory: &Workdir, subcommand: &str, script: &str) {
    let script = format!(
        "case \"$*\" in *{subcommand}*) {script};; *) PATH=${{PATH#*:}} exec git \"$@\";; esac"
    );
    install_stub(directory, "git", &script);
}

/// Returns the IDs of a child of `parent_id` and of its `sleep` process.
fn find_blocked_stub(parent_id: u32) -> Option<[String; 2]> {
    let read_field = |id: &str, name: &str| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix(name))?;
        Some(value.trim().to_owned())
    };
    fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        let id = entry.file_name().into_string().ok()?;
        read_field(&id, "Name:").filter(|name| name == "sleep")?;
        let stub_id = read_field(&id, "PPid:")?;
        (read_field(&stub_id, "PPid:")? == parent_id.to_string()).then_some([stub_id, id])
    })
}

/// Returns once the stub blocks, with the process IDs of the stub and its descendant. `signal_option` is the option of
/// `env` that sets dispositions.
fn spawn_until_blocked(
    directory: &Workdir,
    signal_option: &str,
    arguments: &str,
) -> (Child, [String; 2]) {
    let search_path = format!(
        "{}:{}",
        directory.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let child = directory
        .build_command(
            "env",
            &format!("{signal_option} '{}' {arguments}", get_polexc_path()),
        )
        .env("PATH", search_path)
        .env("TMPDIR", directory.path("tmp"))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut ids = None;
    wait_until("the stub has started", || {
        ids = find_blocked_stub(child.id());
        ids.is_some()
    });
    (child, ids.unwrap())
}

fn assert_stub_terminated(child: &str, descendant: &str) {
    assert!(
        !Path::new("/proc").join(child).exists(),
        "the child was not reaped"
    );
    wait_until("the descendant has exited", || {
        let status = fs::read_to_string(format!("/proc/{descendant}/status"));
        status.ok().is_none_or(|status| status.contains("(zombie)"))
    });
}

#[test]
fn a_signal_kills_git_and_removes_the_private_export() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let repository = create_repository();
        install_git_stub(&repository, "checkout-index", BLOCKING_SCRIPT);
        let (mut child, [stub_id, sleep_id]) =
            spawn_until_blocked(&repository, "--default-signal", "diff HEAD");
        let export = repository.path("tmp").read_dir().unwrap().next().unwrap();
        let mode = export.unwrap().metadata().unwrap().mode() & 0o777;
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!(repository.path("tmp").read_dir().unwrap().count(), 0);
        assert_eq!(mode, 0o700);
        assert_stub_terminated(&stub_id, &sleep_id);
    }
}

#[test]
fn sigterm_kills_helm_while_an_ignored_sighup_stays_ignored() {
    let directory = Workdir::new();
    directory.write("chart/Chart.yaml", "name: app\n");
    install_stub(&directory, "helm", BLOCKING_SCRIPT);
    let (mut child, [stub_id, sleep_id]) =
        spawn_until_blocked(&directory, "--ignore-signal=HUP", "check chart");
    for signal in [Signal::HUP, Signal::TERM] {
        kill_process(Pid::from_child(&child), signal).unwrap();
    }
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    assert_stub_terminated(&stub_id, &sleep_id);
}

#[test]
fn the_git_timeout_kills_git_and_its_descendants() {
    for (subcommand, arguments) in [("ls-files", "check ."), ("cat-file", "history")] {
        let repository = create_repository();
        install_git_stub(
            &repository,
            subcommand,
            "sleep 50 & echo $$ $! >$HOME/pids; wait",
        );
        let script = format!("PATH=$PWD/bin:$PATH polexc {arguments} --timeout git=2");
        repository
            .run_shell(&script)
            .assert_exit_code(2)
            .assert_stderr_contains(&["git did not finish within 2 s; --timeout git="]);
        let ids = repository.read("pids");
        let (stub_id, sleep_id) = ids.trim().split_once(' ').unwrap();
        assert_stub_terminated(stub_id, sleep_id);
    }
}

#[test]
fn a_failed_git_call_is_an_error() {
    for (subcommand, arguments) in [
        ("ls-files", "check ."),
        ("--verify", "history"),
        ("cat-file", "history"),
        ("merge-base", "diff HEAD"),
    ] {
        let repository = create_repository();
        install_git_stub(
            &repository,
            subcommand,
            "echo 'fatal: stub failure' >&2; exit 128",
        );
        let script = format!("PATH=$PWD/bin:$PATH polexc {arguments}");
        repository
            .run_shell(&script)
            .assert_exit_code(2)
            .assert_stderr_contains(&["git: stub failure"]);
    }
}

#[test]
fn a_repository_of_another_owner_is_an_error() {
    let script = "GIT_TEST_ASSUME_DIFFERENT_OWNER=1 polexc check apps";
    create_repository()
        .run_shell(script)
        .assert_exit_code(2)
        .assert_stderr_contains(&["safe.directory"]);
}

#[test]
fn git_hook_variables_do_not_hide_tracked_files() {
    let repository = create_repository();
    for variables in [
        "GIT_DIR=.git",
        "GIT_DIR=$PWD/.git",
        "GIT_INDEX_FILE=missing",
    ] {
        repository
            .run_shell(&format!("{variables} polexc check apps"))
            .assert_exit_code(1);
    }
}

#[test]
fn check_needs_no_git_outside_a_repository() {
    let directory = Workdir::new();
    directory.write("exceptions.txt", EMPTY_LEDGER);
    directory.write(
        "app.yaml",
        format_yaml_stream([&build_deployment("a", "web", "app:1.0")]),
    );
    let mut command = directory.build_command(&get_polexc_path(), "check .");
    run_command(command.env("PATH", directory.path("bin")), "").assert_success();
}
