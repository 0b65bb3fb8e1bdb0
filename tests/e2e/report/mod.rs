//! `tracer report`. Only making a recording takes root.

mod ctf;
mod recordings;
mod released;
mod texts;

use crate::harness::*;

/// Those that the fuzzers start from.
const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/samples");

fn report(words: &str) -> Finished {
    finish(tracer(&format!("report {words}")).env("TZ", "UTC"))
}

fn json(words: &str) -> Report {
    Report::parse(&report(&format!("{words} -f json")).success().stdout)
}
