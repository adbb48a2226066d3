use super::*;
use crate::{git::log::CommitSummary, ledger::comparison::tests::parse_entries};

/// Commits each ledger on its date.
pub fn build_history(ledgers: &[(&str, &str)]) -> LedgerHistory {
    let mut history = LedgerHistory::default();
    let mut previous = Vec::new();
    for (date, ledger) in ledgers {
        let entries = parse_entries(ledger);
        history.record_change(LedgerChange {
            commit: Some(CommitSummary::default().into()),
            removed: subtract_entries(&previous, &entries),
            added: subtract_entries(&entries, &previous),
            ..LedgerChange::from_date(parse_date(date))
        });
        previous = entries;
    }
    history
}

fn parse_date(text: &str) -> NaiveDate {
    text.parse().unwrap()
}

fn get_age(history: &LedgerHistory, entry: &str, today: &str) -> Age {
    history.get_age(&parse_entries(entry)[0], parse_date(today))
}

#[test]
fn age_of_a_removed_entry_is_inherited_for_90_days() {
    for entry in ["a|job/w*@y 2027-01-01", "a|job/renamed@x 2027-01-01"] {
        for (today, expected) in [("2026-05-30", "2026-01-01"), ("2026-05-31", "2026-05-31")] {
            let history = build_history(&[
                ("2026-01-01", "a|web@x 2026-06-01"),
                ("2026-03-01", ""),
                (today, entry),
            ]);
            let first_day = get_age(&history, entry, today).first_day;
            assert_eq!(first_day, parse_date(expected), "{entry}");
        }
    }
}

#[test]
fn age_passes_only_to_a_replacement_for_the_same_namespace_and_repository() {
    for (ledger, is_inherited) in [
        ("a|new@x 2027-01-01", true),
        ("eu/a|new@z+y 2027-01-01", true),
        ("a*|job/new@x 2027-01-01", true),
        ("a|new 2027-01-01", true),
        ("a|new@z 2027-01-01", false),
        ("b|new@x 2027-01-01", false),
        ("a|new@x 2027-01-01, a|web@x+y 2026-06-01", false),
        ("a|new@x 2027-01-01, a|job/web@x 2026-07-01", false),
    ] {
        let mut history = build_history(&[("2026-01-01", "a|web@x+y 2026-06-01")]);
        history.record_working_tree(&parse_entries(ledger), parse_date("2026-03-01"));
        let first_day = get_age(&history, ledger, "2026-03-01").first_day;
        assert_eq!(
            first_day == parse_date("2026-01-01"),
            is_inherited,
            "{ledger}"
        );
    }
}

#[test]
fn retirement_does_not_age_an_existing_entry_or_a_later_one_without_a_repository() {
    let history = build_history(&[
        ("2026-01-01", "a|old@x 2026-06-01"),
        ("2026-02-01", "a|old@x 2026-06-01, a|web@x 2026-06-01"),
        ("2026-03-01", "a|web@x 2026-07-01"),
        ("2026-03-02", "a|web@x 2026-07-01, a|new 2026-07-01"),
    ]);
    let first_days = ["a|web@x 2026-07-01", "a|new 2026-07-01"]
        .map(|entry| get_age(&history, entry, "2026-04-01").first_day);
    assert_eq!(first_days, ["2026-02-01", "2026-03-02"].map(parse_date));
}

#[test]
fn only_a_later_date_is_a_renewal() {
    let ledgers = [
        ("2026-01-01", "a|web 2026-06-01"),
        ("2026-02-01", "a|web@x 2026-05-01"),
        ("2026-03-01", "a|job/web@x 2026-09-01"),
    ];
    let age = get_age(&build_history(&ledgers), ledgers[2].1, "2026-04-01");
    assert_eq!(age.renewed_on, [parse_date("2026-03-01")]);
}

#[test]
fn only_ages_near_a_gap_may_be_older() {
    let mut history = build_history(&[("2026-01-01", "a|web 2026-06-01")]);
    history.gap = Some(HistoryGap {
        date: parse_date("2026-01-01"),
        cause: String::new(),
        remediation: String::new(),
    });
    assert!(get_age(&history, "a|web 2027-01-01", "2026-12-01").may_be_older);
    assert!(get_age(&history, "a|new 2027-01-01", "2026-02-01").may_be_older);
    assert!(!get_age(&history, "a|new 2027-01-01", "2026-12-01").may_be_older);
}

#[test]
fn last_emergency_survives_removal_and_renaming_and_excludes_the_working_tree() {
    let expected = Emergency {
        date: parse_date("2026-03-10"),
        expires: parse_date("2026-03-13"),
    };
    for (ledger, expected) in [
        ("a|web@x 2026-03-22", Some(expected)),
        ("a|job/w*@y 2026-03-22", Some(expected)),
        ("a|renamed@x 2026-03-22", Some(expected)),
        ("a|other@y 2026-03-22", None),
    ] {
        let mut history = build_history(&[
            ("2026-01-01", "a|web@x 2026-01-02"),
            ("2026-03-10", "a|web@x 2026-03-13"),
            ("2026-03-12", "a|web@x 2026-03-16"),
            ("2026-03-17", ""),
        ]);
        let entries = parse_entries(ledger);
        history.record_working_tree(&entries, parse_date("2026-03-20"));
        assert_eq!(
            history.find_last_emergency(&entries[0]),
            expected,
            "{ledger}"
        );
    }
}

#[test]
fn shortened_narrowed_or_expired_entry_is_no_emergency() {
    let history = build_history(&[
        ("2026-01-01", "a|web 2026-06-01, a|db 2025-12-31"),
        ("2026-03-10", "a|web 2026-03-12"),
        ("2026-03-11", "a|job/web@x 2026-03-12"),
    ]);
    for entry in parse_entries("a|web 2026-04-01, a|db 2026-04-01") {
        assert_eq!(history.find_last_emergency(&entry), None);
    }
}
