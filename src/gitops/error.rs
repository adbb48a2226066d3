//! Why something that is deployed was not rendered.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{CHART_FILE, paths::format_relative_path};
use crate::{
    cache::CacheError,
    fetch::FetchError,
    git::GitError,
    util::{
        diagnostic::{Diagnostic, Diagnostics},
        error::format_error_chain,
        process::ProcessError,
        text::{escape_control_characters, format_list},
    },
};

const MAX_GROUPED_NAMES: usize = 5;
const EXCLUDE_HINT: &str = "manifests.exclude or --exclude leaves a file unjudged";

/// `Display` never includes a renderer's message, which can quote a secret.
#[derive(Debug, Clone, thiserror::Error)]
pub enum RenderError {
    #[error("{}", .0.format_cause())]
    Fetch(Arc<FetchError>),
    #[error("rendering needs {0} on PATH")]
    MissingProgram(&'static str),
    #[error("{program} failed; its message is on standard error")]
    Renderer { program: String, stderr: String },
    #[error("{0}; --timeout render=SECONDS allows more")]
    Timeout(Arc<ProcessError>),
    #[error(transparent)]
    Process(Arc<ProcessError>),
    #[error(transparent)]
    Git(Arc<GitError>),
    #[error(transparent)]
    Cache(#[from] CacheError),
    #[error("{0} does not exist")]
    MissingPath(String),
    #[error("{0} leads outside the repository; --allow-path permits a directory")]
    OutsidePath(String),
    #[error("cannot read {path}")]
    Read {
        path: String,
        source: Arc<io::Error>,
    },
    #[error(transparent)]
    InvalidFile(#[from] Diagnostic),
    #[error("references form a cycle: {0}")]
    Cycle(String),
    #[error(
        "{0} is not in the manifests; add the path that deploys it, or put a copy under the cluster's `from`"
    )]
    MissingObject(String),
    #[error("{tool} needs an entry in manifests.commands{}", example.as_ref().map_or(String::new(), |it| format!(", such as {it}")))]
    NeedsCommand {
        tool: ExternalTool,
        example: Option<String>,
    },
    #[error("its entry in manifests.commands runs only with --allow-commands")]
    CommandNotAllowed,
    /// The deployer's spec is invalid, or uses a feature that cannot be evaluated.
    #[error("{0}")]
    InvalidSpec(String),
}

/// A tool that only an entry of `manifests.commands` can run.
#[derive(Debug, Clone, strum::Display)]
pub enum ExternalTool {
    #[strum(to_string = "a helmfile")]
    Helmfile,
    /// With its first file, relative to the source's path.
    #[strum(to_string = "Jsonnet")]
    Jsonnet(PathBuf),
    #[strum(to_string = "a config management plugin")]
    ManagementPlugin,
    #[strum(to_string = "a kustomize plugin")]
    KustomizePlugin,
    #[strum(to_string = "a URL in a generator's or transformer's configuration")]
    KustomizePluginUrl,
}

impl From<ExternalTool> for RenderError {
    fn from(tool: ExternalTool) -> Self {
        Self::NeedsCommand {
            tool,
            example: None,
        }
    }
}

impl RenderError {
    pub fn from_io(path: &Path, error: io::Error) -> Self {
        Self::Read {
            path: format_relative_path(path),
            source: Arc::new(error),
        }
    }

    pub fn from_spec_error(error: impl std::error::Error + 'static) -> Self {
        Self::InvalidSpec(format_error_chain(&error))
    }
}

impl From<ProcessError> for RenderError {
    fn from(error: ProcessError) -> Self {
        match error {
            ProcessError::Timeout { .. } => Self::Timeout(Arc::new(error)),
            _ => Self::Process(Arc::new(error)),
        }
    }
}

impl From<GitError> for RenderError {
    fn from(error: GitError) -> Self {
        Self::Git(Arc::new(error))
    }
}

/// One render that failed.
#[derive(Debug, Clone)]
pub struct RenderFailure {
    pub file: String,
    pub line: Option<usize>,
    /// The Flux or Argo CD object, as `NAMESPACE/KIND/NAME`.
    pub deployer: Option<String>,
    pub error: RenderError,
}

impl RenderFailure {
    /// The result is safe to publish.
    pub fn to_diagnostic(&self) -> Diagnostic {
        let cause = format!("{}; {EXCLUDE_HINT}", format_error_chain(&self.error));
        self.build_diagnostic(self.deployer.as_deref(), &cause)
    }

    fn build_diagnostic(&self, subject: Option<&str>, cause: &str) -> Diagnostic {
        let subject = subject.map_or(String::new(), |it| format!(" {it}"));
        let has_default_values = self.deployer.is_none()
            && self.file.ends_with(CHART_FILE)
            && matches!(self.error, RenderError::Renderer { .. });
        let hint = if has_default_values {
            "; manifests.charts sets a chart's values"
        } else {
            ""
        };
        let message = format!("cannot render{subject}: {cause}{hint}");
        Diagnostic::new(&self.file, self.line, escape_control_characters(&message))
    }

    fn format_private_cause(&self) -> String {
        match &self.error {
            RenderError::Renderer { program, stderr } => format!("{program} failed: {stderr}"),
            error => format_error_chain(error),
        }
    }
}

/// Formats `failures` for standard error: one diagnostic for each cause, with renderers' messages.
pub fn group_failures(failures: &[RenderFailure]) -> Diagnostics {
    let mut groups: Vec<(String, Vec<&RenderFailure>)> = Vec::new();
    let mut group_indexes = HashMap::new();
    for failure in failures {
        let cause = failure.format_private_cause();
        let index = *group_indexes.entry(cause.clone()).or_insert(groups.len());
        if index == groups.len() {
            groups.push((cause, Vec::new()));
        }
        groups[index].1.push(failure);
    }
    let format_group = |(cause, members): (String, Vec<&RenderFailure>)| {
        let first = members[0];
        let names = members
            .iter()
            .map(|it| it.deployer.as_ref().unwrap_or(&it.file));
        let subject = (members.len() > 1).then(|| format_list(names, MAX_GROUPED_NAMES));
        first.build_diagnostic(subject.as_deref().or(first.deployer.as_deref()), &cause)
    };
    let mut diagnostics: Vec<_> = groups.into_iter().map(format_group).collect();
    if let Some(last) = diagnostics.last_mut() {
        last.message += &format!("; {EXCLUDE_HINT}");
    }
    Diagnostics(diagnostics)
}
