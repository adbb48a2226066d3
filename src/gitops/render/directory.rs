//! Reads a directory of plain manifests as Argo CD does.

use globset::{Glob, GlobMatcher};
use memchr::memmem;

use super::{RenderContext, Usage};
use crate::gitops::{
    error::{ExternalTool, RenderError},
    manifests::{self, HookPolicy, Manifests},
    spec::{DirectoryOptions, RenderSpec},
};

const SKIP_MARKER: &[u8] = b"+argocd:skip-file-rendering";

impl RenderContext<'_> {
    pub(super) fn render_directory(
        &self,
        spec: &RenderSpec,
        options: &DirectoryOptions,
        usage: &mut Usage,
    ) -> Result<Manifests, RenderError> {
        let tree = self.resolver.resolve_source(&spec.source)?;
        let directory = tree.open_directory(&spec.path)?;
        usage.scanned_directory = Some(directory.clone());
        let include = compile_glob(&options.include_glob)?;
        let exclude = compile_glob(&options.exclude_glob)?;
        let mut all_manifests = Manifests::default();
        let mut jsonnet_file = None;
        for path in tree.list_files(&directory)? {
            let relative = path.trim_prefix(&directory);
            let extension = path.extension().unwrap_or_default();
            let is_manifest = ["yaml", "yml", "json", "jsonnet"]
                .iter()
                .any(|it| extension == *it);
            if !is_manifest || (!options.is_recursive && path.parent() != Some(&directory)) {
                continue;
            }
            let file = tree.open_file(path)?;
            usage.add_file(&file);
            let is_selected = include.as_ref().is_none_or(|glob| glob.is_match(relative))
                && !exclude.as_ref().is_some_and(|glob| glob.is_match(relative));
            if !is_selected || self.check_exclusion(&file.path, usage) {
                continue;
            }
            if extension == "jsonnet" {
                jsonnet_file.get_or_insert_with(|| relative.to_owned());
            } else if memmem::find(&file.read_bytes()?, SKIP_MARKER).is_none() {
                let options = self.get_read_options(HookPolicy::ArgoCd);
                all_manifests.append_manifests(manifests::read_file(&file.path, true, options));
            }
        }
        match jsonnet_file {
            Some(file) => Err(ExternalTool::Jsonnet(file).into()),
            None => Ok(all_manifests),
        }
    }
}

fn compile_glob(pattern: &str) -> Result<Option<GlobMatcher>, RenderError> {
    // In Argo CD `**` equals `*`, so `**/` does not match zero directories as it does in globset.
    let mut characters = Vec::from_iter(pattern.chars());
    characters.dedup_by(|next, previous| (*previous, *next) == ('*', '*'));
    let glob = (!pattern.is_empty())
        .then(|| Glob::new(&String::from_iter(characters)))
        .transpose();
    Ok(glob
        .map_err(RenderError::from_spec_error)?
        .map(|it| it.compile_matcher()))
}
