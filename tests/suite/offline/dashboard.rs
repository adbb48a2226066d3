//! The dashboard's HTML. What needs a browser is in `system`.

use std::collections::BTreeSet;

use polexc::workload::kind::BuiltInKind;

use crate::support::{
    EMPTY_LEDGER, assert_contains_all,
    company::{NS_0_VIOLATION_COUNT, serve_company},
    format_active_entry, format_entry,
    lab::serve_lab,
    objects::*,
    server::Server,
    workdir::Workdir,
};

const PASSING_GATE_CLASS: &str = "class=\"gate OK\"";

fn get_page(server: &Server, query: &str) -> String {
    server.http.get(&format!("/{query}")).assert_status(200)
}

/// The first cell of each row of a table, without its markup.
fn parse_rows(page: &str, table: &str) -> Vec<String> {
    let Some((_, rest)) = page.split_once(&format!("id=\"{table}-table\"")) else {
        return Vec::new();
    };
    let section = rest.split("</section>").next().unwrap();
    let strip_markup = |cell: &str| {
        let cell = cell.split("</td>").next().unwrap();
        let name = cell.split("<br>").next().unwrap();
        name.split('<')
            .filter_map(|part| Some(part.split_once('>')?.1))
            .collect()
    };
    section
        .split("<td class=\"lead\"")
        .skip(1)
        .map(strip_markup)
        .collect()
}

/// The URL of the first link with this text.
fn find_link(page: &str, text: &str) -> Option<String> {
    let (before, _) = page.split_once(&format!("\">{text}</a>"))?;
    Some(before.rsplit_once("href=\"")?.1.replace("&#38;", "&"))
}

fn start_server(ledger: &str, objects: &[serde_json::Value], arguments: &str) -> (Workdir, Server) {
    let dir = Workdir::new();
    dir.write("exceptions.txt", ledger);
    dir.write("all.yaml", format_yaml_stream(objects));
    let server = Server::start(&dir, &format!("--from all.yaml {arguments}"));
    (dir, server)
}

#[test]
fn pagination_reaches_every_row() {
    let (_dir, server) = serve_company();
    let namespace_page = get_page(&server, &find_link(&get_page(&server, ""), "ns-0").unwrap());
    let mut next = find_link(&namespace_page, "Show more");
    let mut seen_rows = BTreeSet::new();
    while let Some(address) = next {
        let html = get_page(&server, &address);
        seen_rows.extend(parse_rows(&html, "unmanaged"));
        next = find_link(&html, "Next");
    }
    assert_eq!(seen_rows.len(), NS_0_VIOLATION_COUNT);
}

#[test]
fn the_printable_page_and_the_html_report_have_every_row() {
    let (dir, server) = serve_company();
    let printable = get_page(
        &server,
        &find_link(&get_page(&server, ""), "Every row, for printing").unwrap(),
    );
    let report = dir
        .run_polexc("debt --from all.yaml --format html")
        .assert_exit_code(1)
        .stdout;
    for html in [&printable, &report] {
        let tables = [
            "lines",
            "unmanaged",
            "exempt",
            "namespaces",
            "owners",
            "teams",
        ];
        assert_eq!(
            tables.map(|table| parse_rows(html, table).len()),
            [1000, 1000, 1000, 300, 40, 40]
        );
    }
    assert!(!report.contains("href=\"?") && !report.contains("<form"));
}

#[test]
fn search_filters_the_rows() {
    let (_dir, server) = serve_company();
    let search_rows = |query, table| parse_rows(&get_page(&server, query), table);
    assert_eq!(
        search_rows("?q=NEW-999", "unmanaged"),
        ["ns-103/deployment/new-999"]
    );
    assert_eq!(
        search_rows("?q=legacy-999+vendor", "exempt"),
        ["ns-99/deployment/old-999"]
    );
    assert_eq!(search_rows("?q=ops-999", "lines"), ["ns-99/old-999"]);
    assert_contains_all(
        &get_page(&server, "?q=absent"),
        &["No row matches", "GATE FAIL"],
    );
}

#[test]
fn owner_and_team_filter_the_rows() {
    let (_dir, server) = serve_company();
    let owner_page = get_page(&server, "?owner=Team-7&page=all");
    let team_page = get_page(&server, "?team=team-7&page=all");
    for table in ["lines", "unmanaged"] {
        assert!((20..40).contains(&parse_rows(&owner_page, table).len()));
        assert_eq!(
            parse_rows(&owner_page, table),
            parse_rows(&team_page, table)
        );
    }
    assert_eq!(
        find_link(&owner_page, "ns-47").unwrap(),
        "?owner=Team-7&namespace=ns-47"
    );
    assert_eq!(find_link(&owner_page, "Clear all filters").unwrap(), "?");
    assert_contains_all(&team_page, &["GATE FAIL", "Would fail", "limit 60"]);
    assert_eq!(
        parse_rows(&get_page(&server, ""), "teams")[0],
        "team-0 over its limit"
    );
}

