//! The clock that the kernel programs read, and its relation to Unix time.

use rustix::time::{ClockId, clock_gettime};

use crate::system::proc;

/// A smaller difference between two measurements may be their own error.
const LEAST_STEP_NS: u64 = 100_000_000;

#[derive(Clone, Copy)]
pub struct Clock {
    /// A time namespace shifts the monotonic clock of this process, but not that of BPF.
    namespace_shift: i64,
    /// Fixed for the session, so that a step of the wall clock cannot reorder events.
    unix_shift: u64,
}

impl Clock {
    /// Measures the offsets of the BPF clock from this process's monotonic clock and Unix time.
    pub fn new() -> Self {
        Self { namespace_shift: proc::monotonic_offset_ns().unwrap_or(0), unix_shift: 0 }.set()
    }

    /// Returns the same clock, with the offset from Unix time that it has now.
    fn set(self) -> Self {
        Self { unix_shift: read(ClockId::Realtime).wrapping_sub(self.now()), ..self }
    }

    /// Takes up a step of the wall clock, which may be set in the months that a daemon runs. Without
    /// one, a moment keeps its Unix time to the nanosecond.
    pub fn follow_steps(&mut self) {
        let now = self.set();
        if now.unix_shift.abs_diff(self.unix_shift) >= LEAST_STEP_NS {
            *self = now;
        }
    }

    /// Returns the time in nanoseconds, as the kernel programs would read it now.
    pub fn now(self) -> u64 {
        read(ClockId::Monotonic).wrapping_sub_signed(self.namespace_shift)
    }

    /// Converts a time that the kernel programs have read to Unix nanoseconds.
    pub fn to_unix(self, time: u64) -> u64 {
        time.wrapping_add(self.unix_shift)
    }
}

/// Returns the CPU time that the calling thread has used, in nanoseconds.
pub fn thread_cpu_ns() -> u64 {
    read(ClockId::ThreadCPUTime)
}

/// Reads a clock, in nanoseconds.
pub fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    (time.tv_sec * 1_000_000_000 + time.tv_nsec) as u64
}
