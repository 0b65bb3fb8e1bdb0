//! `tracer daemon`.

mod always_on;
mod budget;
mod counts;
mod history;
mod incidents;
mod one_object;
mod pages;
mod prometheus;
mod reload;
mod server;
mod systemd;
mod units;

use crate::harness::*;

/// The preset, with slices that are short enough for a test, and with nothing shed.
const PRESET: &str = "preset = 'always-on'\nslice = '250ms'\nmax_overhead = 'off'\n";

/// A copy of the workload that only a test's own group matches.
struct Program {
    name: String,
    path: String,
    _folder: Folder,
}

impl Program {
    fn new(letter: char) -> Self {
        let (folder, name) = (Folder::new(), unique_name(letter) + "d");
        Self { path: folder.copy_program(WORKLOAD, &name), name, _folder: folder }
    }

    fn group(&self, name: &str, keys: &str) -> String {
        group(name, &format!("comm = '{}'\n{keys}", self.name))
    }

    fn run(&self, words: &str) -> String {
        finish(&mut command(&self.path, words)).success().stdout
    }

    fn gated(&self, words: &str) -> Process {
        Process::at_gate(&mut command(&self.path, words))
    }

    /// Has a task named `hog` keep it from its CPU for 50 ms.
    fn starve(&self) {
        let (folder, victim) = (Folder::new(), self.gated("victim"));
        let hog = folder.copy_program(WORKLOAD, "hog");
        finish(&mut command(hog, &format!("hog {}", victim.pid()))).success();
        victim.finish().success();
    }
}
