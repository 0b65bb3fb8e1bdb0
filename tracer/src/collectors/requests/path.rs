//! What a request was doing at each moment.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::protocol::Protocol;
use crate::collectors::summary::account::Object;
use crate::model::task::Task;

const TRANSFER_CALLS: [&str; 4] = ["read", "write", "recv", "send"];

/// How many levels of steps a path can have.
pub const MAX_DEPTH: usize = 16;

/// A stretch of a request's time.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    pub place: Place,
    /// 0 if the thread is not known, or if the step stands for several threads.
    pub tid: u32,
    pub ns: u64,
    /// How many equal steps it stands for. A long path has them merged, where the first was.
    pub times: u32,
    /// It rests on a guess, as on an event loop that serves many requests at once.
    pub is_inferred: bool,
    /// What was going on at the other end of a wait: in the server of a call, in the thread that
    /// woke this one, or in the thread that had yet to read the socket. If there are any, they add
    /// up to `ns`.
    pub inner: Vec<Step>,
}

/// Where time went, as far as that can be the same for many requests.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub process: Task,
    pub state: State,
    /// Its number among the slices' names.
    pub stack: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// The request, or the reply to one of its calls, lay unread in a socket or a listen queue.
    InSocket,
    /// Its thread was at work on other requests.
    BehindOthers,
    Running,
    /// Running in the kernel, in this system call.
    InCall(String),
    /// Running in the kernel, for a page fault.
    Faulting,
    /// Waiting for a CPU.
    Runnable {
        is_throttled: bool,
    },
    /// Waiting for the reply to a call.
    Calling(Callee),
    /// Waiting for the next request of a client, as the holder of a database's lock may be.
    AwaitingClient(Option<Task>),
    /// A database is taken to have waited for the transaction of another of its clients.
    BehindTransaction,
    Blocked {
        /// The system call; `None` outside of one.
        call: Option<String>,
        object: Object,
        is_io: bool,
        /// The process; `None` for a timer or a device, and for a wait that has not ended.
        woken_by: Option<Task>,
    },
    /// The flight recorder has nothing of this time.
    Unknown,
}

/// What a call asked for, and of whom.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Callee {
    pub protocol: Protocol,
    pub name: Arc<str>,
    /// Its address.
    pub peer: Arc<str>,
    /// `None` unless it is on this machine.
    pub process: Option<Task>,
}

impl State {
    /// Returns whether it is on a CPU.
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running | Self::InCall(_) | Self::Faulting)
    }

    /// Returns the process that it waits for, if that is known.
    pub fn other_process(&self) -> Option<Task> {
        match self {
            Self::Calling(Callee { process, .. })
            | Self::AwaitingClient(process)
            | Self::Blocked { woken_by: process, .. } => *process,
            _ => None,
        }
    }

    /// Returns whether it is a wait for a lock. `code_takes_lock` is what its stack says.
    pub fn waits_for_lock(&self, code_takes_lock: bool) -> bool {
        let Self::Blocked { call, object, .. } = self else {
            return *self == Self::BehindTransaction;
        };
        // Input and output are often done through a lock's guard, such as Rust's `StdinLock`.
        let transfers = |call: &str| TRANSFER_CALLS.iter().any(|start| call.starts_with(start));
        (code_takes_lock && !call.as_deref().is_some_and(transfers))
            || matches!(
                (call.as_deref(), object),
                (_, Object::Futex { is_mutex: true, .. })
                    | (Some("flock"), _)
                    | (Some("fcntl"), Object::File(_))
            )
    }
}

impl Step {
    /// Gives the stacks of this step, and of those within it, other numbers.
    pub fn renumber_stacks(&mut self, number: &mut dyn FnMut(u32) -> Option<u32>) {
        self.place.stack = self.place.stack.and_then(&mut *number);
        self.inner.iter_mut().for_each(|step| step.renumber_stacks(number));
    }
}

/// Returns whether `steps` add up to `ns` on every level, and have at most `depth` levels.
pub fn adds_up(steps: &[Step], ns: u64, depth: usize) -> bool {
    let is_whole = |step: &Step| step.inner.is_empty() || adds_up(&step.inner, step.ns, depth - 1);
    depth > 0
        && steps.iter().try_fold(0u64, |sum, step| sum.checked_add(step.ns)) == Some(ns)
        && steps.iter().all(is_whole)
}

/// Returns whether a thread that is blocked in this call may be waiting for a socket.
pub fn awaits_input(call: Option<&str>) -> bool {
    let parts = ["poll", "select", "recv", "accept", "io_uring_enter"];
    call.is_some_and(|call| {
        ["read", "readv"].contains(&call) || parts.iter().any(|part| call.contains(part))
    })
}

/// Visits each step that has none within it: the places that lead to it, its time, and whether any
/// of those is inferred.
pub fn for_each_innermost(path: &[Step], mut visit: impl FnMut(&[Place], u64, bool)) {
    let mut places = Vec::new();
    let mut pending: Vec<_> = path.iter().map(|step| (step, 0, false)).collect();
    while let Some((step, depth, is_inferred)) = pending.pop() {
        let is_inferred = is_inferred || step.is_inferred;
        places.truncate(depth);
        places.push(step.place.clone());
        pending.extend(step.inner.iter().map(|inner| (inner, depth + 1, is_inferred)));
        if step.inner.is_empty() {
            visit(&places, step.ns, is_inferred);
        }
    }
}
