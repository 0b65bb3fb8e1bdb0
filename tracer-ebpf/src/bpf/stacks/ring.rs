//! The ring that describes stacks. It is one ring, so that a record follows those that it needs.

use aya_ebpf::btf_maps::RingBuf;
use aya_ebpf::macros::btf_map;
use zerocopy::FromBytes;

use crate::sys::{self, CONFIG, setting};

#[btf_map]
static STACK_RING: RingBuf<u64, 4096> = RingBuf::new();

/// Returns whether unread records fill more than this many eighths of the ring.
#[inline(always)]
pub fn is_fuller_than(eighths: u64) -> bool {
    sys::waiting_bytes(&STACK_RING) > u64::from(setting(&CONFIG.stack_ring_bytes)) / 8 * eighths
}

/// Sends the first `bytes` of `record`. Only an urgent one wakes the reader of an idle ring.
#[inline(always)]
pub fn send_start<T>(record: &T, bytes: usize, urgent: bool) -> bool {
    sys::ring_output(&STACK_RING, record, bytes, urgent || is_fuller_than(1))
}

/// Sends a whole record without waking the reader. Returns false if the ring is full.
#[inline(always)]
pub fn send<T>(record: &T) -> bool {
    sys::ring_output(&STACK_RING, record, size_of::<T>(), false)
}

/// Sends a record that is too large for the BPF stack, which `fill` writes straight into the ring.
/// Returns false, and sends nothing, if the ring is full or `fill` returns false.
#[inline(always)]
pub fn send_in_place<T: FromBytes + 'static>(fill: impl FnOnce(&mut T) -> bool) -> bool {
    let Some(mut slot) = STACK_RING.reserve_untyped::<T>(0) else { return false };
    // SAFETY: any bytes are a record, and ring memory is never uninitialised.
    if fill(unsafe { slot.assume_init_mut() }) {
        slot.submit(sys::wakeup_flag(false));
        return true;
    }
    slot.discard(sys::wakeup_flag(false));
    false
}
