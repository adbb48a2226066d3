//! The dashboard in a browser.

use serde_json::{Value, json};

use super::browser::{Browser, CONTROL, ENTER, TAB};
use crate::support::{
    EMPTY_LEDGER, assert_contains_all, company::serve_company, format_entry, git::Repo,
    lab::serve_lab, wait_until, workdir::Workdir,
};

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn form_filters_the_view_and_markup_is_escaped() {
    const MARKUP: &str = "<img src=x onerror=\"document.title='owned'\"><b>bold</b>";
    let (dir, server) = serve_lab("--limit 5");
    server.set_ledger(
        &dir,
        &dir.read("exceptions.txt").replace("being replaced", MARKUP),
    );
    let browser = Browser::start(&dir);
    let read_totals = || {
        browser.evaluate_script("['exceptions', 'expired', 'due', 'unmanaged', 'debt', 'gate', 'view-gate'].map(id => document.getElementById(id)?.textContent).join()")
    };
    browser.open_url(&server.http.base_url);
    assert_eq!(read_totals(), "3,0,1,2,5,GATE OK,");
    let text = browser.evaluate_script("document.body.innerText");
    assert_contains_all(text.as_str().unwrap(), &[MARKUP]);
    assert_eq!(browser.evaluate_script("document.images.length"), 0);
    assert_eq!(
        browser.evaluate_script("getComputedStyle(document.querySelector('main')).display"),
        "grid"
    );

    browser.fill_field("date", "2026-10-01");
    browser.fill_field("owner", &format!("team-pay{ENTER}"));
    wait_until("the form changes the view", || {
        read_totals() == "3,1,1,2,5,GATE OK,Would fail"
    });
    assert_eq!(
        browser.evaluate_script("document.querySelectorAll('#lines-table tbody tr').length"),
        1
    );
    browser.send_command("/back", json!({}));
    wait_until(
        "navigating back restores today's totals and an empty form",
        || {
            let input_values = browser.evaluate_script(
                "[...document.querySelectorAll('input')].map(it => it.value).join('')",
            );
            read_totals() == "3,0,1,2,5,GATE OK," && input_values == ""
        },
    );
    assert_eq!(
        browser.send_command("/se/log", json!({"type": "browser"})),
        json!([])
    );

    let injected = "(s => (s.textContent = 'window.ran = true', document.body.append(s), window.ran))(document.createElement('script'))";
    assert_eq!(
        browser.evaluate_script(injected),
        Value::Null,
        "the Content-Security-Policy must stop a script"
    );
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn suggested_entry_is_copied_with_its_tabs_by_keyboard_or_mouse() {
    const ENTRY: &str = "polexc-legacy\tdeployment/promo-web@vendor.example/promo\tOWNER\tYYYY-MM-DD\tTICKET\tREASON";
    let (dir, server) = serve_lab("");
    server.set_ledger(&dir, &dir.read("exceptions.txt").replace('|', "\t"));
    let browser = Browser::start(&dir);
    browser.open_url(&format!("{}/#unmanaged-table", server.http.base_url));
    browser.press_keys(&[TAB]);
    browser.press_keys(&[CONTROL, 'c']);
    browser.click_element("[name=q]");
    browser.press_keys(&[CONTROL, 'v']);
    assert_eq!(
        browser.evaluate_script("document.activeElement.value"),
        ENTRY
    );
    browser.click_element("textarea");
    assert_eq!(browser.evaluate_script("getSelection().toString()"), ENTRY);
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn large_dashboard_is_keyboard_navigable_and_fits_mobile_viewports() {
    let (dir, server) = serve_company();
    let browser = Browser::start(&dir);
    browser.open_url(&server.http.base_url);
    let reaches_link = (0..20).any(|_| {
        browser.press_keys(&[TAB]);
        browser.evaluate_script("document.activeElement.hash") == "#namespaces-table"
    });
    assert!(reaches_link);
    browser.press_keys(&[ENTER]);
    browser.press_keys(&[TAB]);
    assert_eq!(
        browser.evaluate_script("document.activeElement.closest('section').id"),
        "namespaces-table"
    );

    for width in [360, 390, 840] {
        browser.set_screen_width(width);
        assert_eq!(browser.count_overflows(), 0, "at {width} px");
        assert_eq!(browser.count_label_collisions(), 0, "at {width} px");
    }
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn search_and_pager_open_at_their_table_on_a_phone() {
    let (dir, server) = serve_company();
    let browser = Browser::start(&dir);
    browser.set_screen_width(390);
    let wait_for_table = |query: &str, table: &str| {
        let script = format!(
            "location.search.includes('{query}') && (top => top >= 0 && top < innerHeight) \
             (document.querySelector('#{table}-table tbody')?.getBoundingClientRect().top)"
        );
        wait_until(&format!("{query} shows the first row of {table}"), || {
            browser.evaluate_script(&script) == true
        });
    };
    browser.open_url(&server.http.base_url);
    let min_height = "Math.min(...[...document.querySelectorAll('input, button, nav a, .pager a')].map(it => it.offsetHeight))";
    assert_eq!(browser.evaluate_script(min_height), 44);
    browser.fill_field("q", &format!("ns-7/old-7{ENTER}"));
    wait_for_table("q=ns-7", "lines");

    browser.open_url(&server.http.base_url);
    browser.click_element("#unmanaged-table .pager a");
    wait_for_table("table=unmanaged", "unmanaged");
    browser.click_element("a[href*='page=2']");
    wait_for_table("page=2", "unmanaged");
    browser.fill_field("q", &format!("ns-0/{ENTER}"));
    wait_for_table("q=ns-0", "unmanaged");
    assert_eq!(
        browser.read_texts("section[id$=-table] h2"),
        ["Unmanaged violations"]
    );
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn submitting_an_unchanged_form_reloads_the_figures() {
    let (dir, server) = serve_lab("");
    let browser = Browser::start(&dir);
    browser.open_url(&format!(
        "{}/?q=&namespace=&team=&owner=&date=&limit=#results",
        server.http.base_url
    ));
    assert_eq!(browser.read_texts("#exceptions"), ["3"]);
    server.set_ledger(&dir, EMPTY_LEDGER);
    browser.click_element("button");
    wait_until("the page has the new ledger", || {
        browser.read_texts("#exceptions") == ["0"]
    });
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_click_selects_a_suggested_line_on_the_saved_page() {
    let dir = Workdir::with_lab();
    let report = dir.run_polexc("debt --from cluster.yaml --date 2026-09-01 --format html");
    dir.write("debt.html", report.assert_success());
    let browser = Browser::start(&dir);
    browser.open_url(&format!("file://{}", dir.path("debt.html").display()));
    browser.click_element("textarea");
    assert_eq!(
        browser.evaluate_script("getSelection().toString()"),
        browser.read_texts("textarea")[0]
    );
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn history_page_ranks_renewals_and_fits_mobile_viewports() {
    const MONTH_COUNT: usize = 36;
    let repo = Repo::new();
    let old_lines: String = (0..1000)
        .map(|index| format_entry("shop", &format!("old-{index}"), "2030-01-01"))
        .collect();
    for index in 0..MONTH_COUNT {
        let (year, month) = (2023 + index / 12, 1 + index % 12);
        let renewed_line = format_entry("shop", "renewed", &format!("{}-{month:02}-01", year + 1));
        let ledger = old_lines.clone() + if index > 0 { &renewed_line } else { "" };
        repo.commit_file(&format!("{year}-{month:02}-01"), "exceptions.txt", ledger);
    }
    let report = repo.run_polexc("history --date 2025-12-31 --details --format html");
    repo.write("history.html", report.assert_success());
    let browser = Browser::start(&repo);
    browser.open_url(&format!("file://{}", repo.path("history.html").display()));
    assert_eq!(
        browser.read_texts("#renewed-table :is(.lead, [data-label=Renewals])"),
        ["shop/renewed", "34"]
    );
    browser.click_element("#months-table summary");
    assert_eq!(browser.read_texts("#months-table .lead").len(), MONTH_COUNT);
    for width in [320, 390, 840, 1280] {
        browser.set_screen_width(width);
        assert_eq!(browser.count_overflows(), 0, "at {width} px");
        assert_eq!(browser.count_label_collisions(), 0, "at {width} px");
    }
}
