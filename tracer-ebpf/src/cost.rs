//! The kinds of work by which the probes' own time is counted.

pub mod work {
    /// The hooks on switches and wakeups.
    pub const SCHEDULER: u8 = 0;
    pub const SYSTEM_CALLS: u8 = 1;
    pub const SOCKETS: u8 = 2;
    pub const PAGES: u8 = 3;
    pub const PROFILE_SAMPLES: u8 = 4;
    pub const REQUEST_SAMPLES: u8 = 5;
    /// Uprobes, with their traps.
    pub const FUNCTION_CALLS: u8 = 6;
    pub const COUNT: usize = 7;
}
