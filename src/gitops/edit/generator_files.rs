//! Lists the local files that an ApplicationSet's git generators can read parameters from.

use std::path::PathBuf;

use globset::{Glob, GlobSetBuilder};
use serde_json::Value;

use crate::gitops::{
    json::ValueExt,
    render::RenderContext,
    spec::{RenderSpec, Renderer},
};

/// The result is a superset: a trial shows which file an Application depends on.
pub fn list_generator_files(context: &RenderContext, spec: &RenderSpec) -> Vec<PathBuf> {
    let Renderer::ApplicationSet(set) = &spec.renderer else {
        return Vec::new();
    };
    let mut globs = GlobSetBuilder::new();
    add_globs(&set.0["spec"], &mut globs);
    let (Ok(globs), Ok(tree)) = (globs.build(), context.resolver.resolve_source(&spec.source))
    else {
        return Vec::new();
    };
    let files = tree.list_files(&tree.root).unwrap_or_default().into_iter();
    let matches = files.filter(|file| globs.is_match(file.trim_prefix(&tree.root)));
    matches
        .filter_map(|file| Some(tree.open_file(file).ok()?.path))
        .collect()
}

/// `parent` has a list of generators.
fn add_globs(parent: &Value, globs: &mut GlobSetBuilder) {
    for generator in parent["generators"].get_items() {
        for entry in generator["git"]["files"].get_items() {
            if let Ok(glob) = Glob::new(entry["path"].get_text()) {
                globs.add(glob);
            }
        }
        add_globs(&generator["matrix"], globs);
        add_globs(&generator["merge"], globs);
    }
}
