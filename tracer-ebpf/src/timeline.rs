//! The records that the timeline streams.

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
}