#[test]
fn a_filtered_page_never_shows_a_passing_gate() {
    let (dir, failing) = serve_lab("--limit 4");
    for query in [
        "?namespace=polexc-legacy",
        "?owner=team-report",
        "?limit=9",
        "?date=2020-01-01&limit=9",
    ] {
        let html = get_page(&failing, query);
        assert_contains_all(&html, &["id=\"gate\">GATE FAIL"]);
        assert!(
            !html.contains(PASSING_GATE_CLASS) && !html.contains("GATE OK"),
            "{query}"
        );
    }
    assert!(!get_page(&failing, "?namespace=polexc-legacy").contains("Would pass"));
    assert_contains_all(&get_page(&failing, "?limit=9"), &["Would pass"]);
    let arguments = "debt --from cluster.yaml --date 2026-09-01 --format html";
    assert_contains_all(
        &dir.run_polexc(arguments).assert_success(),
        &[PASSING_GATE_CLASS],
    );
    assert!(
        !dir.run_polexc(&format!("{arguments} -n polexc-legacy"))
            .assert_success()
            .contains(PASSING_GATE_CLASS)
    );
}

#[test]
fn links_omit_defaults_and_a_custom_date_shows_a_notice() {
    let (_dir, server) = serve_lab("--limit 5");
    let today = get_page(&server, "");
    assert_contains_all(&today, &[PASSING_GATE_CLASS]);
    assert!(
        ["date=", "limit=", "Not today"]
            .iter()
            .all(|text| !today.contains(text))
    );
    let later = get_page(&server, "?date=2026-10-01&owner=team-pay");
    assert_contains_all(&later, &["Not today", "Would fail"]);
    assert_eq!(
        find_link(&later, "Back to today").unwrap(),
        "?owner=team-pay"
    );
}

#[test]
fn an_unmatched_or_unknown_parameter_keeps_the_form() {
    let (_dir, server) = serve_lab("");
    assert_contains_all(
        &get_page(&server, "?owner=team-pya"),
        &[
            "no ledger line has the owner",
            "team-billing, team-pay",
            "value=\"team-pya\"",
        ],
    );
    assert_contains_all(
        &get_page(&server, "?namespace=polexc-pay,"),
        &["value=\"polexc-pay,\"", "pay-batch"],
    );
    assert_contains_all(
        &get_page(&server, "?utm_source=mail"),
        &["id=\"gate\"", "ignored in the address"],
    );
}

#[test]
fn an_invalid_parameter_is_a_400_that_keeps_the_form() {
    let (_dir, server) = serve_lab("");
    for (name, value) in [
        ("date", "soon"),
        ("limit", "-1"),
        ("namespace", "typo"),
        ("team", "typo"),
        ("table", "typo"),
        ("page", "0"),
    ] {
        let html = server
            .http
            .get(&format!("/?q=%22%3E%3Cb%3E&{name}={value}"))
            .assert_status(400);
        let (_, alert) = html.split_once("role=\"alert\"").unwrap();
        assert_contains_all(alert, &[name, value]);
        assert_contains_all(&html, &["value=\"&#34;&#62;&#60;b&#62;\""]);
        assert!(!html.contains("GATE"));
    }
}

#[test]
fn the_owner_filter_is_case_insensitive_and_includes_unmanaged_workloads() {
    let ledger = format_active_entry("shop", "a")
        + &format_active_entry("shop", "b").replace("team-a", "Team-A");
    let objects = ["shop", "pay"].map(|namespace| build_deployment(namespace, "web", "app"));
    let (_dir, server) = start_server(&ledger, &objects, "");
    assert_eq!(parse_rows(&get_page(&server, ""), "owners"), ["team-a"]);
    let owned = get_page(&server, "?owner=TEAM-A");
    assert_eq!(parse_rows(&owned, "lines").len(), 2);
    assert_eq!(parse_rows(&owned, "unmanaged"), ["shop/deployment/web"]);
}

#[test]
fn the_suggested_line_replaces_the_existing_line() {
    let ledger = format_active_entry("shop", "deployment/web@app").replace('|', "\t");
    let web = build_workload(BuiltInKind::DEPLOYMENT, "shop", "web", &["app", "proxy"]);
    let (dir, server) = start_server(&ledger, &[web], "");
    let html = get_page(&server, "");
    let (_, advice) = html.split_once("in place of line 1<textarea").unwrap();
    let suggested = advice.split(['>', '<']).nth(1).unwrap();
    assert!(suggested.starts_with("shop\tdeployment/web@app+proxy\t"));
    let filled = suggested
        .replace("YYYY-MM-DD", "2999-01-01")
        .replace("REASON", "no fixed tag yet");
    server.set_ledger(&dir, &filled);
    assert_contains_all(&get_page(&server, ""), &["id=\"unmanaged\">0<"]);
}

