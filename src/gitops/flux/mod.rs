//! Turns Flux's objects into render specs, by the rules of its controllers.

pub mod artifact_copy;
mod artifact_pattern;
mod fields;
mod helm_release;
mod kustomization;
mod operator;
mod resource_set;
mod source;
pub mod substitute;
pub mod values;

pub use self::{
    helm_release::plan_helm_release,
    kustomization::{plan_kustomization, substitute_documents},
    operator::{plan_flux_instance, plan_resource_set},
};
