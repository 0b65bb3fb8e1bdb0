//! End-to-end tests: the real binary, real probes, and workloads with known answers.
//!
//! Tests that trace the whole machine or change its state are ignored here, and run in the guests
//! of `cargo xtask vm`.

#[macro_use]
mod harness;

mod calls;
mod host;
mod loss;
mod outputs;
mod real_programs;
mod run;
mod targets;
mod timeline;
