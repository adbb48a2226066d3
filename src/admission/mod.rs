//! AdmissionReview parsing, decisions and responses.

pub mod decision;
mod envelope;
pub mod guard;
pub mod response;
pub mod review;
