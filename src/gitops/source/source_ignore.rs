//! The files that Flux's source-controller leaves out of an artifact.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Tree;
use crate::gitops::error::RenderError;

/// source-controller drops these defaults as soon as the source has a pattern of its own.
const DEFAULT_PATTERNS: &str = "\
*.{jpg,jpeg,gif,png,wmv,flv,tar.gz,zip}
.{github,circleci}/
.{travis,gitlab-ci,drone,goreleaser}.yml
{appveyor,codeship-services,codeship-steps}.yml
{cloudbuild,.sops,.flux}.yaml
";

/// In ascending precedence.
pub struct SourceIgnore(Vec<Gitignore>);

impl SourceIgnore {
    /// `patterns` is the source's `spec.ignore`.
    pub fn read_tree(tree: &Tree, patterns: &str) -> Result<Self, RenderError> {
        let mut files = tree.list_files(&tree.root)?;
        files.retain(|file| file.ends_with(".sourceignore"));
        files.sort_by_key(|file| file.components().count());
        let mut matchers = Vec::new();
        for file in files {
            let text = tree.open_file(file)?.read_text()?;
            matchers.push(build_matcher(file.parent().unwrap_or(file), &text)?);
        }
        matchers.push(build_matcher(&tree.root, patterns)?);
        if matchers.iter().all(Gitignore::is_empty) {
            matchers.push(build_matcher(&tree.root, DEFAULT_PATTERNS)?);
        }
        Ok(Self(matchers))
    }

    pub fn is_ignored(&self, file: &Path) -> bool {
        let matchers = self.0.iter().rev().filter(|it| file.starts_with(it.path()));
        let mut matches = matchers.map(|it| it.matched_path_or_any_parents(file, false));
        matches
            .find(|it| !it.is_none())
            .is_some_and(|it| it.is_ignore())
    }
}

fn build_matcher(directory: &Path, patterns: &str) -> Result<Gitignore, RenderError> {
    let mut builder = GitignoreBuilder::new(directory);
    for line in patterns.lines() {
        builder
            .add_line(None, line)
            .map_err(RenderError::from_spec_error)?;
    }
    builder.build().map_err(RenderError::from_spec_error)
}
