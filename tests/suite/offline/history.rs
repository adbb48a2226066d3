//! `history`.

use serde_json::json;

use super::snapshot::{assert_output, assert_outputs};
use crate::support::{
    EMPTY_LEDGER, assert_contains_all, format_entry, git::Repo, workdir::Workdir,
};

const LEDGER: &str = "exceptions.txt";
const HISTORY: &str = "history --date 2027-01-01";

fn format_web_line(expires: &str) -> String {
    format_entry("shop", "web", expires)
}

fn create_repo() -> Repo {
    let repo = Repo::new();
    repo.commit_file("2026-01-01", LEDGER, format_web_line("2026-04-01"));
    repo
}

#[test]
fn lists_lines_oldest_first_and_then_months() {
    let repo = create_repo();
    let db_line = format_entry("shop", "db", "2027-02-01");
    repo.commit_file("2026-03-20", LEDGER, format_web_line("2026-08-01"));
    repo.commit_file("2026-07-20", LEDGER, "not a ledger|\n");
    repo.commit_file("2026-07-21", LEDGER, "");
    repo.commit_file(
        "2026-11-20",
        LEDGER,
        db_line + &format_web_line("2026-12-31"),
    );
    assert_output!(repo.run_polexc(HISTORY).assert_exit_code(0));
    let report = repo
        .run_polexc(&format!("{HISTORY} --format json"))
        .parse_json();
    assert_eq!(report["lines"][0]["renewedOn"][1], "2026-11-20");
}

#[test]
fn rewriting_or_moving_a_line_does_not_reset_its_age() {
    let repo = Repo::new();
    let assert_age_unchanged = |step: &str| {
        let stdout = repo.run_polexc(HISTORY).assert_success();
        let lines: Vec<_> = stdout
            .lines()
            .filter(|row| row.starts_with("LINE"))
            .collect();
        let has_original_age = |row: &&str| row.contains(" 2026-01-01 365 0 ");
        assert!(
            !lines.is_empty() && lines.iter().all(has_original_age),
            "{step}:\n{stdout}"
        );
    };
    let format_line = |namespace, workload| format_entry(namespace, workload, "2027-01-01");
    repo.write("polexc.yaml", "ledgerPath: debt.txt\n");
    repo.commit_file("2026-01-01", "debt.txt", format_line("shop", "web"));
    repo.commit_file(
        "2026-02-01",
        "debt.txt",
        format_line("SHOP", "deploy/web@nginx"),
    );
    assert_age_unchanged("respelled and narrowed");

    repo.run_on_date(
        "2026-03-01",
        "git rm -q polexc.yaml; git mv debt.txt exceptions.txt",
    );
    repo.commit_all("2026-03-01");
    assert_age_unchanged("renamed");

    let [eu, us] =
        ["eu/shop", "us/shop"].map(|namespace| format_line(namespace, "deployment/web@nginx"));
    repo.run_on_date("2026-04-01", "git rm -q exceptions.txt");
    repo.write("exceptions/a.txt", &eu);
    repo.commit_file("2026-04-01", "exceptions/b.txt", &us);
    assert_age_unchanged("split into a directory");

    repo.commit_file("2026-05-01", "exceptions/b.txt", EMPTY_LEDGER);
    repo.commit_file("2026-05-08", "exceptions/a.txt", eu.clone() + &us);
    assert_age_unchanged("retired for a week, and back in another file");

    repo.write("polexc.yaml", "ledgerPath: ops/all.csv\n");
    repo.commit_file("2026-09-01", "ops/all.csv", (eu + &us).replace('|', ","));
    assert_age_unchanged("copied without deleting the old files");
    assert_contains_all(
        &repo.run_polexc(HISTORY).assert_success(),
        &["MONTH 2026-10 2\n"],
    );
}

#[test]
fn a_long_absence_resets_the_age() {
    let repo = create_repo();
    repo.commit_file("2026-02-01", LEDGER, EMPTY_LEDGER);
    repo.commit_file("2026-12-01", LEDGER, format_web_line("2027-03-01"));
    assert_output!(repo.run_polexc(HISTORY).assert_exit_code(0));
}

