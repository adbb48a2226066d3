//! The age of a line, as `diff` enforces it.

use crate::support::{
    EMPTY_LEDGER, assert_contains_all, format_entry, git::Repo, process::CommandOutput,
};

const FIRST_DAY: &str = "2026-01-01";
const DIFF: &str = "polexc diff main --date 2026-12-01";
/// Extends the line to 516 days from `FIRST_DAY`, or 182 from the date of `DIFF`.
const RENEW: &str = "sed -i --follow-symlinks s/2026-12-15/2027-06-01/";
const COMMIT: &str = "git add -A; git commit -qm change";
const ADD_SUBMODULE: &str = "git -c protocol.file.allow=always submodule add -q";

fn format_line() -> String {
    format_entry("shop", "deployment/web@nginx", "2026-12-15")
}

fn create_repo(ledger_file: &str) -> Repo {
    let repo = Repo::new();
    repo.commit_file(FIRST_DAY, ledger_file, format_line());
    repo
}

fn renew_line(repo: &Repo, file: &str, flags: &str) -> CommandOutput {
    repo.run_shell(&format!("{RENEW} {file}; {DIFF} {flags}"))
}

#[track_caller]
fn assert_exceeds_max_age(output: CommandOutput) {
    let output = output.assert_exit_code(1);
    let text = output.stdout + &output.stderr;
    assert_contains_all(
        &text,
        &["would last 516 days from its first day, 2026-01-01"],
    );
}

#[test]
fn age_follows_symlinks() {
    for script in [
        "mkdir exceptions; ln -s ../teams/shop.txt exceptions/shop.txt",
        "ln -s teams/shop.txt exceptions.txt",
        "ln -s teams exceptions",
        "mkdir exceptions; ln -s teams alias; ln -s ../alias/shop.txt exceptions/shop.txt",
        "ln -s teams alias; echo 'ledgerPath: alias/shop.txt' > polexc.yaml",
    ] {
        let repo = create_repo("teams/shop.txt");
        repo.run_on_date("2026-11-01", &format!("{script}; {COMMIT}"));
        assert_exceeds_max_age(renew_line(&repo, "teams/shop.txt", ""));
    }
}

#[test]
fn age_follows_a_directory_symlink_to_its_previous_target() {
    let repo = create_repo("v1/ledger.txt");
    repo.write("polexc.yaml", "ledgerPath: current/ledger.txt\n");
    repo.write("v2/ledger.txt", EMPTY_LEDGER);
    repo.run_on_date(FIRST_DAY, &format!("ln -s v1 current; {COMMIT}"));
    let script = format!("cp v1/ledger.txt v2; ln -sfn v2 current; {COMMIT}");
    repo.run_on_date("2026-11-01", &script);
    assert_exceeds_max_age(renew_line(&repo, "v2/ledger.txt", ""));
}

#[test]
fn age_follows_a_ledger_that_was_copied_and_then_deleted() {
    for (file, flags) in [
        ("ops/exceptions.txt", "--config ops/polexc.yaml"),
        ("ops/debt.csv", "--ledger ops/debt.csv"),
    ] {
        let repo = create_repo("exceptions.txt");
        repo.write("ops/polexc.yaml", "");
        repo.commit_file("2026-10-01", file, format!("# A copy.\n{}", format_line()));
        repo.run_on_date("2026-11-01", &format!("rm exceptions.txt; {COMMIT}"));
        assert_exceeds_max_age(renew_line(&repo, file, flags));
    }
}

#[test]
fn age_follows_an_uncommitted_copy() {
    let repo = create_repo("exceptions.txt");
    repo.write("copy.txt", format_line());
    assert_exceeds_max_age(renew_line(&repo, "copy.txt", "--ledger copy.txt"));
}

#[test]
fn an_unrelated_ledger_and_retired_lines_pass_on_no_age() {
    let repo = create_repo("retired.txt");
    let other_line = format_entry("shop", "deployment/db@nginx", "2026-12-15");
    repo.commit_file(FIRST_DAY, "staging/exceptions.txt", other_line);
    repo.commit_file("2026-11-01", "exceptions.txt", format_line());
    renew_line(&repo, "exceptions.txt", "").assert_success();
}

#[test]
fn age_passes_to_the_line_of_a_renamed_workload() {
    let rename = "sed -i s,/web@,/storefront@, exceptions.txt";
    for script in [rename.to_owned(), format!("{rename}; {COMMIT}")] {
        let repo = create_repo("exceptions.txt");
        repo.run_on_date("2026-11-01", &script);
        assert_exceeds_max_age(renew_line(&repo, "exceptions.txt", ""));
    }
}

#[test]
fn a_second_workload_with_the_same_repository_has_its_own_age() {
    let repo = create_repo("exceptions.txt");
    let new_line = format_entry("shop", "deployment/api@nginx", "2027-06-01");
    repo.write("exceptions.txt", format_line() + &new_line);
    repo.run_shell(DIFF).assert_success();
}

#[test]
fn age_is_not_counted_from_a_future_date() {
    for variables in [
        "GIT_AUTHOR_DATE=2090-01-01T00:00:00Z",
        "GIT_AUTHOR_DATE=2090-01-01T00:00:00Z GIT_COMMITTER_DATE=2090-01-01T00:00:00Z",
    ] {
        let repo = Repo::new();
        repo.commit_all(FIRST_DAY);
        repo.write("exceptions.txt", format_line());
        repo.run_on_date(FIRST_DAY, &format!("export {variables}; {COMMIT}"));
        assert_exceeds_max_age(renew_line(&repo, "exceptions.txt", ""));
    }
}

