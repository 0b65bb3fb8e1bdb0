//! The summary as a report.

use super::account::{Occurrences, ThreadAccount};
use super::commands::Launches;
use crate::model::task::Task;

pub struct Summary {
    pub diagnosis: Diagnosis,
    /// The busiest first.
    pub threads: Vec<ThreadAccount>,
    /// Where the time of all threads went, the most telling first.
    pub waits: Vec<Wait>,
    pub launches: Launches,
    pub top: Option<usize>,
}

#[derive(Default)]
pub struct Diagnosis {
    /// One word, for programs.
    pub cause: &'static str,
    pub sentences: Vec<String>,
    /// From the target to the cause.
    pub chain: Vec<ChainStep>,
    /// How long the requests or the run take, and how long they would at best without the cause.
    pub now_ns: Option<u64>,
    pub best_ns: Option<u64>,
    /// The command to run next.
    pub next: Option<String>,
    /// The one for the second cause, if that takes another.
    pub then: Option<String>,
}

pub struct ChainStep {
    pub process: Task,
    pub what: String,
    pub ns: u64,
    pub function: Option<String>,
    /// Its file and line.
    pub place: Option<(String, u32)>,
}

pub struct Wait {
    pub what: String,
    pub threads: usize,
    pub ns: u64,
    pub occurrences: Occurrences,
    /// It is how a thread waits for work, and so no sign of a problem.
    pub is_idle: bool,
}
