//! What each place of a path means.

use super::evidence::{Evidence, awaits_work};
use crate::collectors::requests::path::{Place, State};
use crate::collectors::summary::account::Object;
use crate::collectors::summary::causes::{CHILD_CALLS, SLEEP_CALLS, SYNC_CALLS};
use crate::model::activity::{Activity, Wait};
use crate::runtimes::code::Code;

/// Memory that is mapped and unmapped costs these calls as well as its faults.
const PAGING_CALLS: [&str; 5] = ["brk", "madvise", "mmap", "mremap", "munmap"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Cpu,
    Gc,
    PageFault,
    Memory,
    Runnable,
    Throttled,
    Disk,
    Lock,
    Kernel,
    Network,
    OtherProcess,
    Child,
    Stopped,
    Sleep,
    /// A wait that no traced thread has ended. A thread that has nothing to do waits so, and so does
    /// a request that waits for a timer.
    Event,
    /// The flight recorder has nothing of this time.
    Unknown,
}

/// What work waits for its turn at.
#[derive(Clone, Copy, PartialEq)]
pub enum Queue {
    Workers,
    Interpreter,
}

pub enum Meaning {
    Is(Cause),
    /// The cause is in the steps within it, which are the work of another thread.
    HandsOver,
    /// The same, but that work is for others.
    Queues(Queue),
}

impl Cause {
    /// Returns its name in JSON.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gc => "gc",
            Self::PageFault => "page_fault",
            Self::Memory => "memory",
            Self::Runnable => "runnable",
            Self::Throttled => "throttled",
            Self::Disk => "disk",
            Self::Lock => "lock",
            Self::Kernel => "kernel",
            Self::Network => "network",
            Self::OtherProcess => "other_process",
            Self::Child => "child",
            Self::Stopped => "stopped",
            Self::Sleep | Self::Event => "sleep",
            Self::Unknown => "unclear",
        }
    }

    /// Returns whether it is a wait for something whose own doings can be the cause.
    pub fn has_far_end(self) -> bool {
        matches!(self, Self::Lock | Self::Network | Self::OtherProcess | Self::Child)
    }

    /// Returns the cause that a runtime's kind of wait is.
    pub fn of_wait(wait: Wait) -> Self {
        match wait {
            Wait::Interpreter => Self::Cpu,
            Wait::Lock => Self::Lock,
            Wait::Sleep => Self::Sleep,
            Wait::Network => Self::Network,
            Wait::Child => Self::Child,
            Wait::Clients => Self::Event,
        }
    }
}

/// Says what the first of these places means. The others are within it.
pub fn meaning(places: &[Place], evidence: &Evidence) -> Meaning {
    let place = &places[0];
    let has_inner = places.len() > 1;
    let code = evidence.code(place);
    Meaning::Is(match &place.state {
        State::InSocket | State::BehindOthers if has_inner => {
            return Meaning::Queues(Queue::Workers);
        }
        State::InSocket | State::BehindOthers | State::Unknown => Cause::Unknown,
        State::Runnable { is_throttled: false } => Cause::Runnable,
        State::Runnable { is_throttled: true } => Cause::Throttled,
        State::Calling(callee) if awaits_work(callee.protocol, &callee.name) => Cause::Event,
        State::Calling(_) => Cause::Network,
        State::AwaitingClient(_) if has_inner => return Meaning::HandsOver,
        State::AwaitingClient(_) => Cause::Event,
        State::BehindTransaction => Cause::Lock,
        _ if code.activity == Some(Activity::Gc) => Cause::Gc,
        State::Faulting => Cause::PageFault,
        State::InCall(call) if PAGING_CALLS.contains(&call.as_str()) => Cause::PageFault,
        State::InCall(call) if SYNC_CALLS.contains(&call.as_str()) => Cause::Disk,
        State::Running | State::InCall(_) => Cause::Cpu,
        State::Blocked { .. } if code.wait == Some(Wait::Interpreter) && has_inner => {
            return Meaning::Queues(Queue::Interpreter);
        }
        State::Blocked { .. } => match blocked(place, &code, has_inner, evidence) {
            Cause::Event if has_inner => return Meaning::HandsOver,
            cause => cause,
        },
    })
}

fn blocked(place: &Place, code: &Code, has_inner: bool, evidence: &Evidence) -> Cause {
    let State::Blocked { call, object, is_io, woken_by } = &place.state else {
        return Cause::Event;
    };
    let name = call.as_deref().unwrap_or_default();
    let own = place.process.identity();
    let other = woken_by.filter(|waker| waker.identity() != own);
    let is_by_child = other.is_some_and(|waker| evidence.descends_from(waker, place.process));
    match (object, code.wait) {
        (Object::Fault, _) => Cause::PageFault,
        (Object::Stopped, _) => Cause::Stopped,
        _ if *is_io || SYNC_CALLS.contains(&name) => Cause::Disk,
        (_, Some(Wait::Interpreter)) => Cause::Cpu,
        (_, Some(Wait::Sleep)) if woken_by.is_none() => Cause::Sleep,
        _ if place.state.waits_for_lock(code.takes_lock) => Cause::Lock,
        (Object::File(_), _) if !name.contains("poll") && !name.contains("select") => Cause::Disk,
        (Object::Peer(peer), _) => {
            let queue = (place.process.comm, peer.to_string().into());
            if evidence.work_queues.contains(&queue) { Cause::Event } else { Cause::Network }
        }
        // A client that does not read holds its server up.
        (Object::Clients(_), _) if name.starts_with("send") || name.starts_with("write") => {
            Cause::Network
        }
        // Before its first run, a thread has been waiting for its creator.
        _ if call.is_none() && has_inner => Cause::Event,
        _ if is_by_child && has_inner => Cause::Child,
        (_, Some(Wait::Child)) if !has_inner => Cause::Child,
        _ if CHILD_CALLS.contains(&name) && !has_inner => Cause::Child,
        _ if SLEEP_CALLS.contains(&name) && code.activity != Some(Activity::Idle) => Cause::Sleep,
        (Object::Pipe | Object::LocalSocket, _) if other.is_some() => Cause::OtherProcess,
        _ if other.is_some() && has_inner => Cause::OtherProcess,
        (Object::Kernel, _) => Cause::Kernel,
        _ => Cause::Event,
    }
}
