//! Runs git without prompts or hooks, and classifies its failures.

use std::{
    net::IpAddr,
    path::Path,
    process::Command,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::remote::{Remote, resolve_host};
use crate::{
    fetch::{FetchError, Fetcher, redact_url},
    util::{
        http::{Request, is_loopback_host, parse_http_url},
        process::{Process, ProcessError, ProcessOutput},
    },
};

const MAX_OUTPUT_BYTES: usize = 128 << 20;
/// The limit for a downloaded pack file, in the 512-byte blocks of `ulimit -f`: 1 GiB.
const MAX_PACK_BLOCK_COUNT: u64 = (1 << 30) / 512;
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
const DISCOVERY_SUFFIX: &str = "/info/refs?service=git-upload-pack";

/// A git hook inherits these, and they would redirect commands to the user's repository.
const REPOSITORY_VARIABLES: [&str; 10] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_COMMON_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];
const FIXED_VARIABLES: [(&str, &str); 6] = [
    ("GIT_ALLOW_PROTOCOL", "http:https:ssh:git"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    // This disables ssh's prompts without replacing the user's ssh command.
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("LC_ALL", "C"),
];
const FIXED_SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "gc.auto=0",
    "maintenance.auto=false",
    // Objects stay in one pack file, to which the file size limit applies.
    "fetch.unpackLimit=1",
    // Git would follow a redirect to a link-local address.
    "http.followRedirects=false",
];

const DENIED_MESSAGES: [&str; 7] = [
    "could not read Username",
    "could not read Password",
    "Authentication failed",
    "Permission denied (",
    "Host key verification failed",
    "returned error: 401",
    "returned error: 403",
];
const UNREACHABLE_MESSAGES: [&str; 6] = [
    "Could not resolve",
    "Failed to connect",
    "unable to connect",
    "unable to look up",
    "connect to host",
    "CONNECT tunnel failed",
];
const TRANSIENT_MESSAGES: [&str; 5] = [
    "returned error: 429",
    "returned error: 50",
    "Connection reset",
    "early EOF",
    "Empty reply",
];

/// Creates a command that uses the repository at `git_directory`, whatever the environment says.
pub(super) fn create_command(git_directory: &Path) -> Command {
    configure_command(Command::new("git"), git_directory)
}

