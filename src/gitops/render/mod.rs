//! Turns one `RenderSpec` into manifests.

mod command;
mod directory;
pub mod helm;
mod inputs;
pub mod kustomize;
mod runner;

use std::{
    io::{self, Cursor},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use self::{helm::Chart, runner::Runner};
use super::{
    RepositoryRequest, argocd,
    error::RenderError,
    manifests::{self, HookPolicy, Manifests, ReadOptions, Stream},
    origin::FileIndex,
    source::{SourceResolver, Storage, TreeFile},
    spec::{RenderSpec, Renderer, Source},
    unjudged::Cause,
};
use crate::util::once_map::OnceMap;

/// The user's files that a render depends on. It is also filled in for a render that fails.
#[derive(Debug, Clone, Default)]
pub struct Usage {
    /// In descending precedence. An image can be set in any of them.
    pub files: Vec<PathBuf>,
    /// Directories whose files are all owned by the render, although it may deploy only some.
    pub directories: Vec<PathBuf>,
    pub target: Target,
    pub has_run_command: bool,
    /// A directory whose manifests it deploys without naming them.
    pub scanned_directory: Option<PathBuf>,
    pub unjudged: Vec<(Cause, String)>,
}

/// What a spec turned out to render.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Target {
    /// Plain manifests, or something remote or generated.
    #[default]
    Other,
    /// The path of a local kustomization file.
    Kustomization(PathBuf),
    /// With its directory, if that is local.
    Chart(Option<PathBuf>),
}

#[derive(Debug, Clone, Default)]
pub struct Rendered {
    pub manifests: Manifests,
    pub usage: Usage,
    pub error: Option<RenderError>,
    /// The objects that were removed from `manifests`, because the deployer has a later duplicate.
    pub overridden_indexes: Vec<usize>,
    /// The content of `usage.files`, read on demand.
    pub(super) file_index: OnceLock<Arc<FileIndex>>,
}

/// The state that the renders of one run share.
pub struct RenderContext<'a> {
    pub request: &'a RepositoryRequest,
    pub resolver: SourceResolver<'a>,
    runner: Runner<'a>,
    charts: OnceMap<(Source, PathBuf), Result<Arc<Chart>, RenderError>>,
}

impl<'a> RenderContext<'a> {
    pub fn new(request: &'a RepositoryRequest) -> Self {
        Self {
            request,
            resolver: SourceResolver::new(request),
            runner: Runner::new(request),
            charts: OnceMap::default(),
        }
    }

    /// `keeps_data` keeps the ConfigMaps and Secrets of a plain file, which only deployers read.
    pub fn render_spec(&self, spec: &RenderSpec, keeps_data: bool) -> Rendered {
        let mut rendered = Rendered::default();
        match self.dispatch_spec(spec, keeps_data, None, &mut rendered.usage) {
            Ok(manifests) => rendered.manifests = manifests,
            Err(error) => self.add_example_entry(spec, rendered.error.insert(error)),
        }
        rendered
    }

    /// `hooks` overrides the renderer's own policy.
    fn dispatch_spec(
        &self,
        spec: &RenderSpec,
        keeps_data: bool,
        hooks: Option<HookPolicy>,
        usage: &mut Usage,
    ) -> Result<Manifests, RenderError> {
        let output = match &spec.renderer {
            Renderer::Stdin => {
                let options = self.get_read_options(HookPolicy::WarnOnTests);
                return Ok(manifests::read_stream(
                    "stdin",
                    Stream::from_output(io::stdin()),
                    options,
                ));
            }
            Renderer::File { is_discovered } => {
                let options = ReadOptions {
                    keeps_data,
                    ..self.get_read_options(HookPolicy::RunAll)
                };
                return Ok(manifests::read_file(&spec.path, *is_discovered, options));
            }
            Renderer::Directory(options) => return self.render_directory(spec, options, usage),
            Renderer::Helm(options) => return self.render_release(spec, options, hooks, usage),
            Renderer::Application(source) => {
                let spec = argocd::select_renderer(self, spec, source, usage)?;
                return self.dispatch_spec(&spec, keeps_data, Some(HookPolicy::ArgoCd), usage);
            }
            Renderer::Kustomize(options) => self.render_kustomization(spec, options, usage)?,
            Renderer::Command(arguments) => {
                usage.has_run_command = true;
                return self.render_command(spec, arguments, hooks, usage);
            }
            Renderer::Text { manifests, patches } if patches.is_empty() => {
                manifests.clone().into_bytes()
            }
            Renderer::Text { manifests, patches } => self.transform_manifests(
                manifests.clone().into_bytes(),
                &serde_json::json!({"patches": patches}),
            )?,
            Renderer::ApplicationSet(set) => {
                argocd::render_application_set(self, spec, &set.0, &set.1)?.into_bytes()
            }
        };
        Ok(self.parse_output(output, hooks.unwrap_or(HookPolicy::RunAll)))
    }

    fn get_read_options<'o>(&'o self, hooks: HookPolicy<'o>) -> ReadOptions<'o> {
        ReadOptions {
            kinds: &self.request.kinds,
            keeps_documents: self.request.keeps_documents,
            keeps_data: true,
            trial: self.request.trial.as_ref(),
            hooks,
        }
    }

    /// Diagnostics in the result name no file, because the output is in none.
    fn parse_output(&self, output: Vec<u8>, hooks: HookPolicy) -> Manifests {
        let stream = Stream::from_output(Cursor::new(output));
        manifests::read_stream("", stream, self.get_read_options(hooks))
    }

    /// Records the glob in `usage` if `path` is excluded.
    fn check_exclusion(&self, path: &Path, usage: &mut Usage) -> bool {
        let glob = self.request.exclusions.find_glob(path);
        usage
            .unjudged
            .extend(glob.map(|glob| (Cause::Excluded, glob.to_owned())));
        glob.is_some()
    }
}

impl Usage {
    pub fn add_file(&mut self, file: &TreeFile) {
        if file.storage == Storage::Local {
            self.files.push(file.path.clone());
        }
    }
}

impl Target {
    /// Returns the local file that stands for the target.
    pub fn find_file(&self) -> Option<PathBuf> {
        match self {
            Self::Other => None,
            Self::Kustomization(file) => Some(file.clone()),
            Self::Chart(directory) => Some(directory.as_ref()?.join(helm::CHART_FILE)),
        }
    }
}
