//! Argument groups that several commands share. A command flattens only the groups that it uses.

mod input;
mod policy;
mod positional;
mod report;

use anyhow::Result;

pub use self::{input::*, policy::*, positional::*, report::*};
use crate::commands::config::{ConfigOverrides, ResolvedConfig};

/// An argument group that contributes to the `ResolvedConfig`.
pub trait OverrideArgs {
    fn apply_to(&self, overrides: &mut ConfigOverrides);
}

/// Applies `groups` in order, so positional arguments must come last.
pub fn resolve_config(groups: &[&dyn OverrideArgs]) -> Result<ResolvedConfig> {
    let mut overrides = ConfigOverrides::default();
    for group in groups {
        group.apply_to(&mut overrides);
    }
    Ok(ResolvedConfig::resolve(overrides)?)
}
