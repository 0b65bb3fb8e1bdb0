//! Go's frames and its runtime's assembly on arm64.

pub mod switches;
pub mod threads;
