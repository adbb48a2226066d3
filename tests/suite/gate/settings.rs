//! A change cannot loosen its own gate.

use super::*;

const BASE_HINT: &str = "base's settings and scope apply too";

#[test]
fn a_setting_that_hides_a_new_violation_needs_its_own_change() {
    let clusters = "clusters: {prod: {from: [apps, other]}}\n";
    for (old_settings, new_settings, scope) in [
        ("", "manifests: {exclude: [web.yaml]}\n", "* on"),
        ("", "excludeNamespaces: [shop]\n", "* on"),
        ("floatingTags: [main]\n", "", "* on"),
        ("", "", "* on\nshop off"),
        ("", "", "* on\nshop warn"),
        ("", "clusters: {prod: {from: [other]}}\n", "* on"),
        (clusters, "clusters: {prod: {from: [other]}}\n", "* on"),
    ] {
        let change = Change::new(&format!("scopePath: scope.txt\n{old_settings}"));
        change.write("scope.txt", "* on");
        change.write_deployment("apps/api.yaml", "api:1");
        change.write_deployment("other/db.yaml", "db:1");
        change.commit_base();
        change.write(SETTINGS, format!("scopePath: scope.txt\n{new_settings}"));
        change.write("scope.txt", scope);
        change.assert_diff("", 0, &["SETTING"]);

        let tag = if old_settings.contains("main") {
            "main"
        } else {
            "latest"
        };
        change.write_deployment("apps/web.yaml", &format!("web:{tag}"));
        change.assert_diff("", 1, &["shop/deployment/web apps/web.yaml:9", BASE_HINT]);

        change.run_on_date(TODAY, "git commit -qam settings");
        change.assert_diff("", 0, &["GATE OK"]);
    }
}

#[test]
fn an_exclusion_does_not_excuse_a_file_that_the_same_change_breaks() {
    let change = Change::new("");
    change.write_deployment("web.yaml", "web:1");
    change.commit_base();
    change.append_text("web.yaml", "oops: [\n");
    change.write(SETTINGS, "manifests: {exclude: [web.yaml]}\n");
    change.assert_diff("", 2, &["web.yaml:", BASE_HINT, "GATE FAIL"]);
}

#[test]
fn renaming_a_team_does_not_escape_its_limit() {
    let change = Change::new("teams: {shop: {namespaces: [shop, 'pr-shop-*'], limit: 2}}\n");
    change.run_script("rm exceptions.txt");
    let entries =
        format_entry("shop", "web", LIVE_DATE) + &format_entry("pr-*", "pod/ci@ci", LIVE_DATE);
    change.write("exceptions/shop.txt", entries);
    change.write_deployment("web.yaml", "web");
    change.commit_base();
    change.run_script("mv exceptions/shop.txt exceptions/store.txt");
    change.write(
        SETTINGS,
        "teams: {store: {namespaces: [shop, 'pr-shop-*'], limit: 9}}\n",
    );
    change.assert_diff("", 0, &["DEBT 2 -> 2"]);
    change.append_text(
        "exceptions/store.txt",
        &format_entry("shop", "db", LIVE_DATE),
    );
    change.assert_diff(
        "",
        1,
        &["team shop rises from 2 to 3, above the limit of 2"],
    );
}

#[test]
fn a_lowered_limit_applies_to_its_own_change() {
    let change = Change::new("limit: 5\n");
    change.write_deployment("web.yaml", "web:1");
    change.commit_base();
    change.add_entry("web", LIVE_DATE);
    change.assert_diff("", 0, &["DEBT 0 -> 1"]);
    change.write(SETTINGS, "limit: 0\n");
    change.assert_diff("", 1, &["above the limit of 0"]);
}

#[test]
fn a_clusters_limit_caps_its_own_debt() {
    let change = Change::new("clusters: {eu: {from: [eu], limit: 0}, us: {from: [us]}}\n");
    change.write_deployment("eu/web.yaml", "web:1");
    change.write_deployment("us/web.yaml", "web:1");
    change.commit_base();
    change.append_text(LEDGER, &format_entry("us/shop", "web", LIVE_DATE));
    change.assert_diff("", 0, &["DEBT 0 -> 1"]);
    change.replace_text(LEDGER, "us/shop", "eu/shop");
    change.assert_diff(
        "",
        1,
        &["cluster eu rises from 0 to 1, above the limit of 0"],
    );
    change.assert_diff("--cluster-name eu", 1, &["above the limit of 0"]);
}

