//! Which new pages get a stack.
//!
//! Each is chosen at random, by its size, and stands for as many as its chance was small. So the
//! sums are unbiased however that chance changes. It falls for each place in the code by itself,
//! so that a function which churns through memory does not drown one that keeps a little.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::field::Field;
use tracer_ebpf::resident::{MAX_SAMPLES, WINDOW_NS};
use zerocopy::{FromBytes, IntoBytes};

use crate::kernel::TypedTask;
use crate::switch::settings;
use crate::sys::{entry, now, random, setting};

/// The chance halves when one CPU has had so many times the samples that halve it at one place.
const PLACES_PER_CPU: u64 = 8;
/// It also halves with each such part of the table that is in use.
const SAMPLES_PER_PART: u64 = MAX_SAMPLES as u64 / 8;
const MAX_DOUBLINGS: u64 = 16;
const PLACES: u32 = 256;

settings! {
    /// The chance of a small page has halved so many times from the start.
    LEAST_DOUBLINGS: u32;
    /// It halves again with each so many samples that a place has had in a window.
    SAMPLES_PER_PLACE: u64;
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Tally {
    /// What is being counted: a window, or a place in one.
    owner: u64,
    samples: u64,
}

/// By the hash of a place. The last is for the whole CPU.
#[btf_map]
static MEMORY_TALLIES: PerCpuArray<Tally, { PLACES as usize + 1 }> = PerCpuArray::new();

#[inline(always)]
fn tally(slot: u32, owner: u64) -> Option<&'static mut Tally> {
    let tally = entry(MEMORY_TALLIES.get_ptr_mut(slot))?;
    if tally.owner != owner {
        *tally = Tally { owner, samples: 0 };
    }
    Some(tally)
}

/// Draws lots for a page of this order, while `held` samples are in the table. If it is chosen,
/// returns the binary logarithm of the number of such pages that it stands for.
#[inline(always)]
pub fn choose(task: TypedTask, order: u32, held: u64) -> Option<u32> {
    let least = setting(&LEAST_DOUBLINGS).saturating_sub(order);
    if least > 0 && !wins(least) {
        return None;
    }
    let order = order.saturating_sub(setting(&LEAST_DOUBLINGS));
    let registers = task.registers();
    let window = now() / WINDOW_NS;
    // The stack pointer tells apart the callers of a function such as `memset`.
    let place = registers.read::<u64>(Field::RegistersPc).wrapping_mul(HASH_MULTIPLIER)
        ^ registers.read::<u64>(Field::RegistersSp);
    let place = place.wrapping_mul(HASH_MULTIPLIER);
    let of_place = tally((place >> 40) as u32 % PLACES, place ^ window)?;
    let of_cpu = tally(PLACES, window)?;
    let step = setting(&SAMPLES_PER_PLACE).max(1);
    let doublings = (of_place.samples / step)
        .max(of_cpu.samples / PLACES_PER_CPU / step)
        .max(held / SAMPLES_PER_PART)
        .min(MAX_DOUBLINGS) as u32;
    let doublings = doublings.saturating_sub(order);
    if !wins(doublings) {
        return None;
    }
    of_place.samples += 1;
    of_cpu.samples += 1;
    Some(least + doublings)
}

#[inline(always)]
fn wins(doublings: u32) -> bool {
    random() & ((1 << (doublings % u32::BITS)) - 1) == 0
}
