//! What has been found: whose time it is, and the chain from there to the cause.

use std::sync::Arc;

use super::causes::{Cause, Queue};
use super::culprit::Culprit;
use crate::collectors::requests::path::State;
use crate::collectors::requests::tables::Kind;
use crate::collectors::summary::report::Diagnosis;
use crate::model::task::Task;

pub struct Finding {
    pub subject: Subject,
    /// From the subject's own process to the cause. There is at least one.
    pub links: Vec<Link>,
}

pub enum Subject {
    Requests(Box<Requests>),
    /// The critical path of a process, which took so long.
    Run {
        process: Task,
        ns: u64,
    },
    /// The threads that are not idle, and the sum of the time for which they are not.
    Threads {
        count: usize,
        ns: u64,
    },
    /// Threads or tasks that have waited for a lock for this long, and still do.
    Stuck {
        count: usize,
        ns: u64,
        is_of_tasks: bool,
        /// They wait for different locks, or in different code.
        is_deadlock: bool,
        elsewhere: Option<Box<Culprit>>,
    },
    /// Threads that have waited for a reply since before the session, which has lasted so long.
    Hung {
        count: usize,
        ns: u64,
        handles_request: bool,
    },
    /// A thread that has been held up for this long, and still is.
    Stalled {
        ns: u64,
    },
    /// The size that it had reached, and how many more were killed.
    Killed {
        bytes: Option<u64>,
        others: usize,
    },
    Growth {
        bytes: u64,
        final_bytes: u64,
        ns: u64,
        has_collected_heap: bool,
        runner_up: Option<Box<Culprit>>,
    },
}

/// The requests, or the calls, of one name.
pub struct Requests {
    pub kind: Kind,
    pub count: u64,
    pub median_ns: u64,
    pub part: Part,
    /// If each makes many calls to the backend of the first link: how many, and of which name.
    pub calls_each: Option<(String, Arc<str>)>,
}

/// Those of them that are explained.
#[derive(Clone, Copy)]
pub enum Part {
    All,
    One { ns: u64 },
    Slow { count: u64, mean_ns: u64 },
    Unfinished { count: u64, longest_ns: u64 },
}

/// What one process is doing for a large part of the subject's time.
#[derive(Clone)]
pub struct Link {
    pub process: Task,
    pub cause: Cause,
    /// Of the subject's time.
    pub share: f64,
    /// The state that has the most of it, if it is a thread's.
    pub state: Option<State>,
    pub code: Option<Culprit>,
    /// For most of this time, the subject was waiting for its turn.
    pub queue: Option<Queue>,
    /// How many processes of its name have a part in it.
    pub processes: Count,
    /// How many children it has waited for.
    pub children: Count,
    pub is_inferred: bool,
}

/// A number of processes.
#[derive(Clone, Copy)]
pub enum Count {
    Exactly(usize),
    /// Some of them have been merged.
    Many,
}

impl Count {
    /// Counts processes that all differ.
    pub fn of(mut processes: impl Iterator<Item = Task>) -> Self {
        let count =
            processes.try_fold(0, |count, process| (!process.is_many()).then_some(count + 1));
        count.map_or(Self::Many, Self::Exactly)
    }

    /// Returns whether it is more than one.
    pub fn is_several(self) -> bool {
        !matches!(self, Self::Exactly(0 | 1))
    }
}

impl std::fmt::Display for Count {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exactly(count) => count.fmt(formatter),
            Self::Many => formatter.write_str("many"),
        }
    }
}

impl Link {
    /// Makes a link of which no more than this is known.
    pub fn new(process: Task, cause: Cause, share: f64, code: Option<Culprit>) -> Self {
        Self {
            process,
            cause,
            share,
            code,
            state: None,
            queue: None,
            processes: Count::Exactly(1),
            children: Count::Exactly(0),
            is_inferred: false,
        }
    }

    /// Returns whether it names a function of the program's own.
    pub fn has_own_code(&self) -> bool {
        self.code.as_ref().is_some_and(|code| code.is_own)
    }
}

impl Finding {
    /// Returns a finding, unless there are no links.
    pub fn new(subject: Subject, links: Vec<Link>) -> Option<Self> {
        (!links.is_empty()).then_some(Self { subject, links })
    }

    /// Returns the link that is the cause. The chain leads there for as long as each link has half of
    /// the one before, and ends at a lock.
    pub fn cause(&self) -> &Link {
        let leads_on =
            |pair: &&[Link]| pair[0].cause != Cause::Lock && 2.0 * pair[1].share >= pair[0].share;
        &self.links[self.links.windows(2).take_while(leads_on).count()]
    }

    /// Returns whether it is of requests that are unfinished for no reason that can be seen.
    pub fn is_unexplained(&self) -> bool {
        let Subject::Requests(requests) = &self.subject else { return false };
        matches!(requests.part, Part::Unfinished { .. }) && self.cause().cause == Cause::Event
    }

    /// Returns the time that the shares of the links are of.
    pub fn ns(&self) -> u64 {
        match &self.subject {
            Subject::Requests(requests) => match requests.part {
                Part::All => requests.median_ns,
                Part::One { ns }
                | Part::Slow { mean_ns: ns, .. }
                | Part::Unfinished { longest_ns: ns, .. } => ns,
            },
            Subject::Run { ns, .. }
            | Subject::Threads { ns, .. }
            | Subject::Stuck { ns, .. }
            | Subject::Hung { ns, .. }
            | Subject::Stalled { ns }
            | Subject::Growth { ns, .. } => *ns,
            Subject::Killed { .. } => 0,
        }
    }

    /// Returns how much it matters beside the findings of other groups. A group that only runs may be
    /// doing its job, and one that only sleeps is.
    pub fn urgency(&self) -> u8 {
        match (&self.subject, self.cause().cause) {
            _ if self.is_unexplained() => 0,
            (Subject::Killed { .. }, _) => Diagnosis::GRAVE + 2,
            (Subject::Stuck { .. } | Subject::Stalled { .. }, _) => Diagnosis::GRAVE + 1,
            (Subject::Growth { .. }, _) => Diagnosis::GRAVE,
            (Subject::Requests(_) | Subject::Hung { .. }, _) => 3,
            (_, Cause::Sleep | Cause::Event) => 0,
            (_, Cause::Cpu) => 1,
            _ => 2,
        }
    }
}
