//! The summary as a report.

use std::sync::Arc;

use super::account::{Occurrences, ThreadAccount, Times};
use super::commands::Launches;
use crate::model::name::Comm;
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

/// The sum of the accounts of a process's threads.
pub struct ProcessAccount {
    pub task: Task,
    pub threads: usize,
    pub times: Times,
}

impl Summary {
    /// Returns the processes, in the order of their ids.
    pub fn processes(&self) -> Vec<ProcessAccount> {
        let mut threads = Vec::from_iter(&self.threads);
        threads.sort_unstable_by_key(|thread| thread.owner());
        let account = |threads: &[&ThreadAccount]| ProcessAccount {
            task: threads[0].owner(),
            threads: threads.len(),
            times: threads.iter().map(|thread| thread.times).sum(),
        };
        threads.chunk_by(|a, b| a.owner() == b.owner()).map(account).collect()
    }
}

#[derive(Default)]
pub struct Diagnosis {
    /// One word, for programs.
    pub cause: &'static str,
    pub sentences: Vec<String>,
    /// From the target to the cause.
    pub chain: Vec<ChainStep>,
    /// What the sentences name that a page can show, in the order in which they do.
    pub mentions: Vec<Mention>,
    /// How long the requests or the run take, and how long they would at best without the cause.
    pub now_ns: Option<u64>,
    pub best_ns: Option<u64>,
    /// The process that is waited for at the end of the chain, or else the one that it ends in.
    pub culprit: Option<Task>,
    /// Among the diagnoses of several groups, the highest is told first. It is 0 if nothing is wrong.
    pub urgency: u8,
    /// The command to run next.
    pub next: Option<String>,
    /// The one for the second cause, if that takes another.
    pub then: Option<String>,
    /// What to know of the figures that it rests on. An optional profile has no notes of its own.
    pub note: Option<String>,
}

impl Diagnosis {
    /// From this urgency on, the finding is of more than where some time went.
    pub const GRAVE: u8 = 4;

    /// Returns its first sentence, with the first function of its chain added to that.
    pub fn in_one_sentence(&self) -> String {
        let first = self.sentences.first().map_or("", |sentence| sentence.trim_end_matches('.'));
        let code = self.step_with_code().and_then(|step| {
            let place = step.place.iter().map(|(file, line)| format!(" ({file}:{line})"));
            Some(step.function.clone()? + &place.collect::<String>())
        });
        code.map_or_else(|| format!("{first}."), |code| format!("{first}; the code is {code}."))
    }

    /// Returns its function and what that is doing, in few words. A deadlock or a kill is told whole.
    pub fn in_brief(&self) -> String {
        let step =
            self.step_with_code().or(self.chain.first()).filter(|_| self.urgency < Self::GRAVE);
        let Some(ChainStep { what, function, place, .. }) = step else {
            return self.in_one_sentence();
        };
        let place = place
            .iter()
            .map(|(file, line)| format!(" ({}:{line})", file.rsplit('/').next().unwrap_or(file)));
        match function {
            Some(function) => format!("{function}{}: {what}", String::from_iter(place)),
            None => what.clone(),
        }
    }

    /// One whose source is known is preferred, as that is more likely to be the user's own.
    fn step_with_code(&self) -> Option<&ChainStep> {
        let steps = self.chain.iter().filter(|step| step.function.is_some());
        steps.min_by_key(|step| step.place.is_none())
    }
}

/// A part of a sentence, and what it stands for.
pub struct Mention {
    pub text: String,
    pub subject: Mentioned,
}

pub enum Mentioned {
    /// The requests or the calls of one name, in all processes of one name.
    Request {
        name: Arc<str>,
        role: &'static str,
        comm: Comm,
    },
    Process(u32),
    /// `profile` is the collector whose stacks show the time that is meant.
    Function {
        name: String,
        file: Option<Arc<str>>,
        profile: &'static str,
    },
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
    /// It is on a futex, and another thread has ended it.
    pub may_be_lock: bool,
    /// It is in a call that only sleeps.
    pub is_sleep: bool,
}
