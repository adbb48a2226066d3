//! Collects every file that a kustomization uses. Remote resources and charts are replaced by staged
//! files, so that kustomize needs neither the network nor Helm.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    FILE_NAMES, find_kustomization,
    references::{KUSTOMIZATION_FIELDS, PLUGIN_FIELDS, Role, is_inline, list_references},
    remote::{RemoteResource, parse_remote_resource},
};
use crate::{
    fetch::SourceRef,
    gitops::{
        error::{ExternalTool, RenderError},
        paths::{compute_relative_path, join_lexically},
        render::{RenderContext, Usage, inputs::Inputs},
        source::{Storage, Tree},
        spec::{Capabilities, Source},
    },
    yaml::parser::parse_documents,
};

const MAX_DEPTH: usize = 64;

/// The directory of one kustomization.
#[derive(Clone)]
pub(super) struct Scope {
    pub tree: Arc<Tree>,
    /// Canonical.
    pub directory: PathBuf,
    /// Absolute. It differs from `directory` inside a remote base.
    pub staged_directory: PathBuf,
}

impl Scope {
    fn to_staged_path(&self, path: &Path) -> PathBuf {
        join_lexically(
            &self.staged_directory,
            compute_relative_path(&self.directory, path),
        )
    }
}

pub(super) struct Collector<'a> {
    pub context: &'a RenderContext<'a>,
    /// `None` only lists the local files in `usage`.
    pub capabilities: Option<&'a Capabilities>,
    pub usage: &'a mut Usage,
    pub inputs: Inputs,
    /// Staged paths.
    visited: HashSet<PathBuf>,
    /// The canonical directories from the root to the current kustomization.
    stack: Vec<PathBuf>,
    /// The first one. Collection continues, so that `usage` is as complete as possible.
    error: Option<RenderError>,
}

impl<'a> Collector<'a> {
    pub fn new(
        context: &'a RenderContext<'a>,
        capabilities: Option<&'a Capabilities>,
        usage: &'a mut Usage,
    ) -> Self {
        Self {
            context,
            capabilities,
            usage,
            inputs: Inputs::default(),
            visited: HashSet::new(),
            stack: Vec::new(),
            error: None,
        }
    }

    pub fn add_root(&mut self, tree: Arc<Tree>, directory: &Path, document: Value) {
        let scope = Scope {
            tree,
            directory: directory.to_owned(),
            staged_directory: directory.to_owned(),
        };
        self.add_document(&scope, document);
    }

    pub fn into_inputs(self) -> Result<Inputs, RenderError> {
        self.error.map_or(Ok(self.inputs), Err)
    }

    pub fn record_result<T>(&mut self, result: Result<T, RenderError>) -> Option<T> {
        result.map_err(|error| self.error.get_or_insert(error)).ok()
    }

    fn add_document(&mut self, scope: &Scope, mut document: Value) {
        self.stack.push(scope.directory.clone());
        self.convert_chart_generators(scope, &mut document);
        for (pointer, entry, role) in list_references(&document, KUSTOMIZATION_FIELDS) {
            let result = self.add_entry(scope, &entry, role);
            if let Some((entry, field)) = self
                .record_result(result)
                .zip(document.pointer_mut(&pointer))
            {
                *field = entry.into();
            }
        }
        if document.is_null() {
            document = json!({});
        }
        if document.is_object() {
            let charts = self.inflate_charts(scope, &mut document);
            // kustomize rejects a file without fields, which Flux accepts.
            if document["resources"].is_null() {
                document["resources"] = json!([]);
            }
            if let Value::Array(resources) = &mut document["resources"] {
                resources.extend(charts.into_iter().map(Value::from));
            }
        }
        self.inputs.add_bytes(
            scope.staged_directory.join(FILE_NAMES[0]),
            document.to_string(),
        );
        self.stack.pop();
    }

    /// Returns the entry that names the staged copy.
    fn add_entry(&mut self, scope: &Scope, entry: &str, role: Role) -> Result<String, RenderError> {
        if is_inline(entry) {
            if role == Role::Plugin {
                self.add_plugin_files(scope, entry)?;
            }
            return Ok(entry.to_owned());
        }
        let (key, name) = match entry.find('=').filter(|_| role == Role::GeneratorFile) {
            Some(index) => entry.split_at(index + 1),
            None => ("", entry),
        };
        let staged_path = match parse_remote_resource(name) {
            Some(_) if self.capabilities.is_none() => return Ok(entry.to_owned()),
            Some(remote) => self.add_remote(scope, name, remote, role)?,
            None => self.add_path(scope, &join_lexically(&scope.directory, name), role)?,
        };
        Ok(format!(
            "{key}{}",
            compute_relative_path(&scope.staged_directory, &staged_path).display()
        ))
    }

