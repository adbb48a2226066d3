//! Runs a subprocess with a timeout and with bounded output.

use std::{
    io::{self, Cursor, Read, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, ioctl_fionbio, retry_on_intr},
    process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid},
};

use super::cleanup::lock_registry;

/// Further stderr output is read and discarded.
const MAX_STDERR_BYTES: usize = 1 << 20;
/// The default capacity of a pipe on Linux.
pub const PIPE_BUFFER_BYTES: usize = 64 << 10;

/// Why a process produced no exit status. A non-zero status is not an error here.
#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    #[error("cannot run {program}")]
    Spawn { program: String, source: io::Error },
    #[error("cannot communicate with {program}")]
    Io { program: String, source: io::Error },
    #[error("{program} did not finish within {} s", timeout.as_secs_f64())]
    Timeout { program: String, timeout: Duration },
    #[error("{program} wrote more than the limit of {} MiB", *max_bytes as f64 / f64::from(1 << 20))]
    OutputLimit { program: String, max_bytes: usize },
}

impl ProcessError {
    /// Whether the program is not on `PATH`.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Spawn { source, .. } if source.kind() == io::ErrorKind::NotFound)
    }
}

/// The result of a process that exited.
#[derive(Debug)]
pub struct ProcessOutput {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    /// Truncated to 1 MiB.
    pub stderr: Vec<u8>,
}

/// A child in its own process group. Dropping it kills the group and reaps the child.
///
/// [`Read`] streams its stdout, and fails with an [`io::Error`] that wraps a [`ProcessError`].
pub struct Process {
    program: String,
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    input: Cursor<Vec<u8>>,
    stderr_bytes: Vec<u8>,
    timeout: Duration,
    /// Only time spent on the child counts, so a slow consumer of stdout causes no timeout.
    remaining_time: Duration,
    is_registered: bool,
}

impl Process {
    /// Starts `command` with its arguments, environment and working directory. Its stdin is
    /// `input`, or `/dev/null` for `None`.
    pub fn spawn(
        command: &mut Command,
        input: Option<Vec<u8>>,
        timeout: Duration,
    ) -> Result<Self, ProcessError> {
        let program = command.get_program().to_string_lossy().into_owned();
        command
            .stdin(input.as_ref().map_or_else(Stdio::null, |_| Stdio::piped()))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let mut registry = lock_registry();
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(source) => return Err(ProcessError::Spawn { program, source }),
        };
        registry.children.push(Pid::from_child(&child));
        drop(registry);
        let process = Self {
            program,
            stdin: child.stdin.take(),
            stdout: child.stdout.take(),
            stderr: child.stderr.take(),
            child,
            input: Cursor::new(input.unwrap_or_default()),
            stderr_bytes: Vec::new(),
            timeout,
            remaining_time: timeout,
            is_registered: true,
        };
        if let Some(stdin) = &process.stdin {
            ioctl_fionbio(stdin, true).map_err(|errno| process.wrap_error(errno.into()))?;
        }
        Ok(process)
    }

    /// Reads the remaining stdout, up to `max_stdout_bytes`, and waits for the exit status.
    pub fn collect_output(
        &mut self,
        max_stdout_bytes: usize,
    ) -> Result<ProcessOutput, ProcessError> {
        let mut stdout = Vec::new();
        let mut buffer = vec![0; PIPE_BUFFER_BYTES];
        while self.stdout.is_some() || self.stderr.is_some() || self.stdin.is_some() {
            let byte_count = self.transfer_bytes(&mut buffer)?;
            if stdout.len() + byte_count > max_stdout_bytes {
                return Err(ProcessError::OutputLimit {
                    program: self.program.clone(),
                    max_bytes: max_stdout_bytes,
                });
            }
            stdout.extend_from_slice(&buffer[..byte_count]);
        }
        self.wait_for_exit()
            .map_err(|error| self.wrap_error(error))?;
        Ok(ProcessOutput {
            status: self
                .kill_and_reap()
                .map_err(|error| self.wrap_error(error))?,
            stdout,
            stderr: std::mem::take(&mut self.stderr_bytes),
        })
    }

    /// Blocks until a pipe is ready and services it. Returns the number of stdout bytes in `buffer`.
    fn transfer_bytes(&mut self, buffer: &mut [u8]) -> Result<usize, ProcessError> {
        let start = Instant::now();
        let result = self.service_pipes(buffer);
        self.remaining_time = self.remaining_time.saturating_sub(start.elapsed());
        match result {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(0),
            result => result.map_err(|error| self.wrap_error(error)),
        }
    }

    fn service_pipes(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let [is_stdin_ready, is_stdout_ready, is_stderr_ready] = self.poll_pipes()?;
        if is_stdin_ready {
            self.write_input()?;
        }
        if is_stderr_ready {
            let byte_count = read_pipe(&mut self.stderr, buffer)?;
            let kept_count = byte_count.min(MAX_STDERR_BYTES - self.stderr_bytes.len());
            self.stderr_bytes.extend_from_slice(&buffer[..kept_count]);
        }
        if is_stdout_ready {
            return read_pipe(&mut self.stdout, buffer);
        }
        Ok(0)
    }

    /// Returns the readiness of stdin, stdout and stderr, in that order.
    fn poll_pipes(&self) -> io::Result<[bool; 3]> {
        let pipes = [
            self.stdin
                .as_ref()
                .map(|pipe| (pipe.as_fd(), PollFlags::OUT)),
            self.stdout
                .as_ref()
                .map(|pipe| (pipe.as_fd(), PollFlags::IN)),
            self.stderr
                .as_ref()
                .map(|pipe| (pipe.as_fd(), PollFlags::IN)),
        ];
        let open_pipes = pipes.iter().flatten();
        let mut descriptors: Vec<_> = open_pipes
            .map(|&(descriptor, flags)| PollFd::from_borrowed_fd(descriptor, flags))
            .collect();
        let timeout = Timespec::try_from(self.remaining_time).map_err(|_| Errno::INVAL)?;
        if self.remaining_time.is_zero() || poll(&mut descriptors, Some(&timeout))? == 0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let mut readiness = descriptors
            .iter()
            .map(|descriptor| !descriptor.revents().is_empty());
        Ok(pipes.map(|pipe| pipe.is_some() && readiness.next() == Some(true)))
    }

    fn write_input(&mut self) -> io::Result<()> {
        let Some(stdin) = &mut self.stdin else {
            return Ok(());
        };
        let offset = self.input.position() as usize;
        let pending = &self.input.get_ref()[offset..];
        match stdin.write(pending) {
            Ok(byte_count) if byte_count == pending.len() => self.stdin = None,
            Ok(byte_count) => self.input.set_position((offset + byte_count) as u64),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // The exit status says whether closing stdin early was a failure.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.stdin = None,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Does not reap the child, so its process group ID stays reserved until the group is killed.
    fn wait_for_exit(&self) -> io::Result<()> {
        let pid = Pid::from_child(&self.child);
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        if waitid(WaitId::Pid(pid), options | WaitIdOptions::NOHANG)?.is_some() {
            return Ok(());
        }
        // `waitid` has no timeout. After a timeout, the thread ends when the child is killed.
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            _ = retry_on_intr(|| waitid(WaitId::Pid(pid), options));
            _ = sender.send(());
        })?;
        let result = receiver.recv_timeout(self.remaining_time);
        result.map_err(|_| io::ErrorKind::TimedOut.into())
    }

    fn kill_and_reap(&mut self) -> io::Result<ExitStatus> {
        if std::mem::take(&mut self.is_registered) {
            let pid = Pid::from_child(&self.child);
            let mut registry = lock_registry();
            _ = kill_process_group(pid, Signal::KILL);
            // The child may have left its process group.
            _ = self.child.kill();
            registry.children.retain(|child| *child != pid);
        }
        self.child.wait()
    }

    fn wrap_error(&self, source: io::Error) -> ProcessError {
        let program = self.program.clone();
        match source.kind() {
            io::ErrorKind::TimedOut => ProcessError::Timeout {
                program,
                timeout: self.timeout,
            },
            _ => ProcessError::Io { program, source },
        }
    }
}

