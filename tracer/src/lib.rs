//! A live tracer that says where a program's time went.
//!
//! The product is the `tracer` command, so the library offers nothing but its entry point.
//! `ARCHITECTURE.md` in the repository is the map of the code.

// Some of the model is only for what eBPF can see.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

#[cfg(target_os = "linux")]
mod arch;
mod backend;
mod cli;
mod collector;
mod collectors;
#[cfg(target_os = "linux")]
mod d;
mod daemon;
mod diagnosis;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod history;
mod incidents;
mod model;
mod output;
mod recording;
mod runtimes;
mod session;
#[cfg(target_os = "linux")]
mod symbols;
mod system;
mod top;

/// Runs the `tracer` command with the arguments of this process.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
