//! Each traced thread is running, runnable or blocked, and every nanosecond goes to one of them.

pub mod account;
mod reason;
pub mod recorder;
mod worst;

use tracer_ebpf::field::Field;
use tracer_ebpf::group::{left, table};
use tracer_ebpf::schedule::{MAX_MIGRATIONS, Migration, Schedule, TaskName, object, state};
use tracer_ebpf::thread::Thread;

use crate::groups::{self, counters};
use crate::kernel::{Address, Task, TypedTask, has};
use crate::members;
use crate::memory::{Current, Of};
use crate::sys::{self, CONFIG, Context, enabled, now, opaque, zeroed};

const MAX_KERNEL_STACK_BYTES: u64 = 16 << 10;

/// Begins the account of a thread that has just come under trace, or begins it anew.
#[inline(never)]
pub fn open(task: Task, schedule: &mut Schedule) {
    let time = now();
    schedule.account = zeroed();
    (schedule.account.serial, schedule.account.began, schedule.since) =
        (account::next_serial(), time, time);
    schedule.cpu_at_start = task.cpu_time();
    (schedule.cpu_at_switch, schedule.unlisted_ns) = (schedule.cpu_at_start, 0);
    schedule.cpu_charged = schedule.cpu_at_start;
    schedule.user_at_start = task.0.read(Field::TaskUserTime);
    schedule.kernel_at_start = task.0.read(Field::TaskKernelTime);
    schedule.state =
        match (task.0.read::<u8>(Field::TaskOnCpu), task.0.read::<u32>(Field::TaskState)) {
            (0, 0) => state::PREEMPTED,
            (0, _) => state::BLOCKED,
            _ => state::RUNNING,
        };
    // When a wait that is already under way began is not known, so it is no sample of latency.
    (schedule.cpu_wait.began, schedule.queue) = (0, 0);
    (schedule.blocked_on.call, schedule.blocked_on.object) = (-1, object::NONE);
}

/// Finds the call in which a thread is blocked, if that is not known. This is for a thread that was
/// blocked already when it joined a group.
#[inline(always)]
pub fn find_unknown_reason(task: TypedTask, schedule: &mut Schedule) {
    let key = &mut schedule.blocked_on;
    if key.call == -1 && key.object == object::NONE && task.is_blocked() {
        reason::find_call(task, key);
    }
}

/// Restarts a thread's account, and finds what it is waiting for. This runs at the start of the
/// session, for the threads that were found at the attach.
#[inline(always)]
pub fn reopen(task: TypedTask) {
    if let Some(thread) = members::state(task.untyped()) {
        open(task.untyped(), &mut thread.schedule);
        reason::find(task, &mut thread.schedule.blocked_on, Of(task));
    }
}

/// Returns the wall time that the thread has spent on a CPU, up to `time`.
#[inline(always)]
pub fn running_ns(schedule: &Schedule, time: u64) -> u64 {
    let current =
        if schedule.state == state::RUNNING { time.saturating_sub(schedule.since) } else { 0 };
    schedule.account.running_ns + current
}

/// Records that a thread is on a CPU, whatever its state says. If the switch to it was not seen,
/// this accounts for the time since its last state.
#[inline(always)]
pub fn is_running(task: Task, schedule: &mut Schedule, time: u64) {
    if schedule.state != state::RUNNING {
        bridge_unseen_switch(task, schedule, time);
    }
}

/// The thread's CPU clock says how much of the time since its last state it has run. When the
/// rest ended is not known, so it is no sample of latency.
#[inline(never)]
fn bridge_unseen_switch(task: Task, schedule: &mut Schedule, time: u64) {
    let cpu_time = task.cpu_time();
    let ran =
        cpu_time.saturating_sub(schedule.cpu_at_switch).min(time.saturating_sub(schedule.since));
    if schedule.state == state::BLOCKED {
        account::end_block(schedule, time - ran);
    } else {
        let waited = (time - ran).saturating_sub(schedule.since);
        schedule.account.runnable_ns += waited;
        if enabled(&CONFIG.by_group) {
            counters::add(&schedule.membership, table::WAITED, -1, 0, waited);
        }
    }
    account::list_block(schedule, 1);
    schedule.account.running_ns += ran;
    (schedule.state, schedule.since, schedule.cpu_at_switch) = (state::RUNNING, time, cpu_time);
    // A thread that was found at the attach may simply have been switched in before its account
    // began, so that switch is not counted as unseen.
    if schedule.account.running_ns > ran {
        crate::status::switch_unseen();
    }
}

