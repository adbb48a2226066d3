//! The write routine that `init`, `retire`, `pin` and `certs` share.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink},
    process::{Child, Stdio},
};

use polexc::workload::kind::BuiltInKind;

use crate::support::{
    format_active_entry, format_entry,
    git::Repo,
    objects::{DIGEST, build_deployment, build_running_pod, build_workload, format_yaml_stream},
    process::get_polexc_path,
    wait_until,
    workdir::Workdir,
};

const INIT: &str = "init --write --from app.yaml --owner team-a --ticket OPS-1";
const RETIRE: &str = "retire --expired";
const PIN: &str = "pin --offline --from cluster.yaml --write manifests";
const MANIFEST_PATH: &str = "manifests/db.yaml";
/// Each command, and the existing file that it edits.
const COMMANDS: [(&str, &str); 3] = [
    (INIT, "exceptions.txt"),
    (RETIRE, "exceptions.txt"),
    (PIN, MANIFEST_PATH),
];

/// Gives each of `COMMANDS` something to write.
fn write_fixtures(directory: &Workdir) {
    let stateful_set = build_workload(BuiltInKind::STATEFUL_SET, "shop", "db", &["app"]);
    let pod = build_running_pod("shop", "db", 0, "app", DIGEST);
    directory.write("cluster.yaml", format_yaml_stream([&stateful_set, &pod]));
    directory.write(MANIFEST_PATH, format_yaml_stream([&stateful_set]));
    directory.write(
        "app.yaml",
        format_yaml_stream([&build_deployment("one", "web", "nginx")]),
    );
    let live_lines: String = (0..200)
        .map(|index| format_active_entry("old", &format!("w{index}")))
        .collect();
    directory.write(
        "exceptions.txt",
        live_lines + &format_entry("old", "expired", "2020-01-01"),
    );
}

fn create_workdir() -> Workdir {
    let directory = Workdir::new();
    write_fixtures(&directory);
    directory
}

fn create_repository() -> Repo {
    let repository = Repo::new();
    write_fixtures(&repository);
    repository
}