impl Read for Process {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.stdout.is_some() && !buffer.is_empty() {
            let byte_count = self.transfer_bytes(buffer).map_err(io::Error::other)?;
            if byte_count > 0 {
                return Ok(byte_count);
            }
        }
        Ok(0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.kill_and_reap();
    }
}

/// Sets `pipe` to `None` at end of file.
fn read_pipe(pipe: &mut Option<impl Read>, buffer: &mut [u8]) -> io::Result<usize> {
    let byte_count = pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(buffer))?;
    if byte_count == 0 {
        *pipe = None;
    }
    Ok(byte_count)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    const LONG_TIMEOUT: Duration = Duration::from_secs(60);
    const SHORT_TIMEOUT: Duration = Duration::from_millis(100);

    fn spawn_script(script: &str, input: Option<Vec<u8>>, timeout: Duration) -> Process {
        Process::spawn(Command::new("sh").args(["-c", script]), input, timeout).unwrap()
    }

    #[test]
    fn input_and_output_larger_than_the_pipes_do_not_deadlock() {
        let input = vec![b'x'; 3 << 20];
        let script = "head -c 2000000 /dev/zero >&2; cat; exit 3";
        let mut process = spawn_script(script, Some(input.clone()), LONG_TIMEOUT);
        let output = process.collect_output(input.len()).unwrap();
        assert!(output.stdout == input);
        assert_eq!(output.stderr.len(), MAX_STDERR_BYTES);
        assert_eq!(output.status.code(), Some(3));
    }

    #[test]
    fn unread_input_is_not_an_error() {
        let mut process = spawn_script("true", Some(vec![0; 1 << 20]), LONG_TIMEOUT);
        assert!(process.collect_output(0).unwrap().status.success());
    }

    #[test]
    fn stdout_over_the_limit_is_an_error() {
        let result = spawn_script("yes", None, LONG_TIMEOUT).collect_output(1000);
        assert_matches!(result, Err(ProcessError::OutputLimit { .. }));
    }

    #[test]
    fn the_timeout_applies_to_silent_closed_and_busy_pipes() {
        for script in ["sleep 60", "exec sleep 60 >&- 2>&-", "yes >&2"] {
            let result = spawn_script(script, None, SHORT_TIMEOUT).collect_output(0);
            assert_matches!(result, Err(ProcessError::Timeout { .. }), "{script}");
        }
    }

    #[test]
    fn the_timeout_applies_to_streaming() {
        let result = spawn_script("sleep 60", None, SHORT_TIMEOUT).read(&mut [0]);
        let error = result.unwrap_err().downcast();
        assert_matches!(error, Ok(ProcessError::Timeout { .. }));
    }
}
