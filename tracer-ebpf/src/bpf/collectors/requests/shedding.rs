//! Leaving transfers out, where a server is saturated and nobody has asked for exact counts.
//!
//! Those that are kept are the first of each second, so that most requests among them are whole.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::requests::{Shed, tag};
use zerocopy::{FromBytes, IntoBytes};

use super::ring;
use crate::switch::settings;
use crate::sys::{Atomic, entry, now, setting, ticks, zeroed};

/// A window is about a second.
const WINDOW_SHIFT: u32 = 30;
/// After a busy window, so many transfers are kept.
const SAMPLE_TRANSFERS: u64 = 2000;
/// Kernels tick at least 100 times a second, but a hypervisor can hold up the CPU that counts the ticks.
const LONGEST_TICK_NS: u64 = 100_000_000;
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
    /// Until the kernel's next tick after this one, transfers are shed without a look at the clock.
    shed_in_tick: u64,
}

#[btf_map]
static TRANSFER_WINDOWS: PerCpuArray<Window, { SLOTS as usize }> = PerCpuArray::new();

/// How many transfers have been shed. All CPUs would contend for a shared count of losses.
#[btf_map]
static SHED_TRANSFERS: PerCpuArray<u64, 1> = PerCpuArray::new();

/// Returns the time of a group's transfer, or else counts it as shed.
#[inline(always)]
pub fn admit(group: u64) -> Option<u64> {
    let slot = (group.wrapping_mul(HASH_MULTIPLIER) >> (u64::BITS - SLOTS.ilog2())) as u32;
    if setting(&BUSY_TRANSFERS) == 0 {
        return Some(now());
    }
    let window = entry(TRANSFER_WINDOWS.get_ptr_mut(slot))?;
    if window.shed_in_tick == ticks() {
        window.transfers += 1;
    } else if let time = now()
        && window.admits(group, time)
    {
        return Some(time);
    }
    // From Linux 7.2 a read's program can be preempted by a write's.
    Atomic::at(entry(SHED_TRANSFERS.get_ptr_mut(0))?).add(1);
    None
}

impl Window {
    /// Counts a transfer at this time, and returns whether it is kept.
    #[inline(always)]
    fn admits(&mut self, group: u64, time: u64) -> bool {
        let busy = setting(&BUSY_TRANSFERS);
        let number = time >> WINDOW_SHIFT;
        if self.number != number {
            let was_busy = self.number + 1 == number && self.transfers > busy;
            let allowed = if was_busy { SAMPLE_TRANSFERS } else { busy };
            *self = Self { number, allowed, ..zeroed() };
        }
        self.transfers += 1;
        // A pipeline has many requests in each transfer.
        if self.transfers <= self.allowed && ring::is_behind() {
            self.transfers += busy;
        }
        if self.transfers <= self.allowed {
            return true;
        }
        let end = (number + 1) << WINDOW_SHIFT;
        if core::mem::replace(&mut self.has_shed, 1) == 0 {
            announce(group, end);
        }
        if time + LONGEST_TICK_NS < end {
            self.shed_in_tick = ticks();
        }
        false
    }
}

#[inline(never)]
fn announce(group: u64, until: u64) {
    let shed = Shed { tag: tag::SHED, padding: 0, group, until };
    ring::send(&shed, size_of_val(&shed));
}
