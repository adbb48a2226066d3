//! A real git repository in a temporary directory.

use std::ops::Deref;

use super::workdir::Workdir;

pub struct Repo(Workdir);

impl Repo {
    pub fn new() -> Self {
        let dir = Workdir::new();
        dir.run_shell(
            "git init -q -b main --object-format=sha1; git config user.name test; git config user.email test@example.com",
        )
        .assert_success();
        Self(dir)
    }

    /// Runs `script` with git's author and committer dates set to `date`.
    #[track_caller]
    pub fn run_on_date(&self, date: &str, script: &str) {
        let dates = format!("GIT_AUTHOR_DATE={date}T12:00:00Z GIT_COMMITTER_DATE={date}T12:00:00Z");
        self.run_shell(&format!("export {dates}; {script}"))
            .assert_success();
    }

    #[track_caller]
    pub fn commit_all(&self, date: &str) {
        self.run_on_date(date, "git add -A; git commit -q --allow-empty -m change");
    }

    #[track_caller]
    pub fn commit_file(&self, date: &str, name: &str, content: impl AsRef<[u8]>) {
        self.write(name, content);
        self.commit_all(date);
    }
}

impl Deref for Repo {
    type Target = Workdir;

    fn deref(&self) -> &Workdir {
        &self.0
    }
}
