//! Which stacks are taken. One costs more than all else that a request does, and whether a request
//! will be slow is not known yet. So each place in the code has an allowance of its own: an event
//! loop's wait for work uses up its own, and a rare wait for a lock always has some left.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::field::Field;

use crate::kernel::TypedTask;
use crate::switch::settings;
use crate::sys::{entry, opaque, setting};

const PLACES: usize = 512;
/// A place that has been quiet can use the allowance of so long a time at once.
const BURST_NS: u64 = 1_000_000_000;
/// All threads' stacks begin at a page, so these bits of the stack pointer tell the depth.
const WITHIN_PAGE: u64 = 0xfff;

settings! {
    /// Each place has its stack taken once in so long a time, on each CPU.
    STACK_INTERVAL_NS: u64;
}

/// For each place, the time up to which its allowance is used.
#[btf_map]
static STACK_RATIONS: PerCpuArray<[u64; PLACES], 1> = PerCpuArray::new();

/// Returns a hash of the place at which the task has entered the kernel. Each `class` gives another.
#[inline(always)]
pub fn place_of(task: TypedTask, class: u64) -> u32 {
    let registers = task.registers();
    let depth = registers.read::<u64>(Field::RegistersSp) & WITHIN_PAGE;
    let place = registers.read::<u64>(Field::RegistersPc) ^ depth << 20 ^ class << 32;
    (place.wrapping_mul(HASH_MULTIPLIER) >> u32::BITS) as u32
}

/// Returns whether a stack may be taken at this place now.
#[inline(never)]
pub fn admits_stack(place: u32, time: u64) -> bool {
    let Some(allowances) = entry(STACK_RATIONS.get_ptr_mut(0)) else { return false };
    let hash = place >> (u32::BITS - PLACES.ilog2());
    let used_until = &mut allowances[opaque(hash as usize) % PLACES];
    let next = (*used_until).max(time.saturating_sub(BURST_NS)) + setting(&STACK_INTERVAL_NS);
    if next <= time {
        *used_until = next;
    }
    next <= time
}
