//! The names of requests. A name is a request's shape, and never holds its data.

#[cfg(target_os = "linux")]
mod namer;
pub mod paths;
pub mod route;
#[cfg(target_os = "linux")]
pub mod sql;
#[cfg(target_os = "linux")]
mod targets;

#[cfg(target_os = "linux")]
pub use self::namer::Namer;

/// A longer name is cut, and ends in an ellipsis.
const MAX_NAME_BYTES: usize = 200;
