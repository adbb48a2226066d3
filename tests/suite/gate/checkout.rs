//! A checkout that hides something needed is an error, whose message has the git command that mends it.

use super::*;

/// Runs the command that ends `message`.
fn run_suggested_command(change: &Change, message: &str) {
    let command = message
        .rsplit_once("; run ")
        .unwrap()
        .1
        .trim()
        .trim_suffix(", or exclude it");
    change.run_script(&command.replacen("git", "git -c protocol.file.allow=always", 1));
}

#[test]
fn a_sparse_checkout_is_an_error_only_if_it_hides_what_is_deployed() {
    let change = Change::new("limit: 1\n");
    change.write_deployment("apps/api.yaml", "api:1");
    change.write_deployment("legacy/old.yaml", "old");
    change.write("docs/site.yaml", "title: Shop\n");
    change.commit_base();
    change.add_entry("db", LIVE_DATE);
    change.run_script("git sparse-checkout set apps legacy");
    change.assert_diff("", 1, &["DEBT 1 -> 2"]);
    change.run_script("git sparse-checkout set apps");
    change
        .run_polexc("check .")
        .assert_exit_code(2)
        .assert_stderr_contains(&["legacy/old.yaml: the sparse checkout"]);
    run_suggested_command(
        &change,
        &change.assert_diff("", 2, &["hides legacy/old.yaml"]),
    );
    change.assert_diff("", 1, &["DEBT 1 -> 2"]);
}

#[test]
fn a_sparse_checkout_cannot_hide_a_manifest_that_the_change_adds() {
    let change = Change::new("");
    change.write_deployment("apps/api.yaml", "api:1");
    change.commit_base();
    change.write_deployment("new/web.yaml", "web");
    change.run_script(
        "git switch -qc change; git add -A; git commit -qm web; git sparse-checkout set apps",
    );
    change.assert_diff("", 2, &["hides new/web.yaml"]);
}

#[test]
fn a_changed_submodule_needs_both_of_its_commits() {
    let vendor = Change::new("");
    vendor.write_deployment("db.yaml", "db:1");
    vendor.commit_base();
    let url = format!("file://{}", vendor.path("").display());
    let git = "git -c protocol.file.allow=always";
    let change = Change::new("");
    change.run_script(&format!("{git} submodule add -q {url} vendor"));
    change.add_entry("db", LIVE_DATE);
    change.commit_base();
    change.run_script("git submodule deinit -q vendor");
    change.assert_diff("", 0, &["as in the base: vendor: the submodule"]);
    change
        .run_polexc("check .")
        .assert_exit_code(2)
        .assert_stderr_contains(&["vendor: the submodule is not checked out"]);
    let application = serde_json::json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "db"},
        "spec": {"source": {"repoURL": "https://git.example/gitops", "path": "vendor"}},
    });
    change.run_script("git remote add origin https://git.example/gitops");
    change.write("apps/db.json", application.to_string());
    change.assert_diff("", 2, &["application/db: vendor: the submodule"]);
    change.write_deployment("apps/db.json", "db:1");
    change
        .run_polexc("check . --exclude 'vendor/**'")
        .assert_success();
    change.run_script("rm -r apps");
    change.write(LEDGER, EMPTY_LEDGER);
    run_suggested_command(
        &change,
        &change.assert_diff("", 2, &["may need the line shop/db"]),
    );
    change.run_script("git -C vendor switch -q main");
    vendor.write_deployment("db.yaml", "db:latest");
    vendor.commit_base();
    change.run_script(&format!(
        "git switch -qc change; {git} -C vendor pull -q; git commit -qam update; git submodule deinit -q vendor; rm -rf .git/modules"
    ));
    change.assert_diff(
        "",
        2,
        &["vendor, which is not checked out; run git submodule update --init"],
    );
    change.run_script(&format!("{git} submodule update -q --init --depth 1"));
    run_suggested_command(
        &change,
        &change.assert_diff("", 2, &["shallow or outdated submodule"]),
    );
    change.assert_diff("", 1, &["REFUSED shop/deployment/db"]);
}
