//! Reports, computed from a policy and an index of violations. The CLI, the HTTP routes, the page
//! and the metrics all start here.

pub mod debt;
pub mod expiry;
pub mod format;
mod query;
pub mod scan;
pub mod usage;

pub use self::query::{QueryError, ReportQuery, parse_limit, validate_team};
use crate::violations::NamespaceViolations;
pub use crate::violations::format_qualified_namespace;
