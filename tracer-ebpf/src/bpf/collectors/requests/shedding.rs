//! Leaving transfers out, where a server is saturated and nobody has asked for exact counts.
//!
//! Those that are kept are the first of each second, so that most requests among them are whole.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::requests::{Shed, tag};
use tracer_ebpf::status::Loss;
use zerocopy::{FromBytes, IntoBytes};

use super::ring;
use crate::status;
use crate::switch::settings;
use crate::sys::{entry, setting};

/// A window is about a second.
const WINDOW_SHIFT: u32 = 30;
/// After a busy window, so many transfers are kept.
const SAMPLE_TRANSFERS: u64 = 2000;
/// Each group has windows of its own, unless their hashes are the same.
const SLOTS: u32 = 1024;

settings! {
    /// A window is busy if a group has more transfers than this on one CPU; 0 if none are shed.
    BUSY_TRANSFERS: u64;
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Window {
    number: u64,
    transfers: u64,
    allowed: u64,
    has_shed: u64,
}

#[btf_map]
static TRANSFER_WINDOWS: PerCpuArray<Window, { SLOTS as usize }> = PerCpuArray::new();

/// Returns whether a group's transfer at this time is to be left out, and if so counts the loss.
#[inline(always)]
pub fn sheds(group: u64, time: u64) -> bool {
    let busy = setting(&BUSY_TRANSFERS);
    if busy == 0 {
        return false;
    }
    let slot = (group.wrapping_mul(HASH_MULTIPLIER) >> (u64::BITS - SLOTS.ilog2())) as u32;
    let Some(window) = entry(TRANSFER_WINDOWS.get_ptr_mut(slot)) else { return false };
    let number = time >> WINDOW_SHIFT;
    if window.number != number {
        let was_busy = window.number + 1 == number && window.transfers > busy;
        let allowed = if was_busy { SAMPLE_TRANSFERS } else { busy };
        *window = Window { number, transfers: 0, allowed, has_shed: 0 };
    }
    window.transfers += 1;
    // A pipeline has many requests in each transfer.
    if window.transfers <= window.allowed && ring::is_behind() {
        window.transfers += busy;
    }
    let is_shed = window.transfers > window.allowed;
    if is_shed {
        status::lose(Loss::RequestsShed, 1);
        if core::mem::replace(&mut window.has_shed, 1) == 0 {
            announce(group, (number + 1) << WINDOW_SHIFT);
        }
    }
    is_shed
}

#[inline(never)]
fn announce(group: u64, until: u64) {
    let shed = Shed { tag: tag::SHED, padding: 0, group, until };
    ring::send(&shed, size_of_val(&shed));
}
