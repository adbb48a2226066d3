//! Identifies the build behind a floating tag or a running digest, and finds its version tag.

use super::{
    ManifestHead, RegistryClient, RegistryError, Repository,
    version_tags::{is_version_tag, rank_version_tags},
};

/// The most version tags that are compared with one build, each with one HEAD request.
const MAX_VERSION_REQUEST_COUNT: usize = 100;
/// The most indexes that are searched for a platform's manifest. Docker Hub counts each as a pull.
const MAX_INDEX_REQUEST_COUNT: usize = 10;

pub struct BuildQuery<'a> {
    pub tag: &'a str,
    /// `None` selects the build that `tag` points to.
    pub digest: Option<&'a str>,
    /// Whether `digest` can be one platform's manifest although the Pod pulled an index.
    pub is_per_platform: bool,
    pub keeps_tag: bool,
}

#[derive(Debug, Clone)]
pub struct Build {
    /// The digest of the index, if the build has a known one.
    pub digest: String,
    pub tag: String,
    /// Whether the queried tag now points to another build, or no longer exists.
    pub has_moved: bool,
    /// Whether `digest` can still be one platform's manifest.
    pub is_per_platform: bool,
    /// Why the search for a version tag stopped early. `digest` is confirmed nonetheless.
    pub search_error: Option<RegistryError>,
}

impl RegistryClient {
    /// Returns `None` if the repository lacks the queried digest, or without one the tag.
    pub fn resolve_build(
        &self,
        repository: &Repository,
        query: &BuildQuery,
    ) -> Result<Option<Build>, RegistryError> {
        let current = self.find_manifest(repository, query.tag)?;
        let own = match query.digest {
            Some(digest) if current.as_ref().is_none_or(|it| it.digest != digest) => {
                self.find_manifest(repository, digest)?
            }
            _ => current.clone(),
        };
        let Some(mut own) = own else { return Ok(None) };
        if let Some(current) = &current
            && self.is_platform_of(repository, &own, current)?
        {
            own = current.clone();
        }
        let has_moved = current.is_none_or(|it| it.digest != own.digest);
        let mut build = Build {
            is_per_platform: query.is_per_platform && has_moved && !own.is_index,
            digest: own.digest.clone(),
            tag: query.tag.to_owned(),
            has_moved,
            search_error: None,
        };
        let keeps_tag = query.keeps_tag || is_version_tag(query.tag);
        if !keeps_tag || build.is_per_platform {
            match self.find_version(repository, query.tag, &own, build.is_per_platform) {
                Ok(None) => {}
                Ok(Some((tag, digest))) => {
                    (build.digest, build.is_per_platform) = (digest, false);
                    build.tag = if keeps_tag { build.tag } else { tag };
                }
                Err(error) => build.search_error = Some(error),
            }
        }
        Ok(Some(build))
    }

    /// Returns the first version tag that points to `own` or, with `searches_indexes`, to an index of it.
    fn find_version(
        &self,
        repository: &Repository,
        floating_tag: &str,
        own: &ManifestHead,
        searches_indexes: bool,
    ) -> Result<Option<(String, String)>, RegistryError> {
        let tags = self.list_tags(repository)?;
        let mut searched_indexes = Vec::new();
        for tag in rank_version_tags(&tags, floating_tag)
            .into_iter()
            .take(MAX_VERSION_REQUEST_COUNT)
        {
            let Some(head) = self.find_manifest(repository, tag)? else {
                continue;
            };
            let is_searched = searches_indexes
                && searched_indexes.len() < MAX_INDEX_REQUEST_COUNT
                && !searched_indexes.contains(&head.digest);
            if head.digest == own.digest
                || (is_searched && self.is_platform_of(repository, own, &head)?)
            {
                return Ok(Some((tag.to_owned(), head.digest)));
            }
            searched_indexes.extend((is_searched && head.is_index).then_some(head.digest));
        }
        Ok(None)
    }

    fn is_platform_of(
        &self,
        repository: &Repository,
        manifest: &ManifestHead,
        index: &ManifestHead,
    ) -> Result<bool, RegistryError> {
        if manifest.is_index || !index.is_index {
            return Ok(false);
        }
        let platforms = self.fetch_manifest(repository, &index.digest)?.manifests;
        Ok(platforms
            .iter()
            .flatten()
            .any(|it| it.digest == manifest.digest))
    }

    fn find_manifest(
        &self,
        repository: &Repository,
        reference: &str,
    ) -> Result<Option<ManifestHead>, RegistryError> {
        match self.read_manifest_head(repository, reference) {
            Err(RegistryError::Http(error)) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }
}
