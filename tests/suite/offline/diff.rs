//! `diff`.

use indoc::{formatdoc, indoc};

use super::snapshot::{assert_output, assert_outputs};
use crate::support::{
    EMPTY_LEDGER, assert_contains_all, format_entry, git::Repo, process::CommandOutput,
    workdir::Workdir,
};

const LEDGER: &str = "exceptions.txt";
const SETTINGS: &str = "polexc.yaml";
const DIFF: &str = "diff main --date 2026-07-01";

/// The image is on line 9.
fn format_deployment(namespace: &str, name: &str, image: &str) -> String {
    formatdoc! {r#"
        apiVersion: apps/v1
        kind: Deployment
        metadata: {{name: {name}, namespace: {namespace}}}
        spec:
          replicas: 1
          template:
            spec:
              containers:
              - {{name: app, image: "{image}"}}
    "#}
}

fn format_ledger(shop_workload: &str, expires: &str) -> String {
    format_entry("bank", "old", "2026-02-01") + &format_entry("shop", shop_workload, expires)
}

/// `bank/old` has an expired line, so it is frozen. `shop/web` has a live line.
fn create_repo(settings: &str) -> Repo {
    let repo = Repo::new();
    repo.write(SETTINGS, settings);
    repo.write("apps/old.yaml", format_deployment("bank", "old", "legacy"));
    repo.write("apps/web.yaml", format_deployment("shop", "web", "nginx"));
    repo.commit_file(
        "2026-01-01",
        LEDGER,
        format_ledger("deployment/web@nginx", "2026-08-01"),
    );
    repo
}

fn replace_in_file(repo: &Repo, path: &str, from: &str, to: &str) {
    assert_contains_all(&repo.read(path), &[from]);
    repo.write(path, repo.read(path).replace(from, to));
}

#[track_caller]
fn run_diff(repo: &Repo, expected_exit_code: i32) -> CommandOutput {
    repo.run_polexc(DIFF).assert_exit_code(expected_exit_code)
}

#[test]
fn an_expired_line_blocks_neither_unrelated_changes_nor_scaling() {
    let repo = create_repo("limit: 1\n");
    repo.write("apps/new.yaml", format_deployment("shop", "new", "redis:7"));
    replace_in_file(&repo, "apps/old.yaml", "replicas: 1", "replicas: 5");
    replace_in_file(
        &repo,
        "apps/old.yaml",
        "name: app, image: \"legacy\"",
        "image: legacy, name: app",
    );
    repo.run_shell("mv apps/old.yaml apps/bank.yaml; touch apps/web.yaml")
        .assert_success();
    let compute_checksums = || {
        repo.run_shell("find . -type f | sort | xargs cksum")
            .assert_success()
    };
    let checksums_before = compute_checksums();
    assert_output!(run_diff(&repo, 0));
    assert_eq!(
        compute_checksums(),
        checksums_before,
        "diff modified the git index or the working tree"
    );
}

#[test]
fn a_new_violation_and_a_changed_frozen_workload_fail_with_their_locations() {
    let repo = create_repo("");
    repo.write("apps/new.yaml", format_deployment("shop", "new", "redis"));
    replace_in_file(
        &repo,
        "apps/old.yaml",
        "name: app,",
        "name: app, args: [x],",
    );
    replace_in_file(&repo, "apps/web.yaml", "nginx", "nginx:1.27");
    assert_outputs!(["text", "github"].map(|format| {
        (
            format,
            repo.run_polexc(&format!("{DIFF} --format {format}"))
                .assert_exit_code(1),
        )
    }));
}

#[test]
fn debt_above_the_base_limit_fails_even_if_the_change_raises_the_limit() {
    let cases = [
        ("global", "limit: 1\n"),
        ("team", "teams:\n  shop: {namespaces: [shop], limit: 1}\n"),
    ];
    assert_outputs!(cases.into_iter().flat_map(|(label, settings)| {
        let repo = create_repo(settings);
        replace_in_file(&repo, SETTINGS, "limit: 1", "limit: 9");
        let limit_raised = run_diff(&repo, 0);
        repo.write(
            LEDGER,
            repo.read(LEDGER) + &format_entry("shop", "db", "2026-09-01"),
        );
        [
            (format!("{label} limit raised"), limit_raised),
            (
                format!("{label} limit raised and a line added"),
                run_diff(&repo, 1),
            ),
        ]
    }));
}

#[test]
fn a_new_floating_tag_applies_to_base_and_head() {
    let repo = create_repo("limit: 2\n");
    repo.commit_file(
        "2026-02-01",
        "apps/dev.yaml",
        format_deployment("shop", "dev", "app:main"),
    );
    repo.write(SETTINGS, "limit: 2\nfloatingTags: [main]\n");
    assert_output!(run_diff(&repo, 0));
}

#[test]
fn renewals_are_limited_by_the_base_max_age() {
    let repo = create_repo("");
    replace_in_file(&repo, LEDGER, "2026-08-01", "2026-11-01");
    let first_renewal = run_diff(&repo, 0);
    repo.commit_all("2026-06-01");
    replace_in_file(&repo, LEDGER, "2026-11-01", "2027-01-01");
    let at_limit = run_diff(&repo, 0);
    replace_in_file(&repo, LEDGER, "2027-01-01", "2027-01-02");
    repo.write(SETTINGS, "maxAgeDays: 999\n");
    assert_outputs!([
        ("first renewal", first_renewal),
        ("365 days", at_limit),
        ("366 days", run_diff(&repo, 1))
    ]);
}

#[test]
fn rewriting_or_moving_a_line_does_not_reset_its_age() {
    let cases = [
        (
            "sed -i.old s,deployment/web@nginx,DEPLOY/web@docker.io/library/nginx, exceptions.txt",
            "",
        ),
        ("sed -i.old s,deployment/web@nginx,web, exceptions.txt", ""),
        ("sed -i.old '2{s,^,eu/,;p;s,^eu,us,;}' exceptions.txt", ""),
        (
            "mv exceptions.txt debt.txt; echo 'ledgerPath: debt.txt' > polexc.yaml",
            "",
        ),
        ("mv exceptions.txt debt.txt", "--ledger debt.txt"),
        (
            "mkdir ops; mv exceptions.txt polexc.yaml ops",
            "--config ops/polexc.yaml",
        ),
        (
            "mkdir exceptions; for n in 1 2; do sed -n ${n}p exceptions.txt > exceptions/$n.txt; done; rm exceptions.txt",
            "",
        ),
    ];
    assert_outputs!(cases.map(|(script, flags)| {
        let repo = create_repo("");
        replace_in_file(&repo, LEDGER, "2026-08-01", "2027-03-01");
        repo.run_shell(script).assert_success();
        let output = repo
            .run_polexc(&format!("{DIFF} {flags}"))
            .assert_exit_code(1);
        assert!(
            !output.stdout.contains("bank/old"),
            "{script}: {}",
            output.stdout
        );
        (script, output)
    }));
}

#[test]
fn retiring_a_line_for_a_week_does_not_reset_its_age() {
    let repo = create_repo("");
    repo.write(LEDGER, EMPTY_LEDGER);
    replace_in_file(&repo, "apps/web.yaml", "nginx", "nginx:1.27");
    let retired = run_diff(&repo, 0);
    repo.commit_all("2026-06-24");
    repo.write(LEDGER, format_entry("shop", "web", "2027-03-01"));
    assert_outputs!([("retired", retired), ("added again", run_diff(&repo, 1))]);
}

#[test]
fn commits_after_the_merge_base_are_not_part_of_the_change() {
    let repo = create_repo("");
    repo.run_on_date("2026-02-01", "git worktree add -q -b work .git/tree");
    repo.commit_file(
        "2026-03-01",
        "apps/new.yaml",
        format_deployment("shop", "new", "redis"),
    );
    let script = format!("cd .git/tree/apps; polexc {DIFF} --config ../polexc.yaml");
    assert_eq!(
        repo.run_shell(&script).assert_success(),
        "DEBT 2 -> 2\nGATE OK\n"
    );
    repo.run_on_date(
        "2026-04-01",
        "cd .git/tree; git merge -q --no-ff -m merge main",
    );
    assert_eq!(
        repo.run_shell(&script).assert_success(),
        "DEBT 3 -> 3\nGATE OK\n"
    );
}

#[test]
fn a_shallow_clone_is_an_error_only_if_the_gate_needs_an_unknown_age() {
    let repo = create_repo("");
    repo.commit_all("2026-06-01");
    repo.run_shell("git clone -q --depth 1 file://$PWD shallow")
        .assert_success();
    let run_in_clone = || repo.run_shell(&format!("cd shallow; polexc {DIFF}"));
    let unchanged = run_in_clone().assert_exit_code(0);
    replace_in_file(&repo, "shallow/exceptions.txt", "2026-08-01", "2027-03-01");
    let renewed = run_in_clone().assert_exit_code(2);
    repo.run_shell("cd shallow; git fetch -q --unshallow")
        .assert_success();
    assert_outputs!([
        ("unchanged", unchanged),
        ("renewed", renewed),
        (
            "renewed, with full history",
            run_in_clone().assert_exit_code(1)
        )
    ]);
}

/// The base has only a manifest. The working tree adds the settings and the ledger.
fn create_adopting_repo() -> Repo {
    let repo = Repo::new();
    repo.commit_file(
        "2026-01-01",
        "web.yaml",
        format_deployment("shop", "web", "nginx"),
    );
    repo.write(SETTINGS, "limit: 1\nmaxAgeDays: 730\n");
    repo.write(LEDGER, format_ledger("web", "2028-01-01"));
    repo
}

#[test]
fn adding_the_first_ledger_passes() {
    assert_output!(run_diff(&create_adopting_repo(), 0));
}

#[test]
fn fixing_an_invalid_base_passes() {
    let repo = create_adopting_repo();
    repo.commit_all("2026-02-01");
    assert_outputs!([LEDGER, SETTINGS, "web.yaml"].into_iter().flat_map(|path| {
        let valid = repo.read(path);
        repo.commit_file("2026-03-01", path, format!("{valid}oops: [\n"));
        let invalid_output = run_diff(&repo, if path == "web.yaml" { 0 } else { 2 });
        repo.write(path, valid);
        let fixed_output = run_diff(&repo, 0);
        repo.commit_all("2026-03-02");
        [
            (format!("{path} invalid"), invalid_output),
            (format!("{path} fixed"), fixed_output),
        ]
    }));
}

#[test]
fn an_unknown_ref_is_an_error() {
    let repo = create_repo("");
    assert_outputs!(
        ["diff nowhere", "diff -- --all"]
            .map(|arguments| (arguments, repo.run_polexc(arguments).assert_exit_code(2)))
    );
}

#[test]
fn a_directory_outside_a_repository_is_an_error() {
    assert_output!(Workdir::new().run_polexc(DIFF).assert_exit_code(2));
}

/// Changes a setting, retires one line, and widens another with markup in its fields.
fn create_change_with_markup() -> Repo {
    let repo = create_repo("limit: 5\n");
    repo.write(SETTINGS, "limit: 6\n");
    repo.write(
        LEDGER,
        "shop|web|@all|2026-08-01|#1|<img src=x> `see` 100%\n",
    );
    repo
}

#[test]
fn markdown_lists_rows_to_review_first_and_escapes_ledger_text() {
    let output = create_change_with_markup()
        .run_polexc(&format!("{DIFF} --format markdown"))
        .assert_exit_code(0);
    assert_contains_all(
        &output.stdout,
        &["`@all`, `#1`, `` <img src=x> `see` 100% ``"],
    );
    assert_output!(output);
}

#[test]
fn github_annotations_escape_ledger_text() {
    let output = create_change_with_markup()
        .run_polexc(&format!("{DIFF} --format github"))
        .assert_exit_code(0);
    assert_contains_all(&output.stdout, &["100%25"]);
    assert_output!(output);
}

#[test]
fn a_frozen_workload_in_a_submodule_or_with_a_variable_default_is_not_new() {
    let vendor = Repo::new();
    vendor.commit_file(
        "2026-01-01",
        "db.yaml",
        format_deployment("bank", "db", "mysql"),
    );
    let repo = create_repo("");
    let add_submodule = "git -c protocol.file.allow=always submodule add -q";
    repo.run_on_date(
        "2026-02-01",
        &format!("{add_submodule} {} lib", vendor.path("").display()),
    );
    repo.commit_file(
        "2026-02-01",
        "apps/job.yaml",
        format_deployment("bank", "job", "app:${TAG:=latest}"),
    );
    replace_in_file(&repo, "apps/job.yaml", "replicas: 1", "replicas: 2");
    let scaled = run_diff(&repo, 0);
    replace_in_file(&repo, "lib/db.yaml", "mysql", "mariadb");
    assert_outputs!([
        ("scaled", scaled),
        ("image changed in the submodule", run_diff(&repo, 1))
    ]);
}

#[test]
fn each_cluster_uses_only_its_own_lines() {
    let repo = Repo::new();
    let manifest = format_deployment("shop", "web", "nginx");
    let settings = indoc! {"
        clusters:
          eu: {from: [eu]}
          us: {from: [us]}
    "};
    repo.write(SETTINGS, settings);
    repo.write("eu/web.yaml", &manifest);
    repo.write("us/web.yaml", manifest.replace("nginx", "nginx:1.27"));
    repo.commit_file(
        "2026-01-01",
        LEDGER,
        format_entry("eu/shop", "web", "2026-12-01"),
    );
    replace_in_file(&repo, "eu/web.yaml", "name: app,", "name: app, args: [x],");
    let exempt = run_diff(&repo, 0);
    repo.write("us/web.yaml", &manifest);
    assert_outputs!([
        ("changed in eu", exempt),
        ("floating in us", run_diff(&repo, 1))
    ]);
}
