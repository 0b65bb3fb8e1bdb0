//! The languages whose own frames and calls tracer can read.

mod python;
mod runtime;

use std::ffi::OsStr;
use std::path::PathBuf;

use self::runtime::Runtime;

pub const ALL: &[&dyn Runtime] = &[&python::Python];

/// Returns the explanations of all runtimes' losses.
pub fn losses() -> Vec<(&'static str, &'static str)> {
    ALL.iter().flat_map(|runtime| runtime.losses()).copied().collect()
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