/// Accounts for the run that ends as a thread leaves its CPU. The thread is then waiting for a CPU
/// if it was preempted, and otherwise blocked.
#[inline(always)]
pub fn switch_out(task: TypedTask, thread: &mut Thread, time: u64, preempted: bool) {
    let schedule = &mut thread.schedule;
    is_running(task.untyped(), schedule, time);
    schedule.account.running_ns = running_ns(schedule, time);
    (schedule.since, schedule.cpu_at_switch) = (time, task.cpu_time());
    if enabled(&CONFIG.by_group) {
        let how = if preempted { left::PREEMPTED } else { left::VOLUNTARILY };
        counters::left_cpu(schedule, task.cpu_time(), how);
    }
    if preempted {
        queue(task, schedule, time, state::PREEMPTED);
    } else {
        if enabled(&CONFIG.by_group) {
            reason::find_call(task, &mut schedule.blocked_on);
        }
        if enabled(&CONFIG.summary) {
            reason::find(task, &mut schedule.blocked_on, Current);
        }
        schedule.state = state::BLOCKED;
    }
}

/// Notes which process is waking `task`, unless an interrupt is. This runs in the waker, which
/// `sched_wakeup` may not.
#[inline(always)]
pub fn waking(context: Context, task: TypedTask) {
    let waker = TypedTask::current();
    // An interrupt borrows whichever task it lands in. It has a stack of its own, unless it came
    // from user mode, and then that task is in no system call.
    let stack: u64 = waker.0.read(Field::TaskStack);
    let is_deliberate = sys::address_of(context).wrapping_sub(stack) < MAX_KERNEL_STACK_BYTES
        && waker.registers().read::<i32>(Field::RegistersCallNumber) != -1
        && waker.tid() != 0;
    if is_deliberate && let Some(thread) = members::state(task.untyped()) {
        let key = &mut thread.schedule.blocked_on;
        key.other = waker.process();
        if key.object == object::FUTEX
            && let Some(waker) = members::state(waker.untyped())
        {
            key.handover = waker.schedule.handover_of(key, now());
        }
    }
}

/// Names a traced thread in one of its own waits.
#[inline(always)]
fn waiter(task: TypedTask, tid: u32) -> TaskName {
    TaskName { id: tid, instance: 0, name: task.name() }
}

/// Ends a blocked thread's wait, and begins its wait for a CPU.
#[inline(always)]
pub fn woken(task: TypedTask, thread: &mut Thread) {
    // A task that has not yet left its CPU can be woken too, which begins no wait.
    if thread.schedule.state == state::BLOCKED {
        let time = now();
        account::end_block(&mut thread.schedule, time);
        if enabled(&CONFIG.summary) {
            thread.schedule.remember_futex(time);
        }
        queue(task, &mut thread.schedule, time, state::WOKEN);
    }
}

#[inline(always)]
fn queue(task: TypedTask, schedule: &mut Schedule, time: u64, cause: u32) {
    schedule.state = cause;
    let wait = &mut schedule.cpu_wait;
    (wait.began, wait.cause, wait.migrations) = (time, cause, 0);
    wait.first_cpu = task.0.read(Field::TaskCpu);
    if has(Field::TaskQueue) && has(Field::QueueThrottledTime) {
        let queue = task.0.follow(Field::TaskQueue);
        (schedule.queue, schedule.queue_throttled_ns) =
            (queue.address().0, queue.read(Field::QueueThrottledTime));
    }
}

