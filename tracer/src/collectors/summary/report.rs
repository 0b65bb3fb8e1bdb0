//! The summary as a report.

use super::account::{Occurrences, ThreadAccount};
use super::commands::Launches;

pub struct Summary {
    pub diagnosis: Diagnosis,
    /// The busiest first.
    pub threads: Vec<ThreadAccount>,
    /// Where the time of all threads went, the most telling first.
    pub waits: Vec<Wait>,
    pub launches: Launches,
    pub top: Option<usize>,
}

pub struct Diagnosis {
    /// One word, for programs.
    pub cause: &'static str,
    pub sentences: Vec<String>,
    /// The command to run next.
    pub next: Option<String>,
    /// The one for the second cause, if that takes another.
    pub then: Option<String>,
}

pub struct Wait {
    pub what: String,
    pub threads: usize,
    pub ns: u64,
    pub occurrences: Occurrences,
    /// It is how a thread waits for work, and so no sign of a problem.
    pub is_idle: bool,
}
