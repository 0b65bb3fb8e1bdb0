//! What the kernel tells of the targets' resident memory.

use crate::schedule::TaskName;
use crate::stack::StackId;

pub mod kind {
    /// A sampled page has become resident. `bytes` and `faults` are all that it stands for.
    pub const ADDED: u32 = 0;
    /// A sampled page has been freed. The record has only `subject`.
    pub const FREED: u32 = 1;
    /// The process now has `bytes` resident.
    pub const SIZE: u32 = 2;
    /// The process is exiting, and all that it frees from now on is its teardown.
    pub const EXITS: u32 = 3;
    /// The same for a process that is reported with what it holds now: one that was given by pid,
    /// was launched by `run`, or is being killed for lack of memory.
    pub const EXITS_AS_IS: u32 = 4;
}

/// Sampling begins anew for each CPU after this long.
pub const WINDOW_NS: u64 = 100_000_000;
/// How many sampled pages can be held at once.
pub const MAX_SAMPLES: u32 = 1 << 18;

crate::shared! {
    pub struct MemoryRecord {
        pub kind: u32,
        pub faults: u32,
        /// A number for the page, or with a size for the program that the process runs.
        pub subject: u64,
        pub bytes: u64,
        pub time: u64,
        pub process: TaskName,
        pub group: u64,
        pub stack: StackId,
    }
}
