//! Builds a generated artifact as a directory of symlinks, so that findings name the original files.

use std::{collections::BTreeMap, fs, os::unix::fs::symlink, path::PathBuf};

use serde_json::{Value, json};

use super::{SourceResolver, Storage, Tree};
use crate::gitops::{
    error::RenderError,
    flux::{artifact_copy::plan_copies, values::merge_values},
    spec::Source,
};

impl SourceResolver<'_> {
    pub(super) fn build_artifact(
        &self,
        artifact_source: &Source,
        sources: &[(String, Source)],
        operations: &[Value],
    ) -> Result<Tree, RenderError> {
        let root = self.create_temporary_directory()?;
        let mut artifact = Tree::new(artifact_source, root, Storage::External, self.request);
        let mut trees = BTreeMap::new();
        let mut files_by_alias = BTreeMap::new();
        for (alias, source) in sources {
            let tree = self.resolve_source(source)?;
            let files = tree.list_files(&tree.root)?.into_iter();
            let files: Vec<PathBuf> = files.map(|it| it.trim_prefix(&tree.root).into()).collect();
            files_by_alias.insert(alias.clone(), files);
            artifact
                .readable_roots
                .extend(tree.readable_roots.iter().cloned());
            trees.insert(alias, tree);
        }
        let copies =
            plan_copies(operations, &files_by_alias).map_err(RenderError::from_spec_error)?;
        for (path, origins) in copies {
            let destination = artifact.root.join(&path);
            let wrap_error = |error| RenderError::from_io(&path, error);
            fs::create_dir_all(destination.parent().unwrap_or(&artifact.root))
                .map_err(wrap_error)?;
            if let [(alias, origin)] = &origins[..] {
                symlink(trees[alias].root.join(origin), destination).map_err(wrap_error)?;
                continue;
            }
            let mut merged = json!({});
            for (alias, origin) in &origins {
                let tree = &trees[alias];
                merge_values(
                    &mut merged,
                    &tree.open_file(&tree.root.join(origin))?.read_value()?,
                );
            }
            fs::write(destination, merged.to_string()).map_err(wrap_error)?;
        }
        Ok(artifact)
    }
}
