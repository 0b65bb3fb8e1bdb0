//! The ring of requests. It is one ring, so that the records of all CPUs are in order.

use aya_ebpf::btf_maps::RingBuf;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::status::Loss;

use crate::status;
use crate::switch::settings;
use crate::sys::{self, setting};

settings! {
    /// The reader is woken when this much is waiting. Otherwise a timer does that.
    REQUEST_WAKEUP_BYTES: u32;
}

#[btf_map]
static REQUEST_RING: RingBuf<u64, 4096> = RingBuf::new();

/// Returns whether the reader has let twice as much gather as wakes it.
#[inline(always)]
pub fn is_behind() -> bool {
    sys::waiting_bytes(&REQUEST_RING) > 2 * u64::from(setting(&REQUEST_WAKEUP_BYTES))
}

/// Sends the first `bytes` of `record`. If the ring is full, counts a loss and returns false.
#[inline(always)]
pub fn send<T>(record: &T, bytes: usize) -> bool {
    let wakes = sys::fills_step(&REQUEST_RING, bytes, setting(&REQUEST_WAKEUP_BYTES).into());
    let is_sent = sys::ring_output(&REQUEST_RING, record, bytes, wakes);
    if !is_sent {
        status::lose(Loss::RequestRingFull, 1);
    }
    is_sent
}
