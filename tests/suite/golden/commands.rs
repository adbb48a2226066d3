//! The stdout and the exit code of each command that needs no cluster.

use indoc::indoc;
use regex::Regex;

use super::{Golden, fixtures::*, redact::*};
use crate::support::{git::Repo, workdir::Workdir};

type Case<'a> = (&'a str, fn(&str) -> String);

/// Runs each case on `DATE`, and compares the outputs with the golden file `name`.
#[track_caller]
fn assert_commands_match(name: &str, dir: &Workdir, cases: &[Case]) {
    let mut golden = Golden::default();
    for (arguments, redact) in cases {
        let output = dir.run_polexc(&super::append_date(arguments, DATE));
        golden.add_output(arguments, &output, *redact);
    }
    golden.assert_matches_file(name);
}

#[test]
fn scan_output_is_stable() {
    let cases: &[Case] = &[
        ("scan --from cluster.yaml", redact_rows),
        ("scan --from cluster.yaml --details", redact_rows),
        ("scan --from cluster.yaml --format json", redact_json),
        ("scan --from missing.yaml", redact_rows),
    ];
    assert_commands_match("scan", &create_inventory(), cases);
}

#[test]
fn expiry_output_is_stable() {
    let cases: &[Case] = &[
        ("expiry", redact_rows),
        ("expiry --details", redact_rows),
        ("expiry --format json", redact_json),
        ("expiry --team platform", redact_rows),
        ("expiry missing.txt", redact_rows),
    ];
    assert_commands_match("expiry", &create_inventory(), cases);
}

#[test]
fn debt_output_is_stable() {
    let cases: &[Case] = &[
        ("debt --from cluster.yaml", redact_rows),
        ("debt --from cluster.yaml --details", redact_rows),
        ("debt --from cluster.yaml --format json", redact_json),
        ("debt --from cluster.yaml -n staging", redact_rows),
        (
            "debt --from cluster.yaml -n staging --format json",
            redact_json,
        ),
        ("debt --from cluster.yaml --format sarif", redact_rows),
    ];
    assert_commands_match("debt", &create_inventory(), cases);
}

#[test]
fn pin_output_is_stable() {
    let cases: &[Case] = &[
        ("pin --offline --from cluster.yaml", redact_rows),
        (
            "pin --offline --from cluster.yaml --format json",
            redact_json,
        ),
        (
            "pin --offline --from cluster.yaml shop/uniform",
            redact_rows,
        ),
        ("pin --offline --from missing.yaml", redact_rows),
    ];
    assert_commands_match("pin", &create_inventory(), cases);
}

#[test]
fn multi_cluster_output_is_stable() {
    let cases: &[Case] = &[
        ("scan --from . --details", redact_rows),
        ("expiry", redact_rows),
        ("debt --from . --format json", redact_json),
        ("pin --offline --from . --format json", redact_json),
    ];
    assert_commands_match("multi_cluster", &create_multi_cluster_inventory(), cases);
}

#[test]
fn lint_output_is_stable() {
    let dir = create_inventory();
    dir.write("empty.txt", "");
    let cases: &[Case] = &[
        ("lint", redact_diagnostics),
        ("lint --from cluster.yaml", redact_diagnostics),
        ("lint --from cluster.yaml --format json", redact_json),
        ("lint empty.txt --format json", redact_json),
        ("lint missing.txt", redact_diagnostics),
    ];
    assert_commands_match("lint", &dir, cases);
}

#[test]
#[ignore = "needs kustomize"]
fn check_output_is_stable() {
    let cases: &[Case] = &[
        ("check . --offline", redact_diagnostics),
        ("check . --offline --format json", redact_json),
        ("check . --offline --format sarif", redact_json),
        ("check . --offline --format junit", redact_junit),
        ("check . --offline --format github", redact_annotations),
        ("check apps.yaml --offline", redact_diagnostics),
        ("check remote --offline", redact_diagnostics),
    ];
    assert_commands_match("check", &create_repository(), cases);
}

#[test]
#[ignore = "needs helm"]
fn check_output_for_a_chart_without_values_is_stable() {
    let dir = Workdir::new();
    dir.write_chart("web", "");
    assert_commands_match(
        "check_chart",
        &dir,
        &[("check . --format json", redact_json)],
    );
}

