//! Scoring other people's D scripts. They trace the whole machine, so they run in guests.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::image::{self, Extra};
use super::machine::Machine;
use super::{Guest, PACKAGES, boot, test_programs};
use crate::{packages, testing};

const SERIES: &str = "6.12";
const GUESTS: usize = 2;

#[derive(clap::Args)]
pub struct Options {
    /// It has copies of the DTraceToolkit and of the DTrace book's scripts.
    folder: PathBuf,
    /// Run only the scripts whose paths contain one of these.
    filters: Vec<String>,
}

/// Runs the scripts, and lists them by what has come of each.
pub fn score(options: &Options) -> Result<()> {
    packages::install(&[testing::TEST_PACKAGES, PACKAGES, &["cpp", "ksh", "perl"]].concat())?;
    let machine = Machine::Amd64;
    let image =
        image::build(machine, &test_programs(machine)?, &[Extra::Scripts(&options.folder)])?;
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
