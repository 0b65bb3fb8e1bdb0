//! The names of threads and processes.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::name::Comm;

/// A thread, or a process, as far as it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Task {
    /// `None` outside of the tracer's pid namespace; 0 for the idle task.
    pub id: Option<u32>,
    pub comm: Comm,
    /// Ids are reused, and this tells apart the processes that had one. It is 0 if the source
    /// cannot tell.
    #[serde(default)]
    pub instance: u64,
}

/// A process's id and instance; see [`Task::identity`].
pub type Identity = (Option<u32>, u64);

/// Set in the instance of a task that stands for many processes.
const MANY: u64 = 1 << 63;

impl Task {
    /// Makes a task of which only the id and the name are known.
    pub fn new(id: u32, comm: Comm) -> Self {
        Self { id: Some(id), comm, instance: 0 }
    }

    /// Returns the id and the instance, which stay the same when the task is renamed.
    pub fn identity(self) -> Identity {
        (self.id, self.instance)
    }

    /// Returns the task that stands for any number of processes with this name.
    pub fn many(comm: Comm) -> Self {
        Self { id: None, comm, instance: MANY | u64::from(crc32fast::hash(comm.bytes())) }
    }

    /// Returns whether it stands for [many](Self::many) processes.
    pub fn is_many(self) -> bool {
        self.id.is_none() && self.instance & MANY != 0
    }

    /// Returns whether this is a CPU's idle task, whose id is 0.
    pub fn is_idle(self) -> bool {
        self.id == Some(0)
    }
}

impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id {
            Some(id) => write!(formatter, "{} ({id})", self.comm),
            None if self.is_many() => write!(formatter, "{} (many processes)", self.comm),
            None => write!(formatter, "{} (?)", self.comm),
        }
    }
}
