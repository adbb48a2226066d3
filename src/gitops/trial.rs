//! Renders a repository with some files replaced in memory, so that an edit is verified before it is written.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{RepositoryRequest, paths::read_text};

/// A request with a trial also keeps every rendered object, in `Manifests::objects`.
#[derive(Debug, Clone, Default)]
pub struct Trial {
    /// The replacement content, by canonical path.
    pub files: Arc<HashMap<PathBuf, Arc<str>>>,
    /// Runs each renderer again, which reveals the fields that differ between two renders of equal inputs.
    pub skips_render_cache: bool,
}

impl Trial {
    pub fn find_content(&self, path: &Path) -> Option<Arc<str>> {
        self.files.get(path).cloned()
    }
}

impl RepositoryRequest {
    /// Like [`read_text`], with the trial's replacement if there is one.
    pub(super) fn read_text(&self, path: &Path) -> String {
        match self.trial.as_ref().and_then(|it| it.find_content(path)) {
            Some(content) => content.trim_start_matches('\u{feff}').to_owned(),
            None => read_text(path),
        }
    }
}
