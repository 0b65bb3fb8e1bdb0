//! The tables of requests served and calls made.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::path::{self, Place, Step};
use super::protocol::Protocol;
use crate::model::histogram::check_bucket;
use crate::model::table::Column::{self, Max, Sum};
use crate::model::table::{Declaration, Owner, Table, Tables};
use crate::model::task::Task;

/// The name of a request whose protocol is known, but whose own name could not be read.
pub const UNNAMED: &str = "[unnamed]";
/// The name of what a client sends and its server answers, where that cannot be read at all.
pub const TURN: &str = "[turn]";

/// A process that lives for less shows only in the path of one that has waited for it.
pub const SHORTEST_PATH_NS: u64 = 10_000_000;

pub const ALL: &[Declaration] = &[
    Declaration::of::<Durations>(),
    Declaration::of::<Totals>(),
    Declaration::of::<PeerProcess>(),
    Declaration::of::<CallsMade>(),
    Declaration::of::<Sampled>(),
    Declaration::of::<SampledTime>(),
    Declaration::of::<Slow>(),
    Declaration::of::<Example>(),
    Declaration::of::<StillOpen>(),
    Declaration::of::<ThreadTime>(),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Server,
    Client,
}

/// The requests that share a row of the report.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Kind {
    /// It has no id if there were too many kinds to keep processes apart.
    pub process: Task,
    pub role: Role,
    pub protocol: Protocol,
    pub name: Arc<str>,
    /// A server's own port, as `:8000`; the address that a client calls; or a Unix socket's path.
    pub peer: Arc<str>,
}

/// The count and the time of the finished requests in one of the buckets of a histogram.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Durations {
    pub kind: Kind,
    pub bucket: u16,
}

impl Table for Durations {
    const NAME: &'static str = "request_durations";
    const COLUMNS: &'static [Column] = &[Sum; 2];

    fn check(&self) -> Result<(), String> {
        check_bucket(self.bucket)
    }

    fn owner(&self) -> Owner {
        Owner::Process(self.kind.process)
    }
}

/// Of the finished requests: the errors, the time unread in sockets, the longest, and how many have
/// a time that is only a lower bound. Then the requests that were abandoned, or still open at the
/// end.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Totals(pub Kind);

impl Table for Totals {
    const NAME: &'static str = "request_totals";
    const COLUMNS: &'static [Column] = &[Sum, Sum, Max, Sum, Sum];

    fn owner(&self) -> Owner {
        Owner::Process(self.0.process)
    }
}

/// How many calls of a kind a process on this machine was seen to serve.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PeerProcess {
    pub call: Kind,
    pub process: Task,
}

impl Table for PeerProcess {
    const NAME: &'static str = "request_peers";
    const COLUMNS: &'static [Column] = &[Sum];

    fn owner(&self) -> Owner {
        Owner::Process(self.call.process)
    }
}

/// The count and the time of the calls that the finished requests of a kind have made, and how many
/// of those calls were given to their request by a guess.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallsMade {
    pub request: Kind,
    pub call: Kind,
}

impl Table for CallsMade {
    const NAME: &'static str = "request_calls";
    const COLUMNS: &'static [Column] = &[Sum; 3];

    fn owner(&self) -> Owner {
        Owner::Process(self.request.process)
    }
}

/// How many of the requests in a bucket of [`Durations`] have their paths in [`SampledTime`]. Each
/// bucket is sampled at a rate of its own, so that the rare slow ones are all there.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sampled(pub Durations);

impl Table for Sampled {
    const NAME: &'static str = "request_samples";
    const COLUMNS: &'static [Column] = &[Sum];

    fn check(&self) -> Result<(), String> {
        self.0.check()
    }

    fn owner(&self) -> Owner {
        Owner::Process(self.0.kind.process)
    }
}

/// The time of those paths in one innermost step, and how much of that is inferred.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SampledTime {
    pub of: Durations,
    /// From the request's own step to the innermost.
    pub places: Vec<Place>,
}

impl Table for SampledTime {
    const NAME: &'static str = "request_sampled_time";
    const COLUMNS: &'static [Column] = &[Sum; 2];
    const HAS_STACKS: bool = true;

    fn check(&self) -> Result<(), String> {
        check_depth(&self.places).and_then(|()| self.of.check())
    }

    fn renumber_stacks(&mut self, number: &mut dyn FnMut(u32) -> Option<u32>) {
        renumber(&mut self.places, number)
    }

    fn owner(&self) -> Owner {
        Owner::Process(self.of.kind.process)
    }
}

/// The time of a thread in one innermost step of its own path. It is counted when a wait has ended,
/// and for a thread that switches often it is scaled up from a part of its time.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ThreadTime {
    pub process: Task,
    /// 0 for all threads that live for less than [`SHORTEST_PATH_NS`].
    pub tid: u32,
    /// From the thread's own step to the innermost.
    pub places: Vec<Place>,
}

