//! The rows of a timeline.

use serde::{Deserialize, Serialize};

use super::name::Comm;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Unix time.
    pub wall_ns: u64,
    pub pid: u32,
    pub tid: u32,
    /// The name of the process.
    pub comm: Comm,
    pub op: Op,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    /// A thread begins, or comes under trace.
    Start,
    /// It leaves a CPU after this much CPU time.
    Sched {
        cpu_ns: u64,
    },
    /// It ends, after this much CPU time in all.
    Exit {
        cpu_ns: u64,
    },
    Read {
        bytes: u64,
    },
    Write {
        bytes: u64,
    },
}

impl Op {
    /// Returns the operation with this name, or `None` if there is none. `amount` is its bytes or
    /// its CPU time in nanoseconds.
    pub fn named(name: &[u8], amount: u64) -> Option<Self> {
        Some(match name {
            b"START" => Self::Start,
            b"SCHED" => Self::Sched { cpu_ns: amount },
            b"EXIT" => Self::Exit { cpu_ns: amount },
            b"READ" => Self::Read { bytes: amount },
            b"WRITE" => Self::Write { bytes: amount },
            _ => return None,
        })
    }

    /// Returns the bytes moved or the CPU time in nanoseconds, or 0 for a start.
    pub fn amount(self) -> u64 {
        self.bytes().or(self.cpu_ns()).unwrap_or(0)
    }
    /// Returns the word that a timeline shows in its `op` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "START",
            Self::Sched { .. } => "SCHED",
            Self::Exit { .. } => "EXIT",
            Self::Read { .. } => "READ",
            Self::Write { .. } => "WRITE",
        }
    }

    /// Returns the CPU time of a slice or an exit, and `None` for other operations.
    pub fn cpu_ns(self) -> Option<u64> {
        match self {
            Self::Sched { cpu_ns } | Self::Exit { cpu_ns } => Some(cpu_ns),
            _ => None,
        }
    }

    /// Returns the size of a read or a write, and `None` for other operations.
    pub fn bytes(self) -> Option<u64> {
        match self {
            Self::Read { bytes } | Self::Write { bytes } => Some(bytes),
            _ => None,
        }
    }
}