fn spawn_polexc(directory: &Workdir, arguments: &str) -> Child {
    let mut command = directory.build_command(&get_polexc_path(), arguments);
    command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

fn run_concurrently(directory: &Workdir, commands: &[&str]) {
    let children = commands.iter().map(|it| spawn_polexc(directory, it));
    let statuses: Vec<_> = Vec::from_iter(children)
        .iter_mut()
        .map(|child| child.wait().unwrap())
        .collect();
    assert!(statuses.iter().all(|it| it.success()), "{statuses:?}");
}

/// Runs `edit` while polexc waits for the lock on `locked_path`. Returns polexc's exit code.
#[cfg(target_os = "linux")]
fn edit_during_lock_wait(
    directory: &Workdir,
    locked_path: &str,
    arguments: &str,
    edit: impl FnOnce(),
) -> Option<i32> {
    let lock = File::open(directory.path(locked_path)).unwrap();
    lock.lock().unwrap();
    let mut child = spawn_polexc(directory, arguments);
    let pid = format!(" {} ", child.id());
    wait_until("polexc waits for the lock", || {
        assert_eq!(child.try_wait().unwrap(), None, "polexc took no lock");
        let locks = fs::read_to_string("/proc/locks").unwrap();
        locks
            .lines()
            .any(|it| it.contains("->") && it.contains(&pid))
    });
    edit();
    lock.unlock().unwrap();
    child.wait().unwrap().code()
}

/// Moves `path` to `target` in `outside`, and leaves a symlink to it.
fn replace_with_symlink(directory: &Workdir, path: &str, outside: &Workdir, target: &str) {
    fs::rename(directory.path(path), outside.path(target)).unwrap();
    symlink(outside.path(target), directory.path(path)).unwrap();
}

#[test]
fn concurrent_init_runs_add_each_line_once() {
    for _ in 0..15 {
        let directory = create_workdir();
        run_concurrently(&directory, &[INIT; 4]);
        assert_eq!(directory.read("exceptions.txt").matches("one|").count(), 1);
    }
}

#[test]
fn concurrent_init_runs_create_one_ledger_directory() {
    for _ in 0..15 {
        let directory = Workdir::new();
        directory.write(
            "app.yaml",
            format_yaml_stream([&build_deployment("one", "web", "nginx")]),
        );
        directory.write(
            "polexc.yaml",
            "teams: {a: {namespaces: [one]}, b: {namespaces: [two]}}",
        );
        run_concurrently(&directory, &[INIT; 4]);
        assert_eq!(
            directory.read("exceptions/a.txt").matches("one|").count(),
            1
        );
    }
}

#[test]
fn concurrent_init_and_retire_both_take_effect() {
    for _ in 0..30 {
        let directory = create_workdir();
        run_concurrently(&directory, &[INIT, RETIRE]);
        let ledger = directory.read("exceptions.txt");
        assert_eq!(ledger.matches("one|").count(), 1);
        assert!(!ledger.contains("|expired|"));
        assert_eq!(
            directory.read("retired.txt").matches("|expired|").count(),
            1
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn init_recomputes_its_lines_from_a_ledger_saved_during_the_run() {
    let directory = create_workdir();
    let saved = format_active_entry("one", "web");
    let save_ledger = || directory.write("exceptions.txt", &saved);
    assert_eq!(
        edit_during_lock_wait(&directory, "", INIT, save_ledger),
        Some(0)
    );
    assert_eq!(directory.read("exceptions.txt"), saved);
}

#[test]
#[cfg(target_os = "linux")]
fn pin_keeps_a_manifest_saved_during_the_run() {
    let directory = create_workdir();
    let saved = directory.read(MANIFEST_PATH) + "# saved\n";
    let save_manifest = || directory.write(MANIFEST_PATH, &saved);
    assert_eq!(
        edit_during_lock_wait(&directory, "manifests", PIN, save_manifest),
        Some(2)
    );
    assert_eq!(directory.read(MANIFEST_PATH), saved);
}

#[test]
fn a_symlink_out_of_the_boundary_is_rejected() {
    for (arguments, path) in COMMANDS {
        for directory in [&create_workdir(), &*create_repository()] {
            let outside = Workdir::new();
            let original = directory.read(path);
            replace_with_symlink(directory, path, &outside, "target.yaml");
            // Reading the manifest must succeed, so that the write is what is rejected.
            let flags = match arguments == PIN {
                true => format!("--allow-path {}", outside.path("").display()),
                false => String::new(),
            };
            directory
                .run_polexc(&format!("{arguments} {flags}"))
                .assert_exit_code(2)
                .assert_stderr_contains(&["pass the real path to --"]);
            assert_eq!(outside.read("target.yaml"), original);
            assert!(!directory.path("retired.txt").exists());
        }
    }
}

#[test]
fn a_symlink_into_another_repository_is_rejected() {
    let (repository, outside) = (create_repository(), create_repository());
    symlink(outside.path(""), repository.path("link")).unwrap();
    repository
        .run_polexc("retire --expired --ledger link/exceptions.txt")
        .assert_exit_code(2)
        .assert_stderr_contains(&["outside"]);
}

#[test]
fn a_symlinked_retired_directory_is_rejected() {
    let (repository, outside) = (Repo::new(), Workdir::new());
    repository.write("exceptions/a.txt", format_entry("a", "b", "2020-01-01"));
    symlink(outside.path(""), repository.path("exceptions/retired")).unwrap();
    repository
        .run_polexc(RETIRE)
        .assert_exit_code(2)
        .assert_stderr_contains(&["outside"]);
    assert_eq!(outside.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn a_symlink_into_the_git_directory_is_rejected() {
    let repository = create_repository();
    symlink(".git/config", repository.path("retired.txt")).unwrap();
    repository
        .run_polexc(RETIRE)
        .assert_exit_code(2)
        .assert_stderr_contains(&["outside"]);
}

#[test]
fn a_ledger_setting_out_of_the_repository_is_rejected() {
    let (repository, outside) = (create_repository(), Workdir::new());
    let ledger_path = outside.path("new/ledger.txt");
    repository.write(
        "polexc.yaml",
        format!("ledgerPath: {}", ledger_path.display()),
    );
    repository
        .run_polexc(INIT)
        .assert_exit_code(2)
        .assert_stderr_contains(&["outside"]);
    assert!(!outside.path("new").exists());
}

#[test]
fn a_symlink_within_the_repository_is_followed() {
    for (arguments, path) in COMMANDS {
        let repository = create_repository();
        let original = repository.read(path);
        replace_with_symlink(&repository, path, &repository, "target.yaml");
        repository.run_polexc(arguments).assert_success();
        assert!(repository.path(path).is_symlink());
        assert_ne!(repository.read("target.yaml"), original);
    }
}

#[test]
fn a_named_ledger_outside_the_repository_is_written() {
    for arguments in [INIT, RETIRE] {
        let (repository, outside) = (create_repository(), create_workdir());
        let ledger_path = outside.path("exceptions.txt");
        repository
            .run_polexc(&format!("{arguments} --ledger '{}'", ledger_path.display()))
            .assert_success();
        assert_ne!(
            outside.read("exceptions.txt"),
            repository.read("exceptions.txt")
        );
    }
}

#[test]
fn a_replaced_file_keeps_its_mode_and_owner() {
    for (arguments, path) in COMMANDS {
        let directory = create_workdir();
        let path = directory.path(path);
        fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
        // Fails unless the test runs as root, and then the current owner is the expected one.
        _ = chown(&path, Some(1234), Some(5678));
        let before = path.metadata().unwrap();
        directory.run_polexc(arguments).assert_success();
        let after = path.metadata().unwrap();
        assert_ne!(after.ino(), before.ino());
        assert_eq!(
            (after.mode(), after.uid(), after.gid()),
            (before.mode(), before.uid(), before.gid())
        );
    }
}

#[test]
fn certs_sets_explicit_modes() {
    let directory = Workdir::new();
    directory.write("certs/tls.key", "old");
    directory
        .run_shell("chmod 666 certs/tls.key; umask 077; polexc certs")
        .assert_success();
    let get_mode = |path| directory.path(path).metadata().unwrap().mode() & 0o777;
    assert_eq!(
        ["certs/ca.crt", "certs/tls.key"].map(get_mode),
        [0o644, 0o600]
    );
}
