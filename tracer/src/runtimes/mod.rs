//! The languages whose own frames and calls tracer can read.

pub mod code;
mod go;
pub mod idle;
mod java;
mod node;
mod python;
mod runtime;
#[cfg(all(test, target_os = "linux"))]
mod saved_memory;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::PathBuf;

use self::runtime::Runtime;
use crate::model::activity::Activity;
use crate::model::profile::{Frame, Stack};

pub const ALL: &[&dyn Runtime] = &[&python::Python, &go::Go, &java::Java, &node::Node];

/// Returns the explanations of all runtimes' losses.
pub fn losses() -> Vec<(&'static str, &'static str)> {
    ALL.iter().flat_map(|runtime| runtime.losses()).copied().collect()
}

/// Returns what each of the stacks is doing, in the view of the first runtime that has one.
pub fn activities<'a>(
    frames: &[Frame],
    stacks: impl Iterator<Item = &'a Stack>,
) -> Vec<Option<Activity>> {
    let owner = |frame| ALL.iter().position(|runtime| runtime.owns(frame));
    let owners: Vec<_> = frames.iter().map(owner).collect();
    let activity = |stack: &Stack| {
        let numbers = || stack.frames.iter().map(|number| *number as usize);
        let runtimes: BTreeSet<_> = numbers().filter_map(|number| *owners.get(number)?).collect();
        runtimes.into_iter().find_map(|runtime| {
            ALL[runtime]
                .activity(&numbers().filter_map(|number| frames.get(number)).collect::<Vec<_>>())
        })
    };
    stacks.map(activity).collect()
}

/// Finds a command's program, or a script's interpreter, and any runtime's library that it links.
#[cfg(target_os = "linux")]
pub fn code_files(command: &OsStr) -> Vec<PathBuf> {
    let prefixes: Vec<_> = ALL.iter().filter_map(|runtime| runtime.library()).collect();
    crate::symbols::launch::with_libraries(command, &prefixes)
}

/// Returns no files, as only the eBPF backend loads any ahead of a command.
#[cfg(not(target_os = "linux"))]
pub fn code_files(_: &OsStr) -> Vec<PathBuf> {
    Vec::new()
}