/// Notes that a thread has moved to `cpu`, if it is waiting for one. The first few moves and the
/// last are kept.
#[inline(always)]
pub fn migrated(thread: &mut Thread, cpu: u32) {
    let wait = &mut thread.schedule.cpu_wait;
    if matches!(thread.schedule.state, state::WOKEN | state::PREEMPTED) {
        let place = opaque((wait.migrations as usize).min(MAX_MIGRATIONS - 1)) % MAX_MIGRATIONS;
        wait.moves[place] = Migration { time: now(), cpu: cpu.into() };
        wait.migrations += 1;
    }
}

/// Accounts for the wait that ends as a thread takes the CPU from `previous`, and reports the wait
/// to user space if it is among the worst.
#[inline(never)]
pub fn switch_in(task: TypedTask, thread: &mut Thread, previous: TypedTask, time: u64) {
    let schedule = &mut thread.schedule;
    if !matches!(schedule.state, state::WOKEN | state::PREEMPTED) {
        return bridge_unseen_switch(task.untyped(), schedule, time);
    }
    account::list_block(schedule, 1);
    let waited = time.saturating_sub(core::mem::replace(&mut schedule.since, time));
    let throttled = throttled_ns(schedule).min(waited);
    (schedule.state, schedule.queue) = (state::RUNNING, 0);
    schedule.account.runnable_ns += waited;
    schedule.account.throttled_ns += throttled;
    if enabled(&CONFIG.summary) && waited > throttled {
        let key = &mut schedule.blocked_on;
        *key = zeroed();
        (key.thread, key.object, key.other) =
            (schedule.account.serial, object::CPU, previous.process());
        account::add_wait(key, waited - throttled, 1);
    }
    let is_sample = schedule.cpu_wait.began != 0;
    if enabled(&CONFIG.by_group) {
        counters::waited(&schedule.membership, waited, throttled, is_sample);
    }
    let is_slow = enabled(&CONFIG.by_group) && waited > schedule.membership.threshold_ns;
    if !is_sample || !(enabled(&CONFIG.wakeup) || is_slow) {
        return;
    }
    let wait = &mut schedule.cpu_wait;
    (wait.ended, wait.throttled_ns, wait.pid) = (time, throttled, thread.pid);
    wait.task = waiter(task, thread.tid);
    if !is_slow {
        return worst::consider(wait);
    }
    wait.group = schedule.membership.group;
    counters::add(&schedule.membership, table::SLOW, 0, 0, 0);
    if groups::admits_incident(wait) {
        worst::send(wait);
    }
}

/// Reports a wait for a CPU that is still going on at the end of the session, if it is long enough.
/// The thread may get its CPU meanwhile, so its state is only read.
#[inline(always)]
pub fn report_unfinished_wait(task: TypedTask, thread: &Thread) {
    // The time is read first, and the copy counts only if it is still the wait in progress.
    let time = now();
    let schedule = &thread.schedule;
    let mut wait = thread.schedule.cpu_wait;
    if !matches!(schedule.state, state::WOKEN | state::PREEMPTED)
        || task.untyped().0.read::<u8>(Field::TaskOnCpu) != 0
        || (wait.began != 0 && wait.began != schedule.since)
    {
        return;
    }
    if wait.began == 0 {
        (wait.began, wait.cause, wait.migrations) = (schedule.since, schedule.state, 0);
        wait.first_cpu = task.0.read(Field::TaskCpu);
    }
    (wait.ended, wait.throttled_ns, wait.pid) = (time, throttled_ns(schedule), thread.pid);
    wait.task = waiter(task, thread.tid);
    wait.is_unfinished = 1;
    worst::offer_unfinished(&wait);
}

/// No tracepoint tells of throttling, but each queue adds up how long it has been held back.
#[inline(always)]
fn throttled_ns(schedule: &Schedule) -> u64 {
    if schedule.queue == 0 {
        return 0;
    }
    let total: u64 = Address(schedule.queue).read(Field::QueueThrottledTime);
    total.saturating_sub(schedule.queue_throttled_ns)
}
