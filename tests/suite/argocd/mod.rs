//! Tests against Argo CD's real controllers (`make test-argocd`).

mod corpus;
mod delivery;
mod differential;
mod fixtures;
mod generated;
mod sources;
mod templates;
