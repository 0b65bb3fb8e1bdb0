//! End-to-end tests: the real binary, real probes, and workloads with known answers.
//!
//! Tests named `guest_only_…` trace the whole machine or change its state. They are ignored here,
//! and run in the guests of `cargo xtask vm`. Those named `host_only_…` need programs that the
//! guests do not have, or a clock that is not emulated. Those named `systemd_only_…` have a guest
//! of their own. Only the arm64 guest has Go, Java and Node.

#[macro_use]
mod harness;

mod calls;
mod d;
mod daemon;
mod diagnosis;
mod dtrace;
mod faults;
mod go;
mod host;
mod identity;
mod java;
mod layouts;
mod loss;
mod manual;
mod memory;
mod node;
mod outputs;
mod pages;
mod perfetto;
mod profile_formats;
mod python_calls;
mod python_lines;
mod python_names;
mod python_stacks;
mod real_programs;
mod report;
mod requests;
mod reuse;
mod run;
mod stacks;
mod stress;
mod summary;
mod symbols;
mod targets;
mod timeline;
mod top;
mod wakeup;
mod zz_lockdown;