#[test]
fn moving_a_clusters_directory_changes_no_workload() {
    let change = Change::new("limit: 0\nclusters: {prod: {from: [prod]}}\n");
    change.write_deployment("prod/web.yaml", "web");
    change.commit_base();
    change.run_script("mv prod production; mkdir prod; touch prod/README.md");
    change.replace_text(SETTINGS, "[prod]", "[production]");
    change.assert_diff("", 0, &["DEBT 1 -> 1"]);
    change.write_deployment("production/db.yaml", "db");
    change.assert_diff("", 1, &["REFUSED prod/shop/deployment/db"]);
}

#[test]
fn an_invalid_scope_in_the_base_waives_no_limit() {
    let change = Change::new("limit: 0\nscopePath: scope.txt\n");
    change.write("scope.txt", "shop maybe\n");
    change.write_deployment("web.yaml", "web:1");
    change.commit_base();
    change.write("scope.txt", "shop on\n");
    change.assert_diff("", 0, &["the base's scope is invalid"]);
    change.add_entry("web", LIVE_DATE);
    change.assert_diff("", 1, &["above the limit of 0"]);
}

#[test]
fn adding_a_directory_to_a_cluster_deploys_new_workloads() {
    let change = Change::new("clusters: {prod: {from: [prod]}, dev: {from: [apps]}}\n");
    change.write_deployment("prod/db.yaml", "db:1");
    change.write_deployment("apps/web.yaml", "web");
    change.append_text(LEDGER, &format_entry("dev/shop", "web", LIVE_DATE));
    change.commit_base();
    change.replace_text(SETTINGS, "[prod]", "[prod, apps]");
    change.assert_diff("", 1, &["REFUSED prod/shop/deployment/web"]);
}

#[test]
fn a_renamed_cluster_needs_its_lines_renamed_and_they_keep_their_age() {
    let change = Change::new("maxAgeDays: 220\nclusters: {prod: {from: [apps]}}\n");
    change.write_deployment("apps/web.yaml", "web");
    change.write_deployment("apps/frozen.yaml", "frozen");
    change.append_text(LEDGER, &format_entry("prod/shop", "web", LIVE_DATE));
    change.commit_base();
    change.replace_text(SETTINGS, "prod", "live");
    change.assert_diff("", 1, &["UNCOVERED live/shop/deployment/web"]);
    change.replace_text(LEDGER, "prod", "live");
    change.assert_diff("", 0, &["DEBT 2 -> 2"]);
    change.replace_text(LEDGER, LIVE_DATE, "2027-01-01");
    change.assert_diff("", 1, &["first day, 2026-05-01"]);
}

#[test]
fn a_cluster_without_manifests_is_an_error_for_the_change_that_causes_it() {
    let change = Change::new("clusters: {prod: {from: [prod]}}\n");
    change.write_deployment("prod/web.yaml", "web:1");
    change.write("docs/index.md", "text");
    change.commit_base();
    change.replace_text(SETTINGS, "[prod]", "[docs]");
    change.assert_diff("", 2, &["error: docs: no Kubernetes manifest"]);
}

#[test]
fn moving_the_ledger_or_the_settings_waives_no_limit() {
    for (script, flags) in [
        (
            "mkdir ledger; mv exceptions.txt ledger/all.txt",
            "--config prod.yaml --ledger ledger",
        ),
        (
            "mv exceptions.txt all.txt; ln -s all.txt exceptions.txt",
            "--config prod.yaml --ledger exceptions.txt",
        ),
        (
            "rm prod.yaml; echo 'limit: 5' >live.yaml",
            "--config live.yaml",
        ),
    ] {
        let change = Change::new("");
        change.run_script("rm polexc.yaml; echo 'limit: 0' >prod.yaml");
        change.write_deployment("web.yaml", "web:1");
        change.commit_base();
        change.add_entry("web", LIVE_DATE);
        change.run_script(script);
        change.assert_diff(flags, 1, &["above the limit of 0"]);
    }
}

#[test]
fn a_subdirectory_uses_the_settings_above_it() {
    let change = Change::new("floatingTags: [main]\n");
    change.write_deployment("apps/web.yaml", "web:1");
    change.commit_base();
    change.write_deployment("apps/web.yaml", "web:main");
    let run_diff = || change.run_shell(&format!("cd apps; polexc diff main --date {TODAY}"));
    run_diff().assert_exit_code(1);
    change.add_entry("web", LIVE_DATE);
    assert_contains_all(
        &run_diff().assert_success(),
        &["ADDED shop/web ../exceptions.txt:2"],
    );
}
