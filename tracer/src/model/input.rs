//! What a backend yields, and collectors fold.

use serde::{Deserialize, Serialize};

use super::calls::CallStats;
use super::event::Event;
use super::group::{GroupCounts, SlowWait};
use super::profile::StackCounts;
use super::python::{FlowEvent, FunctionStats, GilWait};
use super::quality::Quality;
use super::summary::ThreadAccount;
use super::wakeup::Wakeups;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    /// Every probe is live. Always the first.
    Started(Start),
    /// In time order, within a batch and between batches.
    Events(Vec<Event>),
    /// In each thread's own order.
    Flow(Vec<FlowEvent>),
    Snapshot(Box<Snapshot>),
    Census(Census),
    SlowWait(Box<SlowWait>),
    /// With `--repeat`, ends one part of the session after its final snapshot.
    Cut {
        duration_ns: u64,
    },
    /// Always the last, after a final snapshot.
    Ended {
        duration_ns: u64,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Start {
    pub backend: String,
    /// Unix time.
    pub started_ns: u64,
}

/// The aggregates at one moment. They are cumulative, but for stacks, groups and the worst waits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// Since the start.
    pub elapsed_ns: u64,
    pub calls: Vec<CallStats>,
    pub stacks: StackCounts,
    pub python: Vec<FunctionStats>,
    pub gil: Vec<GilWait>,
    pub threads: Vec<ThreadAccount>,
    pub wakeups: Wakeups,
    pub groups: Vec<GroupCounts>,
    pub quality: Quality,
}

/// How many threads are traced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Census {
    pub ever: u64,
    pub alive: u64,
    /// Those in the processes that were given by pid, or launched.
    pub named_alive: u64,
    /// Whether a pattern matched a process at the attach.
    pub matched: bool,
}
