//! Runs an entry of `manifests.commands`.
//!
//! `helm template` does not write the release's namespace into the objects, and helmfile's output does not name its
//! charts. So the command runs with a `helm` wrapper on its PATH, which reports both.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use super::{
    RenderContext, Usage,
    runner::{MAX_OUTPUT_BYTES, build_process_error},
};
use crate::{
    gitops::{
        CHART_FILE,
        error::{ExternalTool, RenderError},
        manifests::{HookPolicy, Manifests},
        paths::{compute_relative_path, join_lexically, read_text},
        spec::RenderSpec,
    },
    util::process::Process,
};

const HELM_WRAPPER: &str = include_str!("helm_wrapper.sh");
/// The wrapper's comment around the output of a release. The closing one has no namespace.
const NAMESPACE_MARKER: &str = "# polexc-release-namespace:";
/// The wrapper's list of chart directories, next to it.
const CHART_LIST_FILE: &str = "helm.charts";

impl RenderContext<'_> {
    /// `hooks` is set for the source of an Application, whose destination decides the namespace.
    pub(super) fn render_command(
        &self,
        spec: &RenderSpec,
        arguments: &[String],
        hooks: Option<HookPolicy>,
        usage: &mut Usage,
    ) -> Result<Manifests, RenderError> {
        let tree = self.resolver.resolve_source(&spec.source)?;
        let path = join_lexically(&tree.root, &spec.path);
        usage.directories.push(path);
        let Some((program, arguments)) = arguments.split_first() else {
            return Err(RenderError::from(ExternalTool::Helmfile));
        };
        if !self.request.allows_commands {
            return Err(RenderError::CommandNotAllowed);
        }
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&self.request.settings_directory);
        let wrapper_directory = install_helm_wrapper(&mut command)?;
        let output = Process::spawn(&mut command, None, self.request.timeouts.render)?
            .collect_output(MAX_OUTPUT_BYTES)?;
        if let Some(directory) = wrapper_directory {
            let charts = read_text(&directory.path().join(CHART_LIST_FILE));
            let files = charts.lines().map(|it| Path::new(it).join(CHART_FILE));
            usage
                .files
                .extend(files.filter(|it| it.starts_with(&tree.root)));
            usage.files.sort();
            usage.files.dedup();
        }
        if !output.status.success() {
            return Err(build_process_error(program, &output));
        }
        let markers = find_namespace_markers(&output.stdout);
        let mut manifests = self.parse_output(output.stdout, hooks.unwrap_or(HookPolicy::RunAll));
        if hooks.is_none() {
            fill_namespaces(&mut manifests, &markers);
        }
        Ok(manifests)
    }

    /// Adds an entry that the user can copy to a `NeedsCommand` error of a local `spec`.
    pub(super) fn add_example_entry(&self, spec: &RenderSpec, error: &mut RenderError) {
        if let RenderError::NeedsCommand { tool, example } = error
            && let Some(root) = self.resolver.find_working_tree(&spec.source)
        {
            let path = join_lexically(root, &spec.path);
            let path = compute_relative_path(&self.request.settings_directory, &path);
            *example = Some(format_entry(tool, path));
        }
    }
}

fn format_entry(tool: &ExternalTool, mut path: PathBuf) -> String {
    if path.as_os_str().is_empty() {
        path.push(".");
    }
    let quote_path = |path: &Path| serde_json::Value::from(path.to_string_lossy()).to_string();
    let quoted = quote_path(&path);
    let run = match tool {
        ExternalTool::Helmfile => format!("helmfile, --file, {quoted}, template"),
        ExternalTool::Jsonnet(file) => format!("jsonnet, {}", quote_path(&path.join(file))),
        ExternalTool::ManagementPlugin => "PROGRAM, ARGUMENT".to_owned(),
        ExternalTool::KustomizePlugin | ExternalTool::KustomizePluginUrl => {
            format!("kustomize, build, --enable-alpha-plugins, --enable-exec, {quoted}")
        }
    };
    format!("{{path: {quoted}, run: [{run}]}}")
}

/// Returns the wrapper's directory, or `None` if there is no `helm` to wrap.
fn install_helm_wrapper(command: &mut Command) -> Result<Option<TempDir>, RenderError> {
    let (Ok(helm), Some(mut search_path)) = (which::which("helm"), env::var_os("PATH")) else {
        return Ok(None);
    };
    let write_wrapper = || {
        let directory = TempDir::with_prefix("polexc-")?;
        let file = directory.path().join("helm");
        fs::write(&file, HELM_WRAPPER)?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o700))?;
        Ok(directory)
    };
    let directory =
        write_wrapper().map_err(|error| RenderError::from_io(&env::temp_dir(), error))?;
    command.env("POLEXC_HELM_PATH", &search_path);
    search_path = [directory.path().as_os_str(), &search_path].join(":".as_ref());
    command.env("POLEXC_HELM", helm).env("PATH", search_path);
    Ok(Some(directory))
}

/// Returns the line number and the namespace of each marker.
fn find_namespace_markers(output: &[u8]) -> Vec<(u32, String)> {
    let lines = (1..).zip(output.split(|byte| *byte == b'\n'));
    let markers = lines.filter_map(|(number, line)| {
        let namespace = line.strip_prefix(NAMESPACE_MARKER.as_bytes())?;
        Some((number, String::from_utf8_lossy(namespace).trim().to_owned()))
    });
    markers.collect()
}

fn fill_namespaces(manifests: &mut Manifests, markers: &[(u32, String)]) {
    let find_namespace = |line: u32| {
        let count = markers.partition_point(|(start, _)| *start <= line);
        markers[..count].last().map_or("", |(_, it)| it).to_owned()
    };
    let workloads = manifests.workloads.iter_mut();
    let others = manifests.others.iter_mut();
    let objects = workloads
        .map(|it| (&mut it.namespace, it.line))
        .chain(others.map(|it| (&mut it.namespace, it.line)));
    for (namespace, line) in objects.filter(|(namespace, _)| namespace.is_empty()) {
        *namespace = find_namespace(line);
    }
    for resource in &mut manifests.resources {
        if resource.get_namespace().is_empty() && resource.object["metadata"].is_object() {
            resource.object["metadata"]["namespace"] = find_namespace(resource.line).into();
        }
    }
}
