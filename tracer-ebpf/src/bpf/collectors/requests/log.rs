//! Writing the log of what threads do. User space maps it, and reads behind the heads.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::requests::{ENTRY_WORDS, Entry, Header, position};
use zerocopy::{FromBytes, IntoBytes};

use crate::switch::settings;
use crate::sys::{self, Atomic, cpu, entry, setting};

settings! {
    /// One less than the entries in each CPU's log, which are a power of two.
    REQUEST_LOG_MASK: u32;
}

/// For each CPU, in a cache line of its own: the number of its newest entry.
#[btf_map]
static REQUEST_LOG_HEADS: Array<[u64; ENTRY_WORDS], 1, { BPF_F_MMAPABLE as usize }> = Array::new();

/// The logs of all CPUs, one after another.
#[btf_map]
static REQUEST_LOG: Array<Entry, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

/// Adds an entry after the one at `last`, moves that on, and returns the body to be filled in.
#[inline(always)]
pub fn append<T: FromBytes + IntoBytes>(last: &mut u64, header: Header) -> Option<&'static mut T> {
    const { assert!(size_of::<T>() <= 8 * (ENTRY_WORDS - 2)) };
    let cpu = cpu();
    // The timer's sample can interrupt any other entry.
    let number = Atomic::at(&mut entry(REQUEST_LOG_HEADS.get_ptr_mut(cpu))?[0]).add(1) + 1;
    let mask = setting(&REQUEST_LOG_MASK);
    let index = cpu.wrapping_mul(mask.wrapping_add(1)).wrapping_add(number as u32 & mask);
    let new = entry(REQUEST_LOG.get_ptr_mut(index))?;
    new.previous = core::mem::replace(last, position(cpu, number));
    new.header = header;
    Some(sys::part_of_entry(&mut new.body))
}

/// Returns the header of an entry that is no pause.
#[inline(always)]
pub fn header(kind: u8) -> Header {
    Header { kind, ..Header::default() }
}
