//! Kills child processes and removes temporary directories when a termination signal arrives.

use std::{
    ffi::c_int,
    fs, io,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
};

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpid};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
    low_level::emulate_default_handler,
};

/// Another thread can create a file in a directory during its removal.
const MAX_REMOVAL_ATTEMPTS: usize = 5;

/// The resources that the signal handler releases.
pub(super) struct Registry {
    /// Each leads its own process group and is not reaped, so its ID cannot have been reused.
    pub children: Vec<Pid>,
    pub directories: Vec<PathBuf>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    children: Vec::new(),
    directories: Vec::new(),
});

/// Never returns once cleanup has started. A thread therefore cannot create a new resource, or
/// exit with an error about a child that the handler killed.
pub(super) fn lock_registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Delays the signal handler until `operation` returns. `operation` must not start a process or
/// create or drop a `TempDir`, which would deadlock.
pub fn defer_termination<T>(operation: impl FnOnce() -> T) -> T {
    let _registry = lock_registry();
    operation()
}

/// On SIGINT, SIGTERM or SIGHUP, releases the registered resources and then terminates the process
/// with that signal. A command with its own graceful shutdown must not call this.
pub fn install_signal_handler() -> io::Result<()> {
    let ignored_mask = read_ignored_signal_mask().unwrap_or(0);
    let is_enabled = |signal: &c_int| ignored_mask & (1 << (signal - 1)) == 0;
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(is_enabled))?;
    thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            terminate_process(signal);
        }
    })?;
    Ok(())
}

/// A signal that the parent ignores, as `nohup` does SIGHUP, must stay ignored. `sigaction` needs
/// `unsafe`, so the mask is known only where procfs exists.
fn read_ignored_signal_mask() -> Option<u128> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigIgn:"))?;
    u128::from_str_radix(mask.trim(), 16).ok()
}

fn terminate_process(signal: c_int) -> ! {
    let registry = lock_registry();
    for &child in &registry.children {
        _ = kill_process_group(child, Signal::KILL);
    }
    for &child in &registry.children {
        _ = waitpid(Some(child), WaitOptions::empty());
    }
    for directory in &registry.directories {
        _ = (0..MAX_REMOVAL_ATTEMPTS).any(|_| fs::remove_dir_all(directory).is_ok());
    }
    // The kernel discards a default-action signal to PID 1, as in a container.
    if std::process::id() != 1 {
        _ = emulate_default_handler(signal);
    }
    signal_hook::low_level::exit(128 + signal)
}
