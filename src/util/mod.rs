//! Helpers with no knowledge of the product. They import nothing else from the crate.

pub mod backoff;
pub mod cleanup;
pub mod clock;
pub mod diagnostic;
pub mod error;
pub mod file_writer;
pub mod http;
pub mod once_map;
pub mod path;
pub mod pattern;
pub mod process;
pub mod sandbox;
pub mod source_file;
pub mod temp_dir;
pub mod text;
pub mod timeouts;
pub mod write_boundary;
