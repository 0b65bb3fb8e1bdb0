//! What groups count: one sparse table, with a copy of each counter for each CPU.

use aya_ebpf::btf_maps::{HashMap, PerCpuHashMap};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::call::{CallKey, DENSE_NUMBERS};
use tracer_ebpf::group::{Counter, CounterKey, Membership, WAIT_BOUNDS_US, blocked, left, table};
use tracer_ebpf::schedule::{Schedule, state};
use tracer_ebpf::status::Loss;

use crate::kernel::Task;
use crate::status;
use crate::sys::{Atomic, NO_EXIST, NO_PREALLOC, entry, now, opaque, zeroed};

/// The commands of `fcntl` that are Linux's own begin here.
const SECOND_RANGE: u32 = 1024;
const SECOND_RANGE_LENGTH: u32 = 64;

#[btf_map]
static GROUP_COUNTERS: PerCpuHashMap<CounterKey, Counter, 1, NO_PREALLOC> = PerCpuHashMap::new();

/// The kernel keeps only a few free entries ready for `GROUP_COUNTERS`, and a new program can ask
/// for dozens at once. A counter that gets none goes here, in a preallocated map that all CPUs
/// share.
#[btf_map]
static SPARE_COUNTERS: HashMap<CounterKey, Counter, 1> = HashMap::new();

#[inline(always)]
fn key(of: &Membership, table: u16, number: i32, detail: u16) -> Option<CounterKey> {
    (of.tables >> (table % 64) & 1 != 0).then_some(CounterKey {
        group: of.group,
        number,
        table,
        detail,
    })
}

/// Adds one event and `amount` to a counter of the group, if the group keeps that table. The
/// addition is not atomic, so it is only for a hook that nothing can interrupt with another
/// addition to the same table.
#[inline(always)]
pub fn add(of: &Membership, table: u16, number: i32, detail: u16, amount: u64) {
    let Some(key) = key(of, table, number, detail) else { return };
    let Some(counter) = entry(GROUP_COUNTERS.get_ptr_mut(&key)) else {
        return add_anywhere(&key, 1, amount);
    };
    counter.events += 1;
    counter.amount += amount;
}

#[inline(never)]
fn add_anywhere(key: &CounterKey, events: u64, amount: u64) {
    static ZERO: Counter = zeroed();
    let found = GROUP_COUNTERS.get_ptr_mut(key).or_else(|| {
        let _ = GROUP_COUNTERS.insert(key, &ZERO, NO_EXIST);
        GROUP_COUNTERS.get_ptr_mut(key)
    });
    let found = found.or_else(|| {
        let _ = SPARE_COUNTERS.insert(key, &ZERO, NO_EXIST);
        SPARE_COUNTERS.get_ptr_mut(key)
    });
    let Some(counter) = entry(found) else { return status::lose(Loss::GroupTableFull, 1) };
    Atomic::at(&mut counter.events).add(events);
    Atomic::at(&mut counter.amount).add(amount);
}

/// Numbers that no kernel knows share a counter, so that one program cannot fill the table.
#[inline(always)]
fn bounded(number: i32) -> i32 {
    let is_usual = (number as u32) < DENSE_NUMBERS as u32
        || (number as u32).wrapping_sub(SECOND_RANGE) < SECOND_RANGE_LENGTH;
    if is_usual { number } else { i32::MAX }
}

/// Counts one system call or operation for the group.
#[inline(always)]
pub fn call(of: &Membership, call: CallKey) {
    add(of, call.table, bounded(call.number), 0, 0);
}

/// Counts a switch away from the thread, and charges its group the CPU time not yet charged. `how`
/// is one of the `left` constants.
#[inline(always)]
pub fn left_cpu(schedule: &mut Schedule, cpu_time: u64, how: i32) {
    let ran = cpu_time.saturating_sub(Atomic::at(&mut schedule.cpu_charged).swap(cpu_time));
    add(&schedule.membership, table::LEFT_CPU, how, 0, ran);
}

/// Returns the counter's number and detail for what the thread is blocked on.
#[inline(always)]
fn block_key(schedule: &Schedule) -> (i32, u16) {
    let key = &schedule.blocked_on;
    let flags = u16::from(key.is_compat) * blocked::COMPAT + u16::from(key.is_io) * blocked::IO;
    (key.call.min(DENSE_NUMBERS as i32).max(-1), u16::from(key.object) | flags)
}

/// Charges the group for `ns` that the thread spent blocked, by call and kind of object.
#[inline(always)]
pub fn was_blocked(schedule: &Schedule, ns: u64) {
    let (number, detail) = block_key(schedule);
    add(&schedule.membership, table::BLOCKED, number, detail, ns);
}

/// Charges the group for a wait for a CPU, and for the part of it that was throttling. The wait
/// goes in a latency bucket only if `is_sample` is true.
#[inline(always)]
pub fn waited(of: &Membership, ns: u64, throttled_ns: u64, is_sample: bool) {
    // Without branches, which would multiply the verifier's paths.
    let is_past = |bound_us: &u64| opaque((bound_us * 1000).wrapping_sub(ns) as usize >> 63);
    let bucket = WAIT_BOUNDS_US.iter().map(is_past).sum::<usize>() as i32;
    add(of, table::WAITED, if is_sample { bucket } else { -1 }, 0, ns);
    if throttled_ns > 0 {
        add(of, table::THROTTLED, 0, 0, throttled_ns);
    }
}

/// Charges the group for the run or the block in progress. The thread may be changing its state on
/// another CPU, so whichever CPU advances a timestamp counts the time that it advanced by.
#[inline(never)]
pub fn flush(task: Task, schedule: &mut Schedule) {
    let mark = Atomic::at(&mut schedule.cpu_charged);
    let charged = mark.load();
    let cpu_time = task.cpu_time();
    if cpu_time > charged
        && mark.replace(charged, cpu_time)
        && let Some(key) = key(&schedule.membership, table::LEFT_CPU, left::NO_SWITCH, 0)
    {
        add_anywhere(&key, 0, cpu_time - charged);
    }
    let mark = Atomic::at(&mut schedule.since);
    let since = mark.load();
    let time = now();
    let (number, detail) = block_key(schedule);
    if schedule.state == state::BLOCKED
        && time > since
        && mark.replace(since, time)
        && let Some(key) = key(&schedule.membership, table::BLOCKED, number, detail)
    {
        add_anywhere(&key, 0, time - since);
    }
}
