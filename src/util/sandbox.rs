//! Runs a program with read-only access to selected paths, no network and bounded resources.
//!
//! Landlock enforces the file and network rules as far as the kernel supports them. Elsewhere only
//! the timeout, the output limit and the proxy variables apply.

use std::{path::PathBuf, process::Command, time::Duration};

use super::process::{Process, ProcessError, ProcessOutput};

/// Port 1 is privileged and unused, so a client that honours the proxy variables fails at once.
const CLOSED_PROXY_URL: &str = "http://127.0.0.1:1";

#[derive(Clone, Debug)]
pub struct Sandbox {
    /// Files and directory trees, in addition to the program and the system's libraries.
    pub readable_paths: Vec<PathBuf>,
    pub timeout: Duration,
    /// The limit for writable memory, `RLIMIT_DATA`. Address space is limited to 2 GiB more.
    pub max_memory_bytes: u64,
    pub max_output_bytes: usize,
}

impl Sandbox {
    /// Runs `command` to completion with an empty stdin. Its descendants inherit the restrictions.
    pub fn run_command(&self, command: &mut Command) -> Result<ProcessOutput, ProcessError> {
        for name in ["http_proxy", "https_proxy", "all_proxy"] {
            command
                .env(name, CLOSED_PROXY_URL)
                .env(name.to_uppercase(), CLOSED_PROXY_URL);
        }
        command.env_remove("no_proxy").env_remove("NO_PROXY");
        self.spawn_process(command)?
            .collect_output(self.max_output_bytes)
    }

    #[cfg(not(target_os = "linux"))]
    fn spawn_process(&self, command: &mut Command) -> Result<Process, ProcessError> {
        Process::spawn(command, None, self.timeout)
    }

    /// Landlock restricts the calling thread permanently, so a dedicated thread spawns the child.
    #[cfg(target_os = "linux")]
    fn spawn_process(&self, command: &mut Command) -> Result<Process, ProcessError> {
        use std::{fs::File, io, panic, thread};

        // glibc would reserve 64 MiB of address space for each thread.
        command.env("MALLOC_ARENA_MAX", "1");
        let program = command.get_program().to_string_lossy().into_owned();
        let wrap_error = |source| ProcessError::Spawn {
            program: program.clone(),
            source,
        };
        let spawn_restricted = || {
            let child_list = File::open("/proc/thread-self/children");
            linux::restrict_thread(&self.readable_paths, command)
                .map_err(|error| wrap_error(io::Error::other(error)))?;
            let process = Process::spawn(command, None, self.timeout)?;
            if let Ok(child_list) = child_list {
                linux::limit_child_memory(child_list, self.max_memory_bytes);
            }
            Ok(process)
        };
        thread::scope(|scope| {
            let handle = thread::Builder::new().spawn_scoped(scope, spawn_restricted);
            handle
                .map_err(wrap_error)?
                .join()
                .unwrap_or_else(|payload| panic::resume_unwind(payload))
        })
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        env,
        fs::File,
        io,
        path::{Path, PathBuf},
        process::Command,
    };

    use landlock::{
        ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
        Scope, path_beneath_rules,
    };
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    const LANDLOCK_ABI: ABI = ABI::V10;
    /// Allows for thread stacks and for the address space that Go reserves at startup.
    const RESERVED_ADDRESS_BYTES: u64 = 2 << 30;
    /// `/proc` is absent on purpose: a symlink to `/proc/self/environ` would disclose secrets.
    const SYSTEM_PATHS: [&str; 10] = [
        "/usr",
        "/bin",
        "/lib",
        "/lib64",
        "/nix/store",
        "/home/linuxbrew/.linuxbrew/Cellar",
        "/etc/ld.so.cache",
        "/etc/localtime",
        "/dev/urandom",
        "/sys/kernel/mm/transparent_hugepage",
    ];
    /// The prefix itself is not readable, because the prefix of `~/bin` is the home directory.
    const PREFIX_DIRECTORIES: [&str; 4] = ["bin", "lib", "lib64", "libexec"];

    pub fn restrict_thread(
        readable_paths: &[PathBuf],
        command: &Command,
    ) -> Result<(), RulesetError> {
        let read_access = AccessFs::from_read(ABI::V1);
        Ruleset::default()
            .handle_access(AccessFs::from_all(LANDLOCK_ABI))?
            .handle_access(AccessNet::from_all(LANDLOCK_ABI))?
            .scope(Scope::from_all(LANDLOCK_ABI))?
            .create()?
            .add_rules(path_beneath_rules(SYSTEM_PATHS, read_access))?
            .add_rules(path_beneath_rules(list_program_paths(command), read_access))?
            .add_rules(path_beneath_rules(readable_paths, read_access))?
            .add_rules(path_beneath_rules(
                ["/dev/null"],
                AccessFs::ReadFile | AccessFs::WriteFile,
            ))?
            .restrict_self()
            .map(drop)
    }

    /// `child_list` is the procfs list of this thread's children, which has one entry.
    pub fn limit_child_memory(child_list: File, max_bytes: u64) {
        let text = io::read_to_string(child_list).unwrap_or_default();
        if let Some(pid) = text.trim().parse().ok().and_then(Pid::from_raw) {
            // Go maps its heap over address space that it has reserved, which the kernel checks
            // against `RLIMIT_DATA` only at the next mapping. `RLIMIT_AS` bounds that one allocation.
            let max_address_bytes = max_bytes.saturating_add(RESERVED_ADDRESS_BYTES);
            for (resource, bytes) in [
                (Resource::Data, max_bytes),
                (Resource::As, max_address_bytes),
            ] {
                let limit = Rlimit {
                    current: Some(bytes),
                    maximum: Some(bytes),
                };
                // This fails if the inherited hard limit is lower, which then applies.
                _ = prlimit(Some(pid), resource, limit);
            }
        }
    }

    fn list_program_paths(command: &Command) -> Vec<PathBuf> {
        let Some(program) = find_program(command) else {
            return Vec::new();
        };
        let prefix = program
            .parent()
            .filter(|it| it.ends_with("bin"))
            .and_then(Path::parent);
        let directories = prefix
            .iter()
            .flat_map(|it| PREFIX_DIRECTORIES.map(|name| it.join(name)));
        directories.chain([program.clone()]).collect()
    }

    /// Returns the canonical path of the file that `command` executes.
    fn find_program(command: &Command) -> Option<PathBuf> {
        let program = command.get_program();
        let working_directory = command.get_current_dir().unwrap_or(Path::new("."));
        if program.as_encoded_bytes().contains(&b'/') {
            return working_directory.join(program).canonicalize().ok();
        }
        let search_path = match command.get_envs().find(|(name, _)| *name == "PATH") {
            Some((_, value)) => value?.to_owned(),
            None => env::var_os("PATH")?,
        };
        env::split_paths(&search_path)
            .map(|directory| working_directory.join(directory).join(program))
            .find(|path| {
                rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok() && path.is_file()
            })?
            .canonicalize()
            .ok()
    }
}
