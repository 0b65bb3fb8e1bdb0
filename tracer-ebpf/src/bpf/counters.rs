//! The counters that any collector can use. Each begins in a hash map, and one that is used again gets a
//! slot in its CPU's array if that is free. User space adds up all the places that a counter has.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::{Array, HashMap, PerCpuHashMap};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::group::{COUNTER_SLOTS, Counter, CounterKey, CounterSlot};
use tracer_ebpf::status::Loss;

use crate::switch::Switch;
use crate::sys::{Atomic, NO_EXIST, NO_PREALLOC, cpu, entry, zeroed};
use crate::{arch, status};

#[btf_map]
static COUNTERS: PerCpuHashMap<CounterKey, Counter, 1, NO_PREALLOC> = PerCpuHashMap::new();

/// The kernel keeps only a few free entries ready for `COUNTERS`, and a new program can ask
/// for dozens at once. A counter that gets none goes here, in a preallocated map that all CPUs
/// share.
#[btf_map]
static SPARE_COUNTERS: HashMap<CounterKey, Counter, 1> = HashMap::new();

/// The slots of all CPUs, one after another. A counter that has one needs no search of a hash map.
#[btf_map]
static SLOTTED_COUNTERS: Array<CounterSlot, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

/// Returns the key of a group's counter. `number` and `detail` mean what the switch's module says.
#[inline(always)]
pub fn key(switch: &Switch, group: u64, number: i32, detail: u16) -> CounterKey {
    CounterKey { group, number, table: switch.number(), detail }
}

/// Adds one event and `amount` to a counter, or else counts a loss. The addition is not atomic, so
/// it is only for a hook that nothing can interrupt with another addition to the same counter.
#[inline(always)]
pub fn add(key: &CounterKey, amount: u64) {
    add_or_lose(key, amount, Loss::GroupTableFull)
}

/// Does as [`add`], with another name for the loss.
#[inline(always)]
pub fn add_or_lose(key: &CounterKey, amount: u64, loss: Loss) {
    if let Some(slot) = slot_of(key)
        && slot.tag == key.slot_tag()
        && slot.group == key.group
    {
        slot.counter.events += 1;
        slot.counter.amount += amount;
    } else if !add_without_slot(key, amount) {
        status::lose(loss, 1);
    }
}

#[inline(always)]
fn slot_of(key: &CounterKey) -> Option<&'static mut CounterSlot> {
    let hash =
        (key.group.wrapping_mul(HASH_MULTIPLIER) ^ key.slot_tag()).wrapping_mul(HASH_MULTIPLIER);
    let index = (hash >> (64 - COUNTER_SLOTS.ilog2())) as u32;
    entry(SLOTTED_COUNTERS.get_ptr_mut(cpu().wrapping_mul(COUNTER_SLOTS) | index))
}

/// Adds to a counter in a hash map, and claims its slot if that is free. Returns false if there is no room.
#[inline(never)]
fn add_without_slot(key: &CounterKey, amount: u64) -> bool {
    if let Some(counter) = entry(COUNTERS.get_ptr_mut(key)) {
        counter.events += 1;
        counter.amount += amount;
    } else {
        return try_add(key, amount);
    }
    if let Some(slot) = slot_of(key)
        && slot.tag == CounterSlot::FREE
        && Atomic::at(&mut slot.tag).replace(CounterSlot::FREE, CounterSlot::BEING_TAKEN)
    {
        slot.group = key.group;
        arch::store_last(&mut slot.tag, key.slot_tag());
    }
    true
}

/// Does as [`add`], for a program that can be interrupted.
#[inline(always)]
pub fn add_atomically(key: &CounterKey, amount: u64) {
    if !try_add(key, amount) {
        status::lose(Loss::GroupTableFull, 1);
    }
}

#[inline(never)]
fn try_add(key: &CounterKey, amount: u64) -> bool {
    static ZERO: Counter = zeroed();
    let found = COUNTERS.get_ptr_mut(key).or_else(|| {
        // If another CPU inserts it first, the second lookup still finds it.
        let _ = COUNTERS.insert(key, &ZERO, NO_EXIST);
        COUNTERS.get_ptr_mut(key)
    });
    let found = found.or_else(|| {
        let _ = SPARE_COUNTERS.insert(key, &ZERO, NO_EXIST);
        SPARE_COUNTERS.get_ptr_mut(key)
    });
    let Some(counter) = entry(found) else { return false };
    Atomic::at(&mut counter.events).add(1);
    Atomic::at(&mut counter.amount).add(amount);
    true
}