impl Table for ThreadTime {
    const NAME: &'static str = "thread_time";
    const COLUMNS: &'static [Column] = &[Sum];
    const HAS_STACKS: bool = true;

    fn check(&self) -> Result<(), String> {
        check_depth(&self.places)
    }

    fn renumber_stacks(&mut self, number: &mut dyn FnMut(u32) -> Option<u32>) {
        renumber(&mut self.places, number)
    }

    fn owner(&self) -> Owner {
        Owner::Process(self.process)
    }
}

fn check_depth(places: &[Place]) -> Result<(), String> {
    let is_possible = (1..=path::MAX_DEPTH).contains(&places.len());
    is_possible.then_some(()).ok_or_else(|| "a path has an impossible depth".into())
}

fn renumber(places: &mut [Place], number: &mut dyn FnMut(u32) -> Option<u32>) {
    places.iter_mut().for_each(|place| place.stack = place.stack.and_then(&mut *number));
}

/// One of the slowest requests of a slice. Its value is 1.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slow {
    pub kind: Kind,
    /// In Unix time.
    pub started_ns: u64,
    pub duration_ns: u64,
    pub is_error: bool,
    /// It was abandoned, or still open at the end. Its duration is up to then.
    pub is_unfinished: bool,
    /// It may have lain in its socket for longer than the kernel could tell.
    pub is_lower_bound: bool,
    pub path: Vec<Step>,
}

impl Table for Slow {
    const NAME: &'static str = "slow_requests";
    const COLUMNS: &'static [Column] = &[Sum];
    const HAS_STACKS: bool = true;

    fn check(&self) -> Result<(), String> {
        let is_in_range = (self.started_ns | self.duration_ns) < 1 << 62;
        match is_in_range && path::adds_up(&self.path, self.duration_ns, path::MAX_DEPTH) {
            true => Ok(()),
            false => Err("a request's path does not add up to its duration".into()),
        }
    }

    fn renumber_stacks(&mut self, number: &mut dyn FnMut(u32) -> Option<u32>) {
        self.path.iter_mut().for_each(|step| step.renumber_stacks(number));
    }

    fn owner(&self) -> Owner {
        Owner::Process(self.kind.process)
    }
}

/// The slowest so far among the sampled requests of its kind, so that each kind has a path to show.
/// Its value is 1.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Example(pub Slow);

impl Table for Example {
    const NAME: &'static str = "request_examples";
    const COLUMNS: &'static [Column] = &[Sum];
    const HAS_STACKS: bool = true;

    fn check(&self) -> Result<(), String> {
        self.0.check()
    }

    fn renumber_stacks(&mut self, number: &mut dyn FnMut(u32) -> Option<u32>) {
        self.0.renumber_stacks(number)
    }

    fn owner(&self) -> Owner {
        Owner::Process(self.0.kind.process)
    }
}

/// In the history, the oldest request of a kind that is open as a slice ends. Its value is how many of
/// that kind have been open for long.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StillOpen(pub Slow);

impl Table for StillOpen {
    const NAME: &'static str = "open_requests";
    const COLUMNS: &'static [Column] = &[Sum];
    const HAS_STACKS: bool = true;
    const IS_SNAPSHOT: bool = true;

    fn check(&self) -> Result<(), String> {
        self.0.check()
    }

    fn renumber_stacks(&mut self, number: &mut dyn FnMut(u32) -> Option<u32>) {
        self.0.renumber_stacks(number)
    }

    fn owner(&self) -> Owner {
        Owner::Process(self.0.kind.process)
    }
}

/// Counts the requests that are still open as unfinished, as a session does at its end.
pub fn end_open_requests(tables: &mut Tables) {
    let open = tables.rows().map(|(StillOpen(slow), [count])| (slow.clone(), count));
    for (slow, count) in open.collect::<Vec<_>>() {
        tables.add(Totals(slow.kind.clone()), [0, 0, 0, 0, count]);
        tables.add(slow, [1]);
    }
    tables.remove::<StillOpen>();
}

/// For the daemon alone: how long a thread has been off CPU as a slice ends.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OffCpu {
    pub tid: u32,
}

impl Table for OffCpu {
    const NAME: &'static str = "off_cpu";
    const COLUMNS: &'static [Column] = &[Max];
    const IS_SNAPSHOT: bool = true;
}

/// The upper bounds of the buckets of the daemon's histograms of requests.
pub const BOUNDS_US: [u64; 14] = [
    250, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 10_000_000, 30_000_000,
];

/// For the daemon alone: of the finished requests of a kind, those that have passed so many of
/// [`BOUNDS_US`]. The values are their count, their time, and how many have succeeded.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bounded {
    pub kind: Kind,
    pub bounds: u8,
}

impl Table for Bounded {
    const NAME: &'static str = "bounded_requests";
    const COLUMNS: &'static [Column] = &[Sum; 3];
}

/// Takes out the rows that no recording can hold.
pub fn remove_unrecorded(tables: &mut Tables) {
    tables.remove::<Bounded>();
    tables.remove::<OffCpu>();
}
