//! Bounding how often, and for how long, paths are worked out.

/// Rough prices of a path, and of each entry of the log that it reads.
const PATH_NS: u64 = 10_000;
const ENTRY_NS: u64 = 300;
/// What has not been used of an allowance is kept for so long.
const BURST_NS: u64 = 4_000_000_000;

/// An allowance that grows with time, as the time up to which it has been used.
#[derive(Default)]
pub struct Ration(u64);

impl Ration {
    /// Returns how many entries of the log the allowance of so long a time pays for, if that is
    /// one part in `cpu_share` of a CPU.
    pub fn entries_in(ns: u64, cpu_share: u64) -> u64 {
        ns / cpu_share / ENTRY_NS
    }

    /// Returns whether any of it is left.
    pub fn is_left(&self, now: u64) -> bool {
        self.0 <= now
    }

    /// Uses the allowance of so long a time.
    pub fn spend(&mut self, now: u64, ns: u64) {
        self.0 = self.0.max(now.saturating_sub(BURST_NS)) + ns;
    }

    /// Pays for so many paths, and so many entries of the log.
    pub fn pay(&mut self, now: u64, paths: u64, entries: u64, cpu_share: u64) {
        self.spend(now, (paths * PATH_NS + entries * ENTRY_NS) * cpu_share);
    }
}
