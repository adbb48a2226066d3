//! Formats errors for a message that has no source chain of its own.

use std::{error::Error, iter};

/// Joins the messages of `error` and of its sources with `: `.
pub fn format_error_chain(error: &dyn Error) -> String {
    let chain = iter::successors(Some(error), |&error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}

/// Returns the last error in the source chain of `error`.
pub fn find_root_cause(error: &dyn Error) -> &dyn Error {
    error.source().map_or(error, find_root_cause)
}