#[test]
fn a_history_with_only_future_dates_is_an_error() {
    let repo = Repo::new();
    repo.commit_file("2090-01-01", "exceptions.txt", format_line());
    renew_line(&repo, "exceptions.txt", "")
        .assert_exit_code(2)
        .assert_stderr_contains(&["and all its ancestors are dated after"]);
}

/// Returns the superproject and the origin of its submodule `ops/ledger`, which is ten months older.
fn create_superproject() -> (Repo, Repo) {
    let origin = create_repo("shop.txt");
    origin.commit_all("2026-10-01");
    let repo = Repo::new();
    repo.write("polexc.yaml", "ledgerPath: ops/ledger\n");
    let url = format!("file://{}", origin.path("").display());
    repo.run_on_date(
        "2026-11-01",
        &format!("{ADD_SUBMODULE} {url} ops/ledger; {COMMIT}"),
    );
    (repo, origin)
}

/// Runs the git command that the error message of `output` suggests.
fn run_suggested_command(repo: &Repo, output: CommandOutput, url: &str) {
    let stderr = output.assert_exit_code(2).stderr;
    let (_, suggestion) = stderr.split_once("; run ").expect(&stderr);
    let command = suggestion.split([',', '\n']).next().unwrap();
    repo.run_shell(&command.replace("URL", url))
        .assert_success();
}

#[test]
fn age_follows_a_submodule_even_after_it_is_moved() {
    let (repo, _origin) = create_superproject();
    assert_exceeds_max_age(renew_line(&repo, "ops/ledger/shop.txt", ""));
    let script = "git -C ops/ledger checkout -q .; git mv ops/ledger exceptions; rm polexc.yaml";
    repo.run_on_date("2026-11-02", &format!("{script}; {COMMIT}"));
    assert_exceeds_max_age(renew_line(&repo, "exceptions/shop.txt", ""));
}

#[test]
fn age_follows_a_ledger_into_a_new_submodule() {
    let repo = create_repo("exceptions/shop.txt");
    let origin = Repo::new();
    origin.commit_file("2026-10-01", "shop.txt", format_line());
    let url = origin.path("").display().to_string();
    let script = format!("git rm -qr exceptions; {ADD_SUBMODULE} {url} exceptions; {COMMIT}");
    repo.run_on_date("2026-11-01", &script);
    assert_exceeds_max_age(renew_line(&repo, "exceptions/shop.txt", ""));
}

#[test]
fn age_follows_a_nested_repository_that_is_no_submodule() {
    let origin = create_repo("shop.txt");
    let repo = Repo::new();
    repo.commit_file("2026-11-01", ".gitignore", "exceptions\n");
    let url = origin.path("").display().to_string();
    repo.run_shell(&format!("git clone -q {url} exceptions"))
        .assert_success();
    assert_exceeds_max_age(renew_line(&repo, "exceptions/shop.txt", ""));
}

#[test]
fn a_shallow_submodule_is_an_error_with_the_command_that_deepens_it() {
    let (repo, _origin) = create_superproject();
    let clone = Repo::new();
    let script = format!(
        "git pull -q {}; git -c protocol.file.allow=always submodule update -q --init --depth 1",
        repo.path("").display()
    );
    clone.run_shell(&script).assert_success();
    clone.run_shell(DIFF).assert_success();
    let output = renew_line(&clone, "ops/ledger/shop.txt", "")
        .assert_stderr_contains(&["the shallow submodule ops/ledger starts on 2026-10-01"]);
    run_suggested_command(&clone, output, "");
    assert_exceeds_max_age(clone.run_shell(DIFF));
}

#[test]
fn a_removed_submodule_is_an_error_with_the_command_that_fetches_it() {
    let (repo, origin) = create_superproject();
    let script = "cp ops/ledger/shop.txt exceptions.txt; git rm -q ops/ledger polexc.yaml";
    repo.run_on_date("2026-11-02", &format!("{script}; {COMMIT}"));
    let output = renew_line(&repo, "exceptions.txt", "");
    run_suggested_command(&repo, output, &origin.path("").display().to_string());
    assert_exceeds_max_age(repo.run_shell(DIFF));
}

#[test]
fn a_ledger_whose_content_git_does_not_record_is_an_error() {
    let external = Repo::new();
    external.write("shop.txt", format_line());
    let link_external = format!(
        "ln -sf {} exceptions/shop.txt",
        external.path("shop.txt").display()
    );
    let encrypt = "echo '*.txt filter=base64' > .gitattributes; \
        git config filter.base64.clean base64; git config filter.base64.smudge 'base64 -d'";
    for (script, message) in [
        (link_external.as_str(), "is outside the repository"),
        (
            "mv exceptions/shop.txt .; ln -s $PWD/shop.txt exceptions",
            "absolute symlink",
        ),
        ("echo exceptions > .gitignore", "git ignores"),
        (encrypt, "through the filter base64"),
    ] {
        let repo = Repo::new();
        repo.write("exceptions/shop.txt", format_line());
        repo.run_on_date(FIRST_DAY, &format!("{script}; {COMMIT}"));
        renew_line(&repo, "exceptions/shop.txt", "")
            .assert_exit_code(2)
            .assert_stderr_contains(&[message]);
    }
}
