//! Runs Helm and kustomize in a sandbox, and caches their results by a hash of every input.

use std::{
    env,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, OnceLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};

use super::inputs::{Inputs, hash_field};
use crate::{
    gitops::{RepositoryRequest, error::RenderError},
    util::{process::ProcessOutput, sandbox::Sandbox, text::truncate_text},
};

pub const MAX_OUTPUT_BYTES: usize = 128 << 20;
const MAX_MEMORY_BYTES: u64 = 1 << 30;
const RENDER_BUCKET: &str = "renders";
const VERSION_BUCKET: &str = "renderer-versions";
/// A smaller executable is a wrapper, whose target can change while the wrapper does not.
const MIN_RENDERER_BYTES: u64 = 4 << 20;

/// An installed renderer.
struct Program {
    name: &'static str,
    path: PathBuf,
    version: Vec<u8>,
}

type ProgramCell = OnceLock<Result<Arc<Program>, RenderError>>;

pub struct Runner<'a> {
    request: &'a RepositoryRequest,
    helm: ProgramCell,
    kustomize: ProgramCell,
}

impl<'a> Runner<'a> {
    pub fn new(request: &'a RepositoryRequest) -> Self {
        Self {
            request,
            helm: OnceLock::new(),
            kustomize: OnceLock::new(),
        }
    }

    pub fn run_helm(&self, arguments: &[String], inputs: &Inputs) -> Result<Vec<u8>, RenderError> {
        let program = self
            .helm
            .get_or_init(|| self.find_program(&["helm"], "helm"));
        self.run_cached(&*program.clone()?, arguments, inputs)
    }

    /// `directory` is relative to the root of `inputs`.
    pub fn run_kustomize(&self, directory: &Path, inputs: &Inputs) -> Result<Vec<u8>, RenderError> {
        let find = || self.find_program(&["kustomize", "kubectl"], "kustomize or kubectl");
        let program = self.kustomize.get_or_init(find).clone()?;
        let verb = if program.name == "kubectl" {
            "kustomize"
        } else {
            "build"
        };
        let directory = format!("./{}", directory.display());
        let arguments = [verb, "--load-restrictor=LoadRestrictionsNone", &directory];
        self.run_cached(&program, &arguments.map(str::to_owned), inputs)
    }

    fn run_cached(
        &self,
        program: &Program,
        arguments: &[String],
        inputs: &Inputs,
    ) -> Result<Vec<u8>, RenderError> {
        let mut hasher = Sha256::new();
        hash_field(&mut hasher, &program.version);
        hash_field(&mut hasher, format!("{arguments:?}").as_bytes());
        inputs.update_hash(&mut hasher);
        let key = BASE64_STANDARD.encode(hasher.finalize());
        let cache = &self.request.cache;
        // An entry is stdout or stderr, followed by the exit status.
        let uses_cache = !self
            .request
            .trial
            .as_ref()
            .is_some_and(|it| it.skips_render_cache);
        let cached_entry = uses_cache.then(|| cache.read_entry(RENDER_BUCKET, &key));
        let mut entry = match cached_entry.flatten() {
            Some(entry) => entry,
            None => {
                let staging = cache.create_staging_directory()?;
                let directory = staging.path();
                inputs
                    .write_files(directory)
                    .map_err(|error| RenderError::from_io(directory, error))?;
                let output = self.run_sandboxed(&program.path, arguments, directory)?;
                let entry = match output.status.code() {
                    Some(0) => [output.stdout, vec![0]].concat(),
                    Some(1) => {
                        let stderr = String::from_utf8_lossy(&output.stderr);
                        let stderr = stderr.replace(&*directory.to_string_lossy(), ".");
                        [stderr.into_bytes(), vec![1]].concat()
                    }
                    // A crash or a kill can depend on the machine, so it is not cached.
                    _ => return Err(build_process_error(program.name, &output)),
                };
                // Equal inputs must give one result, also for a chart with random output.
                match uses_cache {
                    true => cache.insert_entry(RENDER_BUCKET, &key, entry)?,
                    false => entry,
                }
            }
        };
        match entry.pop() {
            Some(0) => Ok(entry),
            _ => Err(build_renderer_error(program.name, &entry)),
        }
    }

    fn run_sandboxed(
        &self,
        program: &Path,
        arguments: &[String],
        directory: &Path,
    ) -> Result<ProcessOutput, RenderError> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(directory).env_clear();
        command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command
            .env("HOME", "/nonexistent")
            .env("HELM_NO_PLUGINS", "1")
            .env("KUBECONFIG", "/dev/null");
        // A render is short, so garbage collection and extra threads only cost time.
        command.envs([
            ("GOGC", "off"),
            ("GOMEMLIMIT", "400MiB"),
            ("GOMAXPROCS", "1"),
        ]);
        let sandbox = Sandbox {
            readable_paths: vec![directory.to_owned()],
            timeout: self.request.timeouts.render,
            max_memory_bytes: MAX_MEMORY_BYTES,
            max_output_bytes: MAX_OUTPUT_BYTES,
        };
        Ok(sandbox.run_command(&mut command)?)
    }

    /// Returns the first of `names` that is on `PATH`.
    fn find_program(
        &self,
        names: &[&'static str],
        label: &'static str,
    ) -> Result<Arc<Program>, RenderError> {
        let found = names
            .iter()
            .find_map(|name| Some((*name, which::which(name).ok()?)));
        let (name, path) = found.ok_or(RenderError::MissingProgram(label))?;
        let metadata = path
            .metadata()
            .map_err(|error| RenderError::from_io(&path, error))?;
        // Asking for the version takes as long as the rest of a cached run.
        let key = format!(
            "{:?}",
            (
                &path,
                metadata.ino(),
                metadata.len(),
                metadata.ctime(),
                metadata.ctime_nsec()
            )
        );
        let cache = &self.request.cache;
        let cached = cache.read_entry(VERSION_BUCKET, &key);
        let version = match cached.filter(|_| metadata.len() >= MIN_RENDERER_BYTES) {
            Some(version) => version,
            None => {
                let mut arguments = vec!["version".to_owned()];
                arguments.extend((name == "kubectl").then(|| "--client".to_owned()));
                let output = self.run_sandboxed(
                    &path,
                    &arguments,
                    cache.create_staging_directory()?.path(),
                )?;
                if !output.status.success() {
                    return Err(build_process_error(name, &output));
                }
                cache.write_entry(VERSION_BUCKET, &key, &output.stdout)?;
                output.stdout
            }
        };
        Ok(Arc::new(Program {
            name,
            path,
            version,
        }))
    }
}

pub fn build_process_error(program: &str, output: &ProcessOutput) -> RenderError {
    let status = format!("({}) ", output.status);
    build_renderer_error(program, &[status.as_bytes(), &output.stderr].concat())
}

fn build_renderer_error(program: &str, stderr: &[u8]) -> RenderError {
    let stderr = String::from_utf8_lossy(stderr);
    let is_noise = |line: &str| {
        line.is_empty() || line.starts_with("# Warning") || line.starts_with("Use --debug")
    };
    let lines: Vec<_> = stderr.lines().filter(|line| !is_noise(line)).collect();
    RenderError::Renderer {
        program: program.to_owned(),
        stderr: truncate_text(&lines.join(" "), 1000).into_owned(),
    }
}
