//! Child processes that never outlive their test.

use std::{
    fs::{self, File},
    io::Write,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use super::assert_contains_all;

/// Removes the environment variables that point to the developer's cluster, proxy, settings or (in a git hook)
/// repository.
pub fn build_command(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars() {
        let prefixes = ["POLEXC_", "KUBERNETES_", "GIT_", "HELM_", "XDG_"];
        if prefixes.iter().any(|prefix| name.starts_with(prefix))
            || name.to_lowercase().ends_with("_proxy")
        {
            command.env_remove(name);
        }
    }
    command
        .env("KUBECONFIG", "/nonexistent")
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env_remove("CLICOLOR_FORCE");
    command
}

/// `POLEXC_TEST_BINARY` overrides the binary under test, for example with a release build.
pub fn get_polexc_path() -> String {
    std::env::var("POLEXC_TEST_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_polexc").into())
}

pub fn split_arguments(line: &str) -> Vec<String> {
    shell_words::split(line).unwrap()
}

#[derive(Debug)]
pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

#[track_caller]
pub fn run_command(command: &mut Command, input: impl AsRef<[u8]> + Send) -> CommandOutput {
    let mut child = spawn_command(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    );
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || _ = stdin.write_all(input.as_ref()));
        child.wait_with_output().unwrap()
    });
    let decode_output = |bytes| String::from_utf8_lossy(bytes).into_owned();
    CommandOutput {
        exit_code: output.status.code().unwrap_or(-1),
        stdout: decode_output(&output.stdout),
        stderr: decode_output(&output.stderr),
    }
}

#[track_caller]
fn spawn_command(command: &mut Command) -> Child {
    let program = command.get_program().to_owned();
    command.spawn().unwrap_or_else(|error| {
        panic!("cannot start {program:?} ({error}); the Makefile provides the tools")
    })
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(
            self.exit_code, code,
            "stdout:\n{}\nstderr:\n{}",
            self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn assert_success(self) -> String {
        self.assert_exit_code(0).stdout
    }

    #[track_caller]
    pub fn assert_stderr_contains(self, substrings: &[&str]) -> Self {
        assert_contains_all(&self.stderr, substrings);
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

pub struct Daemon {
    child: Child,
    /// Kills `child` when the write end of its stdin pipe closes, which happens even if the test process is killed.
    watchdog: Child,
    log_path: PathBuf,
}

impl Daemon {
    #[track_caller]
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = File::create(log).unwrap();
        let child = spawn_command(
            command
                .stdin(Stdio::null())
                .stdout(file.try_clone().unwrap())
                .stderr(file),
        );
        let script = format!("trap '' INT TERM; read -r _; kill -9 {}", child.id());
        let watchdog = spawn_command(
            Command::new("sh")
                .args(["-c", &script])
                .stdin(Stdio::piped())
                .stderr(Stdio::null()),
        );
        Self {
            child,
            watchdog,
            log_path: log.to_owned(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn read_log(&self) -> String {
        String::from_utf8_lossy_owned(fs::read(&self.log_path).unwrap_or_default())
    }

    pub fn poll_exit_code(&mut self) -> Option<i32> {
        self.child
            .try_wait()
            .unwrap()
            .map(|status| status.code().unwrap_or(-1))
    }

    pub fn terminate(&mut self) -> i32 {
        run_command(
            Command::new("sh").args(["-c", &format!("kill -TERM {}", self.pid())]),
            "",
        )
        .assert_success();
        self.child.wait().unwrap().code().unwrap_or(-1)
    }

    /// Reads a numeric field of `/proc/PID/status`, such as `VmHWM` in KiB.
    pub fn read_proc_status(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
            .unwrap();
        value.split_whitespace().next().unwrap().parse().unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        for process in [&mut self.watchdog, &mut self.child] {
            _ = process.kill();
            _ = process.wait();
        }
        if std::thread::panicking() {
            let log = self.read_log();
            let tail: Vec<_> = log
                .lines()
                .rev()
                .take(5)
                .map(|line| line.chars().take(400).collect::<String>())
                .collect();
            eprintln!(
                "--- end of {}\n{}",
                self.log_path.display(),
                tail.into_iter().rev().collect::<Vec<_>>().join("\n")
            );
        }
    }
}

/// Returns a port below the kernel's ephemeral range, so no outgoing connection takes it before it is bound.
pub fn free_port() -> u16 {
    static ALLOCATION_COUNT: AtomicU32 = AtomicU32::new(0);
    let next_port = || {
        (15_000
            + (std::process::id() * 977 + ALLOCATION_COUNT.fetch_add(1, Ordering::Relaxed))
                % 15_000) as u16
    };
    std::iter::repeat_with(next_port)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}