#[test]
fn remediation_depends_on_the_server_mode() {
    let objects = [
        build_deployment("shop", "web", "app"),
        build_deployment("shop", "fixed", "app:1"),
    ];
    let (_dir, manifests) =
        start_server(&format_entry("shop", "fixed", "2999-01-01"), &objects, "");
    let html = get_page(&manifests, "");
    assert_eq!(parse_rows(&html, "unused"), ["shop/fixed"]);
    assert!(!html.contains("--unused") && !html.contains("no Pod has started"));
    let (_dir, labels) = start_server(EMPTY_LEDGER, &objects, "--labels-only");
    let html = get_page(&labels, "");
    assert_contains_all(&html, &["Pin the container c0"]);
    assert!(!html.contains("ledger line") && !html.contains("GATE"));
}

#[test]
fn pins_mixed_builds_and_running_thaws_are_shown() {
    let other = DIGEST.replace('0', "f");
    let build_stateful_set =
        |name| build_workload(BuiltInKind::STATEFUL_SET, "shop", name, &["app"]);
    let objects = [
        with_thaw(build_stateful_set("cart"), 2, "INC-7"),
        build_running_pod("shop", "cart", 0, "app", DIGEST),
        with_thaw(build_stateful_set("web"), -2, "INC-6"),
        build_running_pod("shop", "web", 0, "app", DIGEST),
        build_running_pod("shop", "web", 1, "app", &other),
    ];
    let (_dir, server) = start_server(EMPTY_LEDGER, &objects, "");
    let cart = get_page(&server, "?q=cart");
    let pin = cart.find(&format!(">app:latest@{DIGEST}<")).unwrap();
    assert!(pin < cart.find("shop|statefulset/cart@app|").unwrap());
    let html = get_page(&server, "");
    assert_eq!(parse_rows(&html, "thawed"), ["shop/statefulset/cart"]);
    assert_eq!(parse_rows(&html, "mixed"), ["shop/statefulset/web"]);
    assert_contains_all(
        &html,
        &[
            "INC-7",
            &format!("{other} (1 Pod)"),
            &format!(">app:latest@{other}<"),
        ],
    );
}

#[test]
fn search_matches_abbreviated_ids_states_and_the_ticket_of_an_exempt_row() {
    let ledger = format_entry("shop", "deployment/cart@app", "2026-09-10")
        .replace("OPS-1", "OPS-7")
        + &format_entry("shop", "web", "2026-08-01")
        + &format_active_entry("bank", "cart");
    let objects = [("shop", "cart"), ("shop", "web")]
        .map(|(namespace, name)| build_deployment(namespace, name, "app"));
    let (_dir, server) = start_server(&ledger, &objects, "--date 2026-09-01");
    let cart_line = "shop/deployment/cart@app";
    let cases: [(&str, &[&str], &[&str]); 5] = [
        ("shop/cart", &[cart_line], &["shop/deployment/cart"]),
        (
            "deploy/cart",
            &[cart_line, "bank/cart"],
            &["shop/deployment/cart"],
        ),
        ("ops-7", &[cart_line], &["shop/deployment/cart"]),
        ("due", &[cart_line], &["shop/deployment/cart"]),
        ("expired", &["shop/web"], &["shop/deployment/web"]),
    ];
    for (word, lines, exempt) in cases {
        let html = get_page(&server, &format!("?q={word}"));
        assert_eq!(parse_rows(&html, "lines"), lines, "{word}");
        assert_eq!(parse_rows(&html, "exempt"), exempt, "{word}");
    }
}

#[test]
fn the_gate_links_to_the_expired_lines_that_it_does_not_list() {
    let (dir, server) = serve_company();
    let filtered = get_page(&server, "?q=absent&owner=team-39");
    assert_contains_all(
        &filtered,
        &[
            "10 lines expired: ",
            "ns-2/old-2 (owner team-2)</span> and <a",
        ],
    );
    let html = get_page(&server, &find_link(&filtered, "7 more").unwrap());
    assert_eq!(html.matches(">EXPIRED</span>").count(), 10);
    let report = dir.run_polexc("debt --from all.yaml --date 2026-09-01 --format html");
    assert_eq!(find_link(&report.stdout, "7 more").unwrap(), "#lines-table");
}

#[test]
fn a_filter_chip_has_the_label_of_its_input_and_keeps_the_table() {
    let (_dir, server) = serve_lab("");
    let html = get_page(&server, "?q=pay&table=exempt");
    assert_contains_all(
        &html,
        &["href=\"?table=exempt\" title=\"Remove this filter\">Search: pay ×"],
    );
}

#[test]
fn a_repeated_parameter_is_a_400_that_names_it() {
    let (_dir, server) = serve_lab("");
    for (path, name) in [
        ("/?utm=1&utm=2&q=a&q=b", "q"),
        ("/debt?limit=1&limit=9", "limit"),
    ] {
        let body = server.http.get(path).assert_status(400);
        assert_contains_all(
            &body,
            &[&format!("parameter {name}: given 2 times; give it once")],
        );
    }
}
