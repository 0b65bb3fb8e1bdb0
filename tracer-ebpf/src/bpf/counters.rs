//! The counters that any collector can use: one sparse table, with a copy of each for each CPU.

use aya_ebpf::btf_maps::{HashMap, PerCpuHashMap};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::group::{Counter, CounterKey};
use tracer_ebpf::status::Loss;

use crate::status;
use crate::switch::Switch;
use crate::sys::{Atomic, NO_EXIST, NO_PREALLOC, entry, zeroed};

#[btf_map]
static COUNTERS: PerCpuHashMap<CounterKey, Counter, 1, NO_PREALLOC> = PerCpuHashMap::new();

/// The kernel keeps only a few free entries ready for `COUNTERS`, and a new program can ask
/// for dozens at once. A counter that gets none goes here, in a preallocated map that all CPUs
/// share.
#[btf_map]
static SPARE_COUNTERS: HashMap<CounterKey, Counter, 1> = HashMap::new();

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
    if let Some(counter) = entry(COUNTERS.get_ptr_mut(key)) {
        counter.events += 1;
        counter.amount += amount;
    } else if !try_add(key, amount) {
        status::lose(loss, 1);
    }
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
