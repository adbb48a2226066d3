//! Turns Argo CD's objects into render specs, by the rules of its repo server and controllers.

mod application;
pub mod application_set;
mod duplicates;
mod generator_inputs;
mod renderer;

pub use self::{
    application::{ApplicationSource, plan_application},
    duplicates::remove_overridden_objects,
    generator_inputs::{plan_application_set, render_application_set},
    renderer::select_renderer,
};
