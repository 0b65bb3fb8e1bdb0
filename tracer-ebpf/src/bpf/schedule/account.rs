//! The sums behind `summary`.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::schedule::{AccountRecord, Schedule, WaitKey, WaitTotal, state};
use tracer_ebpf::status::Loss;
use tracer_ebpf::thread::Thread;

use crate::groups::counters;
use crate::kernel::Task;
use crate::status;
use crate::sys::{Atomic, CONFIG, NO_EXIST, NO_PREALLOC, enabled, entry, now, store_last, zeroed};

/// By serial number. User space takes out those of the threads that have ended.
#[btf_map]
static ACCOUNTS: HashMap<u64, AccountRecord, 1, NO_PREALLOC> = HashMap::new();

#[btf_map]
static WAITS: HashMap<WaitKey, WaitTotal, 1, NO_PREALLOC> = HashMap::new();

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.serials")]
static LAST_SERIAL: Atomic = zeroed();

/// Returns a serial number that no other account of the session has. The first is 1.
#[inline(always)]
pub fn next_serial() -> u64 {
    LAST_SERIAL.add(1) + 1
}

/// Adds `count` waits, of `ns` in all, to the totals under `key`. Counts a loss if the table is
/// full.
#[inline(never)]
pub fn add_wait(key: &WaitKey, ns: u64, count: u64) {
    let found = WAITS.get_ptr_mut(key).or_else(|| {
        let _ = WAITS.insert(key, WaitTotal::default(), NO_EXIST);
        WAITS.get_ptr_mut(key)
    });
    let Some(total) = entry(found) else { return status::lose(Loss::WaitTableFull, 1) };
    total.ns += ns;
    total.count += count;
}

/// Adds the time blocked up to `time` to the thread's account. A snapshot may be doing the same on
/// another CPU, and each part of the time is added by only one of the two.
#[inline(always)]
pub fn end_block(schedule: &mut Schedule, time: u64) {
    let blocked = time.saturating_sub(Atomic::at(&mut schedule.since).swap(time));
    schedule.account.blocked_ns += blocked;
    schedule.unlisted_ns += blocked;
}

/// Adds the blocked time that is not yet listed to the table of waits, or to the thread's group.
/// This is put off until the thread runs: a thousand threads can be woken with interrupts off, and
/// the table could not get memory for them all.
#[inline(always)]
pub fn list_block(schedule: &mut Schedule, wakeups: u64) {
    let blocked = core::mem::take(&mut schedule.unlisted_ns);
    if enabled(&CONFIG.summary) && blocked > 0 {
        schedule.blocked_on.thread = schedule.account.serial;
        add_wait(&schedule.blocked_on, blocked, wakeups);
    }
    if enabled(&CONFIG.by_group) && blocked > 0 {
        counters::was_blocked(schedule, blocked);
    }
}

/// Hands the account to user space, with the state in progress counted up to now. A live thread's
/// own state is left alone, so that its wait stays whole however often this runs.
#[inline(never)]
pub fn publish(task: Task, thread: &mut Thread) {
    let schedule = &mut thread.schedule;
    let time = now();
    if task.is_dead() {
        super::is_running(task, schedule, time);
        list_block(schedule, 0);
    }
    // The record is filled in within the map, as it would take too much of the BPF stack.
    static EMPTY: AccountRecord = zeroed();
    let _ = ACCOUNTS.insert(schedule.account.serial, &EMPTY, NO_EXIST);
    let Some(record) = entry(ACCOUNTS.get_ptr_mut(schedule.account.serial)) else {
        return status::lose(Loss::ThreadTableFull, 1);
    };
    record.account = schedule.account;
    record.account.running_ns = super::running_ns(schedule, time);
    if matches!(schedule.state, state::WOKEN | state::PREEMPTED) {
        record.account.runnable_ns += time.saturating_sub(schedule.since);
    }
    let is_blocked = schedule.state == state::BLOCKED;
    let in_progress = if is_blocked { time.saturating_sub(schedule.since) } else { 0 };
    record.account.blocked_ns += in_progress;
    record.unlisted_ns = schedule.unlisted_ns + in_progress;
    record.blocked_on = schedule.blocked_on;
    record.cpu_ns = task.cpu_time().wrapping_sub(schedule.cpu_at_start);
    record.user_ticks =
        task.0.read::<u64>(Field::TaskUserTime).wrapping_sub(schedule.user_at_start);
    record.kernel_ticks =
        task.0.read::<u64>(Field::TaskKernelTime).wrapping_sub(schedule.kernel_at_start);
    record.process.id = thread.pid;
    record.process.instance = task.leader().instance();
    record.process.name = task.process_name().get();
    record.thread.id = thread.tid;
    record.thread.name = task.0.read(Field::TaskName);
    store_last(&mut record.until, time);
    if task.is_dead() {
        store_last(&mut record.has_ended, 1);
    }
}
