//! `tracer report`. Only making a recording takes root.

mod ctf;
mod diagnoses;
mod limits;
mod perf;
mod recordings;
mod released;
mod requests;
mod stacks;
mod texts;
mod timelines;

use crate::harness::*;

/// Those that the fuzzers start from.
const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/samples");

fn report(words: &str) -> Finished {
    finish(tracer(&format!("report {words}")).env("TZ", "UTC"))
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{SAMPLES}/{name}")).unwrap()
}

fn report_on(bytes: impl AsRef<[u8]>, words: &str) -> Finished {
    let folder = Folder::new();
    std::fs::write(folder.join("input"), bytes).unwrap();
    report(&format!("{} {words}", folder.join("input")))
}

fn folded(bytes: impl AsRef<[u8]>) -> String {
    report_on(bytes, "-f folded --strict").success().stdout
}

pub fn json(words: &str) -> Report {
    Report::parse(&report(&format!("{words} -f json")).success().stdout)
}
