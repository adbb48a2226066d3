//! A temporary working directory for polexc and other programs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    ROOT,
    process::{CommandOutput, build_command, get_polexc_path, run_command, split_arguments},
};

pub struct Workdir(tempfile::TempDir);

impl Workdir {
    pub fn new() -> Self {
        Self(
            tempfile::Builder::new()
                .prefix("polexc-test-")
                .tempdir()
                .unwrap(),
        )
    }

    pub fn with_lab() -> Self {
        let dir = Self::new();
        dir.copy_lab();
        dir
    }

    pub fn copy_lab(&self) {
        for entry in fs::read_dir(Path::new(ROOT).join("examples/lab"))
            .unwrap()
            .flatten()
        {
            fs::copy(entry.path(), self.0.path().join(entry.file_name())).unwrap();
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        match fs::read_to_string(self.path(name)) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {name}: {error}"),
        }
    }

    /// `KUBECONFIG` and `HOME` point into this directory, so the program cannot find another kubeconfig.
    pub fn build_command(&self, program: &str, arguments: &str) -> Command {
        let mut command = build_command(program);
        command
            .args(split_arguments(arguments))
            .current_dir(self.0.path());
        command
            .env("KUBECONFIG", self.path("kubeconfig"))
            .env("HOME", self.0.path());
        command
    }

    #[track_caller]
    pub fn run_program(&self, program: &str, arguments: &str) -> CommandOutput {
        run_command(&mut self.build_command(program, arguments), "")
    }

    #[track_caller]
    pub fn run_polexc(&self, arguments: &str) -> CommandOutput {
        self.run_polexc_with_stdin(arguments, "")
    }

    #[track_caller]
    pub fn run_polexc_with_stdin(
        &self,
        arguments: &str,
        input: impl AsRef<[u8]> + Send,
    ) -> CommandOutput {
        run_command(
            &mut self.build_command(&get_polexc_path(), arguments),
            input,
        )
    }

    /// Runs a script with `polexc` on its PATH.
    #[track_caller]
    pub fn run_shell(&self, script: &str) -> CommandOutput {
        let binary = PathBuf::from(get_polexc_path());
        let path = format!(
            "{}:{}",
            binary.parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        run_command(
            self.build_command("bash", "-euo pipefail -c")
                .arg(script)
                .env("PATH", path),
            "",
        )
    }
}
