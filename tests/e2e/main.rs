//! End-to-end tests: the real binary, real probes, and workloads with known answers.
//!
//! Tests that trace the whole machine or change its state are ignored here, and run in the guests
//! of `cargo xtask vm`. Those named `host_only_…` need programs that the guests do not have.

#[macro_use]
mod harness;

mod calls;
mod host;
mod loss;
mod outputs;
mod pages;
mod profile_formats;
mod python_calls;
mod python_stacks;
mod real_programs;
mod run;
mod stacks;
mod summary;
mod symbols;
mod targets;
mod timeline;
mod wakeup;
