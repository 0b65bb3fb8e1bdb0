//! The records that the timeline streams.

use crate::schedule::{TaskName, WaitKey};

/// A shorter wait has no annotation, so that a thread that switches all the time pays for none.
pub const SHORTEST_WAIT_NS: u64 = 100_000;

pub mod kind {
    pub const START: u64 = 0;
    pub const SCHED: u64 = 1;
    /// The last slice and the end of the thread: two rows.
    pub const EXIT: u64 = 2;
    pub const READ: u64 = 3;
    pub const WRITE: u64 = 4;
}

crate::shared! {
    pub struct Settings {
        /// The reader of a ring is woken when this many bytes wait.
        pub wake_level: u32,
        /// One less than the number of rings, which is a power of two.
        pub ring_mask: u32,
    }

    /// A record needs no other to be understood, so a lost one never falsifies the rest.
    pub struct Record {
        /// `CLOCK_MONOTONIC`, read after the record's place in the ring was reserved.
        pub time: u64,
        pub kind: u64,
        /// Nanoseconds of the slice, or bytes.
        pub amount: u64,
        /// For `EXIT`, all of the thread's CPU time under trace.
        pub total: u64,
        pub pid: u32,
        pub tid: u32,
        /// The name of the process, up to the first NUL.
        pub name: [u64; 2],
    }

    /// What a thread has been doing up to `time`. Its size tells it from a [`Record`].
    pub struct Annotation {
        pub time: u64,
        pub pid: u32,
        pub tid: u32,
        /// That of the thread.
        pub name: [u64; 2],
        /// Of a run that has no record yet.
        pub cpu_ns: u64,
        /// The wait for a CPU follows the time blocked.
        pub blocked_ns: u64,
        pub runnable_ns: u64,
        /// Its waker is a thread, and not a process.
        pub blocked_on: WaitKey,
        /// The process that had the CPU just before.
        pub behind: TaskName,
        pub is_unfinished: u64,
    }
}
