//! What a source yields: slices, and the events between them.

use serde::{Deserialize, Serialize};

use super::annotation::Annotation;
use super::chronology::Chronology;
use super::event::Event;
use super::function::FlowEvent;
use super::slice::{Origin, Slice};

#[derive(Serialize, Deserialize)]
pub enum Input {
    /// An optional collector cannot run here. Only this comes before the start.
    Skipped {
        collector: String,
        reason: String,
    },
    /// Every probe is live.
    Started(Start),
    /// In time order, within a batch and between batches.
    Events(Vec<Event>),
    /// In any order, but after the events of their time.
    Annotations(Vec<Annotation>),
    /// In each thread's own order.
    Flow(Vec<FlowEvent>),
    Slice(Box<Slice>),
    /// Follows the slices that one request has brought.
    Answered(Answer),
    /// With rules, all has come that was counted up to this `end_ns`, which was at this Unix time.
    /// Slices of a later time may have come too.
    WholeSlice {
        end_ns: u64,
        unix_ns: u64,
    },
    Census(Census),
    SlowWait(Box<SlowWait>),
    /// With `--repeat`, ends one part of the session after its final slice.
    Cut {
        duration_ns: u64,
    },
    /// Always the last, after a final slice.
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

/// Each request for a slice gets both, in this order.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// All has come but what waits for the names of its code, which can take seconds to read.
    Counters,
    All,
}

/// A wait that has passed its group's threshold.
#[derive(Serialize, Deserialize)]
pub struct SlowWait {
    pub origin: Origin,
    pub chronology: Chronology,
    /// The group of each of the chronology's owners, which only the daemon can name.
    pub owner_origins: Vec<Option<Origin>>,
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
