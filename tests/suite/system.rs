//! Tests that need a system package: Chromium, curl, promtool or strace.

mod browser;
mod dashboard;
mod live_dashboard;
mod reminders;
#[cfg(target_os = "linux")]
mod subprocesses;

use polexc::workload::kind::BuiltInKind;

use crate::support::{
    ROOT, assert_contains_all, format_active_entry, format_entry,
    objects::*,
    process::{Daemon, get_polexc_path, run_command},
    wait_until,
    workdir::Workdir,
};

#[test]
#[ignore = "needs curl"]
fn commands_printed_by_the_demo_produce_the_described_output() {
    let dir = Workdir::new();
    let mut command = dir.build_command(
        &get_polexc_path(),
        "demo --listen 127.0.0.1:0 --http-listen 127.0.0.1:0",
    );
    let mut demo = Daemon::start(
        command.env("POLEXC_LOG", "off").env("TMPDIR", dir.path("")),
        &dir.path("demo.log"),
    );
    wait_until("the guide is printed", || {
        demo.read_log().contains("dashboard")
    });
    let script: Vec<_> = demo
        .read_log()
        .lines()
        .filter(|line| line.starts_with(['c', '/', '\'']))
        .map(|line| format!("{line} || echo failed"))
        .collect();
    // The guide's 1 s delay is too short on a machine that runs other tests.
    let output = dir
        .run_shell(&script.join("\n").replace("sleep 1", "sleep 5"))
        .assert_success();
    assert_contains_all(
        &output,
        &[
            "\"allowed\":false",
            "MIXED polexc-pay/deployment/pay-api",
            "PIN polexc-pay/deployment/pay-batch paybatch vendor.example/paybatch:latest@sha256:",
            "DEBT 5\nGATE FAIL\nfailed\nRETIRE polexc-pay/pay-batch\n",
        ],
    );
    assert!(output.ends_with("DEBT 5\nGATE OK\n"), "{output}");
    assert_eq!(demo.terminate(), 0);
    assert_eq!(
        std::fs::read_dir(dir.path("")).unwrap().count(),
        1,
        "only the log may be left"
    );
}

/// Uses strace to kill polexc on entry to each of its file system calls in turn. For each run, `prepare` fills a new
/// directory and `check` inspects it afterwards.
fn kill_at_every_syscall(
    arguments: &str,
    prepare: impl Fn(&Workdir),
    mut check: impl FnMut(&Workdir),
) {
    for syscall in [
        "openat",
        "write",
        "flock",
        "fchown",
        "fchmod",
        "fsync",
        "?rename,?renameat",
        "?unlink,?unlinkat",
    ] {
        for occurrence in 1.. {
            let dir = Workdir::new();
            prepare(&dir);
            let strace_arguments = format!(
                "-o /dev/null -e inject={syscall}:signal=KILL:when={occurrence} '{}' {arguments}",
                get_polexc_path()
            );
            let output = run_command(
                dir.build_command("strace", &strace_arguments)
                    .env_remove("LD_LIBRARY_PATH"),
                "",
            );
            check(&dir);
            if output.exit_code != -1 {
                output.assert_success();
                break;
            }
        }
    }
}

#[test]
#[ignore = "needs strace"]
fn killing_retire_neither_loses_nor_duplicates_an_entry() {
    let expired = format_entry("a", "old", "2020-01-01");
    let kept = format_active_entry("a", "new");
    let mut interrupted_between_files = false;
    let prepare = |dir: &Workdir| dir.write("exceptions.txt", format!("{expired}{kept}"));
    kill_at_every_syscall("retire --expired", prepare, |dir| {
        let contains_expired = |file| dir.path(file).exists() && dir.read(file).contains(&expired);
        assert!(contains_expired("exceptions.txt") || contains_expired("retired.txt"));
        interrupted_between_files |=
            contains_expired("exceptions.txt") && contains_expired("retired.txt");
        dir.run_polexc("retire --expired").assert_success();
        assert_eq!(dir.read("exceptions.txt"), kept);
        assert_eq!(dir.read("retired.txt").matches(&expired).count(), 1);
    });
    assert!(interrupted_between_files);
}

#[test]
#[ignore = "needs strace"]
fn killing_pin_leaves_each_file_complete() {
    const PIN: &str = "pin --offline --from cluster.yaml --write repo";
    let names = ["a", "b"];
    let build_stateful_set =
        |name, image: &str| build_workload(BuiltInKind::STATEFUL_SET, "shop", name, &[image]);
    let format_path = |name| format!("repo/{name}.yaml");
    let prepare = |dir: &Workdir| {
        let build_running_objects = |name| {
            [
                build_stateful_set(name, "app"),
                build_running_pod("shop", name, 0, "app", DIGEST),
            ]
        };
        dir.write(
            "cluster.yaml",
            format_yaml_stream(names.map(build_running_objects).iter().flatten()),
        );
        for name in names {
            dir.write(
                &format_path(name),
                format_yaml_stream([&build_stateful_set(name, "app")]),
            );
        }
    };
    let pinned = format!("app:latest@{DIGEST}");
    let mut interrupted_between_files = false;
    kill_at_every_syscall(PIN, prepare, |dir| {
        let has_image = |name, image| {
            dir.read(&format_path(name)) == format_yaml_stream([&build_stateful_set(name, image)])
        };
        assert!(
            names
                .iter()
                .all(|name| has_image(name, "app") || has_image(name, &pinned))
        );
        interrupted_between_files |= has_image("a", &pinned) != has_image("b", &pinned);
        dir.run_polexc(PIN).assert_success();
        assert!(names.iter().all(|name| has_image(name, &pinned)));
        assert_eq!(
            dir.path("repo").read_dir().unwrap().count(),
            2,
            "a staged file was not removed"
        );
    });
    assert!(interrupted_between_files);
}

#[test]
#[ignore = "needs strace"]
fn killing_init_leaves_the_old_or_the_new_ledger() {
    const INIT: &str = "init --write --from app.yaml --date 2026-01-01";
    let original = format_active_entry("a", "old");
    let write_fixtures = |directory: &Workdir| {
        directory.write("exceptions.txt", &original);
        directory.write(
            "app.yaml",
            format_yaml_stream([&build_deployment("a", "web", "nginx")]),
        );
    };
    let mut has_left_staged_file = false;
    kill_at_every_syscall(INIT, write_fixtures, |directory| {
        let after_kill = directory.read("exceptions.txt");
        has_left_staged_file |= directory.path(".exceptions.txt.polexc").exists();
        directory.run_polexc(INIT).assert_success();
        let complete = directory.read("exceptions.txt");
        assert_eq!(complete.lines().count(), 2);
        assert!(after_kill == original || after_kill == complete);
        assert!(!directory.path(".exceptions.txt.polexc").exists());
    });
    assert!(has_left_staged_file);
}

#[test]
#[ignore = "needs promtool"]
fn the_alert_rules_pass_their_unit_tests() {
    Workdir::new()
        .run_program(
            "promtool",
            &format!("test rules '{ROOT}/tests/alerts.yaml'"),
        )
        .assert_success();
}
