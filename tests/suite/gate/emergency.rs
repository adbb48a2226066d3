//! `EMERGENCY` lines let a hotfix or a revert merge.

use super::*;

const EMERGENCY_DATE: &str = "2026-07-04";

/// Writes the ledger as the refusal of the current change offers.
fn write_offered_line(change: &Change) {
    let text = change.assert_diff("", 1, &["REFUSED shop/deployment/web"]);
    let offer = text
        .lines()
        .find(|line| line.contains("EMERGENCY line"))
        .unwrap();
    change.write(LEDGER, offer.rsplit_once(": ").unwrap().1);
}

/// The line of `web` has expired, and is older than `maxAgeDays`.
fn create_hotfix() -> Change {
    let change = Change::new("limit: 1\nmaxAgeDays: 30\n");
    change.write_deployment("web.yaml", "web");
    change.add_entry("deployment/web", EXPIRED_DATE);
    change.commit_base();
    change.append_text("web.yaml", "        args: [--fix]\n");
    change
}

#[test]
fn a_hotfix_merges_with_the_offered_line_once_in_30_days() {
    let change = create_hotfix();
    change.replace_text(LEDGER, EXPIRED_DATE, "2026-07-05");
    change.assert_diff(
        "",
        1,
        &[
            "maxAgeDays is 30",
            "expire by 2026-07-04, which makes it an EMERGENCY line",
        ],
    );
    change.run_script("git checkout -q exceptions.txt");
    write_offered_line(&change);
    change.assert_diff("", 0, &["EMERGENCY shop/deployment/web exceptions.txt:1"]);
    change.commit_all(TODAY);

    let renew_on = |date: &str| {
        change.write(LEDGER, format_entry("shop", "deployment/web", date));
        change.run_polexc(&format!("diff main --date {date}"))
    };
    renew_on("2026-07-30")
        .assert_exit_code(1)
        .assert_stderr_contains(&["it had an EMERGENCY line on 2026-07-01"]);
    assert_contains_all(&renew_on("2026-07-31").assert_success(), &["EMERGENCY"]);
}

#[test]
fn a_revert_merges_at_the_limit_but_its_line_cannot_be_extended() {
    for settings in [
        "limit: 0\n",
        "teams: {shop: {namespaces: [shop], limit: 0}}\n",
    ] {
        let change = Change::new(settings);
        change.write_deployment("web.yaml", "web:mistyped");
        change.commit_base();
        change.write_deployment("web.yaml", "web");
        write_offered_line(&change);
        change.assert_diff("", 0, &["EMERGENCY shop/deployment/web@web", "DEBT 0 -> 1"]);
        change.commit_all(TODAY);
        change.replace_text(LEDGER, EMERGENCY_DATE, LIVE_DATE);
        change.assert_diff("", 1, &["extending an EMERGENCY line counts as adding it"]);

        change.run_on_date(
            TODAY,
            "sed -i.old 's/limit: 0/limit: 1/' polexc.yaml; git commit -qm limit polexc.yaml",
        );
        change.assert_diff("", 0, &["RENEWED shop/deployment/web@web"]);
    }
}

#[test]
fn an_emergency_waives_the_limit_for_its_own_line_only() {
    let change = create_hotfix();
    change.replace_text(LEDGER, EXPIRED_DATE, EMERGENCY_DATE);
    change.add_entry("db", "2026-07-20");
    change.assert_diff("", 1, &["exceptions.txt:3: the debt rises from 1 to 2"]);
}

#[test]
fn an_emergency_pattern_does_not_admit_many_new_workloads() {
    let change = Change::new("limit: 0\n");
    change.commit_base();
    change.add_entry("deployment/web-*@web", EMERGENCY_DATE);
    change.write_deployment("web-a.yaml", "web");
    change.assert_diff("", 0, &["EMERGENCY"]);
    change.write_deployment("web-b.yaml", "web");
    change.assert_diff("", 1, &["rises from 0 to 2"]);
}

#[test]
fn a_shallow_clone_that_could_hide_an_emergency_is_an_error() {
    let change = create_hotfix();
    change.write(SETTINGS, "limit: 0\n");
    change.write(LEDGER, EMPTY_LEDGER);
    change.commit_all("2026-06-30");
    change.run_script("git clone -q --depth 1 file://$PWD clone");
    change.write(
        "clone/exceptions.txt",
        format_entry("shop", "db", EMERGENCY_DATE),
    );
    change
        .run_shell(&format!("cd clone; polexc diff main --date {TODAY}"))
        .assert_exit_code(2)
        .assert_stderr_contains(&["git fetch --unshallow"]);
}

#[test]
fn shortening_or_removing_the_line_first_does_not_allow_an_extension() {
    for intermediate_ledger in [
        format_entry("shop", "web", "2026-07-03"),
        EMPTY_LEDGER.to_owned(),
    ] {
        let change = Change::new("limit: 0\n");
        change.commit_base();
        change.write_deployment("web.yaml", "web");
        change.add_entry("web", EMERGENCY_DATE);
        assert!(
            !change
                .assert_diff("", 0, &["EMERGENCY"])
                .contains("WARNING")
        );
        change.commit_all(TODAY);
        change.commit_file(TODAY, LEDGER, intermediate_ledger);
        change.write(LEDGER, format_entry("shop", "web", LIVE_DATE));
        change.assert_diff("", 1, &["counts as adding it"]);
    }
}