fn configure_command(mut command: Command, git_directory: &Path) -> Command {
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    command.env("GIT_DIR", git_directory).envs(FIXED_VARIABLES);
    command.args(FIXED_SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    command
}

impl Fetcher {
    /// Runs `git ARGUMENTS -- URL REFSPECS` and returns stdout. `git_directory` is `None` for a
    /// command that downloads no objects.
    pub(super) fn run_remote_git(
        &self,
        remote: &Remote,
        git_directory: Option<&Path>,
        arguments: &[&str],
        refspecs: &[&str],
    ) -> Result<String, FetchError> {
        if self.options.is_offline {
            return Err(FetchError::Offline);
        }
        let start = Instant::now();
        let get_remaining_time = || self.options.timeout.saturating_sub(start.elapsed());
        let mut remote = remote.clone();
        let mut retry_delays = RETRY_DELAYS.into_iter();
        let mut is_redirected = false;
        loop {
            let endpoint = (remote.authority.clone(), remote.http_port);
            if let Some(error) = self.failed_git_hosts.find_value(endpoint.clone()) {
                return Err(error);
            }
            let mut command = self.create_remote_command(&remote, git_directory)?;
            command
                .args(arguments)
                .arg("--")
                .arg(&remote.url)
                .args(refspecs);
            let error = match self.run_git(&mut command, &remote, get_remaining_time()) {
                Ok(stdout) => return Ok(stdout),
                Err(error) => error,
            };
            match &error {
                FetchError::GitTimeout { .. } | FetchError::GitUnreachable { .. } => {
                    return Err(self.failed_git_hosts.get_or_compute(endpoint, || error));
                }
                FetchError::GitFailed { message, .. }
                    if message.contains("returned error: 30") && !is_redirected =>
                {
                    remote = self.follow_redirects(&remote)?.ok_or(error)?;
                    is_redirected = true;
                }
                FetchError::GitFailed { message, .. }
                    if contains_any(message, &TRANSIENT_MESSAGES) =>
                {
                    let delay = retry_delays.next().filter(|it| *it < get_remaining_time());
                    thread::sleep(delay.ok_or(error)?);
                }
                _ => return Err(error),
            }
        }
    }

    /// Returns stdout if `command` succeeds. `remote` is used in error messages.
    pub(super) fn run_git(
        &self,
        command: &mut Command,
        remote: &Remote,
        timeout: Duration,
    ) -> Result<String, FetchError> {
        let result = Process::spawn(command, None, timeout)
            .and_then(|mut it| it.collect_output(MAX_OUTPUT_BYTES));
        self.check_git_result(result, remote)
    }

    pub(super) fn check_git_result(
        &self,
        result: Result<ProcessOutput, ProcessError>,
        remote: &Remote,
    ) -> Result<String, FetchError> {
        let host = remote.authority.clone();
        let stderr = match result {
            Ok(output) if output.status.success() => {
                return Ok(String::from_utf8_lossy_owned(output.stdout));
            }
            Ok(output) => remote.redact_text(&String::from_utf8_lossy(&output.stderr)),
            Err(ProcessError::Timeout { .. }) => {
                return Err(FetchError::GitTimeout {
                    host,
                    timeout: self.options.timeout,
                });
            }
            Err(error) => return Err(FetchError::Process(Arc::new(error))),
        };
        Err(if contains_any(&stderr, &DENIED_MESSAGES) {
            FetchError::GitDenied { host }
        } else if contains_any(&stderr, &UNREACHABLE_MESSAGES) {
            FetchError::GitUnreachable { host }
        } else {
            let lines: Vec<_> = stderr
                .lines()
                .filter(|line| !line.is_empty())
                .take(4)
                .collect();
            FetchError::GitFailed {
                url: redact_url(&remote.url),
                message: lines.join(" ").chars().take(500).collect(),
            }
        })
    }

    fn create_remote_command(
        &self,
        remote: &Remote,
        git_directory: Option<&Path>,
    ) -> Result<Command, FetchError> {
        let addresses = self.git_addresses.get_or_compute(remote.host.clone(), || {
            resolve_host(&remote.host, self.options.timeout)
        })?;
        let mut command = match git_directory {
            Some(git_directory) => {
                let mut shell = Command::new("sh");
                let script =
                    format!("ulimit -f {MAX_PACK_BLOCK_COUNT} 2>/dev/null; exec git \"$@\"");
                shell.args(["-c", &script, "sh"]);
                configure_command(shell, git_directory)
            }
            None => create_command(Path::new("/dev/null")),
        };
        if is_loopback_host(&remote.host) {
            command.args(["-c", "http.proxy="]);
        }
        // Git connects to the addresses that were checked, instead of resolving the host again.
        if let Some(port) = remote.http_port
            && !addresses.is_empty()
            && !remote.host.starts_with('[')
        {
            let addresses = addresses.iter().map(|address| match address {
                IpAddr::V4(address) => address.to_string(),
                IpAddr::V6(address) => format!("[{address}]"),
            });
            let addresses = Vec::from_iter(addresses).join(",");
            command.arg("-c").arg(format!(
                "http.curloptResolve={}:{port}:{addresses}",
                remote.host
            ));
        }
        Ok(command)
    }

    /// Returns the remote that `remote` redirects to. The HTTP client checks each hop.
    fn follow_redirects(&self, remote: &Remote) -> Result<Option<Remote>, FetchError> {
        let url = parse_http_url(
            &format!("{}{DISCOVERY_SUFFIX}", remote.url.trim_end_matches('/')),
            None,
        )?;
        let mut request = Request::new(url, MAX_OUTPUT_BYTES as u64);
        // With protocol version 2, the response has no list of references.
        request.headers.push(("git-protocol", "version=2".into()));
        let mut target = self.http.send_request(&request)?.url;
        if target.origin() == request.url.origin() {
            _ = target.set_username(request.url.username());
            _ = target.set_password(request.url.password());
        }
        target
            .as_str()
            .strip_suffix(DISCOVERY_SUFFIX)
            .map(Remote::parse_url)
            .transpose()
    }
}

fn contains_any(text: &str, fragments: &[&str]) -> bool {
    fragments.iter().any(|fragment| text.contains(fragment))
}
