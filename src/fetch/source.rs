//! What to fetch, and the result of fetching it.

use std::path::PathBuf;

/// URLs can hold credentials: print them only through [`super::redact_url`], never with `Debug`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SourceRef {
    Git {
        url: String,
        revision: GitRevision,
    },
    OciArtifact {
        /// `oci://HOST/REPOSITORY`.
        url: String,
        reference: OciReference,
        /// Selects the first layer of this type, which can be [`super::ANY_TAR_MEDIA_TYPE`]. `None` selects the
        /// first layer.
        layer_media_type: Option<String>,
        /// Allows plain HTTP on a host that is not loopback.
        is_insecure: bool,
    },
    HelmChart {
        /// The `http(s)://` directory of an `index.yaml`, or an `oci://` prefix.
        repository_url: String,
        chart: String,
        /// An exact version or a [`super::VersionRange`]. Empty means `*`.
        version: String,
        is_insecure: bool,
    },
    HttpFile {
        url: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum GitRevision {
    DefaultBranch,
    Branch(String),
    Tag(String),
    Commit(String),
    /// A full name that starts with `refs/`.
    Reference(String),
    /// A branch, tag, commit or version range, tried in that order.
    Name(String),
    SemVer(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OciReference {
    Digest(String),
    Tag(String),
    /// As in Argo CD: a tag or else a version range, which also matches a tag such as `1.2`.
    Name(String),
    /// `filter` is an unanchored regular expression that a tag must match.
    SemVer {
        range: String,
        filter: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResolvedSource {
    /// The git tree, the extracted layer, the directory of `Chart.yaml` or the downloaded file.
    /// Callers must not modify it.
    pub path: PathBuf,
    /// A commit ID or `sha256:HEX`. `None` if `path` is in a directory mirror, which is mutable.
    pub digest: Option<String>,
    /// The resolved branch, tag or version, or else the commit ID or digest that was requested.
    pub version: String,
}
