//! `diff` as a pull request gate: what must not pass, and what must not be blocked.

mod checkout;
mod ci_examples;
mod coverage;
mod emergency;
mod output;
mod properties;
mod rendering;
mod settings;

use std::ops::Deref;

use crate::support::{
    EMPTY_LEDGER, assert_contains_all, format_entry, git::Repo, process::CommandOutput,
    repository::format_deployment_yaml,
};

const TODAY: &str = "2026-07-01";
const LIVE_DATE: &str = "2026-12-01";
const EXPIRED_DATE: &str = "2026-06-01";
const LEDGER: &str = "exceptions.txt";
const SETTINGS: &str = "polexc.yaml";

/// A repository whose `main` is the base, and whose working tree is the change.
struct Change(Repo);

impl Deref for Change {
    type Target = Repo;

    fn deref(&self) -> &Repo {
        &self.0
    }
}

impl Change {
    /// Nothing is committed yet.
    fn new(settings: &str) -> Self {
        let change = Self(Repo::new());
        change.write(SETTINGS, settings);
        change.write(LEDGER, EMPTY_LEDGER);
        change
    }

    fn commit_base(&self) {
        self.commit_all("2026-05-01");
    }

    /// The workload is in `shop`, and has the name of the file.
    fn write_deployment(&self, path: &str, image: &str) {
        let name = path.rsplit('/').next().unwrap().trim_suffix(".yaml");
        self.write(path, format_deployment_yaml("shop", name, image));
    }

    fn append_text(&self, path: &str, text: &str) {
        self.write(path, self.read(path) + text);
    }

    fn add_entry(&self, workload: &str, expires: &str) {
        self.append_text(LEDGER, &format_entry("shop", workload, expires));
    }

    #[track_caller]
    fn replace_text(&self, path: &str, old: &str, new: &str) {
        assert_contains_all(&self.read(path), &[old]);
        self.write(path, self.read(path).replace(old, new));
    }

    #[track_caller]
    fn run_script(&self, script: &str) {
        self.run_shell(script).assert_success();
    }

    fn run_diff(&self, arguments: &str) -> CommandOutput {
        let cache = self.path(".git/cache");
        let flags = format!("--date {TODAY} --offline --cache-dir {}", cache.display());
        self.run_polexc(&format!("diff main {flags} {arguments}"))
    }

    /// Returns both streams, which must contain each of `substrings`.
    #[track_caller]
    fn assert_diff(&self, arguments: &str, exit_code: i32, substrings: &[&str]) -> String {
        let output = self.run_diff(arguments).assert_exit_code(exit_code);
        let text = output.stdout + &output.stderr;
        assert_contains_all(&text, substrings);
        text
    }
}
