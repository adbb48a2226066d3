//! `retire`.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use super::snapshot::{assert_output, assert_outputs};
use crate::support::{
    encode_utf16, format_active_entry, process::get_polexc_path, workdir::Workdir,
};

fn build_ledger() -> String {
    format_active_entry("shop", "deploy/web@nginx") + &format_active_entry("shop", "api")
}

fn create_workdir() -> Workdir {
    let dir = Workdir::new();
    dir.write("exceptions.txt", build_ledger());
    dir
}

#[test]
fn an_inexact_name_is_an_error_and_retires_nothing() {
    let dir = create_workdir();
    assert_output!(
        dir.run_polexc("retire shop/api shop/web")
            .assert_exit_code(2)
    );
    assert_eq!(dir.read("exceptions.txt"), build_ledger());
}

#[test]
fn unused_requires_a_cluster() {
    assert_output!(
        create_workdir()
            .run_polexc("retire --unused --from .")
            .assert_exit_code(2)
    );
}

#[test]
fn a_dry_run_writes_nothing() {
    let dir = create_workdir();
    assert_output!(
        dir.run_polexc("retire shop/api --dry-run")
            .assert_exit_code(0)
    );
    assert_eq!(dir.read("exceptions.txt"), build_ledger());
    assert!(!dir.path("retired.txt").exists());
}

#[test]
fn retiring_a_line_is_idempotent() {
    let dir = create_workdir();
    let commands = [
        "retire shop/deployment/web --date 2026-10-01",
        "retire shop/deployment/web",
    ];
    // The warning about `--date` contains the current date.
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"2026-10-01", "[DATE_FLAG]");
    settings.add_filter(r"\d{4}-\d\d-\d\d", "[TODAY]");
    let _guard = settings.bind_to_scope();
    assert_outputs!(
        commands.map(|arguments| (arguments, dir.run_polexc(arguments).assert_exit_code(0)))
    );
    assert_eq!(
        dir.read("exceptions.txt"),
        format_active_entry("shop", "api")
    );
    assert_eq!(
        dir.read("retired.txt"),
        format!(
            "# retired 2026-10-01\n{}",
            format_active_entry("shop", "deploy/web@nginx")
        )
    );
}

#[test]
fn a_symlinked_ledger_keeps_its_target_and_permissions() {
    let dir = Workdir::new();
    let target_path = dir.path("target/ledger");
    dir.write("target/ledger", build_ledger());
    fs::set_permissions(&target_path, fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("target/ledger", dir.path("exceptions.txt")).unwrap();
    dir.run_polexc("retire shop/deployment/web")
        .assert_success();
    assert_eq!(
        dir.read("target/ledger"),
        format_active_entry("shop", "api")
    );
    assert!(
        dir.read("retired.txt")
            .ends_with(&format_active_entry("shop", "deploy/web@nginx"))
    );
    assert_eq!(
        target_path.metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn a_utf16_ledger_is_not_modified() {
    let dir = Workdir::new();
    let original = encode_utf16(&format_active_entry("a", "b"), u16::to_le_bytes);
    dir.write("exceptions.txt", &original);
    assert_output!(dir.run_polexc("retire a/b").assert_exit_code(2));
    assert_eq!(fs::read(dir.path("exceptions.txt")).unwrap(), original);
}

#[test]
fn the_ledger_is_not_modified_if_the_retired_path_is_a_directory() {
    let dir = create_workdir();
    fs::create_dir(dir.path("retired.txt")).unwrap();
    assert_output!(dir.run_polexc("retire shop/api").assert_exit_code(2));
    assert_eq!(dir.read("exceptions.txt"), build_ledger());
}

#[test]
fn concurrent_runs_retire_each_line_exactly_once() {
    let dir = Workdir::new();
    let lines: Vec<_> = (0..12)
        .map(|index| format_active_entry("shop", &format!("w{index}")))
        .collect();
    dir.write("exceptions.txt", lines.concat());
    let spawn_retire = |index: usize| {
        let mut command =
            dir.build_command(&get_polexc_path(), &format!("retire shop/w{}", index % 10));
        command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut child in (0..20).map(spawn_retire).collect::<Vec<_>>() {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(dir.read("exceptions.txt"), lines[10..].concat());
    for line in &lines[..10] {
        assert_eq!(dir.read("retired.txt").matches(line).count(), 1, "{line}");
    }
}
