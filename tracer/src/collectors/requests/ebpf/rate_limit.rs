//! Bounding how often, and for how long, paths are worked out.

/// Rough prices of a path, and of each entry of the log that it reads. Most entries are in no cache.
const PATH_NS: u64 = 10_000;
const ENTRY_NS: u64 = 600;
/// What has not been used of an allowance is kept for so long.
const BURST_NS: u64 = 4_000_000_000;

/// An allowance that grows with time, as the time up to which it has been used.
#[derive(Default)]
pub struct RateLimiter(u64);

impl RateLimiter {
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

/// A fast request is sampled when so much of such requests' time has gone without a sample, or when
/// there has been none for so long.
const UNSAMPLED_NS: u64 = 400_000_000;
const LONGEST_PAUSE_NS: u64 = 60_000_000_000;

/// Chooses the samples among requests that are alike.
#[derive(Default)]
pub struct Sampler {
    rate_limit: RateLimiter,
    unsampled_ns: u64,
    last_sample: Option<u64>,
}

impl Sampler {
    /// Returns whether to sample a request that took `ns` and has ended `now`. On average that is one
    /// in `interval_ns` at most.
    pub fn takes(&mut self, now: u64, ns: u64, is_fast: bool, interval_ns: u64) -> bool {
        self.unsampled_ns += ns;
        let is_due = !is_fast
            || self.unsampled_ns >= UNSAMPLED_NS
            || self.last_sample.is_none_or(|last| now > last + LONGEST_PAUSE_NS);
        let takes = is_due && self.rate_limit.is_left(now);
        if takes {
            self.rate_limit.spend(now, interval_ns);
            self.unsampled_ns = 0;
            self.last_sample = Some(now);
        }
        takes
    }
}

#[test]
fn fast_requests_are_sampled_as_their_time_adds_up() {
    const MS: u64 = 1_000_000;
    // Each is of two minutes, with a request every 20 ms.
    let samples = |ns, is_fast| {
        let mut sampler = Sampler::default();
        let ends = (1000..7000).map(|index| index * 20 * MS);
        ends.filter(|now| sampler.takes(*now, ns, is_fast, 2000 * MS)).count()
    };
    assert_eq!([samples(MS / 100, true), samples(MS, true)], [2, 15]);
    assert!([samples(8 * MS, true), samples(15 * MS, false)].iter().all(|n| (60..64).contains(n)));
}
