//! Go's frames and its runtime's assembly on x86-64.

pub mod switches;
pub mod threads;