#[test]
fn a_renewal_counts_once_with_any_merge_strategy() {
    for merge_script in [
        "git merge -q --no-ff -m merge renew",
        "git merge -q --squash renew; git commit -qm squash",
        "git rebase -q main renew; git checkout -q main; git merge -q --ff-only renew",
        "git checkout -q renew; git merge -q -m back main; git checkout -q main; git merge -q --ff-only renew",
    ] {
        let repo = Repo::new();
        // The comment lines prevent a merge conflict.
        let format_ledger = |first: String, last: &str| format!("{first}#\n#\n#\n{last}");
        repo.commit_file(
            "2026-01-01",
            LEDGER,
            format_ledger(format_web_line("2026-04-01"), ""),
        );
        repo.run_on_date("2026-02-01", "git checkout -qb renew");
        repo.commit_file(
            "2026-02-01",
            LEDGER,
            format_ledger(format_web_line("2026-09-01"), ""),
        );
        repo.run_on_date("2026-03-01", "git checkout -q main");
        let db = format_entry("shop", "db", "2027-02-01");
        repo.commit_file(
            "2026-03-01",
            LEDGER,
            format_ledger(format_web_line("2026-04-01"), &db),
        );
        repo.run_on_date("2026-08-01", merge_script);
        let stdout = repo.run_polexc(HISTORY).assert_success();
        assert_contains_all(&stdout, &["web 2026-01-01 365 1 ", "db 2026-03-01 306 0 "]);
    }
}

#[test]
fn runs_in_a_subdirectory_a_worktree_and_a_shallow_clone() {
    let repo = create_repo();
    repo.run_on_date(
        "2026-06-01",
        "mkdir ops; git mv exceptions.txt ops; git commit -qm move",
    );
    repo.run_on_date(
        "2026-06-01",
        "git worktree add -q worktree; git clone -q --depth 1 file://$PWD shallow",
    );
    assert_outputs!(["ops", "worktree/ops", "shallow/ops"].map(|directory| {
        (
            directory,
            repo.run_shell(&format!("cd {directory}; polexc {HISTORY}"))
                .assert_exit_code(0),
        )
    }));
}

/// The line count falls from 2 to 1, and the remaining line has markup in its fields.
fn create_repo_with_markup() -> Repo {
    let repo = Repo::new();
    let markup_line = "shop|web|<b>team</b>|2027-02-01|@all|<script>alert(1)</script>\n";
    repo.commit_file(
        "2026-01-01",
        LEDGER,
        format_entry("shop", "db", "2027-02-01") + markup_line,
    );
    repo.commit_file("2026-12-01", LEDGER, markup_line);
    repo
}

#[test]
fn html_shows_the_trend_and_escapes_ledger_text() {
    let html = create_repo_with_markup()
        .run_polexc(&format!("{HISTORY} --format html"))
        .assert_success();
    assert_contains_all(
        &html,
        &["id=\"trend\">Down by 1<", "id=\"oldest\">shop/web<"],
    );
    assert!(!html.contains("<script>") && !html.contains("<b>"));
}

#[test]
fn markdown_shows_the_trend_and_escapes_ledger_text() {
    let output = create_repo_with_markup()
        .run_polexc(&format!("{HISTORY} --format markdown"))
        .assert_exit_code(0);
    assert_contains_all(&output.stdout, &["| `<b>team</b>` | `@all` |"]);
    assert_output!(output);
}

#[test]
fn a_directory_outside_a_repository_is_an_error() {
    let dir = Workdir::new();
    dir.write(LEDGER, EMPTY_LEDGER);
    assert_output!(dir.run_polexc(HISTORY).assert_exit_code(2));
}

#[test]
fn a_past_date_shows_the_ledger_as_committed_on_that_day() {
    let repo = create_repo();
    let db_line = format_entry("shop", "db", "2026-09-01");
    repo.commit_file(
        "2026-02-10",
        LEDGER,
        db_line + &format_web_line("2026-08-01"),
    );
    repo.commit_file("2026-02-11", LEDGER, "not a ledger|\n");
    repo.run_on_date("2026-03-01", "git mv exceptions.txt debt.txt");
    repo.write("polexc.yaml", "ledgerPath: debt.txt\n");
    repo.commit_file(
        "2026-03-01",
        "debt.txt",
        format_entry("bank", "new", "2027-02-01"),
    );
    let run_history = |flags| {
        repo.run_polexc(&format!("history --date {flags}"))
            .assert_exit_code(0)
    };
    assert_outputs!(
        ["2025-12-31", "2026-02-09", "2026-02-10", "2026-02-11"]
            .map(|date| (date, run_history(date)))
    );
    let line = &run_history("2026-02-10 --format json").parse_json()["lines"][0];
    assert_eq!(
        json!([line["id"], line["file"], line["line"]]),
        json!(["shop/web", LEDGER, 2])
    );
    assert_contains_all(
        &run_history("2026-02-10 --format html").stdout,
        &["id=\"trend\">Up by 1<"],
    );
}

