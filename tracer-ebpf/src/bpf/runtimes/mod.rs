//! The kernel parts of the languages' runtimes.

pub mod python;

/// Those that the unwinder asks. Several are listed as nested pairs.
pub type Runtimes = python::frames::Frames;
