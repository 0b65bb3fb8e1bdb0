//! How much is spent on requests: by a session that someone waits for, and by one that stays on.

use crate::model::plan::Needs;

#[derive(Clone, Copy)]
pub struct Effort {
    pub ring_bytes: u32,
    /// Of each CPU's log, at 64 bytes each.
    pub log_entries: u32,
    pub samples_per_second: u32,
    /// For each place in the code, on each CPU.
    pub stacks_per_second: u64,
    /// A group that has more in a second, on one CPU, has only a sample of them reported.
    pub busy_transfers: u64,
    /// A thread's path is worked out in pieces of this length.
    pub progress_ns: u64,
    /// A group's paths of one sort take at most one part in so many of a CPU.
    pub cpu_share: u64,
    /// So many buckets of durations in a row count as one.
    pub bucket_width: u16,
    /// A thread's own path says what went on at the other end only of a wait this long.
    pub nested_wait_ns: u64,
    /// Of each kind and each bucket of durations, one request in so long a time is sampled.
    pub sample_interval_ns: u64,
    /// Requests that are faster than this share one such allowance, whatever their buckets, and use it
    /// only as their time adds up. A diagnosis needs their paths only if that is much.
    pub fast_ns: u64,
    /// A faster request is among the slowest only by a threshold. A slice has at most `max_slow`.
    pub slow_ns: u64,
    pub max_slow: usize,
}

impl Default for Effort {
    fn default() -> Self {
        Self::THOROUGH
    }
}

impl Effort {
    const THOROUGH: Self = Self {
        ring_bytes: 16 << 20,
        log_entries: 1 << 17,
        // Enough to name the function behind a run of some milliseconds, at a fifth of a profile's cost.
        samples_per_second: 199,
        stacks_per_second: 200,
        busy_transfers: 30_000,
        progress_ns: 250_000_000,
        cpu_share: 100,
        bucket_width: 1,
        nested_wait_ns: 0,
        sample_interval_ns: 200_000_000,
        fast_ns: 0,
        slow_ns: 0,
        // One more than the report shows, so that it can tell that there were more.
        max_slow: 1001,
    };

    const STEADY: Self = Self {
        ring_bytes: 8 << 20,
        log_entries: 1 << 16,
        samples_per_second: 19,
        stacks_per_second: 10,
        busy_transfers: 10_000,
        progress_ns: 2_000_000_000,
        cpu_share: 1000,
        bucket_width: 4,
        nested_wait_ns: 20_000_000,
        sample_interval_ns: 2_000_000_000,
        fast_ns: 10_000_000,
        slow_ns: 10_000_000,
        max_slow: 4,
    };

    /// Returns the bucket in which a duration counts.
    pub fn bucket(&self, ns: u64) -> u16 {
        let exact = tracer_ebpf::histogram::bucket(ns);
        exact - exact % self.bucket_width + self.bucket_width / 2
    }

    /// Returns the effort for these needs.
    pub fn of(needs: &Needs) -> Self {
        if needs.for_history { Self::STEADY } else { Self::THOROUGH }
    }
}
