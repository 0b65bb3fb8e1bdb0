//! Scoring other people's D scripts. They trace the whole machine, so they run in guests.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::image::{self, Extra};
use super::machine::Machine;
use super::tree::Tree;
use super::{Guest, PACKAGES, boot, test_programs};
use crate::shell::{Run, command, files_under, root};
use crate::{packages, testing};

const SERIES: &str = "6.12";
const GUESTS: usize = 2;
/// The scripts that are not D alone are written for these.
const INTERPRETERS: [&str; 2] = ["/usr/bin/ksh", "/usr/bin/perl"];
const PERL_MODULES: [&str; 5] = ["strict", "warnings", "Exporter", "Getopt::Std", "vars"];

#[derive(clap::Args)]
pub struct Options {
    /// It has copies of the DTraceToolkit and of the DTrace book's scripts.
    folder: PathBuf,
    /// Run only the scripts whose paths contain one of these.
    filters: Vec<String>,
}

/// Adds the scripts, what they expect to find on Solaris, and the scorer.
pub fn add(tree: &Tree, tracer: &Path, folder: &Path) -> Result<()> {
    INTERPRETERS.iter().try_for_each(|program| tree.add_program(program.as_ref()))?;
    let modules = PERL_MODULES.map(|module| format!("-M{module}"));
    let files = command("perl").args(modules).args(["-le", "print for values %INC"]).read()?;
    files.lines().try_for_each(|file| tree.add_file(file.as_ref()))?;
    fs::create_dir_all(tree.0.join("usr/sbin"))?;
    tree.add_file_as(
        "/usr/include/asm-generic/errno-base.h".as_ref(),
        "/usr/include/sys/errno.h".as_ref(),
    )?;
    symlink(tracer, tree.0.join("usr/sbin/dtrace"))?;
    symlink("/usr/bin/ksh", tree.0.join("usr/bin/sh"))?;
    command("cp").arg("-aT").arg(folder).arg(tree.0.join("scripts")).run()?;
    let scorer = root().join("tests/d/scoring");
    files_under(&scorer)?.iter().try_for_each(|file| {
        tree.add_file_as(file, &Path::new("/scoring").join(file.strip_prefix(&scorer)?))
    })
}

/// Runs the scripts, and lists them by what has come of each.
pub fn score(options: &Options) -> Result<()> {
    packages::install(&[testing::TEST_PACKAGES, PACKAGES, &["ksh", "perl"]].concat())?;
    let machine = Machine::Amd64;
    let image = image::build(machine, &test_programs(machine)?, Extra::Scripts(&options.folder))?;
    let kernel = machine.kernel(SERIES)?;
    let run_share = |share| {
        let arguments = format!("scripts FILTERS={share},{GUESTS},{}", options.filters.join(","));
        boot(&Guest { series: SERIES, kernel: kernel.clone(), arguments }, &image, machine, 2)
    };
    let consoles = std::thread::scope(|scope| {
        let threads =
            Vec::from_iter((0..GUESTS).map(|share| scope.spawn(move || run_share(share))));
        let join = |thread: std::thread::ScopedJoinHandle<'_, _>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().map(join).collect::<Result<Vec<_>>>()
    })?;
    let mut results = BTreeMap::<_, Vec<_>>::new();
    let lines = consoles.iter().flatten().filter_map(|line| line.strip_prefix("score: "));
    for (result, script) in lines.filter_map(|line| line.split_once(": ")) {
        results.entry(result).or_default().push(script);
    }
    for (result, mut scripts) in results {
        scripts.sort_unstable();
        println!("\n{} {result}:\n{}", scripts.len(), scripts.join(" "));
    }
    Ok(())
}
