//! What a page draws beside the rows of a timeline. Text, CSV and JSON have the rows alone.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::name::Comm;
use super::task::Task;

/// What a thread was called at some time, and what it had been doing until then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Annotation {
    /// Unix time.
    pub wall_ns: u64,
    pub pid: u32,
    pub tid: u32,
    /// The name of the thread, where a row has that of its process.
    pub comm: Comm,
    /// The CPU time of a run that was still going as the session ended, and so has no row.
    pub cpu_ns: u64,
    pub wait: Option<Wait>,
}

impl Annotation {
    /// Returns the Unix time at which its run or its wait began.
    pub fn began_ns(&self) -> u64 {
        self.wall_ns.saturating_sub(self.wait.as_ref().map_or(self.cpu_ns, Wait::ns))
    }
}

/// The time between two runs: first blocked, and then waiting for a CPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub blocked_ns: u64,
    pub runnable_ns: u64,
    pub reason: Reason,
}

impl Wait {
    /// Returns its length.
    pub fn ns(&self) -> u64 {
        self.blocked_ns + self.runnable_ns
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reason {
    /// The call in which it was blocked, with its file, peer or lock.
    pub on: Option<Arc<str>>,
    /// The thread; `None` for a timer or a device.
    pub woken_by: Option<Task>,
    /// The process that had the CPU just before the thread got it.
    pub behind: Option<Task>,
    /// It is the session that has ended, and not the wait.
    pub is_unfinished: bool,
}
