//! Renders a kustomization, after the edits that its deployer makes.

mod collector;
mod edits;
mod helm_charts;
mod references;
mod remote;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use self::collector::Collector;
use super::{RenderContext, Target, Usage, inputs::Inputs};
use crate::gitops::{
    error::RenderError,
    flux::substitute_documents,
    json::ValueExt,
    paths::{compute_relative_path, join_lexically},
    source::{Storage, Tree, TreeFile},
    spec::{KustomizeOptions, RenderSpec},
};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub fn is_kustomization(file: &Path) -> bool {
    FILE_NAMES.iter().any(|name| file.ends_with(name))
}

pub fn find_kustomization(tree: &Tree, directory: &Path) -> Result<Option<TreeFile>, RenderError> {
    let mut files = FILE_NAMES
        .iter()
        .map(|name| tree.find_file(&directory.join(name)));
    files.find_map(Result::transpose).transpose()
}

/// Returns the directory that a spec owns before it is rendered. A top-level kustomization selects
/// its own files, and the rest of the repository can belong to other deployers.
pub fn find_owned_directory(
    root: &Path,
    path: &Path,
    options: &KustomizeOptions,
) -> Option<PathBuf> {
    let directory = join_lexically(root, path);
    let is_selective = directory == root && FILE_NAMES.iter().any(|name| root.join(name).is_file());
    (options.is_flux && !is_selective).then_some(directory)
}

impl RenderContext<'_> {
    pub(super) fn render_kustomization(
        &self,
        spec: &RenderSpec,
        options: &KustomizeOptions,
        usage: &mut Usage,
    ) -> Result<Vec<u8>, RenderError> {
        let tree = self.resolver.resolve_source(&spec.source)?;
        let directory = tree.open_directory(&spec.path)?;
        if tree.storage == Storage::Local {
            usage
                .directories
                .extend(find_owned_directory(&tree.root, &spec.path, options));
        }
        let mut document = match find_kustomization(&tree, &directory)? {
            Some(file) => {
                usage.add_file(&file);
                if file.storage == Storage::Local {
                    usage.target = Target::Kustomization(file.path.clone());
                    if self.check_exclusion(&file.path, usage) {
                        return Ok(Vec::new());
                    }
                }
                file.read_value()?
            }
            None if options.is_flux => self.generate_kustomization(&tree, &directory, usage)?,
            None => {
                return Err(RenderError::MissingPath(
                    tree.format_path(&directory.join(FILE_NAMES[0])),
                ));
            }
        };
        let mut edits = options.edits.clone();
        if options.ignores_missing_components
            && let Some(Value::Array(components)) = edits.get_mut("components")
        {
            components.retain(|it| join_lexically(&directory, it.get_text()).exists());
        }
        edits::apply_edits(&mut document, &edits);
        edits::set_images(&mut document, &options.image_overrides);
        let mut collector = Collector::new(self, Some(&spec.capabilities), usage);
        collector.add_root(tree, &directory, document);
        let mut inputs = collector.into_inputs()?;
        let staged_directory = inputs.strip_common_prefix(&directory);
        let output = self.runner.run_kustomize(&staged_directory, &inputs)?;
        Ok(match &options.variables {
            Some(variables) => {
                substitute_documents(&String::from_utf8_lossy(&output), variables).into_bytes()
            }
            None => output,
        })
    }

    /// Applies the kustomization fields in the object `fields` to `manifests`.
    pub(super) fn transform_manifests(
        &self,
        manifests: Vec<u8>,
        fields: &Value,
    ) -> Result<Vec<u8>, RenderError> {
        let mut kustomization = json!({"resources": ["manifests.yaml"]});
        edits::apply_edits(&mut kustomization, fields);
        let mut inputs = Inputs::default();
        inputs.add_bytes(FILE_NAMES[0], kustomization.to_string());
        inputs.add_bytes("manifests.yaml", manifests);
        self.runner.run_kustomize(Path::new(""), &inputs)
    }

    /// Lists the local files that the kustomization in `directory` uses, its own first. It opens no
    /// connection, and skips what cannot be read.
    pub fn list_kustomization_files(&self, spec: &RenderSpec) -> Vec<PathBuf> {
        let mut usage = Usage::default();
        if let Ok(tree) = self.resolver.resolve_source(&spec.source)
            && let Ok(Some(file)) = find_kustomization(&tree, &spec.path)
        {
            usage.add_file(&file);
            let document = file.read_value().unwrap_or_default();
            Collector::new(self, None, &mut usage).add_root(tree, &spec.path, document);
        }
        usage.files
    }

    /// As in Flux, each subdirectory with a kustomization is one resource, and JSON files are not.
    fn generate_kustomization(
        &self,
        tree: &Tree,
        directory: &Path,
        usage: &mut Usage,
    ) -> Result<Value, RenderError> {
        usage.scanned_directory = Some(directory.to_owned());
        let files = tree.list_files(directory)?;
        let bases: HashMap<_, _> = files
            .iter()
            .filter(|file| is_kustomization(file))
            .filter_map(|file| Some((file.parent()?, file)))
            .collect();
        let mut resources = Vec::new();
        for file in &files {
            let outermost_base = file.ancestors().filter(|it| bases.contains_key(it)).last();
            let is_yaml = file
                .extension()
                .is_some_and(|it| it == "yaml" || it == "yml");
            let resource = match outermost_base {
                Some(base) if bases[base] == file => base,
                None if is_yaml => file,
                _ => continue,
            };
            if !self.check_exclusion(&tree.open_file(file)?.path, usage) {
                resources.push(compute_relative_path(directory, resource));
            }
        }
        Ok(
            json!({"resources": resources.iter().map(|it| it.to_string_lossy()).collect::<Vec<_>>()}),
        )
    }
}
