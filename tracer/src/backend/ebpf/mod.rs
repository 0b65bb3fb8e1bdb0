//! The Linux backend: loads the kernel programs, and reads their maps and rings.
//!
//! It knows no collector and no runtime. They tell it what they need through a [`setup::Setup`].

pub mod btf;
mod call_kinds;
pub mod cgroups;
pub mod clock;
mod config;
pub mod counters;
pub mod draft;
pub mod events;
mod globs;
pub mod groups;
pub mod hook;
pub mod host;
pub mod library;
mod loading;
pub mod maps;
mod pacing;
pub mod probes;
pub mod reader;
pub mod recorder;
pub mod ring;
pub mod setup;
mod slicer;
pub mod stacks;
mod switches;
pub mod sys;
mod targets;
mod tracing;
pub mod uprobe;

pub use self::groups::check_rules;
pub use self::pacing::trace;
