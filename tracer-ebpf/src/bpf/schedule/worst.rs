//! The distribution of waits for a CPU, and the few that user space is to explain.

use aya_ebpf::btf_maps::{PerCpuArray, RingBuf};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::histogram::{self, BUCKETS};
use tracer_ebpf::schedule::{CpuWait, Longest, MAX_EXPLAINED, WaitTotal};
use tracer_ebpf::status::Loss;

use crate::status;
use crate::sys::{self, CONFIG, entry, iterate, opaque, setting};

/// A CPU reports waits that merely pass the threshold no more often than this.
const MIN_INTERVAL_NS: u64 = 5_000_000;

#[btf_map]
static LATENCIES: PerCpuArray<[WaitTotal; BUCKETS], 1> = PerCpuArray::new();

#[btf_map]
static LONGEST: PerCpuArray<Longest, 1> = PerCpuArray::new();

#[btf_map]
static WORST_WAITS: RingBuf<CpuWait, 4096> = RingBuf::new();

/// Adds a finished wait to the latency histogram. Sends it to user space if it is among this CPU's
/// longest or, within a rate limit, if it is over the threshold.
#[inline(always)]
pub fn consider(wait: &CpuWait) {
    let (Some(buckets), Some(longest)) =
        (entry(LATENCIES.get_ptr_mut(0)), entry(LONGEST.get_ptr_mut(0)))
    else {
        return;
    };
    let ns = wait.length_ns();
    let bucket = &mut buckets[opaque(histogram::bucket(ns).into()) % BUCKETS];
    bucket.count += 1;
    bucket.ns += ns;

    if ns > longest.least {
        replace_least(longest, ns);
    } else if ns <= setting(&CONFIG.wait_threshold_ns) {
        return;
    } else if wait.ended.wrapping_sub(longest.last_report) < MIN_INTERVAL_NS {
        return status::lose(Loss::WaitUnexplained, 1);
    }
    longest.last_report = wait.ended;
    send(wait);
}

/// Sends a wait that has not ended, if it is already among the longest or over the threshold. Its
/// length is not known, so it is no sample for the distribution.
#[inline(always)]
pub fn offer_unfinished(wait: &CpuWait) {
    let least = entry(LONGEST.get_ptr_mut(0)).map_or(0, |longest| longest.least);
    if wait.length_ns() > least.min(setting(&CONFIG.wait_threshold_ns)) {
        send(wait);
    }
}

/// Sends a wait to user space and wakes the reader. Counts a loss if the ring is full.
#[inline(always)]
pub fn send(wait: &CpuWait) {
    if !sys::ring_output(&WORST_WAITS, wait, size_of::<CpuWait>(), true) {
        status::lose(Loss::WaitUnexplained, 1);
    }
}

#[inline(never)]
fn replace_least(longest: &mut Longest, ns: u64) {
    longest.waits[opaque(longest.place_of_least as usize) % MAX_EXPLAINED] = ns;
    longest.least = u64::MAX;
    iterate(setting(&CONFIG.explained_waits), (), |(), place| {
        let wait = longest.waits[opaque(place as usize) % MAX_EXPLAINED];
        if wait < longest.least {
            (longest.least, longest.place_of_least) = (wait, place.into());
        }
        true
    });
}
