//! What a repository deploys, as its deployers would render it.
//!
//! `discover` finds the roots, `graph` follows the Flux and Argo CD objects in them, `source` and
//! `render` produce each spec's manifests, and `origin` finds the line that sets an image.

pub mod absent_paths;
mod argocd;
mod discover;
pub mod edit;
pub mod error;
pub mod fingerprint;
mod flux;
mod graph;
mod json;
mod label_selector;
pub mod manifests;
pub mod origin;
pub mod paths;
mod placeholder;
mod render;
mod repository;
pub mod request;
mod revisions;
mod source;
mod spec;
mod template;
pub mod trial;
mod unit;
pub mod unjudged;
pub mod walk;

pub use self::{
    flux::substitute::substitute_variables,
    render::{Target, helm::CHART_FILE},
    repository::Repository,
    request::RepositoryRequest,
    spec::Capabilities,
    unit::Unit,
};
