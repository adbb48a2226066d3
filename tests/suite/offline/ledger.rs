//! The ledger and scope parsers.

use indoc::{formatdoc, indoc};
use polexc::{
    ledger::{Ledger, date::parse_date, entry::ExpiryState, scope::Scope},
    workload::namespace::{Mode, build_exempt_label, sanitize_label_value},
};

use super::snapshot::{assert_text, format_cases};
use crate::support::{encode_utf16, format_active_entry, format_entry};

const CLEAN: &str = indoc! {r#"
    shop|cart|team-a|2026-10-02|#412|vendor ships "latest", only
    ci|pod/run-*@a.example/b|ci|2027-01-20|T-2|ベンダー
"#};
const HEADER: &str = "namespace|workload|owner|expires|ticket|reason\n";

fn parse_entries(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let ledger = Ledger::parse("f", bytes.as_ref()).unwrap_or_else(|problems| panic!("{problems}"));
    ledger
        .entries()
        .iter()
        .map(|it| format!("{} {} {}", it.format_summary(), it.expires, it.reason))
        .collect()
}

/// Formats each input with its parse error.
#[track_caller]
fn format_parse_errors(inputs: &[impl AsRef<[u8]>]) -> String {
    format_cases(inputs.iter().map(|input| {
        let error = Ledger::parse("f", input.as_ref()).unwrap_err();
        (input.as_ref().escape_ascii(), error.to_string())
    }))
}

#[track_caller]
fn assert_equivalent_to_clean(inputs: &[impl AsRef<[u8]>]) {
    let expected = parse_entries(CLEAN);
    assert_eq!(expected.len(), 2);
    for input in inputs {
        assert_eq!(
            parse_entries(input),
            expected,
            "{}",
            input.as_ref().escape_ascii()
        );
    }
}

#[test]
fn encodings_and_line_endings_are_equivalent() {
    assert_equivalent_to_clean(&[
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
    ]);
    assert_equivalent_to_clean(&[
        encode_utf16(CLEAN, u16::to_le_bytes),
        encode_utf16(CLEAN, u16::to_be_bytes),
    ]);
}

#[test]
fn separators_padding_and_letter_case_are_equivalent() {
    assert_equivalent_to_clean(&[
        CLEAN.replace('|', "\t| \u{a0}"),
        CLEAN.replace("shop|cart", "Shop|CART"),
        CLEAN.replace('|', ";"),
        CLEAN.replace('|', "\t"),
        format!("{HEADER}{CLEAN}").replace('|', "||"),
    ]);
}

#[test]
fn unambiguous_date_formats_are_equivalent() {
    let replace_dates = |first, second| {
        CLEAN
            .replace("2026-10-02", first)
            .replace("2027-01-20", second)
    };
    assert_equivalent_to_clean(&[
        replace_dates("2026.10.2 00:00:00", "20-Jan-2027"),
        replace_dates("2026-10-02T00:00:00.000Z", "2027/01/20 12:00:00 AM"),
    ]);
}

#[test]
fn titles_headers_and_column_orders_are_equivalent() {
    let titled = formatdoc! {"
        Image exceptions, 2026

        Namespace|Workload|Owner|Expiry date|Ticket|Reason
        |||||
          # a note
        {CLEAN}"};
    let reordered = indoc! {r#"
        workload|namespace|ticket|expires|owner|reason
        cart|shop|#412|2026-10-02|team-a|vendor ships "latest", only
        pod/run-*@a.example/b|ci|T-2|2027-01-20|ci|ベンダー"#};
    assert_equivalent_to_clean(&[&titled, reordered]);
}

#[test]
fn a_markdown_table_is_equivalent() {
    let rows: String = CLEAN
        .lines()
        .map(|row| format!("| {} |\n", row.replace('|', " | ")))
        .collect();
    assert_equivalent_to_clean(&[formatdoc! {"
        | Namespace | Workload | Owner | Expires | Ticket | Reason |
        |---|:--|---|---|--:|---|
        {rows}"}]);
}

#[test]
fn a_spreadsheet_csv_export_is_equivalent() {
    let csv = indoc! {r##"
        Exceptions,,,,,
        namespace,workload,owner,expires,ticket,reason
        "# a, b",,,,,
        shop,cart,team-a,2026/10/2,#412,"vendor ships ""latest"",<LF>only"
        ,,,,,
        ci,pod/run-*@a.example/b,ci,"January 20, 2027",T-2,ベンダー,,
    "##};
    assert_equivalent_to_clean(&[csv.replace('\n', "\r\n").replace("<LF>", "\n")]);
}

#[test]
fn ambiguous_and_invalid_dates_are_rejected() {
    let dates = [
        "03/04/2027",
        "27-03-04",
        "never",
        "2027-02-30",
        "March 2027",
        "2027-02-03 17:00",
    ];
    assert_text!(format_parse_errors(
        &dates.map(|date| format_entry("a", "b", date))
    ));
}

#[test]
fn extra_and_full_width_separators_are_rejected() {
    assert_text!(format_parse_errors(&[
        "a|b|c|2027-01-01|T|one|two",
        "a｜b｜c｜2027-01-01｜T｜reason"
    ]));
}

#[test]
fn latin1_and_utf16_without_a_byte_order_mark_are_rejected() {
    let latin1 = b"# fine\na|b|c|2027-01-01|T|caf\xe9 noir".as_slice();
    assert_text!(format_parse_errors(&[
        latin1,
        &encode_utf16(CLEAN, u16::to_le_bytes)[2..]
    ]));
}

#[test]
fn a_line_that_might_be_an_entry_is_not_skipped_as_a_title() {
    assert_text!(format_parse_errors(&[
        format!("a|b|c|2027-01-01|T\n{HEADER}"),
        format!("a b c 2027-01-01 T reason\n{HEADER}"),
        format!("a,b,c,2027-01-01,T\n{HEADER}"),
        format!("{HEADER}A title below the header\n"),
        format!("A title with no header\n{CLEAN}"),
    ]));
}

#[test]
fn a_header_with_the_ticket_column_first_is_rejected() {
    assert_text!(format_parse_errors(&[indoc! {"
        ticket|namespace|workload|owner|expires|reason
        #4|a|b|c|2020-01-01|reason"}]));
}

#[test]
fn an_unclosed_csv_quote_is_rejected() {
    let in_field = indoc! {r#"
        a,b,c,2027-01-01,T,"open
        d,e,f,2027-01-01,T,next entry
    "#};
    let in_comment = indoc! {r#"
        a,b,c,2027-01-01,T,fine
        # a,"comment
        d,e,f,2027-01-01,T,next entry
    "#};
    assert_text!(format_parse_errors(&[in_field, in_comment]));
}

#[test]
fn an_entry_before_or_similar_to_a_header_is_parsed() {
    assert_eq!(
        parse_entries(format_active_entry("a", "b") + HEADER).len(),
        1
    );
    assert_eq!(
        parse_entries("namespace-tools|workload-api|owner|2027-01-01|ticket|reason").len(),
        1
    );
}

#[test]
fn every_invalid_line_is_reported_with_its_number() {
    let workloads = [
        "web",
        "web_1",
        "*",
        "run-*",
        "pod/run-*",
        "web2@nginx:latest",
        "Web@nginx",
        "deploy/x",
        "deployments/X",
    ];
    let text = workloads
        .map(|workload| format_active_entry("shop", workload))
        .concat()
        + "\r\n\r\nshop|y||2027-01-01|T|reason\nshop|z|o|2027-01-01|T|abc";
    let problems = Ledger::parse("f", text.as_bytes()).unwrap_err();
    assert_eq!(
        problems
            .0
            .iter()
            .map(|it| it.line.unwrap())
            .collect::<Vec<_>>(),
        [2, 3, 4, 5, 6, 7, 9, 12, 13]
    );
    assert_text!(problems.to_string());
}

#[test]
fn a_line_is_due_for_thirty_days_and_live_through_its_last() {
    let ledger = Ledger::parse("f", format_entry("a", "b", "2026-10-31").as_bytes()).unwrap();
    let states = ["2026-09-30", "2026-10-01", "2026-10-31", "2026-11-01"]
        .map(|day| ledger.entries()[0].get_state(parse_date(day).unwrap()));
    assert_eq!(
        states,
        [
            ExpiryState::Ok,
            ExpiryState::Due,
            ExpiryState::Due,
            ExpiryState::Expired
        ]
    );
}

#[test]
fn labels_keep_their_stored_form() {
    assert_eq!(
        build_exempt_label(&"a".repeat(56)),
        format!("polexc.io/exempt-{}", "a".repeat(56))
    );
    assert_eq!(
        build_exempt_label(&"a".repeat(57)),
        format!("polexc.io/exempt-{}-f13b2d72", "a".repeat(47))
    );
    assert_eq!(
        ["OPS-1", "#123", "a b/c!"].map(sanitize_label_value),
        ["OPS-1", "123", "a-b-c"]
    );
}

#[test]
fn scope_file_formats_are_equivalent() {
    let clean = Scope::parse("f", b"shop on\nci\n").unwrap();
    let entries = clean
        .entries()
        .iter()
        .map(|entry| (entry.namespaces.as_exact().unwrap(), entry.mode));
    assert_eq!(
        entries.collect::<Vec<_>>(),
        [("shop", Some(Mode::On)), ("ci", None)]
    );
    let inputs = [
        "\u{feff}# note\r\n Shop\tON \r\n\r\nci # builds",
        indoc! {r#"
            Our namespaces for 2026
            Namespace,Mode
            "shop",on
            ,
            ci,
        "#},
        indoc! {"
            | namespace | mode |
            |---|---|
            | shop | on |
            | ci | |
            | ci | |
        "},
    ];
    for text in inputs {
        assert_eq!(Scope::parse("f", text.as_bytes()).unwrap(), clean, "{text}");
    }
    assert_eq!(
        Scope::parse("f", &encode_utf16("shop on\nci\n", u16::to_le_bytes)).unwrap(),
        clean
    );
}

#[test]
fn an_invalid_scope_is_rejected() {
    let inputs = [
        "# none\n",
        "a\nb strict\n",
        "a on\na off",
        "a strict\nnamespace mode\nb",
    ];
    assert_text!(format_cases(inputs.map(|text| {
        let error = Scope::parse("f", text.as_bytes()).unwrap_err();
        (text.escape_debug(), error.to_string())
    })));
}