#[test]
fn a_rebased_line_is_absent_until_its_commit_date_and_aged_from_its_author_date() {
    let repo = Repo::new();
    repo.commit_file("2026-01-01", LEDGER, EMPTY_LEDGER);
    repo.write(LEDGER, format_web_line("2026-09-01"));
    repo.run_on_date(
        "2026-03-01",
        "git commit -qam add --date 2026-02-01T12:00:00Z",
    );
    let run_history = |date| {
        repo.run_polexc(&format!("history --date {date}"))
            .assert_success()
    };
    assert_eq!(run_history("2026-02-28"), "MONTH 2026-02 0\n");
    assert_contains_all(
        &run_history("2026-03-01"),
        &["LINE shop/web 2026-02-01 28 0 "],
    );
}

#[test]
fn a_date_before_a_shallow_clone_is_an_error() {
    let repo = create_repo();
    repo.commit_all("2026-06-01");
    repo.run_shell(
        "git clone -q --depth 1 file://$PWD shallow; cd shallow; polexc history --date 2026-05-31",
    )
    .assert_exit_code(2)
    .assert_stderr_contains(&["hides the ledger of 2026-05-31", "git fetch --unshallow"]);
}

#[test]
fn details_name_the_commits_that_added_and_renewed_a_line() {
    let repo = create_repo();
    repo.run_on_date("2026-02-01", "git checkout -qb renew");
    repo.write(LEDGER, format_web_line("2026-09-01"));
    repo.run_on_date(
        "2026-02-01",
        "git commit -qam $'Renew <b>web</b> | \\e[2J' --author 'Ada <ada@example.com>'; git checkout -q main",
    );
    repo.run_on_date(
        "2026-02-03",
        "git -c user.name=Lin merge -q --no-ff -m 'Merge it' renew",
    );
    let format_details = |format| {
        let output = repo.run_polexc(&format!(
            "history --date 2026-02-03 --details --format {format}"
        ));
        output.assert_exit_code(0)
    };
    assert_outputs!(["text", "markdown"].map(|format| (format, format_details(format))));
    let html = format_details("html").stdout;
    assert!(html.contains("author Ada") && !html.contains("<b>"));

    repo.write(LEDGER, format_web_line("2026-10-01"));
    let report = repo.run_polexc("history --format json").parse_json();
    let [added, renewed, uncommitted] = &report["lines"][0]["commits"].as_array().unwrap()[..]
    else {
        panic!("expected 3 commits in {report}");
    };
    let ids = repo
        .run_shell("git rev-parse main^ renew main")
        .assert_success();
    let actual_ids = [
        &added["commit"]["id"],
        &renewed["commit"]["id"],
        &renewed["merge"]["id"],
    ];
    assert_eq!(json!(actual_ids), json!(Vec::from_iter(ids.lines())));
    assert_eq!(
        json!([uncommitted["action"], uncommitted["commit"]]),
        json!(["RENEWED", null])
    );
}

#[test]
fn lines_that_are_retired_after_expiry_do_not_read_as_progress() {
    for (expires, counts, class) in [
        ("2026-02-28", "0 retired live, 2 retired after expiry", ""),
        ("2026-03-01", "2 retired live, 0 retired after expiry", "OK"),
    ] {
        let repo = Repo::new();
        repo.commit_file(
            "2026-01-01",
            LEDGER,
            format_web_line(expires) + &format_entry("shop", "db", expires),
        );
        repo.commit_file("2026-03-01", LEDGER, EMPTY_LEDGER);
        let run_history = |flags| repo.run_polexc(&format!("history --date 2026-03-01 {flags}"));
        assert_contains_all(
            &run_history("--details").stdout,
            &[&format!("MONTH 2026-03 0\n  0 added, {counts}\n")],
        );
        assert_contains_all(
            &run_history("--format html").stdout,
            &[&format!("class=\"gate {class}\""), "Down by 2"],
        );
        assert_eq!(
            run_history("")
                .stderr
                .contains("2 lines left the ledger only after expiry"),
            class.is_empty()
        );
    }
}