/// A working tree that differs from `main` by every action of `diff`.
fn create_change() -> Repo {
    let repo = Repo::new();
    let format_settings = |limit: usize| {
        format!("limit: {limit}\nteams: {{shop: {{namespaces: [shop], limit: 1}}}}\n")
    };
    repo.write("polexc.yaml", format_settings(1));
    repo.write(
        "apps.yaml",
        format_manifests(&[build_deployment("shop", "pinned", "app")]),
    );
    let base_ledger = indoc! {"
        shop|deployment/widened@app|team-a|2026-12-01|OPS-1|no fixed tag
        shop|renewed|team-a|2026-12-01|OPS-2|no fixed tag
        shop|narrowed|team-a|2026-12-01|OPS-3|no fixed tag
        shop|edited|team-a|2026-12-01|OPS-4|no fixed tag
        shop|retired|team-a|2026-12-01|OPS-5|no fixed tag
    "};
    repo.commit_file("2026-08-01", "exceptions.txt", base_ledger);
    repo.write("polexc.yaml", format_settings(2));
    let objects = [
        build_deployment("shop", "pinned", "app:1"),
        build_deployment("shop", "refused", "app"),
    ];
    repo.write("apps.yaml", format_manifests(&objects));
    let ledger = indoc! {"
        shop|widened|team-a|2026-12-01|OPS-1|no fixed tag
        shop|renewed|team-a|2027-02-01|OPS-2|no fixed tag
        shop|deployment/narrowed@app|team-a|2026-12-01|OPS-3|no fixed tag
        shop|edited|team-b|2026-12-01|OPS-4|no fixed tag
        shop|added|team-a|2026-12-01|OPS-6|no fixed tag
        shop|also-added|team-a|2026-12-01|OPS-7|no fixed tag
    "};
    repo.write("exceptions.txt", ledger);
    repo
}

#[test]
fn diff_output_is_stable() {
    let cases: &[Case] = &[
        ("diff main", redact_diff_rows),
        ("diff main --format json", redact_json),
        ("diff main --format github", redact_annotations),
        ("diff unknown-ref", redact_diff_rows),
    ];
    assert_commands_match("diff", &create_change(), cases);
}

#[test]
fn history_output_is_stable() {
    let repo = create_change();
    repo.commit_all("2026-09-01");
    let cases: &[Case] = &[
        ("history", redact_rows),
        ("history --format json", redact_json),
        ("diff main", redact_diff_rows),
    ];
    assert_commands_match("history", &repo, cases);
}

#[test]
fn values_output_is_stable() {
    let dir = create_inventory();
    let settings = indoc! {"
        ledgerPath: exceptions
        scopePath: scope.txt
        limit: 40
        floatingTags: [main]
        excludeNamespaces: [kube-system]
        trustUsers: [ci]
        restoreUsers: [backup]
        customKinds: [{group: databases.example, kind: Redis, resource: redises}]
        helpUrl: https://git.example/exceptions
        maxAgeDays: 365
        teams:
          shop: {namespaces: [shop], limit: 5, maxAgeDays: 730}
          platform: {namespaces: ['*']}
        clusters: {prod: {context: prod-eu, from: [cluster.yaml]}}
        manifests:
          exclude: [vendor]
          charts: [{path: chart, release: shop, namespace: shop, values: [prod.yaml], cluster: prod}]
    "};
    dir.write("polexc.yaml", settings);
    dir.write("single.txt", "# no exceptions\n");
    let cases: &[Case] = &[
        ("values --cluster-name prod", redact_json),
        (
            "values --cluster-name prod --ledger single.txt",
            redact_json,
        ),
    ];
    assert_commands_match("values", &dir, cases);
}

#[test]
fn init_and_retire_output_is_stable() {
    let dir = create_inventory();
    let mut golden = Golden::default();
    let init = format!("init --from cluster.yaml --date {DATE}");
    golden.add_output(&init, &dir.run_polexc(&init), |drafts| {
        replace_patterns(
            drafts,
            &[(r"^([^#].*\|).*$", "$1[prose]"), (r"^#[^|\n]*\n", "")],
        )
    });
    let retire = format!("retire --expired --date {DATE}");
    golden.add_output(&retire, &dir.run_polexc(&retire), redact_rows);
    let retired_path = "exceptions/retired/shop.txt";
    golden.add_section(retired_path, &dir.read(retired_path));
    golden.assert_matches_file("init_and_retire");
}

#[test]
fn timeout_names_are_stable() {
    let dir = create_multi_cluster_inventory();
    let mut golden = Golden::default();
    for name in [
        "api",
        "render",
        "stale",
        "review",
        "token",
        "ca-bundle",
        "lease",
        "resync",
        "unknown",
    ] {
        let arguments = format!("scan --from us --timeout {name}=30");
        golden.add_output(&arguments, &dir.run_polexc(&arguments), redact_rows);
    }
    golden.assert_matches_file("timeouts");
}

/// clap derives these names from fields and variants.
#[test]
fn commands_flags_and_environment_variables_are_stable() {
    let dir = Workdir::new();
    let command_regex = Regex::new(r"(?m)^  ([a-z]+)  ").unwrap();
    let name_regex = Regex::new(r"(?m)^ {2,6}((?:-\w, )?--[a-z-]+)|(POLEXC_[A-Z_]+)[=\]]").unwrap();
    let list_names = |help: &str| {
        let matches = name_regex.captures_iter(help);
        let mut names: Vec<_> = matches
            .map(|groups| groups.get(1).or(groups.get(2)).unwrap().as_str().to_owned())
            .collect();
        names.sort();
        names.join("\n")
    };
    // A fixed width prevents clap from wrapping the lines that the patterns match.
    let get_help = |command: &str| {
        dir.run_shell(&format!("COLUMNS=1000 polexc {command} --help"))
            .assert_success()
    };
    let mut golden = Golden::default();
    let help = get_help("");
    let mut commands: Vec<_> = command_regex
        .captures_iter(&help)
        .map(|groups| groups[1].to_owned())
        .collect();
    commands.retain(|command| command != "help");
    commands.sort();
    for command in commands {
        golden.add_section(&command, &list_names(&get_help(&command)));
    }
    golden.assert_matches_file("flags");
}
