//! Checks that imports go one way: there is no circle of files, and the layers keep their order.
//!
//! A file depends on the file that defines each item that it names, whichever module re-exports it.
//! Tests are left out. So is a file's use of what its own ancestors define, because a module and
//! the parts that it is split into need each other.

mod circles;
mod layers;
mod modules;
mod source;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::layers::Layers;
use self::modules::Crate;
use crate::shell::root;

/// The crate whose layers `ARCHITECTURE.md` states.
const LAYERED_CRATE: &str = "tracer/src/lib.rs";
const OTHER_CRATES: [&str; 3] =
    ["tracer-ebpf/src/lib.rs", "tracer-ebpf/src/bpf/main.rs", "xtask/src/main.rs"];

/// Fails with a list of the circles, and of the imports that break the order of the layers.
pub fn check() -> Result<()> {
    let read = |file: &Path| {
        fs::read_to_string(root().join(file))
            .with_context(|| format!("cannot read {}", file.display()))
    };
    let layers = Layers::parse(&read("ARCHITECTURE.md".as_ref())?)?;
    let layered = Crate::read(LAYERED_CRATE.as_ref(), &read)?;
    let mut problems = layers.violations(&layered);
    problems.extend(circles::find(&layered));
    for root_file in OTHER_CRATES {
        problems.extend(circles::find(&Crate::read(root_file.as_ref(), &read)?));
    }
    ensure!(problems.is_empty(), "imports must go one way:\n{}", problems.join("\n"));
    Ok(())
}