    /// Returns the staged path.
    fn add_path(&mut self, scope: &Scope, path: &Path, role: Role) -> Result<PathBuf, RenderError> {
        if matches!(role, Role::Resource | Role::Plugin)
            && let Some(directory) = scope.tree.find_directory(path)?
        {
            let base = Scope {
                tree: scope.tree.clone(),
                staged_directory: scope.to_staged_path(&directory),
                directory,
            };
            self.add_base(&base)?;
            return Ok(base.staged_directory);
        }
        let staged_path = scope.to_staged_path(path);
        let file = scope.tree.open_file(path)?;
        if self.visited.insert(staged_path.clone()) {
            self.usage.add_file(&file);
            if self.capabilities.is_some() {
                self.inputs.add_file(&staged_path, &file)?;
            }
        }
        if role == Role::Plugin {
            self.add_plugin_files(scope, &file.read_text()?)?;
        }
        Ok(staged_path)
    }

    fn add_base(&mut self, base: &Scope) -> Result<(), RenderError> {
        if self.stack.contains(&base.directory) || self.stack.len() >= MAX_DEPTH {
            let start = self
                .stack
                .iter()
                .position(|it| *it == base.directory)
                .unwrap_or(MAX_DEPTH - 1);
            let cycle = self.stack[start..].iter().chain([&base.directory]);
            let names: Vec<_> = cycle.map(|it| base.tree.format_path(it)).collect();
            return Err(RenderError::Cycle(names.join(" -> ")));
        }
        if self.visited.insert(base.staged_directory.clone()) {
            let missing = || {
                RenderError::MissingPath(base.tree.format_path(&base.directory.join(FILE_NAMES[0])))
            };
            let file = find_kustomization(&base.tree, &base.directory)?.ok_or_else(missing)?;
            self.usage.add_file(&file);
            self.add_document(base, file.read_value()?);
        }
        Ok(())
    }

    fn add_plugin_files(&mut self, scope: &Scope, text: &str) -> Result<(), RenderError> {
        // kustomize reports a configuration that does not parse.
        for document in parse_documents(text).unwrap_or_default() {
            if document.is_map() && document["apiVersion"].text() != "builtin" {
                return Err(ExternalTool::KustomizePlugin.into());
            }
            for (_, entry, role) in list_references(&document.to_json(), PLUGIN_FIELDS) {
                if parse_remote_resource(&entry).is_some() {
                    return Err(ExternalTool::KustomizePluginUrl.into());
                }
                self.add_entry(scope, &entry, role)?;
            }
        }
        Ok(())
    }

    fn add_remote(
        &mut self,
        scope: &Scope,
        entry: &str,
        remote: RemoteResource,
        role: Role,
    ) -> Result<PathBuf, RenderError> {
        let (source, path) = match remote {
            RemoteResource::File => (
                Source::Fetched(SourceRef::HttpFile {
                    url: entry.to_owned(),
                }),
                String::new(),
            ),
            RemoteResource::Git {
                url,
                revision,
                path,
            } if scope.tree.storage == Storage::Local => {
                let working_tree = scope.tree.root.clone();
                (
                    Source::Git {
                        url,
                        revision,
                        working_tree,
                        is_bootstrap: false,
                    },
                    path,
                )
            }
            RemoteResource::Git {
                url,
                revision,
                path,
            } => (Source::Fetched(SourceRef::Git { url, revision }), path),
        };
        let tree = self.context.resolver.resolve_source(&source)?;
        let mut staged_directory = scope
            .staged_directory
            .join(format!(".remote-{}", self.visited.len()));
        if tree.root.is_file() {
            // A generator takes its key from the file name.
            let name = entry
                .split('?')
                .next()
                .and_then(|it| Path::new(it).file_name());
            staged_directory.push(name.unwrap_or_default());
        }
        let path = join_lexically(&tree.root, path);
        let directory = tree.root.clone();
        self.add_path(
            &Scope {
                tree,
                directory,
                staged_directory,
            },
            &path,
            role,
        )
    }
}
